//! Runs folders of StableHLO tests, and prints what passed and failed by op.
//!
//! A test is a function that nothing calls. The run fails unless every test passes, or is listed
//! with a reason in `conformance.txt` while 99% pass. Through wgpu, whose adapters differ, 95% must pass.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};

use clap::Parser;
use rayon::prelude::*;
use tenloom::cuda::{CudaBackend, CudaOptions};
use tenloom::gpu::GpuBackend;
use tenloom::stablehlo::Module;
use tenloom::{Array, Device, Runtime, jit};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const EXPLAINED: &str = include_str!("../../conformance.txt");

#[derive(Parser)]
#[command(bin_name = "cargo xtask conformance")]
struct Arguments {
    /// Each holds .mlir files, at any depth
    #[arg(required = true)]
    folders: Vec<PathBuf>,

    #[arg(long, default_value = "cpu")]
    device: Kind,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    Cpu,
    Gpu,
    /// On the emulator, if there is no GPU
    Cuda,
}

fn main() -> Result {
    let Arguments { folders, device: kind } = Arguments::parse();
    let (device, least_percent) = match kind {
        Kind::Cpu => (tenloom::default_device().clone(), 99),
        Kind::Cuda => match cuda() {
            Err(error) if !cfg!(target_os = "linux") => {
                eprintln!("skipped: {error}");
                return Ok(());
            }
            opened => (Runtime::new(opened?).device(), 99),
        },
        Kind::Gpu => match GpuBackend::new() {
            Err(error) if std::env::var_os("TENLOOM_GPU").is_none() => {
                eprintln!("skipped: {error}");
                return Ok(());
            }
            opened => (Runtime::new(opened?).device(), 95),
        },
    };
    let mut paths = Vec::new();
    for folder in &folders {
        paths.extend(files(folder).map_err(|error| format!("{}: {error}", folder.display()))?);
    }
    let run = |path| Ok(outcomes(&std::fs::read_to_string(path)?, &device));
    let all = paths.par_iter().map(run).collect::<std::io::Result<Vec<_>>>()?;

    let (mut counts, mut unexplained) = (BTreeMap::<String, [usize; 2]>::new(), 0);
    for (path, outcomes) in paths.iter().zip(all) {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        for outcome in outcomes {
            counts.entry(op_of(&name)).or_default()[usize::from(outcome.is_err())] += 1;
            if let Err(error) = outcome {
                println!("{name}: {error}");
                if kind != Kind::Gpu {
                    let reason = reason_for(&name, kind);
                    println!("    {}", reason.unwrap_or("UNEXPLAINED"));
                    unexplained += usize::from(reason.is_none());
                }
            }
        }
    }

    println!("\n{:28} passed failed", "op");
    counts.iter().for_each(|(op, [passed, failed])| println!("{op:28} {passed:6} {failed:6}"));
    let [passed, failed] =
        [0, 1].map(|column| counts.values().map(|count| count[column]).sum::<usize>());
    println!("{:28} {passed:6} {failed:6}", "all");
    if passed == 0 || 100 * passed < least_percent * (passed + failed) {
        let why = format!("{passed} passed and {failed} failed, but {least_percent}% must pass");
        return Err(why.into());
    }
    if unexplained > 0 {
        return Err(format!("{unexplained} failed without a known reason").into());
    }
    Ok(())
}

/// A line of `conformance.txt` that starts with `cuda/` holds only for that device.
fn reason_for(name: &str, kind: Kind) -> Option<&'static str> {
    let prefix = if kind == Kind::Cuda { "cuda/" } else { "" };
    EXPLAINED
        .lines()
        .find_map(|line| line.trim_start_matches(prefix).strip_prefix(name)?.strip_prefix(": "))
}

fn cuda() -> Result<CudaBackend> {
    let options =
        CudaOptions::default().cache_folder(std::env::current_exe()?.with_file_name("../tmp/cuda"));
    #[cfg(target_os = "linux")]
    return Ok(tenloom_cuda_emulator::gpu_or_emulator(options)?);
    #[cfg(not(target_os = "linux"))]
    Ok(CudaBackend::with_options(options)?)
}

fn files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => found.extend(files(&path)?),
            path if path.extension().is_some_and(|suffix| suffix == "mlir") => found.push(path),
            _ => {}
        }
    }
    found.sort();
    Ok(found)
}

fn outcomes(text: &str, device: &Device) -> Vec<std::result::Result<(), String>> {
    let test = |module: &Module<'_>, name| -> Result {
        let program = module.import(name)?;
        let compiled = jit(|none: Vec<Array>| tenloom::run(&program, none)).on(device);
        Ok(compiled.call(Vec::new()).map(drop)?)
    };
    let tests = Module::parse_parts(text).flat_map(|module| match module {
        Ok(module) => module.entry_points().into_iter().map(|name| test(&module, name)).collect(),
        Err(error) => vec![Err(error.into())],
    });
    tests.map(|outcome| outcome.map_err(|error| error.to_string())).collect()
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
