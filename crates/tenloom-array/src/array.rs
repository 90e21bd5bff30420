//! The array type, and the ways that data gets in and out.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_ops::ValueType;
use tenloom_program::Value;
use tenloom_runtime::Device;
use tenloom_tensor::{DType, Element, Order, Tensor};

use crate::shape::shape_error;
use crate::thread_state::{call, isolated};
use crate::trace::Trace;
use crate::{Axis, Dim, ErrorKind, Result};

/// An immutable array of any rank and dtype, cheap to clone.
///
/// It is *concrete*, with values in memory, or *traced*: inside [`jit`](crate::jit) or
/// [`trace`](crate::trace) it stands for a value of the program being recorded. The same functions
/// work on both. They broadcast and promote as NumPy 2 does. Under [`grad`](crate::grad) outside `jit` an
/// array is traced, and its values can be read too.
///
/// Functions return `Result`. Operators panic instead, and each has a method that does not.
#[derive(Clone)]
pub struct Array(Arc<Repr>);

/// A few arrays, which need no allocation.
pub(crate) type Arrays = SmallVec<[Array; 4]>;

pub(crate) enum Repr {
    /// With no device, the tensor is on the host and goes wherever the other operands are.
    Concrete(Tensor, Option<Device>),
    Traced(Traced),
}

pub(crate) struct Traced {
    pub trace: Trace,
    pub value: Value,
    pub value_type: ValueType,
}

impl Array {
    /// Takes over `elements`, which fill `shape` in row-major order.
    ///
    /// For column-major or other strided data, build a [`Tensor`] and convert it with `into`.
    pub fn from_vec<T: Element>(shape: impl AsRef<[usize]>, elements: Vec<T>) -> Result<Self> {
        call("from_vec", || Ok(Tensor::from_vec(shape.as_ref(), elements)?.into()))
    }

    /// An array of rank 0 with the dtype of `value`.
    pub fn scalar<T: Element>(value: T) -> Result<Self> {
        call("scalar", || Self::from_vec([], vec![value]))
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        match self.repr() {
            Repr::Concrete(tensor, _) => tensor.dtype(),
            Repr::Traced(traced) => traced.value_type.dtype(),
        }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        match self.repr() {
            Repr::Concrete(tensor, _) => tensor.rank(),
            Repr::Traced(traced) => traced.value_type.rank(),
        }
    }

    /// The extent of an axis, as a size that stays symbolic under `jit`.
    pub fn dim(&self, axis: impl Into<Axis>) -> Result<Dim> {
        call("dim", || Ok(self.extent(axis.into().resolve(self.rank())?)))
    }

    /// The [`dim`](Self::dim) of every axis.
    pub fn dims(&self) -> Vec<Dim> {
        (0..self.rank()).map(|axis| self.extent(axis)).collect()
    }

    /// The number of elements.
    pub fn size(&self) -> Dim {
        self.dims().iter().product()
    }

    /// The extents as numbers. Under `jit`, the function is traced again when one of them changes.
    ///
    /// An extent that depends on values, or on an input that has no example, is an error.
    #[track_caller]
    pub fn shape(&self) -> Result<Vec<usize>> {
        call("shape", || self.dims().iter().map(Dim::value).collect())
    }

    /// The only element. `T` must be the array's dtype.
    pub fn item<T: Element>(&self) -> Result<T> {
        call("item", || {
            let tensor = self.to_tensor()?;
            if tensor.layout().len() != 1 {
                return Err(shape_error("the array must have one element", &[&self.dims()]));
            }
            Ok(tensor.to_vec()?[0])
        })
    }

