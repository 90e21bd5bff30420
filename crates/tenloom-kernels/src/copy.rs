//! Copying between any two layouts.

use std::ops::Range;

use smallvec::smallvec;
use tenloom_tensor::{Scalar, Tensor, View, ViewMut};

use crate::footprint::footprint;
use crate::parallel::for_each_range;
use crate::plan::{Bound, Signature};
use crate::scratch::Scratch;
use crate::tiling::{BoxGoal, Tiling};
use crate::transposition::Transposition;
use crate::walk::{Axes, by_size, copy_run, distance, for_each_run, loops_over, volume};
use crate::{Descriptor, Result};

/// Runs shorter than this cost more to start than to copy.
const SHORTEST_RUN: usize = 8;
const BOX_VOLUME: usize = 1024;

/// Copies a tensor of any dtype to another of that dtype and shape. With a permuted, sliced or broadcast
/// input, that transposes, extracts or fills.
pub fn copy(input: View<'_>, output: &mut ViewMut<'_>) -> Result<()> {
    let plan = StridedCopy::new(&Descriptor::of(&input), &Descriptor::of(output))?;
    plan.run_bound(&plan.signature.bind(&[input], output)?)
}

/// The plan of a [`copy`].
#[derive(Clone, Debug)]
pub(crate) struct StridedCopy {
    signature: Signature,
    /// Over the output and the input, in the output's memory order.
    axes: Axes<2>,
    method: Method,
}

#[derive(Clone, Debug)]
enum Method {
    /// The two share a long run.
    Runs,
    Transposition(Transposition),
    /// Element by element, where one of the two has no runs of its own.
    Boxes(Tiling),
}

impl StridedCopy {
    /// Plans a copy between tensors of one dtype and shape.
    pub(crate) fn new(input: &Descriptor, output: &Descriptor) -> Result<Self> {
        let signature = Signature::new("copy", std::slice::from_ref(input), output);
        signature.need_dtype(input, output.dtype())?;
        signature.need_shape(input, output.shape())?;
        let axes = loops_over([output, input], &output.fastest_first(0..output.shape().len()));
        let inner = axes[0];
        let shares_run = inner.extent >= SHORTEST_RUN
            && axes.iter().all(|axis| {
                inner.strides[1].unsigned_abs() <= distance(axis.strides[1]).saturating_add(1)
            });
        let goal = BoxGoal { volume: BOX_VOLUME, granule: 1, run_weights: [1, 1] };
        let is_tiny = volume(&axes) <= 64;
        let method =
            match (!is_tiny).then(|| Transposition::new(&axes, output.dtype().size())).flatten() {
                Some(plan) => Method::Transposition(plan),
                None if is_tiny || shares_run => Method::Runs,
                None => Method::Boxes(Tiling::new(&axes, &goal)),
            };
        Ok(Self { signature, axes, method })
    }

    /// Runs the plan on tensors that are bound to its signature.
    pub(crate) fn run_bound(&self, bound: &Bound) -> Result<()> {
        let len = self.signature.output.layout().len();
        match &self.method {
            Method::Runs => for_each_range(len, len, &|steps| {
                self.copy_runs(bound, steps);
                Ok(())
            }),
            Method::Transposition(plan) => plan.run_bound(bound, len),
            Method::Boxes(tiling) => for_each_range(tiling.box_count(), len, &|boxes| {
                self.copy_boxes(bound, tiling, boxes)
            }),
        }
    }

    fn copy_runs(&self, bound: &Bound, steps: Range<usize>) {
        let (size, [to_stride, from_stride]) =
            (self.signature.output.dtype().size(), self.axes[0].strides);
        for_each_run(&self.axes, steps, |[to, from], run| {
            // SAFETY: the tensors are bound, and no other task has these steps.
            unsafe {
                let (from, to) = (bound.inputs[0].offset(from), bound.output.offset(to));
                copy_run(size, (from, from_stride), (to, to_stride), run.len());
            }
        });
    }

    fn copy_boxes(&self, bound: &Bound, tiling: &Tiling, boxes: Range<usize>) -> Result<()> {
        let (size, steps) = (self.signature.output.dtype().size(), tiling.box_volume());
        let (_scratch, tables) = Scratch::carve([steps * size_of::<isize>(); 2])?;
        // SAFETY: each region is initialised, aligned and has room for `steps` entries.
        let [to, from] =
            tables.map(|table| unsafe { std::slice::from_raw_parts_mut(table.cast(), steps) });
        let (input, output) = (bound.inputs[0], bound.output);
        for index in boxes {
            let count = tiling.offsets(index, [to, from]);
            let pairs = from[..count].iter().zip(&to[..count]);
            // SAFETY: the tensors are bound, and no other task has this box.
            unsafe {
                let pairs = pairs.map(|(&from, &to)| (input.offset(from), output.offset(to)));
                by_size!(size, Bytes => {
                    pairs.for_each(|(from, to)| to.cast::<Bytes>().write(from.cast::<Bytes>().read()))
                }, _ => pairs.for_each(|(from, to)| from.copy_to_nonoverlapping(to, size)));
            }
        }
        Ok(())
    }
}

/// Sets every element of an output to one value.
#[derive(Clone, Debug)]
pub(crate) struct Fill {
    value: Tensor,
    copy: StridedCopy,
}

impl Fill {
    /// `value` has rank 0.
    pub(crate) fn new(value: Tensor, output: &Descriptor) -> Result<Self> {
        let value = value.broadcast(output.shape())?;
        Ok(Self { copy: StridedCopy::new(&Descriptor::of(&value), output)?, value })
    }

    pub(crate) fn scalar(value: Scalar, output: &Descriptor) -> Result<Self> {
        Self::new(Tensor::from_scalar(output.dtype(), value)?, output)
    }

    /// `output` must be the first element of a bound tensor.
    pub(crate) fn run_bound(&self, output: *mut u8) -> Result<()> {
        self.copy.run_bound(&Bound { inputs: smallvec![self.value.view()?.as_ptr()], output })
    }
}

footprint!(StridedCopy { signature; axes });
