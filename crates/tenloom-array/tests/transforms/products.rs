//! Products and their derivatives at the ends of the range.

use tenloom_array::{Array, Result, einsum_scaled, grad, jit, s};

use crate::{fails, gives, vector};

#[test]
fn products_have_gradients_where_partial_products_are_out_of_range() {
    let each_is = |function: fn(Array) -> Result<Array>, at: &[f64], expected: &[f64]| {
        let ratios = |x| grad(function)(x)?.divide(vector(expected));
        gives(ratios, vector(at), &vec![1.0; at.len()]);
    };
    let last: fn(Array) -> Result<Array> = |x| x.cumprod(0)?.slice(s![-1]);
    for function in [last, |x| x.prod(..)] {
        each_is(function, &[1e-200, 1e-100, 1e200, 1e200], &[1e300, 1e200, 1e-100, 1e-100]);
        each_is(function, &[1e200, 1e100, 1e-200, 1e-200], &[1e-300, 1e-200, 1e100, 1e100]);
        each_is(function, &[1e-200, 1e-200], &[1e-200, 1e-200]);
        let at = [1e200, 1e200, 2.0, 1e-200, 1e-200];
        each_is(function, &at, &[2e-200, 2e-200, 1.0, 2e200, 2e200]);
    }
    let at = vector(&[1e200, 1e200, 0.0, 1e-200, 1e-200]);
    gives(grad(|x: Array| x.prod(..)), at, &[0.0, 0.0, 1.0, 0.0, 0.0]);
}

#[test]
fn a_scaled_einsum_fails_only_if_it_needs_what_underflows() {
    let log_of_dot = |other: [f64; 2]| {
        move |x: Array| einsum_scaled("i,i->", [x, vector(&other)], Default::default())?.log_abs()
    };
    let x = vector(&[1e200, 1e-200]);
    gives(log_of_dot([1e200, 1e-200]), x.clone(), &[400.0 * 10_f64.ln()]);
    fails(log_of_dot([1e-200, 1e200])(x.clone()), "depends on the small ones");
    fails(jit(log_of_dot([1e-200, 1e200])).call(x), "depends on the small ones");
    let zero = log_of_dot([0.0, 1.0])(vector(&[1.0, 0.0])).unwrap();
    assert_eq!(zero.item::<f64>().unwrap(), f64::NEG_INFINITY);
}
