//! Runs a folder of StableHLO tests on the CPU backend, and prints what passed and failed by op.
//!
//! A test is a function that nothing calls. The run fails unless every test passes, or is listed
//! with a reason in `conformance.txt` while 99% pass.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};

use tenloom::Array;
use tenloom::stablehlo::Module;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const EXPLAINED: &str = include_str!("../../conformance.txt");

fn main() -> Result {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("name a folder of .mlir files")?);
    let (mut counts, mut unexplained) = (BTreeMap::<String, [usize; 2]>::new(), 0);
    for path in files(&folder).map_err(|error| format!("{}: {error}", folder.display()))? {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        for outcome in outcomes(&std::fs::read_to_string(&path)?) {
            counts.entry(op_of(&name)).or_default()[usize::from(outcome.is_err())] += 1;
            if let Err(error) = outcome {
                let reason = EXPLAINED
                    .lines()
                    .find_map(|line| line.strip_prefix(&*name)?.strip_prefix(": "));
                println!("{name}: {error}\n    {}", reason.unwrap_or("UNEXPLAINED"));
                unexplained += usize::from(reason.is_none());
            }
        }
    }

    println!("\n{:28} passed failed", "op");
    counts.iter().for_each(|(op, [passed, failed])| println!("{op:28} {passed:6} {failed:6}"));
    let [passed, failed] =
        [0, 1].map(|column| counts.values().map(|count| count[column]).sum::<usize>());
    println!("{:28} {passed:6} {failed:6}", "all");
    if passed == 0 || unexplained > 0 || 100 * failed > passed + failed {
        return Err(format!(
            "{passed} passed and {failed} failed, {unexplained} of them without a known reason"
        )
        .into());
    }
    Ok(())
}

fn files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => found.extend(files(&path)?),
            path => found.extend(
                path.extension().is_some_and(|extension| extension == "mlir").then_some(path),
            ),
        }
    }
    found.sort();
    Ok(found)
}

fn outcomes(text: &str) -> Vec<Result> {
    let test = |module: &Module<'_>, name| -> Result {
        Ok(tenloom::run(&module.import(name)?, [] as [Array; 0]).map(drop)?)
    };
    let tests = Module::parse_parts(text).flat_map(|module| match module {
        Ok(module) => module.entry_points().into_iter().map(|name| test(&module, name)).collect(),
        Err(error) => vec![Err(error.into())],
    });
    tests.collect()
}

/// A file is named after its op, and then perhaps after its operands' types.
fn op_of(file: &str) -> String {
    let is_type = |word: &str| {
        word == "bool"
            || word.len() > 5 && word.ends_with(char::is_numeric)
            || word.starts_with("int") && word != "integer"
            || word.starts_with("uint")
    };
    file.split('_').take_while(|word| !is_type(word)).collect::<Vec<_>>().join("_")
}
