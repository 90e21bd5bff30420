//! Derivatives of the functions that are imported as formulas.

use tenloom_array::{Array, Result, grad, jit, jvp, run, select};
use tenloom_program::BoundProgram;
use tenloom_stablehlo::import;

use crate::numbers;

/// `%y`, of a vector `%x` and of `%p`, which repeats `parameter`.
fn function(op: &str, parameter: f64, length: usize) -> BoundProgram {
    let of = format!("tensor<{length}xf64>");
    let call = match op {
        "zeta" | "polygamma" => format!("\"chlo.{op}\"(%p, %x) : ({of}, {of})"),
        "zeta_in_s" => format!("\"chlo.zeta\"(%x, %p) : ({of}, {of})"),
        "next_after" => format!("\"chlo.{op}\"(%x, %p) : ({of}, {of})"),
        "reduce_precision" => format!("stablehlo.{op} %x, format = e5m2 : ({of})"),
        _ => format!("\"chlo.{op}\"(%x) : ({of})"),
    };
    import(&format!(
        "func.func @main(%x: {of}) -> {of} {{
           %p = stablehlo.constant dense<{parameter:?}> : {of}
           %y = {call} -> {of}
           return %y : {of}
         }}"
    ))
    .unwrap()
}

type Function<'f> = &'f dyn Fn(Array) -> Result<Array>;

fn forward(f: Function<'_>, x: Array) -> Result<Array> {
    Ok(jvp(f)((x.clone(), x.full_like(1.0)?))?.1)
}

fn reverse(f: Function<'_>, x: Array) -> Result<Array> {
    grad(|x| f(x)?.sum(..))(x)
}

#[test]
fn first_and_second_derivatives_are_right_at_seams_and_in_tails() -> Result<()> {
    let lines = include_str!("derivatives.txt").lines().filter(|line| !line.starts_with('#'));
    let rows = Vec::from_iter(lines.map(|line| Vec::from_iter(line.split_whitespace())));
    let mut failures = Vec::new();
    for rows in rows.chunk_by(|a, b| a[..2] == b[..2]) {
        let column =
            |i: usize| Vec::from_iter(rows.iter().map(|row| row[i].parse::<f64>().unwrap()));
        let program = function(rows[0][0], column(1)[0], rows.len());
        let f = |x: Array| Ok(run(&program, [x])?.remove(0));
        let all = |x: Array| {
            Ok(vec![
                f(x.clone())?,
                forward(&f, x.clone())?,
                reverse(&f, x.clone())?,
                forward(&|x| reverse(&f, x), x.clone())?,
                reverse(&|x| reverse(&f, x), x)?,
            ])
        };
        let x = Array::from_vec([rows.len()], column(2))?;
        let mut found = jit(all).call(x.clone())?;
        found.push(reverse(&f, x)?);
        for (found, order) in found.iter().zip([0, 1, 1, 2, 2, 1]) {
            for ((found, expected), row) in
                numbers(found).into_iter().zip(column(3 + order)).zip(rows)
            {
                let tolerance = if expected == 0.0 { 1e-300 } else { 1e-12 * expected.abs() };
                let agrees = if expected.is_finite() {
                    (found - expected).abs() <= tolerance
                } else {
                    !found.is_finite()
                };
                if !agrees {
                    failures.push(format!(
                        "{:?}, order {order}: {found:e}, not {expected:e}",
                        &row[..3]
                    ));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

#[test]
fn a_failed_factorisation_has_no_finite_gradient() -> Result<()> {
    let (of, info) = ("tensor<2x2xf64>", "tensor<i32>");
    let calls = [
        ("dpotrf", format!("{of}, {info}"), [1.0, 2.0, 2.0, 1.0]),
        ("dsyevd", format!("{of}, tensor<2xf64>, {info}"), [1.0, 0.0, f64::NAN, 1.0]),
        ("dgetrf", format!("{of}, tensor<2xi32>, {info}"), [1.0, 0.0, f64::INFINITY, 1.0]),
    ];
    for (routine, types, elements) in calls {
        // As in JAX's text, a failure selects NaN.
        let last = types.matches(',').count();
        let text = format!(
            "func.func @main(%a: {of}) -> {of} {{
               %r:{} = stablehlo.custom_call @lapack_{routine}_ffi(%a)
                 {{mhlo.backend_config = {{mode = 86 : ui8, uplo = 76 : ui8}}}} : ({of}) -> ({types})
               %zero = stablehlo.constant dense<0> : {info}
               %nan = stablehlo.constant dense<0x7FF8000000000000> : {of}
               %ok = stablehlo.compare EQ, %r#{last}, %zero : ({info}, {info}) -> tensor<i1>
               %y = stablehlo.select %ok, %r#0, %nan : tensor<i1>, {of}
               return %y : {of}
             }}",
            last + 1
        );
        let (program, a) = (import(&text).unwrap(), Array::from_vec([2, 2], elements.into())?);
        let f = |a: Array| Ok(run(&program, [a])?.remove(0));
        assert!(numbers(&f(a.clone())?)[0].is_nan(), "{routine}");
        let is_finite = reverse(&f, a).is_ok_and(|gradient| numbers(&gradient)[0].is_finite());
        assert!(!is_finite, "{routine}");
    }
    Ok(())
}

#[test]
fn a_matrix_rebuilt_from_repeated_values_has_its_gradient() -> Result<()> {
    let text = "
        func.func @main(%a: M) -> M {
          %r:5 = stablehlo.custom_call @lapack_dgesdd_ffi(%a) {mhlo.backend_config = {mode = 83 : ui8}}
            : (M) -> (M, tensor<2xf64>, M, M, tensor<i32>)
          %s = stablehlo.broadcast_in_dim %r#1, dims = [1] : (tensor<2xf64>) -> M
          %us = stablehlo.multiply %r#2, %s : M
          %y = stablehlo.dot_general %us, %r#3, contracting_dims = [1] x [0] : (M, M) -> M
          return %y : M
        }";
    let program = import(&text.replace('M', "tensor<2x2xf64>")).unwrap();
    let weights = Array::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0])?;
    let gradient = reverse(&|a| run(&program, [a])?[0].multiply(&weights), Array::eye(2)?)?;
    assert!((&gradient - &weights).norm(..)?.item::<f64>()? < 1e-14, "{gradient}");
    Ok(())
}

#[test]
fn a_pole_in_an_untaken_branch_does_not_reach_the_gradient() -> Result<()> {
    for op in ["lgamma", "digamma", "erf_inv"] {
        let program = function(op, 0.0, 2);
        let f = |x: Array| select(&x.greater(0.0)?, &run(&program, [&x])?[0], 3.0 * &x);
        assert_eq!(
            numbers(&reverse(&f, Array::from_vec([2], vec![-1.0, -2.0])?)?),
            [3.0; 2],
            "{op}"
        );
    }
    Ok(())
}
