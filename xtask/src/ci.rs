//! Everything that must pass before a change lands.

use std::ffi::OsString;
use std::process::Command;

use crate::process::{self, cargo, root};
use crate::workspace::Workspace;
use crate::{Result, api, assembly, codegen, layers};

const ALL_FEATURES: &str = "--all-features";

pub(crate) fn run() -> Result {
    process::run(&mut cargo("fmt --all --check"))?;
    codegen::check()?;
    layers::check()?;
    let features = features();
    process::run(&mut cargo(&format!(
        "clippy --locked --workspace --all-targets {features} -- --deny warnings"
    )))?;
    let tested = format!("--locked --workspace --exclude tenloom-benches {features}");
    process::run(&mut cargo(&format!("test {tested} --no-run")))?;
    // Each leaves a core idle for much of its time.
    std::thread::scope(|scope| {
        let others =
            scope.spawn(|| other_checks(&tested, features).map_err(|error| error.to_string()));
        process::run(&mut cargo(&format!("test {tested}")))?;
        Ok(others.join().map_err(|_| "a check panicked")??)
    })
}

fn other_checks(tested: &str, features: &str) -> Result {
    outside_suite(tested)?;
    crates_alone()?;
    documentation(features)?;
    if features == ALL_FEATURES && api::can_list()? {
        api::check()?;
    } else {
        eprintln!(
            "== the API's snapshot is skipped: it needs mpicc, and the oldest Rust supported"
        );
    }
    assembly::check()
}

/// In a whole-workspace build, one crate can lean on a feature that only another asks for.
fn crates_alone() -> Result {
    Workspace::read()?.packages.iter().try_for_each(|package| {
        process::run(
            cargo("check --locked --quiet --no-default-features --package").arg(&package.name),
        )
    })
}

fn documentation(features: &str) -> Result {
    process::run(
        cargo(&format!("doc --locked --quiet --workspace --no-deps {features}"))
            .env("RUSTDOCFLAGS", "--deny warnings"),
    )
}

/// `tested` selects the packages and features that the tests were built with.
fn outside_suite(tested: &str) -> Result {
    let suite = root().join("../shared/data/stablehlo");
    if !suite.is_dir() {
        eprintln!("== conformance is skipped: there is no ../shared/data/stablehlo");
        return Ok(());
    }
    // Beside a test, it gets the features that the library has just been built with.
    process::run(&mut cargo(&format!(
        "build {tested} --features xtask/conformance --bin conformance --test cli"
    )))?;
    let runner = Workspace::read()?.target.join("debug/conformance");
    ["cpu", "gpu"].into_iter().try_for_each(|device| {
        process::run(Command::new(&runner).arg(&suite).args(["--device", device]))
    })
}

/// All of them, but for `mpi` where there is no MPI.
fn features() -> &'static str {
    if Command::new("mpicc").arg("--version").output().is_ok() {
        return ALL_FEATURES;
    }
    eprintln!("== the feature `mpi` is skipped: there is no mpicc");
    "--features tenloom-cli/gpu,tenloom/faer,tenloom/ndarray,tenloom/serde"
}

pub(crate) fn conformance(arguments: &[OsString]) -> Result {
    let mut command =
        cargo("run --locked --quiet --package xtask --features conformance --bin conformance --");
    process::run(command.args(arguments).current_dir(std::env::current_dir()?))
}
