//! Each op for a batch of examples.

use std::sync::Arc;

use tenloom_einsum::Equation;
use tenloom_ops::{
    Batched, DimExpr, EinsumDerivative, Extreme, IndexAxes, IntoTerm, Op, ReduceOp, RuleError,
    ScatterOp, ShapeContext, Term, ValueType,
};
use tenloom_tensor::DType;

use crate::convolution;
use crate::forward::equation_of;
use crate::indexing::clamped;
use crate::terms::{checked, is_unpadded, results_of, terms_of};

type Outcome<'a> = Result<Vec<Term<'a>>, RuleError>;

/// The results, all batched, of an op without bodies. Some operand must be batched.
pub(super) fn apply<'a>(op: &Op, x: &[Batched<'a>], size: &DimExpr) -> Outcome<'a> {
    let later = |axes: &[usize]| Vec::from_iter(axes.iter().map(|axis| axis + 1));
    let (first, zero) = (std::slice::from_ref(size), &[DimExpr::from(0)][..]);
    let examples = || Vec::from_iter(x.iter().map(example_type));
    let shifted = match *op {
        _ if op.is_elementwise() || op.is_linalg() => op.clone(),
        Op::GroupedCopy { .. } | Op::GroupedProduct { .. } => op.clone(),
        Op::Bitcast { .. } | Op::EmbedDiagonal | Op::Triangle { .. } | Op::StopGradient => {
            op.clone()
        }
        Op::Reduce { op, ref axes } => Op::Reduce { op, axes: later(axes) },
        Op::ArgReduce { extreme, axis } => Op::ArgReduce { extreme, axis: axis + 1 },
        Op::Cumulative { op, axis } => Op::Cumulative { op, axis: axis + 1 },
        Op::Recurrence { axis } => Op::Recurrence { axis: axis + 1 },
        Op::Sort { axis, keys, direction } => Op::Sort { axis: axis + 1, keys, direction },
        Op::Argsort { axis, direction } => Op::Argsort { axis: axis + 1, direction },
        Op::Transpose { ref axes } => Op::Transpose { axes: [vec![0], later(axes)].concat() },
        Op::Reshape { ref shape } => Op::Reshape { shape: [first, shape].concat() },
        Op::Broadcast { ref shape, ref axes } => {
            Op::Broadcast { shape: [first, shape].concat(), axes: [vec![0], later(axes)].concat() }
        }
        Op::Slice { ref starts, ref sizes, ref steps } => Op::Slice {
            starts: [zero, starts].concat(),
            sizes: [first, sizes].concat(),
            steps: [&[1], &steps[..]].concat(),
        },
        Op::PadTo { axis, ref length } => Op::PadTo { axis: axis + 1, length: length.clone() },
        Op::Concatenate { axis } => Op::Concatenate { axis: axis + 1 },
        Op::Reverse { ref axes } => Op::Reverse { axes: later(axes) },
        Op::Diagonal { axes } => Op::Diagonal { axes: axes.map(|axis| axis + 1) },

        Op::Pad { ref low, ref high, ref interior } => {
            let (low, high) = ([zero, low].concat(), [zero, high].concat());
            let op = Op::Pad { low, high, interior: [&[0], &interior[..]].concat() };
            return Ok(vec![pad(op, x[0].spread(size), x[1])]);
        }
        Op::Gather { ref axes, ref window } => {
            return Ok(vec![gather(axes, window, x[0], x[1], size)]);
        }
        Op::Scatter { op, ref axes } => {
            return Ok(vec![scatter(op, axes, [x[0], x[1], x[2]], size)]);
        }
        Op::DynamicSlice { ref sizes } => {
            return Ok(vec![dynamic_slice(sizes, x[0], &x[1..], size)]);
        }
        Op::DynamicUpdateSlice => return Ok(vec![dynamic_update_slice(x[0], x[1], &x[2..], size)]),
        Op::DotGeneral { .. } | Op::Einsum { .. } => {
            let are_batched = Vec::from_iter(x.iter().map(|x| x.is_batched));
            let equation = with_example_label(&*equation_of(op, &examples())?, &are_batched)?;
            return results_of(Op::Einsum { equation }, &terms_of(x));
        }
        Op::Convolution { ref windows } => {
            return Ok(vec![convolution::batched(windows, x[0], x[1])]);
        }
        Op::EinsumDerivative { ref derivative } => return einsum_derivative(derivative, x, size),
        Op::Check { .. } => return check(op, x, size),
        Op::Extension(ref extension) => {
            let given = extension.batch(x, size)?;
            let types = op.infer(&Vec::from_iter(&examples()), &mut ShapeContext::default());
            let types = types.map_err(|error| RuleError::Failed(error.into()))?;
            let stacked = |of: &ValueType| ValueType::new(of.dtype(), [first, of.shape()].concat());
            return checked(given, &Vec::from_iter(types.iter().map(stacked).map(Some)));
        }
        _ => return Err(RuleError::Missing),
    };
    results_of(shifted, &Vec::from_iter(x.iter().map(|x| x.spread(size))))
}

