//! `tenloom run`.

use std::io::Write;
use std::path::{Path, PathBuf};

use tenloom::ops::BuiltInOnly;
use tenloom::program::Sizes;
use tenloom::stablehlo::Module;
use tenloom::{Array, BoundProgram, Format};

use crate::argument::FileArgument;
use crate::binding::{Language, Signature, bind};
use crate::error::{Result, invalid};
use crate::execution::Options;
use crate::gradient::gradient;
use crate::output::ArrayOutput;
use crate::text::read_program_text;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// StableHLO, or tenloom's text form
    program: PathBuf,

    /// The inputs: .npy, .npz or safetensors files, or FILE:NAME for one array of a file
    ///
    /// An array goes to the input that has its name: a label in tenloom's text form, or an argument of a JAX function printed with `as_text(debug_info=True)`. INPUT= chooses the input, by name or by number from 0. The other arrays fill the other inputs in the order of the command line, and arr_0, arr_1, ... in the order of their numbers.
    #[arg(value_name = "[INPUT=]FILE[:NAME]")]
    files: Vec<FileArgument>,

    /// Write the outputs to this .npz, .safetensors or .npy file, as arr_0, arr_1, ..., instead of printing them; - is standard output
    #[arg(short, long, value_name = "OUT.npz")]
    output: Option<PathBuf>,

    /// Output the gradients of the program's scalar result with respect to these inputs, by name or by number from 0. This is the derivative of the text as it stands: StableHLO does not record JAX's stop_gradient or custom rules (custom_jvp, custom_vjp), so they have no effect. For JAX's own gradient, lower jax.grad(f) and run that
    #[arg(long, value_name = "INPUT,...", value_delimiter = ',')]
    grad: Vec<String>,

    /// Print the program in tenloom's text form; with no inputs for it, do nothing else
    #[arg(long)]
    print: bool,

    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let files = arguments.files.iter().map(|argument| &argument.path).chain([&arguments.program]);
    let files: Vec<_> = files.map(PathBuf::as_path).collect();
    let output = arguments.output.as_ref().map(|path| ArrayOutput::new(path, Format::Npz, &files));
    let output = output.transpose()?;
    let (mut programs, language) = read_programs(&arguments.program)?;
    for program in programs.iter_mut().filter(|_| !arguments.grad.is_empty()) {
        *program = gradient(program, &arguments.grad)?;
    }
    if let Some(output) = &output {
        let printing = arguments.print.then_some("--print").or(arguments.options.printing());
        output.destination.check_apart_from(printing)?;
        output.check_count(programs.iter().map(|bound| bound.program().outputs().len()).sum())?;
    }
    if arguments.print {
        for program in &programs {
            write!(out, "{}", program.to_text().map_err(tenloom::Error::from)?)?;
        }
        let lacks_inputs = programs.iter().any(|program| program.bindings().after(0).is_err());
        let has_use =
            arguments.output.is_some() || arguments.options.device.checked_emit_folder()?.is_some();
        if lacks_inputs && arguments.files.is_empty() && !has_use {
            return Ok(());
        }
    }
    // Several programs are tests, which take no inputs.
    let inputs = bind(Signature::Program(&programs[0], language), &arguments.files)?;
    programs.iter().try_for_each(|program| check_inputs(program, &inputs))?;
    let run_all = |inputs: Vec<Array>| -> tenloom::Result<Vec<_>> {
        programs.iter().map(|program| tenloom::run(program, &inputs)).collect()
    };
    if arguments.options.emit(run_all, &inputs, out)? {
        return Ok(());
    }
    let (outputs, timings) = arguments.options.execute(run_all, &inputs)?;
    let outputs = outputs.concat();
    match output {
        Some(output) => output.write(&outputs, out)?,
        None => {
            (0..).zip(&outputs).try_for_each(|(i, array)| writeln!(out, "arr_{i}: {array:?}"))?
        }
    }
    Ok(timings.map_or(Ok(()), |timings| writeln!(out, "{timings}"))?)
}

/// Tracing would find the same faults, but could not show the inputs' sizes.
fn check_inputs(bound: &BoundProgram, inputs: &[Array]) -> tenloom::Result<()> {
    let given = inputs.iter().map(Array::to_tensor).collect::<tenloom::Result<Vec<_>>>()?;
    let tensors = given.iter().chain(bound.bindings().after(inputs.len())?);
    let types = Vec::from_iter(tensors.map(|tensor| (tensor.dtype(), tensor.shape())));
    Sizes::of_call(bound.program(), &types)?;
    Ok(())
}

/// One program, or all the tests of a file from StableHLO's suite.
fn read_programs(path: &Path) -> Result<(Vec<BoundProgram>, Language)> {
    let text = read_program_text(path)?;
    let first_line =
        text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    if first_line.is_some_and(|line| line.starts_with("tenloom")) {
        let program = BoundProgram::parse(&text, &BuiltInOnly);
        return Ok((vec![program.map_err(|error| invalid(path, error))?], Language::Tenloom));
    }
    let mut programs = Vec::new();
    for module in Module::parse_parts(&text) {
        let module = module.map_err(|error| invalid(path, error))?;
        let entries = module.entry_points();
        let names = if entries.contains(&"main") { vec!["main"] } else { entries };
        for name in names {
            programs.push(module.import(name).map_err(|error| invalid(path, error))?);
        }
    }
    if programs.len() > 1 {
        programs.retain(|test| test.program().inputs().is_empty());
    }
    if programs.is_empty() {
        Err(invalid(path, "there is no function @main, nor one other that could stand for it"))
    } else {
        Ok((programs, Language::StableHlo))
    }
}
