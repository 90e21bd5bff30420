//! Size expressions against plain integer arithmetic.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tenloom_ops::{DimError, DimExpr, Extent, Guard, Symbol};

fn n() -> DimExpr {
    DimExpr::input(0, 0)
}

fn m() -> DimExpr {
    DimExpr::input(0, 1)
}

fn r() -> DimExpr {
    Symbol::Runtime(0).into()
}

/// Each symbol takes each of the values 0 to 3.
const POINTS: usize = 64;

fn at(point: usize) -> impl Fn(Symbol) -> Option<i64> {
    move |symbol| {
        let digit = if let Symbol::Input { axis, .. } = symbol { axis } else { 2 };
        Some(point as i64 >> (2 * digit) & 3)
    }
}

/// An expression, with its value at every point by plain arithmetic; `None` after a division by zero.
fn expressions() -> impl Strategy<Value = (DimExpr, Vec<Option<i64>>)> {
    let leaf = prop_oneof![(-3..5_i64).prop_map(DimExpr::from), Just(n()), Just(m()), Just(r())];
    let leaf = leaf.prop_map(|leaf| {
        let value = |point| leaf.as_constant().or_else(|| at(point)(leaf.as_symbol()?));
        (leaf.clone(), (0..POINTS).map(value).collect::<Vec<_>>())
    });
    leaf.prop_recursive(4, 16, 2, |inner| {
        (inner.clone(), inner, 0..6).prop_map(|((x, xs), (y, ys), op)| {
            let (expression, plain): (_, fn(i64, i64) -> Option<i64>) = match op {
                0 => (x + y, |x, y| Some(x + y)),
                1 => (x - y, |x, y| Some(x - y)),
                2 => (x * y, |x, y| Some(x * y)),
                3 => {
                    (x.floor_div(y), |x, y| (y != 0).then(|| (x as f64 / y as f64).floor() as i64))
                }
                4 => (x.minimum(y), |x, y| Some(x.min(y))),
                _ => (x.maximum(y), |x, y| Some(x.max(y))),
            };
            (expression, xs.into_iter().zip(ys).map(|(x, y)| plain(x?, y?)).collect())
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn simplifying_keeps_the_value_and_proofs_are_sound((expression, values) in expressions()) {
        let extent = expression.extent(&|_| Some(n() + 1));
        let decided = Guard::at_least(&expression, m()).decide().ok().flatten();
        prop_assert_eq!(&expression.substitute(&|_| None), &expression);
        for (point, value) in values.into_iter().enumerate() {
            let Some(value) = value else { continue };
            let [n, m, r] = [n(), m(), r()].map(|symbol| symbol.evaluate(&at(point)).unwrap());
            prop_assert_eq!(expression.evaluate(&at(point)), Ok(value));
            prop_assert!(value >= 0 || !expression.is_never_negative());
            prop_assert!(decided.is_none_or(|holds| holds == (value >= m)));
            if let Extent::AtMost(bound) = &extent && r <= n + 1 {
                prop_assert!(value <= bound.evaluate(&at(point)).unwrap());
            }
        }
    }
}

#[test]
fn equal_polynomials_are_equal_expressions() {
    assert_eq!(n() * 2, n() + n());
    assert_eq!((n() + m()) * (n() - m()), n() * n() - m() * m());
    assert_eq!((n() * m() * 6 + m() * 2).floor_div(m() * 2), n() * 3 + 1);
    assert_eq!(n().minimum(m()), m().minimum(n()));
    assert_eq!(n().maximum(n() + m()), n() + m());
    assert_eq!((0..500).fold(n(), |length, _| (length - 1).maximum(0)), (n() - 500).maximum(0));
    assert_eq!(
        (n() * m() * -2 + n().floor_div(3) - 1).to_string(),
        "-2*x0.0*x0.1 + floordiv(x0.0, 3) - 1"
    );
}

#[test]
fn evaluation_is_checked() {
    let huge = |symbol| Some(if symbol == Symbol::Runtime(0) { 0 } else { i64::MAX });
    assert_eq!((n() + 1).evaluate(&huge), Err(DimError::Overflow));
    assert_eq!((n() * m() * n() * r()).evaluate(&huge), Ok(0));
    assert_eq!(n().floor_div(r()).evaluate(&huge), Err(DimError::DivisionByZero));
    assert_eq!((r() - 1).evaluate_extent(&huge), Err(DimError::Negative(-1)));
    assert_eq!(r().evaluate(&|_| None), Err(DimError::Unbound(Symbol::Runtime(0))));
    assert_eq!(DimExpr::from(usize::MAX).evaluate(&huge), Err(DimError::Overflow));
    let doubling = (0..200).fold(n(), |x, _| x.floor_div(m()) + x.minimum(m()));
    assert_eq!(doubling.evaluate(&at(5)), Err(DimError::TooComplex));
}

#[test]
fn an_extent_is_exact_bounded_or_unknown() {
    assert_eq!((n() + 1).extent(&|_| None), Extent::Exact(n() + 1));
    assert_eq!((r() * m() + 1).extent(&|_| Some(n())), Extent::AtMost(n() * m() + 1));
    assert_eq!((n() - r()).extent(&|_| None), Extent::AtMost(n()));
    assert_eq!(r().minimum(4).extent(&|_| None), Extent::AtMost(4.into()));
    assert_eq!(r().extent(&|_| None), Extent::Unknown);
}
