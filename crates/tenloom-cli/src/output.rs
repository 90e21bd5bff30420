//! Where a result is written. What can be wrong with that is found before any work is done.

use std::io::Write;
use std::path::Path;

use tenloom::{Array, Format};

use crate::error::{Error, Result, invalid};

const ARRAY_SUFFIXES: [(&str, Format); 3] =
    [("npy", Format::Npy), ("npz", Format::Npz), ("safetensors", Format::Safetensors)];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Destination<'a> {
    /// The command line's `-`.
    StandardOutput,
    File(&'a Path),
}

impl<'a> Destination<'a> {
    /// Refuses a file that is one of the `inputs`, under any name, or whose suffix is not one of
    /// `suffixes`. A name without a suffix, such as a device's, is accepted.
    pub(crate) fn new(path: &'a Path, suffixes: &[&str], inputs: &[&Path]) -> Result<Self> {
        if path == "-" {
            return Ok(Self::StandardOutput);
        }
        // Comparing opens the files, which would block on a pipe.
        let is_same = |input: &Path| {
            let are_files = path.is_file() && input.is_file();
            are_files && same_file::is_same_file(path, input).unwrap_or(false)
        };
        if let Some(input) = inputs.iter().find(|input| is_same(input)) {
            let problem = format!("writing here would overwrite the input {}", input.display());
            return Err(invalid(path, problem));
        }
        if path.extension().is_some() && !suffixes.iter().any(|suffix| has_suffix(path, suffix)) {
            let problem = format!("the output's name must end in .{}", suffixes.join(" or ."));
            return Err(invalid(path, problem));
        }
        Ok(Self::File(path))
    }

    /// Refuses to share standard output with an `option` that prints there.
    pub(crate) fn check_apart_from(self, option: Option<&'static str>) -> Result<()> {
        let clash = option.filter(|_| self == Self::StandardOutput);
        clash.map_or(Ok(()), |option| Err(Error::SharedStandardOutput(option)))
    }
}

fn has_suffix(path: &Path, suffix: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(suffix))
}

/// The `-o` of a command that computes arrays.
pub(crate) struct ArrayOutput<'a> {
    pub destination: Destination<'a>,
    format: Format,
}

impl<'a> ArrayOutput<'a> {
    /// The suffix chooses the format. Without one, the format is `otherwise`.
    pub(crate) fn new(path: &'a Path, otherwise: Format, inputs: &[&Path]) -> Result<Self> {
        let destination =
            Destination::new(path, &ARRAY_SUFFIXES.map(|(suffix, _)| suffix), inputs)?;
        let named = ARRAY_SUFFIXES.into_iter().find(|(suffix, _)| has_suffix(path, suffix));
        Ok(Self { destination, format: named.map_or(otherwise, |(_, format)| format) })
    }

    /// Refuses more or fewer arrays than the format holds.
    pub(crate) fn check_count(&self, count: usize) -> Result<()> {
        match (self.destination, self.format) {
            (Destination::File(path), Format::Npy) if count != 1 => {
                Err(invalid(path, format!("a .npy holds one array, not {count}; write a .npz")))
            }
            _ => Ok(()),
        }
    }

    /// Names the arrays as `numpy.savez` does.
    pub(crate) fn write(&self, arrays: &[Array], out: &mut dyn Write) -> Result<()> {
        let names: Vec<_> = (0..arrays.len()).map(|i| format!("arr_{i}")).collect();
        let tensors = arrays.iter().map(Array::to_tensor).collect::<tenloom::Result<Vec<_>>>()?;
        let named: Vec<_> = names.iter().map(String::as_str).zip(&tensors).collect();
        match self.destination {
            Destination::File(path) => Ok(tenloom::io::save_all(path, &named, self.format)?),
            Destination::StandardOutput => {
                let bytes = tenloom::io::to_bytes(&named, self.format);
                Ok(out.write_all(&bytes.map_err(|problem| invalid("-".as_ref(), problem))?)?)
            }
        }
    }
}
