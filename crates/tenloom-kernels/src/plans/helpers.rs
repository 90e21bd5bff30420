//! Each form in one call, which plans and runs it.

use tenloom_tensor::{Scalar, View, ViewMut};

use super::{Addend, ElementwisePlan, PlanOptions, TensorPlan};
use crate::{Descriptor, Fold, IntoModes, Operand, Result, Semiring, SemiringPlan, Transform};

/// A view with a mode for each axis and a transform, as the one-call functions take it.
#[derive(Clone, Debug)]
pub struct Input<'a> {
    view: View<'a>,
    operand: Operand,
}

impl<'a> Input<'a> {
    /// Names the axes of a view of any element type.
    pub fn new<T>(view: View<'a, T>, modes: impl IntoModes) -> Self {
        Self { operand: Descriptor::of(&view).with_modes(modes), view: view.erased() }
    }

    /// See [`Operand::with_transform`].
    pub fn with_transform(self, transform: Transform) -> Self {
        Self { operand: self.operand.with_transform(transform), ..self }
    }
}

fn describe(output: &ViewMut<'_>, modes: impl IntoModes) -> Operand {
    Descriptor::of(output).with_modes(modes)
}

fn once() -> PlanOptions {
    PlanOptions { is_for_one_run: true, ..PlanOptions::default() }
}

/// An addend that is a tensor has the output's modes.
fn options(addend: &Addend<View<'_>>, output: &Operand) -> PlanOptions {
    match addend {
        Addend::Tensor(_, c) => once().addend(Descriptor::of(c).with_modes(output.modes.clone())),
        _ => once(),
    }
}

/// See [`TensorPlan::contraction`]. `C` has the output's `modes`.
pub fn contract(
    alpha: impl Into<Scalar>,
    inputs: &[Input<'_>],
    addend: Addend<View<'_>>,
    output: &mut ViewMut<'_>,
    modes: impl IntoModes,
) -> Result<()> {
    let d = describe(output, modes);
    let views = Vec::from_iter(inputs.iter().map(|input| input.view.clone()));
    let operands = inputs.iter().map(|input| input.operand.clone());
    let plan = TensorPlan::contraction(operands, d.clone(), options(&addend, &d))?;
    plan.run(alpha, &views, addend, output)
}

/// See [`SemiringPlan`].
pub fn contract_in<S: Semiring>(
    [a, b]: [Input<'_>; 2],
    output: &mut ViewMut<'_>,
    modes: impl IntoModes,
) -> Result<()> {
    let plan = SemiringPlan::<S>::new([a.operand, b.operand], describe(output, modes))?;
    plan.run([a.view, b.view], output)
}

/// See [`TensorPlan::reduction`]. `C` has the output's `modes`.
pub fn reduce(
    op: Fold,
    alpha: impl Into<Scalar>,
    input: Input<'_>,
    addend: Addend<View<'_>>,
    output: &mut ViewMut<'_>,
    modes: impl IntoModes,
) -> Result<()> {
    let d = describe(output, modes);
    let plan = TensorPlan::reduction(op, input.operand, d.clone(), options(&addend, &d))?;
    plan.run(alpha, &[input.view], addend, output)
}

/// See [`TensorPlan::permutation`].
pub fn permute(
    alpha: impl Into<Scalar>,
    input: Input<'_>,
    output: &mut ViewMut<'_>,
    modes: impl IntoModes,
) -> Result<()> {
    let plan = TensorPlan::permutation(input.operand, describe(output, modes), once())?;
    plan.run(alpha, &[input.view], Addend::Zero, output)
}

/// See [`ElementwisePlan::binary`].
pub fn binary<S: Into<Scalar> + Copy>(
    (alpha, a): (S, Input<'_>),
    op: Fold,
    (gamma, c): (S, Input<'_>),
    output: &mut ViewMut<'_>,
    modes: impl IntoModes,
) -> Result<()> {
    let plan =
        ElementwisePlan::binary(a.operand, op, describe(output, modes), once().addend(c.operand))?;
    plan.run(&[(alpha, a.view)], Addend::tensor(gamma, c.view), output)
}

/// See [`ElementwisePlan::trinary`].
pub fn trinary<S: Into<Scalar> + Copy>(
    [(alpha, a), (beta, b), (gamma, c)]: [(S, Input<'_>); 3],
    ops: [Fold; 2],
    output: &mut ViewMut<'_>,
    modes: impl IntoModes,
) -> Result<()> {
    let (d, options) = (describe(output, modes), once().addend(c.operand));
    let plan = ElementwisePlan::trinary([a.operand, b.operand], ops, d, options)?;
    plan.run(&[(alpha, a.view), (beta, b.view)], Addend::tensor(gamma, c.view), output)
}
