//! The error bounds that the manual states, against the platform's `f64` functions.

use std::ops::Range;

use tenloom_kernels::apply_directly;
use tenloom_ops::{BinaryOp, Op, UnaryOp};
use tenloom_tensor::{Primitive, Scalar, Tensor};

/// The function, what it should give, where its operands are densely drawn from, and its bounds in
/// `f32` and in `f64`.
type Row = (Op, fn(f64, f64) -> f64, &'static [Range<f64>], [f64; 2]);

const ROWS: &[Row] = &[
    (Op::Unary(UnaryOp::Exp), |x, _| x.exp(), &[-110.0..110.0], [1.5, 1.0]),
    (Op::Unary(UnaryOp::Exp), |x, _| x.exp(), &[-750.0..750.0], [1.5, 1.0]),
    (Op::Unary(UnaryOp::Expm1), |x, _| x.exp_m1(), &[-3.0..3.0], [2.0, 2.0]),
    (Op::Unary(UnaryOp::Log), |x, _| x.ln(), &[0.0..3.0], [1.5, 1.0]),
    (Op::Unary(UnaryOp::Log1p), |x, _| x.ln_1p(), &[-1.0..3.0], [1.5, 2.0]),
    (Op::Unary(UnaryOp::Sin), |x, _| x.sin(), &[-10.0..10.0], [2.0, 2.0]),
    (Op::Unary(UnaryOp::Sin), |x, _| x.sin(), &[-2e5..2e5], [2.0, 2.0]),
    (Op::Unary(UnaryOp::Cos), |x, _| x.cos(), &[-10.0..10.0], [2.0, 2.0]),
    (Op::Unary(UnaryOp::Cos), |x, _| x.cos(), &[-2e9..2e9], [2.0, 2.0]),
    (Op::Unary(UnaryOp::Tan), |x, _| x.tan(), &[-10.0..10.0], [3.5, 3.5]),
    (Op::Unary(UnaryOp::Tan), |x, _| x.tan(), &[-2e5..2e5], [3.5, 3.5]),
    (Op::Unary(UnaryOp::Cbrt), |x, _| libm::cbrt(x), &[-10.0..10.0], [1.0, 1.0]),
    (Op::Binary(BinaryOp::Atan2), f64::atan2, &[-3.0..3.0, -3.0..3.0], [2.5, 2.5]),
    (Op::Unary(UnaryOp::Tanh), |x, _| x.tanh(), &[-3.0..3.0], [3.0, 4.0]),
    (Op::Unary(UnaryOp::Logistic), |x, _| logistic(x), &[-40.0..40.0], [3.0, 4.0]),
    (Op::Unary(UnaryOp::Erf), |x, _| libm::erf(x), &[-6.0..6.0], [1.5, 2.0]),
    (Op::Binary(BinaryOp::Pow), f64::powf, &[0.0..4.0, -60.0..60.0], [1.0, 1.0]),
    (Op::Binary(BinaryOp::Pow), f64::powf, &[0.99..1.01, -6e4..6e4], [1.0, 1.0]),
];

fn logistic(x: f64) -> f64 {
    if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 1.0 / (1.0 + (-x).exp()) }
}

const SPECIAL: [f64; 10] =
    [0.0, 1.0, 0.5, 2.0, 3.0, 1e-40, 5e-324, f64::MAX, f64::INFINITY, f64::NAN];

#[test]
fn vector_functions_keep_their_bounds() {
    let mut failures = Vec::new();
    for row @ &(ref function, .., [single, double]) in ROWS {
        let worst = [
            worst_error(row, |bits| f32::from_bits(bits as u32), f32::MIN_POSITIVE.into(), 24),
            worst_error(row, f64::from_bits, f64::MIN_POSITIVE, 53),
        ];
        if worst[0].0 > single || worst[1].0 > double {
            failures.push(format!("{function:?}: {worst:?}"));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

/// In units in the last place, with the operands. A third of them are any bits at all.
fn worst_error<T: Primitive + Into<f64>>(
    &(ref function, exact, ranges, _): &Row,
    from_bits: fn(u64) -> T,
    smallest_normal: f64,
    digits: i32,
) -> (f64, [f64; 2]) {
    let mut state = 1_u64;
    let mut bits = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        state ^ state >> 32
    };
    let round = |x: f64| T::from_scalar(Scalar::Real(x));
    let mut worst = (0.0, [0.0; 2]);
    for _ in 0..300 {
        let mut draw = |range: &Range<f64>| match (bits() % 30, bits()) {
            (0, bits) => round(SPECIAL[bits as usize / 2 % 10] * [1.0, -1.0][bits as usize % 2]),
            // `pow` may treat a signalling NaN differently, and widening one makes it quiet.
            (1..10, bits) if !f64::is_nan(from_bits(bits).into()) => from_bits(bits),
            (_, bits) => round(range.start + (range.end - range.start) * (bits as f64 / 2e19)),
        };
        let operands: Vec<Vec<T>> =
            ranges.iter().map(|range| (0..1001).map(|_| draw(range)).collect()).collect();
        let tensors = operands.iter().map(|x| Tensor::from_vec(&[x.len()], x.clone()).unwrap());
        let found = apply_directly(function, &Vec::from_iter(&Vec::from_iter(tensors))).unwrap();
        for (i, found) in found.to_vec::<T>().unwrap().into_iter().enumerate() {
            let at = [0, operands.len() - 1].map(|operand| operands[operand][i].into());
            let expected = exact(at[0], at[1]);
            let (found, rounded): (f64, f64) = (found.into(), round(expected).into());
            let binade = f64::from_bits(expected.abs().to_bits() >> 52 << 52).max(smallest_normal);
            let error = match (found - expected).abs() / binade * 2_f64.powi(digits - 1) {
                _ if found.is_nan() && expected.is_nan() => 0.0,
                _ if found.is_sign_negative() != expected.is_sign_negative() => f64::INFINITY,
                _ if found.is_infinite() && found == rounded => 0.0,
                error if error.is_nan() => f64::INFINITY,
                error => error,
            };
            worst = if error > worst.0 { (error, at) } else { worst };
        }
    }
    worst
}
