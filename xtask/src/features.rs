//! Checking that the examples and the command reuse the library's build.

use std::collections::{BTreeMap, BTreeSet};

use crate::Result;
use crate::process::{cargo, output};

/// Cargo builds a crate again for each set of its features, and then every crate that depends on it.
pub(crate) fn check() -> Result {
    let library = features("--package tenloom --edges normal,build")?;
    for (what, selection) in [
        ("the examples", "--edges normal,build,dev"),
        ("the command", "--package tenloom-cli --edges normal,build"),
    ] {
        let other = features(selection)?;
        for (name, own) in &library {
            if let Some(theirs) = other.get(name).filter(|theirs| !own.is_subset(theirs)) {
                let difference = format!("{own:?} for the library, but {theirs:?} for {what}");
                return Err(format!("{name} is built twice: its features are {difference}").into());
            }
        }
    }
    Ok(())
}

/// The lists of features that each crate is built with. It can have one for the host and one for the target.
fn features(selection: &str) -> Result<BTreeMap<String, BTreeSet<String>>> {
    let tree = format!("tree --locked --prefix none --format {{p}}|{{f}} {selection}");
    let mut features = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, list) in output(&mut cargo(&tree))?.lines().filter_map(|line| line.split_once('|')) {
        features.entry(name.into()).or_default().insert(list.trim_end_matches(" (*)").into());
    }
    Ok(features)
}
