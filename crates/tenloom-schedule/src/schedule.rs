//! A schedule and its buffers.

use std::ops::Range;

use tenloom_tensor::{DType, Layout, Scalar, Strided, Tensor};

use crate::{BufferView, Result, Step};

/// The position of a [`Buffer`] in its schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub usize);

/// A stretch of memory that steps read and write through [views](BufferView).
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The dtype that it is aligned for.
    pub dtype: DType,
    /// Its length, if each element takes just its dtype's size.
    pub bytes: usize,
    #[allow(missing_docs)]
    pub role: Role,
}

/// Where the memory of a [`Buffer`] comes from.
#[derive(Clone, Debug)]
pub enum Role {
    /// An argument that is only read. The arguments are the first buffers, in their order.
    Input,
    /// An argument that may be written too.
    Output,
    /// The [allocation](Schedule::allocations) of this number, which outlasts the run.
    Result(usize),
    /// A part of the run's arena, from this offset on.
    Scratch(usize),
    /// A tensor of rank 0.
    Constant(Tensor),
    /// No memory: each position holds its own number.
    Counter,
    /// That buffer, shifted to the current row of a loop.
    Row(BufferId),
    /// A loop's carry as its body sees it. In a finished schedule, no step uses one.
    Carried(BufferId),
}

/// Steps over planned buffers. It holds no data but constants.
///
/// Only a [`Builder`](crate::Builder) makes one, and the verifier has passed it after the last rewrite. So:
///
/// 1. Every view lies within its buffer, and is aligned there.
/// 2. Each step has as many views as its work needs, of the right dtypes and shapes.
/// 3. No step writes to an input, a constant or a counter, or between the elements of an output argument.
/// 4. No output overlaps itself or any other view of its step, except that a fused loop may overwrite an input
///    index for index.
/// 5. Loops and branches nest, and a row is used only within its loop, which keeps it within its sequence.
/// 6. Scratch buffers lie within the arena, and two that are alive at once are apart.
/// 7. Blocks touch only their own rows of whatever any block writes.
/// 8. No step of a group touches memory that another of them writes.
///
/// A buffer may be read before it is written, so a backend gives it initialised bytes and takes any as any dtype.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) steps: Vec<Step>,
    pub(crate) groups: Vec<Range<usize>>,
    pub(crate) arguments: Vec<BufferView>,
    pub(crate) allocations: Vec<(DType, Layout)>,
    pub(crate) arena_bytes: usize,
    pub(crate) reads_gaps: bool,
}

impl Schedule {
    /// The buffers. Some may be left over from rewrites, and used by no step.
    pub fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    /// The steps, of which the last is the return.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Ranges of steps that can run at the same time, in ascending order. They hold no steps of control.
    pub fn groups(&self) -> &[Range<usize>] {
        &self.groups
    }

    /// The group that a step is in.
    pub fn group_of(&self, step: usize) -> Option<&Range<usize>> {
        self.groups
            .get(self.groups.partition_point(|group| group.end <= step))
            .filter(|group| group.contains(&step))
    }

    /// The whole view of each input and then of each output. A run may be given them at any offset.
    pub fn arguments(&self) -> &[BufferView] {
        &self.arguments
    }

    /// The views that a run gives. Each is of an input or of an allocation.
    pub fn results(&self) -> &[BufferView] {
        self.steps.last().map_or(&[], |last| &last.inputs)
    }

    /// The tensors that a run allocates for its results.
    pub fn allocations(&self) -> &[(DType, Layout)] {
        &self.allocations
    }

    /// The room that the scratch buffers need.
    pub fn arena_bytes(&self) -> usize {
        self.arena_bytes
    }

    /// Whether a step may read between the elements of an argument. In borrowed memory, those bytes may be someone
    /// else's to write.
    pub fn reads_gaps(&self) -> bool {
        self.reads_gaps
    }

    /// Whether a tensor has the dtype, the shape and the strides of the argument with this number.
    #[inline]
    pub fn accepts<M>(&self, number: usize, tensor: &Strided<M>) -> bool {
        self.arguments.get(number).is_some_and(|planned| {
            planned.dtype == tensor.dtype() && planned.layout.is_like(tensor.layout())
        })
    }

    /// The value of all of a view's elements, if it is one of a constant.
    pub fn constant_in(&self, view: &BufferView) -> Option<Scalar> {
        let Role::Constant(tensor) = &self.buffers.get(view.buffer.0)?.role else { return None };
        if tensor.dtype() == view.dtype { tensor.view().ok()?.scalar(&[]).ok() } else { None }
    }

    /// The buffer whose memory this one is a part of.
    pub fn root(&self, mut buffer: BufferId) -> BufferId {
        while let Role::Row(whole) = self.buffers[buffer.0].role {
            buffer = whole;
        }
        buffer
    }

    pub(crate) fn add_buffer(&mut self, dtype: DType, bytes: usize, role: Role) -> BufferId {
        self.buffers.push(Buffer { dtype, bytes, role });
        BufferId(self.buffers.len() - 1)
    }

    /// A view of all of a new buffer.
    pub(crate) fn add_view(
        &mut self,
        dtype: DType,
        layout: Layout,
        role: Role,
    ) -> Result<BufferView> {
        let buffer = self.add_buffer(dtype, layout.byte_span(dtype)?, role);
        Ok(BufferView { buffer, dtype, layout })
    }

    pub(crate) fn is_scratch(&self, buffer: BufferId) -> bool {
        matches!(self.buffers[buffer.0].role, Role::Scratch(_) | Role::Carried(_))
    }

    /// Whether a view that does not overlap itself is all of a scratch buffer.
    pub(crate) fn is_whole(&self, view: &BufferView) -> bool {
        let buffer = &self.buffers[view.buffer.0];
        self.is_scratch(view.buffer)
            && view.dtype == buffer.dtype
            && view.stored_bytes() == buffer.bytes
            && view.layout.span() * view.dtype.size() == buffer.bytes
    }
}
