//! Array files: `.npy`, `.npz` and safetensors.
//!
//! ```
//! use tenloom_io::{ArrayFile, Format, save_all};
//! use tenloom_tensor::Tensor;
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("state.npz");
//! let psi = Tensor::from_vec(&[2], vec![0.6, 0.8])?;
//! save_all(&path, &[("psi", &psi)], Format::Npz)?;
//!
//! let mut file = ArrayFile::open(&path)?;
//! assert_eq!(file.read("psi")?.to_vec::<f64>()?, [0.6, 0.8]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Reading tells the format from the content, and checks what a header claims against the file's
//! size before it allocates. Writing is atomic: a failure leaves an older file as it was.

#![forbid(unsafe_code)]

mod elements;
mod error;
mod npy;
mod npz;
mod reader;
mod safetensors;
mod writer;

pub use error::{Error, Problem, Result};
pub use reader::{ArrayFile, Entry, load, load_all};
pub use writer::{save, save_all, save_text, to_bytes};

/// A way to store arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// NumPy's file of one array.
    Npy,
    /// A zip archive of `.npy` files, as `numpy.savez` writes.
    Npz,
    /// The same, deflated, as `numpy.savez_compressed` writes.
    NpzCompressed,
    /// Named row-major arrays behind a JSON header.
    Safetensors,
}

impl std::fmt::Display for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Npy => "npy",
            Self::Npz => "npz",
            Self::NpzCompressed => "compressed npz",
            Self::Safetensors => "safetensors",
        })
    }
}
