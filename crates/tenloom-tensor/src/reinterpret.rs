//! Reading the same bytes as another dtype.

use std::ptr::NonNull;

use crate::{Borrowed, BorrowedMut, DType, Erased, Error, Kind, Layout, Result, Storage, Strided};

/// Memory whose Rust type does not fix its dtype: that of a `Tensor` or of an erased view.
pub trait Untyped: sealed::Window {}

impl Untyped for Storage {}
impl Untyped for Borrowed<'_, Erased> {}
impl Untyped for BorrowedMut<'_, Erased> {}

mod sealed {
    use super::{NonNull, Result};

    pub trait Window {
        const IS_MUTABLE_VIEW: bool = false;

        fn base(&self) -> Result<NonNull<u8>>;

        /// # Safety
        ///
        /// The range must be memory that `self` gives access to.
        unsafe fn restrict(&mut self, start: NonNull<u8>, bytes: usize);
    }
}

impl sealed::Window for Storage {
    fn base(&self) -> Result<NonNull<u8>> {
        self.host_pointer()
    }

    unsafe fn restrict(&mut self, start: NonNull<u8>, bytes: usize) {
        // SAFETY: the caller's promise is the one needed.
        unsafe { self.narrow(start, bytes) }
    }
}

impl sealed::Window for Borrowed<'_, Erased> {
    fn base(&self) -> Result<NonNull<u8>> {
        Ok(self.0)
    }

    unsafe fn restrict(&mut self, start: NonNull<u8>, _: usize) {
        self.0 = start;
    }
}

impl sealed::Window for BorrowedMut<'_, Erased> {
    const IS_MUTABLE_VIEW: bool = true;

    fn base(&self) -> Result<NonNull<u8>> {
        Ok(self.0)
    }

    unsafe fn restrict(&mut self, start: NonNull<u8>, _: usize) {
        self.0 = start;
    }
}

impl<M: Untyped> Strided<M> {
    /// The real parts of complex elements.
    pub fn real(self) -> Result<Self> {
        self.complex_part(0)
    }

    /// The imaginary parts of complex elements.
    pub fn imag(self) -> Result<Self> {
        self.complex_part(1)
    }

    fn complex_part(self, part: usize) -> Result<Self> {
        if self.dtype.kind() != Kind::Complex {
            return Err(Error::NotComplex { dtype: self.dtype });
        }
        Ok(Self { layout: self.layout.pair_part(part)?, dtype: self.dtype.real(), ..self })
    }

    /// Reads the bytes from `byte_offset` on as elements of `dtype`, arranged by `layout`.
    ///
    /// `self` must be dense in either order, and the offset counts from its first element. The
    /// region must lie within `self` and be aligned for `dtype`.
    pub fn reinterpret(mut self, byte_offset: usize, dtype: DType, layout: Layout) -> Result<Self> {
        let refuse = |reason| Err(Error::Reinterpret { from: self.dtype, to: dtype, reason });
        if !self.layout.is_row_major() && !self.layout.is_column_major() {
            return refuse("the elements are not consecutive in memory");
        }
        if M::IS_MUTABLE_VIEW && self.dtype == DType::Bool && dtype != DType::Bool {
            return refuse("a write could leave a bool that is neither 0 nor 1");
        }
        if M::IS_MUTABLE_VIEW && !layout.is_non_overlapping() {
            return Err(Error::Overlap { layout: layout.into() });
        }
        let (needed, available) = (layout.byte_span(dtype)?, self.layout.len() * self.dtype.size());
        if byte_offset.saturating_add(needed) > available {
            return Err(Error::ByteRange { byte_offset, needed, available });
        }
        let base = self.memory.base()?;
        // SAFETY: a dense layout covers `available` bytes from its offset on, and the region lies
        // within them.
        unsafe {
            let start = base.add(self.layout.offset() * self.dtype.size() + byte_offset);
            check_elements(std::slice::from_raw_parts(start.as_ptr(), needed), dtype)?;
            self.memory.restrict(start, needed);
        }
        Ok(Self { dtype, layout, ..self })
    }
}

/// Checks that `bytes` may be read as elements of `dtype`.
pub(crate) fn check_elements(bytes: &[u8], dtype: DType) -> Result<()> {
    check_alignment(bytes.as_ptr(), dtype)?;
    // Unlike the search, this first test vectorises.
    if dtype == DType::Bool
        && bytes.iter().fold(0, |any, byte| any | byte) > 1
        && let Some(position) = bytes.iter().position(|&byte| byte > 1)
    {
        return Err(Error::InvalidBool { position, value: bytes[position] });
    }
    Ok(())
}

pub(crate) fn check_alignment(start: *const u8, dtype: DType) -> Result<()> {
    let is_aligned = start.addr().is_multiple_of(dtype.alignment());
    if is_aligned { Ok(()) } else { Err(Error::Misaligned { dtype }) }
}
