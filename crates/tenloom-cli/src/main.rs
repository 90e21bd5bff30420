//! The `tenloom` command.

#![forbid(unsafe_code)]

mod argument;
mod binding;
mod device;
mod einsum;
mod error;
mod execution;
mod gradient;
mod output;
mod path;
mod picture;
mod progress;
#[cfg(feature = "mpi")]
mod ranks;
mod run;
mod show;
mod text;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

use error::Error;

/// Tensor contractions and programs on array files.
#[derive(Parser)]
#[command(name = "tenloom", version)]
enum Command {
    /// Contract arrays as numpy.einsum does
    Einsum(einsum::Arguments),
    /// Run a program, in StableHLO or in tenloom's text form
    Run(run::Arguments),
    /// Find an order of contraction for a tensor network
    Path(path::Arguments),
    /// Print the arrays of a file
    Show(show::Arguments),
}

fn main() -> ExitCode {
    let (command, out) = (Command::parse(), &mut std::io::stdout().lock());
    let outcome = match command {
        Command::Einsum(arguments) => einsum::run(&arguments, out),
        Command::Run(arguments) => run::run(&arguments, out),
        Command::Path(arguments) => path::run(&arguments, out),
        Command::Show(arguments) => show::run(&arguments, out),
    };
    match outcome.and_then(|()| Ok(out.flush()?)) {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads the output, such as `head`, has seen enough.
        Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            _ = writeln!(std::io::stderr(), "tenloom: {}", error.abridged());
            ExitCode::FAILURE
        }
    }
}
