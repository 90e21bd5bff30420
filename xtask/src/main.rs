//! `cargo xtask`: the project's checks, generated files and benchmarks.

#![forbid(unsafe_code)]

mod api;
mod assembly;
mod bench;
mod ci;
mod codegen;
mod features;
mod fuzz;
mod kit;
mod layers;
mod process;
mod python;
mod workspace;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every check and every test
    Ci,
    /// Write the generated files, and inspect the microkernels' machine code
    Codegen {
        /// Write nothing, and fail if one is stale
        #[arg(long)]
        check: bool,
    },
    /// Write the snapshot of the public API
    Api {
        /// Write nothing, and fail if the API differs from it
        #[arg(long)]
        check: bool,
    },
    /// Run a folder of StableHLO tests, and print what passed and failed by op
    Conformance {
        /// A folder, and perhaps `--device gpu`
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Run the criterion benchmarks, or compare with other libraries
    Bench(bench::Arguments),
    /// Make target/kit, which tests and measures on a Linux machine with no network and no Rust
    Kit,
    /// Fuzz the parsers and the kernels' entry points under AddressSanitizer
    Fuzz(fuzz::Arguments),
}

fn main() -> ExitCode {
    let outcome = match std::env::var_os(api::AS_RUSTDOC) {
        Some(_) => api::rustdoc(std::env::args_os().skip(1)),
        None => run(Task::parse()),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("xtask: {error}");
    ExitCode::FAILURE
}

fn run(task: Task) -> Result {
    match task {
        Task::Ci => ci::run(),
        Task::Codegen { check: true } => codegen::check().and_then(|()| assembly::check()),
        Task::Codegen { check: false } => codegen::write().and_then(|()| assembly::check()),
        Task::Api { check: true } => api::check(),
        Task::Api { check: false } => api::write(),
        Task::Conformance { arguments } => ci::conformance(&arguments),
        Task::Bench(arguments) => bench::run(&arguments),
        Task::Kit => kit::build(),
        Task::Fuzz(arguments) => fuzz::run(&arguments),
    }
}
