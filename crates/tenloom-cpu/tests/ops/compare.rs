//! Comparing results.

use tenloom_tensor::{Complex64, DType, Kind, Primitive, Tensor};

pub(crate) type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// With `ulps` of 0 the bits must agree, but for a NaN's. Otherwise the error is measured in units
/// of the expected value's precision, and for a complex value at least of 1's.
pub(crate) fn compare(found: &Tensor, expected: &Tensor, ulps: f64) -> Outcome<()> {
    let dtype = expected.dtype();
    if (found.dtype(), found.shape()) != (dtype, expected.shape()) {
        return Err(format!("gave {found:?}, not {expected:?}").into());
    }
    let (epsilon, smallest) = match dtype.real() {
        DType::F16 => (2_f64.powi(-10), 2_f64.powi(-14)),
        DType::BF16 => (2_f64.powi(-7), f32::MIN_POSITIVE.into()),
        DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    let (floor, mut index) =
        (if dtype.kind() == Kind::Complex { 1.0 } else { smallest }, vec![0; expected.rank()]);
    let (found, expected) = (found.view()?, expected.view()?);
    for position in 0..expected.layout().len() {
        index.iter_mut().zip(expected.shape()).rfold(position, |rest, (at, extent)| {
            *at = rest % extent;
            rest / extent
        });
        if found.element_bytes(&index)? == expected.element_bytes(&index)? {
            continue;
        }
        let [x, y] = [found.scalar(&index)?, expected.scalar(&index)?];
        let [a, b] = [x, y].map(Complex64::from_scalar);
        let is_close =
            ulps > 0.0 && b.is_finite() && (a - b).norm() <= ulps * epsilon * b.norm().max(floor);
        if !(matches!(dtype.kind(), Kind::Float | Kind::Complex)
            && (is_close || a.is_nan() && b.is_nan()))
        {
            return Err(format!("element {index:?} is {x:?}, not {y:?}").into());
        }
    }
    Ok(())
}
