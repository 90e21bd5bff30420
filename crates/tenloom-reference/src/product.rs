//! A product that overflows or underflows only if its exact value does.

use tenloom_ops::BinaryOp;
use tenloom_tensor::{Complex64, DType, Primitive, Scalar};

use crate::math;

/// Numbers between this and its reciprocal can be multiplied in `f64` without harm.
const LARGE: f64 = (1_u128 << 100) as f64;

pub(crate) fn product(dtype: DType, factors: Vec<Scalar>) -> Option<Scalar> {
    // The product is `total` times `LARGE` to this power.
    let mut power = 0_i64;
    let mut factors = factors.into_iter();
    let mut total = factors.next().unwrap_or(Scalar::Int(1).cast(dtype));
    for factor in factors {
        let [x, y] = [total, factor].map(|x| moderate(x, &mut power));
        total = math::binary(BinaryOp::Mul, dtype, x, y)?;
    }
    let step = if power > 0 { LARGE } else { 1.0 / LARGE };
    Some((0..power.abs()).fold(total, |total, _| times(total, step)))
}

/// Moves powers of [`LARGE`] from a finite float or complex number into `power`.
fn moderate(mut x: Scalar, power: &mut i64) -> Scalar {
    while !matches!(x, Scalar::Int(_) | Scalar::Bool(_))
        && let z = Complex64::from_scalar(x)
        && let size = z.re.abs().max(z.im.abs())
        && z.is_finite()
        && size != 0.0
        && !(1.0 / LARGE..=LARGE).contains(&size)
    {
        let (factor, step) = if size > 1.0 { (1.0 / LARGE, 1) } else { (LARGE, -1) };
        (x, *power) = (times(x, factor), *power + step);
    }
    x
}

fn times(x: Scalar, factor: f64) -> Scalar {
    match x {
        Scalar::Real(x) => Scalar::Real(x * factor),
        Scalar::Complex(z) => Scalar::Complex(z * factor),
        exact => exact,
    }
}
