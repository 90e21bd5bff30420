//! LU factors, and the solutions and determinants that follow from them.

use tenloom_ops::linalg::{MatrixOp, Triangular};
use tenloom_ops::{BinaryOp, Direction, IntoTerm, Op, ReduceOp, Term};

use super::{in_all, nan_where, peak, phase, size};
use crate::Result;
use crate::export::checks::Flag;
use crate::export::{Printer, Terms};

/// `a[rows] = l · u`.
pub(super) struct Lu<'p> {
    /// `u`, and `l` without its diagonal of ones.
    packed: Term<'p>,
    /// For each step, the row that it swapped with its own.
    swaps: Term<'p>,
}

impl<'p> Lu<'p> {
    /// The determinant's phase, which is 0 if it is, and the logarithm of its modulus.
    pub(super) fn slogdet(&self) -> [Term<'p>; 2] {
        let (pivots, last) = (self.signed_pivots(), [self.swaps.last_axis()]);
        let logarithm = pivots.abs().log().sum(&last);
        let sign = phase(pivots).reduce(ReduceOp::Product, &last);
        [sign.unless(logarithm.equal(f64::NEG_INFINITY), 0.0), logarithm]
    }

    /// The product of the pivots, or by way of logarithms if that leaves the range of floats.
    pub(super) fn det(&self) -> Term<'p> {
        let product = self.signed_pivots().reduce(ReduceOp::Product, &[self.swaps.last_axis()]);
        let [sign, logarithm] = self.slogdet();
        (sign * logarithm.exp().convert(sign.dtype())).unless(is_normal(product), product)
    }

    fn signed_pivots(&self) -> Term<'p> {
        let (pivots, steps) =
            (self.packed.diagonal(), self.swaps.positions(self.swaps.last_axis()));
        pivots.unless(self.swaps.not_equal(steps), -pivots)
    }
}

impl Printer {
    pub(super) fn eliminate<'p>(&'p self, a: Term<'p>) -> Result<Lu<'p>> {
        self.getrf(a).map(|[packed, swaps]| Lu { packed, swaps })
    }

    pub(super) fn lu<'p>(&'p self, a: Term<'p>) -> Terms<'p> {
        let (lu, [m, n]) = (self.eliminate(a)?, a.matrix_shape());
        let (l, u) =
            (lu.packed.first_columns(&m.minimum(&n)), lu.packed.first_rows(&m.minimum(&n)));
        Ok(vec![l.tril(-1).unless(l.is_diagonal(), 1.0), u.triu(0), self.row_order(&lu)?])
    }

    /// The factors are NaN for a matrix that is singular at this `precision`.
    pub(super) fn solve_factors<'p>(&'p self, a: Term<'p>, precision: f64) -> Terms<'p> {
        let lu = self.eliminate(a)?;
        let (packed, rows) = (lu.packed, self.row_order(&lu)?);
        Ok(vec![nan_where(packed, is_singular(a, packed, rows, precision)), rows])
    }

    /// The determinant times the inverse. Only if a matrix has none does the batch pay for an SVD.
    pub(super) fn adjugate<'p>(&'p self, a: Term<'p>) -> Terms<'p> {
        let lu = self.eliminate(a)?;
        let inverse = solve(lu.packed, self.row_order(&lu)?, a.is_diagonal().convert(a.dtype()));
        let det = lu.det();
        let (is_regular, quick) =
            (is_normal(det) & in_all(inverse.is_finite()), inverse * det.repeated(a));
        let by_svd = || {
            let [u, s, vh] = a.results(MatrixOp::Svd.into(), &[]);
            let others = s.log().per_column(a).unless(a.is_diagonal(), 0.0).sum(&[a.last_axis()]);
            let sign = u.matmul(vh).apply(MatrixOp::Det.into(), &[]).repeated(a);
            let slow = vh.h().scale_columns(others.exp()).matmul(u.h()) * sign;
            Ok(vec![slow.unless(is_regular.repeated(a), quick)])
        };
        let are_all = is_regular.reduce(ReduceOp::All, &Vec::from_iter(0..a.row_axis()));
        let sides: [&dyn Fn() -> Terms<'p>; 2] = [&|| Ok(vec![quick]), &by_svd];
        self.branch(Flag::Captured, are_all, sides, &[a.value_type()])
    }

    /// Makes the swaps one after another.
    fn row_order<'p>(&'p self, &Lu { packed, swaps }: &Lu<'p>) -> Result<Term<'p>> {
        let (axis, shape) = (swaps.last_axis(), packed.shape());
        let (places, steps) = (swaps.zeros(&shape[..=axis]).positions(axis), swaps.positions(axis));
        if shape.contains(&0.into()) {
            return Ok(places);
        }
        let count = swaps.size(swaps.dtype(), swaps.shape()[axis].clone());
        let swap = |state: Vec<Term<'p>>| {
            let step = state[0];
            let other = swaps.masked(steps.equal(step)).sum(&[axis]).repeated(places);
            let sources =
                places.unless(places.equal(step), other).unless(places.equal(other), step);
            Ok(vec![step + 1, state[1].take_along(axis, sources)])
        };
        let first = vec![0.beside(swaps), places];
        Ok(self.repeat(Flag::Captured, first, |state| Ok(state[0].less(count)), swap)?[1])
    }
}

