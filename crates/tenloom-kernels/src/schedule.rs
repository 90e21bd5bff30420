//! Many steps over shared buffers, planned together and run with no checks between them.
//!
//! A [`Scheduler`] checks each step as it is added: every place lies within its buffer, and no output
//! overlaps itself or anything else that its step touches. The [`Schedule`] that it finishes is what a backend runs.

// The passes of `Draft::finish` keep that true, and the `unsafe` code here cites it as "checked". Buffers hold
// initialised bytes, and kernels take any bytes for any dtype, so a place that is read before it is written does no harm.

mod arithmetic;
mod blocks;
mod chain;
mod control;
mod copies;
mod draft;
mod footprint;
mod gaps;
mod memory;
mod place;
mod positional;
mod report;
mod routine;
mod run;
mod scheduler;
mod task;
mod watch;

use std::time::{Duration, Instant};

use smallvec::SmallVec;
use tenloom_tensor::{Buffer, DType, Layout, Tensor};

pub use self::arithmetic::Factor;
pub use self::control::Repeat;
pub use self::place::Place;
pub use self::report::StepReport;
use self::routine::Routine;
pub use self::scheduler::Scheduler;
pub use self::watch::Watch;
use crate::footprint::Footprint;
pub use crate::formula::{Formula, Term};
pub use crate::function::Function;
pub use crate::indexing::IndexedAxis;
pub use crate::loops::widened;
pub use crate::ordering::Direction;
pub use crate::statistic::Statistic;
use crate::{Descriptor, Result};

/// The results of a run.
pub type Tensors = SmallVec<[Tensor; 1]>;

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

/// What a [`Scheduler`] has planned. It holds no data but constants, and threads can share it.
///
/// ```
/// use tenloom_kernels::schedule::{Formula, Function, Scheduler};
/// use tenloom_kernels::{Descriptor, Fold};
/// use tenloom_tensor::{DType, Layout, Tensor};
///
/// // The sum of `exp(x)` along each row, with no tensor between the two.
/// let x = Tensor::from_vec(&[2, 3], vec![0.0_f32; 6])?;
/// let (mut scheduler, places) = Scheduler::new(vec![Descriptor::of(&x)]);
/// let mut formula = Formula::default();
/// let element = formula.input(DType::F32)?;
/// let grown = formula.apply(Function::EXP, &[element], DType::F32)?;
/// formula.fold(Fold::Sum, grown, DType::F32)?;
/// let sums = scheduler.compute(formula, &[2, 3], &places, &[1], &[None])?;
/// let schedule = scheduler.finish(sums)?;
///
/// let fresh = |dtype, layout: &Layout| Tensor::zeros(dtype, layout.shape());
/// assert_eq!(schedule.run(&[&x], &fresh)?[0].to_vec::<f32>()?, [3.0, 3.0]);
/// # Ok::<(), tenloom_kernels::Error>(())
/// ```
#[derive(Debug)]
pub struct Schedule {
    arguments: Vec<Descriptor>,
    routine: Routine,
    /// Whether a step may read between the elements of an argument.
    reads_gaps: bool,
}

impl<F: Fn(DType, &Layout) -> tenloom_tensor::Result<Tensor>> Allocator for F {
    fn allocate(&self, dtype: DType, layout: &Layout) -> tenloom_tensor::Result<Tensor> {
        self(dtype, layout)
    }
}

impl Schedule {
    /// Whether these have the dtypes, shapes and strides that were planned for.
    #[inline]
    pub fn accepts(&self, arguments: &[&Tensor]) -> bool {
        self.arguments.len() == arguments.len()
            && self.arguments.iter().zip(arguments).all(|(planned, given)| planned.matches(given))
    }

    /// Computes the results. One that is a view of an argument shares its memory.
    pub fn run(&self, arguments: &[&Tensor], allocator: &dyn Allocator) -> Result<Tensors> {
        self.run_watched(arguments, allocator, &mut Watch::default())
    }

    /// The steps, in order.
    pub fn report(&self) -> Vec<StepReport> {
        self.routine.report(&[])
    }

    /// Runs the schedule, and gives the time that each step took with the results.
    pub fn profile(
        &self,
        arguments: &[&Tensor],
        allocator: &dyn Allocator,
    ) -> Result<(Tensors, Vec<StepReport>)> {
        let mut times = vec![Duration::ZERO; self.routine.steps.len()];
        let mut timer = |step: usize, start: Instant| times[step] += start.elapsed();
        let results =
            self.run_watched(arguments, allocator, &mut Watch::default().timed_by(&mut timer))?;
        Ok((results, self.routine.report(&times)))
    }

    /// The bytes of a run's results and intermediates, without its threads' tiles and blocks.
    pub fn peak_bytes(&self) -> usize {
        let exports =
            self.routine.exports.iter().map(|(dtype, layout)| layout.span() * dtype.size());
        exports.fold(self.routine.arena_bytes, usize::saturating_add)
    }

    /// The dtype and the layout of each result.
    pub fn results(&self) -> impl Iterator<Item = (DType, &Layout)> {
        self.routine.results.iter().map(|(_, place)| (place.dtype, &place.layout))
    }

    /// What the step of this number does, in the words of the [report](Self::report).
    pub fn step_name(&self, step: usize) -> Option<String> {
        self.routine.steps.get(step).and_then(report::name)
    }

    /// For each step, an estimate of the share of a whole run that one turn of it is.
    pub fn step_shares(&self) -> Vec<f64> {
        let (works, total) = self.routine.works();
        works.into_iter().map(|work| work / total).collect()
    }

    /// The size of each buffer that a run asks for, from an allocator that [serves all](Allocator::serves_all).
    pub fn buffer_bytes(&self) -> impl Iterator<Item = usize> {
        let exports =
            self.routine.exports.iter().map(|(dtype, layout)| layout.span() * dtype.size());
        exports.chain(
            Some(self.routine.arena_bytes).filter(|&bytes| bytes > 0).map(with_room_to_align),
        )
    }

    /// What a run on the current pool takes beyond those buffers and its threads' tiles: the keys of a sort,
    /// or the totals of a scatter.
    pub fn workspace_bytes(&self) -> usize {
        self.routine.workspace_bytes()
    }

    /// An estimate of the bytes that the schedule keeps alive.
    pub fn retained_bytes(&self) -> usize {
        size_of::<Self>() + self.arguments.heap_bytes() + self.routine.heap_bytes()
    }
}

fn with_room_to_align(bytes: usize) -> usize {
    bytes.saturating_add(Buffer::ALIGNMENT)
}
