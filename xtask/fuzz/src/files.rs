//! Array files of every format.

use std::io::{Seek, Write};
use std::sync::{LazyLock, Mutex};

use tempfile::NamedTempFile;
use tenloom::io::ArrayFile;

use crate::Outcome;

static SCRATCH: LazyLock<Mutex<NamedTempFile>> =
    LazyLock::new(|| NamedTempFile::new().expect("a temporary file").into());

pub(crate) fn arrays(input: &[u8]) -> Outcome {
    let mut scratch = SCRATCH.lock()?;
    scratch.rewind()?;
    scratch.write_all(input)?;
    scratch.as_file().set_len(input.len() as u64)?;
    let mut file = ArrayFile::open(scratch.path())?;
    for name in file.names().to_vec() {
        let (entry, tensor) = (file.entry(&name)?, file.read(&name)?);
        assert_eq!((entry.dtype, &entry.layout), (tensor.dtype(), tensor.layout()));
        drop(tensor.to_string());
    }
    Ok(())
}
