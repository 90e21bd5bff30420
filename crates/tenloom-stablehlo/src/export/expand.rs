//! Ops in terms of those that StableHLO has.

use std::sync::Arc;

use tenloom_ops::{
    BinaryOp, Comparison, IndexAxes, IntoTerm, Op, ReduceOp, Term, Triangle, UnaryOp, ValueType,
    formulas,
};
use tenloom_tensor::{DType, Kind, Scalar};

use super::Printer;

impl Printer {
    /// `None` if the op can be printed as it is.
    pub(super) fn expand<'p>(
        &'p self,
        op: &Op,
        operands: &[Term<'p>],
        result: &ValueType,
    ) -> Option<Term<'p>> {
        let (dtype, shape) = (result.dtype(), result.shape());
        let zero = || Term::constant(self, dtype, Scalar::Int(0));
        let is_empty = |of: &ValueType| of.shape().contains(&0.into());
        let x = match op {
            Op::Size { size, .. } => {
                return Some(Term::constant(self, dtype, size.as_constant()?.into()));
            }
            Op::Iota { length, .. } if dtype != DType::I64 => {
                let counts = Op::Iota { dtype: DType::I64, length: length.clone() };
                return Some(Term::of(self, counts, &[]).convert(dtype));
            }
            _ => *operands.first()?,
        };
        let (from, of) = (x.dtype(), x.value_type());
        let is_complex = from.kind() == Kind::Complex;
        Some(match op {
            // StableHLO is stricter about the attributes of ops that have nothing to do.
            _ if is_empty(result) && !matches!(op, Op::Broadcast { .. }) => {
                zero().broadcast(shape, &[])
            }
            Op::Scatter { .. } if is_empty(&operands[2].value_type()) => x,
            Op::Scatter { op, axes } => self.scatter_for_xla(*op, axes, operands)?,
            Op::Convolution { .. } if operands.iter().any(|x| is_empty(&x.value_type())) => {
                zero().broadcast(shape, &[])
            }
            Op::StopGradient => x,
            Op::Unary(op) => unary(*op, x)?,
            Op::Binary(BinaryOp::AbsorbingMul) => {
                (x * operands[1]).unless(x.equal(0.0) | operands[1].equal(0.0), 0.0)
            }
            Op::Binary(BinaryOp::LeftAbsorbingMul) => (x * operands[1]).unless(x.equal(0.0), 0.0),
            Op::Reduce { op, axes } if op.is_statistic() => formulas::statistic(*op, x, axes),
            Op::Binary(BinaryOp::Pow) if !from.is_inexact() => integer_power(x, operands[1]),
            &Op::Recurrence { axis } => recurrence(x, operands[1], axis)?,
            Op::Binary(op @ (BinaryOp::Maximum | BinaryOp::Minimum)) if is_complex => {
                let y = operands[1];
                let loses = if *op == BinaryOp::Maximum { x.less(y) } else { x.greater(y) };
                x.unless(!x.is_nan() & (y.is_nan() | loses), y)
            }
            Op::Compare(comparison) if is_complex => lexicographic(*comparison, x, operands[1])?,
            Op::Clamp => operands[1].maximum(x).minimum(operands[2]),
            Op::Convert { .. } if is_complex && dtype == DType::Bool => x.not_equal(0.0),
            Op::Convert { .. } if is_complex && dtype.kind() != Kind::Complex => {
                x.real().convert(dtype)
            }
            Op::Bitcast { .. } if is_complex || dtype.kind() == Kind::Complex => {
                bitcast_by_parts(x, result)
            }
            // These accumulate in `f32` here.
            Op::Reduce { .. }
            | Op::Cumulative { .. }
            | Op::Convolution { .. }
            | Op::DotGeneral { .. }
            | Op::Einsum { .. }
                if matches!(from, DType::F16 | DType::BF16) =>
            {
                let wide = Vec::from_iter(operands.iter().map(|x| x.widened()));
                Term::of(self, op.clone(), &wide).convert(dtype)
            }
            Op::DotGeneral { .. } if from == DType::Bool => {
                let counts = Vec::from_iter(operands.iter().map(|x| x.convert(DType::I64)));
                Term::of(self, op.clone(), &counts).convert(dtype)
            }
            Op::Reduce { op: ReduceOp::SumOfSquares, axes } => {
                let squares =
                    if is_complex { x.real() * x.real() + x.imag() * x.imag() } else { x * x };
                squares.sum(axes)
            }
            &Op::Argsort { axis, direction } => {
                let sort = Op::Sort { axis, keys: operands.len(), direction };
                Term::all_of(self, sort, &[operands, &[x.positions(axis)]].concat())?.pop()?
            }
            Op::Diagonal { axes } => diagonal(x, *axes),
            Op::EmbedDiagonal => {
                let rows = x.broadcast(shape, &Vec::from_iter(0..of.rank()));
                rows.masked(rows.is_diagonal())
            }
            &Op::Triangle { keep, shift } => {
                let offset = x.positions(x.last_axis()) - x.positions(x.row_axis());
                let beyond =
                    if keep == Triangle::Lower { Comparison::Greater } else { Comparison::Less };
                x.unless(offset.compare(beyond, i128::from(shift)), zero())
            }
            Op::PadTo { .. } => x.resized(shape),
            Op::Einsum { equation } => super::einsum::pairwise(equation, operands)?,
            _ => return None,
        })
    }
}

