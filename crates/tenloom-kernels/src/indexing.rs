//! Reading and writing at positions that are data.
//!
//! Both plans pair each element of a *dense* tensor, which is a gather's output or a scatter's
//! updates, with one element of an *indexed* tensor. The indices have the dense tensor's shape and
//! one more axis for the components of an index; broadcast them along a window.

use std::ops::Range;

use smallvec::SmallVec;
use tenloom_tensor::{DType, View, ViewMut};

use crate::math::{Number, by_number};
use crate::parallel::for_each_range;
use crate::plan::Signature;
use crate::walk::copy_run;
use crate::{Descriptor, Error, Fold, Plan, Result};

/// How the position along one axis of the indexed tensor is found: the sum of two optional terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IndexedAxis {
    /// The position along this axis of the dense tensor.
    pub follows: Option<usize>,
    /// This component of the index.
    pub component: Option<usize>,
}

type Position = SmallVec<[usize; 8]>;

#[derive(Clone, Debug)]
struct Addressing {
    indexed: Descriptor,
    indices: Descriptor,
    dense: Descriptor,
    axes: Vec<IndexedAxis>,
    /// A dense axis along which the indices do not change, so that it is handled in runs.
    run_axis: Option<usize>,
}

/// Elements of the dense tensor that share their indices.
struct Run<'a> {
    /// Where the run starts in the dense tensor.
    position: &'a [usize],
    dense_offset: isize,
    index_offset: isize,
}

impl Addressing {
    fn new(
        signature: &Signature,
        [indexed, indices, dense]: [&Descriptor; 3],
        axes: &[IndexedAxis],
    ) -> Result<Self> {
        let components = indices.shape().last().copied().unwrap_or(0);
        signature.need_shape(indices, &[dense.shape(), &[components]].concat())?;
        signature.need_dtype(dense, indexed.dtype())?;
        if indices.dtype() != DType::U64 {
            signature.need_dtype(indices, DType::I64)?;
        }
        let followed: Vec<_> = axes.iter().filter_map(|axis| axis.follows).collect();
        signature.other_axes(dense, &followed)?;
        let refuse = |axis, reason| Error::Indexing {
            plan: signature.plan,
            axis,
            shape: indexed.shape().into(),
            reason,
        };
        if axes.len() != indexed.shape().len() {
            return Err(refuse(axes.len(), "there must be one rule per axis"));
        }
        if let Some(axis) = axes.iter().position(|axis| axis.component >= Some(components)) {
            return Err(refuse(axis, "the indices have no such component"));
        }
        let is_window = |&axis: &usize| dense.shape()[axis] > 1 && indices.byte_stride(axis) == 0;
        let run_axis = (0..dense.shape().len()).rfind(is_window);
        let [indexed, indices, dense] = [indexed, indices, dense].map(Descriptor::clone);
        Ok(Self { indexed, indices, dense, axes: axes.into(), run_axis })
    }

    /// How many positions along an axis of the indexed tensor one index leads to.
    fn window(&self, axis: usize) -> usize {
        self.axes[axis].follows.map_or(1, |followed| self.dense.shape()[followed])
    }

    fn run_length(&self) -> usize {
        self.run_axis.map_or(1, |axis| self.dense.shape()[axis])
    }

    fn run_count(&self) -> usize {
        self.dense.layout().len() / self.run_length()
    }

    /// The strides along a run, in the indexed and in the dense tensor.
    fn run_strides(&self) -> (isize, isize) {
        let Some(run_axis) = self.run_axis else { return (0, 0) };
        let follower = self.axes.iter().position(|axis| axis.follows == Some(run_axis));
        (
            follower.map_or(0, |axis| self.indexed.byte_stride(axis)),
            self.dense.byte_stride(run_axis),
        )
    }

