//! Moving tensors between the host and a device, where each element fills whole words.

use std::borrow::Cow;
use std::sync::Arc;

use tenloom_runtime::{Linked, Memory, Span};
use tenloom_schedule::{Builder, Watch};
use tenloom_tensor::{self as tensor, DType, Scalar, Tensor, f16};

use crate::Outcome;
use crate::linked::GpuSchedule;
use crate::queue::{Buffer, Queue};
use crate::shader::{WORD, word_count};

/// A pending tensor is waited for.
pub(crate) fn buffer_of(tensor: &Tensor) -> Outcome<&Buffer> {
    if let Some(producer) = tensor.producer() {
        producer.wait().map_err(tensor::Error::Producer)?;
    }
    Ok(tensor.device_buffer().ok_or(tensor::Error::NotOnDevice)?)
}

/// The strides are kept, unless they leave wide gaps, or ones for which there is no room.
pub(crate) fn upload(queue: &Queue, tensor: &Tensor, memory: &Memory) -> Outcome<Tensor> {
    let (dtype, span) = (tensor.dtype(), Span::of(tensor.layout())?);
    let bytes = queue.adapter.bytes_for(dtype, &span.layout);
    if span.is_sparse() || bytes.is_err() && span.layout.len() < span.layout.span() {
        let mut dense = Tensor::zeros(dtype, tensor.shape())?;
        dense.view_mut()?.copy_from(&tensor.view()?)?;
        return upload(queue, &dense, memory);
    }
    let buffer = queue.allocate(bytes?, memory)?;
    span.with_bytes(tensor, |bytes| queue.write(&buffer, &to_words(dtype, bytes)))??;
    Ok(Tensor::on_device(queue.domain, dtype, span.layout, buffer)?)
}

pub(crate) fn download(queue: &Arc<Queue>, tensor: &Tensor, memory: &Memory) -> Outcome<Tensor> {
    match Span::of(tensor.layout())?.is_sparse() {
        true => read_span(queue, &dense_copy(queue, tensor, memory)?),
        false => read_span(queue, tensor),
    }
}

pub(crate) fn read_scalar(queue: &Queue, tensor: &Tensor) -> Outcome<Scalar> {
    Ok(read_span(queue, tensor)?.view()?.scalar(&[])?)
}

fn read_span(queue: &Queue, tensor: &Tensor) -> Outcome<Tensor> {
    let (dtype, Span { start, layout }) = (tensor.dtype(), Span::of(tensor.layout())?);
    let stored = WORD * word_count(dtype);
    let mut bytes = tensor::Buffer::zeroed(layout.span() * stored)?;
    queue.read(buffer_of(tensor)?, start * stored, bytes.as_mut())?;
    if stored != dtype.size() {
        let mut narrow = tensor::Buffer::zeroed(layout.span() * dtype.size())?;
        from_words(dtype, bytes.as_mut(), narrow.as_mut());
        bytes = narrow;
    }
    Ok(Tensor::from_bytes(dtype, layout, bytes)?)
}

/// A row-major copy on the device.
fn dense_copy(queue: &Arc<Queue>, tensor: &Tensor, memory: &Memory) -> Outcome<Tensor> {
    let mut builder = Builder::new(&queue.adapter);
    let copy =
        builder.input(tensor.dtype(), tensor.layout()).and_then(|it| builder.dense_copy(&it))?;
    let linked = GpuSchedule::new(queue, builder.finish(vec![copy])?)?;
    Ok(linked.run(&[tensor], &mut [], memory, &mut Watch::default())?.swap_remove(0))
}

// Devices are little-endian, and so is every host that wgpu runs on.
fn to_words(dtype: DType, bytes: &[u8]) -> Cow<'_, [u8]> {
    let stored = WORD * word_count(dtype);
    if stored == dtype.size() {
        return bytes.into();
    }
    let mut words = vec![0; bytes.len() / dtype.size() * stored];
    for (wide, x) in words.chunks_exact_mut(stored).zip(bytes.chunks_exact(dtype.size())) {
        let pair = || [x[0], x[1]];
        match dtype {
            DType::I8 => wide.copy_from_slice(&i32::from(x[0] as i8).to_le_bytes()),
            DType::I16 => {
                wide.copy_from_slice(&i32::from(i16::from_le_bytes(pair())).to_le_bytes())
            }
            DType::F16 => wide.copy_from_slice(&f16::from_le_bytes(pair()).to_f32().to_le_bytes()),
            DType::BF16 => wide[2..].copy_from_slice(x),
            _ => wide[..x.len()].copy_from_slice(x),
        }
    }
    words.into()
}

fn from_words(dtype: DType, words: &[u8], bytes: &mut [u8]) {
    let stored = WORD * word_count(dtype);
    for (wide, x) in words.chunks_exact(stored).zip(bytes.chunks_exact_mut(dtype.size())) {
        match dtype {
            // The gaps between a view's elements may hold anything.
            DType::Bool => x[0] = wide[0] & 1,
            DType::F16 => {
                x.copy_from_slice(&f16::from_f32(bytemuck::pod_read_unaligned(wide)).to_le_bytes())
            }
            DType::BF16 => x.copy_from_slice(&wide[2..]),
            _ => x.copy_from_slice(&wide[..dtype.size()]),
        }
    }
}
