//! A formula as one loop, with more dispatches only for what its reductions leave over.

use tenloom_ops::{Op, ReduceOp, UnaryOp};
use tenloom_schedule::{Definition, Formula};
use tenloom_tensor::Kind;

use crate::Outcome;
use crate::encoder::Encoder;
use crate::kernels::{FusedLoop, Value};
use crate::operand::Operand;

impl Encoder<'_> {
    pub(super) fn fused(
        &mut self,
        name: &str,
        formula: &Formula,
        inputs: &[Operand],
        outputs: &[Operand],
    ) -> Outcome<()> {
        let shape = outputs[0].shape();
        let (mut fused, mut values) = (FusedLoop::new(name, shape), Vec::<Value>::new());
        for node in formula.nodes() {
            values.push(match &node.definition {
                Definition::Input(number) => fused.load(&inputs[*number]),
                Definition::Constant(value) => fused.constant(node.dtype, *value),
                Definition::Apply(op, operands) => {
                    fused.apply(op, &Vec::from_iter(operands.iter().map(|id| values[id.0])))?
                }
            });
        }
        let (mut reduced, mut products) = (Vec::new(), Vec::new());
        for (output, result) in formula.outputs().iter().zip(outputs) {
            let value = values[output.node.0];
            let Some(op) = output.reduction else {
                fused.store(value, result);
                continue;
            };
            let is_reduced = |&axis: &usize| shape[axis] > 1 && result.strides()[axis] == 0;
            reduced = Vec::from_iter((0..shape.len()).filter(is_reduced));
            if op != ReduceOp::Product || !value.dtype.is_inexact() {
                fused.reduce(op, value, result)?;
                continue;
            }
            // A product of floats takes dispatches of its own, to stay in range.
            let definition = &formula.nodes()[output.node.0].definition;
            if let (Definition::Input(number), [_]) = (definition, outputs) {
                return self.scaled_product(&inputs[*number], &reduced, result);
            }
            let factors = self.scratch(value.dtype, shape)?;
            fused.store(value, &factors);
            products.push((factors, result));
        }
        fused.finish_reducing(&reduced, self)?;
        for (factors, result) in products {
            self.scaled_product(&factors, &reduced, result)?;
        }
        Ok(())
    }
}

/// How many of a formula's ops first reduce an angle modulo π.
pub(crate) fn reduced_angles(formula: &Formula) -> usize {
    let reduces_one = |node: &&tenloom_schedule::Node| match node.definition {
        Definition::Apply(Op::Unary(UnaryOp::Sin | UnaryOp::Cos | UnaryOp::Tan), _) => true,
        Definition::Apply(Op::Unary(UnaryOp::Exp | UnaryOp::Tanh), _) => {
            node.dtype.kind() == Kind::Complex
        }
        _ => false,
    };
    formula.nodes().iter().filter(reduces_one).count()
}
