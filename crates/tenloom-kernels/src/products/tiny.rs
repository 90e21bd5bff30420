//! Batches of products that are too small to fill a register tile.

use std::ops::Range;

use tenloom_tensor::DType;

use super::modes::{A, B, D, Modes, extent, loops};
use crate::Result;
use crate::executor::Addresses;
use crate::executor::parallel::for_each_range;
use crate::simd::math::{Number, by_number};
use crate::strides::{Axes, for_each_run, offsets_at, volume};

const MOST_TERMS: usize = 48;
/// So many products of the batch go through each term together.
const GROUP: usize = 8;

#[derive(Clone, Debug)]
pub(super) struct Tiny {
    batch: Axes<3>,
    /// The offsets in A, B and D of each element of one product.
    elements: Vec<[isize; 3]>,
    /// The offsets in A and B of each step of the depth.
    steps: Vec<[isize; 2]>,
    multiply: unsafe fn(&Tiny, Addresses<'_>, Range<usize>),
}

impl Tiny {
    /// All three tensors have `dtype`, and no extent is 0. `None` if another strategy is better.
    pub(super) fn new(modes: &Modes, dtype: DType) -> Option<Self> {
        let sides = [&modes.rows[..], &modes.columns].concat();
        let terms = extent(&sides).saturating_mul(modes.depth_extent());
        if terms > MOST_TERMS || modes.depth.is_empty() {
            return None;
        }
        let (sides, depth) = (loops(&sides, [A, B, D], D), loops(&modes.depth, [A, B], A));
        Some(Self {
            batch: loops(&modes.batch, [A, B, D], D),
            elements: (0..volume(&sides)).map(|i| offsets_at(&sides, i)).collect(),
            steps: (0..volume(&depth)).map(|k| offsets_at(&depth, k)).collect(),
            multiply: by_number!(dtype, T => Self::multiply::<T>, _ => return None),
        })
    }

    /// # Safety
    ///
    /// The addresses must be bound.
    pub(super) unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        let count = volume(&self.batch);
        let work = count.saturating_mul(self.elements.len() * self.steps.len());
        for_each_range(count, work, &|products| {
            // SAFETY: the addresses are bound, and no other task has these products.
            unsafe { (self.multiply)(self, addresses, products) };
            Ok(())
        })
    }

    unsafe fn multiply<T: Number>(&self, addresses: Addresses<'_>, products: Range<usize>) {
        let strides = self.batch[0].strides;
        for_each_run(&self.batch, products, |start, run| {
            let at =
                |product: usize| std::array::from_fn(|t| start[t] + product as isize * strides[t]);
            let whole = run.len() / GROUP * GROUP;
            // SAFETY: passed on to the caller.
            unsafe {
                let groups = (0..whole).step_by(GROUP);
                groups.for_each(|product| self.group::<T, GROUP>(addresses, at(product)));
                (whole..run.len()).for_each(|product| self.group::<T, 1>(addresses, at(product)));
            }
        });
    }

    /// `N` neighbouring products, from these offsets on.
    #[inline(always)]
    unsafe fn group<T: Number, const N: usize>(&self, addresses: Addresses<'_>, start: [isize; 3]) {
        let strides = self.batch[0].strides;
        for element in &self.elements {
            let mut sums = [T::default(); N];
            // SAFETY: a product's offset plus an element's and a step's is that of an element.
            unsafe {
                for step in &self.steps {
                    let read = |t: usize, i: usize| {
                        let offset = start[t] + element[t] + step[t] + i as isize * strides[t];
                        addresses.input(t).offset(offset).cast::<T>().read()
                    };
                    let lanes = sums.iter_mut().enumerate();
                    lanes.for_each(|(i, sum)| *sum = sum.plus(read(A, i).times(read(B, i))));
                }
                for (i, sum) in sums.into_iter().enumerate() {
                    let offset = start[D] + element[D] + i as isize * strides[D];
                    addresses.output().offset(offset).cast::<T>().write(sum);
                }
            }
        }
    }
}
