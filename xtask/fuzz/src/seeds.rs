//! The inputs that the fuzzer starts from.

use std::fs;
use std::path::{Path, PathBuf};

use tenloom::stablehlo::Module;

use crate::Outcome;

/// Mutations of a long input seldom hit what matters.
const LONGEST: usize = 3000;

type Seeds = Vec<Vec<u8>>;

/// Seeds from the files that the compatibility tests keep.
pub(crate) fn own(target: &str) -> Outcome<Seeds> {
    let saved = |extensions: &[&str]| {
        let mut files = files_in("crates/tenloom/tests/saved");
        files.retain(|file| extensions.iter().any(|it| file.extension() == Some(it.as_ref())));
        files.iter().map(fs::read).collect::<Result<Seeds, _>>()
    };
    Ok(match target {
        "subscripts" => ["ij,jk->ik", "i...,(jk,kl)->...l", "αα,β->ββ"].map(Vec::from).into(),
        "network" => vec![saved(&["json"])?.join(&b'\x0c')],
        "program" => saved(&["tenloom"])?,
        "stablehlo" => saved(&["mlir"])?,
        "file" => saved(&["npy", "npz", "safetensors"])?,
        _ => (0..8).map(|step| (0..=255).map(|i: u8| i.wrapping_mul(step) % 5).collect()).collect(),
    })
}

/// StableHLO's own tests where they are at hand, and the same as program text.
pub(crate) fn outside(target: &str) -> Outcome<Seeds> {
    let mut seeds = Seeds::new();
    let folders = ["interpret", "testdata"].map(|name| format!("../shared/data/stablehlo/{name}"));
    for file in folders.iter().flat_map(|folder| files_in(folder)) {
        for part in fs::read_to_string(file)?.split("// -----").filter(|it| it.len() <= LONGEST) {
            if target == "stablehlo" {
                seeds.push(part.into());
            } else if let ("program", Ok(module)) = (target, Module::parse(part)) {
                for program in module.entry_points().iter().flat_map(|name| module.import(name)) {
                    seeds.push(program.to_text()?.into());
                }
            }
        }
    }
    seeds.retain(|seed| seed.len() <= LONGEST);
    Ok(seeds)
}

fn files_in(folder: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder);
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files = Vec::from_iter(entries.map(|entry| entry.path()));
    files.sort();
    files
}
