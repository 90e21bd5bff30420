//! Functions of single values. `None` means that there is no such function for that kind of value.
//!
//! Complex functions are the textbook formulas, which hold for finite values away from overflow.

use std::cmp::Ordering;

use tenloom_ops::{BinaryOp, Comparison, UnaryOp};
use tenloom_tensor::Scalar::{self, Bool, Complex, Int, Real};
use tenloom_tensor::{Complex64, DType, Primitive};

pub(crate) fn unary(op: UnaryOp, x: Scalar) -> Option<Scalar> {
    /// The functions that are spelled alike for real and complex numbers.
    macro_rules! analytic {
        ($x:ident, $otherwise:expr) => {
            match op {
                UnaryOp::Neg => -$x,
                UnaryOp::Exp => $x.exp(),
                UnaryOp::Log => $x.ln(),
                UnaryOp::Sin => $x.sin(),
                UnaryOp::Cos => $x.cos(),
                UnaryOp::Tan => $x.tan(),
                UnaryOp::Tanh => $x.tanh(),
                UnaryOp::Logistic => 1.0 / (1.0 + (-$x).exp()),
                UnaryOp::Sqrt => $x.sqrt(),
                UnaryOp::Rsqrt => 1.0 / $x.sqrt(),
                UnaryOp::Cbrt => $x.cbrt(),
                _ => $otherwise,
            }
        };
    }
    Some(match (op, x) {
        (UnaryOp::Not, Bool(x)) => Bool(!x),
        (UnaryOp::Not, Int(x)) => Int(!x),
        (UnaryOp::Neg, Int(x)) => Int(-x),
        (UnaryOp::Abs, Int(x)) => Int(x.abs()),
        (UnaryOp::Sign, Int(x)) => Int(x.signum()),
        (UnaryOp::IsFinite, Real(x)) => Bool(x.is_finite()),
        (UnaryOp::IsFinite, Complex(z)) => Bool(z.is_finite()),
        (UnaryOp::Abs, Complex(z)) => Real(z.norm()),
        (UnaryOp::Real, Complex(z)) => Real(z.re),
        (UnaryOp::Imag, Complex(z)) => Real(z.im),
        (_, Real(x)) => Real(analytic!(
            x,
            match op {
                UnaryOp::Abs => x.abs(),
                UnaryOp::Sign if x == 0.0 => x,
                UnaryOp::Sign => x.signum(),
                UnaryOp::Expm1 => x.exp_m1(),
                UnaryOp::Log1p => x.ln_1p(),
                UnaryOp::Erf => erf(x),
                UnaryOp::Floor => x.floor(),
                UnaryOp::Ceil => x.ceil(),
                UnaryOp::RoundTiesEven => x.round_ties_even(),
                UnaryOp::RoundTiesAway => x.round(),
                _ => return None,
            }
        )),
        (_, Complex(z)) => Complex(analytic!(
            z,
            match op {
                UnaryOp::Sign if z.norm() == 0.0 => z,
                UnaryOp::Sign => z / z.norm(),
                UnaryOp::Conj => z.conj(),
                UnaryOp::Expm1 => z.exp() - 1.0,
                UnaryOp::Log1p if z.norm() < 0.5 =>
                    Complex64::new((2.0 * z.re + z.norm_sqr()).ln_1p() / 2.0, (z + 1.0).arg()),
                UnaryOp::Log1p => (z + 1.0).ln(),
                _ => return None,
            }
        )),
        _ => return None,
    })
}

/// The Taylor series near 0, and Laplace's continued fraction for `1 - erf(x)` further out.
fn erf(x: f64) -> f64 {
    use std::f64::consts::FRAC_2_SQRT_PI;
    if x.abs() < 1.0 {
        let tail = |rest, n: f64| 1.0 / (2.0 * n + 1.0) - x * x / (n + 1.0) * rest;
        return FRAC_2_SQRT_PI * x * (0..30).rev().map(f64::from).fold(0.0, tail);
    }
    let fraction = (1..400).rev().fold(1.0, |rest, n| x.abs() + f64::from(n) / 2.0 / rest);
    (1.0 - FRAC_2_SQRT_PI / 2.0 * (-x * x).exp() / fraction).copysign(x)
}

