//! Tensors that own their memory.

use std::any::Any;

use crate::reinterpret::{check_alignment, check_elements};
use crate::{
    Buffer, DType, Domain, Element, Error, Layout, Order, Primitive, Result, Scalar, Storage,
    Strided, View, ViewMut, dispatch,
};

/// A tensor of any dtype that owns its memory. Clones share that memory.
pub type Tensor = Strided<Storage>;

impl Tensor {
    /// Takes over `elements`, which fill `shape` in row-major order.
    pub fn from_vec<T: Element>(shape: &[usize], elements: Vec<T>) -> Result<Self> {
        let layout = Layout::row_major(shape)?;
        if elements.len() != layout.len() {
            let (needed, found) = (layout.len(), elements.len());
            return Err(Error::ElementCount { shape: shape.into(), needed, found });
        }
        Self::from_parts(layout, elements)
    }

    /// Takes over `elements`, arranged by any layout that fits in them.
    pub fn from_parts<T: Element>(layout: Layout, elements: Vec<T>) -> Result<Self> {
        Self::assemble(Storage::on_host::<T, _>(elements), T::DTYPE, layout)
    }

    /// A tensor of rank 0 that holds `value`, converted to `dtype`.
    pub fn from_scalar(dtype: DType, value: Scalar) -> Result<Self> {
        let layout = Layout::row_major(&[])?;
        dispatch!(dtype, T => Ok(Self { memory: Storage::on_host::<T, _>([T::from_scalar(value)]), dtype, layout }), _ => {
            Err(Error::NotPrimitive { dtype })
        })
    }

