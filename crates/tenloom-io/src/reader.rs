//! Opening a file of any format.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use tenloom_tensor::{DType, Layout, Tensor};

use crate::elements::Stored;
use crate::{Error, Format, Problem, Result, npy, npz, safetensors};

/// Reads a file that holds exactly one array.
pub fn load(path: impl AsRef<Path>) -> Result<Tensor> {
    let mut file = ArrayFile::open(path)?;
    match file.names.len() {
        1 => file.read_at(0),
        found => Err(Problem::ArrayCount { found }.at(&file.path, None)),
    }
}

/// Reads every array of a file, with its name, in stored order.
///
/// That is the order given to [`save_all`](crate::save_all). Other writers may not keep one: Python's
/// safetensors sorts by dtype and name. Look arrays up by name in such files.
pub fn load_all(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>> {
    let mut file = ArrayFile::open(path)?;
    let named = file.names.clone().into_iter().enumerate();
    named.map(|(index, name)| Ok((name, file.read_at(index)?))).collect()
}

/// An open file, whose arrays can be read one by one. One that is refused does not affect the others.
pub struct ArrayFile {
    path: PathBuf,
    format: Format,
    names: Vec<String>,
    /// The position of each name in `names`.
    indices: HashMap<String, usize>,
    contents: Contents,
    has_raw_bf16: bool,
}

/// What a file says of one of its arrays.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The type of the elements.
    pub dtype: DType,
    /// The shape, and the order in which the elements are stored and read.
    pub layout: Layout,
}

trait ReadSeek: Read + Seek + Send + Sync {}

impl<T: Read + Seek + Send + Sync> ReadSeek for T {}

enum Contents {
    Npy { source: Box<dyn ReadSeek>, size: u64 },
    Npz { archive: npz::Archive<Box<dyn ReadSeek>>, positions: Vec<usize> },
    Safetensors { source: Box<dyn ReadSeek>, records: Vec<safetensors::Record> },
}

impl ArrayFile {
    /// Opens a file, whatever its extension.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (format, names, contents) = open(path).map_err(|problem| problem.at(path, None))?;
        // An archive's `a` and `a.npy` have one name, which finds the first.
        let indices = names.iter().cloned().zip(0..names.len()).rev().collect();
        Ok(Self { path: path.into(), format, names, indices, contents, has_raw_bf16: false })
    }

    /// Reads elements of two raw bytes as `bf16`. NumPy stores JAX's `bfloat16` so, and the file does not say what they are.
    #[must_use]
    pub fn with_raw_bf16(self) -> Self {
        Self { has_raw_bf16: true, ..self }
    }

    /// How the file stores its arrays.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The arrays' names, in stored order. The one array of a `.npy` file is `arr_0`.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The dtype and shape of an array, without reading its elements.
    pub fn entry(&mut self, name: &str) -> Result<Entry> {
        let stored = self.describe(self.index_of(name)?)?;
        Ok(Entry { dtype: stored.dtype, layout: stored.layout })
    }

    /// Reads an array. One in Fortran order becomes a column-major tensor, without a copy.
    pub fn read(&mut self, name: &str) -> Result<Tensor> {
        self.read_at(self.index_of(name)?)
    }

    fn read_at(&mut self, index: usize) -> Result<Tensor> {
        let stored = self.describe(index)?;
        self.contents.read(index, &stored).map_err(|problem| self.error(index, problem))
    }

    fn describe(&mut self, index: usize) -> Result<Stored> {
        match self.contents.describe(index) {
            Ok(Stored { raw_descriptor: Some(descriptor), .. }) if !self.has_raw_bf16 => {
                Err(Problem::UnsupportedDType { kind: "raw-byte", descriptor })
            }
            outcome => outcome,
        }
        .map_err(|problem| self.error(index, problem))
    }

    fn index_of(&self, name: &str) -> Result<usize> {
        let missing =
            || Problem::NoSuchArray { names: self.names.clone() }.at(&self.path, Some(name));
        self.indices.get(name).copied().ok_or_else(missing)
    }

    fn error(&self, index: usize, problem: Problem) -> Error {
        problem.at(&self.path, (self.format != Format::Npy).then_some(&self.names[index]))
    }
}

impl fmt::Debug for ArrayFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArrayFile")
            .field("path", &self.path)
            .field("names", &self.names)
            .finish_non_exhaustive()
    }
}

fn open(path: &Path) -> Result<(Format, Vec<String>, Contents), Problem> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    Read::by_ref(&mut file).take(9).read_to_end(&mut start)?;
    let format = match &start {
        start if start.starts_with(npy::MAGIC) => Format::Npy,
        start if safetensors::may_start_with(start) => Format::Safetensors,
        start if npz::MAGICS.iter().any(|magic| start.starts_with(magic)) => Format::Npz,
        _ => return Err(Problem::UnknownFormat),
    };
    let mut source: Box<dyn ReadSeek> = if file.metadata()?.is_file() {
        Box::new(BufReader::new(file))
    } else {
        // A pipe has no size and cannot be rewound.
        file.read_to_end(&mut start)?;
        Box::new(Cursor::new(start))
    };
    let size = source.seek(SeekFrom::End(0))?;
    source.rewind()?;
    Ok(match format {
        Format::Npy => (format, vec!["arr_0".into()], Contents::Npy { source, size }),
        Format::Safetensors => {
            let records = safetensors::read_header(&mut source, size)?;
            let names = records.iter().map(|record| record.name.clone()).collect();
            (format, names, Contents::Safetensors { source, records })
        }
        Format::Npz | Format::NpzCompressed => {
            let mut archive = npz::Archive::open(source, size)?;
            let (members, format) = archive.members()?;
            let (positions, names) = members.into_iter().unzip();
            (format, names, Contents::Npz { archive, positions })
        }
    })
}

impl Contents {
    /// Reads how an array is stored. Unless the file is an archive, its first element is then the next to be read.
    fn describe(&mut self, index: usize) -> Result<Stored, Problem> {
        match self {
            Self::Npy { source, size } => {
                source.rewind()?;
                let stored = npy::read_header(source, *size)?;
                let end = source.stream_position()? + stored.bytes()?;
                Problem::check_ends(size.saturating_sub(end)).map(|()| stored)
            }
            Self::Npz { archive, positions } => archive.describe(positions[index]),
            Self::Safetensors { source, records } => {
                source.seek(SeekFrom::Start(records[index].offset))?;
                records[index].stored()
            }
        }
    }

    /// Reads the array that was described last.
    fn read(&mut self, index: usize, stored: &Stored) -> Result<Tensor, Problem> {
        match self {
            Self::Npy { source, .. } | Self::Safetensors { source, .. } => stored.read(source),
            Self::Npz { archive, positions } => archive.read(positions[index]),
        }
    }
}
