//! `tenloom einsum`.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tenloom::{Format, Subscripts};

use crate::error::Result;
use crate::execution::Options;
use crate::files::{invalid, load_arrays, read_text, save_arrays};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Subscripts, such as 'ij,jk->ik'
    #[arg(allow_hyphen_values = true)]
    spec: String,

    /// The operands: a .npy file holds one, and a .npz or safetensors file several, in stored order
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Write the result to this file instead of printing it
    #[arg(short, long, value_name = "OUT.npy")]
    output: Option<PathBuf>,

    /// Contract in this order: opt_einsum's list of position pairs, such as [[1, 2], [0, 1]]
    #[arg(long, value_name = "PATH.json")]
    path: Option<PathBuf>,

    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let mut subscripts: Subscripts = arguments.spec.parse()?;
    if let Some(file) = &arguments.path {
        subscripts =
            subscripts.with_path(&read_path(file)?).map_err(|error| invalid(file, error))?;
    }
    let operands = load_arrays(&arguments.files)?;
    let (result, timings) =
        arguments.options.execute(|operands| tenloom::einsum(&subscripts, operands), &operands)?;
    match &arguments.output {
        Some(file) => save_arrays(file, &[result], Format::Npy)?,
        None => writeln!(out, "{result}")?,
    }
    Ok(timings.map_or(Ok(()), |timings| writeln!(out, "{timings}"))?)
}

/// Reads a list of steps, on its own or as the `"path"` of an object.
fn read_path(file: &Path) -> Result<tenloom::Path> {
    let json: Value = serde_json::from_str(&read_text(file)?)
        .map_err(|error| invalid(file, format!("this is not JSON: {error}")))?;
    let steps = json.get("path").unwrap_or(&json).as_array();
    let steps =
        steps.ok_or_else(|| invalid(file, "a path must be a list of lists of positions"))?;
    // `numpy.einsum_path` opens its list with this word.
    let steps = steps.strip_prefix(&["einsum_path".into()]).unwrap_or(steps);
    let positions = |step: &Value| -> Option<Vec<usize>> {
        step.as_array()?.iter().map(|position| position.as_u64()?.try_into().ok()).collect()
    };
    let steps = steps.iter().enumerate().map(|(number, step)| {
        positions(step).ok_or_else(|| {
            invalid(file, format!("step {number} must be a list of positions, not {step}"))
        })
    });
    Ok(tenloom::Path::new(steps.collect::<Result<Vec<_>>>()?))
}
