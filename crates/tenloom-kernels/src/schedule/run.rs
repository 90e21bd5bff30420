//! Binding a schedule to memory, and running it.

use smallvec::SmallVec;
use tenloom_tensor::{Buffer, DType, Layout, Strided, Tensor, View, ViewMut};

use super::place::Place;
use super::routine::Origin;
use super::{Allocator, Schedule, Tensors, Watch, with_room_to_align};
use crate::plan::Bound;
use crate::scratch::Scratch;
use crate::{Descriptor, Error, Result, StridedCopy};

/// Intermediates of up to so many bytes can live in memory that the thread keeps.
const LARGEST_THREAD_ARENA: usize = 1 << 20;
const PLAN: &str = "schedule";

/// The start of each argument's buffer, and then of each export's.
type Outside = SmallVec<[*mut u8; 8]>;

impl Schedule {
    /// As [`Self::run`], for someone who may stop or time the run.
    #[inline]
    pub fn run_watched(
        &self,
        arguments: &[&Tensor],
        allocator: &dyn Allocator,
        watch: &mut Watch<'_>,
    ) -> Result<Tensors> {
        if !self.accepts(arguments) {
            self.check(arguments.iter().copied())?;
        }
        let routine = &self.routine;
        let (mut exports, mut outside) = (Tensors::new(), Outside::new());
        for (planned, given) in self.arguments.iter().zip(arguments) {
            outside.push(buffer_start(planned, given.as_ptr()?));
        }
        for (dtype, layout) in &routine.exports {
            exports.push(allocator.allocate(*dtype, layout)?);
        }
        for (tensor, (dtype, layout)) in exports.iter_mut().zip(&routine.exports) {
            outside.push(writable(tensor, *dtype, layout)?);
        }
        // SAFETY: the arguments are as planned, and each export is this run's own.
        let outcome = unsafe { self.execute(&outside, allocator, watch) };
        for (&start, (dtype, layout)) in outside[arguments.len()..].iter().zip(&routine.exports) {
            if *dtype == DType::Bool {
                // SAFETY: as above.
                unsafe { make_bools(start, layout) };
            }
        }
        outcome?;
        if routine.exports_are_results { Ok(exports) } else { self.views(arguments, &exports) }
    }

