//! Symbolic sizes, as `jax.export` writes them. A dynamic op takes as operands what its static twin has in attributes or
//! in its type, so it becomes that twin once those operands are known as [size expressions](super::size_values).

use tenloom_ops::{DimExpr, Op, Term, ValueType};

use super::{Rule, Terms, Use, convolution, indexing, structure, windows};
use crate::Problem;
use crate::error::{Outcome, ensure};
use crate::parse::unescaped;
use crate::syntax::{Attribute, OPEN, Operation};

/// Stands among the attributes for the result's shape.
const SHAPE: &str = "shape";

/// A dynamic op, the rule of its twin, and what its last operands are to that.
const TWINS: &[(&str, (Rule, &[&str]))] = &[
    ("dynamic_broadcast_in_dim", (structure::broadcast, &[SHAPE])),
    ("dynamic_conv", (convolution::apply, &["padding"])),
    ("dynamic_gather", (indexing::gather, &["slice_sizes"])),
    ("dynamic_iota", (structure::iota, &[SHAPE])),
    (
        "dynamic_pad",
        (structure::pad, &["edge_padding_low", "edge_padding_high", "interior_padding"]),
    ),
    (
        "dynamic_reduce_window",
        (
            windows::reduce_window,
            &[
                "window_dimensions",
                "window_strides",
                "base_dilations",
                "window_dilations",
                "padding",
            ],
        ),
    ),
    ("dynamic_reshape", (structure::reshape, &[SHAPE])),
];

pub(super) fn has_twin(name: &str) -> bool {
    super::elementwise::find(TWINS, name).is_some()
}

pub(super) fn as_twin<'r>(it: &Use<'_, 'r>, name: &str) -> Terms<'r> {
    let (rule, roles) = super::elementwise::find(TWINS, name).ok_or(Problem::UnsupportedOp)?;
    let (mut twin, operands, last) = without_last(it, roles.len())?;
    for (&role, &operand) in roles.iter().zip(last) {
        match role {
            SHAPE => twin.result_types = vec![shaped(it, it.op.result_type()?, operand)?],
            _ => {
                let sizes = sizes_in(it, operand)?.into_iter().map(Attribute::Size);
                twin.attributes.insert(0, (role, Attribute::List(sizes.collect())));
            }
        }
    }
    rule(&Use { scope: it.scope, op: &twin, operands })
}

/// Applies the rule of a custom call, whose last operands may be its results' shapes.
pub(super) fn with_result_shapes<'r>(it: &Use<'_, 'r>, rule: Rule) -> Terms<'r> {
    let count = it.op.integers::<usize>("indices_of_shape_operands")?.len();
    let (mut twin, operands, shapes) = without_last(it, count)?;
    for (of, &shape) in twin.result_types.iter_mut().zip(shapes) {
        *of = shaped(it, of, shape)?;
    }
    rule(&Use { scope: it.scope, op: &twin, operands })
}

