//! `tenloom show`.

use std::io::Write;
use std::path::PathBuf;

use tenloom::io::ArrayFile;

use crate::error::Result;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A .npy, .npz or safetensors file
    file: PathBuf,
}

/// Shows every array that can be read, and then fails if one could not.
pub(crate) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let mut file = ArrayFile::open(&arguments.file)?;
    let (names, mut failure) = (file.names().to_vec(), None);
    for name in &names {
        match file.read(name) {
            Ok(tensor) => {
                let order = if tensor.layout().is_row_major() { "" } else { ", Fortran order" };
                let (dtype, shape) = (tensor.dtype(), tensor.shape());
                writeln!(out, "{}: {dtype}{shape:?}{order}\n{tensor}", name.escape_debug())?;
            }
            Err(error) => {
                if names.len() > 1 {
                    writeln!(out, "{}: {}", name.escape_debug(), error.problem)?;
                }
                failure.get_or_insert(error);
            }
        }
    }
    failure.map_or(Ok(()), |error| Err(error.into()))
}
