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
    let mut command = cargo(
        "rustc --locked --quiet --release --package tenloom-kernels --lib -- -C codegen-units=1 --emit",
    );
    process::run(command.arg(format!("asm={}", file.display())))?;
    let text = std::fs::read_to_string(&file)?;

    for &(set, register, whole_tile) in SETS {
        let name = format!("{}{set}8multiply", set.len());
        let kernels = functions(&text).into_iter().filter(|lines| lines[0].contains(&name));
        let mut count = 0;
        for lines in kernels {
            let loops = multiplying_loops(&lines);
            for body in &loops {
                let fault = body[..body.len() - 1].iter().find(|line| {
                    let spills = line.contains("sp")
                        && (line.contains("mm") || line.contains(" q") || line.contains("\tq"));
                    is_branch(line) || spills || is_multiply_add(line) && !line.contains(register)
                });
                if let Some(line) = fault {
                    return Err(format!(
                        "an inner loop of the {set} microkernel has `{line}`; see {}",
                        file.display()
                    )
                    .into());
                }
            }
            // One for packed panels, and one for factors in place.
            let whole = loops.iter().filter(|body| {
                body.iter().filter(|line| is_multiply_add(line)).count() >= whole_tile
            });
            if whole.count() < 2 {
                return Err(format!(
                    "the {set} microkernel lacks a loop of {whole_tile} vector multiply-adds"
                )
                .into());
            }
            // An index that lives on the stack, say, would make it longer.
            let has_tight_loop = loops.iter().any(|body| {
                let count = body.iter().filter(|line| is_multiply_add(line)).count();
                count > whole_tile && 10 * body.len() <= 23 * count
            });
            if !has_tight_loop {
                return Err(format!(
                    "the {set} microkernel's unrolled loop is missing or has too many instructions"
                )
                .into());
            }
            count += 1;
        }
        if count != DTYPES {
            return Err(
                format!("{} has {count} {set} microkernels, not {DTYPES}", file.display()).into()
            );
        }
    }
    Ok(())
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
        let length = lines[start..]
            .iter()
            .position(|line| is_branch(line) && line.split_whitespace().last() == Some(label))?;
        Some(start..start + length + 1)
            .filter(|span| lines[span.clone()].iter().any(|line| is_multiply_add(line)))
    });
    let spans: Vec<_> = spans.collect();
    // Blocks are not laid out in the order that they run, so a span counts only if no shorter one meets it.
    let is_innermost = |span: &&Range<usize>| {
        !spans.iter().any(|other| {
            other.len() < span.len() && other.start < span.end && span.start < other.end
        })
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
