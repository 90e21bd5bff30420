//! The tangents of the factors of `svd`, `eigh` and `eig`.
//!
//! Where values coincide, a change of the matrix [couples](super::spectrum) them, and the tangent of a vector of values
//! cannot say so. Before a function is differentiated, [smoothing](crate::smoothing) therefore finds out what it does with
//! the factors, and replaces each decomposition by an [`Op::Track`] that suits that.

use tenloom_ops::linalg::{
    Basis, Decomposition, MatrixOp, MissingDerivative, PIVOT_SHARE, TrackMasks, VectorUse, epsilon,
};
use tenloom_ops::{CumulativeOp, DimExpr, Dual, Op, ReduceOp, RuleError, Term};
use tenloom_tensor::DType;

use super::spectrum::{Groups, Spectrum};
use super::{I, guarded, peak, quotient_unless, reciprocal_unless, solve};
use crate::terms::{cusp_where, results_of, values_of};

/// Which of an op's results make up `left · diag(values) · right`. Axes before theirs are a batch.
#[derive(Clone, Copy)]
pub(crate) struct Factors {
    of: Decomposition,
    /// A vector.
    pub values: usize,
    /// A matrix with a column for each value.
    pub left: Option<usize>,
    /// A matrix with a row for each value.
    pub right: Option<usize>,
    /// Whether the op knows which values the next slice of its results keeps.
    pub expects_cut: bool,
}

/// `None` unless the op is a spectral decomposition that has yet to be [coupled].
pub(crate) fn factors(op: &Op) -> Option<Factors> {
    let (of, has_vectors) = match *op {
        Op::Track { of, usage: VectorUse::Unknown, .. } => (of, true),
        Op::Matrix(MatrixOp::Svdvals) => (Decomposition::Svd, false),
        Op::Matrix(MatrixOp::Eigvalsh) => (Decomposition::Eigh, false),
        Op::Matrix(op) => (*Decomposition::ALL.iter().find(|of| of.op() == op)?, true),
        _ => return None,
    };
    Some(Factors {
        of,
        values: has_vectors.into(),
        left: has_vectors.then_some(0),
        right: (has_vectors && of == Decomposition::Svd).then_some(2),
        expects_cut: matches!(
            op,
            Op::Track { masks: TrackMasks::Kept | TrackMasks::LeadingKept, .. }
        ),
    })
}

/// What a function does with a decomposition.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    /// Whether it would give the same for any other basis in which `diag(values)` is written.
    pub is_invariant: bool,
    pub vectors: BondUsage,
}

/// What a function does with the axis that counts a decomposition's vectors.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BondUsage {
    /// At most it contracts the axis between two vectors of one side, as in `u · uᴴ`.
    OneSided,
    /// It also contracts the axis between the two sides, as in `u · vh`.
    Rebuilt,
    /// It does something else, or the axis leaves the function.
    Unknown,
}

/// A decomposition that is ready to be differentiated.
pub(crate) struct Coupled<'a> {
    /// The op's results.
    pub results: Vec<Term<'a>>,
    /// The values among them.
    pub values: Term<'a>,
    /// The values as they enter products with the vectors.
    pub weights: Term<'a>,
    /// A matrix of zeros, whose tangent is what a change adds beside the diagonal of values.
    pub coupling: Term<'a>,
    /// Whether each pair of values is so close that only the coupling resolves a derivative between them. If the op
    /// gives only the leading values, the columns go on to the others.
    pub are_repeated: Term<'a>,
}

/// Applies an op that has [`factors`], for a function with this `usage` of them.
pub(crate) fn coupled<'a>(
    op: &Op,
    operands: &[Term<'a>],
    usage: Usage,
) -> Result<Coupled<'a>, RuleError> {
    let Factors { of, left, .. } = factors(op).ok_or(RuleError::Missing)?;
    let count = of.factor_count();
    let (operands, masks) = match *op {
        Op::Track { masks: TrackMasks::Coupled, .. } => {
            (operands[..=count].into(), TrackMasks::None)
        }
        Op::Track { masks, .. } => (operands.into(), masks),
        _ => {
            let factors = results_of(of.op().into(), &[operands[0].stop_gradient()])?;
            ([operands, &factors].concat(), TrackMasks::None)
        }
    };
    let known = if usage.is_invariant { VectorUse::Invariant } else { VectorUse::Single };
    let (whole_masks, whole) = whole_operands(of, masks, &operands);
    let groups = Groups::new(of, known, whole_masks, &whole);
    let mut results = results_of(Op::Track { of, usage: known, masks }, &operands)?;
    let [_, leading] = results[0].matrix_shape();

    let (computed, mut weights) = (results[1], results[1]);
    if let [vanishing_u, vanishing_vh] = results.split_off(count + 1)[..] {
        // A value that vanishes is a kink, which the rules see only to first order.
        let at_kink = |order| cusp_where(groups.vanish.first_columns(&leading), computed, order);
        results[1] = computed + at_kink(2);
        weights = groups.raised(results[1]);
        match usage.vectors {
            BondUsage::OneSided => {}
            // The raised value cancels between the product and the vectors' tangents.
            BondUsage::Rebuilt => {
                (results[0], results[2]) = (results[0] + vanishing_u, results[2] + vanishing_vh);
            }
            // Other ops would drown it in their rounding errors.
            BondUsage::Unknown => weights = weights + at_kink(1),
        }
    }
    let (values, coupling) = (results[1], results[count]);
    let results = match op {
        Op::Track { .. } => results,
        _ if left.is_some() => results[..count].into(),
        _ => vec![values],
    };
    Ok(Coupled {
        results,
        values,
        weights,
        coupling,
        are_repeated: groups.are_repeated.first_rows(&leading),
    })
}

