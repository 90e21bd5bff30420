use std::fmt;
use std::path::{Path, PathBuf};

use tenloom_tensor::DType;

use crate::Format;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file, or one array of it, could not be read or written.
#[derive(Debug)]
#[non_exhaustive]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// The name of the array, if the others may be fine.
    pub array: Option<String>,
    /// What is wrong.
    pub problem: Box<Problem>,
}

/// What is wrong with a file or an array.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Problem {
    #[error(transparent)]
    Io(#[from] std::io::Error),

    #[error("this is not a .npy, .npz or safetensors file")]
    UnknownFormat,

    #[error("this is a PyTorch pickle; save its tensors as safetensors or with NumPy instead")]
    Pickle,

    #[error(".npy version {major}.{minor} is not supported, only 1 to 3")]
    Version { major: u8, minor: u8 },

    #[error("the header is malformed: {0}")]
    Header(String),

    #[error("the zip archive is damaged or cut short: {0}")]
    Archive(String),

    #[error("{kind} arrays are not supported (dtype {descriptor})")]
    UnsupportedDType { kind: &'static str, descriptor: String },

    #[error("the file is cut short: {what} takes {needed} bytes, but at most {found} are there")]
    Truncated { what: &'static str, needed: u64, found: u64 },

    #[error(
        "{bytes} more byte(s) follow the array, as when `numpy.save` writes twice to one open file; \
         a .npy holds one array, and `numpy.savez` stores several"
    )]
    TrailingData { bytes: u64 },

    #[error("there is no such array; the file has {names:?}")]
    NoSuchArray { names: Vec<String> },

    #[error("one array was expected, but there are {found}")]
    ArrayCount { found: usize },

    #[error("the name is given twice, or is one that the format reserves")]
    Name,

    #[error("the {format} format cannot hold {dtype}")]
    Unstorable { format: Format, dtype: DType },

    #[error(transparent)]
    Tensor(#[from] tenloom_tensor::Error),
}

impl Problem {
    pub(crate) fn at(self, path: &Path, array: Option<&str>) -> Error {
        Error { path: path.into(), array: array.map(Into::into), problem: self.into() }
    }

    /// Refuses a `.npy` that goes on after its array, since reading it would lose the rest unnoticed.
    pub(crate) fn check_ends(bytes: u64) -> Result<(), Self> {
        if bytes == 0 { Ok(()) } else { Err(Self::TrailingData { bytes }) }
    }

    /// Refuses what is said to take more bytes than there are.
    pub(crate) fn check_fits(what: &'static str, needed: u64, found: u64) -> Result<(), Self> {
        if needed <= found { Ok(()) } else { Err(Self::Truncated { what, needed, found }) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.path.display())?;
        self.array.iter().try_for_each(|name| write!(f, "array {name:?}: "))?;
        write!(f, "{}", self.problem)
    }
}

impl std::error::Error for Error {}
