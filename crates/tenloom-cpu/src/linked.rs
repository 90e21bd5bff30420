//! Running the kernels' linked schedules in a runtime's memory.

use tenloom_kernels::{self as kernels, Allocator, LinkedSchedule};
use tenloom_runtime::{Charge, Error, Linked, Memory, Result, Tensors};
use tenloom_schedule::{Schedule, Watch};
use tenloom_tensor::{DType, Layout, Tensor, View, ViewMut};

pub(crate) struct CpuSchedule(pub LinkedSchedule);

impl Linked for CpuSchedule {
    fn schedule(&self) -> &Schedule {
        self.0.schedule()
    }

    fn run(
        &self,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
        memory: &Memory,
        watch: &mut Watch<'_>,
    ) -> Result<Tensors> {
        self.0.run(inputs, outputs, &self.allocator(memory)?, watch).map_err(runtime_error)
    }

    fn run_into(
        &self,
        inputs: &[View<'_>],
        results: &mut [ViewMut<'_>],
        memory: &Memory,
        watch: &mut Watch<'_>,
    ) -> Result<()> {
        self.0.run_into(inputs, results, &self.allocator(memory)?, watch).map_err(runtime_error)
    }

    fn peak_bytes(&self) -> usize {
        let allocations = self.schedule().allocations().iter();
        let results = allocations.map(|(dtype, layout)| layout.span() * dtype.size());
        results.fold(self.schedule().arena_bytes(), usize::saturating_add)
    }

    fn buffer_bytes(&self) -> Vec<usize> {
        self.0.buffer_bytes().collect()
    }
}

impl CpuSchedule {
    /// For one run. Under a budget, it reserves what the steps allocate by themselves.
    #[inline]
    fn allocator<'a>(&self, memory: &'a Memory) -> Result<RunAllocator<'a>> {
        let bytes = memory.budget().map(|_| self.0.workspace_bytes()).filter(|&bytes| bytes > 0);
        let _workspace = bytes.map(|bytes| memory.reserve(bytes)).transpose()?;
        Ok(RunAllocator { memory, _workspace })
    }
}

struct RunAllocator<'a> {
    memory: &'a Memory,
    _workspace: Option<Charge>,
}

impl Allocator for RunAllocator<'_> {
    #[inline]
    fn allocate(&self, dtype: DType, layout: &Layout) -> tenloom_tensor::Result<Tensor> {
        self.memory.allocate(dtype, layout)
    }

    #[inline]
    fn serves_all(&self) -> bool {
        self.memory.counts_all()
    }
}

#[cold]
pub(crate) fn runtime_error(error: kernels::Error) -> Error {
    match error {
        kernels::Error::Tensor(error) => error.into(),
        kernels::Error::Schedule(error) => error.into(),
        kernels::Error::Matrix { op, source } => Error::Extension { op: op.into(), source },
        kernels::Error::Linalg { op, message } => {
            Error::Extension { op: op.into(), source: message.into() }
        }
        error => Error::Backend(error.into()),
    }
}
