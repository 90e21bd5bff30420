//! Writing out the ops that backends do not run, once sizes are known.

use rustc_hash::FxHashSet;
use tenloom_einsum::{ContractionTree, Equation};
use tenloom_ops::{Direction, EinsumDerivative, Op, RuleError, Term};
use tenloom_program::{Instruction, Program, Sizes};
use tenloom_tensor::DType;

use crate::Result;
use crate::builder::{Builder, Copying, Terms};
use crate::terms::TermExt;

/// Whether [`expand`] writes the op in terms of others.
#[inline]
pub fn is_composite(op: &Op) -> bool {
    matches!(op, Op::EinsumDerivative { .. } | Op::Recurrence { .. })
}

/// The program without [composite](is_composite) ops, or `None` if it has none.
///
/// An einsum and its derivatives become the steps of one contraction tree, which suits `sizes`. Simplifying
/// the result makes them share their intermediates.
pub fn expand(program: &Program, sizes: &Sizes) -> Result<Option<Program>> {
    let mut composites = Vec::new();
    find_composites(program, &mut composites);
    if composites.is_empty() {
        return Ok(None);
    }
    let differentiated = composites.into_iter().filter_map(|op| match op {
        Op::EinsumDerivative { derivative } => Some(&*derivative.equation),
        _ => None,
    });
    let expansion = Expansion { sizes, differentiated: differentiated.collect() };
    Builder::rebuild(program, |builder, arguments| expansion.outputs(builder, program, &arguments))
        .map(Some)
}

fn find_composites<'p>(program: &'p Program, found: &mut Vec<&'p Op>) {
    for instruction in program.instructions() {
        found.extend(Some(instruction.op()).filter(|op| is_composite(op)));
        instruction.bodies().iter().for_each(|body| find_composites(body.program(), found));
    }
}

struct Expansion<'a> {
    sizes: &'a Sizes,
    differentiated: FxHashSet<&'a Equation>,
}

impl Copying for Expansion<'_> {
    fn replace<'b>(
        &self,
        builder: &'b Builder,
        instruction: &Instruction,
        uses: &[Term<'b>],
    ) -> Result<Option<Terms<'b>>> {
        let steps = match instruction.op() {
            Op::Einsum { equation }
                if self.differentiated.contains(&**equation) && uses[0].dtype().is_inexact() =>
            {
                let value = EinsumDerivative {
                    equation: equation.clone(),
                    directions: Vec::new(),
                    wanted: vec![uses.len()],
                };
                pairwise(&value, uses, self.sizes)
            }
            Op::EinsumDerivative { derivative } => pairwise(derivative, uses, self.sizes),
            &Op::Recurrence { axis } => return recurrence(builder, uses, axis).map(Some),
            _ => return Ok(None),
        };
        builder.ruled(instruction.op(), "expanded", steps).map(Some)
    }
}

/// The results by einsums of one or two operands. An extent that `sizes` does not know counts as the largest
/// that it does.
pub(crate) fn pairwise<'a>(
    op: &EinsumDerivative,
    operands: &[Term<'a>],
    sizes: &Sizes,
) -> Result<Vec<Term<'a>>, RuleError> {
    let known =
        |x: &Term<'a>| Vec::from_iter(x.shape().iter().map(|extent| sizes.extent(extent).ok()));
    let known = Vec::from_iter(operands[..op.output_slot()].iter().map(known));
    // One label may be spelled with a number in one operand, and with a symbol in another.
    let mut of_label = vec![None; op.equation.names().len()];
    for (&label, &extent) in op.equation.inputs().iter().flatten().zip(known.iter().flatten()) {
        of_label[label] = of_label[label].or(extent);
    }
    let guess = of_label.iter().flatten().copied().fold(2, usize::max);
    let shape = |labels: &Vec<usize>| {
        Vec::from_iter(labels.iter().map(|&label| of_label[label].unwrap_or(guess)))
    };
    let shapes = Vec::from_iter(op.equation.inputs().iter().map(shape));
    let tree =
        ContractionTree::greedy(&op.equation, &Vec::from_iter(shapes.iter().map(Vec::as_slice)))
            .map_err(|error| RuleError::Failed(error.into()))?;

    // Intermediates of 16-bit floats are kept in `f32`, as within one einsum.
    let dtype = operands[0].dtype();
    let working = if dtype.size() == 2 && tree.steps().len() > 1 { DType::F32 } else { dtype };
    let results = op.expand(&tree, &Vec::from_iter(operands.iter().map(|x| x.convert(working))));
    Ok(results.into_iter().map(|result| result.convert(dtype)).collect())
}

fn recurrence<'b>(builder: &'b Builder, operands: &[Term<'b>], axis: usize) -> Result<Terms<'b>> {
    let shape = operands[0].shape();
    let row = [&shape[..axis], &shape[axis + 1..]].concat();
    let [a, b] = [0, 1].map(|i| operands[i].with_axis_moved(axis, 0).widened());
    let scan =
        Op::Scan { carries: 1, length: shape[axis].clone(), direction: Direction::Ascending };
    let results =
        builder.control(scan, &[vec![false; row.len()]], &[a.zeros(&row), a, b], |_, inputs| {
            Ok(vec![inputs[1].absorbing_mul(inputs[0]) + inputs[2]; 2])
        })?;
    Ok(vec![results[1].with_axis_moved(0, axis).convert(operands[0].dtype())])
}
