//! Moving tensors between the host and a device, which stores elements as the host does.

#![allow(unsafe_code)]

use tenloom_runtime::{Memory, Span};
use tenloom_tensor::{Buffer, DType, Tensor};

use crate::Outcome;
use crate::device::Device;

impl Device {
    /// The strides are kept, unless they leave wide gaps.
    pub(crate) fn upload(&self, tensor: &Tensor, memory: &Memory) -> Outcome<Tensor> {
        let span = Span::of(tensor.layout())?;
        if span.is_sparse() {
            let mut dense = Tensor::zeros(tensor.dtype(), tensor.shape())?;
            dense.view_mut()?.copy_from(&tensor.view()?)?;
            return self.upload(&dense, memory);
        }
        let uploaded = self.allocate_tensor(tensor.dtype(), &span.layout, memory)?;
        let start = self.buffer_of(&uploaded)?.start;
        // SAFETY: the memory was just allocated for this span.
        span.with_bytes(tensor, |bytes| unsafe { self.driver.write(start, bytes) })??;
        Ok(uploaded)
    }

    /// Moves the gaps between the elements too.
    pub(crate) fn download(&self, tensor: &Tensor) -> Outcome<Tensor> {
        let (dtype, Span { start, layout }) = (tensor.dtype(), Span::of(tensor.layout())?);
        let mut bytes = Buffer::zeroed(layout.byte_span(dtype)?)?;
        let first = self.buffer_of(tensor)?.start + (start * dtype.size()) as u64;
        // SAFETY: a tensor's span lies within its buffer.
        unsafe { self.driver.read(first, bytes.as_mut()) }?;
        if dtype == DType::Bool {
            // The gaps may hold anything.
            bytes.as_mut().iter_mut().for_each(|byte| *byte &= 1);
        }
        Ok(Tensor::from_bytes(dtype, layout, bytes)?)
    }
}
