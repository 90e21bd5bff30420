//! Fuzzing under AddressSanitizer.

use std::fs;

use tenloom_ops::Op;

use crate::Result;
use crate::process::{self, cargo};
use crate::workspace::Workspace;

/// Beside the names of ops. Sizes at which arithmetic overflows are hard to come by at random.
const WORDS: [&str; 8] = [
    "2147483648",
    "4294967296",
    "4611686018427387904",
    "9223372036854775807",
    "-1",
    "0",
    "1",
    "...",
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// subscripts, network, program, stablehlo, file, layout, plan or schedule [default: all]
    targets: Vec<String>,

    /// How long to run each target
    #[arg(long, default_value_t = 60)]
    seconds: u32,
}

pub(crate) fn run(arguments: &Arguments) -> Result {
    process::output(&mut cargo("fuzz --version"))
        .map_err(|_| "this needs `cargo install cargo-fuzz`, and a C++ compiler")?;
    let folder = Workspace::read()?.target.join("fuzz");
    let (corpus, dictionary) = (folder.join("corpus"), folder.join("words"));
    process::run(cargo("run --locked --quiet --package tenloom-fuzz").arg(&corpus))?;
    let words = Op::catalog().map(|op| op.name).chain(WORDS);
    fs::write(&dictionary, String::from_iter(words.map(|word| format!("{word:?}\n"))))?;

    let mut targets = arguments.targets.clone();
    if targets.is_empty() {
        for entry in fs::read_dir(&corpus)? {
            targets.push(entry?.file_name().to_string_lossy().into());
        }
    }
    for target in targets {
        if !corpus.join(&target).is_dir() {
            return Err(format!("there is no fuzz target `{target}`").into());
        }
        let mut command = cargo("fuzz run --fuzz-dir xtask/fuzz --codegen-units 16 --target-dir");
        command.arg(&folder).arg("tenloom-fuzz").arg(corpus.join(&target)).arg("--");
        command.args(["-timeout=20", "-max_len=4096", "-print_final_stats=1"]);
        command.arg(format!("-max_total_time={}", arguments.seconds));
        command.arg(format!("-dict={}", dictionary.display()));
        command.arg(format!("-artifact_prefix={}-", folder.join(&target).display()));
        // The sanitiser's flags are unstable, but every toolchain has its runtime.
        process::run(command.env("RUSTC_BOOTSTRAP", "1").env("TENLOOM_FUZZ_TARGET", &target))?;
    }
    Ok(())
}
