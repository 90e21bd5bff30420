//! Sums that must keep their small terms and products that must keep their range, on any device.

use tenloom_array::{Array, Result, ScanOptions, grad, jit, s, scan_with};
use tenloom_ops::ScatterOp;
use tenloom_runtime::Device;
use tenloom_tensor::{Complex64, DType};

use crate::draw::Draw;

/// Eagerly and under `jit`, each element must be within a relative `tolerance` of the expected one.
#[track_caller]
pub(crate) fn gives(
    function: impl Fn(Array) -> Result<Array>,
    at: &Array,
    expected: &[f64],
    tolerance: f64,
) {
    for found in [function(at.clone()), jit(&function).call(at.clone())] {
        let found = Array::from(found.unwrap().to_tensor().unwrap());
        let found: Vec<Complex64> = found.astype(DType::Complex64).unwrap().to_vec().unwrap();
        assert_eq!(found.len(), expected.len());
        for (i, (&x, &y)) in found.iter().zip(expected).enumerate() {
            let is_close = y.is_finite() && (x - y).norm() <= tolerance * y.abs();
            assert!(x.re == y || is_close, "{}: element {i} is {x:e}, not {y:e}", at.dtype());
        }
    }
}

fn on(device: &Device, dtype: DType, values: &[f64]) -> Result<Array> {
    Array::from_vec([values.len()], values.into())?.astype(dtype)?.to(device)
}

/// The first element of `target`, after all the updates have gone to it.
pub(crate) fn into_first(op: ScatterOp, target: &Array, updates: &Array) -> Result<Array> {
    let first = Array::scalar(0_i64)?.broadcast_to(updates.dims())?;
    target.put(op, &first, updates, 0)?.slice(s![0])
}

#[test]
fn products_of_powers_of_two_are_exact_in_any_order() -> Result<()> {
    let Some(device) = crate::device() else { return Ok(()) };
    for (dtype, range) in [(DType::F32, 120), (DType::Complex32, 120), (DType::F64, 1000)] {
        // The exponents of the prefixes wander far beyond the range, and end at 3.
        let mut draw = Draw::new(7, dtype, 1);
        let mut exponents = Vec::from_iter((0..150).map(|_| draw.between(-range, range) as i32));
        exponents.extend(draw.order(150).into_iter().map(|i| -exponents[i]).collect::<Vec<_>>());
        exponents.push(3);
        let x = on(&device, dtype, &Vec::from_iter(exponents.iter().map(|&n| 2_f64.powi(n))))?;
        let prefixes = exponents.iter().scan(0, |sum, n| {
            *sum += n;
            let exact = 2_f64.powi(*sum / 2) * 2_f64.powi(*sum - *sum / 2);
            Some(if dtype == DType::F64 { exact } else { (exact as f32).into() })
        });
        let prefixes = Vec::from_iter(prefixes);
        let columns = |x: Array| x.expand_dims(1)?.multiply(on(&device, dtype, &[1.0; 9])?);

        gives(|x| x.cumprod(0), &x, &prefixes, 0.0);
        gives(|x| columns(x)?.cumprod(0)?.slice(s![.., 8]), &x, &prefixes, 0.0);
        gives(|x| x.prod(..), &x, &[8.0], 0.0);
        gives(|x| columns(x)?.prod(0), &x, &[8.0; 9], 0.0);
        gives(|x| columns(x)?.prod(..), &x, &[8_f64.powi(9)], 0.0);
        let target = on(&device, dtype, &[0.5, 1.0])?;
        gives(|x| into_first(ScatterOp::Mul, &target, &x), &x, &[4.0], 0.0);
    }
    Ok(())
}

#[test]
fn a_stretch_may_be_out_of_range_where_no_prefix_is() -> Result<()> {
    let Some(device) = crate::device() else { return Ok(()) };
    let f32s = |values: &[f64]| on(&device, DType::F32, values);
    gives(
        |x| x.cumprod(0),
        &f32s(&[1e-20, 1e-10, 1e20, 1e20])?,
        &[1e-20, 1e-30, 1e-10, 1e10],
        3e-7,
    );
    gives(|x| x.cumprod(0), &f32s(&[1e30, 1.0, 1e-30, 1e-30])?, &[1e30, 1e30, 1.0, 1e-30], 3e-7);
    gives(|x| x.prod(..), &f32s(&[2_f64.powi(100), 2_f64.powi(-100)].repeat(500))?, &[1.0], 0.0);
    gives(|x| x.prod(..), &f32s(&[1e30, 1e30, 0.0])?, &[0.0], 0.0);
    gives(|x| x.prod(..), &f32s(&[1e-30, 1e-30, f64::INFINITY])?, &[f64::INFINITY], 0.0);

    let (terms, target) = (f32s(&[-3e38, 0.0, 3e38, 3e38])?, f32s(&[0.0])?);
    gives(|x| x.cumsum(0), &terms, &[-3e38, -3e38, 0.0, 3e38], 1e-7);
    gives(|x| into_first(ScatterOp::Add, &target, &x), &terms, &[3e38], 1e-7);
    Ok(())
}

#[test]
fn crowded_elements_keep_their_small_terms() -> Result<()> {
    let Some(device) = crate::device() else { return Ok(()) };
    let tenth = f64::from(0.1_f32);
    let rows = [
        (DType::F32, tenth, 2e-7),
        (DType::Complex32, tenth, 2e-7),
        (DType::F64, 0.1, 4e-16),
        (DType::F16, 0.125, 0.0),
        (DType::BF16, 0.125, 0.0),
    ];
    for (dtype, term, tolerance) in rows {
        let terms = on(&device, dtype, &[term; 4096])?;
        // The target is shorter than the updates, longer, and much longer.
        for length in [1, 10_000, 300_000] {
            let target = on(&device, dtype, &[0.0])?.broadcast_to([length])?;
            gives(|x| into_first(ScatterOp::Add, &target, &x), &terms, &[4096.0 * term], tolerance);
        }
    }
    Ok(())
}

#[test]
fn the_gradient_of_a_capture_keeps_the_terms_of_a_long_scan() -> Result<()> {
    let Some(device) = crate::device() else { return Ok(()) };
    // Beside the first term, a plain sum in `f32` would drop each of the others.
    let loss = |w: Array| {
        let step = |total: Array, ()| Ok((total + &w * 2_f64.powi(-33), ()));
        let options = ScanOptions::default().length(1536);
        Ok(scan_with(step, w.multiply(0)?, (), options)?.0.sum(..)? + w.sum(..)? / 256)
    };
    let expected = 1.0 / 256.0 + 1536.0 * 2_f64.powi(-33);
    gives(grad(loss), &on(&device, DType::F32, &[1.0])?, &[expected], 5e-6);
    Ok(())
}
