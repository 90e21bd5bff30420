//! The plan API, on operands of any layout.

use arbitrary::Unstructured;
use tenloom::kernels::{
    Addend, Descriptor, ElementwisePlan, InstructionSet, Operand, PlanOptions, Semiring,
    SemiringPlan, TensorPlan,
};
use tenloom::{DType, Tensor};

use crate::Outcome;
use crate::draw::{Draw, MOST_ELEMENTS};

struct MaxPlus;

impl Semiring for MaxPlus {
    type Element = f32;
    const ZERO: f32 = f32::NEG_INFINITY;

    fn add(x: f32, y: f32) -> f32 {
        x.max(y)
    }

    fn mul(x: f32, y: f32) -> f32 {
        x + y
    }
}

enum AnyPlan {
    Tensor(TensorPlan),
    Elementwise(ElementwisePlan),
    Semiring(Box<SemiringPlan<MaxPlus>>),
}

pub(crate) fn any_form(input: &[u8]) -> Outcome {
    let draw = &mut Draw(Unstructured::new(input));
    let (form, dtype) = (draw.below(8), draw.dtype());
    let extents = Vec::from_iter((0..=draw.below(6)).map(|_| draw.size()));
    let mut operands = Vec::new();
    for _ in 0..2 + [2, 2, 3, 1, 1, 1, 2, 2][form] {
        operands.push(operand(draw, dtype, &extents)?);
    }
    let mut options = PlanOptions::default().addend(operands[1].clone());
    options = options.instruction_set(draw.pick(InstructionSet::available()));
    if draw.one_in(8) {
        options = options.compute(draw.dtype());
    }
    let inputs =
        Vec::from_iter(operands[2..].iter().map(|x| x.clone().with_transform(draw.transform())));
    let (a, b, d) = (inputs[0].clone(), inputs[inputs.len() - 1].clone(), operands[0].clone());
    let reductions = [draw.reduction(), draw.reduction()];
    let plan = match form {
        0..3 => AnyPlan::Tensor(TensorPlan::contraction(inputs, d, options)?),
        3 => AnyPlan::Tensor(TensorPlan::reduction(reductions[0], a, d, options)?),
        4 => AnyPlan::Tensor(TensorPlan::permutation(a, d, options)?),
        5 => AnyPlan::Elementwise(ElementwisePlan::binary(a, reductions[0], d, options)?),
        6 => AnyPlan::Elementwise(ElementwisePlan::trinary([a, b], reductions, d, options)?),
        _ => AnyPlan::Semiring(SemiringPlan::new([a, b], d)?.into()),
    };
    let shapes = operands.iter().flat_map(|operand| operand.descriptor().layout().shape());
    let odd = shapes.filter(|extent| !extents.contains(extent));
    let indices = extents.iter().chain(odd).map(|&extent| extent.max(1) as f64).product::<f64>();
    if indices > 16.0 * MOST_ELEMENTS as f64 {
        return Ok(());
    }
    let tensor = |operand: &Operand| {
        let (dtype, layout) = (operand.descriptor().dtype(), operand.descriptor().layout());
        let layout = if draw.one_in(32) { draw.layout(layout.shape())? } else { layout.clone() };
        draw.tensor(dtype, &layout)
    };
    let mut tensors = operands.iter().map(tensor).collect::<Outcome<Vec<_>>>()?;
    run(draw, &plan, &mut tensors.remove(0), &tensors)
}

fn operand(draw: &mut Draw, dtype: DType, extents: &[usize]) -> Outcome<Operand> {
    let modes = draw.list(6, |draw| draw.below(extents.len()));
    let extent = |&mode: &usize| if draw.one_in(32) { draw.size() } else { extents[mode] };
    let shape = Vec::from_iter(modes.iter().map(extent));
    let dtype = if draw.one_in(8) { draw.dtype() } else { dtype };
    Ok(Descriptor::new(dtype, draw.layout(&shape)?)?.with_modes(&modes))
}

/// The first of the `others` is `C`.
fn run(draw: &mut Draw, plan: &AnyPlan, output: &mut Tensor, others: &[Tensor]) -> Outcome {
    let mut views = others.iter().map(Tensor::view).collect::<Result<Vec<_>, _>>()?;
    let (c, beta, output) = (views.remove(0), draw.scalar(), &mut output.view_mut()?);
    let addend = draw.pick(&[Addend::Zero, Addend::output(beta), Addend::tensor(beta, c)]);
    Ok(match plan {
        AnyPlan::Tensor(plan) => plan.run(draw.scalar(), &views, addend, output),
        AnyPlan::Elementwise(plan) => {
            let terms = Vec::from_iter(views.into_iter().map(|view| (draw.scalar(), view)));
            plan.run(&terms, addend, output)
        }
        AnyPlan::Semiring(plan) => plan.run([views[0].clone(), views[1].clone()], output),
    }?)
}
