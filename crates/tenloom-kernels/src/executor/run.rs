//! Binding a linked schedule to memory, and running it.

use smallvec::SmallVec;
use tenloom_schedule::{BufferView, Role, Watch};
use tenloom_tensor::{Buffer, DType, Layout, Strided, Tensor, View, ViewMut};

use super::scratch::Scratch;
use super::{Addresses, Allocator, LinkedSchedule, Tensors, with_room_to_align};
use crate::copies::StridedCopy;
use crate::{Descriptor, Error, Result};

/// Intermediates of up to so many bytes can live in memory that the thread keeps.
const LARGEST_THREAD_ARENA: usize = 1 << 20;
const NAME: &str = "schedule";

/// The start of each argument's buffer, and then of each allocation.
type Outside = SmallVec<[*mut u8; 8]>;

impl LinkedSchedule {
    /// Computes the results from the schedule's inputs and outputs. A result that is a view of an input shares
    /// its memory. An output must share its memory with no other tensor.
    #[inline]
    pub fn run(
        &self,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
        allocator: &dyn Allocator,
        watch: &mut Watch<'_>,
    ) -> Result<Tensors> {
        let (mut allocated, mut outside) = (Tensors::new(), Outside::new());
        self.need_counts(inputs.len(), outputs.len())?;
        for input in inputs {
            outside.push(self.buffer_start(outside.len(), input, input.as_ptr()?)?);
        }
        for output in &mut *outputs {
            let first = output.as_mut_ptr()?;
            outside.push(self.buffer_start(outside.len(), output, first)?);
        }
        for (dtype, layout) in self.schedule.allocations() {
            allocated.push(allocator.allocate(*dtype, layout)?);
        }
        for (tensor, (dtype, layout)) in allocated.iter_mut().zip(self.schedule.allocations()) {
            outside.push(writable(tensor, *dtype, layout)?);
        }
        // SAFETY: the arguments are as planned, and each output and allocation is this run's own.
        let outcome = unsafe { self.execute(&outside, allocator, watch) };
        let outputs = self.schedule.arguments()[inputs.len()..].iter();
        let allocations =
            self.schedule.allocations().iter().map(|(dtype, layout)| (*dtype, layout));
        let written = outputs.map(|view| (view.dtype, &view.layout)).chain(allocations);
        let written = outside[inputs.len()..].iter().zip(written);
        for (&start, (dtype, layout)) in written.take_while(|_| self.may_spoil_bools) {
            // SAFETY: as above.
            unsafe { make_valid(start, dtype, layout) };
        }
        outcome?;
        if self.gives_allocations { Ok(allocated) } else { self.views(inputs, &allocated) }
    }

