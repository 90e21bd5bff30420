//! The ops that run outside any schedule.

use tenloom_ops::Op;
use tenloom_program::{Provenance, Sizes};
use tenloom_runtime::{Error, Memory, Result, Tensors, result_types};
use tenloom_tensor::{Layout, Scalar, Tensor, View, ViewMut};

use crate::Outcome;

pub(crate) fn runs(op: &Op) -> bool {
    matches!(op, Op::Truncate { .. } | Op::Check { .. } | Op::Extension(_)) || op.is_linalg()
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
        _ if op.is_linalg() => {
            let mut results = Tensors::new();
            for of in result_types(op, operands)? {
                let layout = Layout::row_major(&Sizes::default().shape(&of)?)?;
                results.push(memory.allocate(of.dtype(), &layout)?);
            }
            let x = operands.iter().map(|x| x.view()).collect::<Result<Vec<_>, _>>()?;
            let mut y = results.iter_mut().map(Tensor::view_mut).collect::<Result<Vec<_>, _>>()?;
            tenloom_kernels::evaluate_linalg(op, &x, &mut y)
                .map_err(|source| Error::Extension { op: op.name().into(), source })?;
            Ok(results)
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
