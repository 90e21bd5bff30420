//! Zip archives of `.npy` files.

use std::io::{self, Read, Seek, SeekFrom, Write};

use tenloom_tensor::Tensor;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::elements::Stored;
use crate::{Format, Problem, npy};

/// The first bytes of an archive with members, and of an empty one.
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
        Ok(Self { zip: ZipArchive::new(source).map_err(problem)?, size })
    }

    /// The position and the name of each member, and the format that they add up to.
    pub(crate) fn members(&mut self) -> Result<(Vec<(usize, String)>, Format), Problem> {
        let (mut members, mut format) = (Vec::new(), Format::Npz);
        for position in 0..self.zip.len() {
            let member = self.zip.by_index_raw(position).map_err(problem)?;
            if member.compression() != CompressionMethod::Stored {
                format = Format::NpzCompressed;
            }
            let name = member.name().map_err(problem)?;
            if name.ends_with("/data.pkl") {
                return Err(Problem::Pickle);
            }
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
        Problem::check_ends(io::copy(&mut member, &mut io::sink())?).map(|()| tensor)
    }

    fn open_member(&mut self, position: usize) -> Result<(Stored, impl Read), Problem> {
        let mut member = self.zip.by_index(position).map_err(problem)?;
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
    let mut sink = FirstFailure { sink, failure: None, position: 0, end: 0 };
    let mut zip = ZipWriter::new(&mut sink);
    for (name, tensor) in arrays {
        // Leaves room below 4 GiB for the header, and for data that deflating makes larger.
        let is_large = tensor.layout().len().saturating_mul(tensor.dtype().size()) >= 1 << 31;
        let options = SimpleFileOptions::DEFAULT.compression_method(method).large_file(is_large);
        zip.start_file(format!("{name}.npy"), options).map_err(problem)?;
        npy::write(tensor, &mut zip)?;
    }
    zip.finish().map_err(problem)?;
    Ok(sink.failure.map_or(Ok(()), Err)?)
}

/// A `From` would make the crate `zip` a part of the API.
fn problem(error: ZipError) -> Problem {
    match error {
        ZipError::Io(error) => Problem::Io(error),
        error => Problem::Archive(error.to_string()),
    }
}

/// Keeps a sink's first failure and then pretends to go on, since a `ZipWriter` that sees one prints
/// to standard error when it is dropped.
struct FirstFailure<W> {
    sink: W,
    failure: Option<io::Error>,
    position: u64,
    end: u64,
}

impl<W> FirstFailure<W> {
    fn attempt(&mut self, action: impl FnOnce(&mut W) -> io::Result<()>) {
        self.failure = self.failure.take().or_else(|| action(&mut self.sink).err());
    }
}

impl<W: Write> Write for FirstFailure<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|sink| sink.write_all(bytes));
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(W::flush);
        Ok(())
    }
}

impl<W: Seek> Seek for FirstFailure<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.attempt(|sink| sink.seek(to).map(drop));
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(step) => self.end.saturating_add_signed(step),
        };
        Ok(self.position)
    }
}