    /// Computes the results from borrowed inputs, into views of any strides. The schedule has no output arguments.
    ///
    /// A result is computed where its view lies if that has the planned strides, and is copied there otherwise.
    /// After a failure, the views have any values.
    pub fn run_into(
        &self,
        inputs: &[View<'_>],
        results: &mut [ViewMut<'_>],
        allocator: &dyn Allocator,
        watch: &mut Watch<'_>,
    ) -> Result<()> {
        self.need_counts(inputs.len(), 0)?;
        let start =
            |(number, input): (usize, &View<'_>)| self.buffer_start(number, input, input.as_ptr());
        let mut outside = inputs.iter().enumerate().map(start).collect::<Result<Outside>>()?;
        let (planned, allocations) = (self.schedule.results(), self.schedule.allocations());
        let fits = |(own, given): (&BufferView, &ViewMut<'_>)| {
            (own.dtype, own.shape()) == (given.dtype(), given.shape())
        };
        if planned.len() != results.len() || !planned.iter().zip(&*results).all(fits) {
            return Err(Error::Invalid("a schedule needs a view of each result's dtype and shape"));
        }
        if self.schedule.reads_gaps() {
            return Err(Error::Invalid(
                "a step may read between the elements of a borrowed view; pass a tensor",
            ));
        }

        outside.resize(inputs.len() + allocations.len(), std::ptr::null_mut());
        let mut to_copy = Vec::new();
        for (own, given) in planned.iter().zip(results) {
            let number = self.outside_number(own);
            // Steps may leave any bytes in a buffer of bools.
            let can_be_the_allocation = outside[number].is_null()
                && own.dtype != DType::Bool
                && allocations[number - inputs.len()] == (own.dtype, own.layout.clone())
                && own.layout.span() == own.layout.len()
                && given.layout().is_like(&own.layout);
            match can_be_the_allocation {
                true => outside[number] = given.as_mut_ptr(),
                false => to_copy.push((own, given)),
            }
        }
        let mut allocated = Vec::new();
        for (start, (dtype, layout)) in outside[inputs.len()..].iter_mut().zip(allocations) {
            if start.is_null() {
                let mut tensor = allocator.allocate(*dtype, layout)?;
                *start = writable(&mut tensor, *dtype, layout)?;
                allocated.push((tensor, *start));
            }
        }
        // SAFETY: the inputs are as planned, and only their elements are read. Each allocation is this run's own,
        // or a view that is borrowed exclusively, has no gaps and takes any bytes.
        let outcome = unsafe { self.execute(&outside, allocator, watch) };
        for (tensor, start) in &allocated {
            // SAFETY: as above.
            unsafe { make_valid(*start, tensor.dtype(), tensor.layout()) };
        }
        outcome?;
        to_copy.into_iter().try_for_each(|(own, given)| {
            let from = outside[self.outside_number(own)].wrapping_add(own.byte_offset());
            let copy = StridedCopy::new(own, &own.with_layout(given.layout().clone()));
            // SAFETY: the result is verified, and the given view is no part of its buffer.
            unsafe { copy.run(Addresses(&[from, given.as_mut_ptr()])) }
        })
    }

    /// Runs a schedule that has no results, in memory that the thread keeps.
    ///
    /// # Safety
    ///
    /// `firsts` must be the first element of each argument, bound to its planned view. No step may read between
    /// an input's elements, nor write a `bool` that it has read from scratch memory before writing it there.
    #[inline]
    pub(crate) unsafe fn run_at(&self, firsts: &mut [*mut u8]) -> Result<()> {
        for (first, planned) in firsts.iter_mut().zip(self.schedule.arguments()) {
            *first = first.wrapping_sub(planned.byte_offset());
        }
        let bytes = self.body.arena_bytes;
        let scratch = (bytes > 0).then(|| Scratch::carve([bytes])).transpose()?;
        let arena = scratch.as_ref().map_or(std::ptr::null_mut(), |(_, [arena])| *arena);
        // SAFETY: the arena is this run's own, and the caller answers for the rest.
        unsafe { self.body.run(firsts, arena, &mut Watch::default()) }
    }

    /// # Safety
    ///
    /// Each address must start a buffer that has every planned view. Only the inputs may share memory.
    #[inline]
    unsafe fn execute(
        &self,
        outside: &[*mut u8],
        allocator: &dyn Allocator,
        watch: &mut Watch<'_>,
    ) -> Result<()> {
        let (_scratch, mut large);
        let arena = match self.body.arena_bytes {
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
        unsafe { self.body.run(outside, arena, watch) }
    }

    /// The position of a result's buffer among the [`Outside`] ones.
    fn outside_number(&self, result: &BufferView) -> usize {
        match self.schedule.buffers()[result.buffer.0].role {
            Role::Result(number) => self.schedule.arguments().len() + number,
            _ => result.buffer.0,
        }
    }

    fn views(&self, inputs: &[&Tensor], allocated: &[Tensor]) -> Result<Tensors> {
        let arguments = self.schedule.arguments();
        let view = |result: &BufferView| {
            let number = self.outside_number(result);
            let shift = || inputs[number].layout().offset() - arguments[number].layout.offset();
            let (tensor, shift) = match number.checked_sub(arguments.len()) {
                Some(number) => (&allocated[number], 0),
                None => (inputs[number], shift()),
            };
            let offset =
                result.layout.offset() + shift * tensor.dtype().size() / result.dtype.size();
            let layout = Layout::new(result.shape(), result.strides(), offset)?;
            Ok(tensor.clone().with_layout_as(result.dtype, layout)?)
        };
        self.schedule.results().iter().map(view).collect()
    }

    #[inline]
    fn need_counts(&self, inputs: usize, outputs: usize) -> Result<()> {
        if inputs != self.input_count {
            Err(Error::InputCount { plan: NAME, needed: self.input_count, found: inputs })
        } else if inputs + outputs != self.schedule.arguments().len() {
            Err(Error::Invalid("a schedule needs a tensor for each of its outputs"))
        } else {
            Ok(())
        }
    }

    /// Checks an argument, and finds the start of its buffer from its `first` element.
    #[inline]
    fn buffer_start<M>(
        &self,
        number: usize,
        given: &Strided<M>,
        first: *const u8,
    ) -> Result<*mut u8> {
        let planned = &self.schedule.arguments()[number];
        if self.schedule.accepts(number, given) {
            return Ok(first.wrapping_sub(planned.byte_offset()).cast_mut());
        }
        let planned = Descriptor::new(planned.dtype, planned.layout.clone())?;
        Err(planned.mismatch(NAME, &format_args!("input {number}"), given))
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

/// Steps may have left any bytes in a buffer, but a `bool` must be 0 or 1.
///
/// # Safety
///
/// The layout's span must be the caller's to write.
#[inline]
unsafe fn make_valid(start: *mut u8, dtype: DType, layout: &Layout) {
    if dtype == DType::Bool {
        // SAFETY: as above.
        let bytes = unsafe { std::slice::from_raw_parts_mut(start, layout.span()) };
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
}