fn example_type(x: &Batched<'_>) -> ValueType {
    ValueType::new(x.term.dtype(), &x.term.shape()[usize::from(x.is_batched)..])
}

fn pad<'a>(op: Op, x: Term<'a>, filler: Batched<'a>) -> Term<'a> {
    if !filler.is_batched {
        return x.apply(op, &[filler.term]);
    }
    let is_operand = is_unpadded(&op, &x.shape(), x);
    // Any element will do to pad with, since it is replaced. A caller's dtype has no constants.
    let length = filler.term.shape()[0].maximum(1);
    let any = filler.term.apply(Op::PadTo { axis: 0, length }, &[]).slice(0, 0, 1, 1).reshape(&[]);
    filler.term.broadcast(&is_operand.shape(), &[0]).unless(is_operand, x.apply(op, &[any]))
}

/// The axes of a gather or a scatter whose dense tensor is batched, and whose operand and indices may be.
fn index_axes(axes: &IndexAxes, operand: Batched<'_>, indices: Batched<'_>) -> Arc<IndexAxes> {
    let [in_operand, in_indices] = [operand, indices].map(|x| usize::from(x.is_batched));
    let later = |axes: &[usize], by: usize| Vec::from_iter(axes.iter().map(|axis| axis + by));
    let mut window = later(&axes.window, 1);
    let mut batch =
        Vec::from_iter(axes.batch.iter().map(|&[a, b]| [a + in_operand, b + in_indices]));
    if !indices.is_batched {
        window.insert(0, 0);
    } else if operand.is_batched {
        batch.push([0, 0]);
    }
    let collapsed = later(&axes.collapsed, in_operand);
    Arc::new(IndexAxes { window, collapsed, batch, indexed: later(&axes.indexed, in_operand) })
}

fn gather<'a>(
    axes: &IndexAxes,
    window: &[DimExpr],
    source: Batched<'a>,
    indices: Batched<'a>,
    size: &DimExpr,
) -> Term<'a> {
    let window = (!indices.is_batched).then_some(size).into_iter().chain(window).cloned().collect();
    let axes = index_axes(axes, source, indices);
    source.term.apply(Op::Gather { axes, window }, &[indices.term])
}

fn scatter<'a>(
    op: ScatterOp,
    axes: &IndexAxes,
    [target, indices, updates]: [Batched<'a>; 3],
    size: &DimExpr,
) -> Term<'a> {
    let target = super::batched(target.spread(size));
    let axes = index_axes(axes, target, indices);
    target.term.apply(Op::Scatter { op, axes }, &[indices.term, updates.spread(size)])
}

/// Starts that differ between the examples, as the index of one window that has every axis.
fn as_index<'a>(starts: &[Batched<'a>], size: &DimExpr) -> Option<(IndexAxes, Term<'a>)> {
    starts.iter().any(|start| start.is_batched).then(|| {
        let all = Vec::from_iter(0..starts.len());
        let axes = IndexAxes { window: all.clone(), indexed: all, ..IndexAxes::default() };
        let starts = Vec::from_iter(starts.iter().map(|start| start.spread(size)));
        (axes, starts[0].stack(&starts[1..]))
    })
}

/// Starts that the examples share, after one for the axis of examples.
fn shared_starts<'a>(starts: &[Batched<'a>], beside: Term<'a>) -> Vec<Term<'a>> {
    let zero = starts.first().map(|start| 0.beside(start.term));
    let zero = zero.unwrap_or_else(|| beside.size(DType::I64, 0.into()));
    [zero].into_iter().chain(starts.iter().map(|start| start.term)).collect()
}

