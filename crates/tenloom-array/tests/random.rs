//! The random numbers' distributions, and that they are repeatable.

use tenloom_array::{Array, Result, jit, s};
use tenloom_tensor::DType;

const COUNT: usize = 100_000;

/// Within five standard errors, for values whose variance is at most `variance`.
#[track_caller]
fn assert_mean(values: Result<Array>, expected: f64, variance: f64) {
    let mean: f64 = values.unwrap().astype(DType::F64).unwrap().mean(..).unwrap().item().unwrap();
    assert!(
        (mean - expected).abs() < 5.0 * (variance / COUNT as f64).sqrt(),
        "{mean}, not {expected}"
    );
}

#[test]
fn uniform_numbers_fill_the_unit_interval() -> Result<()> {
    for dtype in [DType::BF16, DType::F16, DType::F32, DType::F64] {
        let x = Array::uniform([COUNT], dtype, 1)?;
        assert!(x.dtype() == dtype && (x.greater_equal(0)? & x.less(1)?).all(..)?.item()?);
        assert_mean(x.less(0.25), 0.25, 0.25);
    }
    let [x, y] = [1, 2].map(|seed| Array::uniform([COUNT], DType::F64, seed).unwrap());
    assert_mean(x.multiply(&y), 0.25, 0.05);
    assert_mean(x.slice(s![1..])?.multiply(x.slice(s![..-1])?), 0.25, 0.05);
    Ok(())
}

#[test]
fn normal_numbers_have_the_right_moments() -> Result<()> {
    let x = Array::normal([COUNT], DType::F32, 3)?;
    [(1, 0.0, 1.0), (2, 1.0, 2.0), (4, 3.0, 96.0)]
        .into_iter()
        .for_each(|(power, moment, variance)| assert_mean(x.pow(power), moment, variance));
    let z = Array::normal([COUNT], DType::Complex64, 4)?;
    assert_mean(z.abs()?.pow(2), 1.0, 1.0);
    assert_mean(z.real()?.multiply(z.imag()?), 0.0, 0.25);
    Ok(())
}

/// A program that was seeded must draw the same numbers in every release.
#[test]
fn the_stream_is_splitmix64_at_any_shape_and_under_jit() -> Result<()> {
    const INCREMENT: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |z: u64| {
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    };
    let start = mix(mix(INCREMENT + 7));
    let expected: Vec<_> = (0..6)
        .map(|i| (mix(start.wrapping_add(INCREMENT.wrapping_mul(i))) >> 11) as f64 / 2_f64.powi(53))
        .collect();
    assert_eq!(Array::uniform([2, 3], DType::F64, 7)?.to_vec::<f64>()?, expected);
    let like = jit(|(x, seed): (Array, Array)| Array::uniform(x.dims(), DType::F64, seed));
    assert_eq!(like.call((Array::zeros([6])?, Array::scalar(7)?))?.to_vec::<f64>()?, expected);
    Ok(())
}