    /// Copies the elements out in row-major order. `T` must be the array's dtype.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        call("to_vec", || Ok(self.to_tensor()?.to_vec()?))
    }

    /// Gives up the elements in the chosen order, without a copy where
    /// [`Tensor::into_vec`] needs none.
    pub fn into_vec<T: Element>(self, order: Order) -> Result<Vec<T>> {
        call("into_vec", || {
            let tensor = self.to_tensor()?;
            drop(self);
            Ok(tensor.into_vec(order)?)
        })
    }

    /// The elements as a host tensor, with any strides. One that is on the host is not copied.
    pub fn to_tensor(&self) -> Result<Tensor> {
        call("to_tensor", || match self.repr() {
            Repr::Concrete(tensor, None) => Ok(tensor.clone()),
            Repr::Concrete(tensor, Some(on)) => Ok(isolated(|| on.runtime().download(tensor))?),
            Repr::Traced(traced) => traced.trace.read(traced.value)?.to_tensor(),
        })
    }

    /// Whether the array reads [foreign memory](Tensor::from_foreign).
    #[inline]
    pub fn is_foreign(&self) -> bool {
        matches!(self.repr(), Repr::Concrete(tensor, _) if tensor.is_foreign())
    }

    /// A copy of an array over [foreign memory](Tensor::from_foreign), which later writes to that memory leave alone.
    /// Any other array is returned as it is.
    #[inline]
    pub fn into_owned(self) -> Result<Self> {
        match self.repr() {
            Repr::Concrete(tensor, device) if tensor.is_foreign() => {
                Ok(Self::of(Repr::Concrete(tensor.clone().into_owned()?, device.clone())))
            }
            _ => Ok(self),
        }
    }

    /// The same array on a device. Whatever is computed from it is computed there.
    pub fn to(&self, device: &Device) -> Result<Self> {
        call("to", || {
            if self.device() == Some(device) {
                return Ok(self.clone());
            }
            // A copy of a traced array's values would have no derivative.
            if self.owner().is_some() {
                return Err(ErrorKind::Traced.into());
            }
            let host = self.to_tensor()?;
            let moved = isolated(|| device.runtime().upload(&host))?;
            Ok(Self::of(Repr::Concrete(moved, Some(device.clone()))))
        })
    }

    /// The device that [`to`](Self::to) chose for this array or for one that it came from.
    pub fn device(&self) -> Option<&Device> {
        match self.repr() {
            Repr::Concrete(_, device) => device.as_ref(),
            Repr::Traced(_) => None,
        }
    }

    /// Names a traced array in the printed program. A concrete array is left as it is.
    pub fn label(self, label: &str) -> Result<Self> {
        if let Repr::Traced(traced) = self.repr() {
            call("label", || traced.trace.set_label(traced.value, label))?;
        }
        Ok(self)
    }

    #[inline(always)]
    pub(crate) fn of(repr: Repr) -> Self {
        Self(Arc::new(repr))
    }

    #[inline]
    pub(crate) fn repr(&self) -> &Repr {
        &self.0
    }

    /// The tensor of a concrete array that has not been sent to a device.
    #[inline]
    pub(crate) fn plain(&self) -> Option<&Tensor> {
        if let Repr::Concrete(tensor, None) = self.repr() { Some(tensor) } else { None }
    }

    /// Whether the array belongs to a trace, as it does under `jit`, `grad` or `vmap`. If not, no derivative
    /// can flow through it.
    pub fn is_traced(&self) -> bool {
        self.owner().is_some()
    }

    /// As [`Self::plain`], if the array has no clone.
    #[inline]
    pub(crate) fn plain_mut(&mut self) -> Option<&mut Tensor> {
        if let Repr::Concrete(tensor, None) = self.unshared_repr()? { Some(tensor) } else { None }
    }

    #[inline]
    pub(crate) fn unshared_repr(&mut self) -> Option<&mut Repr> {
        // Reading the count is cheaper than the atomic exchange that `get_mut` makes.
        Arc::get_mut(Some(&mut self.0).filter(|repr| Arc::strong_count(repr) == 1)?)
    }

    pub(crate) fn extent(&self, axis: usize) -> Dim {
        match self.repr() {
            Repr::Concrete(tensor, _) => tensor.shape()[axis].into(),
            Repr::Traced(traced) => Dim::of(traced.value_type.shape()[axis].clone(), &traced.trace),
        }
    }

    pub(crate) fn value_type(&self) -> ValueType {
        match self.repr() {
            Repr::Concrete(tensor, _) => ValueType::of(tensor),
            Repr::Traced(traced) => traced.value_type.clone(),
        }
    }

    /// The trace that a traced array belongs to.
    #[inline]
    pub(crate) fn owner(&self) -> Option<&Trace> {
        match self.repr() {
            Repr::Concrete(..) => None,
            Repr::Traced(traced) => Some(&traced.trace),
        }
    }
}

impl From<Tensor> for Array {
    #[inline(always)]
    fn from(tensor: Tensor) -> Self {
        Self::of(Repr::Concrete(tensor, None))
    }
}

impl AsRef<Array> for Array {
    fn as_ref(&self) -> &Array {
        self
    }
}

/// The values, as NumPy prints them; for a traced array, its type.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_tensor() {
            Ok(tensor) => fmt::Display::fmt(&tensor, f),
            Err(_) if self.owner().is_some() => write!(f, "<traced {}>", self.value_type()),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

/// The type, then the values.
impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.owner().is_none() {
            write!(f, "{}{}", self.value_type(), if self.rank() > 1 { "\n" } else { " " })?;
        }
        fmt::Display::fmt(self, f)
    }
}

/// Owned handles to the arrays that a caller listed.
pub(crate) fn collect(arrays: impl IntoIterator<Item: AsRef<Array>>) -> Arrays {
    arrays.into_iter().map(|array| array.as_ref().clone()).collect()
}