/// A copy of the operation, the operands that stay, and the last `count`.
fn without_last<'s, 'r>(
    it: &Use<'s, 'r>,
    count: usize,
) -> Outcome<(Operation<'s>, &'s [Term<'r>], &'s [Term<'r>])> {
    let kept = it
        .operands
        .len()
        .checked_sub(count)
        .ok_or(Problem::Invalid("there are too few operands"))?;
    let (attributes, result_types) = (it.op.attributes.clone(), it.op.result_types.clone());
    let twin = Operation { name: it.op.name, attributes, result_types, ..Operation::default() };
    Ok((twin, &it.operands[..kept], &it.operands[kept..]))
}

fn sizes_in(it: &Use<'_, '_>, operand: Term<'_>) -> Outcome<Vec<DimExpr>> {
    let what = "a size that does not follow from the inputs' sizes in a few steps";
    Ok(it.scope.recorder.size_values(operand).ok_or_else(|| Problem::Unsupported(what.into()))?)
}

/// A declared type, with its open extents taken from a `shape`.
fn shaped(it: &Use<'_, '_>, of: &ValueType, shape: Term<'_>) -> Outcome<ValueType> {
    if !of.shape().contains(&OPEN.into()) {
        return Ok(of.clone());
    }
    let sizes = sizes_in(it, shape)?;
    ensure(sizes.len() == of.rank(), "the shape must have a size for each axis")?;
    Ok(filled(of, &sizes))
}

/// A declared type, with the size of the same axis for each open extent.
fn filled(of: &ValueType, sizes: &[DimExpr]) -> ValueType {
    of.map_extents(|axis, own| if *own == OPEN.into() { &sizes[axis] } else { own }.clone())
}

/// The starts may be any values, if the limits are those plus some sizes.
pub(super) fn slice<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [x, starts, limits, steps] = it.exactly()?;
    let step = |size: DimExpr| usize::try_from(size.as_constant()?).ok().filter(|&step| step > 0);
    let steps = sizes_in(it, steps)?.into_iter().map(step).collect::<Option<Vec<_>>>();
    let steps = steps.ok_or(Problem::SymbolicSize)?;
    if let Some(starts) = it.scope.recorder.size_values(starts) {
        let ranges = starts.iter().zip(sizes_in(it, limits)?).zip(&steps);
        let sizes = ranges
            .map(|((start, limit), &step)| (limit - start + (step - 1)).floor_div(step))
            .collect();
        return Ok(vec![x.apply(Op::Slice { starts, sizes, steps }, &[])]);
    }
    ensure(
        steps.iter().all(|&step| step == 1),
        "a slice whose start is a value must have no stride",
    )?;
    let lengths = it.scope.recorder.difference(limits, starts).unwrap_or(limits);
    let sizes = shaped(it, it.op.result_type()?, lengths)?.shape().into();
    let starts = Vec::from_iter((0..x.rank()).map(|axis| starts.slice(0, axis, 1, 1).reshape(&[])));
    Ok(vec![x.apply(Op::DynamicSlice { sizes }, &starts)])
}

/// In the message, `{0}` stands for the first operand after the condition.
pub(super) fn shape_assertion<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let (&holds, values) =
        it.operands.split_first().ok_or(Problem::Invalid("there must be a condition"))?;
    // Only an assertion in the outermost function's own region is sure to run.
    if let (1, Some([holds])) = (it.scope.depth, it.scope.recorder.size_values(holds).as_deref()) {
        it.scope.recorder.bounds.borrow_mut().learn(holds);
    }
    let (mut message, mut operands) = (String::new(), vec![holds]);
    for part in unescaped(it.op.word("error_message")?).split('{') {
        let value =
            |(number, rest): (&str, _)| Some((*values.get(number.parse::<usize>().ok()?)?, rest));
        match part.split_once('}').and_then(value) {
            Some((value, rest)) => {
                operands.push(value);
                message.extend(["{}", rest]);
            }
            None => message.push_str(part),
        }
    }
    it.scope.recorder.apply(Op::Check { message }, &operands, Vec::new())
}

/// Whether a value may have a declared type. Symbolic extents are compared where ops use them.
pub(super) fn fits(found: &ValueType, declared: &ValueType) -> bool {
    found.dtype() == declared.dtype() && may_agree(found.shape(), declared.shape())
}

/// Whether two shapes have one rank, and no axis with different numbers.
pub(super) fn may_agree(first: &[DimExpr], second: &[DimExpr]) -> bool {
    let agree = |(x, y): (&DimExpr, &DimExpr)| {
        x.as_constant().zip(y.as_constant()).is_none_or(|(x, y)| x == y)
    };
    first.len() == second.len() && first.iter().zip(second).all(agree)
}

/// A value with numbers for the symbolic extents that its declared type has numbers for.
pub(super) fn refined<'r>(x: Term<'r>, declared: &ValueType) -> Term<'r> {
    let found = x.value_type();
    if found == *declared || !fits(&found, declared) {
        return x;
    }
    x.broadcast(filled(declared, found.shape()).shape(), &Vec::from_iter(0..found.rank()))
}
