//! Linear algebra: StableHLO's two ops, and the calls into LAPACK that JAX makes on a CPU.
//!
//! The core ops fail on a matrix that they cannot work with, but these must give NaN and go on. So such a matrix is
//! replaced before the core op, and its results are [spoiled] after it.

mod elimination;
mod householder;
mod spectral;

use tenloom_ops::linalg::Triangular;
use tenloom_ops::{DimExpr, IntoTerm, ReduceOp, Term, Triangle, ValueType};
use tenloom_tensor::{DType, Scalar};

use super::recorder::Recorder;
use super::{Rule, Terms, Use};
use crate::Problem;
use crate::error::{Outcome, ensure};

/// The rule for a target such as `lapack_dgetrf_ffi`.
pub(super) fn lapack_rule(target: &str) -> Option<Rule> {
    let routine = target.strip_prefix("lapack_")?.strip_suffix("_ffi")?;
    Some(match routine.strip_prefix(['s', 'd', 'c', 'z'])? {
        "gees" => spectral::gees,
        "geev" => spectral::geev,
        "gehrd" => householder::gehrd,
        "geqp3" => householder::geqp3,
        "geqrf" => householder::geqrf,
        "gesdd" | "gesvd" => spectral::gesdd,
        "getrf" => elimination::getrf,
        "gtsv" => elimination::gtsv,
        "orgqr" | "ungqr" => householder::orgqr,
        "ormqr" | "unmqr" => householder::ormqr,
        "potrf" => elimination::potrf,
        "syevd" | "heevd" => spectral::syevd,
        "sytrd" | "hetrd" => householder::sytrd,
        "trsm" => trsm,
        _ => return None,
    })
}

pub(super) fn cholesky<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [a] = it.matrices()?;
    let triangle = if it.op.flag("lower")? { Triangle::Lower } else { Triangle::Upper };
    Ok(vec![elimination::cholesky(a.widened(), triangle).convert(a.dtype())])
}

pub(super) fn triangular_solve<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let options = [it.op.flag("left_side")?, it.op.flag("lower")?, it.op.flag("unit_diagonal")?];
    let names = [("NO_TRANSPOSE", b'N'), ("TRANSPOSE", b'T'), ("ADJOINT", b'C')];
    let transposition = super::elementwise::find(&names, it.op.word("transpose_a")?);
    solve(it, options, transposition.unwrap_or_default())
}

fn trsm<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let options =
        [it.letter("side")? == b'L', it.letter("uplo")? == b'L', it.letter("diag")? == b'U'];
    solve(it, options, it.letter("trans_x")?)
}

/// `transposition` is LAPACK's letter.
fn solve<'r>(
    it: &Use<'_, 'r>,
    [is_left, is_lower, is_unit]: [bool; 3],
    transposition: u8,
) -> Terms<'r> {
    let [a, b] = it.matrices()?.map(Term::widened);
    let form = match (is_lower, is_unit) {
        (true, false) => Triangular::Lower,
        (true, true) => Triangular::UnitLower,
        (false, false) => Triangular::Upper,
        (false, true) => Triangular::UnitUpper,
    };
    let (a, form) = match transposition {
        b'N' => (a, form),
        b'T' => (a.t(), form.transposed()),
        b'C' => (a.h(), form.transposed()),
        _ => return Err(Problem::Invalid("the matrix must be plain, transposed or adjoint").into()),
    };
    let x = match is_left {
        true => elimination::substitute(form, a, b),
        false => elimination::substitute(form.transposed(), a.t(), b.t()).t(),
    };
    Ok(vec![x.convert(it.operands[1].dtype())])
}

impl<'r> Use<'_, 'r> {
    /// The operands, of which the first must be a batch of matrices.
    fn matrices<const N: usize>(&self) -> Outcome<[Term<'r>; N]> {
        let operands = self.exactly()?;
        ensure(operands[0].rank() >= 2, "the operand must be a matrix").map(|()| operands)
    }

    /// One of LAPACK's options, which the text gives as a character's code.
    fn letter(&self, name: &'static str) -> Outcome<u8> {
        self.op.integer(name, None)
    }

    fn triangle(&self) -> Outcome<Triangle> {
        Ok(if self.letter("uplo")? == b'L' { Triangle::Lower } else { Triangle::Upper })
    }

    /// The results, with zeros for those that are `None` or left out at the end, such as an `info` of success.
    fn results(&self, given: impl IntoIterator<Item = Option<Term<'r>>>) -> Terms<'r> {
        let zeros = |of: &ValueType| {
            Term::constant(self.scope.recorder, of.dtype(), Scalar::Int(0))
                .broadcast(of.shape(), &[])
        };
        let all = self.op.result_types.iter().zip(given.into_iter().chain(std::iter::repeat(None)));
        Ok(all
            .map(|(of, given)| given.map_or_else(|| zeros(of), |it| it.convert(of.dtype())))
            .collect())
    }
}

/// The Hermitian matrix that has this triangle, but for the imaginary part of its diagonal.
fn mirrored(a: Term<'_>, triangle: Triangle) -> Term<'_> {
    a.h().unless(in_triangle(a, triangle), a)
}

/// Whether each element is on the diagonal or on that side of it.
fn in_triangle(like: Term<'_>, triangle: Triangle) -> Term<'_> {
    let (rows, columns) = (like.positions(like.row_axis()), like.positions(like.last_axis()));
    if triangle == Triangle::Lower { rows.greater_equal(columns) } else { rows.less_equal(columns) }
}

/// The matrices with `diag(1, 2, ...)` in place of each that is not finite, and which those are.
fn tamed<'r>(recorder: &'r Recorder, a: Term<'r>) -> Outcome<[Term<'r>; 2]> {
    let is_wild = !a.is_finite().reduce(ReduceOp::All, &[a.row_axis(), a.last_axis()]);
    // Derivatives pass the replacement unchanged, so that a spoiled result's NaN reaches the matrix.
    let replaced =
        |part, by: Term<'r>| recorder.as_rounding(part, |x| x.unless(is_wild.repeated(a), by));
    let distinct = (a.positions(a.row_axis()) + 1).masked(a.is_diagonal());
    let real = replaced(a.real_part(), distinct.convert(a.dtype().real()))?;
    let whole =
        if a.is_complex() { real.complex(replaced(a.imag(), real.zeros_like())?) } else { real };
    Ok([whole, is_wild])
}

/// NaN where a mask over the leading axes is true. It is a product, since selecting a constant would have the derivative 0.
fn spoiled<'r>(x: Term<'r>, mask: Term<'r>) -> Term<'r> {
    x * 1.0.beside(x).unless(mask, f64::NAN).repeated(x)
}

/// The vector `0, 1, ..., count - 1`.
fn indices(beside: Term<'_>, count: impl Into<DimExpr>) -> Term<'_> {
    beside.zeros(&[count.into()]).positions(0)
}

/// LAPACK's `info` for pivots: the number of the first that is zero, counted from 1, or else 0.
fn first_zero(pivots: Term<'_>) -> Term<'_> {
    let (last, none) = (pivots.last_axis(), i128::from(i64::MAX));
    let first = (pivots.positions(last) + 1)
        .unless(pivots.not_equal(0.0), none)
        .reduce(ReduceOp::Min, &[last]);
    first.unless(first.equal(none), 0).convert(DType::I32)
}