    /// Computes the results from borrowed arguments, into outputs of any strides.
    ///
    /// A result is computed where its output lies if that has the [planned](Self::results) strides, and is copied
    /// there otherwise. After a failure, the outputs have any values.
    pub fn run_into(
        &self,
        arguments: &[View<'_>],
        outputs: &mut [ViewMut<'_>],
        allocator: &dyn Allocator,
        watch: &mut Watch<'_>,
    ) -> Result<()> {
        self.check(arguments.iter())?;
        self.check_outputs(outputs)?;
        if self.reads_gaps {
            return Err(Error::Invalid(
                "a step may read between the elements of a borrowed view; pass a tensor",
            ));
        }
        let routine = &self.routine;
        let planned = self.arguments.iter().zip(arguments);
        let mut outside: Outside =
            planned.map(|(planned, given)| buffer_start(planned, given.as_ptr())).collect();
        outside.resize(arguments.len() + routine.exports.len(), std::ptr::null_mut());

        let mut to_copy = Vec::new();
        for ((origin, place), output) in routine.results.iter().zip(outputs) {
            match *origin {
                Origin::Outside(number)
                    if outside[number].is_null() && self.is_whole_export(number, place, output) =>
                {
                    outside[number] = output.as_mut_ptr()
                }
                _ => to_copy.push((origin, place, output)),
            }
        }
        let mut exports = Vec::new();
        for (start, (dtype, layout)) in outside[arguments.len()..].iter_mut().zip(&routine.exports)
        {
            if start.is_null() {
                let mut export = allocator.allocate(*dtype, layout)?;
                *start = writable(&mut export, *dtype, layout)?;
                exports.push((export, *start));
            }
        }
        // SAFETY: the arguments are as planned, and only their elements are read. Each export is this run's own, or an output that is borrowed
        // exclusively, has no gaps and takes any bytes.
        let outcome = unsafe { self.execute(&outside, allocator, watch) };
        for (export, start) in exports.iter().filter(|(export, _)| export.dtype() == DType::Bool) {
            // SAFETY: as above.
            unsafe { make_bools(*start, export.layout()) };
        }
        outcome?;
        to_copy.into_iter().try_for_each(|(origin, place, output)| {
            let start = match origin {
                Origin::Outside(number) => outside[*number].cast_const(),
                Origin::Literal(tensor) => tensor.as_ptr()?,
                Origin::Arena(_) => return Err(HOMELESS),
            };
            // The place is checked, and the output is no part of its buffer.
            let inputs = [start.wrapping_add(place.byte_offset())].into_iter().collect();
            StridedCopy::new(&place.descriptor()?, &Descriptor::of(output))?
                .run_bound(&Bound { inputs, output: output.as_mut_ptr() })
        })
    }

    /// Whether `output` can stand for the outside buffer that `place` is in.
    fn is_whole_export(&self, number: usize, place: &Place, output: &ViewMut<'_>) -> bool {
        let (dtype, layout) = &self.routine.exports[number - self.arguments.len()];
        // Steps may leave any bytes in a buffer of bools.
        *dtype != DType::Bool
            && (*dtype, layout) == (place.dtype, &place.layout)
            && layout.span() == layout.len()
            && output.layout().is_like(layout)
    }

    /// # Safety
    ///
    /// Each address must start a buffer that has every planned place. Only the arguments, which no step writes
    /// to, may share memory.
    #[inline]
    unsafe fn execute(
        &self,
        outside: &[*mut u8],
        allocator: &dyn Allocator,
        watch: &mut Watch<'_>,
    ) -> Result<()> {
        let (_scratch, mut large);
        let arena = match self.routine.arena_bytes {
            0 => std::ptr::null_mut(),
            bytes @ ..=LARGEST_THREAD_ARENA if !allocator.serves_all() => {
                _scratch = Scratch::carve([bytes])?;
                _scratch.1[0]
            }
            bytes => {
                let layout = Layout::row_major(&[with_room_to_align(bytes)])?;
                large = allocator.allocate(DType::U8, &layout)?;
                let start = writable(&mut large, DType::U8, &layout)?;
                start.wrapping_add(start.addr().wrapping_neg() % Buffer::ALIGNMENT)
            }
        };
        // SAFETY: the arena is this run's own, and the caller answers for the rest.
        unsafe { self.routine.run(outside, arena, watch) }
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
                Origin::Arena(_) => return Err(HOMELESS),
            };
            let offset = place.layout.offset() + shift * tensor.dtype().size() / place.dtype.size();
            let layout = Layout::new(place.shape(), place.layout.strides(), offset)?;
            Ok(tensor.clone().with_layout_as(place.dtype, layout)?)
        };
        self.routine.results.iter().map(view).collect()
    }

    fn check<'a, M: 'a>(
        &self,
        arguments: impl ExactSizeIterator<Item = &'a Strided<M>>,
    ) -> Result<()> {
        let (needed, found) = (self.arguments.len(), arguments.len());
        let mut pairs = self.arguments.iter().zip(arguments).enumerate();
        match pairs.find(|(_, (planned, given))| !planned.matches(given)) {
            Some((number, (planned, given))) => Err(Error::Mismatch {
                plan: PLAN,
                operand: format!("input {number}"),
                planned: planned.clone().into(),
                found: Descriptor::of(given).into(),
            }),
            None if needed != found => Err(Error::InputCount { plan: PLAN, needed, found }),
            None => Ok(()),
        }
    }

    fn check_outputs(&self, outputs: &[ViewMut<'_>]) -> Result<()> {
        if outputs.len() != self.routine.results.len() {
            return Err(Error::Invalid("a schedule needs one output for each result"));
        }
        self.results().zip(outputs).try_for_each(|((needed, layout), output)| {
            match output.dtype() {
                found if found != needed => Err(Error::DType { plan: PLAN, found, needed }),
                _ if output.shape() != layout.shape() => Err(Error::Shape {
                    plan: PLAN,
                    found: output.shape().into(),
                    needed: layout.shape().into(),
                }),
                _ => Ok(()),
            }
        })
    }
}

const HOMELESS: Error = Error::Invalid("a result has no memory of its own");

/// From the first element of an argument. The planned layout is at its lowest offset.
#[inline]
fn buffer_start(planned: &Descriptor, first: *const u8) -> *mut u8 {
    first.wrapping_sub(planned.layout().offset() * planned.dtype().size()).cast_mut()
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

/// Steps may have left any bytes in a buffer.
///
/// # Safety
///
/// The layout's span must be the caller's to write.
unsafe fn make_bools(start: *mut u8, layout: &Layout) {
    // SAFETY: as above.
    let bytes = unsafe { std::slice::from_raw_parts_mut(start, layout.span()) };
    bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
}