fn is_normal(x: Term<'_>) -> Term<'_> {
    x.is_finite() & size(x).greater_equal(f64::MIN_POSITIVE)
}

/// The orders of the rows and of the columns. Factors that a program holds as constants may come from complete pivoting,
/// which writes one more than the column as a pivot's higher digit.
fn orders(pivots: Term<'_>) -> [Term<'_>; 2] {
    let last = pivots.last_axis();
    let n = pivots.size(pivots.dtype(), pivots.shape()[last].clone());
    let digit = pivots / n;
    [pivots - digit * n, (digit - 1).unless(digit.equal(0), pivots.positions(last))]
}

/// Takes the rows of `b` in the order `from`, solves with two triangles, and puts the rows in the places `to`.
fn substitute<'p>(
    packed: Term<'p>,
    forms: [Triangular; 2],
    [from, to]: [Term<'p>; 2],
    b: Term<'p>,
) -> Term<'p> {
    let axis = b.row_axis();
    let step = |x, form| packed.apply(Op::TriangularSolve { form }, &[x]);
    let x = forms.into_iter().fold(b.take_along(axis, from.repeated(b)), step);
    let back = to.apply(Op::Argsort { axis, direction: Direction::Ascending }, &[]);
    x.take_along(axis, back.repeated(b))
}

pub(super) fn solve<'p>(packed: Term<'p>, pivots: Term<'p>, b: Term<'p>) -> Term<'p> {
    substitute(packed, [Triangular::UnitLower, Triangular::Upper], orders(pivots), b)
}

pub(super) fn solve_transposed<'p>(packed: Term<'p>, pivots: Term<'p>, b: Term<'p>) -> Term<'p> {
    let [rows, columns] = orders(pivots);
    substitute(packed.t(), [Triangular::Lower, Triangular::UnitUpper], [columns, rows], b)
}

/// The estimate that a device makes of whether rounding the elements of `a` could make it singular.
fn is_singular<'p>(a: Term<'p>, packed: Term<'p>, rows: Term<'p>, precision: f64) -> Term<'p> {
    let (axis, sizes) = (a.row_axis(), size(packed));
    let is_left_of = |share: f64| {
        let cancelled = (sizes * share * sizes.t()).tril(-1).sum(&[axis + 1]);
        sizes.diagonal().less_equal(cancelled).reduce(ReduceOp::Any, &[axis])
    };
    // One power step towards the spectral radius of `|A⁻¹| |A|`, from a column without structure.
    let turns = rows.positions(axis).stack(&[]).convert(sizes.dtype()) * 0.754_877_666_246_692_7;
    let probe = ((turns + 0.25).binary(BinaryOp::Rem, 1.0) - 0.5).convert(a.dtype());
    let signs = phase(solve_transposed(packed, rows, probe)).conj();
    let image = |x: Term<'p>| {
        let weights = a.abs().matmul(x.abs() / peak(x).repeated(x));
        solve(packed, rows, signs * weights.convert(a.dtype()))
    };
    let is_sensitive = (peak(image(image(probe))) * precision).greater_equal(1.0);
    is_left_of(f64::EPSILON) | (is_left_of(precision.sqrt()) & is_sensitive)
}
