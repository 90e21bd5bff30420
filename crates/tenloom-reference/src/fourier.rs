//! The Fourier transforms, as their defining sums.

use std::f64::consts::FRAC_PI_2;

use tenloom_ops::Op;
use tenloom_ops::linalg::{FourierOp, FourierScale};
use tenloom_runtime::Result;
use tenloom_tensor::{Complex64, Primitive, Scalar, Tensor};

use crate::elements::{value, with};

/// One element of an [`Op::Fourier`] of `n` points.
pub(crate) fn fourier(op: &Op, x: &Tensor, at: &[usize]) -> Result<Scalar> {
    let (&Op::Fourier { op: transform, ref length, scale }, last) = (op, at.len() - 1) else {
        return Err(crate::unsupported(op));
    };
    let n = length.as_constant().ok_or_else(|| crate::unsupported(op))? as usize;
    let term = |j: usize| {
        // A real signal's negative frequencies are the conjugates of its positive ones.
        let is_mirrored = transform == FourierOp::ToReal && j > n / 2;
        let z =
            Complex64::from_scalar(value(x, &with(at, last, if is_mirrored { n - j } else { j }))?);
        // Whole quarter turns are exact.
        let quarters = 4 * j * at[last];
        let root = Complex64::I.powu((quarters / n % 4) as u32)
            * Complex64::cis(FRAC_PI_2 * (quarters % n) as f64 / n as f64);
        let is_forward = matches!(transform, FourierOp::Forward | FourierOp::FromReal);
        Ok(if is_mirrored { z.conj() } else { z } * if is_forward { root.conj() } else { root })
    };
    let divisor = match scale {
        FourierScale::One => 1.0,
        FourierScale::OverRoot => (n as f64).sqrt(),
        FourierScale::OverLength => n as f64,
    };
    Ok(Scalar::Complex((0..n).map(term).sum::<Result<Complex64>>()? / divisor))
}
