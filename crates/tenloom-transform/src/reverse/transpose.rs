//! The transpose of each linear op.

use tenloom_ops::{
    BinaryOp, CumulativeOp, DimExpr, EinsumDerivative, IntoTerm, Op, ReduceOp, Role, RuleError,
    ScatterOp, Term, UnaryOp, ValueType,
};
use tenloom_program::Sizes;
use tenloom_tensor::Scalar;

use super::Cotangent;
use super::reads::{added_in_place, is_sparse_read};
use crate::arrivals::Arrivals;
use crate::forward::{derivative, equation_of};
use crate::networks::tree_for;
use crate::terms::{ascending_order, checked, is_unpadded, other_axes, results_of, total};
use crate::{convolution, grouped, linalg};

/// Adds to the `sums` of the linear operands what the results' cotangents give them, of which there must be
/// one at least. Gives `None` if the op is not linear in those operands.
pub(super) fn transpose<'a>(
    op: &Op,
    x: &[Role<'a>],
    (cotangents, types): (&[Cotangent<'a>], &[ValueType]),
    sums: &mut [Cotangent<'a>],
) -> Option<Result<(), RuleError>> {
    let c = cotangents.iter().flatten().copied().next()?;
    let linear = Vec::from_iter((0..x.len()).filter(|&i| fixed(&x[i]).is_none()));
    let all_cotangents = || {
        let pairs = cotangents.iter().zip(types);
        Vec::from_iter(pairs.map(|(given, of)| given.unwrap_or_else(|| zeros(c, of))))
    };
    let terms = match (op, &linear[..]) {
        // The first of an array's slices has nothing to be added to, and is padded.
        (Op::Gather { .. } | Op::DynamicSlice { .. } | Op::Slice { .. }, [0])
            if is_sparse_read(op, &type_of(&x[0]))
                && (sums[0].is_some() || !matches!(op, Op::Slice { .. })) =>
        {
            let sum = sums[0].unwrap_or_else(|| zeros(c, &type_of(&x[0])));
            sums[0] = Some(added_in_place(op, &all_fixed(&x[1..])?, sum, c));
            return Some(Ok(()));
        }
        (Op::Einsum { .. } | Op::DotGeneral { .. }, &[slot]) => einsum(op, x, slot, c),
        (Op::EinsumDerivative { derivative }, _) => {
            einsum_derivative(derivative, x, &linear, cotangents)?
        }
        (Op::Extension(extension), _) => {
            let needed = Vec::from_iter(linear.iter().map(|&i| Some(type_of(&x[i]))));
            extension.transpose(x, &all_cotangents()).and_then(|given| checked(given, &needed))
        }
        _ if op.is_linalg() => {
            Ok(linalg::transpose(op, &with_zeros(x, c), &linear, &all_cotangents())?)
        }
        (Op::Concatenate { axis }, _) => {
            let (mut start, mut parts) = (DimExpr::from(0), Vec::new());
            for role in x {
                let length = type_of(role).shape()[*axis].clone();
                parts.extend(fixed(role).is_none().then(|| c.slice(*axis, &start, &length, 1)));
                start = start + length;
            }
            Ok(parts)
        }
        // An update is read before its elements are cleared, so that clearing needs no copy.
        _ => {
            let terms = linear.iter().rev().map(|&i| of_operand(op, x, i, c));
            Ok(terms.collect::<Option<Vec<_>>>()?.into_iter().rev().collect())
        }
    };
    Some(terms.map(|terms| {
        linear.iter().zip(terms).for_each(|(&i, term)| sums[i] = total([sums[i], Some(term)]))
    }))
}

fn fixed<'a>(role: &Role<'a>) -> Option<Term<'a>> {
    if let Role::Fixed(term) = role { Some(*term) } else { None }
}

fn all_fixed<'a>(roles: &[Role<'a>]) -> Option<Vec<Term<'a>>> {
    roles.iter().map(fixed).collect()
}

fn type_of(role: &Role<'_>) -> ValueType {
    match role {
        Role::Fixed(term) => term.value_type(),
        Role::Linear(of) => of.clone(),
    }
}

fn zeros<'a>(beside: Term<'a>, of: &ValueType) -> Term<'a> {
    Term::constant(beside.emitter(), of.dtype(), Scalar::Int(0)).broadcast(of.shape(), &[])
}

/// The operands, with zeros for those that are linear.
fn with_zeros<'a>(x: &[Role<'a>], beside: Term<'a>) -> Vec<Term<'a>> {
    x.iter().map(|role| fixed(role).unwrap_or_else(|| zeros(beside, &type_of(role)))).collect()
}

