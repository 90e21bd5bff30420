//! A folder that tests and measures tenloom on a Linux machine with no network and no Rust.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::Result;
use crate::process::{self, cargo, root};
use crate::workspace::Workspace;

const MOST_BYTES: u64 = 60 << 20;

/// A backend `NAME` has the crate `tenloom-NAME`, a test `NAME` in this package, and a feature `NAME` in the benchmarks.
const GPU_BACKENDS: [(&str, &str); 2] = [("gpu", "tenloom"), ("cuda", "tenloom-cuda-emulator")];

pub(crate) fn build() -> Result {
    if !cfg!(target_os = "linux") {
        return Err("a kit runs on Linux, and must be built there".into());
    }
    let mut selection = "--locked --release -p tenloom-benches -F tenloom-benches/peers".to_owned();
    for (name, package) in GPU_BACKENDS {
        selection +=
            &format!(" -p tenloom-{name} -p {package} -F tenloom-benches/{name} --test {name}");
    }
    // Both commands select the same packages and tests, so that they share one build of the library.
    let mut tests = executables(&format!("test --no-run --lib {selection}"))?;
    tests.retain(|name, _| {
        GPU_BACKENDS.iter().any(|it| it.0 == name.trim_start_matches("tenloom_"))
    });
    let programs = executables(&format!("build --bin peers {selection}"))?;

    let kit = Workspace::read()?.target.join("kit");
    _ = fs::remove_dir_all(&kit);
    for folder in ["bin/tests", "python"] {
        fs::create_dir_all(kit.join(folder))?;
    }
    let mut bytes =
        pack(programs.get("peers").ok_or("cargo built no `peers`")?, &kit.join("bin/peers"))?;
    for (name, file) in &tests {
        bytes += pack(file, &kit.join("bin/tests").join(name))?;
    }
    for script in fs::read_dir(root().join("benches/python"))? {
        let script = script?;
        if script.file_type()?.is_file() {
            bytes += fs::copy(script.path(), kit.join("python").join(script.file_name()))?;
        }
    }
    let mut describe = Command::new("git");
    describe.args(["describe", "--always", "--dirty"]).current_dir(root());
    let commit = process::output(&mut describe).unwrap_or("unknown".into());
    fs::write(kit.join("commit"), commit)?;
    if bytes >= MOST_BYTES {
        return Err(format!("the kit has {bytes} bytes, but must stay under {MOST_BYTES}").into());
    }
    // The script comes last, so that a kit which is not whole cannot be run.
    fs::copy(root().join("benches/kit.sh"), kit.join("run.sh"))?;
    println!("{}: {:.1} MiB", kit.display(), bytes as f64 / f64::from(1 << 20));
    Ok(())
}

/// The programs that a cargo command builds, by the names of their targets.
fn executables(arguments: &str) -> Result<BTreeMap<String, PathBuf>> {
    let messages =
        process::output(cargo(arguments).arg("--message-format=json-render-diagnostics"))?;
    let executable = |line| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some((message["target"]["name"].as_str()?.into(), message["executable"].as_str()?.into()))
    };
    Ok(messages.lines().filter_map(executable).collect())
}

/// Strips and compresses a program into `target` with the suffix `.gz`, and gives that file's size.
fn pack(program: &Path, target: &Path) -> Result<u64> {
    process::run(Command::new("strip").arg(program).arg("-o").arg(target))?;
    process::run(Command::new("gzip").arg(target))?;
    Ok(target.with_extension("gz").metadata()?.len())
}