    /// Visits some of the runs, which are numbered in row-major order.
    fn for_each_run(&self, runs: Range<usize>, mut visit: impl FnMut(Run<'_>)) {
        let mut extents = Position::from_slice(self.dense.shape());
        self.run_axis.into_iter().for_each(|axis| extents[axis] = 1);
        let (mut position, mut rest) = (extents.clone(), runs.start);
        for at in position.iter_mut().rev() {
            (*at, rest) = (rest % *at, rest / *at);
        }
        let strides: SmallVec<[_; 8]> = (0..extents.len())
            .map(|a| (self.dense.byte_stride(a), self.indices.byte_stride(a)))
            .collect();
        for _ in runs {
            let (mut dense_offset, mut index_offset) = (0, 0);
            for (&at, &(dense_stride, index_stride)) in position.iter().zip(&strides) {
                dense_offset += at as isize * dense_stride;
                index_offset += at as isize * index_stride;
            }
            visit(Run { position: &position, dense_offset, index_offset });
            for (at, &extent) in position.iter_mut().zip(&extents).rev() {
                *at = if *at + 1 < extent { *at + 1 } else { 0 };
                if *at > 0 {
                    break;
                }
            }
        }
    }

    /// The two terms of a run's first position along an axis: the index, and the followed position.
    ///
    /// # Safety
    ///
    /// `indices` must be the first element of the bound indices.
    unsafe fn terms(&self, indices: *const u8, run: &Run<'_>, axis: usize) -> (i128, usize) {
        let IndexedAxis { follows, component } = self.axes[axis];
        let read = |component: usize| {
            let offset = run.index_offset
                + component as isize * self.indices.byte_stride(run.position.len());
            // SAFETY: `new` checked the component, and that the dtype has 64 bits.
            let bits = unsafe { indices.offset(offset).cast::<u64>().read() };
            if self.indices.dtype() == DType::U64 { bits.into() } else { (bits as i64).into() }
        };
        (component.map_or(0, read), follows.map_or(0, |followed| run.position[followed]))
    }
}

/// Reads windows of a source of any dtype. An index is clamped so that its window fits.
///
/// The inputs of a run are the source and the indices, which are `i64` or `u64`. The indices have
/// the output's shape and a last axis for their components.
#[derive(Clone, Debug)]
pub struct Gather {
    signature: Signature,
    addressing: Addressing,
}

impl Gather {
    /// Plans a gather with one rule per axis of `source`.
    pub fn new(
        source: &Descriptor,
        axes: &[IndexedAxis],
        indices: &Descriptor,
        output: &Descriptor,
    ) -> Result<Self> {
        let signature = Signature::new("gather", &[source.clone(), indices.clone()], output);
        let addressing = Addressing::new(&signature, [source, indices, output], axes)?;
        let too_short =
            (0..axes.len()).find(|&axis| addressing.window(axis) > source.shape()[axis]);
        if let Some(axis) = too_short.filter(|_| !output.layout().is_empty()) {
            let (plan, shape) = (signature.plan, source.shape().into());
            return Err(Error::Indexing { plan, axis, shape, reason: "the window does not fit" });
        }
        Ok(Self { signature, addressing })
    }
}

impl Plan for Gather {
    fn run(&self, inputs: &[View<'_>], output: &mut ViewMut<'_>) -> Result<()> {
        let (bound, addressing) = (&self.signature.bind(inputs, output)?, &self.addressing);
        let (source, (from_stride, to_stride)) = (&addressing.indexed, addressing.run_strides());
        for_each_range(addressing.run_count(), output.layout().len(), &|runs| {
            // SAFETY: the tensors are bound, no other task has these runs, and a clamped index
            // leaves room for the window, which `new` checked to fit.
            addressing.for_each_run(runs, |run| unsafe {
                let mut from = bound.inputs[0];
                for (axis, &extent) in source.shape().iter().enumerate() {
                    let (index, followed) = addressing.terms(bound.inputs[1], &run, axis);
                    let start = index.clamp(0, (extent - addressing.window(axis)) as i128) as usize;
                    from = from.offset((start + followed) as isize * source.byte_stride(axis));
                }
                let to = (bound.output.offset(run.dense_offset), to_stride);
                copy_run(source.dtype().size(), (from, from_stride), to, addressing.run_length());
            });
            Ok(())
        })
    }
}

/// Writes or folds updates into the output, whose other elements stay as they are. An update whose
/// position is out of range is dropped.
///
/// The inputs of a run are the updates and the indices, as for [`Gather`]. Updates with different
/// indices are applied in row-major order, on one thread.
#[derive(Clone, Debug)]
pub struct Scatter {
    signature: Signature,
    addressing: Addressing,
    fold: Option<Fold>,
}

impl Scatter {
    /// Plans a scatter with one rule per axis of `output`. Without a fold an update replaces the
    /// element, in any dtype. With one, the dtype must be its own [`widened`](crate::widened) one.
    pub fn new(
        fold: Option<Fold>,
        updates: &Descriptor,
        indices: &Descriptor,
        axes: &[IndexedAxis],
        output: &Descriptor,
    ) -> Result<Self> {
        let signature = Signature::new("scatter", &[updates.clone(), indices.clone()], output);
        let addressing = Addressing::new(&signature, [output, indices, updates], axes)?;
        Ok(Self { signature, addressing, fold })
    }