/// The masks and the operands with which an [`Op::Track`] gives whole factors.
fn whole_operands<'a>(
    of: Decomposition,
    masks: TrackMasks,
    operands: &[Term<'a>],
) -> (TrackMasks, Vec<Term<'a>>) {
    if !masks.is_leading() {
        return (masks, operands.into());
    }
    let (keeps, factors) = (operands[1 + of.factor_count()], &operands[2 + of.factor_count()..]);
    (TrackMasks::Kept, [&operands[..1], factors, &[keeps.resized(&factors[1].shape())]].concat())
}

/// The tangents of an [`Op::Track`] with these fields. There may be more than it has results `y`.
pub(super) fn tangents<'a>(
    of: Decomposition,
    usage: VectorUse,
    masks: TrackMasks,
    x: &[Dual<'a>],
    y: &[Term<'a>],
) -> Result<Vec<Term<'a>>, RuleError> {
    let (da, count, vectors) = (x[0].tangent_or_zero(), of.factor_count(), y[0]);
    let (whole_masks, operands) = whole_operands(of, masks, &values_of(x));
    let groups = Groups::new(of, usage, whole_masks, &operands);
    // The rule needs the whole factors, and the results for vanishing values, as functions of the matrix.
    let known = if usage == VectorUse::Unknown { VectorUse::Single } else { usage };
    let whole = match (known, whole_masks) == (usage, masks) {
        true => y.into(),
        false => results_of(Op::Track { of, usage: known, masks: whole_masks }, &operands)?,
    };
    let values = if of == Decomposition::Svd { groups.raised(whole[1]) } else { whole[1] };
    let [_, leading] = vectors.matrix_shape();
    let spectrum = &Spectrum { values, coupling: whole[count], groups, count: leading };
    let basis = completed(vectors, whole[0]);
    let mut tangents = match of {
        Decomposition::Svd => {
            let da = with_null_block(&whole, spectrum, da);
            svd([basis, completed(y[2].h(), whole[2].h())], spectrum, da)
        }
        Decomposition::Eigh => eigh(basis, spectrum, da),
        _ => eig(basis, spectrum, da),
    };
    // How fast each vector's length and phase leave its gauge.
    let of_length = (of == Decomposition::Eig).then(|| {
        (vectors.conj() * tangents[0]).real().sum(&[vectors.row_axis()]).convert(vectors.dtype())
    });
    let of_phase = (vectors.is_complex() && usage != VectorUse::Invariant)
        .then(|| phase_drift(vectors, tangents[0]));
    for drift in of_length.into_iter().chain(of_phase) {
        let [first, second] = drift.pairs();
        tangents[0] = tangents[0] - vectors.scale_columns(drift);
        tangents[count] = tangents[count] + y[count] * (first - second);
        if of == Decomposition::Svd {
            tangents[2] = tangents[2] + y[2].scale_rows(drift);
        }
    }
    Ok(tangents)
}

/// The `leading` columns, and then the others of the `whole`. All cotangents of a vector then meet in one op, which
/// can tell what cancels.
fn completed<'a>(leading: Term<'a>, whole: Term<'a>) -> Term<'a> {
    let ([_, k], [_, n], axis) = (leading.matrix_shape(), whole.matrix_shape(), whole.last_axis());
    if k == n {
        return leading;
    }
    leading.concatenate(axis, &[whole.slice(axis, &k, &n - &k, 1)]).like(whole)
}

/// How fast each column's phase turns away from its gauge, times `i`.
fn phase_drift<'a>(vectors: Term<'a>, change: Term<'a>) -> Term<'a> {
    let rows = vectors.row_axis();
    let is_large =
        vectors.abs().greater_equal((peak(vectors, &[rows]) * PIVOT_SHARE).per_column(vectors));
    let is_pivot =
        is_large.convert(DType::I32).cumulative(CumulativeOp::Sum, rows).equal(1) & is_large;
    let at_pivot = |x: Term<'a>| x.masked(is_pivot).sum(&[rows]);
    (at_pivot(change.imag()) / at_pivot(vectors.real())).convert(vectors.dtype()) * I
}

