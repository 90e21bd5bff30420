//! The ops that read values to decide what to do, and so have no routine.

use tenloom_ops::Op;
use tenloom_program::Provenance;
use tenloom_runtime::{Error, Result};
use tenloom_tensor::{Scalar, Tensor};

pub(crate) fn runs(op: &Op) -> bool {
    matches!(op, Op::Truncate { .. } | Op::Check { .. } | Op::Extension(_))
}

pub(crate) fn run(op: &Op, operands: &[&Tensor], provenance: &Provenance) -> Result<Vec<Tensor>> {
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
        Op::Check { .. } if all_true(operands[0])? => Ok(Vec::new()),
        Op::Check { message } => {
            let shown = operands[1..].iter().map(|x| scalar(x)).collect::<Result<Vec<_>>>()?;
            Err(Error::failed_check(message, &shown, provenance))
        }
        Op::Extension(extension) => extension
            .evaluate(operands)
            .map_err(|source| Error::Extension { op: op.name().into(), source }),
        _ => Err(crate::unsupported(op)),
    }
}

pub(crate) fn all_true(mask: &Tensor) -> Result<bool> {
    let mask = mask.view()?.typed::<bool>()?;
    Ok(mask.as_slice().map_or_else(|| mask.iter().all(|x| x), |dense| !dense.contains(&false)))
}

fn scalar(x: &Tensor) -> Result<Scalar> {
    Ok(x.view()?.scalar(&[])?)
}