fn unary(op: UnaryOp, x: Term<'_>) -> Option<Term<'_>> {
    Some(match (op, x.dtype().kind()) {
        (UnaryOp::Abs, Kind::Unsigned) => x,
        (UnaryOp::Sign, Kind::Unsigned) => x.minimum(1),
        (UnaryOp::Conj, _) => x.real().complex(-x.imag()),
        (UnaryOp::IsFinite, Kind::Complex) => x.real().unary(op) & x.imag().unary(op),
        (UnaryOp::Cbrt, Kind::Complex) => {
            let (modulus, angle) = (x.abs().unary(op), x.imag().atan2(x.real()) / 3.0);
            (modulus * angle.cos()).complex(modulus * angle.sin())
        }
        _ => return None,
    })
}

/// Squares and multiplies, since XLA's own power reads only six bits of an integer exponent.
fn integer_power<'p>(base: Term<'p>, exponent: Term<'p>) -> Term<'p> {
    let (mut power, mut square) = (1.beside(base), base);
    for bit in 0..8 * base.dtype().size() {
        power = power.unless((exponent & (1_i128 << bit)).not_equal(0), power * square);
        square = square * square;
    }
    power.unless(exponent.less(0) & base.abs().not_equal(1), 0)
}

fn lexicographic<'p>(comparison: Comparison, x: Term<'p>, y: Term<'p>) -> Option<Term<'p>> {
    if matches!(comparison, Comparison::Equal | Comparison::NotEqual) {
        return None;
    }
    let by_real = x.real().compare(comparison, y.real());
    let by_imag = x.imag().compare(comparison, y.imag());
    Some(by_real.unless(x.real().equal(y.real()), by_imag) & !x.is_nan() & !y.is_nan())
}

/// StableHLO does not bitcast between complex and other types, so this goes by way of flat bytes.
fn bitcast_by_parts<'p>(x: Term<'p>, result: &ValueType) -> Term<'p> {
    let (dtype, count) = (result.dtype(), x.value_type().element_count());
    let column = x.reshape(&[count.clone(), 1.into()]);
    let reals =
        if x.is_complex() { column.real().concatenate(1, &[column.imag()]) } else { column };
    let (part, bytes) = (dtype.real(), count * x.dtype().size());
    let pieces = [bytes.floor_div(part.size()), part.size().into()];
    let rank = if part.size() > 1 { 2 } else { 1 };
    let parts = reals.bitcast(DType::U8).reshape(&pieces[..rank]).bitcast(part);
    let side = |start: usize| parts.slice(0, start, result.element_count(), 2);
    if dtype == part { parts } else { side(0).complex(side(1)) }.reshape(result.shape())
}

/// Replaces two axes by their diagonal, which becomes the last axis.
fn diagonal(x: Term<'_>, axes: [usize; 2]) -> Term<'_> {
    let of = x.value_type();
    let length = of.shape()[axes[0]].minimum(&of.shape()[axes[1]]);
    let indices = 0.0.beside(x).broadcast(&[length, 2.into()], &[]).positions(0);
    let others = (0..of.rank()).filter(|axis| !axes.contains(axis));
    let window = Vec::from_iter(others.map(|axis| of.shape()[axis].clone()));
    let sorted = vec![axes[0].min(axes[1]), axes[0].max(axes[1])];
    let (dense, batch) = ((0..window.len()).collect(), Vec::new());
    let axes = IndexAxes { window: dense, collapsed: sorted.clone(), batch, indexed: sorted };
    x.apply(Op::Gather { axes: Arc::new(axes), window }, &[indices])
}

/// Each round doubles the number of terms that every element has taken in.
fn recurrence<'p>(mut a: Term<'p>, mut b: Term<'p>, axis: usize) -> Option<Term<'p>> {
    let length = a.value_type().shape()[axis].as_constant()?;
    let reaches = std::iter::successors(Some(1_i64), |reach| reach.checked_mul(2));
    for reach in reaches.take_while(|&reach| reach < length) {
        let earlier = |x: Term<'p>| x.padded(axis, reach.into(), (-reach).into());
        (a, b) = (a.absorbing_mul(earlier(a)), a.absorbing_mul(earlier(b)) + b);
    }
    Some(b)
}
