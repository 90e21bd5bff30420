//! Reading programs, networks and paths.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Result, invalid};

const NOT_TEXT: &str = "this is not a text file in UTF-8, or in UTF-16 with a byte-order mark";

pub(crate) fn read_text(path: &Path) -> Result<String> {
    decoded(path)?.ok_or_else(|| invalid(path, NOT_TEXT))
}

pub(crate) fn read_program_text(path: &Path) -> Result<String> {
    let advice = "in place of StableHLO bytecode or a serialised export, save the text that JAX gives from \
                  `lower(...).as_text()` or `jax.export.deserialize(data).mlir_module()`";
    decoded(path)?.ok_or_else(|| invalid(path, format!("{NOT_TEXT}; {advice}")))
}

/// Reads UTF-8, or the UTF-16 that PowerShell writes, less any byte-order mark. Gives `None` for anything else.
fn decoded(path: &Path) -> Result<Option<String>> {
    let file = File::open(path).map_err(|error| invalid(path, error))?;
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    // No text has a zero byte. Stopping at one avoids reading a huge array file that was named by mistake.
    let mut bytes = Vec::new();
    BufReader::new(decoder).read_until(0, &mut bytes).map_err(|error| invalid(path, error))?;
    Ok(String::from_utf8(bytes).ok().filter(|text| !text.ends_with('\0')))
}