/// `dtype` gives the width of integers.
pub(crate) fn binary(op: BinaryOp, dtype: DType, x: Scalar, y: Scalar) -> Option<Scalar> {
    Some(match (op, x, y) {
        (BinaryOp::Maximum | BinaryOp::Minimum, ..) => {
            let zeros = || match (x, y) {
                (Real(x), Real(y)) => x.total_cmp(&y),
                _ => Ordering::Equal,
            };
            let losing = if op == BinaryOp::Maximum { Ordering::Less } else { Ordering::Greater };
            if !is_nan(x) && (is_nan(y) || order(x, y)?.then_with(zeros) == losing) { y } else { x }
        }
        (BinaryOp::AbsorbingMul | BinaryOp::LeftAbsorbingMul, ..) => {
            let zero = Int(0).cast(dtype);
            let is_zero = |x| compare(Comparison::Equal, x, zero);
            let absorbs = is_zero(x)? || op == BinaryOp::AbsorbingMul && is_zero(y)?;
            if absorbs { zero } else { binary(BinaryOp::Mul, dtype, x, y)? }
        }
        (BinaryOp::Add | BinaryOp::Or, Bool(x), Bool(y)) => Bool(x | y),
        (BinaryOp::Mul | BinaryOp::And, Bool(x), Bool(y)) => Bool(x & y),
        (BinaryOp::Xor, Bool(x), Bool(y)) => Bool(x ^ y),
        (_, Int(x), Int(y)) => Int(integer(op, 8 * dtype.size() as u32, x, y)?).cast(dtype),
        (BinaryOp::Complex, Real(x), Real(y)) => Complex(Complex64::new(x, y)),
        (_, Real(x), Real(y)) => Real(match op {
            BinaryOp::Add => x + y,
            BinaryOp::Sub => x - y,
            BinaryOp::Mul => x * y,
            BinaryOp::Div => x / y,
            BinaryOp::Rem => x % y,
            BinaryOp::Pow => x.powf(y),
            BinaryOp::Atan2 => x.atan2(y),
            _ => return None,
        }),
        (_, Complex(x), Complex(y)) => Complex(match op {
            BinaryOp::Add => x + y,
            BinaryOp::Sub => x - y,
            BinaryOp::Mul => x * y,
            BinaryOp::Div => x / y,
            BinaryOp::Pow => x.powc(y),
            BinaryOp::Atan2 => {
                -Complex64::I * ((y + Complex64::I * x) / (x * x + y * y).sqrt()).ln()
            }
            _ => return None,
        }),
        _ => return None,
    })
}

fn integer(op: BinaryOp, bits: u32, x: i128, y: i128) -> Option<i128> {
    let shift = u32::try_from(y).map_or(bits, |shift| shift.min(bits));
    let top_aligned = x << (128 - bits);
    Some(match op {
        BinaryOp::Add => x + y,
        BinaryOp::Sub => x - y,
        BinaryOp::Mul => x.wrapping_mul(y),
        BinaryOp::Div => x.checked_div(y).unwrap_or(-1),
        BinaryOp::Rem => x.checked_rem(y).unwrap_or(x),
        BinaryOp::Pow if y < 0 && x.abs() != 1 => 0,
        BinaryOp::Pow => {
            let (high, low) = ((y.unsigned_abs() >> 32) as u32, y.unsigned_abs() as u32);
            let high_base = x.wrapping_pow(1 << 16).wrapping_pow(1 << 16);
            high_base.wrapping_pow(high).wrapping_mul(x.wrapping_pow(low))
        }
        BinaryOp::And => x & y,
        BinaryOp::Or => x | y,
        BinaryOp::Xor => x ^ y,
        BinaryOp::ShiftLeft => x << shift,
        BinaryOp::ShiftRightLogical => (top_aligned as u128 >> (128 - bits) >> shift) as i128,
        BinaryOp::ShiftRightArithmetic => top_aligned >> (128 - bits) >> shift,
        _ => return None,
    })
}

pub(crate) fn compare(op: Comparison, x: Scalar, y: Scalar) -> Option<bool> {
    let holds = match op {
        Comparison::NotEqual => return Some(order(x, y) != Some(Ordering::Equal)),
        Comparison::Equal => Ordering::is_eq,
        Comparison::Less => Ordering::is_lt,
        Comparison::LessEqual => Ordering::is_le,
        Comparison::Greater => Ordering::is_gt,
        Comparison::GreaterEqual => Ordering::is_ge,
        _ => return None,
    };
    Some(order(x, y).is_some_and(holds))
}

pub(crate) fn is_nan(x: Scalar) -> bool {
    Complex64::from_scalar(x).is_nan()
}

/// `None` if either is NaN.
pub(crate) fn order(x: Scalar, y: Scalar) -> Option<Ordering> {
    if let (Int(x), Int(y)) = (x, y) {
        return Some(x.cmp(&y));
    }
    let [x, y] = [x, y].map(Complex64::from_scalar);
    Some(x.re.partial_cmp(&y.re)?.then(x.im.partial_cmp(&y.im)?))
}

/// The order of sorting, in which NaN is largest.
pub(crate) fn total_order(x: Scalar, y: Scalar) -> Ordering {
    order(x, y).unwrap_or(is_nan(x).cmp(&is_nan(y)))
}
