//! The elements of one array, as bytes in a file.

use std::io::{Read, Write};

use tenloom_tensor::{Buffer, DType, Layout, Tensor, dispatch};

use crate::Problem;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Endian {
    Little,
    Big,
}

impl Endian {
    pub(crate) const NATIVE: Self =
        if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

/// How an array's elements are stored. The layout is dense.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub dtype: DType,
    pub layout: Layout,
    pub endian: Endian,
    /// The descriptor, if it only says that each element is two bytes. The dtype is then `bf16`, which NumPy stores so.
    pub raw_descriptor: Option<String>,
}

impl Stored {
    pub(crate) fn bytes(&self) -> Result<u64, Problem> {
        Ok(self.layout.byte_span(self.dtype)? as u64)
    }

    /// The caller has checked that the file is long enough for this to be worth allocating.
    pub(crate) fn read(&self, source: &mut dyn Read) -> Result<Tensor, Problem> {
        let mut buffer = Buffer::zeroed(self.layout.byte_span(self.dtype)?)?;
        source.read_exact(buffer.as_mut())?;
        if self.dtype == DType::Bool {
            buffer.as_mut().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        if self.endian != Endian::NATIVE {
            swap_bytes(buffer.as_mut(), self.dtype);
        }
        Ok(Tensor::from_bytes(self.dtype, self.layout.clone(), buffer)?)
    }
}

/// Writes the elements in row-major order, least significant byte first.
pub(crate) fn write(tensor: &Tensor, sink: &mut dyn Write) -> Result<(), Problem> {
    let view = tensor.view()?;
    match view.as_bytes() {
        Some(bytes) if Endian::NATIVE == Endian::Little => Ok(sink.write_all(bytes)?),
        Some(bytes) => {
            let mut swapped = bytes.to_vec();
            swap_bytes(&mut swapped, tensor.dtype());
            Ok(sink.write_all(&swapped)?)
        }
        None => dispatch!(tensor.dtype(), T => {
            // A piece at a time, since a broadcast view may be far larger than memory.
            let view = view.typed::<T>()?;
            let mut elements = view.iter();
            while elements.len() > 0 {
                let piece: Vec<T> = elements.by_ref().take(1 << 16).collect();
                write(&Tensor::from_vec(&[piece.len()], piece)?, sink)?;
            }
            Ok(())
        }, _ => Err(tenloom_tensor::Error::NotPrimitive { dtype: tensor.dtype() }.into())),
    }
}

fn swap_bytes(bytes: &mut [u8], dtype: DType) {
    // A constant width lets the loop vectorise.
    fn reverse_each<const N: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|number| number.reverse());
    }
    match dtype.real().size() {
        2 => reverse_each::<2>(bytes),
        4 => reverse_each::<4>(bytes),
        8 => reverse_each::<8>(bytes),
        _ => {}
    }
}
