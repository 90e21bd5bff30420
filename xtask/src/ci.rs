//! Everything that must pass before a change lands.

use std::ffi::OsString;
use std::process::Command;

use crate::process::{self, cargo, root};
use crate::python::Python;
use crate::workspace::Workspace;
use crate::{Result, api, assembly, codegen, features, layers};

const ALL_FEATURES: &str = "--all-features";

pub(crate) fn run() -> Result {
    process::run(&mut cargo("fmt --all --check"))?;
    let python = Python::find();
    python.iter().try_for_each(Python::lint)?;
    codegen::check()?;
    layers::check()?;
    features::check()?;
    // The release build has a folder of its own, so it waits for no other, and uses a core whenever they leave one idle.
    concurrently(|| lint_and_test(python.as_ref()), assembly::check)
}

fn concurrently(first: impl FnOnce() -> Result, second: impl FnOnce() -> Result + Send) -> Result {
    std::thread::scope(|scope| {
        let second = scope.spawn(|| second().map_err(|error| error.to_string()));
        first()?;
        Ok(second.join().map_err(|_| "a check panicked")??)
    })
}

fn lint_and_test(python: Option<&Python>) -> Result {
    let features = available_features();
    process::run(&mut cargo(&format!(
        "clippy --locked --workspace --all-targets {features} -- --deny warnings"
    )))?;
    let tested = format!("--locked --workspace --exclude tenloom-benches {features}");
    process::run(&mut cargo(&format!("test {tested} --no-run")))?;
    // The tests and the other checks each leave a core idle for much of their time.
    let test = || process::run(&mut cargo(&format!("test {tested}")));
    concurrently(test, || {
        python.iter().try_for_each(|python| python.test(&tested))?;
        other_checks(&tested, features)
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
    Ok(())
}

/// In a whole-workspace build, one crate can lean on a feature that only another asks for.
fn crates_alone() -> Result {
    Workspace::read()?.published().try_for_each(|package| {
        process::run(
            cargo("check --locked --quiet --no-default-features --package").arg(&package.name),
        )
    })
}

fn documentation(features: &str) -> Result {
    process::run(
        cargo(&format!("{} --bins {features}", api::DOC)).env("RUSTDOCFLAGS", "--deny warnings"),
    )
}

/// `tested` selects the packages and features that the tests were built with.
fn outside_suite(tested: &str) -> Result {
    let suites =
        ["stablehlo", "stablehlo-more"].map(|name| root().join("../shared/data").join(name));
    if !suites.iter().all(|suite| suite.is_dir()) {
        eprintln!("== conformance is skipped: there is no ../shared/data/stablehlo");
        return Ok(());
    }
    // Beside a test, it gets the features that the library has just been built with.
    process::run(&mut cargo(&format!(
        "build {tested} --features xtask/conformance --bin conformance --test cli"
    )))?;
    let runner = Workspace::read()?.target.join("debug/conformance");
    ["cpu", "gpu", "cuda"].into_iter().try_for_each(|device| {
        process::run(Command::new(&runner).args(&suites).args(["--device", device]))
    })
}

/// All features, but for `mpi` where there is no MPI.
fn available_features() -> &'static str {
    if Command::new("mpicc").arg("--version").output().is_ok() {
        return ALL_FEATURES;
    }
    eprintln!("== the feature `mpi` is skipped: there is no mpicc");
    "--features tenloom-cli/cuda,tenloom-cli/gpu,tenloom/faer,tenloom/ndarray,tenloom/serde"
}

pub(crate) fn conformance(arguments: &[OsString]) -> Result {
    let mut command =
        cargo("run --locked --quiet --package xtask --features conformance --bin conformance --");
    process::run(command.args(arguments).current_dir(std::env::current_dir()?))
}