fn dynamic_slice<'a>(
    sizes: &[DimExpr],
    source: Batched<'a>,
    starts: &[Batched<'a>],
    size: &DimExpr,
) -> Term<'a> {
    if let Some((axes, index)) = as_index(starts, size) {
        return gather(&axes, sizes, source, super::batched(index), size);
    }
    let sizes = [std::slice::from_ref(size), sizes].concat();
    source.term.apply(Op::DynamicSlice { sizes }, &shared_starts(starts, source.term))
}

fn dynamic_update_slice<'a>(
    target: Batched<'a>,
    update: Batched<'a>,
    starts: &[Batched<'a>],
    size: &DimExpr,
) -> Term<'a> {
    if let Some((axes, index)) = as_index(starts, size) {
        let [whole, window] = [&target, &update].map(example_type);
        let index = super::batched(clamped(index, &axes, whole.shape(), window.shape()));
        return scatter(ScatterOp::Set, &axes, [target, index, update], size);
    }
    let operands = vec![target.spread(size), update.spread(size)];
    let operands = [operands, shared_starts(starts, target.term)].concat();
    Term::of(target.term.emitter(), Op::DynamicUpdateSlice, &operands)
}

/// The equation with one more label, first in the output and in the operands that are batched.
fn with_example_label(
    equation: &Equation,
    are_batched: &[bool],
) -> Result<Arc<Equation>, RuleError> {
    let example = [equation.names().len()];
    let labelled =
        |labels: &[usize], is_batched: bool| [&example[..is_batched.into()], labels].concat();
    let inputs = equation.inputs().iter().zip(are_batched);
    let inputs = inputs.map(|(labels, &is_batched)| labelled(labels, is_batched));
    let batched = Equation::from_labels(inputs, &labelled(equation.output(), true))
        .and_then(|batched| batched.ordered_as(equation));
    batched.map(Arc::new).map_err(|error| RuleError::Failed(error.into()))
}

/// A slot is batched as a whole: if any tensor in it is, or if it is wanted.
fn einsum_derivative<'a>(op: &EinsumDerivative, x: &[Batched<'a>], size: &DimExpr) -> Outcome<'a> {
    let (last, mut are_batched) = (op.output_slot(), vec![false; op.output_slot() + 1]);
    let given = op.operand_slots().zip(x).filter_map(|(slot, x)| x.is_batched.then_some(slot));
    given.chain(op.wanted.iter().copied()).chain([last]).for_each(|slot| are_batched[slot] = true);
    are_batched[0] |= !are_batched[..last].contains(&true);
    let equation = with_example_label(&op.equation, &are_batched)?;
    let derivative = Arc::new(EinsumDerivative { equation, ..op.clone() });
    let operands = op.operand_slots().zip(x);
    let operands =
        operands.map(|(slot, x)| if are_batched[slot] { x.spread(size) } else { x.term });
    results_of(Op::EinsumDerivative { derivative }, &Vec::from_iter(operands))
}

/// The error has the values of the first example that fails.
fn check<'a>(op: &Op, x: &[Batched<'a>], size: &DimExpr) -> Outcome<'a> {
    let holds = x[0].spread(size);
    let holds = holds.reduce(ReduceOp::All, &Vec::from_iter(1..holds.rank()));
    // With one more entry there is something to find in an empty batch too.
    let longer = |x: Term<'a>| x.padded(0, 0.into(), 1.into());
    let first = longer(holds).apply(Op::ArgReduce { extreme: Extreme::Min, axis: 0 }, &[]);
    let shown = |x: &Batched<'a>| {
        if !x.is_batched {
            return x.term;
        }
        let shape = x.term.shape().split_off(1);
        let starts = [vec![first], vec![first.zeros_like(); shape.len()]].concat();
        let one = Op::DynamicSlice { sizes: [&[1.into()], &shape[..]].concat() };
        longer(x.term).apply(one, &starts).reshape(&shape)
    };
    results_of(op.clone(), &Vec::from_iter([holds].into_iter().chain(x[1..].iter().map(shown))))
}
