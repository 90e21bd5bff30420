//! Giving the kernels a runtime's memory.

use tenloom_kernels::schedule::{Allocator, Schedule};
use tenloom_runtime::{Charge, Memory};
use tenloom_tensor::{DType, Layout, Result, Tensor};

pub(crate) struct Supply<'a> {
    memory: &'a Memory,
    _workspace: Option<Charge>,
}

impl<'a> Supply<'a> {
    /// For one run. Under a budget, it reserves what the schedule's steps allocate by themselves.
    #[inline]
    pub(crate) fn new(memory: &'a Memory, schedule: &Schedule) -> Result<Self> {
        let workspace =
            memory.budget().map(|_| schedule.workspace_bytes()).filter(|&bytes| bytes > 0);
        Ok(Self { memory, _workspace: workspace.map(|bytes| memory.reserve(bytes)).transpose()? })
    }
}

impl Allocator for Supply<'_> {
    #[inline]
    fn allocate(&self, dtype: DType, layout: &Layout) -> Result<Tensor> {
        self.memory.allocate(dtype, layout)
    }

    #[inline]
    fn serves_all(&self) -> bool {
        self.memory.counts_all()
    }
}
