//! Transforms against the sums that define them.

use std::f64::consts::TAU;

use tenloom_array::{Array, Result, s};
use tenloom_linalg::*;
use tenloom_tensor::{Complex64, DType};

use crate::fixtures::{assert_close, random};

/// Of `n` points along an axis, whose elements beyond those are left out.
fn by_sums(x: &Array, axis: usize, n: usize, sign: f64) -> Result<Array> {
    let count = x.shape()?[axis];
    let turns = (Array::arange(count)?.expand_dims(1)? * Array::arange(n)?).remainder(n)?;
    let waves = (turns * Complex64::new(0.0, sign * TAU / n as f64)).exp()?
        * Array::arange(count)?.less(n)?.expand_dims(1)?;
    x.tensordot(&waves, axis, 0)?.moveaxis(-1, axis)
}

#[test]
fn any_length_axis_and_normalisation() -> Result<()> {
    let norms = [
        (Normalization::Backward, 0.0),
        (Normalization::Ortho, 0.5),
        (Normalization::Forward, 1.0),
    ];
    for (count, n) in [(1, 1), (2, 2), (7, 7), (12, 12), (97, 97), (10, 6), (10, 15), (256, 256)] {
        for (axis, (normalization, power)) in norms.into_iter().enumerate() {
            let mut shape = [3, 2, 40];
            shape[axis] = count;
            let (z, options) = (
                random(&shape, DType::Complex64, 0),
                FftOptions::default().normalization(normalization).lengths([n]),
            );
            let (what, [forward, back]) = (
                format!("{count} to {n} along {axis}"),
                [power, 1.0 - power].map(|power| (n as f64).powf(-power)),
            );
            assert_close(
                &fft_with(&z, axis, options.clone())?,
                &(by_sums(&z, axis, n, -1.0)? * forward),
                1e-13,
                &what,
            );
            assert_close(
                &ifft_with(&z, axis, options.clone())?,
                &(by_sums(&z, axis, n, 1.0)? * back),
                1e-13,
                &what,
            );

            let whole = by_sums(&z.real()?, axis, n, -1.0)? * forward;
            let half = rfft_with(&z.real()?, axis, options.clone())?;
            assert_close(&half, &whole.take(&Array::arange(n / 2 + 1)?, axis)?, 1e-13, &what);
            assert_close(
                &irfft_with(&half, axis, options)?,
                &(by_sums(&whole, axis, n, 1.0)?.real()? * back),
                1e-13,
                &what,
            );
        }
    }
    Ok(())
}

#[test]
fn several_axes_and_single_precision() -> Result<()> {
    let x = random(&[6, 3, 5], DType::F32, 1);
    let expected = by_sums(&by_sums(&x, 0, 6, -1.0)?, 2, 5, -1.0)?;
    let (whole, half) = (fft(&x, [0, 2])?, rfft(&x, [2, 0])?);
    assert_eq!((whole.dtype(), irfft(&half, [2, 0])?.dtype()), (DType::Complex32, DType::F32));
    assert_close(&whole, &expected, 1e-6, "fft");
    assert_close(&half, &expected.slice(s![..4])?, 1e-6, "rfft");
    assert_close(&irfft(&half, [2, 0])?, &x, 1e-6, "irfft");
    assert_close(&ifft(&fft(&x, ..)?, ..)?, &x, 1e-6, "all axes");
    assert_eq!(rfft(&Array::zeros([0, 9])?, 1)?.shape()?, [0, 5]);
    Ok(())
}
