//! Checking what the compiler made of the microkernels.

use std::ops::Range;

use crate::Result;
use crate::process::{self, cargo};
use crate::workspace::Workspace;

/// An instruction set's module, its registers' mark, and the multiply-adds in one step of a whole tile.
const SETS: &[(&str, &str, usize)] = if cfg!(target_arch = "x86_64") {
    &[("avx2", "%ymm", 12), ("avx512", "%zmm", 24)]
} else if cfg!(target_arch = "aarch64") {
    &[("neon", "v", 24)]
} else {
    &[]
};
/// `f32`, `f64` and the two complex types.
const DTYPES: usize = 4;

/// Every innermost loop that multiplies must do so in whole vectors, keep them in registers, and have
/// no call and no other branch, such as a bounds check.
pub(crate) fn check() -> Result {
    let file = Workspace::read()?.target.join("kernels.s");
    // The microkernels call nothing in other crates, so those need no optimising.
    let mut command = cargo(
        "rustc --locked --quiet --release --config profile.release.opt-level=0 \
         --config profile.release.package.tenloom-kernels.opt-level=3 \
         --package tenloom-kernels --lib -- -C codegen-units=1 --emit",
    );
    process::run(command.arg(format!("asm={}", file.display())))?;
    let text = std::fs::read_to_string(&file)?;

    let (all, shown) = (functions(&text), file.display());
    for &(set, register, whole_tile) in SETS {
        let name = format!("{}{set}8multiply", set.len());
        let kernels = Vec::from_iter(all.iter().filter(|lines| lines[0].contains(&name)));
        for lines in &kernels {
            let loops = multiplying_loops(lines);
            let mut instructions = loops.iter().flat_map(|body| &body[..body.len() - 1]);
            if let Some(line) = instructions.find(|line| is_fault(line, register)) {
                let why = format!("an inner loop of the {set} microkernel has `{line}`");
                return Err(format!("{why}; see {shown}").into());
            }
            // One for packed panels, and one for factors in place.
            if loops.iter().filter(|body| multiply_adds(body) >= whole_tile).count() < 2 {
                let why = format!("lacks a loop of {whole_tile} vector multiply-adds");
                return Err(format!("the {set} microkernel {why}").into());
            }
            // An index that lives on the stack, say, would make it longer.
            let is_tight = |body: &&[&str]| {
                multiply_adds(body) > whole_tile && 10 * body.len() <= 23 * multiply_adds(body)
            };
            if !loops.iter().any(is_tight) {
                let why = "unrolled loop is missing or has too many instructions";
                return Err(format!("the {set} microkernel's {why}").into());
            }
        }
        let count = kernels.len();
        if count != DTYPES {
            return Err(format!("{shown} has {count} {set} microkernels, not {DTYPES}").into());
        }
    }
    Ok(())
}

/// Whether an instruction branches, spills a vector, or multiplies in another kind of register.
fn is_fault(line: &str, register: &str) -> bool {
    let spills = line.contains("sp") && ["mm", " q", "\tq"].iter().any(|mark| line.contains(mark));
    is_branch(line) || spills || is_multiply_add(line) && !line.contains(register)
}

fn multiply_adds(lines: &[&str]) -> usize {
    lines.iter().filter(|line| is_multiply_add(line)).count()
}

/// Each function's label, and then its local labels and instructions.
fn functions(text: &str) -> Vec<Vec<&str>> {
    let mut functions: Vec<Vec<&str>> = Vec::new();
    for line in text.lines().map(str::trim) {
        match (line.ends_with(':'), line.starts_with('_'), functions.last_mut()) {
            (true, true, _) => functions.push(vec![line]),
            (is_label, _, Some(function)) if is_label || line.starts_with(char::is_alphabetic) => {
                function.push(line)
            }
            _ => {}
        }
    }
    functions
}

/// The stretches from a label to the first branch back to it, that have multiply-adds and no other loop
/// with any.
fn multiplying_loops<'a>(lines: &'a [&'a str]) -> Vec<&'a [&'a str]> {
    let spans = lines.iter().enumerate().filter_map(|(start, line)| {
        let label = line.strip_suffix(':')?;
        let jumps_back = |it: &&str| is_branch(it) && it.split_whitespace().last() == Some(label);
        let length = lines[start..].iter().position(jumps_back)?;
        Some(start..start + length + 1).filter(|span| multiply_adds(&lines[span.clone()]) > 0)
    });
    let spans: Vec<_> = spans.collect();
    // Blocks are not laid out in the order that they run, so a span counts only if no shorter one meets it.
    let is_innermost = |span: &&Range<usize>| {
        let meets = |other: &Range<usize>| other.start < span.end && span.start < other.end;
        !spans.iter().any(|other| other.len() < span.len() && meets(other))
    };
    spans.iter().filter(is_innermost).map(|span| &lines[span.clone()]).collect()
}

fn mnemonic(line: &str) -> &str {
    line.split_whitespace().next().unwrap_or_default()
}

fn is_branch(line: &str) -> bool {
    let name = mnemonic(line);
    ["j", "call", "b.", "cb", "tb"].iter().any(|start| name.starts_with(start))
        || ["b", "bl", "blr", "br"].contains(&name)
}

/// Scalar ones too, so that they are caught.
fn is_multiply_add(line: &str) -> bool {
    ["vfmadd", "fmla", "fmadd"].iter().any(|start| mnemonic(line).starts_with(start))
        && !mnemonic(line).starts_with("vfmaddsub")
}
