//! Which crate may use which.

use crate::Result;
use crate::workspace::{Package, Workspace};

/// Each crate with those directly below it, less `tenloom-`. It may also use whatever they may.
const LAYERS: [(&str, &[&str]); 22] = [
    ("tensor", &[]),
    ("einsum", &[]),
    ("io", &["tensor"]),
    ("ops", &["tensor", "einsum"]),
    ("schedule", &["ops"]),
    ("linalg-kernels", &["ops"]),
    ("kernels", &["schedule", "linalg-kernels"]),
    ("program", &["ops"]),
    ("transform", &["program"]),
    ("stablehlo", &["program"]),
    ("runtime", &["transform", "schedule"]),
    ("cpu", &["runtime", "kernels"]),
    ("gpu", &["runtime"]),
    ("cuda", &["runtime"]),
    ("reference", &["runtime"]),
    ("array", &["cpu"]),
    ("linalg", &["array"]),
    ("solve", &["linalg"]),
    ("symmetric", &["linalg"]),
    ("tenloom", &["solve", "symmetric", "io", "stablehlo", "gpu", "cuda"]),
    ("cli", &["tenloom"]),
    ("python", &["tenloom"]),
];

/// These stand above all layers, and no layer uses them.
const TOOLS: [&str; 4] = ["benches", "cuda-emulator", "fuzz", "xtask"];

pub(crate) fn check() -> Result {
    Workspace::read()?.packages.iter().try_for_each(check_package)
}

fn check_package(package: &Package) -> Result {
    let (name, layer) = (&package.name, short(&package.name));
    if TOOLS.contains(&layer) {
        return Ok(());
    }
    below(layer).ok_or_else(|| format!("{name} has no place in xtask/src/layers.rs"))?;
    let mut own = package.dependencies.iter().filter(|other| other.starts_with("tenloom"));
    match own.find(|other| !may_use(layer, short(other))) {
        Some(other) => Err(format!("{name} may not use {other}; see docs/architecture.md").into()),
        None => Ok(()),
    }
}

fn short(name: &str) -> &str {
    name.strip_prefix("tenloom-").unwrap_or(name)
}

fn below(layer: &str) -> Option<&'static [&'static str]> {
    LAYERS.iter().find(|(name, _)| *name == layer).map(|(_, below)| *below)
}

fn may_use(layer: &str, other: &str) -> bool {
    below(layer).unwrap_or_default().iter().any(|&next| next == other || may_use(next, other))
}

#[test]
fn a_crate_reaches_down_but_not_up_or_across() {
    let verdict = |name: &str, dependency: &str| {
        let dependencies = vec!["rayon".into(), dependency.into()];
        let package =
            Package { name: name.into(), is_published: true, has_library: true, dependencies };
        check_package(&package).map_err(|error| error.to_string())
    };
    assert_eq!(verdict("tenloom-array", "tenloom-tensor"), Ok(()));
    for (name, dependency) in [("gpu", "kernels"), ("tensor", "ops"), ("array", "reference")] {
        let error = verdict(&format!("tenloom-{name}"), &format!("tenloom-{dependency}"));
        assert!(error.unwrap_err().contains(&format!("may not use tenloom-{dependency}")));
    }
    assert!(verdict("tenloom-new", "tenloom-tensor").unwrap_err().contains("has no place"));
}
