//! Runs a row in every way that there is, and compares each result with NumPy's.

use std::collections::HashMap;
use std::fmt::Write;

use tenloom::ops::BuiltInOnly;
use tenloom::tensor::Kind;
use tenloom::{Array, BoundProgram, Complex64, DType, Input, Result, Runtime, jit, run, trace};
use tenloom_reference::ReferenceBackend;

use crate::python;

pub(crate) type Function = fn(Vec<Array>) -> Result<Array>;

pub(crate) struct Row {
    /// The name that the expression has for each operand, and the one that `evaluate.py` has.
    pub operands: Vec<(&'static str, String)>,
    pub expression: &'static str,
    pub function: Function,
}

/// How near a float must be. In each case NaN matches NaN.
#[derive(Clone, Copy)]
pub(crate) enum Nearness {
    /// Within 8 units in the last place, and a zero has the right sign. A complex number's parts are
    /// measured against its magnitude.
    Relative,
    /// The same, for complex values that the reference's textbook formulas do not reach.
    RelativeOnCpu,
    /// Against the larger of the value and 1, for sums that cancel.
    Absolute,
}

/// Where NumPy raises an error, so must tenloom.
pub(crate) fn check(rows: &[Row], nearness: Nearness) {
    let (folder, mut text) = (tempfile::tempdir().unwrap(), String::new());
    for Row { operands, expression, .. } in rows {
        operands.iter().for_each(|(name, key)| write!(text, "{name}={key} ").unwrap());
        writeln!(text, "\t{expression}").unwrap();
    }
    std::fs::write(folder.path().join("rows.txt"), &text).unwrap();
    if !python::run("numpy", include_str!("evaluate.py"), folder.path()) {
        return;
    }
    let arrays: HashMap<_, _> =
        tenloom::load_all(folder.path().join("results.npz")).unwrap().into_iter().collect();

    let mut failures = Vec::new();
    for (number, (row, line)) in rows.iter().zip(text.lines()).enumerate() {
        let operands: Vec<_> = row.operands.iter().map(|(_, key)| arrays[key].clone()).collect();
        let expected = arrays.get(&format!("row{number}"));
        let failure = outcomes(row.function, operands).into_iter().find_map(|(way, found)| {
            let difference = match (found, expected) {
                _ if way == "reference" && matches!(nearness, Nearness::RelativeOnCpu) => {
                    return None;
                }
                (Ok(found), Some(expected)) => difference(&found, expected, nearness)?,
                (Err(_), None) => return None,
                (found, expected) => format!("{found:?}, not {expected:?}"),
            };
            Some(format!("{line} ({way}): {difference}"))
        });
        failures.extend(failure);
    }
    assert!(
        failures.is_empty(),
        "{} of {} rows differ:\n{}",
        failures.len(),
        rows.len(),
        failures.join("\n")
    );
}

fn outcomes(function: Function, operands: Vec<Array>) -> [(&'static str, Result<Array>); 4] {
    let reference = Runtime::new(ReferenceBackend).device();
    let moved = operands.iter().map(|operand| operand.to(&reference).unwrap()).collect();
    let declared = operands.iter().map(|operand| {
        let extents = operand.shape().unwrap().into_iter();
        Input::partial(operand.dtype(), extents.map(|extent| (extent == 1).then_some(1)))
    });
    let saved = trace(declared, function).and_then(|program| {
        Ok(run(&BoundProgram::parse(&program.to_text()?, &BuiltInOnly)?, &operands)?.remove(0))
    });
    [
        ("eager", function(operands.clone())),
        ("jit", jit(function).call(operands)),
        ("reference", jit(function).call(moved)),
        ("traced without sizes, and saved", saved),
    ]
}

fn difference(found: &Array, expected: &Array, nearness: Nearness) -> Option<String> {
    let dtype = expected.dtype();
    if (found.dtype(), found.shape().unwrap()) != (dtype, expected.shape().unwrap()) {
        return Some(format!("{found:?}, not {expected:?}"));
    }
    if !matches!(dtype.kind(), Kind::Float | Kind::Complex) {
        let [x, y] =
            [found, expected].map(|x| x.astype(DType::I64).unwrap().to_vec::<i64>().unwrap());
        return (x != y).then(|| format!("{found}, not {expected}"));
    }
    let epsilon = match dtype.real() {
        DType::F16 => 2_f64.powi(-10),
        DType::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    };
    let [xs, ys] = [found, expected]
        .map(|x| x.astype(DType::Complex64).unwrap().to_vec::<Complex64>().unwrap());
    let differences = xs.into_iter().zip(ys).enumerate().filter(|&(_, (x, y))| {
        let floor = if matches!(nearness, Nearness::Absolute) { 1.0 } else { f64::MIN_POSITIVE };
        let scale = [y.re, y.im]
            .into_iter()
            .filter(|part| part.is_finite())
            .fold(floor, |scale, part| part.abs().max(scale));
        let is_near = |a: f64, b: f64| match nearness {
            _ if a.is_nan() || b.is_nan() => a.is_nan() && b.is_nan(),
            // Beside a NaN, C99 leaves signs open.
            _ if y.is_nan() && (b == 0.0 || b.is_infinite()) => a.abs() == b.abs(),
            Nearness::Relative | Nearness::RelativeOnCpu if a == b => {
                a.is_sign_negative() == b.is_sign_negative()
            }
            _ => a == b || (a - b).abs() <= 8.0 * epsilon * scale,
        };
        !(is_near(x.re, y.re) && is_near(x.im, y.im))
    });
    let listed: Vec<_> = differences
        .map(|(i, (x, y))| {
            format!("[{i}] is ({:?}, {:?}), not ({:?}, {:?})", x.re, x.im, y.re, y.im)
        })
        .collect();
    (!listed.is_empty()).then(|| listed.join("; "))
}
