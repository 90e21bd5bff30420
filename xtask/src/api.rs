//! The snapshot of each published crate's public API, which makes every change to it show in review.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::Result;
use crate::process::{self, cargo, root};
use crate::workspace::Workspace;

/// Rustdoc gives JSON only with `RUSTC_BOOTSTRAP` set, and build scripts that see that run again. So cargo is told
/// that this program is rustdoc, and this variable tells it to act so.
pub(crate) const AS_RUSTDOC: &str = "XTASK_AS_RUSTDOC";

/// Documents every library. With an example among the targets, cargo gives the dependencies the features that they
/// had under clippy, and does not check them again. The command has no docs, since the library has its name.
pub(crate) const DOC: &str =
    "doc --locked --quiet --no-deps --workspace --exclude tenloom-cli --lib --example colourings";

/// Traits that follow from others, or that no program can name.
const UNLISTED_TRAITS: [&str; 6] =
    ["Freeze", "RefUnwindSafe", "StructuralPartialEq", "Unpin", "UnsafeUnpin", "UnwindSafe"];

pub(crate) fn rustdoc(arguments: impl Iterator<Item = OsString>) -> Result {
    let mut command = Command::new("rustdoc");
    command.env("RUSTC_BOOTSTRAP", "1").args(arguments).args(["-Zunstable-options", "-wjson"]);
    if command.status()?.success() { Ok(()) } else { Err("rustdoc failed".into()) }
}

/// The form of rustdoc's JSON changes with its version.
pub(crate) fn can_list() -> Result<bool> {
    let version = process::output(Command::new("rustdoc").arg("--version"))?;
    Ok(version.starts_with(concat!("rustdoc ", env!("CARGO_PKG_RUST_VERSION"), ".")))
}

pub(crate) fn write() -> Result {
    snapshots()?.into_iter().try_for_each(|(file, text)| Ok(fs::write(file, text)?))
}

pub(crate) fn check() -> Result {
    let mut changes = Vec::new();
    for (file, text) in snapshots()? {
        let saved = fs::read_to_string(&file).unwrap_or_default();
        let [old, new] = [&saved, &text].map(|text| BTreeSet::from_iter(text.lines()));
        changes.extend(old.difference(&new).map(|line| format!("- {line}\n")));
        changes.extend(new.difference(&old).map(|line| format!("+ {line}\n")));
    }
    if changes.is_empty() {
        return Ok(());
    }
    let advice =
        "Programs that follow the user docs must keep working. If they do, run `cargo xtask api`.";
    Err(format!("the public API has changed:\n{}{advice}", changes.concat()).into())
}

/// The file of each crate, and what it should hold.
fn snapshots() -> Result<Vec<(PathBuf, String)>> {
    let workspace = Workspace::read()?;
    let libraries = Vec::from_iter(workspace.published().filter(|package| package.has_library));
    let mut command = cargo(&format!("{DOC} --all-features"));
    // The flag tells these builds from those of the HTML.
    command.env("RUSTDOCFLAGS", "--cap-lints allow");
    process::run(command.env("RUSTDOC", std::env::current_exe()?).env(AS_RUSTDOC, "1"))?;
    let snapshot = |name: &str| {
        let library = name.replace('-', "_");
        let json = workspace.target.join(format!("doc/{library}.json"));
        Ok((root().join(format!("xtask/api/{name}.txt")), listing(&json, &library)?))
    };
    libraries.iter().map(|package| snapshot(&package.name)).collect()
}

/// A line for each item. The traits of a type share one, and their methods go without saying.
fn listing(json: &Path, library: &str) -> Result<String> {
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let index = serde_json::from_slice::<Value>(&fs::read(json)?)?["index"].take();
    let (mut lines, mut trait_impl) = (Vec::<String>::new(), None);
    for item in api.items() {
        let mut line = with_short_paths(&with_item_bounds(item.to_string()), library);
        if index[item.id().0.to_string()]["inner"]["function"]["has_body"] == false {
            line += " // required";
        }
        let Some((head, subject)) = line.split_once(" for ").filter(|_| line.starts_with("impl"))
        else {
            let is_of_trait = trait_impl.is_some() && item.parent_id() == trait_impl;
            let is_implied =
                line.starts_with("impl ") || is_of_trait && !line.starts_with("pub type");
            lines.extend((!is_implied).then_some(line));
            continue;
        };
        trait_impl = Some(item.id());
        if UNLISTED_TRAITS.iter().any(|name| head.ends_with(name)) {
            continue;
        }
        let (start, name) = head.rsplit_once(' ').unwrap_or_default();
        let end = format!(" for {subject}");
        match lines.last_mut().filter(|last| last.starts_with(start) && last.ends_with(&end)) {
            Some(last) => last.insert_str(last.len() - end.len(), &format!(" + {name}")),
            None => lines.push(line),
        }
    }
    Ok(lines.join("\n") + "\n")
}

/// `public-api` leaves out the colon of `Item: Trait`.
fn with_item_bounds(line: String) -> String {
    line.replace("<Itemcore::", "<Item: core::").replace("<Itemalloc::", "<Item: alloc::")
}

/// Another crate's modules are its own affair, and may be private.
fn with_short_paths(line: &str, library: &str) -> String {
    let is_in_path = |letter: char| letter.is_alphanumeric() || "_:".contains(letter);
    let shorten = |piece: &str| {
        let Some((root, rest)) = piece.split_once("::") else { return piece.to_owned() };
        let mut name = rest;
        while name.starts_with(char::is_lowercase)
            && let Some((_, after)) = name.split_once("::")
        {
            name = after;
        }
        match root {
            _ if root == library => rest.to_owned(),
            "alloc" | "core" | "std" => name.to_owned(),
            _ => format!("{root}::{name}"),
        }
    };
    line.split_inclusive(|letter| !is_in_path(letter)).map(shorten).collect()
}
