//! A tensor's elements as hexadecimal text: row-major, little-endian.

use tenloom_tensor::{Buffer, DType, Kind, Layout, Tensor};

use crate::Result;

pub(super) fn to_hex(tensor: &Tensor) -> Result<String> {
    let (view, size) = (tensor.view()?, tensor.dtype().size());
    let mut bytes = Buffer::zeroed(Layout::row_major(tensor.shape())?.byte_span(tensor.dtype())?)?;
    let mut index = vec![0; tensor.rank()];
    for element in bytes.as_mut().chunks_exact_mut(size) {
        element.copy_from_slice(view.element_bytes(&index)?);
        for (position, &extent) in index.iter_mut().zip(tensor.shape()).rev() {
            *position = (*position + 1) % extent;
            if *position > 0 {
                break;
            }
        }
    }
    swap_if_big_endian(bytes.as_mut(), tensor.dtype());
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    Ok(bytes.as_ref().iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect())
}

pub(super) fn from_hex(dtype: DType, shape: &[usize], hex: &str) -> Result<Tensor, String> {
    let text = |error: tenloom_tensor::Error| error.to_string();
    let layout = Layout::row_major(shape).map_err(text)?;
    let needed = layout.byte_span(dtype).map_err(text)?;
    if needed.checked_mul(2) != Some(hex.len()) {
        return Err(format!(
            "{dtype}{shape:?} takes {needed} bytes, but {} digits follow",
            hex.len()
        ));
    }
    let mut bytes = Buffer::zeroed(needed).map_err(text)?;
    let nibble = |digit: u8| char::from(digit).to_digit(16).ok_or("the data is not hexadecimal");
    for (byte, pair) in bytes.as_mut().iter_mut().zip(hex.as_bytes().chunks_exact(2)) {
        *byte = (nibble(pair[0])? << 4 | nibble(pair[1])?) as u8;
    }
    swap_if_big_endian(bytes.as_mut(), dtype);
    Tensor::from_bytes(dtype, layout, bytes).map_err(text)
}

fn swap_if_big_endian(bytes: &mut [u8], dtype: DType) {
    if cfg!(target_endian = "big") && dtype.kind() != Kind::Custom {
        bytes.chunks_exact_mut(dtype.real().size()).for_each(<[u8]>::reverse);
    }
}
