//! The `check` dialect, in which StableHLO's tests state what they expect.

use tenloom_ops::{Extreme, Op, Term};
use tenloom_tensor::{DType, Kind};

use super::bits::as_integer;
use super::indexing::flat;
use super::{Terms, Use, is_empty};
use crate::Problem;
use crate::error::line_and_column;
use crate::syntax::Attribute;

/// The dialect's defaults. An `expect_close` that is a custom call has no attributes, and allows 3.
const TOLERANCE: f64 = 1e-4;
const MOST_ULPS: u64 = 1;
const MOST_ULPS_OF_A_CUSTOM_CALL: u64 = 3;

pub(super) fn expect<'r>(it: &Use<'_, 'r>, name: &str) -> Terms<'r> {
    let [found, expected] = match (name.ends_with("_const"), it.operands) {
        (true, &[found]) => [found, it.scope.recorder.constant(it.op.dense("value")?)?],
        _ => it.exactly()?,
    };
    it.scope.check_types(&[found], [&expected.value_type()].into_iter())?;
    let tolerance = match it.op.attribute("tolerance") {
        Some(&Attribute::Real(tolerance)) => tolerance,
        _ => TOLERANCE,
    };
    let default = if it.op.name == name { MOST_ULPS } else { MOST_ULPS_OF_A_CUSTOM_CALL };
    let least_ulps = i128::from(it.op.integer("min_ulp_difference", Some(0_u64))?);
    let most_ulps = i128::from(it.op.integer("max_ulp_difference", Some(default))?);
    let agree = |x: Term<'r>, y: Term<'r>| {
        let is_exact = x.dtype().kind() != Kind::Float;
        Ok(match name.trim_end_matches("_const") {
            "check.expect_eq" | "check.expect_almost_eq" | "check.expect_close" if is_exact => {
                x.equal(y)
            }
            "check.expect_eq" => are_same(x, y),
            "check.expect_almost_eq" => {
                are_same(x, y)
                    | (x.convert(DType::F64) - y.convert(DType::F64)).abs().less_equal(tolerance)
            }
            "check.expect_close" => {
                let distance = ulps_between(x, y);
                distance.greater_equal(least_ulps) & distance.less_equal(most_ulps)
            }
            _ => return Err(Problem::UnsupportedOp),
        })
    };
    let holds = match found.dtype().kind() {
        Kind::Complex => {
            agree(found.real(), expected.real())? & agree(found.imag(), expected.imag())?
        }
        _ => agree(found, expected)?,
    };
    if is_empty(found) {
        return Ok(Vec::new());
    }

    let first = flat(holds).apply(Op::ArgReduce { extreme: Extreme::Min, axis: 0 }, &[]);
    let element =
        |x| flat(x).apply(Op::DynamicSlice { sizes: vec![1.into()] }, &[first]).reshape(&[]);
    let (line, column) = line_and_column(it.scope.module.text, it.op.at);
    let message = format!(
        "line {line}, column {column}: {name} failed: element {{}} is {{}}, but {{}} was expected"
    );
    let operands = [holds, first, element(found), element(expected)];
    it.scope.recorder.apply(Op::Check { message }, &operands, Vec::new())
}

fn are_same<'r>(x: Term<'r>, y: Term<'r>) -> Term<'r> {
    x.equal(y) | (x.is_nan() & y.is_nan())
}

/// The number of floats from one to the other. An infinity or a NaN is as far as can be from all else.
fn ulps_between<'r>(x: Term<'r>, y: Term<'r>) -> Term<'r> {
    let [a, b] = [x, y].map(|x| as_integer(x.abs(), Kind::Unsigned).convert(DType::U64));
    let distance = (a.maximum(b) - a.minimum(b)).unless(x.less(0.0) ^ y.less(0.0), a + b);
    let are_finite = x.is_finite() & y.is_finite();
    distance.unless(!are_finite, i128::from(u64::MAX)).unless(are_same(x, y), 0)
}
