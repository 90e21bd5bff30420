//! What a plan knows of its operands, and how it checks them before touching memory.

use std::fmt;

use smallvec::SmallVec;
use tenloom_tensor::{DType, Element, Layout, Scalar, Strided, View, ViewMut};

use crate::footprint::footprint;
use crate::{Error, Result, Transform};

/// Work that runs on tensors that were checked beforehand.
pub(crate) trait BoundPlan: fmt::Debug + Send + Sync {
    /// The tensors must be bound to the descriptors that the plan was made from.
    fn run_bound(&self, bound: &Bound) -> Result<()>;

    /// What a run on the current pool takes for itself, beyond tiles.
    fn workspace_bytes(&self) -> usize {
        0
    }
}

/// A tensor's dtype, shape and strides.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Descriptor {
    dtype: DType,
    layout: Layout,
    /// Only that of an [`Operand`](crate::Operand) is ever set.
    pub(crate) transform: Transform,
    /// What a contraction multiplies the elements by as it reads them, in `f32` or `f64`.
    pub(crate) factor: Option<Scalar>,
}

impl Descriptor {
    /// Describes tensors with this layout, at any offset.
    pub fn new(dtype: DType, layout: Layout) -> Result<Self> {
        layout.byte_span(dtype)?;
        Ok(Self { dtype, layout, transform: Transform::Identity, factor: None })
    }

    /// Describes tensors with these extents, and these strides in elements, which may be negative.
    pub fn strided(dtype: DType, extents: &[usize], strides: &[isize]) -> Result<Self> {
        Self::new(dtype, Layout::strided(extents, strides)?)
    }

    /// Describes dense tensors whose last axis varies fastest.
    pub fn row_major(dtype: DType, extents: &[usize]) -> Result<Self> {
        Self::new(dtype, Layout::row_major(extents)?)
    }

    /// Describes a tensor or a view.
    pub fn of<M>(tensor: &Strided<M>) -> Self {
        Self {
            dtype: tensor.dtype(),
            layout: tensor.layout().clone(),
            transform: Transform::Identity,
            factor: None,
        }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape and the strides.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Reads a slice as such a tensor. It must have the dtype, and be long enough.
    pub fn view<'a, T: Element>(&self, elements: &'a [T]) -> Result<View<'a>> {
        self.need_element::<T>()?;
        Ok(View::new(self.layout.clone(), elements)?.erased())
    }

    /// As [`Self::view`], for an output, whose elements must not overlap.
    pub fn view_mut<'a, T: Element>(&self, elements: &'a mut [T]) -> Result<ViewMut<'a>> {
        self.need_element::<T>()?;
        Ok(ViewMut::new(self.layout.clone(), elements)?.erased())
    }

    fn need_element<T: Element>(&self) -> Result<()> {
        let (found, needed) = (T::DTYPE, self.dtype);
        if found == needed { Ok(()) } else { Err(Error::DType { plan: "view", found, needed }) }
    }

    /// Whether the elements are used as they are.
    pub(crate) fn is_plain(&self) -> bool {
        self.transform == Transform::Identity && self.factor.is_none()
    }

    /// For some of the same elements.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }

    pub(crate) fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The stride of an axis in bytes; 0 for an axis too short to take a step.
    pub(crate) fn byte_stride(&self, axis: usize) -> isize {
        if self.shape()[axis] > 1 {
            self.layout.strides()[axis] * self.dtype.size() as isize
        } else {
            0
        }
    }

    /// Sorts `axes` by increasing distance in memory, with broadcast axes last.
    pub(crate) fn fastest_first(&self, axes: impl Iterator<Item = usize>) -> SmallVec<[usize; 8]> {
        let mut axes: SmallVec<_> = axes.collect();
        axes.sort_unstable_by_key(|&axis| (crate::walk::distance(self.byte_stride(axis)), !axis));
        axes
    }

    #[inline]
    pub(crate) fn matches<M>(&self, tensor: &Strided<M>) -> bool {
        self.dtype == tensor.dtype() && self.layout.is_like(tensor.layout())
    }
}

