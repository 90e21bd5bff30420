//! Running a schedule: linking its steps to kernels, binding it to memory, and sharing work between threads.
//!
//! The `unsafe` code here rests on the invariants of [`Schedule`], which it cites as "verified".

mod addresses;
mod blocks;
mod groups;
mod linker;
pub(crate) mod parallel;
mod run;
pub(crate) mod scratch;
#[cfg(feature = "emulation")]
mod simulation;
mod target;
mod task;

use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_schedule::{BufferView, Role, Schedule, Step, Work};
use tenloom_tensor::{Buffer, DType, Layout, Tensor};

pub(crate) use self::addresses::{Addresses, OpKernel};
use self::linker::Body;
#[cfg(feature = "emulation")]
pub use self::simulation::{Load, simulate_threads};
pub use self::target::CpuTarget;
use crate::Result;

/// The results of a run.
pub(crate) type Tensors = SmallVec<[Tensor; 1]>;

/// Where a run gets its results' memory, and that of large intermediates.
pub trait Allocator {
    /// A host tensor with this dtype and layout that shares its memory with no other. Its elements may
    /// have any values.
    fn allocate(&self, dtype: DType, layout: &Layout) -> tenloom_tensor::Result<Tensor>;

    /// Whether small intermediates come from here too. By default they live in memory that the thread keeps.
    fn serves_all(&self) -> bool {
        false
    }
}

impl<F: Fn(DType, &Layout) -> tenloom_tensor::Result<Tensor>> Allocator for F {
    fn allocate(&self, dtype: DType, layout: &Layout) -> tenloom_tensor::Result<Tensor> {
        self(dtype, layout)
    }
}

/// A [`Schedule`] with a kernel for each step. Threads can share it.
///
/// ```
/// use tenloom_kernels::{CpuTarget, LinkedSchedule};
/// use tenloom_ops::ReduceOp;
/// use tenloom_schedule::{Builder, Watch};
/// use tenloom_tensor::{DType, Layout, Tensor};
///
/// let (x, cpu) = (Tensor::from_vec(&[2, 3], vec![1.0_f32; 6])?, CpuTarget::default());
/// let mut builder = Builder::new(&cpu);
/// let input = builder.input(x.dtype(), x.layout())?;
/// let sums = builder.reduce(ReduceOp::Sum, &input, &[1], DType::F32)?;
/// let linked = LinkedSchedule::new(builder.finish(vec![sums])?, cpu)?;
///
/// let fresh = |dtype, layout: &Layout| Tensor::zeros_in(dtype, layout.clone());
/// let results = linked.run(&[&x], &mut [], &fresh, &mut Watch::default())?;
/// assert_eq!(results[0].to_vec::<f32>()?, [3.0, 3.0]);
/// # Ok::<(), tenloom_kernels::Error>(())
/// ```
#[derive(Debug)]
pub struct LinkedSchedule {
    schedule: Schedule,
    body: Body,
    /// The arguments after these are written to.
    input_count: usize,
    /// Whether the results are the allocated tensors themselves, and so need no views.
    gives_allocations: bool,
    /// Whether a buffer of bools can get other bytes than 0 and 1: from scratch memory, or through a view of another dtype.
    may_spoil_bools: bool,
}

impl LinkedSchedule {
    /// Plans a kernel for each step.
    pub fn new(schedule: Schedule, target: CpuTarget) -> Result<Self> {
        let role = |view: &BufferView| &schedule.buffers()[view.buffer.0].role;
        let input_count =
            schedule.arguments().iter().filter(|it| matches!(role(it), Role::Input)).count();
        let (results, allocations) = (schedule.results(), schedule.allocations());
        let is_allocation = |(number, view): (usize, &BufferView)| {
            matches!(role(view), Role::Result(own) if *own == number)
                && (view.dtype, &view.layout) == (allocations[number].0, &allocations[number].1)
        };
        let gives_allocations =
            results.len() == allocations.len() && results.iter().enumerate().all(is_allocation);
        let is_suspect = |view: &BufferView| {
            let buffer = &schedule.buffers()[view.buffer.0];
            let is_plain = view.dtype == buffer.dtype && !matches!(buffer.role, Role::Scratch(_));
            !is_plain && [view.dtype, buffer.dtype].contains(&DType::Bool)
        };
        let may_spoil =
            |step: &Step| matches!(step.work, Work::Blocks(_)) || step.views().any(is_suspect);
        let may_spoil_bools = schedule.steps().iter().any(may_spoil);
        let body = Body::new(&schedule, target, 1)?;
        Ok(Self { body, schedule, input_count, gives_allocations, may_spoil_bools })
    }

    /// The schedule that was linked.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// The bytes of [machine code](crate::MachineCode) that its loops have by now.
    pub fn code_bytes(&self) -> usize {
        task::code_bytes(&self.body.tasks)
    }

    /// The size of each buffer that a run asks for, from an allocator that [serves all](Allocator::serves_all).
    pub fn buffer_bytes(&self) -> impl Iterator<Item = usize> {
        let allocations = self.schedule.allocations().iter();
        let arena = Some(self.body.arena_bytes).filter(|&bytes| bytes > 0).map(with_room_to_align);
        allocations.map(|(dtype, layout)| layout.span() * dtype.size()).chain(arena)
    }

    /// What a run on the current pool takes beyond those buffers and its threads' tiles: the keys of a sort,
    /// or the totals of a scatter.
    pub fn workspace_bytes(&self) -> usize {
        let of_all = |kernels: &Vec<Arc<dyn OpKernel>>| {
            kernels.iter().map(|it| it.workspace_bytes()).fold(0, usize::saturating_add)
        };
        self.body.op_kernels.iter().map(of_all).max().unwrap_or(0)
    }

    /// The most that each thread takes for tiles, packed blocks and partial sums.
    pub(crate) fn thread_bytes(&self) -> usize {
        self.body.thread_bytes
    }
}

fn with_room_to_align(bytes: usize) -> usize {
    bytes.saturating_add(Buffer::ALIGNMENT)
}