/// The cotangent of operand `i`, for that of the only result.
fn of_operand<'a>(op: &Op, x: &[Role<'a>], i: usize, c: Term<'a>) -> Option<Term<'a>> {
    let of = type_of(&x[i]);
    let shape = of.shape();
    Some(match (op, i) {
        (Op::Unary(UnaryOp::Neg | UnaryOp::Conj) | Op::Reverse { .. } | Op::Triangle { .. }, _) => {
            c.apply(op.clone(), &[])
        }
        (Op::Unary(UnaryOp::Real) | Op::Convert { .. }, _) if c.dtype().is_inexact() => {
            c.convert(of.dtype())
        }
        (Op::Unary(UnaryOp::Imag), _) => c.zeros_like().complex(-c),
        (Op::Bitcast { dtype }, _) if dtype.real() == of.dtype().real() => {
            c.conj().bitcast(of.dtype()).conj()
        }
        (Op::Binary(BinaryOp::Add), _) | (Op::Binary(BinaryOp::Sub), 0) => c,
        (Op::Binary(BinaryOp::Sub), _) => -c,
        (Op::Binary(BinaryOp::Mul), _) => c * fixed(&x[1 - i])?,
        (Op::Binary(BinaryOp::LeftAbsorbingMul), 0) => c.left_absorbing_mul(fixed(&x[1])?),
        (Op::Binary(BinaryOp::AbsorbingMul | BinaryOp::LeftAbsorbingMul), _) => {
            c.absorbing_mul(fixed(&x[1 - i])?)
        }
        (Op::Binary(BinaryOp::Div), 0) => c / fixed(&x[1])?,
        (Op::Binary(BinaryOp::Complex), 0) => c.real(),
        (Op::Binary(BinaryOp::Complex), _) => -c.imag(),
        (Op::Convolution { windows }, 0) => {
            convolution::image_cotangent(windows, shape, fixed(&x[1])?, c)
        }
        (Op::Convolution { windows }, _) => {
            convolution::kernel_cotangent(windows, fixed(&x[0])?, shape, c)
        }
        (Op::GroupedProduct { group }, _) => {
            grouped::product_cotangent(group, i, fixed(&x[1 - i])?, c)
        }
        (Op::GroupedCopy { group }, _) => {
            c.apply(Op::GroupedCopy { group: group.reversed().into() }, &[])
        }
        (Op::Select, 1) => c.masked(fixed(&x[0])?),
        (Op::Select, 2) => c.unless(fixed(&x[0])?, 0.0),

        (Op::Reduce { op: ReduceOp::Sum, axes }, _) => c.unreduce(shape, axes),
        (Op::Reduce { op: ReduceOp::Mean, axes }, _) => {
            let (c, size) = (c.widened(), axes.iter().map(|&axis| &shape[axis]).product());
            let count = c.size(c.dtype().real(), size);
            (c / count.convert(c.dtype())).convert(of.dtype()).unreduce(shape, axes)
        }
        (&Op::Cumulative { op: CumulativeOp::Sum, axis }, _) => {
            c.reversed(axis).apply(op.clone(), &[]).reversed(axis)
        }
        (&Op::Recurrence { axis }, 1) => {
            let factors = fixed(&x[0])?.reversed(axis).shifted(axis, 0.0);
            factors.apply(op.clone(), &[c.reversed(axis)]).reversed(axis)
        }

        (Op::Transpose { axes }, _) => c.transpose(&ascending_order(axes)),
        (Op::Reshape { .. }, _) => c.reshape(shape),
        (Op::Broadcast { shape, axes }, _) => c
            .sum(&other_axes(axes, shape.len()))
            .transpose(&ascending_order(&ascending_order(axes))),
        (Op::Slice { starts, sizes, steps }, _) => {
            let interior = Vec::from_iter(steps.iter().map(|step| step - 1));
            let rest = |a: usize| {
                &shape[a] - &starts[a] - &sizes[a] - (&sizes[a] - 1).maximum(0) * interior[a]
            };
            let (low, high) = (starts.clone(), (0..shape.len()).map(rest).collect());
            c.reshape(sizes).apply(Op::Pad { low, high, interior }, &[0.0.beside(c)])
        }
        (Op::Pad { low, high, interior }, 0) => unpadded(c, [low, high], interior, shape),
        (Op::Pad { .. }, _) => {
            let is_operand = is_unpadded(op, type_of(&x[0]).shape(), c);
            c.unless(is_operand, 0.0).sum(&Vec::from_iter(0..c.rank()))
        }
        (&Op::PadTo { axis, .. }, _) => c.slice(axis, 0, &shape[axis], 1),
        (Op::Diagonal { axes }, _) => {
            let order = [other_axes(axes, shape.len()), axes.into()].concat();
            let widen = |square: Term<'a>, axis: usize| {
                square.apply(Op::PadTo { axis, length: shape[order[axis]].clone() }, &[])
            };
            let widened = (shape.len() - 2..shape.len()).fold(c.embed_diagonal(), widen);
            widened.transpose(&ascending_order(&order))
        }
        (Op::EmbedDiagonal, _) => c.diagonal().reshape(shape),

        (Op::Scatter { op: ScatterOp::Add, .. }, 0) => c,
        (Op::Scatter { op: ScatterOp::Add, axes }, 2) => {
            Arrivals::new(&c.shape(), fixed(&x[1])?, axes, shape).read(c)
        }
        (Op::Scatter { op: ScatterOp::Set, .. }, 0) => {
            c.apply(op.clone(), &[fixed(&x[1])?, zeros(c, &type_of(&x[2]))])
        }
        (Op::Scatter { op: ScatterOp::Set, axes }, 2) => {
            let arrivals = Arrivals::new(&c.shape(), fixed(&x[1])?, axes, shape);
            arrivals.without_overwritten(arrivals.read(c))
        }
        (Op::DynamicUpdateSlice, 0) => {
            c.apply(op.clone(), &[vec![zeros(c, &type_of(&x[1]))], all_fixed(&x[2..])?].concat())
        }
        (Op::DynamicUpdateSlice, 1) => {
            c.apply(Op::DynamicSlice { sizes: shape.into() }, &all_fixed(&x[2..])?)
        }
        _ => return None,
    })
}

