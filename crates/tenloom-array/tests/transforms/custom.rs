//! Rules of the user's, for functions and for extension ops.

use std::sync::atomic::{AtomicUsize, Ordering};

use tenloom_array::{
    Array, GradientCheckOptions, Result, apply, array_rule, check_gradients, check_gradients_with,
    checkpoint, custom_jvp, custom_vjp, grad, hessian, jit, jvp, scan, vmap, while_loop,
};
use tenloom_ops::{
    Batched, DimExpr, Dual, Effect, Extension, ExtensionError, Mode, Problem, Role, RuleError,
    ShapeContext, Term, ValueType,
};
use tenloom_tensor::{Complex64, DType, Tensor};

use crate::{assert_close, fails, gives, normal, scalar, vector};

fn newton_root(a: Array) -> Result<Array> {
    while_loop(
        |x: &Array| (x * x - &a).abs()?.max(..)?.greater(1e-14),
        |x| Ok((&a / &x + x) / 2),
        a.clone(),
    )
}

#[test]
fn either_rule_gives_both_modes_at_every_order() {
    let forward = custom_jvp(newton_root, |_, root, tangent| Ok(tangent / (root * 2)));
    let reverse =
        custom_vjp(newton_root, |_, root: Array, cotangent| Ok(cotangent / (root.conj()? * 2)));
    let z =
        Array::from_vec([2], vec![Complex64::new(2.0, 1.0), Complex64::new(0.5, -1.0)]).unwrap();
    for root in [&forward as &dyn Fn(Array) -> Result<Array>, &reverse] {
        gives(grad(grad(grad(root))), scalar(4.0), &[3.0 / 256.0]);
        gives(vmap(grad(root)), vector(&[4.0, 0.25]), &[0.25, 1.0]);
        gives(grad(|x| vmap(root)(x)?.sum(..)), vector(&[4.0, 0.25]), &[0.25, 1.0]);
        check_gradients(root, z.clone()).unwrap();
        check_gradients(
            |x: Array| Ok(scan(|sum: Array, x: Array| Ok((root(sum + x)?, ())), scalar(1.0), x)?.0),
            vector(&[1.0, 2.0, 3.0]),
        )
        .unwrap();
    }
}

#[test]
fn a_rule_may_call_its_own_function() {
    /// Its values come from a formula that has no useful derivative.
    fn decay(x: Array) -> Result<Array> {
        let opaque = |x: Array| tenloom_array::stop_gradient(x.multiply(-2)?.exp()?);
        custom_jvp(opaque, |x, _, tangent| Ok(decay(x)? * tangent * -2))(x)
    }
    gives(grad(grad(grad(grad(decay)))), scalar(0.0), &[16.0]);
}

#[test]
fn a_rule_covers_the_arguments_and_not_the_captures() {
    let scaled = |x: Array| {
        custom_vjp(|y: Array| Ok(&y * &x), |_, _, cotangent| Ok(cotangent * 100))(x.clone())
    };
    gives(grad(scaled), scalar(3.0), &[103.0]);
    let clipped = custom_vjp(|x: Array| Ok(x), |_, _, cotangent| cotangent.clip(-1, 1));
    gives(grad(|x| clipped(x)?.sum_of_squares(..)), vector(&[0.25, 8.0]), &[0.5, 1.0]);
}

#[test]
fn wrong_rules_are_found() {
    let x = || normal([4], 0);
    let sine =
        |rule: fn(Array, Array, Array) -> Result<Array>| custom_jvp(|x: Array| x.sin(), rule);
    fails(
        check_gradients(sine(|x, _, t| Ok(x.cos()? * t * 1.0001)), x()),
        "the forward derivative differs",
    );
    fails(
        check_gradients_with(
            sine(|x, _, t| Ok(x.cos()? * t * 1.0001)),
            x(),
            GradientCheckOptions::default().only(Mode::Reverse),
        ),
        "the reverse derivative",
    );
    let first_order_only = sine(|x, _, t| Ok(tenloom_array::stop_gradient(x.cos()?)? * t));
    check_gradients_with(&first_order_only, x(), GradientCheckOptions::default().order(1)).unwrap();
    fails(check_gradients(&first_order_only, x()), "the forward-over-forward derivative");
    fails(check_gradients(sine(|x, _, t| Ok(x.cos()? * t * f64::NAN)), x()), "differs");
    fails(
        check_gradients(|x: Array| sine(|_, y, t| Ok(y * t))(x)?.multiply(1e-30), x()),
        "differs",
    );
    check_gradients(sine(|x, _, t| Ok(x.cos()? * t)), x().astype(DType::F32).unwrap()).unwrap();

    fails(grad(|x| sine(|_, _, t| t.sum(..))(x)?.sum(..))(x()), "custom_jvp: the rule's results");
    let unconjugated = custom_vjp(|z: Array| z.exp(), |_, y, cotangent| Ok(y * cotangent));
    fails(
        check_gradients(unconjugated, Array::normal([3], DType::Complex64, 0).unwrap()),
        "differs",
    );
}

/// Solves `diag(d) x = b` for operands of any one shape.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Solve {
    WithRules,
    WithoutRules,
    NotLinear,
    Counted,
}

static EVALUATIONS: AtomicUsize = AtomicUsize::new(0);

impl Solve {
    fn of(self, d: &Array, b: &Array) -> Result<Array> {
        Ok(apply(self, [d, b])?.remove(0))
    }
}

impl Extension for Solve {
    fn identity(&self) -> &str {
        "test.solve"
    }

    fn infer(
        &self,
        operands: &[&ValueType],
        _: &mut ShapeContext,
    ) -> Result<Vec<ValueType>, Problem> {
        Ok(vec![operands[1].clone()])
    }

