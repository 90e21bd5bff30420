//! An argument that names arrays: `[INPUT=]FILE[:NAME]`.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub(crate) struct FileArgument {
    /// The input that the array is for, by name or number.
    pub input: Option<String>,
    pub path: PathBuf,
    /// One of the file's arrays.
    pub array: Option<String>,
}

/// A file's name may hold `=` and `:` too, so the file is the longest candidate that exists. If none
/// does, it is the whole argument, and opening it reports that.
impl From<OsString> for FileArgument {
    fn from(argument: OsString) -> Self {
        let text = argument.to_str().unwrap_or_default();
        let inputs = text.match_indices('=').map(|(at, _)| (Some(&text[..at]), &text[at + 1..]));
        let readings = [(None, text)].into_iter().chain(inputs).flat_map(|(input, rest)| {
            let arrays =
                rest.match_indices(':').map(|(at, _)| (&rest[..at], Some(&rest[at + 1..])));
            [(rest, None)].into_iter().chain(arrays).map(move |(path, array)| (input, path, array))
        });
        let is_file = |path: &str| Path::new(path).metadata().is_ok_and(|found| !found.is_dir());
        let files = readings.filter(|(_, path, _)| is_file(path));
        let Some((input, path, array)) = files.max_by_key(|(_, path, _)| path.len()) else {
            return Self { input: None, path: argument.into(), array: None };
        };
        Self { input: input.map(Into::into), path: path.into(), array: array.map(Into::into) }
    }
}

impl FileArgument {
    /// The argument that gives one array of this file to `input`.
    pub(crate) fn choosing(&self, input: Option<&str>, array: &str) -> Self {
        Self { input: input.map(Into::into), path: self.path.clone(), array: Some(array.into()) }
    }
}

/// Prints the argument as it is typed, in quotes if a shell would need them.
impl fmt::Display for FileArgument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let input = self.input.as_ref().map_or(String::new(), |input| format!("{input}="));
        let array = self.array.as_ref().map_or(String::new(), |array| format!(":{array}"));
        let text = format!("{input}{}{array}", self.path.display());
        let is_plain =
            text.chars().all(|letter| letter.is_alphanumeric() || "=:/._-".contains(letter));
        if is_plain { f.write_str(&text) } else { write!(f, "{text:?}") }
    }
}
