use std::path::PathBuf;

use crate::argument::FileArgument;

/// Why arrays could not be bound to inputs. An `input` is a label or a number.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "{}: its arrays {names:?} are not named after inputs, and their order in a file means nothing; \
         choose them by name in the order that you mean, as in: {}",
        path.display(),
        Vec::from_iter(example.iter().map(FileArgument::to_string)).join(" ")
    )]
    Unordered { path: PathBuf, names: Vec<String>, example: Vec<FileArgument> },

    #[error(
        "{argument}: one array is needed, but the file has {names:?}; choose one with FILE:NAME"
    )]
    SeveralArrays { argument: FileArgument, names: Vec<String> },

    #[error("there is no input {}; {}{why}", name.escape_debug(), match inputs {
        Some(inputs) => format!("the inputs are {inputs:?}"),
        None => "operands are numbered from 0".into(),
    })]
    NoSuchInput { name: String, inputs: Option<Vec<String>>, why: &'static str },

    #[error("input {} is given twice, by {} and by {}", input.escape_debug(), arguments[0], arguments[1])]
    Twice { input: String, arguments: Box<[FileArgument; 2]> },

    #[error("no array is given for input {}{}", input.escape_debug(), needed.map_or(String::new(), |needed| {
        format!(": the program takes {needed} input(s), but {given} were given")
    }))]
    Missing { input: String, needed: Option<usize>, given: usize },

    #[error(
        "no array is named after input {}, while others go unused; choose one, as in: {example}",
        input.escape_debug()
    )]
    Misnamed { input: String, example: FileArgument },

    #[error("{argument}: no input is left for this; the program takes {count}{why}")]
    Surplus { argument: FileArgument, count: usize, why: &'static str },

    #[error(
        "{argument}: its input has {dtype}, which cannot hold {value}; to keep 64 bits, lower with JAX's option jax_enable_x64"
    )]
    DoesNotFit { argument: FileArgument, dtype: tenloom::DType, value: i128 },
}
