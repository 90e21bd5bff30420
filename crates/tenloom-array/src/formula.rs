//! Applying the formulas of `tenloom-ops` to arrays.

use std::cell::{OnceCell, RefCell};

use tenloom_ops::{Emitter, Id, Op, Term, ValueType};

use crate::dispatch::dispatch;
use crate::{Array, Error, ErrorKind, Result};

/// The sizes in the formula's ops must be those of `x`.
pub(crate) fn evaluate(formula: impl Fn(Term<'_>) -> Term<'_>, x: &Array) -> Result<Array> {
    evaluate_all(|[x]| formula(x), [x.clone()])
}

/// As [`evaluate`], for several arrays of one shape.
pub(crate) fn evaluate_all<const N: usize>(
    formula: impl Fn([Term<'_>; N]) -> Term<'_>,
    operands: [Array; N],
) -> Result<Array> {
    let arrays = Arrays { values: Vec::from(operands).into(), failure: OnceCell::new() };
    let result = formula(std::array::from_fn(|i| Term::new(&arrays, Id(i)))).id();
    let array = result.and_then(|Id(id)| arrays.values.borrow().get(id).cloned());
    array.ok_or_else(|| arrays.failure.into_inner().unwrap_or(ErrorKind::ForeignTrace.into()))
}

struct Arrays {
    values: RefCell<Vec<Array>>,
    failure: OnceCell<Error>,
}

impl Emitter for Arrays {
    fn emit(&self, op: Op, operands: &[Id]) -> Option<Vec<Id>> {
        let mut values = self.values.borrow_mut();
        let operands: Vec<_> =
            operands.iter().map(|&Id(id)| values.get(id)).collect::<Option<_>>()?;
        let sizes = if op.sizes().is_empty() { Vec::new() } else { values[0].dims() };
        let results =
            dispatch(op, &operands, &sizes).map_err(|error| self.failure.set(error)).ok()?;
        let first = values.len();
        values.extend(results);
        Some((first..values.len()).map(Id).collect())
    }

    fn value_type(&self, Id(id): Id) -> Option<ValueType> {
        self.values.borrow().get(id).map(Array::value_type)
    }
}