    /// A row-major tensor of zeros.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::zeros_in(dtype, Layout::row_major(shape)?)
    }

    /// A tensor of zeros with any layout.
    #[inline(always)]
    pub fn zeros_in(dtype: DType, layout: Layout) -> Result<Self> {
        let bytes = layout.byte_span(dtype)?;
        // A few elements share one allocation with their reference count.
        let memory = match bytes {
            _ if dtype.alignment() > align_of::<u64>() => None,
            0..=16 => Some(Storage::on_host::<u64, _>([0; 2])),
            17..=128 => Some(Storage::on_host::<u64, _>([0; 16])),
            129..=512 => Some(Storage::on_host::<u64, _>([0; 64])),
            _ => None,
        };
        let memory = memory.map_or_else(|| zeroed_buffer(dtype, bytes), Ok)?;
        Ok(Self { memory, dtype, layout })
    }

    /// Reads the bytes of `owner` as elements in this machine's byte order, without a copy.
    ///
    /// The owner is dropped with the last tensor that uses it. Its bytes must be aligned for
    /// `dtype`, as a [`Buffer`]'s are, and each must be 0 or 1 if the dtype is `Bool`.
    pub fn from_bytes<Owner>(dtype: DType, layout: Layout, owner: Owner) -> Result<Self>
    where
        Owner: AsMut<[u8]> + Send + Sync + 'static,
    {
        let storage = Storage::on_host::<u8, _>(owner);
        let start = storage.host_pointer()?;
        // SAFETY: the storage was just made from a slice of this many bytes.
        let bytes = unsafe { std::slice::from_raw_parts(start.as_ptr(), storage.bytes()) };
        check_elements(bytes, dtype)?;
        Self::assemble(storage, dtype, layout)
    }

    /// A tensor in a device's memory, for the backend of that domain to make.
    ///
    /// `owner` stands for a buffer that holds the layout; [`Self::device_buffer`] gives it back.
    pub fn on_device(
        domain: Domain,
        dtype: DType,
        layout: Layout,
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        if domain == Domain::HOST {
            return Err(Error::NotOnDevice);
        }
        Self::assemble(Storage::on_device(domain, layout.byte_span(dtype)?, owner), dtype, layout)
    }

    fn assemble(memory: Storage, dtype: DType, layout: Layout) -> Result<Self> {
        layout.check_fits(memory.bytes() / dtype.size())?;
        Ok(Self { memory, dtype, layout })
    }

    /// The owner given to [`Self::on_device`], if this tensor has one of that type.
    pub fn device_buffer<Owner: Any>(&self) -> Option<&Owner> {
        self.memory.device_buffer()
    }

    /// As [`Self::device_buffer`], if no other tensor shares the storage, so that its backend may overwrite it.
    pub fn unshared_device_buffer<Owner: Any>(&mut self) -> Option<&Owner> {
        self.memory.is_unique_on_device().then(|| self.memory.device_buffer()).flatten()
    }

    /// The same elements. `guard` is dropped with the last tensor that is made from the result.
    pub fn guarded_by(self, guard: impl Any + Send + Sync) -> Result<Self> {
        Ok(Self { memory: self.memory.guarded(guard)?, ..self })
    }

    /// Whether this is a clone of `other`, rearranged in any way.
    pub fn is_view_of(&self, other: &Self) -> bool {
        self.memory.is_clone_of(&other.memory)
    }

    /// The same storage under any other layout that fits in it.
    pub fn with_layout(self, layout: Layout) -> Result<Self> {
        Self::assemble(self.memory, self.dtype, layout)
    }

    /// The same storage read as another dtype, under any layout that fits in it.
    ///
    /// The storage must be aligned for `dtype`. Only `Bool` storage can be read as `Bool`.
    pub fn with_layout_as(mut self, dtype: DType, layout: Layout) -> Result<Self> {
        if dtype == DType::Bool && self.dtype != DType::Bool {
            let reason = "the storage may hold bytes other than 0 and 1";
            return Err(Error::Reinterpret { from: self.dtype, to: dtype, reason });
        }
        self.memory.settle()?;
        if let Ok(start) = self.memory.host_pointer() {
            check_alignment(start.as_ptr(), dtype)?;
        }
        Self::assemble(self.memory, dtype, layout)
    }

    /// Borrows the elements, which must be on the host. [Pending](Self::pending) ones are waited for.
    pub fn view(&self) -> Result<View<'_>> {
        let base = self.memory.host_pointer()?;
        // SAFETY: invariants 1 and 2 of `Strided` hold for `self`, which the view borrows.
        Ok(unsafe { View::from_raw(base, self.dtype, self.layout.clone()) })
    }

    /// The address of the element whose index is all zeros, which must be on the host.
    #[inline]
    pub fn as_ptr(&self) -> Result<*const u8> {
        let base = self.memory.host_pointer()?.as_ptr();
        Ok(base.wrapping_add(self.layout.offset() * self.dtype.size()))
    }

    /// As [`Self::as_ptr`], to write through. No other tensor may share the storage.
    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> Result<*mut u8> {
        self.memory.settle()?;
        if self.memory.is_unique() { Ok(self.as_ptr()?.cast_mut()) } else { Err(Error::Shared) }
    }

    /// Borrows the elements for writing. They must be on the host, must not overlap, and must not
    /// share their storage with another tensor.
    pub fn view_mut(&mut self) -> Result<ViewMut<'_>> {
        self.memory.settle()?;
        let base = self.memory.host_pointer()?;
        if !self.memory.is_unique() {
            return Err(Error::Shared);
        }
        // SAFETY: as in `view`, and no other tensor can reach the storage during the borrow.
        unsafe { ViewMut::from_raw(base, self.dtype, self.layout.clone()) }
    }

    /// Copies the elements out in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.view()?.typed::<T>()?.to_vec()
    }

    /// Gives up the elements in the chosen order.
    ///
    /// Nothing is copied if the tensor came from a `Vec<T>`, is its only user, starts where it
    /// starts and is dense in that order.
    pub fn into_vec<T: Element>(self, order: Order) -> Result<Vec<T>> {
        let reversed: Vec<_> = (0..self.rank()).rev().collect();
        let mut tensor = if order == Order::ColumnMajor { self.permute(&reversed)? } else { self };
        if tensor.dtype == T::DTYPE
            && tensor.layout.is_row_major()
            && tensor.layout.offset() == 0
            && let Some(mut elements) = tensor.memory.take_vec::<T>()
        {
            elements.truncate(tensor.layout.len());
            return Ok(elements);
        }
        tensor.to_vec()
    }
}

fn zeroed_buffer(dtype: DType, bytes: usize) -> Result<Storage> {
    let mut buffer = Buffer::zeroed(bytes)?;
    check_alignment(buffer.as_mut().as_ptr(), dtype)?;
    Ok(Storage::on_host::<u8, _>(buffer))
}
