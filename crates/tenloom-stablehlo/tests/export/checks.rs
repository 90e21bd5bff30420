//! Programs with checks, on input that passes them and on input that does not.

use tenloom_array::{Array, Result, check, checkpoint, cond, jit, run, scan, while_loop};
use tenloom_stablehlo::{Checks, ExportOptions, export, export_with, import};
use tenloom_tensor::{Complex64, DType};

use crate::Exported;

type Function = fn([Array; 2]) -> Result<Array>;

/// Functions of [1, 2, 4] and an index. Each has its result for the index 1, and fails for 7.
const FUNCTIONS: [(&str, Function, f64); 8] = [
    ("take", |[x, i]| x.take(&i, 0), 2.0),
    ("before another check", |[x, i]| Ok(x.take(&i, 0)? + x.take(&i.full_like(0)?, 0)?), 3.0),
    ("in a checkpoint", |inputs| checkpoint(|[x, i]: [Array; 2]| x.take(&i, 0))(inputs), 2.0),
    (
        "in a branch, beside one that would always fail",
        |[x, i]| cond(&i.less(0)?, || x.take(&(&i + 50), 0), || x.take(&i, 0)),
        2.0,
    ),
    (
        "in the first step of a scan",
        |[x, i]| {
            let add = |sum: Array, k: Array| Ok((sum + x.take(&(&i * (1 - k)), 0)?, ()));
            Ok(scan(add, x.sum(..)?, Array::arange(2)?)?.0)
        },
        10.0,
    ),
    (
        "in a step, which then makes no progress",
        |[x, i]| while_loop(|y| y.less(10.0), |y| Ok(y + stalling(&x, &i)?), x.sum(..)?),
        11.0,
    ),
    (
        "in a condition, which then stays true",
        |[x, i]| while_loop(|y| (y * stalling(&x, &i)?).less(20.0), |y| Ok(y + 1.0), x.sum(..)?),
        10.0,
    ),
    (
        "before a loop in a branch, which then makes no progress",
        |[x, i]| {
            let (step, start) = (stalling(&x, &i)?, x.sum(..)?);
            let count = || while_loop(|y| y.less(10.0), |y| Ok(y + &step), start.clone());
            cond(&i.greater(0)?, count, || Ok(start.clone()))
        },
        11.0,
    ),
];

/// 2 for the index 1, and 0 for one that is clamped to the end.
fn stalling(x: &Array, i: &Array) -> Result<Array> {
    Ok(4.0 - x.take(i, 0)?)
}

fn inputs(index: i64) -> [Array; 2] {
    [Array::from_vec([3], vec![1.0, 2.0, 4.0]).unwrap(), Array::full([0; 0], index).unwrap()]
}

/// For the tests that run exports, here and in XLA.
pub(crate) fn exports() -> Vec<Exported> {
    let mut exports = Vec::new();
    for (name, function, result) in FUNCTIONS {
        let text = export(&jit(function).program(inputs(1)).unwrap(), &[&[3], &[]]).unwrap();
        for (index, expected) in [(1, result), (7, f64::NAN)] {
            exports.push(Exported {
                name: format!("a check {name}"),
                operands: inputs(index).map(|x| x.to_tensor().unwrap()).into(),
                ulps: 0.0,
                text: text.clone(),
                expected: vec![Array::full([0; 0], expected).unwrap().to_tensor().unwrap()],
            });
        }
    }
    exports
}

#[test]
fn a_failed_check_reaches_every_output() -> Result<()> {
    let function = |[x, i]: [Array; 2]| {
        check(&i.less(3)?, "too large", &[])?;
        Ok((x.astype(DType::F16)?, x.astype(DType::Complex64)?))
    };
    let text = export(&jit(function).program(inputs(1))?, &[&[3], &[]]).unwrap();
    let outputs = run(&import(&text).unwrap(), inputs(7))?;
    assert!(outputs[0].astype(DType::F64)?.to_vec::<f64>()?.iter().all(|x| x.is_nan()));
    assert!(outputs[1].to_vec::<Complex64>()?.iter().all(|z| z.re.is_nan() && z.im.is_nan()));
    Ok(())
}

#[test]
fn an_output_without_nan_is_refused_unless_checks_are_dropped() -> Result<()> {
    let function = |[x, i]: [Array; 2]| Ok((x.exp()?, x.take(&i, 0)?.astype(DType::I32)?));
    let program = jit(function).program(inputs(1))?;
    let message = export(&program, &[&[3], &[]]).unwrap_err().to_string();
    for part in ["take: index", "output 1 is i32", "Checks::Drop"] {
        assert!(message.contains(part), "{message}");
    }
    let options = ExportOptions::default().checks(Checks::Drop);
    let text = export_with(&program, &[&[3], &[]], options).unwrap();
    assert_eq!(run(&import(&text).unwrap(), inputs(7))?[1].item::<i32>()?, 4);
    Ok(())
}
