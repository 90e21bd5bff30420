//! What cargo knows of the project's packages.

use std::path::PathBuf;

use serde_json::Value;

use crate::Result;
use crate::process::{cargo, output};

pub(crate) struct Workspace {
    pub packages: Vec<Package>,
    pub target: PathBuf,
}

pub(crate) struct Package {
    pub name: String,
    pub is_published: bool,
    pub has_library: bool,
    /// The names of its dependencies, without the dev-dependencies.
    pub dependencies: Vec<String>,
}

impl Workspace {
    pub(crate) fn read() -> Result<Self> {
        let metadata: Value =
            serde_json::from_str(&output(&mut cargo("metadata --no-deps --format-version 1"))?)?;
        let target = metadata["target_directory"].as_str().ok_or("cargo names no target folder")?;
        let packages = items(&metadata["packages"]).map(Package::of).collect();
        Ok(Self { packages, target: target.into() })
    }

    pub(crate) fn published(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.is_published)
    }
}

impl Package {
    fn of(metadata: &Value) -> Self {
        let name = |package: &Value| package["name"].as_str().unwrap_or_default().to_owned();
        let needed = items(&metadata["dependencies"]).filter(|other| other["kind"] != "dev");
        Self {
            name: name(metadata),
            is_published: metadata["publish"].is_null(),
            has_library: items(&metadata["targets"]).any(|target| target["kind"][0] == "lib"),
            dependencies: needed.map(name).collect(),
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
