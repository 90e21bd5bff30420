//! What to move when a tensor goes to a device, or comes back.

use tenloom_tensor::{DType, Layout, Result, Tensor, View};

/// The stretch of memory from a tensor's lowest element to its highest.
#[derive(Clone, Debug)]
pub struct Span {
    /// The elements of the tensor's storage before it.
    pub start: usize,
    /// The tensor's layout within it.
    pub layout: Layout,
}

impl Span {
    /// That of a tensor with this layout.
    pub fn of(whole: &Layout) -> Result<Self> {
        let layout = Layout::strided(whole.shape(), whole.strides())?;
        Ok(Self {
            start: if layout.is_empty() { 0 } else { whole.offset() - layout.offset() },
            layout,
        })
    }

    /// Whether moving the gaps between the elements would cost more than closing them.
    pub fn is_sparse(&self) -> bool {
        self.layout.span() > 4 * self.layout.len().max(1024)
    }

    /// Calls `read` with its bytes in a host tensor's storage.
    pub fn with_bytes<T>(&self, tensor: &Tensor, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let size = tensor.dtype().size();
        let bytes = Layout::new(&[self.layout.span() * size], &[1], self.start * size)?;
        let bytes = tensor.clone().with_layout_as(DType::U8, bytes)?;
        let bytes: View<'_, u8> = bytes.view()?.typed()?;
        Ok(read(bytes.as_slice().unwrap_or_default()))
    }
}