fn eigh<'a>(v: Term<'a>, spectrum: &Spectrum<'a>, da: Term<'a>) -> Vec<Term<'a>> {
    let change = v.h().matmul(da.hermitian_part().matmul(spectrum.leading(v)));
    let [x, values, coupling] = spectrum.split(change, Basis::Orthonormal);
    vec![v.matmul(x), values, coupling]
}

fn eig<'a>(v: Term<'a>, spectrum: &Spectrum<'a>, da: Term<'a>) -> Vec<Term<'a>> {
    // The vectors have length 1, so their least singular value says how many digits solving with them costs.
    let singular_values = v.stop_gradient().apply(MatrixOp::Svdvals.into(), &[]);
    let is_small = singular_values.less(0.1 * epsilon(v.dtype()).sqrt());
    let is_defective = is_small.reduce(ReduceOp::Any, &[v.row_axis()]).repeated(v);
    let change = solve(v.unless(is_defective, v.identity_like()), da.convert(v.dtype()).matmul(v));
    let [x, values, coupling] =
        spectrum.split(guarded(MissingDerivative::Eig, change, is_defective), Basis::Oblique);
    vec![v.matmul(x), values, coupling]
}

/// The factors cannot follow all that the matrix gains among its vanishing values. Like the coupling, the rest is
/// zero but has a derivative. It acts on the other vectors as this change of `da` does.
fn with_null_block<'a>(whole: &[Term<'a>], spectrum: &Spectrum<'a>, da: Term<'a>) -> Term<'a> {
    let Spectrum { values, groups: Groups { peak, vanish, .. }, .. } = *spectrum;
    let [u, vh, vanishing_u, vanishing_vh] = [0, 2, 4, 5].map(|result| whole[result]);
    // In units of the largest value, so that nothing on the way is larger than the derivative.
    let values = values / peak.unless(peak.equal(0.0), 1.0).repeated(values);
    let (r, raised) = (reciprocal_unless(values, vanish), values.stop_gradient());
    let times = Term::absorbing_matmul;
    let from_left = |rest| times(u.scale_columns(r), times(vh, times(da.h(), rest)));
    let from_right = |rest| times(times(times(rest, da.h()), u), vh.scale_rows(r));
    let rests =
        [times(vanishing_u, vh.scale_rows(raised)), times(u.scale_columns(raised), vanishing_vh)];
    rests.into_iter().fold(da, |sum, rest| sum + from_left(rest) + from_right(rest))
}

/// U rotates by `X + Y` and V by `X − Y`. The longer of the two also leaves its span.
fn svd<'a>([u, v]: [Term<'a>; 2], spectrum: &Spectrum<'a>, da: Term<'a>) -> Vec<Term<'a>> {
    let ([m, k], [n, _]) = (u.matrix_shape(), v.matrix_shape());
    let (da_v, dah_u) = (da.matmul(spectrum.leading(v)), da.h().matmul(spectrum.leading(u)));
    let change = u.h().matmul(da_v);
    let adjoint = if spectrum.count == k { change.h() } else { v.h().matmul(dah_u) };
    let hermitian = change * 0.5 + adjoint * 0.5;
    let skew = change - hermitian;
    let [x, values, coupling] = spectrum.split(hermitian, Basis::Orthonormal);
    let y = spectrum.over_sums(skew);

    // For a square factor this would be rounding error, and then be divided by a singular value.
    let if_longer = |x: Term<'a>, length: DimExpr| {
        x * x.size(x.dtype().real(), (length - &k).minimum(1)).convert(x.dtype())
    };
    let beyond_u = if_longer(da_v - u.matmul(change), m);
    let beyond_v = if_longer(dah_u - v.matmul(adjoint), n);

    // The same terms for the values that vanish.
    let (raised, is_ordinary) = (spectrum.values.stop_gradient(), !spectrum.groups.vanish);
    let [first, second] = spectrum.pairs(is_ordinary);
    let vanishing_y = quotient_unless(skew, spectrum.sums(raised), first | second);
    let vanishing = |beyond: Term<'a>| {
        let per_column = |x: Term<'a>| spectrum.leading(x).per_column(beyond);
        quotient_unless(beyond, per_column(raised), per_column(is_ordinary))
    };
    vec![
        u.matmul(x + y) + spectrum.divide(beyond_u),
        values,
        (v.matmul(x - y) + spectrum.divide(beyond_v)).h(),
        coupling,
        vanishing(beyond_u) + u.absorbing_matmul(vanishing_y),
        (vanishing(beyond_v) - v.absorbing_matmul(vanishing_y)).h(),
    ]
}
