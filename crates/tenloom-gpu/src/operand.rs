//! What a shader reads and writes.

use tenloom_schedule::{BufferId, BufferView};
use tenloom_tensor::{DType, Layout, Scalar};

use crate::Outcome;
use crate::shader::narrow;

/// Where elements come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OperandSource {
    /// The schedule's buffer of this number or, after those, one of the step's own.
    Buffer(usize),
    /// Every position has this value.
    Constant(Scalar),
    /// Every position has its own number.
    Counter,
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub source: OperandSource,
    pub dtype: DType,
    pub layout: Layout,
}

impl Operand {
    pub(crate) fn zeros(dtype: DType, shape: &[usize]) -> Outcome<Self> {
        let layout = Layout::row_major(&[])?.broadcast(shape)?;
        Ok(Self { source: OperandSource::Constant(Scalar::Int(0)), dtype, layout })
    }

    /// Each index's component along one axis.
    pub(crate) fn counter(dtype: DType, shape: &[usize], axis: usize) -> Outcome<Self> {
        narrow(shape[axis])?;
        let layout = Layout::row_major(&[shape[axis]])?;
        Self { source: OperandSource::Counter, dtype, layout }.spread(&[axis], shape)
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
        self.following(shape, |own| axes.get(own).copied().filter(|_| self.shape()[own] > 1))
    }

    /// Along an axis, `count` elements from `start` on, `step` apart.
    pub(crate) fn narrow(
        &self,
        axis: usize,
        start: usize,
        count: usize,
        step: usize,
    ) -> Outcome<Self> {
        Ok(self.with_layout(self.view().narrow(axis, start, count, step)?.layout))
    }

    /// The real parts of complex elements for 0, and the imaginary ones for 1.
    pub(crate) fn complex_part(&self, part: usize) -> Outcome<Self> {
        let strides = Vec::from_iter(self.strides().iter().map(|stride| 2 * stride));
        let layout = Layout::new(self.shape(), &strides, 2 * self.layout.offset() + part)?;
        Ok(Self { source: self.source, dtype: self.dtype.real(), layout })
    }

    /// The view of this shape that stays at index 0 along each of its own axes that `follows` has no axis for.
    pub(crate) fn following(
        &self,
        shape: &[usize],
        follows: impl Fn(usize) -> Option<usize>,
    ) -> Outcome<Self> {
        Ok(self.with_layout(self.view().following(shape, follows)?.layout))
    }

    fn view(&self) -> BufferView {
        BufferView { buffer: BufferId(0), dtype: self.dtype, layout: self.layout.clone() }
    }
}
