//! Reductions. Common regions become single ops, and any other is applied to whole slices at a time.

use tenloom_ops::{BinaryOp, CumulativeOp, DimExpr, Extreme, Op, ReduceOp, Term};
use tenloom_tensor::{DType, Scalar};

use super::pattern::{Combiner, combiner, formulas};
use super::recorder::Known;
use super::{Terms, Use, dynamic, extent, promoted, sizes};
use crate::error::{Outcome, ensure};

/// An input with its initial value, in the region's dtype.
#[derive(Clone, Copy)]
pub(super) struct Input<'r> {
    pub values: Term<'r>,
    pub initial: Term<'r>,
}

pub(super) fn inputs<'r>(it: &Use<'_, 'r>) -> Outcome<Vec<Input<'r>>> {
    let count = it.op.result_types.len();
    let are_paired = count > 0 && it.operands.len() == 2 * count;
    ensure(are_paired, "there must be an input and an initial value for each result")?;
    let (region, (values, initial)) = (it.region()?, it.operands.split_at(count));
    let input = |(values, initial): (Term<'r>, Term<'r>)| {
        let fits =
            dynamic::may_agree(&values.shape(), &it.operands[0].shape()) && initial.rank() == 0;
        ensure(fits, "the inputs must have one shape, and the initial values none")?;
        Ok(Input { values, initial })
    };
    promoted(region, values)?.into_iter().zip(promoted(region, initial)?).map(input).collect()
}

/// A region's op that has a reduction and a running form.
pub(super) struct Reduction {
    op: BinaryOp,
    total: ReduceOp,
    pub running: CumulativeOp,
    /// The value that changes nothing, once converted.
    pub neutral: Scalar,
}

pub(super) fn reductions(it: &Use<'_, '_>, inputs: &[Input<'_>]) -> Option<Vec<Reduction>> {
    let reduction = |(i, input): (usize, &Input<'_>)| {
        let Combiner::Op(op) = combiner(it.region().ok()?, i)? else { return None };
        let is_bool = input.values.dtype() == DType::Bool;
        let (total, running, neutral) = match op {
            BinaryOp::Or | BinaryOp::Maximum if is_bool => (ReduceOp::Any, CumulativeOp::Max, 0.0),
            BinaryOp::And if is_bool => (ReduceOp::All, CumulativeOp::Min, 1.0),
            BinaryOp::Add => (ReduceOp::Sum, CumulativeOp::Sum, 0.0),
            BinaryOp::Mul => (ReduceOp::Product, CumulativeOp::Product, 1.0),
            BinaryOp::Maximum => (ReduceOp::Max, CumulativeOp::Max, f64::NEG_INFINITY),
            BinaryOp::Minimum => (ReduceOp::Min, CumulativeOp::Min, f64::INFINITY),
            _ => return None,
        };
        let neutral = Scalar::Real(neutral).cast(input.values.dtype());
        Some(Reduction { op, total, running, neutral })
    };
    inputs.iter().enumerate().map(reduction).collect()
}

pub(super) fn starts_at(it: &Use<'_, '_>, input: &Input<'_>, value: Scalar) -> bool {
    it.scope.recorder.known(input.initial) == Some(Known::All(value.cast(input.values.dtype())))
}

pub(super) fn reduce<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let (inputs, mut axes) = (inputs(it)?, it.op.integers::<usize>("dimensions")?);
    axes.sort_unstable();
    if let Some(reductions) = reductions(it, &inputs) {
        let apply = |(input, reduction): (&Input<'r>, Reduction)| {
            let total = input.values.reduce(reduction.total, &axes);
            let is_neutral = starts_at(it, input, reduction.neutral);
            if is_neutral { total } else { total.binary(reduction.op, input.initial) }
        };
        return Ok(inputs.iter().zip(reductions).map(apply).collect());
    }
    search(it, &inputs, &axes).map_or_else(|| by_halving(it, &inputs, &axes), Ok)
}

/// The region of `jnp.argmax` and `jnp.argmin`, over values and their positions.
fn search<'r>(it: &Use<'_, 'r>, inputs: &[Input<'r>], axes: &[usize]) -> Option<Vec<Term<'r>>> {
    let (&[found, positions], &[axis]) = (inputs, axes) else { return None };
    let region = it.region().ok()?;
    let spell = |parameter| ["x", "i", "y", "j"].get(parameter).unwrap_or(&"?").to_string();
    let formulas = formulas(region, spell);
    let returned = region.split().ok()?.1.iter().map(|name| formulas.get(name).cloned());
    let returned: Vec<_> = returned.collect::<Option<_>>()?;
    let is_bool = found.values.dtype() == DType::Bool;
    let searches = [
        ("GT", Extreme::Max, ReduceOp::Max, if is_bool { 0.0 } else { f64::NEG_INFINITY }),
        ("LT", Extreme::Min, ReduceOp::Min, f64::INFINITY),
    ];
    let (_, extreme, op, worst) = searches.into_iter().find(|(beats, ..)| {
        let wins = format!("or({beats}(x,y),NE(x,x))");
        let position = format!("select(or({wins},and(EQ(x,y),LT(i,j))),i,j)");
        returned == [format!("select({wins},x,y)"), position]
    })?;
    let is_plain = it.scope.recorder.known(positions.values) == Some(Known::Positions(axis))
        && starts_at(it, &found, Scalar::Real(worst))
        && starts_at(it, &positions, Scalar::Int(0))
        && found.values.shape().get(axis).is_some_and(|extent| *extent != 0.into());
    is_plain.then(|| {
        let position = found.values.apply(Op::ArgReduce { extreme, axis }, &[]);
        vec![found.values.reduce(op, &[axis]), position.convert(positions.values.dtype())]
    })
}

/// Combines neighbours until one element is left, which keeps the order for a region that minds it.
fn by_halving<'r>(it: &Use<'_, 'r>, inputs: &[Input<'r>], axes: &[usize]) -> Terms<'r> {
    let shape = inputs[0].values.shape();
    let (reduced, kept): (Vec<_>, Vec<_>) = (0..shape.len()).partition(|axis| axes.contains(axis));
    ensure(reduced == axes, "the dimensions must be distinct axes")?;
    let [outer, inner] = [&reduced, &kept].map(|axes| sizes(axes.iter().map(|&axis| &shape[axis])));
    let rows = [&[outer.iter().product::<DimExpr>()][..], &inner].concat();
    let order = [reduced, kept].concat();
    let as_rows = |input: &Input<'r>| input.values.transpose(&order).reshape(&rows);
    let mut parts = Vec::from_iter(inputs.iter().map(as_rows));
    let mut count = extent(parts[0], 0)?;
    let mut results: Vec<_> =
        inputs.iter().map(|input| input.initial.broadcast(&inner, &[])).collect();
    while count > 0 {
        if count % 2 == 1 {
            results.extend(parts.iter().map(|part| part.slice(0, 0, 1, 1).reshape(&inner)));
            results = it.lifted(&results)?;
        }
        if count > 1 {
            let half = |side: usize| {
                parts.iter().map(move |part| part.slice(0, count % 2 + side, count / 2, 2))
            };
            parts = it.lifted(&half(0).chain(half(1)).collect::<Vec<_>>())?;
        }
        count /= 2;
    }
    Ok(results)
}
