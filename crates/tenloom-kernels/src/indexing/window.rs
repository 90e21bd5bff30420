//! Copying a part of a tensor whose position is data, and counting.

use tenloom_schedule::BufferView;
use tenloom_tensor::{DType, Layout, Scalar, dispatch};

use crate::Result;
use crate::copies::StridedCopy;
use crate::executor::parallel::for_each_range;
use crate::executor::{Addresses, OpKernel};
use crate::simd::isa::{run_inlined, vectorized};
use crate::simd::loops::element;

/// The inputs of a run are what is copied, and then a start for each axis.
#[derive(Debug)]
pub(crate) struct Window {
    copy: StridedCopy,
    /// For each axis: the start's dtype, its highest value, and the whole's stride.
    axes: Vec<(DType, usize, isize)>,
    is_writing: bool,
}

impl Window {
    /// The views are those of a verified step, so the part fits the whole.
    pub(crate) fn reading(inputs: &[BufferView], part: &BufferView) -> Result<Self> {
        let copy = StridedCopy::new(&first_window(&inputs[0], part)?, part);
        Ok(Self { copy, axes: axes(&inputs[0], part, &inputs[1..]), is_writing: false })
    }

    /// As [`Self::reading`].
    pub(crate) fn writing(inputs: &[BufferView], whole: &BufferView) -> Result<Self> {
        let copy = StridedCopy::new(&inputs[0], &first_window(whole, &inputs[0])?);
        Ok(Self { copy, axes: axes(whole, &inputs[0], &inputs[1..]), is_writing: true })
    }
}

fn first_window(whole: &BufferView, part: &BufferView) -> Result<BufferView> {
    Ok(whole.with_layout(Layout::strided(part.shape(), whole.strides())?))
}

fn axes(
    whole: &BufferView,
    part: &BufferView,
    starts: &[BufferView],
) -> Vec<(DType, usize, isize)> {
    let room = |axis: usize| whole.shape()[axis] - part.shape()[axis];
    let describe = |(axis, it): (_, &BufferView)| (it.dtype, room(axis), whole.byte_stride(axis));
    starts.iter().enumerate().map(describe).collect()
}

impl OpKernel for Window {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        let mut offset = 0;
        for (&(dtype, highest, stride), &start) in self.axes.iter().zip(&addresses.0[1..]) {
            // SAFETY: the start is a bound tensor of this dtype, with one element.
            let start = dispatch!(dtype, T => Scalar::from(unsafe { element::<T>(start, 0) }), _ => continue);
            if let Scalar::Int(start) = start {
                offset += start.clamp(0, highest as i128) as isize * stride;
            }
        }
        let [from, to] = if self.is_writing { [0, offset] } else { [offset, 0] };
        let firsts = [addresses.0[0].wrapping_offset(from), addresses.output().wrapping_offset(to)];
        // SAFETY: a clamped start leaves room for the window.
        unsafe { self.copy.run(Addresses(&firsts)) }
    }
}

/// Fills a vector of `i64` with `0, 1, 2, ...`.
#[derive(Debug)]
pub(crate) struct Iota {
    length: usize,
    stride: isize,
}

impl Iota {
    pub(crate) fn new(output: &BufferView) -> Self {
        Self { length: output.layout.len(), stride: output.byte_stride(0) }
    }
}

impl OpKernel for Iota {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        for_each_range(self.length, self.length, &|range| {
            let first = addresses.output();
            let fill = |stride: isize| {
                // SAFETY: the output is bound, and no other task has this range.
                range.for_each(|i| unsafe {
                    first.offset(i as isize * stride).cast::<i64>().write(i as i64)
                })
            };
            run_inlined!(vectorized, || if self.stride == 8 { fill(8) } else { fill(self.stride) });
            Ok(())
        })
    }
}
