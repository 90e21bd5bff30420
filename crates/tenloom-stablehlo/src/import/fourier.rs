//! Fourier transforms over the last axes, one axis at a time.

use tenloom_ops::linalg::{FourierOp, FourierScale};
use tenloom_ops::{Op, Term};

use super::{Terms, Use};
use crate::Problem;
use crate::error::ensure;

pub(super) fn apply<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let ([x], lengths) = (it.exactly()?, it.op.integers::<usize>("fft_length")?);
    ensure(
        (1..=x.rank()).contains(&lengths.len()),
        "there must be a length for each of some last axes",
    )?;
    let of = it.op.result_type()?;
    if of.shape().contains(&0.into()) || lengths.contains(&0) {
        return Ok(vec![x.zeros(of.shape()).convert(of.dtype())]);
    }
    let (first, last) = (x.rank() - lengths.len(), x.last_axis());
    let along = |x: Term<'r>, axis: usize, op: FourierOp| {
        let is_inverse = matches!(op, FourierOp::Inverse | FourierOp::ToReal);
        let scale = if is_inverse { FourierScale::OverLength } else { FourierScale::One };
        let op = Op::Fourier { op, length: lengths[axis - first].into(), scale };
        x.swapped(axis, last).apply(op, &[]).swapped(axis, last)
    };
    let others = |x: Term<'r>, op| (first..last).fold(x, |x, axis| along(x, axis, op));
    Ok(vec![match it.op.word("fft_type")? {
        "FFT" => others(along(x, last, FourierOp::Forward), FourierOp::Forward),
        "RFFT" => others(along(x, last, FourierOp::FromReal), FourierOp::Forward),
        "IFFT" => along(others(x, FourierOp::Inverse), last, FourierOp::Inverse),
        "IRFFT" => along(others(x, FourierOp::Inverse), last, FourierOp::ToReal),
        _ => {
            return Err(Problem::Attribute {
                name: "fft_type",
                needed: "FFT, IFFT, RFFT or IRFFT",
            }
            .into());
        }
    }])
}
