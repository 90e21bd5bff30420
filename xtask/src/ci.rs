//! Everything that must pass before a change lands.

use std::path::Path;

use crate::process::{self, cargo, root, workspace};
use crate::{Result, assembly, codegen};

pub(crate) fn run() -> Result {
    process::run(&mut cargo("fmt --all --check"))?;
    process::run(&mut cargo(
        "clippy --locked --workspace --all-targets --all-features -- --deny warnings",
    ))?;
    // In a whole-workspace build, one crate can lean on a feature that only another asks for.
    for package in workspace()?.packages {
        process::run(cargo("check --locked --quiet --package").arg(package))?;
    }
    process::run(
        cargo("doc --locked --workspace --no-deps --all-features")
            .env("RUSTDOCFLAGS", "--deny warnings"),
    )?;
    codegen::check()?;
    assembly::check()?;
    process::run(&mut cargo(
        "test --locked --workspace --exclude xtask --exclude tenloom-benches --all-features",
    ))?;
    let outside_suite = root().join("../shared/data/stablehlo");
    if !outside_suite.is_dir() {
        eprintln!("== conformance is skipped: there is no ../shared/data/stablehlo");
        return Ok(());
    }
    conformance(&outside_suite)
}

pub(crate) fn conformance(folder: &Path) -> Result {
    let folder = std::path::absolute(folder)?;
    process::run(
        cargo("run --locked --quiet --package xtask --features conformance --bin conformance --")
            .arg(folder),
    )
}
