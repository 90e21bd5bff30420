//! The kernels of steps that work on many blocks of different shapes.

mod copy;
mod matrices;
mod product;

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;
use tenloom_schedule::{BufferView, Step};
use tenloom_tensor::Layout;

pub(crate) use self::copy::GroupedCopy;
pub(crate) use self::matrices::GroupedMatrices;
pub(crate) use self::product::GroupedProduct;
use crate::executor::Addresses;
use crate::executor::parallel::{for_each_by_weight, threads_for};
use crate::{Error, Result};

/// Threads take light tasks in bundles of at least so many visits of an element.
const LIGHTEST_BUNDLE: usize = 1 << 12;

/// The batch of a grouped step, which kernels go through one item at a time.
#[derive(Debug)]
struct Batch {
    shape: Vec<usize>,
    /// The step's views.
    views: Vec<BufferView>,
}

impl Batch {
    /// Also gives the step for one item.
    fn of(step: &Step) -> Result<(Self, Step)> {
        if !step.outputs.iter().all(|output| output.layout.is_row_major()) {
            return Err(Error::Invalid("a grouped step writes in row-major order"));
        }
        let last = step.outputs[0].rank() - 1;
        let vectors = |views: &[BufferView]| {
            let vector = |view: &BufferView| {
                Ok(view
                    .with_layout(Layout::strided(&view.shape()[last..], &view.strides()[last..])?))
            };
            views.iter().map(vector).collect::<Result<_>>()
        };
        let (inputs, outputs) = (vectors(&step.inputs)?, vectors(&step.outputs)?);
        let (shape, views) =
            (step.outputs[0].shape()[..last].into(), step.views().cloned().collect());
        Ok((Self { shape, views }, Step { work: step.work.clone(), inputs, outputs }))
    }

    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn index(&self, mut item: usize) -> SmallVec<[usize; 4]> {
        let mut index = SmallVec::from(&self.shape[..]);
        index
            .iter_mut()
            .rev()
            .for_each(|extent| (*extent, item) = (item % *extent, item / *extent));
        index
    }

    /// The first elements of an item's vectors.
    fn firsts(&self, addresses: Addresses<'_>, item: usize) -> Firsts {
        let index = self.index(item);
        let first = |(view, first): (&BufferView, &*mut u8)| {
            let steps =
                index.iter().enumerate().map(|(axis, &i)| i as isize * view.byte_stride(axis));
            first.wrapping_offset(steps.sum())
        };
        self.views.iter().zip(addresses.all()).map(first).collect()
    }
}

/// An address for each view of a step.
type Firsts = SmallVec<[*mut u8; 4]>;

/// A kernel for some of the blocks.
#[derive(Debug)]
struct Part<K> {
    kernel: K,
    /// For each view, the bytes from the first element of the vector to that of the kernel's.
    offsets: SmallVec<[isize; 4]>,
    /// In visits of an element.
    work: usize,
}

impl<K> Part<K> {
    /// The kernel is for the step `own`, whose views are parts of those of `whole`.
    fn new(kernel: K, work: usize, [own, whole]: [&Step; 2]) -> Self {
        let distance = |(own, whole): (&BufferView, &BufferView)| {
            own.byte_offset() as isize - whole.byte_offset() as isize
        };
        Self { kernel, offsets: own.views().zip(whole.views()).map(distance).collect(), work }
    }
}

/// Kernels that write different elements, arranged so that threads end together.
#[derive(Debug)]
struct Parts<K> {
    batch: Batch,
    /// The costliest first.
    parts: Vec<Part<K>>,
    /// Ranges of the parts, and the work of each range.
    bundles: (Vec<Range<usize>>, Vec<usize>),
    work: usize,
}

impl<K: Sync> Parts<K> {
    fn new(batch: Batch, mut parts: Vec<Part<K>>) -> Self {
        parts.sort_by_key(|part| Reverse(part.work));
        let (mut ranges, mut works) = (Vec::<Range<usize>>::new(), Vec::<usize>::new());
        for (number, part) in parts.iter().enumerate() {
            match ranges.last_mut().zip(works.last_mut()) {
                Some((range, work)) if *work < LIGHTEST_BUNDLE => {
                    (range.end, *work) = (number + 1, *work + part.work)
                }
                _ => {
                    ranges.push(number..number + 1);
                    works.push(part.work);
                }
            }
        }
        let work = works.iter().copied().fold(0, usize::saturating_add);
        Self { batch, parts, bundles: (ranges, works), work }
    }

    fn work(&self) -> usize {
        self.work.saturating_mul(self.batch.len())
    }

    /// Runs each kernel on each item of the batch. The first `alone` bundles have all threads to themselves.
    ///
    /// If several fail, the error is that of the first item, and there of the first block.
    fn run(
        &self,
        addresses: Addresses<'_>,
        alone: usize,
        run: impl Fn(&K, Addresses<'_>, usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let (ranges, works) = &self.bundles;
        for item in 0..self.batch.len() {
            let (firsts, failure) = (self.batch.firsts(addresses, item), Mutex::new(None));
            let firsts = Addresses(&firsts);
            let run_bundle = |bundle: usize| {
                for Part { kernel, offsets, .. } in &self.parts[ranges[bundle].clone()] {
                    let own = firsts.all().iter().zip(offsets);
                    let own = Firsts::from_iter(own.map(|(first, &by)| first.wrapping_offset(by)));
                    if let Err(error) = run(kernel, Addresses(&own), item) {
                        let mut failure = failure.lock().unwrap_or_else(PoisonError::into_inner);
                        let place = offsets.last().copied();
                        if failure.as_ref().is_none_or(|(earliest, _)| place < *earliest) {
                            *failure = Some((place, error));
                        }
                    }
                }
            };
            (0..alone).for_each(run_bundle);
            for_each_by_weight(&works[alone..], &|bundle| run_bundle(alone + bundle))?;
            if let Some((_, error)) = failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
                return Err(error);
            }
        }
        Ok(())
    }

    /// The number of bundles that each have more than one thread's share of the remaining work, and enough for all threads.
    fn dominant(&self) -> usize {
        let (threads, mut rest) = (threads_for(self.work), self.work);
        let dominates = |&&work: &&usize| {
            let share = rest / threads;
            rest = rest.saturating_sub(work);
            work > share && threads_for(work) >= threads
        };
        self.bundles.1.iter().take_while(dominates).count()
    }
}
