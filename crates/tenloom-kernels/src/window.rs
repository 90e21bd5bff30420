//! Copying a part of a tensor whose position is data, and counting.

use smallvec::smallvec;
use tenloom_tensor::{DType, Kind, Layout, Scalar, dispatch};

use crate::loops::element;
use crate::plan::{Bound, BoundPlan, Signature};
use crate::{Descriptor, Result, StridedCopy};

/// The inputs of a run are what is copied, and then a start for each axis.
#[derive(Debug)]
pub(crate) struct Window {
    copy: StridedCopy,
    /// For each axis: the start's dtype, its highest value, and the whole's stride.
    axes: Vec<(DType, usize, isize)>,
    is_writing: bool,
}

impl Window {
    pub(crate) fn reading(inputs: &[Descriptor], part: &Descriptor) -> Result<Self> {
        let (window, axes) = Self::fit(&inputs[0], part, &inputs[1..])?;
        Ok(Self { copy: StridedCopy::new(&window, part)?, axes, is_writing: false })
    }

    pub(crate) fn writing(inputs: &[Descriptor], whole: &Descriptor) -> Result<Self> {
        let (window, axes) = Self::fit(whole, &inputs[0], &inputs[1..])?;
        Ok(Self { copy: StridedCopy::new(&inputs[0], &window)?, axes, is_writing: true })
    }

    /// The first window of `whole`, and the axes.
    #[expect(clippy::type_complexity)]
    fn fit(
        whole: &Descriptor,
        part: &Descriptor,
        starts: &[Descriptor],
    ) -> Result<(Descriptor, Vec<(DType, usize, isize)>)> {
        let signature = Signature::new("window", starts, whole);
        signature.need_input_count(starts.len(), whole.shape().len())?;
        let fitting: Vec<_> = whole
            .shape()
            .iter()
            .enumerate()
            .map(|(axis, &n)| part.shape().get(axis).map_or(n, |&m| m.min(n)))
            .collect();
        signature.need_shape(part, &fitting)?;
        let axis = |(axis, start): (usize, &Descriptor)| {
            signature.need_shape(start, &[])?;
            if !matches!(start.dtype().kind(), Kind::Signed | Kind::Unsigned) {
                return Err(signature.unsupported(start.dtype()));
            }
            Ok((start.dtype(), whole.shape()[axis] - fitting[axis], whole.byte_stride(axis)))
        };
        let axes = starts.iter().enumerate().map(axis).collect::<Result<_>>()?;
        Ok((whole.with_layout(Layout::strided(&fitting, whole.layout().strides())?), axes))
    }
}

impl BoundPlan for Window {
    fn run_bound(&self, bound: &Bound) -> Result<()> {
        let mut offset = 0;
        for (&(dtype, highest, stride), &start) in self.axes.iter().zip(&bound.inputs[1..]) {
            // SAFETY: the start is a bound tensor of this dtype, with one element.
            let start = dispatch!(dtype, T => Scalar::from(unsafe { element::<T>(start, 0) }), _ => continue);
            if let Scalar::Int(start) = start {
                offset += start.clamp(0, highest as i128) as isize * stride;
            }
        }
        // A clamped start leaves room for the window.
        let [from, to] = if self.is_writing { [0, offset] } else { [offset, 0] };
        self.copy.run_bound(&Bound {
            inputs: smallvec![bound.inputs[0].wrapping_offset(from)],
            output: bound.output.wrapping_offset(to),
        })
    }
}

#[derive(Debug)]
pub(crate) struct Count {
    length: usize,
    stride: isize,
}

impl Count {
    pub(crate) fn new(output: &Descriptor) -> Result<Self> {
        let (signature, length) = (Signature::new("count", &[], output), output.layout().len());
        signature.need_dtype(output, DType::I64)?;
        signature.need_shape(output, &[length])?;
        Ok(Self { length, stride: output.byte_stride(0) })
    }
}

impl BoundPlan for Count {
    fn run_bound(&self, bound: &Bound) -> Result<()> {
        for i in 0..self.length as isize {
            // SAFETY: the output is bound.
            unsafe { bound.output.offset(i * self.stride).cast::<i64>().write(i as i64) };
        }
        Ok(())
    }
}
