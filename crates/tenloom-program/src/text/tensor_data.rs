//! A tensor's elements as hexadecimal text: row-major, little-endian.

use tenloom_tensor::{Buffer, DType, Kind, Layout, Tensor};

use crate::Result;

pub(super) fn to_hex(tensor: &Tensor) -> Result<String> {
    let mut dense = Tensor::zeros(tensor.dtype(), tensor.shape())?;
    dense.view_mut()?.copy_from(&tensor.view()?)?;
    let mut bytes = dense.view()?.as_bytes().expect("new tensors are row-major").to_vec();
    swap_if_big_endian(&mut bytes, tensor.dtype());
    Ok(hex::encode(bytes))
}

pub(super) fn from_hex(dtype: DType, shape: &[usize], digits: &str) -> Result<Tensor, String> {
    let text = |error: tenloom_tensor::Error| error.to_string();
    let layout = Layout::row_major(shape).map_err(text)?;
    let needed = layout.byte_span(dtype).map_err(text)?;
    if needed.checked_mul(2) != Some(digits.len()) {
        let found = digits.len();
        return Err(format!("{dtype}{shape:?} takes {needed} bytes, but {found} digits follow"));
    }
    let mut bytes = Buffer::zeroed(needed).map_err(text)?;
    hex::decode_to_slice(digits, bytes.as_mut()).map_err(|_| "the data is not hexadecimal")?;
    swap_if_big_endian(bytes.as_mut(), dtype);
    Tensor::from_bytes(dtype, layout, bytes).map_err(text)
}

fn swap_if_big_endian(bytes: &mut [u8], dtype: DType) {
    if cfg!(target_endian = "big") && dtype.kind() != Kind::Custom {
        bytes.chunks_exact_mut(dtype.real().size()).for_each(<[u8]>::reverse);
    }
}