/// The elements that a padding took from an operand of this shape, with zeros for those that it cut off.
fn unpadded<'a>(
    c: Term<'a>,
    [low, high]: [&[DimExpr]; 2],
    interior: &[usize],
    shape: &[DimExpr],
) -> Term<'a> {
    let none = vec![DimExpr::from(0); shape.len()];
    let steps = interior.iter().map(|gap| gap + 1).collect();
    let (whole, starts) = if low.iter().chain(high).all(DimExpr::is_never_negative) {
        (c, low.into())
    } else {
        let [low, high] = [low, high].map(|amounts| amounts.iter().map(|n| -n).collect());
        (c.apply(Op::Pad { low, high, interior: vec![0; shape.len()] }, &[0.0.beside(c)]), none)
    };
    whole.apply(Op::Slice { starts, sizes: shape.into(), steps }, &[])
}

fn einsum<'a>(
    op: &Op,
    x: &[Role<'a>],
    slot: usize,
    c: Term<'a>,
) -> Result<Vec<Term<'a>>, RuleError> {
    // The gradient for a slot does not read what is in it.
    let operands = with_zeros(x, c);
    let equation = equation_of(op, &Vec::from_iter(x.iter().map(type_of)))?;
    let (derivative, operands) =
        derivative(&equation, &operands, &[vec![(x.len(), c)]], vec![slot]);
    if x.len() > 2 || derivative.equation.may_slice() {
        results_of(Op::EinsumDerivative { derivative }, &operands)
    } else {
        let tree = tree_for(&derivative.equation, &operands, &Sizes::default());
        Ok(derivative.expand(&tree.map_err(|error| RuleError::Failed(error.into()))?, &operands))
    }
}

/// The direction that is linear changes places with the wanted slots.
fn einsum_derivative<'a>(
    op: &EinsumDerivative,
    x: &[Role<'a>],
    linear: &[usize],
    cotangents: &[Cotangent<'a>],
) -> Option<Result<Vec<Term<'a>>, RuleError>> {
    let (point, mut rest) = x.split_at(op.output_slot());
    let (mut directions, mut wanted) = (Vec::new(), None);
    for slots in &op.directions {
        let own;
        (own, rest) = rest.split_at(slots.len());
        match all_fixed(own) {
            Some(terms) => directions.push(slots.iter().copied().zip(terms).collect()),
            None => {
                let linear = slots.iter().zip(own).filter(|(_, role)| fixed(role).is_none());
                wanted = Some(Vec::from_iter(linear.map(|(&slot, _)| slot)));
            }
        }
    }
    let given = op.wanted.iter().zip(cotangents);
    directions.push(given.filter_map(|(&slot, &c)| Some((slot, c?))).collect());
    let wanted = wanted.filter(|slots| slots.len() == linear.len())?;
    let (derivative, operands) = derivative(&op.equation, &all_fixed(point)?, &directions, wanted);
    Some(results_of(Op::EinsumDerivative { derivative }, &operands))
}
