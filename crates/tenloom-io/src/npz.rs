//! Zip archives of `.npy` files.

use std::io::{Read, Seek, Write};

use tenloom_tensor::Tensor;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::elements::Stored;
use crate::{Format, Problem, npy};

/// Of an archive with members, and of an empty one.
pub(crate) const MAGICS: [&[u8]; 2] = [b"PK\x03\x04", b"PK\x05\x06"];

/// Deflate cannot shrink data by more than this factor.
const BEST_RATIO: u64 = 1032;

pub(crate) struct Archive<R> {
    zip: ZipArchive<R>,
    /// The file's length, which bounds what its directory may claim.
    size: u64,
}

impl<R: Read + Seek> Archive<R> {
    pub(crate) fn open(source: R, size: u64) -> Result<Self, Problem> {
        Ok(Self { zip: ZipArchive::new(source)?, size })
    }

    /// The position and the name of each member, and the format that they add up to.
    pub(crate) fn members(&mut self) -> Result<(Vec<(usize, String)>, Format), Problem> {
        let (mut members, mut format) = (Vec::new(), Format::Npz);
        for position in 0..self.zip.len() {
            let member = self.zip.by_index_raw(position)?;
            if member.compression() != CompressionMethod::Stored {
                format = Format::NpzCompressed;
            }
            let name = member.name()?;
            // The Finder adds such files to an archive that it makes.
            if !member.is_dir() && !name.starts_with("__MACOSX/") {
                members.push((position, name.strip_suffix(".npy").unwrap_or(&name).into()));
            }
        }
        Ok((members, format))
    }

    pub(crate) fn describe(&mut self, position: usize) -> Result<Stored, Problem> {
        Ok(self.open_member(position)?.0)
    }

    pub(crate) fn read(&mut self, position: usize) -> Result<Tensor, Problem> {
        let (stored, mut member) = self.open_member(position)?;
        let tensor = stored.read(&mut member)?;
        // The checksum is compared at the member's end.
        std::io::copy(&mut member, &mut std::io::sink())?;
        Ok(tensor)
    }

    fn open_member(&mut self, position: usize) -> Result<(Stored, impl Read), Problem> {
        let mut member = self.zip.by_index(position)?;
        let ratio = if member.compression() == CompressionMethod::Stored { 1 } else { BEST_RATIO };
        let size = member.size().min(member.compressed_size().min(self.size).saturating_mul(ratio));
        Ok((npy::read_header(&mut member, size)?, member))
    }
}

pub(crate) fn write(
    arrays: &[(&str, &Tensor)],
    method: CompressionMethod,
    sink: impl Write + Seek,
) -> Result<(), Problem> {
    let mut zip = ZipWriter::new(sink);
    for (name, tensor) in arrays {
        // Leaves room below 4 GiB for the header, and for data that deflating makes larger.
        let is_large = tensor.layout().len().saturating_mul(tensor.dtype().size()) >= 1 << 31;
        let options = SimpleFileOptions::DEFAULT.compression_method(method).large_file(is_large);
        zip.start_file(format!("{name}.npy"), options)?;
        npy::write(tensor, &mut zip)?;
    }
    Ok(zip.finish()?.flush()?)
}
