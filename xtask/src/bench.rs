//! Starting the benchmarks, and installing the Python libraries that they compare with.

use std::path::PathBuf;
use std::process::Command;

use crate::Result;
use crate::process::{self, cargo, root};
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Compare with NumPy, PyTorch, JAX and TBLIS; add `-- --help` for its options
    #[arg(long)]
    peers: bool,

    /// With --peers: also build tenferro and tensorcontract, which takes about ten minutes
    #[arg(long, requires = "peers")]
    rivals: bool,

    /// Passed on to the benchmarks
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    rest: Vec<String>,
}

pub(crate) fn run(Arguments { peers, rivals, rest }: &Arguments) -> Result {
    if !peers {
        return process::run(cargo("bench --package tenloom-benches --").args(rest));
    }
    let is_wanted =
        |device: &&str| rest.iter().any(|word| word.trim_start_matches("--device=") == *device);
    let features =
        Vec::from_iter(["gpu", "cuda"].into_iter().filter(is_wanted).chain(["peers"])).join(",");
    let mut command = cargo(&format!(
        "run --release --package tenloom-benches --features {features} --bin peers -- --python"
    ));
    let python = python_with_peers()?;
    if rest.iter().flat_map(|word| word.split(['=', ','])).any(|word| word == "python") {
        process::run(Command::new(&python).args(["-m", "pip", "install", "--quiet"]).arg(root()))?;
    }
    command.arg(python);
    if *rivals {
        let target = Workspace::read()?.target.join("rivals");
        process::run(cargo("build --release --ignore-rust-version --manifest-path benches/rivals/Cargo.toml --target-dir").arg(&target))?;
        command.arg("--rivals").arg(target.join("release/rivals"));
    }
    process::run(command.args(rest).current_dir(std::env::current_dir()?))
}

/// A virtual environment in the target folder, made again when the requirements change.
fn python_with_peers() -> Result<PathBuf> {
    let folder = Workspace::read()?.target.join("peers");
    let requirements = root().join("benches/python/requirements.txt");
    let (system, python) =
        if cfg!(windows) { ("python", "Scripts/python.exe") } else { ("python3", "bin/python") };
    let (python, installed) = (folder.join(python), folder.join("requirements.txt"));
    if std::fs::read(&installed).ok() != Some(std::fs::read(&requirements)?) {
        process::run(Command::new(system).args(["-m", "venv"]).arg(&folder))?;
        let install = ["-m", "pip", "install", "--quiet", "--requirement"];
        process::run(Command::new(&python).args(install).arg(&requirements))?;
        std::fs::copy(requirements, installed)?;
    }
    Ok(python)
}