    fn evaluate(&self, operands: &[&Tensor]) -> Result<Vec<Tensor>, ExtensionError> {
        EVALUATIONS.fetch_add(usize::from(*self == Self::Counted), Ordering::Relaxed);
        Ok(vec![
            Array::from(operands[1].clone())
                .divide(Array::from(operands[0].clone()))?
                .to_tensor()?,
        ])
    }

    fn effects(&self) -> &[Effect] {
        if *self == Self::Counted { &[Effect::External] } else { &[] }
    }

    fn jvp<'a>(
        &self,
        operands: &[Dual<'a>],
        results: &[Term<'a>],
    ) -> Result<Vec<Term<'a>>, RuleError> {
        let terms = [
            operands[0].value,
            results[0],
            operands[0].tangent_or_zero(),
            operands[1].tangent_or_zero(),
        ];
        match self {
            Self::WithoutRules => Err(RuleError::Missing),
            Self::NotLinear => Ok(vec![terms[3].exp()]),
            _ => array_rule(&terms, |[d, x, dd, db]: [Array; 4]| {
                Self::WithRules.of(&d, &(db - dd * x))
            }),
        }
    }

    fn transpose<'a>(
        &self,
        operands: &[Role<'a>],
        cotangents: &[Term<'a>],
    ) -> Result<Vec<Term<'a>>, RuleError> {
        let Role::Fixed(d) = operands[0] else { return Err(RuleError::Missing) };
        array_rule(&[d, cotangents[0]], |[d, c]: [Array; 2]| self.of(&d, &c))
    }

    fn batch<'a>(
        &self,
        operands: &[Batched<'a>],
        size: &DimExpr,
    ) -> Result<Vec<Term<'a>>, RuleError> {
        if *self != Self::WithRules {
            return Err(RuleError::Missing);
        }
        array_rule(&[operands[0].spread(size), operands[1].spread(size)], |[d, b]: [Array; 2]| {
            self.of(&d, &b)
        })
    }
}

#[test]
fn an_extension_brings_its_rules() {
    let solve = |[d, b]: [Array; 2]| Solve::WithRules.of(&d, &b);
    check_gradients(solve, [1, 2].map(|seed| Array::normal([3], DType::Complex64, seed).unwrap()))
        .unwrap();
    gives(
        hessian(|d: Array| solve([d.clone(), d.full_like(1)?])?.sum(..)),
        vector(&[1.0, 2.0]),
        &[2.0, 0.0, 0.0, 0.25],
    );
    let program = jit(vmap(solve)).program([normal([2, 3], 1), normal([2, 3], 2)]).unwrap();
    assert!(!program.program().to_string().contains("scan"));
}

#[test]
fn an_extension_without_rules_is_looped_over_and_not_differentiated() {
    let inverse = |d: Array| Solve::WithoutRules.of(&d, &scalar(1.0));
    gives(vmap(inverse), vector(&[2.0, 4.0]), &[0.5, 0.25]);
    fails(
        grad(inverse)(scalar(2.0)),
        "grad: test.solve cannot be differentiated: it has no rule for that (traced at",
    );
    fails(jvp(inverse)((scalar(2.0), scalar(1.0))), "cannot be differentiated");
    fails(
        grad(|b: Array| Solve::NotLinear.of(&scalar(1.0), &b))(scalar(2.0)),
        "must be linear in its tangents, but applies exp",
    );
}

#[test]
fn an_external_effect_happens_once() {
    let step = |x: Array, d: Array| Ok((Solve::Counted.of(&d, &x)?, ()));
    let slopes = grad(|d: Array| Ok(scan(step, scalar(1.0), d)?.0))(vector(&[2.0, 4.0])).unwrap();
    assert_close(&slopes, &vector(&[-1.0 / 16.0, -1.0 / 32.0]));
    assert_eq!(EVALUATIONS.load(Ordering::Relaxed), 2);
    fails(
        grad(checkpoint(|d: Array| Solve::Counted.of(&d, &d)))(scalar(1.0)),
        "would have to run a second time",
    );
}

#[test]
fn a_rule_that_is_not_linear_serves_only_its_own_mode() {
    let clipped = custom_vjp(|x: Array| Ok(x), |_, _, c| c.clip(-1.0, 1.0));
    gives(grad(|x| clipped(x)?.multiply(5)), scalar(1.0), &[1.0]);
    fails(jvp(&clipped)((scalar(1.0), scalar(1.0))), "must be linear");
    fails(
        grad(custom_jvp(|x: Array| x.sin(), |_, _, t| Ok(&t * &t)))(scalar(1.0)),
        "applies mul to one",
    );
    let doubled = |c| {
        while_loop(
            |(n, _): &(Array, Array)| n.less(1),
            |(n, c)| Ok((n + 1, c * 2)),
            (scalar(0.0), c),
        )
    };
    let iterative = custom_vjp(|x: Array| x.multiply(2), |_, _, c| Ok(doubled(c)?.1));
    gives(grad(&iterative), scalar(1.0), &[2.0]);
    fails(jvp(&iterative)((scalar(1.0), scalar(1.0))), "serves only its own mode");
}

#[test]
fn a_wrong_reverse_rule_shows_at_any_size() -> Result<()> {
    let x = Array::normal([100_000], DType::F32, 5)?;
    let check = |factor: f64| {
        let exp = custom_vjp(|x: Array| x.exp(), move |_, y, c| Ok(y * c * factor));
        check_gradients_with(
            exp,
            x.clone(),
            GradientCheckOptions::default().only(Mode::Reverse).order(1),
        )
    };
    check(1.0)?;
    fails(check(1.1), "differs from finite differences");
    fails(check_gradients(|x: Array| x.log(), vector(&[1e-3, 1e3])), "give a smaller `step`");
    Ok(())
}
