//! A tensor that does not exist yet.

use tenloom_kernels::Descriptor;
use tenloom_runtime::Result;
use tenloom_tensor::{DType, Layout, Slice};

use crate::kernel_error;

/// Where some elements will be when a routine runs: a view of one of its buffers.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub buffer: usize,
    pub dtype: DType,
    pub layout: Layout,
}

impl Place {
    pub(crate) fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    pub(crate) fn rank(&self) -> usize {
        self.layout.rank()
    }

    pub(crate) fn descriptor(&self) -> Result<Descriptor> {
        Descriptor::new(self.dtype, self.layout.clone()).map_err(kernel_error)
    }

    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }

    /// A view of this `shape` in which axis `i` runs along axis `axes[i]`. Axes that go to the same
    /// one give their diagonal, and the view repeats along an axis that none goes to.
    pub(crate) fn spread(&self, axes: &[usize], shape: &[usize]) -> Result<Self> {
        let mut strides = vec![0; shape.len()];
        for (&axis, &stride) in
            axes.iter().zip(self.layout.strides()).filter(|&(&axis, _)| shape[axis] > 1)
        {
            strides[axis] += stride;
        }
        Ok(self.with_layout(Layout::new(shape, &strides, self.layout.offset())?))
    }

    /// Repeats the elements along new leading axes.
    pub(crate) fn repeat_to(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.with_layout(self.layout.broadcast(shape)?))
    }

    /// `count` positions of an axis, from `start` on and `step` apart.
    pub(crate) fn narrow(
        &self,
        axis: usize,
        start: usize,
        count: usize,
        step: usize,
    ) -> Result<Self> {
        let slice = match count {
            0 => Slice::from(0..0),
            1 => Slice::from(start as isize..start as isize + 1),
            _ => Slice::from(start as isize..(start + (count - 1) * step + 1) as isize)
                .step(step as isize),
        };
        Ok(self.with_layout(self.layout.slice_axis(axis, slice)?))
    }

    pub(crate) fn index_axis(&self, axis: usize, index: usize) -> Result<Self> {
        Ok(self.with_layout(self.layout.index_axis(axis, index)?))
    }

    /// Each element as pieces of a dtype that is no wider and no more aligned, along a new last axis.
    pub(crate) fn pieces(&self, dtype: DType) -> Result<Self> {
        let count = self.dtype.size() / dtype.size();
        let steps = self.layout.strides().iter().zip(self.shape());
        let strides: Vec<_> = steps
            .map(|(stride, &extent)| if extent > 1 { stride * count as isize } else { 0 })
            .chain([1])
            .collect();
        let layout = Layout::new(
            &[self.shape(), &[count]].concat(),
            &strides,
            self.layout.offset() * count,
        )?;
        Ok(Self { buffer: self.buffer, dtype, layout })
    }
}
