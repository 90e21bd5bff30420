//! Tensors while a schedule is planned.

use tenloom_runtime::planning::Axes;
use tenloom_tensor::{DType, Layout, Scalar};

use crate::Outcome;
use crate::shader::narrow;

/// Where elements come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    /// The schedule's buffer of this number. Its arguments come first.
    Buffer(usize),
    /// Every position has this value.
    Constant(Scalar),
    /// Every position has its own number.
    Counter,
}

#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub source: Source,
    pub dtype: DType,
    pub layout: Layout,
}

impl Place {
    pub(crate) fn constant(dtype: DType, value: Scalar, shape: &[usize]) -> Outcome<Self> {
        let layout = Layout::row_major(&[])?.broadcast(shape)?;
        Ok(Self { source: Source::Constant(value), dtype, layout })
    }

    /// Each index's component along one axis.
    pub(crate) fn counter(dtype: DType, shape: &[usize], axis: usize) -> Outcome<Self> {
        narrow(shape[axis])?;
        let layout = Layout::row_major(&[shape[axis]])?;
        Self { source: Source::Counter, dtype, layout }.spread(&[axis], shape)
    }

    pub(crate) fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    pub(crate) fn strides(&self) -> &[isize] {
        self.layout.strides()
    }

    pub(crate) fn rank(&self) -> usize {
        self.layout.rank()
    }

    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self { source: self.source, dtype: self.dtype, layout }
    }

    /// The view of this shape in which axis `i` runs along `axes[i]`. Axes that meet take their diagonal, one of
    /// extent 1 need have no place, and along the shape's other axes it repeats.
    pub(crate) fn spread(&self, axes: &[usize], shape: &[usize]) -> Outcome<Self> {
        let mut strides = vec![0; shape.len()];
        for ((&extent, &stride), &axis) in self.shape().iter().zip(self.strides()).zip(axes) {
            if extent > 1 {
                strides[axis] += stride;
            }
        }
        Ok(self.with_layout(Layout::new(shape, &strides, self.layout.offset())?))
    }

    /// Along an axis, `count` elements from `start` on, `step` apart.
    pub(crate) fn narrow(
        &self,
        axis: usize,
        start: usize,
        count: usize,
        step: usize,
    ) -> Outcome<Self> {
        let (mut shape, mut strides) = (Axes::from(self.shape()), self.strides().to_vec());
        let skipped =
            if count == 0 || self.layout.is_empty() { 0 } else { start as isize * strides[axis] };
        (shape[axis], strides[axis]) =
            (count, if count > 1 { strides[axis] * step as isize } else { 0 });
        Ok(self.with_layout(Layout::new(
            &shape,
            &strides,
            self.layout.offset().wrapping_add_signed(skipped),
        )?))
    }

    /// The view of this shape that stays at index 0 along each of its own axes that `follows` has no axis for.
    pub(crate) fn following(
        &self,
        shape: &[usize],
        follows: impl Fn(usize) -> Option<usize>,
    ) -> Outcome<Self> {
        let mut strides = vec![0; shape.len()];
        for (own, &stride) in self.strides().iter().enumerate() {
            if let Some(axis) = follows(own) {
                strides[axis] += stride;
            }
        }
        Ok(self.with_layout(Layout::new(shape, &strides, self.layout.offset())?))
    }
}
