//! A gradient that is called again outside `jit`.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering};

use tenloom_array::{Array, Result, apply, grad, value_and_grad};
use tenloom_ops::{
    Dual, Extension, ExtensionError, Problem, RuleError, ShapeContext, Term, ValueType,
};
use tenloom_tensor::Tensor;

use crate::{assert_close, scalar, vector};

static RULES_APPLIED: AtomicUsize = AtomicUsize::new(0);

/// The identity, whose rule counts its uses.
#[derive(Debug)]
struct Counted;

impl Extension for Counted {
    fn identity(&self) -> &str {
        "test.counted"
    }

    fn infer(&self, x: &[&ValueType], _: &mut ShapeContext) -> Result<Vec<ValueType>, Problem> {
        Ok(vec![x[0].clone()])
    }

    fn evaluate(&self, x: &[&Tensor]) -> Result<Vec<Tensor>, ExtensionError> {
        Ok(vec![x[0].clone()])
    }

    fn jvp<'a>(&self, x: &[Dual<'a>], _: &[Term<'a>]) -> Result<Vec<Term<'a>>, RuleError> {
        RULES_APPLIED.fetch_add(1, Ordering::Relaxed);
        Ok(vec![x[0].tangent_or_zero()])
    }
}

#[test]
fn it_is_derived_once_but_sees_what_has_changed() -> Result<()> {
    let (weights, squares) = (RefCell::new(vector(&[1.0, 2.0])), Cell::new(false));
    let function = |x: Array| {
        let y = apply(Counted, [x])?.remove(0) * &*weights.borrow();
        if squares.get() { y.pow(2)?.sum(..) } else { y.sum(..) }
    };
    assert_close(&grad(function)(vector(&[1.0, 1.0]))?, &vector(&[1.0, 2.0]));
    weights.replace(vector(&[3.0, 4.0]));
    assert_close(&grad(function)(vector(&[5.0, 6.0]))?, &vector(&[3.0, 4.0]));
    assert_eq!(RULES_APPLIED.load(Ordering::Relaxed), 1);

    assert_close(&value_and_grad(function)(vector(&[1.0, 1.0]))?.0, &scalar(7.0));
    squares.set(true);
    assert_close(&grad(function)(vector(&[1.0, 1.0]))?, &vector(&[18.0, 32.0]));
    Ok(())
}
