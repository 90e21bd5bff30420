//! Special functions and their first two derivatives, against SciPy.

use std::collections::HashMap;

use tenloom::{Array, Result, grad, jit, jvp, load_all, select};

use crate::python;

const SCIPY: &str = r#"
import numpy as np
from scipy import special as s

x = np.concatenate([np.linspace(-31, 31, 200), [1e-9, 20, 25, 300.5]])
p = np.concatenate([np.linspace(-0.999, 0.999, 203), [1 - 1e-12]])
y, bell = s.erfinv(p), 2 / np.sqrt(np.pi) * np.exp(-x * x)
steep, fade, sign = np.sqrt(np.pi) / 2 * np.exp(y * y), np.exp(-abs(x)), np.sign(x)
positive = abs(x)
rows = {
    "erfc": [x, s.erfc(x), -bell, 2 * x * bell],
    "erfinv": [p, y, steep, 2 * y * steep**2],
    "lgamma": [positive, s.gammaln(positive), s.digamma(positive), s.polygamma(1, positive)],
    "digamma": [positive, *(s.polygamma(n, positive) for n in range(3))],
}
for order in 0, 1:
    i = [s.ivp(order, x, n) for n in range(3)]
    rows[f"j{order}"] = [x, *(s.jvp(order, x, n) for n in range(3))]
    rows[f"i{order}"] = [x, *i]
    rows[f"i{order}e"] = [x, fade * i[0], fade * (i[1] - sign * i[0]), fade * (i[2] - 2 * sign * i[1] + i[0])]
np.savez("expected.npz", **rows)
"#;

type Function = fn(&Array) -> Result<Array>;

const FUNCTIONS: [(&str, Function); 10] = [
    ("erfc", Array::erfc),
    ("erfinv", Array::erfinv),
    ("lgamma", Array::lgamma),
    ("digamma", Array::digamma),
    ("j0", Array::j0),
    ("j1", Array::j1),
    ("i0", Array::i0),
    ("i1", Array::i1),
    ("i0e", Array::i0e),
    ("i1e", Array::i1e),
];

#[test]
fn values_and_two_derivatives_agree_with_scipy() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    if !python::run("scipy", SCIPY, folder.path()) {
        return Ok(());
    }
    let rows: HashMap<_, _> = load_all(folder.path().join("expected.npz"))?.into_iter().collect();
    for (name, f) in FUNCTIONS {
        let row = |number: i64| rows[name].slice(tenloom::s![number]);
        let first = grad(|x: Array| f(&x)?.sum(..));
        let (slope, curvature) =
            jit(|x: Array| jvp(&first)((x.clone(), x.full_like(1)?))).call(row(0)?)?;
        for (order, found) in (0..).zip([f(&row(0)?)?, slope, curvature]) {
            let expected = row(order + 1)?;
            let error: f64 =
                ((found - &expected).abs()? / expected.abs()?.maximum(1)?).max(..)?.item()?;
            assert!(
                error < [2e-14, 1e-13, 1e-13][order as usize],
                "{name}, derivative {order}: {error:e}"
            );
        }
    }
    Ok(())
}

#[test]
fn ends_of_the_range_and_untaken_poles() -> Result<()> {
    let ends = Array::from_vec([2], vec![f64::NEG_INFINITY, f64::INFINITY])?;
    assert_eq!(ends.i1()?.to_vec::<f64>()?, ends.to_vec::<f64>()?);
    assert_eq!([ends.j0()?.to_vec::<f64>()?, ends.i0e()?.to_vec()?], [[0.0; 2]; 2]);
    assert!(Array::scalar(713.0)?.i0()?.item::<f64>()?.is_finite());
    assert!(ends.complex(&ends)?.lgamma().unwrap_err().to_string().starts_with("lgamma: "));

    for f in [Array::lgamma, Array::digamma, Array::erfinv] {
        let guarded = |x: Array| select(&x.greater(0)?, f(&x)?, 3.0 * &x)?.sum(..);
        let gradient = grad(guarded)(Array::from_vec([2], vec![-1.0, -2.0])?)?;
        assert_eq!(gradient.to_vec::<f64>()?, [3.0; 2]);
    }
    Ok(())
}
