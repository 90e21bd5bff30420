//! Batches of small products that lie interleaved: one vector holds an element of several products.

use std::ops::Range;

use tenloom_tensor::{Complex32, Complex64, DType};

use super::modes::{A, B, D, Modes, extent, loops, offsets};
use crate::Result;
use crate::executor::Addresses;
use crate::executor::parallel::{chunks, for_each_range, share};
use crate::simd::isa::{run_inlined, vectorized};
use crate::simd::math::Number;
use crate::strides::{Axes, offsets_at, volume};

/// A vector is a cache line.
const VECTOR_BYTES: usize = 64;
const MOST_TERMS: usize = 1 << 16;
/// A deeper product is summed in blocks of this many terms, so that rounding errors grow slowly.
const LONGEST_SUM: usize = 256;
/// The inputs of one stretch of the batch stay in the second-level cache.
const STRETCH_BYTES: usize = 128 << 10;

#[derive(Clone, Debug)]
pub(super) struct Interleaved {
    row_input: usize,
    /// The first loop is contiguous in all three tensors, and a vector long at least.
    batch: Axes<3>,
    /// Offsets in A and D. There are no more rows than columns.
    rows: [Vec<isize>; 2],
    /// Offsets in B and D.
    columns: [Vec<isize>; 2],
    /// Offsets in A and B.
    depth: [Vec<isize>; 2],
    /// Into how many parts the first loop of the batch is cut.
    stretches: usize,
    work: usize,
    multiply: unsafe fn(&Interleaved, Addresses<'_>, Range<usize>),
}

impl Interleaved {
    /// All three tensors have `dtype`, and no extent is 0. `None` if another strategy is better.
    pub(super) fn new(modes: &Modes, dtype: DType) -> Option<Self> {
        let (outputs, size) = (extent(&modes.rows) * extent(&modes.columns), dtype.size());
        let terms = outputs.saturating_mul(modes.depth_extent());
        if modes.batch.is_empty() || outputs == 1 || modes.depth.is_empty() || terms > MOST_TERMS {
            return None;
        }
        let batch = loops(&modes.batch, [A, B, D], D);
        let vectors = batch[0].extent / (VECTOR_BYTES / size);
        if batch[0].strides != [size as isize; 3] || vectors == 0 {
            return None;
        }
        let multiply = match dtype {
            DType::F32 => Self::multiply::<f32, 16>,
            DType::F64 => Self::multiply::<f64, 8>,
            DType::Complex32 => Self::multiply::<Complex32, 8>,
            DType::Complex64 => Self::multiply::<Complex64, 4>,
            _ => return None,
        };
        let mut modes = modes.clone();
        if extent(&modes.rows) > extent(&modes.columns) {
            modes.swap_inputs();
        }
        let inputs = (extent(&modes.rows) + extent(&modes.columns)) * modes.depth_extent();
        let stretch = (STRETCH_BYTES / VECTOR_BYTES / inputs).clamp(8, 32);
        Some(Self {
            row_input: modes.row_input,
            batch: loops(&modes.batch, [A, B, D], D),
            rows: offsets(&loops(&modes.rows, [A, D], D)),
            columns: offsets(&loops(&modes.columns, [B, D], D)),
            depth: offsets(&loops(&modes.depth, [A, B], B)),
            stretches: vectors.div_ceil(stretch),
            // Each term is loaded, so it costs more than in a register tile.
            work: modes.work().saturating_mul(2),
            multiply,
        })
    }

    /// # Safety
    ///
    /// The addresses must be bound.
    pub(super) unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        for_each_range(volume(&self.batch[1..]) * self.stretches, self.work, &|stretches| {
            // SAFETY: the addresses are bound, and no other task has these stretches.
            unsafe { (self.multiply)(self, addresses, stretches) };
            Ok(())
        })
    }

