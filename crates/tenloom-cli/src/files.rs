//! The files that the commands read and write.

use std::path::{Path, PathBuf};

use tenloom::{Array, Format};

use crate::error::{Error, Result};

/// Every array of every file, in order.
pub(crate) fn load_arrays(paths: &[PathBuf]) -> Result<Vec<Array>> {
    let mut arrays = Vec::new();
    for path in paths {
        arrays.extend(tenloom::load_all(path)?.into_iter().map(|(_, array)| array));
    }
    Ok(arrays)
}

/// Names the arrays as `numpy.savez` does. The extension chooses the format, if it names one.
pub(crate) fn save_arrays(path: &Path, arrays: &[Array], otherwise: Format) -> Result<()> {
    let format = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "npy" => Format::Npy,
        Some(extension) if extension == "npz" => Format::Npz,
        Some(extension) if extension == "safetensors" => Format::Safetensors,
        _ => otherwise,
    };
    let names: Vec<_> = (0..arrays.len()).map(|i| format!("arr_{i}")).collect();
    let named: Vec<_> = names.iter().map(String::as_str).zip(arrays).collect();
    Ok(tenloom::save_all(path, &named, format)?)
}

/// Reads UTF-8, or the UTF-16 that PowerShell writes, less any byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|error| invalid(path, error))?;
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).ok().map(Into::into),
    };
    text.ok_or_else(|| invalid(path, "this is not a text file in UTF-8 or UTF-16"))
}

pub(crate) fn invalid(path: &Path, problem: impl ToString) -> Error {
    Error::File { path: path.into(), problem: problem.to_string() }
}
