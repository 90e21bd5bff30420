//! The ops that run outside any schedule.

use tenloom_ops::Op;
use tenloom_program::Provenance;
use tenloom_runtime::{Error, Memory, Result, Tensors};
use tenloom_tensor::{Scalar, Tensor, View, ViewMut};

use crate::Outcome;

pub(crate) fn runs(op: &Op) -> bool {
    matches!(op, Op::Truncate { .. } | Op::Check { .. } | Op::Extension(_))
}

pub(crate) fn run(
    op: &Op,
    operands: &[&Tensor],
    provenance: &Provenance,
    memory: &Memory,
) -> Result<Tensors> {
    match op {
        Op::Truncate { axes } => {
            let Scalar::Int(wanted) = scalar(operands[axes.len()])? else {
                return Err(crate::unsupported(op));
            };
            let cuts = || operands.iter().zip(axes);
            let length =
                cuts().map(|(x, &axis)| x.shape()[axis] as i128).fold(wanted, i128::min).max(0)
                    as isize;
            cuts().map(|(&x, &axis)| Ok(x.clone().slice_axis(axis, ..length)?)).collect()
        }
        Op::Check { .. } if all_true(operands[0])? => Ok(Tensors::new()),
        Op::Check { message } => {
            let shown = operands[1..].iter().map(|x| scalar(x)).collect::<Result<Vec<_>>>()?;
            Err(Error::failed_check(message, &shown, provenance))
        }
        Op::Extension(extension) => {
            let results = extension
                .evaluate(operands)
                .map_err(|source| Error::Extension { op: op.name().into(), source })?;
            let counted = |result: Tensor| {
                if operands.iter().any(|operand| result.is_view_of(operand)) {
                    Ok(result)
                } else {
                    memory.adopt(result)
                }
            };
            Ok(results.into_iter().map(counted).collect::<Result<_, _>>()?)
        }
        _ => Err(crate::unsupported(op)),
    }
}

/// A dynamic update of a slice, in a tensor that nothing shares.
pub(crate) fn update(mut window: ViewMut<'_>, update: &Tensor, starts: &[&Tensor]) -> Outcome<()> {
    for (axis, (start, &length)) in starts.iter().zip(update.shape()).enumerate() {
        if let Scalar::Int(start) = scalar(start)? {
            let start = start.clamp(0, (window.shape()[axis] - length) as i128) as isize;
            window = window.slice_axis(axis, start..start + length as isize)?;
        }
    }
    copy(update.view()?, window)
}

pub(crate) fn copy(from: View<'_>, mut to: ViewMut<'_>) -> Outcome<()> {
    Ok(tenloom_kernels::copy(from, &mut to)?)
}

pub(crate) fn all_true(mask: &Tensor) -> Result<bool> {
    let mask = mask.view()?.typed::<bool>()?;
    Ok(mask.as_slice().map_or_else(|| mask.iter().all(|x| x), |dense| !dense.contains(&false)))
}

fn scalar(x: &Tensor) -> Result<Scalar> {
    Ok(x.view()?.scalar(&[])?)
}