    /// # Safety
    ///
    /// The addresses must be bound and hold `T`, and the stretches of the output must be the caller's alone.
    unsafe fn multiply<T: Number, const LANES: usize>(
        &self,
        addresses: Addresses<'_>,
        stretches: Range<usize>,
    ) {
        let length = self.batch[0].extent;
        for number in stretches {
            let [a, b, d] = offsets_at(&self.batch[1..], number / self.stretches);
            let vectors = share(length / LANES, number % self.stretches, self.stretches);
            let end = if vectors.end == length / LANES { length } else { vectors.end * LANES };
            let stretch = Stretch::<T, LANES> {
                plan: self,
                a: addresses.input(self.row_input).wrapping_offset(a).cast(),
                b: addresses.input(1 - self.row_input).wrapping_offset(b).cast(),
                d: addresses.output().wrapping_offset(d).cast(),
                products: vectors.start * LANES..end,
            };
            // SAFETY: passed on to the caller; a stretch has a vector at least.
            run_inlined!(vectorized, || unsafe {
                match self.rows[0].len() {
                    1 => stretch.multiply::<1, 4>(),
                    _ => stretch.multiply::<2, 2>(),
                }
            });
        }
    }
}

/// Neighbouring products of bound tensors, `LANES` of them at least. Its methods are safe to call if that
/// holds and no other thread has their outputs.
struct Stretch<'a, T, const LANES: usize> {
    plan: &'a Interleaved,
    a: *const T,
    b: *const T,
    d: *mut T,
    products: Range<usize>,
}

impl<T: Number, const LANES: usize> Stretch<'_, T, LANES> {
    /// In tiles of `M` by `N`. A tile or a vector that would pass an end computes some results twice.
    #[inline(always)]
    unsafe fn multiply<const M: usize, const N: usize>(&self) {
        let Interleaved { rows, columns, .. } = self.plan;
        for column in (0..columns[0].len()).step_by(N) {
            let columns = tile::<N>(columns, column);
            for row in (0..rows[0].len()).step_by(M) {
                let rows = tile::<M>(rows, row);
                for product in self.products.clone().step_by(LANES) {
                    // SAFETY: the vector's products are the stretch's.
                    unsafe { self.vector(product.min(self.products.end - LANES), &rows, &columns) };
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn vector<const M: usize, const N: usize>(
        &self,
        product: usize,
        rows: &[[isize; 2]; M],
        columns: &[[isize; 2]; N],
    ) {
        let depth = self.plan.depth[A].len();
        // SAFETY: passed on to the caller. A product's offset plus a row's and a column's is that of an
        // element of the output, and so it is for the next products in the vector.
        unsafe {
            let mut sums = self.sums(product, rows, columns, 0..depth.min(LONGEST_SUM));
            for steps in chunks(LONGEST_SUM..depth, LONGEST_SUM) {
                let more = self.sums(product, rows, columns, steps);
                for i in 0..M {
                    for j in 0..N {
                        for lane in 0..LANES {
                            sums[i][j][lane] = sums[i][j][lane].plus(more[i][j][lane]);
                        }
                    }
                }
            }
            for i in 0..M {
                for j in 0..N {
                    let to = self.d.add(product).byte_offset(rows[i][1] + columns[j][1]);
                    to.cast::<[T; LANES]>().write(sums[i][j]);
                }
            }
        }
    }

    /// The sums over some steps of the depth, for one vector of products.
    #[inline(always)]
    unsafe fn sums<const M: usize, const N: usize>(
        &self,
        product: usize,
        rows: &[[isize; 2]; M],
        columns: &[[isize; 2]; N],
        steps: Range<usize>,
    ) -> [[[T; LANES]; N]; M] {
        let mut sums = [[[T::default(); LANES]; N]; M];
        // SAFETY: a product's offset plus a line's and a step's is that of an element, and so it is for
        // the next products in the vector.
        let load = |from: *const T, offset: isize| unsafe {
            from.add(product).byte_offset(offset).cast::<[T; LANES]>().read()
        };
        let [in_a, in_b] = &self.plan.depth;
        for (&in_a, &in_b) in in_a[steps.clone()].iter().zip(&in_b[steps]) {
            for j in 0..N {
                let b = load(self.b, columns[j][0] + in_b);
                for i in 0..M {
                    let (a, sum) = (load(self.a, rows[i][0] + in_a), &mut sums[i][j]);
                    for lane in 0..LANES {
                        sum[lane] = sum[lane].plus(a[lane].times(b[lane]));
                    }
                }
            }
        }
        sums
    }
}

/// The offsets of `N` lines from `first` on, in their input and in D. The last line repeats.
#[inline(always)]
fn tile<const N: usize>([input, output]: &[Vec<isize>; 2], first: usize) -> [[isize; 2]; N] {
    std::array::from_fn(|i| (first + i).min(input.len() - 1)).map(|i| [input[i], output[i]])
}
