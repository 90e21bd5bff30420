//! `tenloom einsum`.

use std::io::Write;
use std::path::PathBuf;

use tenloom::{Array, Format, Path, Subscripts, einsum_with};

use crate::argument::FileArgument;
use crate::binding::{Signature, bind};
use crate::error::{Result, invalid};
use crate::execution::{Options, Timings};
use crate::output::ArrayOutput;
use crate::path::Cap;
use crate::text::read_text;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Subscripts, such as 'ij,jk->ik'
    #[arg(allow_hyphen_values = true)]
    spec: String,

    /// The operands, in order: a .npy file, FILE:NAME for one array of a .npz or safetensors file, or a whole file of arr_0, arr_1, ...
    #[arg(value_name = "FILE[:NAME]", required = true)]
    files: Vec<FileArgument>,

    /// Write the result to this .npy, .npz or .safetensors file instead of printing it; - is standard output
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
    let files = arguments.files.iter().map(|argument| &argument.path).chain(&arguments.path);
    let files: Vec<_> = files.map(PathBuf::as_path).collect();
    let output = arguments.output.as_ref().map(|path| ArrayOutput::new(path, Format::Npy, &files));
    let output = output.transpose()?;
    if let Some(output) = &output {
        output.destination.check_apart_from(arguments.options.printing())?;
    }
    let mut subscripts: Subscripts = arguments.spec.parse()?;
    if let Some(file) = &arguments.path {
        let ordered =
            Path::from_json(&read_text(file)?).and_then(|path| subscripts.with_path(&path));
        subscripts = ordered.map_err(|error| invalid(file, error))?;
    }
    let (operands, options) = (bind(Signature::Einsum, &arguments.files)?, arguments.cap.options());
    let deliver = |(result, timings): (Array, Option<Timings>), out: &mut dyn Write| {
        match &output {
            Some(output) => output.write(&[result], out)?,
            None => writeln!(out, "{result}")?,
        }
        Ok(timings.map_or(Ok(()), |timings| writeln!(out, "{timings}"))?)
    };
    let contract = |operands| einsum_with(&subscripts, operands, options);
    if arguments.options.emit(contract, &operands, out)? {
        return Ok(());
    }
    #[cfg(feature = "mpi")]
    if crate::ranks::are_launched() {
        let outcome = crate::ranks::einsum(&arguments.options, subscripts, &operands, options);
        return outcome.map_or(Ok(()), |outcome| deliver(outcome?, out));
    }
    deliver(arguments.options.execute(contract, &operands)?, out)
}