impl fmt::Display for Descriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, shape {:?}, strides {:?}", self.dtype, self.shape(), self.layout.strides())
    }
}

/// The descriptors that a plan was built for.
#[derive(Clone, Debug)]
pub(crate) struct Signature {
    pub plan: &'static str,
    pub inputs: Vec<Descriptor>,
    pub output: Descriptor,
    /// The dtype of all arithmetic, if the inputs' own is not to be.
    pub compute: Option<DType>,
}

impl Signature {
    pub(crate) fn new(plan: &'static str, inputs: &[Descriptor], output: &Descriptor) -> Self {
        Self { plan, inputs: inputs.to_vec(), output: output.clone(), compute: None }
    }

    /// Checks the tensors against the descriptors.
    #[inline]
    pub(crate) fn bind(&self, inputs: &[View<'_>], output: &mut ViewMut<'_>) -> Result<Bound> {
        self.need_input_count(inputs.len(), self.inputs.len())?;
        let mut firsts = SmallVec::new();
        for (number, (planned, input)) in self.inputs.iter().zip(inputs).enumerate() {
            self.need_match(format_args!("input {number}"), planned, input)?;
            firsts.push(input.as_ptr());
        }
        self.need_match("the output", &self.output, output)?;
        Ok(Bound { inputs: firsts, output: output.as_mut_ptr() })
    }

    #[inline]
    pub(crate) fn need_match<M>(
        &self,
        operand: impl fmt::Display,
        planned: &Descriptor,
        tensor: &Strided<M>,
    ) -> Result<()> {
        if planned.matches(tensor) {
            return Ok(());
        }
        let (planned, found) = (planned.clone().into(), Descriptor::of(tensor).into());
        Err(Error::Mismatch { plan: self.plan, operand: operand.to_string(), planned, found })
    }

    #[inline]
    pub(crate) fn need_input_count(&self, found: usize, needed: usize) -> Result<()> {
        if found == needed {
            Ok(())
        } else {
            Err(Error::InputCount { plan: self.plan, needed, found })
        }
    }

    pub(crate) fn need_shape(&self, tensor: &Descriptor, needed: &[usize]) -> Result<()> {
        if tensor.shape() == needed {
            return Ok(());
        }
        Err(Error::Shape { plan: self.plan, found: tensor.shape().into(), needed: needed.into() })
    }

    pub(crate) fn need_dtype(&self, tensor: &Descriptor, needed: DType) -> Result<()> {
        let found = tensor.dtype;
        if found == needed { Ok(()) } else { Err(Error::DType { plan: self.plan, found, needed }) }
    }

    /// The axes of `tensor` that are not among `axes`, which must be distinct axes of it.
    pub(crate) fn other_axes(&self, tensor: &Descriptor, axes: &[usize]) -> Result<Vec<usize>> {
        let rank = tensor.layout.rank();
        let others: Vec<_> = (0..rank).filter(|axis| !axes.contains(axis)).collect();
        if others.len() + axes.len() != rank {
            let (axes, shape) = (axes.into(), tensor.shape().into());
            return Err(Error::Axes { plan: self.plan, axes, shape });
        }
        Ok(others)
    }

    pub(crate) fn unsupported(&self, dtype: DType) -> Error {
        Error::Unsupported { plan: self.plan, dtype }
    }
}

/// The first element of each tensor of a run.
///
/// The `unsafe` code of every plan rests on what [`Signature::bind`] has shown, cited as "bound":
/// each offset computed from a descriptor leads to a valid element of its tensor, and the output's
/// elements are distinct from one another and from all inputs, so tasks that write different
/// indices never race.
pub(crate) struct Bound {
    pub inputs: SmallVec<[*const u8; 3]>,
    pub output: *mut u8,
}

// SAFETY: the pointers stand for a `&[View]` and a `&mut ViewMut`, whose elements are `Send + Sync`.
unsafe impl Sync for Bound {}

footprint!(Descriptor { layout });
footprint!(Signature { inputs, output });
