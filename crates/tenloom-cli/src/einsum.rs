//! `tenloom einsum`.

use std::io::Write;
use std::path::PathBuf;

use tenloom::{Array, Format, Path, Subscripts, einsum_with};

use crate::error::Result;
use crate::execution::{Options, Timings};
use crate::files::{invalid, load_arrays, read_text, save_arrays};
use crate::path::Cap;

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

    /// Contract in this order: opt_einsum's list of position pairs, such as [[1, 2], [0, 1]], or what `path --json` prints
    #[arg(long, value_name = "PATH.json")]
    path: Option<PathBuf>,

    #[command(flatten)]
    cap: Cap,

    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let mut subscripts: Subscripts = arguments.spec.parse()?;
    if let Some(file) = &arguments.path {
        let ordered =
            Path::from_json(&read_text(file)?).and_then(|path| subscripts.with_path(&path));
        subscripts = ordered.map_err(|error| invalid(file, error))?;
    }
    let (operands, options) = (load_arrays(&arguments.files)?, arguments.cap.options());
    let deliver = |(result, timings): (Array, Option<Timings>), out: &mut dyn Write| {
        match &arguments.output {
            Some(file) => save_arrays(file, &[result], Format::Npy)?,
            None => writeln!(out, "{result}")?,
        }
        Ok(timings.map_or(Ok(()), |timings| writeln!(out, "{timings}"))?)
    };
    #[cfg(feature = "mpi")]
    if crate::ranks::are_launched() {
        let outcome = crate::ranks::einsum(&arguments.options, subscripts, &operands, options);
        return outcome.map_or(Ok(()), |outcome| deliver(outcome?, out));
    }
    deliver(
        arguments
            .options
            .execute(|operands| einsum_with(&subscripts, operands, options), &operands)?,
        out,
    )
}
