//! The files that are written from the code's own definitions.

use tenloom_ops::Op;

use crate::Result;
use crate::process::root;

const OPS_PAGE: &str = "docs/ops.md";

const OPS_INTRODUCTION: &str = "\
# Ops

<!-- `cargo xtask codegen` writes this page from the catalog in tenloom-ops. -->

These are the instructions of a [program](programs.md). They have the meaning that StableHLO gives
them, and never promote or broadcast; [`Array`](arrays.md) adds NumPy's conventions on top.

The CPU backend supports every op in every dtype listed, eagerly and in programs; those of
[linear algebra and FFT](linalg.md#ops) need the feature `linalg`. Most can be
[exported to StableHLO](stablehlo.md#export).
Masks are `bool` and indices are any integers, whatever the op's dtypes.

| op | dtypes | meaning |
| --- | --- | --- |
";

fn ops_page() -> String {
    let rows =
        Op::catalog().map(|op| format!("| `{}` | {} | {} |\n", op.name, op.accepts, op.summary));
    OPS_INTRODUCTION.to_owned() + &rows.collect::<String>()
}

pub(crate) fn write() -> Result {
    Ok(std::fs::write(root().join(OPS_PAGE), ops_page())?)
}

pub(crate) fn check() -> Result {
    if std::fs::read_to_string(root().join(OPS_PAGE)).ok() != Some(ops_page()) {
        return Err(format!("{OPS_PAGE} is stale; run `cargo xtask codegen`").into());
    }
    Ok(())
}
