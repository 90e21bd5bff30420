//! Writing a file whole or not at all.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufWriter, Cursor, Seek, Write};
use std::path::{Path, PathBuf};

use tenloom_tensor::Tensor;
use zip::CompressionMethod;

use crate::{Format, Problem, Result, npy, npz, safetensors};

const MOST_LINKS: usize = 40;

/// Writes one array as a `.npy` file.
pub fn save(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    save_all(path, &[("arr_0", tensor)], Format::Npy)
}

/// Writes named arrays, in this order. [`Format::Npy`] holds exactly one, and drops its name.
///
/// NumPy's formats have no `bf16`, and safetensors has no complex `f64`.
pub fn save_all(path: impl AsRef<Path>, arrays: &[(&str, &Tensor)], format: Format) -> Result<()> {
    let path = path.as_ref();
    if let Some(name) = bad_name(arrays, format) {
        return Err(Problem::Name.at(path, Some(name)));
    }
    replace(path, &|sink| encode(arrays, format, sink)).map_err(|problem| problem.at(path, None))
}

/// The bytes that [`save_all`] would write, for a destination that is not a file.
pub fn to_bytes(arrays: &[(&str, &Tensor)], format: Format) -> Result<Vec<u8>, Problem> {
    if bad_name(arrays, format).is_some() {
        return Err(Problem::Name);
    }
    let mut bytes = Cursor::new(Vec::new());
    encode(arrays, format, &mut bytes).map(|()| bytes.into_inner())
}

/// The first name that is given twice, or that the format reserves.
fn bad_name<'n>(arrays: &[(&'n str, &Tensor)], format: Format) -> Option<&'n str> {
    let mut taken: HashSet<_> =
        (format == Format::Safetensors).then_some(safetensors::METADATA).into_iter().collect();
    arrays.iter().map(|&(name, _)| name).find(|&name| !taken.insert(name))
}

/// Writes a text, such as a program or an order of contraction, whole or not at all.
pub fn save_text(path: impl AsRef<Path>, text: &str) -> Result<()> {
    let write = |sink: &mut dyn WriteSeek| {
        Ok(sink.write_all(text.as_bytes()).and_then(|()| sink.flush())?)
    };
    replace(path.as_ref(), &write).map_err(|problem| problem.at(path.as_ref(), None))
}

trait WriteSeek: Write + Seek {}

impl<T: Write + Seek> WriteSeek for T {}

fn replace(
    path: &Path,
    write: &dyn Fn(&mut dyn WriteSeek) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A pipe or a device cannot be replaced, only written to.
        let mut bytes = Cursor::new(Vec::new());
        write(&mut bytes)?;
        return Ok(File::options().write(true).open(path)?.write_all(bytes.get_ref())?);
    }
    // A link stays, and its target changes.
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let links = std::iter::successors(Some(path.into()), follow);
    let path = links.take(MOST_LINKS).last().unwrap_or_default();
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut new = tempfile::Builder::new().make_in(folder, |at| File::create_new(at))?;
    write(&mut BufWriter::new(new.as_file_mut()))?;
    if let Some(old) = old {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.persist(path).map(drop).map_err(|failure| failure.error.into())
}

fn encode(
    arrays: &[(&str, &Tensor)],
    format: Format,
    sink: &mut dyn WriteSeek,
) -> Result<(), Problem> {
    match (format, arrays) {
        (Format::Npy, [(_, tensor)]) => npy::write(tensor, sink)?,
        (Format::Npy, _) => return Err(Problem::ArrayCount { found: arrays.len() }),
        (Format::Npz, _) => npz::write(arrays, CompressionMethod::Stored, &mut *sink)?,
        (Format::NpzCompressed, _) => npz::write(arrays, CompressionMethod::Deflated, &mut *sink)?,
        (Format::Safetensors, _) => safetensors::write(arrays, sink)?,
    }
    Ok(sink.flush()?)
}
