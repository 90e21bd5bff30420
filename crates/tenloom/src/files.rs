//! [`tenloom_io`] for arrays, and with their error type.

use std::path::Path;

use tenloom_array::{Array, Error, Result};
use tenloom_io::Format;

/// Reads a `.npy`, `.npz` or safetensors file that holds exactly one array.
pub fn load(path: impl AsRef<Path>) -> Result<Array> {
    Ok(tenloom_io::load(path).map_err(Error::custom)?.into())
}

/// Reads every array of a file, with its name, in stored order.
///
/// That is the order given to [`save_all`]. Other writers may not keep one: Python's safetensors sorts
/// by dtype and name. Look arrays up by name in such files.
pub fn load_all(path: impl AsRef<Path>) -> Result<Vec<(String, Array)>> {
    let tensors = tenloom_io::load_all(path).map_err(Error::custom)?;
    Ok(tensors.into_iter().map(|(name, tensor)| (name, tensor.into())).collect())
}

/// Writes a `.npy` file. A failure leaves an older file as it was.
pub fn save(path: impl AsRef<Path>, array: &Array) -> Result<()> {
    tenloom_io::save(path, &array.to_tensor()?).map_err(Error::custom)
}

/// Writes named arrays to one file. A failure leaves an older file as it was.
pub fn save_all(path: impl AsRef<Path>, arrays: &[(&str, &Array)], format: Format) -> Result<()> {
    let tensors = arrays.iter().map(|(_, array)| array.to_tensor()).collect::<Result<Vec<_>>>()?;
    let named: Vec<_> = arrays.iter().map(|(name, _)| *name).zip(&tensors).collect();
    tenloom_io::save_all(path, &named, format).map_err(Error::custom)
}
