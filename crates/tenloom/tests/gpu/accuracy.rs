//! The shaders' own elementary functions, over the whole range of each float.

use tenloom::ops::{BinaryOp, Op, UnaryOp};
use tenloom::{Array, DType, Runtime, Tensor};
use tenloom_reference::ReferenceBackend;

use crate::adapter::gpu_with;
use crate::compare::compare;
use crate::draw::Draw;
use crate::extremes::{SPECIAL, run, tensor};

/// Each op, and the most error that it may have, in units of the precision. The reference itself has up to 1 in `f64`.
fn bounds(dtype: DType) -> Vec<(Op, f64)> {
    use BinaryOp::{Atan2, Div, Pow, Rem};
    use UnaryOp::{Cbrt, Cos, Erf, Exp, Expm1, Log, Log1p, Logistic, Rsqrt, Sin, Sqrt, Tan, Tanh};
    let unary = [Exp, Expm1, Log, Log1p, Sin, Cos, Cbrt, Erf, Tan, Logistic, Sqrt, Rsqrt];
    let most = unary.map(Op::Unary).into_iter().chain([Div, Pow, Atan2].map(Op::Binary));
    let tanh = if dtype == DType::F64 { 2.5 } else { 1.5 };
    most.map(|op| (op, 1.5)).chain([(Op::Unary(Tanh), tanh), (Op::Binary(Rem), 0.0)]).collect()
}

/// Moderate numbers, those of any size, those near 1 and near multiples of π/2, and every pair of special ones.
fn samples(dtype: DType) -> [Tensor; 2] {
    let (mut draw, exponents) =
        (Draw::new(1, dtype, 1), if dtype == DType::F32 { 120 } else { 1000 });
    let mut sample = || {
        let unit =
            draw.pick(&[1.0, -1.0]) * (1.0 + draw.below(1 << 52) as f64 / (1_u64 << 52) as f64);
        match draw.below(8) {
            0 | 1 => unit * 2_f64.powi(draw.between(-exponents, exponents) as i32),
            2 => 1.0 + unit * 2_f64.powi(draw.between(-20, -2) as i32),
            3 => (draw.below(1 << 22) >> draw.below(22)) as f64 * std::f64::consts::FRAC_PI_2,
            _ => unit * 2_f64.powi(draw.between(-6, 6) as i32),
        }
    };
    let special = SPECIAL.into_iter().flat_map(|x| SPECIAL.map(|y| (x, y)));
    let random = (0..20_000).map(|_| (sample(), sample()));
    let (x, y): (Vec<_>, Vec<_>) = special.chain(random).unzip();
    [x, y].map(|values| tensor(dtype, values))
}

#[test]
fn real_functions_are_accurate_to_their_last_digits() {
    for dtype in [DType::F32, DType::F64] {
        let Some(gpu) = gpu_with(&[dtype]) else { return };
        let operands = samples(dtype);
        for (op, ulps) in bounds(dtype) {
            let [found, expected] =
                [&gpu, &Runtime::new(ReferenceBackend)].map(|runtime| run(runtime, &op, &operands));
            compare(&found, &expected, ulps)
                .unwrap_or_else(|error| panic!("{dtype} {}: {error}", op.name()));
        }
    }
}

/// A device's own division and root may be coarse, so those of `f64` are refined. Those of `f32` stay within WGSL's bounds.
#[test]
fn quotients_and_roots_are_right_to_the_ends_of_the_range() {
    for (dtype, top, ulps) in [(DType::F32, 127, 2.5), (DType::F64, 1023, 0.0)] {
        let Some(gpu) = gpu_with(&[dtype]) else { return };
        let ends = [1 - top, 2 - top, -1, 0, top - 1, top].map(|n| 2_f64.powi(n));
        let ends = Vec::from_iter(ends.iter().flat_map(|end| [1.0, 1.25, -1.9].map(|x| x * end)));
        let pairs = ends.iter().flat_map(|&x| ends.iter().map(move |&y| (x, y)));
        // A device may flush a subnormal `f32` to zero.
        let (x, y): (Vec<_>, Vec<_>) = pairs
            .filter(|(x, y)| dtype == DType::F64 || (x / y).abs() >= 2_f64.powi(1 - top))
            .unzip();
        let mut cases = vec![[x, y].map(|values| tensor(dtype, values))];
        cases.extend((dtype == DType::F64).then(|| samples(dtype)));
        for (operands, op) in cases
            .iter()
            .flat_map(|it| [(it, Op::Binary(BinaryOp::Div)), (it, Op::Unary(UnaryOp::Sqrt))])
        {
            let [found, expected] =
                [&gpu, &Runtime::new(ReferenceBackend)].map(|runtime| run(runtime, &op, operands));
            compare(&found, &expected, ulps)
                .unwrap_or_else(|error| panic!("{dtype} {}: {error}", op.name()));
        }
    }
}

/// No `f64` is nearer to a multiple of π/2. The cosine is from mpmath, with 2000 bits.
#[test]
fn the_hardest_angle_is_reduced_exactly() -> tenloom::Result<()> {
    let Some(gpu) = gpu_with(&[DType::F64]) else { return Ok(()) };
    let angle = Array::scalar(6381956970095103.0 * 2_f64.powi(797))?.to(&gpu.device())?;
    assert_eq!(angle.cos()?.item::<f64>()?, -4.687165924254628e-19);
    Ok(())
}
