//! Under `cargo fuzz`, this runs the target that `TENLOOM_FUZZ_TARGET` names. Otherwise it writes the targets' first
//! inputs into the folder that it is given. `cargo xtask fuzz` does both.

#![cfg_attr(fuzzing, no_main)]

mod draw;
#[cfg(fuzzing)]
mod entry;
mod files;
mod layouts;
mod networks;
mod plans;
mod programs;
#[cfg(any(fuzzing, test))]
mod rewording;
mod schedules;
#[cfg(not(fuzzing))]
mod seeds;

/// A target may refuse its input. It has found something if it panics, hangs or touches memory that is not its own.
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Target = fn(&[u8]) -> Outcome;

const TARGETS: [(&str, Target); 8] = [
    ("subscripts", networks::subscripts),
    ("network", networks::json),
    ("program", programs::text),
    ("stablehlo", programs::stablehlo),
    ("file", files::arrays),
    ("layout", layouts::views),
    ("plan", plans::any_form),
    ("schedule", schedules::steps),
];

#[cfg(not(fuzzing))]
fn main() -> Outcome {
    let corpus = std::path::PathBuf::from(std::env::args_os().nth(1).ok_or("name a folder")?);
    for (name, _) in TARGETS {
        let folder = corpus.join(name);
        std::fs::create_dir_all(&folder)?;
        for (number, seed) in seeds::own(name)?.iter().chain(&seeds::outside(name)?).enumerate() {
            std::fs::write(folder.join(format!("seed-{number}")), seed)?;
        }
    }
    Ok(())
}

/// A target that refused everything would test little.
#[test]
fn each_target_takes_a_seed_to_its_end() -> Outcome {
    for (name, target) in TARGETS {
        let accepted = seeds::own(name)?.iter().filter(|seed| target(seed).is_ok()).count();
        assert!(accepted > 0, "{name}");
    }
    Ok(())
}
