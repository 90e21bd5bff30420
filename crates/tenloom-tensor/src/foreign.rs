//! Tensors over memory that another library owns.

use std::any::Any;
use std::ptr::NonNull;

use crate::reinterpret::check_elements;
use crate::{DType, Layout, Result, Storage, Tensor, View};

impl Tensor {
    /// Reads another library's memory without a copy, and never writes to it. The layout counts from `base`, and
    /// `owner` is dropped with the last tensor that uses the memory.
    ///
    /// The other library may change the elements between uses. So whatever keeps a tensor for later, as a program
    /// keeps its constants, takes a copy with [`Self::into_owned`].
    ///
    /// ```
    /// use std::{ptr::NonNull, sync::Arc};
    /// use tenloom_tensor::{DType, Layout, Tensor};
    ///
    /// let lent: Arc<[f64]> = Arc::new([1.0, 2.0, 3.0]);
    /// let (base, backwards) = (NonNull::from(&*lent).cast(), Layout::strided(&[3], &[-1])?);
    /// // SAFETY: the owner keeps the three elements alive and unchanged.
    /// let tensor = unsafe { Tensor::from_foreign(base, DType::F64, backwards, lent) }?;
    /// assert!(tensor.is_foreign());
    /// assert_eq!(tensor.into_owned()?.to_vec::<f64>()?, [3.0, 2.0, 1.0]);
    /// # Ok::<(), tenloom_tensor::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// The layout's [`byte_span`](Layout::byte_span) from `base` must be initialised, and stay readable for as long as
    /// `owner` lives. Nothing may write to the elements while they are being read, or put a byte other than 0 or 1 among
    /// those of a `Bool` tensor.
    pub unsafe fn from_foreign(
        base: NonNull<u8>,
        dtype: DType,
        layout: Layout,
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        let bytes = layout.byte_span(dtype)?;
        // SAFETY: the caller vouches for these bytes.
        let memory = unsafe {
            check_elements(std::slice::from_raw_parts(base.as_ptr(), bytes), dtype)?;
            Storage::foreign(base, bytes, owner)
        };
        Ok(Self { memory, dtype, layout })
    }

    /// Whether the memory is that of [`Self::from_foreign`].
    #[inline]
    pub fn is_foreign(&self) -> bool {
        self.memory.is_foreign()
    }

    /// A copy of a [foreign](Self::from_foreign) tensor. Any other is returned as it is.
    pub fn into_owned(self) -> Result<Self> {
        if !self.is_foreign() {
            return Ok(self);
        }
        let copy = |from: View<'_>| -> Result<Self> {
            let mut copy = Self::zeros(from.dtype(), from.shape())?;
            copy.view_mut()?.copy_from(&from).map(|()| copy)
        };
        // Elements that leave no gaps are copied as one run, and keep their strides.
        let packed = Layout::strided(self.shape(), self.layout.strides())?;
        if packed.is_empty() || packed.span() > packed.len() {
            return copy(self.view()?);
        }
        let run = Layout::new(&[packed.span()], &[1], self.layout.offset() - packed.offset())?;
        copy(self.with_layout(run)?.view()?)?.with_layout(packed)
    }
}
