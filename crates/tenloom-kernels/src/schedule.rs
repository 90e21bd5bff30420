//! Many steps over shared buffers, planned together and run with no checks between them.
//!
//! A [`Scheduler`] checks each step as it is added: every place lies within its buffer, and no output
//! overlaps itself or anything else that its step touches. The passes of [`Draft::finish`] keep that
//! true, and the `unsafe` code here cites it as "checked". Buffers hold initialised bytes, and kernels
//! take any bytes for any dtype, so a place that is read before it is written does no harm.

mod blocks;
mod chain;
mod control;
mod copies;
mod draft;
mod memory;
mod place;
mod report;
mod routine;
mod scheduler;
mod task;

use std::time::Duration;

use smallvec::SmallVec;
use tenloom_tensor::{Buffer, DType, Layout, Tensor};

pub use self::control::Repeat;
pub use self::place::Place;
pub use self::report::StepReport;
use self::routine::{Origin, Routine};
pub use self::scheduler::{Factor, Scheduler};
use crate::scratch::Scratch;
use crate::{Descriptor, Error, Result};

/// Intermediates of up to so many bytes live in memory that the thread keeps.
const LARGEST_THREAD_ARENA: usize = 1 << 20;

/// The results of a run.
pub type Tensors = SmallVec<[Tensor; 1]>;

/// Where a run gets its results' memory, and that of large intermediates.
pub trait Allocator {
    /// A host tensor with this dtype and layout that shares its memory with no other. Its elements may
    /// have any values.
    fn allocate(&self, dtype: DType, layout: &Layout) -> tenloom_tensor::Result<Tensor>;
}

/// What a [`Scheduler`] has planned. It holds no data but constants, and threads can share it.
///
/// ```
/// use tenloom_kernels::{Descriptor, Fold, Formula, Function, Scheduler};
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
        self.execute(arguments, allocator, &mut [])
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
        let results = self.execute(arguments, allocator, &mut times)?;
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

    #[inline]
    fn execute(
        &self,
        arguments: &[&Tensor],
        allocator: &dyn Allocator,
        times: &mut [Duration],
    ) -> Result<Tensors> {
        if !self.accepts(arguments) {
            return Err(self.mismatch(arguments));
        }
        let routine = &self.routine;
        let (mut exports, mut outside) = (Tensors::new(), SmallVec::<[*mut u8; 8]>::new());
        for (planned, given) in self.arguments.iter().zip(arguments) {
            // The planned layout is at its lowest offset, and a tensor's storage is valid throughout.
            let below = planned.layout().offset() * planned.dtype().size();
            outside.push(given.as_ptr()?.wrapping_sub(below).cast_mut());
        }
        for (dtype, layout) in &routine.exports {
            exports.push(allocator.allocate(*dtype, layout)?);
        }
        for (tensor, (dtype, layout)) in exports.iter_mut().zip(&routine.exports) {
            outside.push(writable(tensor, *dtype, layout)?);
        }

        let (_scratch, mut large);
        let arena = match routine.arena_bytes {
            0 => std::ptr::null_mut(),
            bytes @ ..=LARGEST_THREAD_ARENA => {
                _scratch = Scratch::carve([bytes])?;
                _scratch.1[0]
            }
            bytes => {
                let layout = Layout::row_major(&[bytes.saturating_add(Buffer::ALIGNMENT)])?;
                large = allocator.allocate(DType::U8, &layout)?;
                let start = writable(&mut large, DType::U8, &layout)?;
                start.wrapping_add(start.addr().wrapping_neg() % Buffer::ALIGNMENT)
            }
        };
        // SAFETY: each address starts a buffer as large as the one that was planned, and only the
        // arguments, which no step writes to, can share memory.
        let outcome = unsafe { routine.run(&outside, arena, times) };
        for (&start, (dtype, layout)) in outside[arguments.len()..].iter().zip(&routine.exports) {
            if *dtype == DType::Bool {
                // SAFETY: the buffer is this run's own. Steps may have left any bytes in it.
                let bytes = unsafe { std::slice::from_raw_parts_mut(start, layout.span()) };
                bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
            }
        }
        outcome?;
        if routine.exports_are_results { Ok(exports) } else { self.views(arguments, &exports) }
    }

    fn views(&self, arguments: &[&Tensor], exports: &[Tensor]) -> Result<Tensors> {
        let view = |(origin, place): &(Origin, Place)| {
            let (tensor, shift) = match *origin {
                Origin::Outside(number) => match number.checked_sub(arguments.len()) {
                    Some(export) => (&exports[export], 0),
                    None => (
                        arguments[number],
                        arguments[number].layout().offset()
                            - self.arguments[number].layout().offset(),
                    ),
                },
                Origin::Literal(ref tensor) => (tensor, 0),
                Origin::Arena(_) => {
                    return Err(Error::Invalid("a result has no memory of its own"));
                }
            };
            let offset = place.layout.offset() + shift * tensor.dtype().size() / place.dtype.size();
            let layout = Layout::new(place.shape(), place.layout.strides(), offset)?;
            Ok(tensor.clone().with_layout_as(place.dtype, layout)?)
        };
        self.routine.results.iter().map(view).collect()
    }

    #[cold]
    fn mismatch(&self, arguments: &[&Tensor]) -> Error {
        let (plan, needed, found) = ("schedule", self.arguments.len(), arguments.len());
        match self.arguments.iter().zip(arguments).find(|(planned, given)| !planned.matches(given))
        {
            Some((planned, given)) => Error::Mismatch {
                plan,
                planned: planned.clone().into(),
                found: Descriptor::of(given).into(),
            },
            None => Error::InputCount { plan, needed, found },
        }
    }
}

/// The start of an allocated tensor, once it is found to be what was asked for.
#[inline]
fn writable(tensor: &mut Tensor, dtype: DType, layout: &Layout) -> Result<*mut u8> {
    if tensor.dtype() != dtype || !tensor.layout().is_like(layout) || tensor.layout().offset() != 0
    {
        return Err(Error::Invalid("an allocator gave another tensor than it was asked for"));
    }
    Ok(tensor.as_mut_ptr()?)
}