    /// Calls `apply(updates, elements, count)` for the part of each run that is in range. Each
    /// pair is an address and a stride.
    fn for_each_target(
        &self,
        bound: &crate::plan::Bound,
        apply: &dyn Fn((*const u8, isize), (*mut u8, isize), usize),
    ) {
        let addressing = &self.addressing;
        let (target, (to_stride, from_stride)) = (&addressing.indexed, addressing.run_strides());
        addressing.for_each_run(0..addressing.run_count(), |run| {
            let (mut offset, mut steps) = (0, 0..addressing.run_length() as i128);
            for (axis, &extent) in target.shape().iter().enumerate() {
                // SAFETY: the tensors are bound.
                let (index, followed) = unsafe { addressing.terms(bound.inputs[1], &run, axis) };
                let mut start = index + followed as i128;
                if addressing.run_axis.is_some()
                    && addressing.axes[axis].follows == addressing.run_axis
                {
                    steps = (-start).max(0)..steps.end.min(extent as i128 - start);
                    start = start.max(0);
                }
                if steps.is_empty() || !(0..extent as i128).contains(&start) {
                    return;
                }
                offset += start as isize * target.byte_stride(axis);
            }
            let from = bound.inputs[0]
                .wrapping_offset(run.dense_offset + steps.start as isize * from_stride);
            apply(
                (from, from_stride),
                (bound.output.wrapping_offset(offset), to_stride),
                (steps.end - steps.start) as usize,
            );
        });
    }
}

/// # Safety
///
/// As for [`copy_run`], with elements of type `T`.
unsafe fn fold_run<T: Number>(
    fold: Fold,
    from: (*const u8, isize),
    to: (*mut u8, isize),
    count: usize,
) {
    for i in 0..count as isize {
        // SAFETY: passed on to the caller.
        unsafe {
            let element = to.0.offset(i * to.1).cast::<T>();
            element.write(fold.apply(element.read(), from.0.offset(i * from.1).cast::<T>().read()));
        }
    }
}

impl Plan for Scatter {
    fn run(&self, inputs: &[View<'_>], output: &mut ViewMut<'_>) -> Result<()> {
        let (bound, dtype) = (self.signature.bind(inputs, output)?, output.dtype());
        if inputs[0].layout().is_empty() {
            return Ok(());
        }
        match self.fold {
            // SAFETY: the tensors are bound, and only positions in range are visited.
            None => self.for_each_target(&bound, &|from, to, n| unsafe {
                copy_run(dtype.size(), from, to, n)
            }),
            Some(fold) => by_number!(dtype, T => {
                // SAFETY: as above, and `T` is the dtype.
                self.for_each_target(&bound, &|from, to, n| unsafe { fold_run::<T>(fold, from, to, n) })
            }, _ => return Err(self.signature.unsupported(dtype))),
        }
        Ok(())
    }
}
