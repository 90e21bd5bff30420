//! Squares of magnitudes, written without the magnitude and its kink at zero.

use tenloom_ops::{BinaryOp, Op, ReduceOp, Term, UnaryOp};
use tenloom_program::{Instruction, Value};
use tenloom_tensor::{Complex64, Primitive};

use super::{Source, maker};

/// How many ops may lie between a magnitude and its square. Beyond that, second derivatives at zero are NaN.
const REACH: usize = 12;
/// The same for the products that a square is one factor of.
const MOST_NESTED_PRODUCTS: usize = 3;

pub(super) fn is_magnitude(op: &Op) -> bool {
    use ReduceOp::{Norm, RootMeanSquare};
    matches!(op, Op::Unary(UnaryOp::Abs) | Op::Reduce { op: Norm | RootMeanSquare, .. })
}

/// The `result` of an instruction in smooth terms, if it holds the square of a magnitude.
pub(super) fn smooth<'b>(
    source: &Source<'b, '_>,
    instruction: &Instruction,
    result: Term<'b>,
) -> Option<Term<'b>> {
    let x = instruction.operands();
    let square = match instruction.op() {
        Op::Binary(BinaryOp::Mul) => source.product(x)?,
        Op::Binary(BinaryOp::Pow) => {
            let half = source.constant(x[1]).filter(|&n| n > 0.0 && n % 2.0 == 0.0)? / 2.0;
            let square = source.square(x[0], REACH)?;
            if half == 1.0 { square } else { square.map(|square| square.pow(half)) }
        }
        Op::Reduce { op: ReduceOp::SumOfSquares, axes } if !source.term(x[0]).is_complex() => {
            source.square(x[0], REACH)?.map(|square| square.sum(axes))
        }
        _ => return None,
    };
    // A scaled square may leave the range where the result does not, so it stands in only at the kink.
    let at_kink = || result.unless(result.equal(0.0) & square.term.equal(0.0), square.term);
    Some(if square.is_scaled { at_kink() } else { square.term })
}

struct Square<'b> {
    term: Term<'b>,
    /// Whether other factors have been multiplied in, or it has been converted.
    is_scaled: bool,
}

impl<'b> Square<'b> {
    fn map(self, f: impl FnOnce(Term<'b>) -> Term<'b>) -> Self {
        Self { term: f(self.term), ..self }
    }

    fn scaled(self, op: BinaryOp, by: Term<'b>) -> Self {
        Self { term: self.term.binary(op, by), is_scaled: true }
    }
}

impl<'b> Source<'b, '_> {
    /// The square of a value that is a magnitude, a view of one or a multiple of one.
    fn square(&self, value: Value, reach: usize) -> Option<Square<'b>> {
        let (_, instruction) = maker(self.program, value)?;
        let (op, x, reach) = (instruction.op(), instruction.operands(), reach.checked_sub(1)?);
        let plain = |term| Some(Square { term, is_scaled: false });
        let of_other = |i: usize| self.term(x[i]) * self.term(x[i]);
        match *op {
            Op::Unary(UnaryOp::Abs) => match self.term(x[0]) {
                z if z.is_complex() => plain(z.real() * z.real() + z.imag() * z.imag()),
                _ => self.square(x[0], reach).or_else(|| plain(of_other(0))),
            },
            Op::Reduce { op: op @ (ReduceOp::Norm | ReduceOp::RootMeanSquare), ref axes } => {
                let [sum, of_squares] = match op {
                    ReduceOp::Norm => [ReduceOp::Sum, ReduceOp::SumOfSquares],
                    _ => [ReduceOp::Mean, ReduceOp::MeanOfSquares],
                };
                let (terms, axes) = (self.term(x[0]), axes.clone());
                match self.square(x[0], reach).filter(|_| !terms.is_complex()) {
                    Some(square) => Some(square.map(|square| square.reduce(sum, &axes))),
                    None => plain(terms.apply(Op::Reduce { op: of_squares, axes }, &[])),
                }
            }
            Op::Convert { dtype } if !dtype.is_inexact() => None,
            Op::Convert { .. }
            | Op::Reshape { .. }
            | Op::Broadcast { .. }
            | Op::Transpose { .. }
            | Op::Slice { .. } => {
                let square =
                    self.square(x[0], reach).filter(|square| square.term.dtype().is_inexact())?;
                let is_scaled = square.is_scaled || matches!(op, Op::Convert { .. });
                Some(Square { term: square.term.apply(self.builder.renamed(op), &[]), is_scaled })
            }
            Op::Unary(UnaryOp::Neg) => self.square(x[0], reach),
            Op::Binary(BinaryOp::Div) => {
                Some(self.square(x[0], reach)?.scaled(BinaryOp::Div, of_other(1)))
            }
            Op::Binary(BinaryOp::Mul) => (0..2).find_map(|i| {
                let square = self.square(x[i], reach.saturating_sub(1))?;
                Some(square.scaled(BinaryOp::Mul, of_other(1 - i)))
            }),
            _ => None,
        }
    }

    /// A product of which two factors are the same magnitude, such as `(k·r)·r`.
    fn product(&self, operands: &[Value]) -> Option<Square<'b>> {
        let pair = |a, b| self.are_same(a, b, REACH).then(|| self.square(a, REACH)).flatten();
        if let Some(square) = pair(operands[0], operands[1]) {
            return Some(square);
        }
        let [left, right] = [0, 1].map(|side| self.factors(operands[side], MOST_NESTED_PRODUCTS));
        let mut pairs = (0..left.len()).flat_map(|i| (0..right.len()).map(move |j| (i, j)));
        pairs.find_map(|(i, j)| {
            let others = [&left[..i], &left[i + 1..], &right[..j], &right[j + 1..]].concat();
            let square = pair(left[i], right[j])?;
            Some(others.iter().fold(square, |all, &x| all.scaled(BinaryOp::Mul, self.term(x))))
        })
    }

    fn factors(&self, value: Value, depth: usize) -> Vec<Value> {
        match maker(self.program, value) {
            Some((_, product)) if depth > 0 && *product.op() == Op::Binary(BinaryOp::Mul) => {
                product.operands().iter().flat_map(|&x| self.factors(x, depth - 1)).collect()
            }
            _ => vec![value],
        }
    }

    /// Whether two values are one, or come from the same ones by the same views and magnitudes.
    fn are_same(&self, a: Value, b: Value, reach: usize) -> bool {
        let made_alike = || {
            let [(_, a), (_, b)] = [maker(self.program, a)?, maker(self.program, b)?];
            let (&[x], &[y], op) = (a.operands(), b.operands(), a.op()) else { return None };
            let is_pure = is_magnitude(op)
                || op.is_elementwise()
                || matches!(op, Op::Reshape { .. } | Op::Broadcast { .. });
            Some(is_pure && op == b.op() && self.are_same(x, y, reach.checked_sub(1)?))
        };
        a == b || made_alike().unwrap_or(false)
    }

    /// The real number that all of a value's elements are.
    fn constant(&self, value: Value) -> Option<f64> {
        let (_, instruction) = maker(self.program, value)?;
        match *instruction.op() {
            Op::Constant { value, .. } => {
                Some(Complex64::from_scalar(value)).filter(|z| z.im == 0.0).map(|z| z.re)
            }
            Op::Broadcast { .. } => self.constant(instruction.operands()[0]),
            _ => None,
        }
    }
}
