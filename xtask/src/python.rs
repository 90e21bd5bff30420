//! The checks of the Python code, and the tests of the Python package.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;
use crate::process::{self, cargo, root};
use crate::workspace::Workspace;

const PACKAGE: &str = "crates/tenloom-python";
const NATIVE_MODULES: [&str; 6] = ["_core", "_native", "fft", "linalg", "solve", "symmetric"];

/// An interpreter that has the packages of `.ci/requirements.txt`.
pub(crate) struct Python(OsString);

impl Python {
    pub(crate) fn find() -> Option<Self> {
        let found = std::env::var_os("TENLOOM_PYTHON").map(Self);
        if found.is_none() {
            eprintln!(
                "== Python's checks are skipped: set TENLOOM_PYTHON to one that has .ci/requirements.txt"
            );
        }
        found
    }

    pub(crate) fn lint(&self) -> Result {
        ["ruff format --check", "ruff check", "mypy"]
            .into_iter()
            .try_for_each(|tool| process::run(&mut self.module(tool)))
    }

    /// `tested` selects the packages and features that the Rust tests were built with.
    pub(crate) fn test(&self, tested: &str) -> Result {
        let staged = stage(tested)?;
        let run = |command: &mut Command| process::run(command.env("PYTHONPATH", &staged));
        let mut stubtest =
            self.module("mypy.stubtest --mypy-config-file pyproject.toml --allowlist");
        stubtest.arg(Path::new(PACKAGE).join("tests/stubtest-allowlist.txt"));
        run(stubtest.args(NATIVE_MODULES.map(|name| format!("tenloom.{name}"))))?;
        run(&mut self.module("pytest --quiet"))?;

        let suite = root().join("../shared/data/array-api-tests");
        if !suite.is_dir() {
            eprintln!(
                "== the array API's suite is skipped: there is no ../shared/data/array-api-tests"
            );
            return Ok(());
        }
        // The suite's folder is only read, and its examples are the same in every run.
        let mut command = self.module(
            "pytest --quiet --disable-warnings -p no:cacheprovider --derandomize --disable-deadline --max-examples 20",
        );
        command.arg(suite.join("array_api_tests"));
        command
            .arg("--xfails-file")
            .arg(root().join(PACKAGE).join("tests/array-api-exceptions.txt"));
        command.envs([("ARRAY_API_TESTS_MODULE", "tenloom"), ("PYTHONDONTWRITEBYTECODE", "1")]);
        run(command.current_dir(&staged))
    }

    /// `arguments` are separated by spaces.
    fn module(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.0);
        command.arg("-m").args(arguments.split(' ')).current_dir(root());
        command
    }
}

/// Gives a folder that holds the package with a debug build of its native module, which reuses the tests' libraries.
fn stage(tested: &str) -> Result<PathBuf> {
    // Beside a test, it gets the features that the libraries have been built with.
    process::run(&mut cargo(&format!("build {tested} --lib --test cli")))?;
    let target = Workspace::read()?.target;
    let (staged, package) = (target.join("python"), target.join("python/tenloom"));
    if package.exists() {
        fs::remove_dir_all(&package)?;
    }
    fs::create_dir_all(&package)?;
    copy_files(&root().join(PACKAGE).join("python/tenloom"), &package)?;
    let module = package.join(if cfg!(windows) { "_core.pyd" } else { "_core.abi3.so" });
    fs::copy(target.join(format!("debug/{DLL_PREFIX}tenloom_python{DLL_SUFFIX}")), module)?;
    Ok(staged)
}

fn copy_files(from: &Path, to: &Path) -> Result {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}
