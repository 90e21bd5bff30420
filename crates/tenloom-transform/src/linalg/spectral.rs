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

use super::spectrum::{Groups, Spectrum, sums};
use super::{I, guarded, identity, peak, quotient, quotient_unless, reciprocal_unless, solve};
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
        expects_cut: matches!(op, Op::Track { masks: TrackMasks::Kept, .. }),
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
    /// Whether each pair of values is so close that only the coupling resolves a derivative between them.
    pub are_repeated: Term<'a>,
}

/// Applies an op that has [`factors`], for a function with this `usage` of them.
pub(crate) fn coupled<'a>(
    op: &Op,
    operands: &[Term<'a>],
    usage: Usage,
) -> Result<Coupled<'a>, RuleError> {
    let Factors { of, left, expects_cut, .. } = factors(op).ok_or(RuleError::Missing)?;
    let count = of.factor_count();
    let operands = match op {
        Op::Track { .. } => operands[..1 + count + usize::from(expects_cut)].to_vec(),
        _ => [operands, &results_of(of.op().into(), &[operands[0].stop_gradient()])?].concat(),
    };
    let masks = if expects_cut { TrackMasks::Kept } else { TrackMasks::None };
    let known = if usage.is_invariant { VectorUse::Invariant } else { VectorUse::Single };
    let groups = Groups::new(of, known, masks, &operands);
    let mut results = results_of(Op::Track { of, usage: known, masks }, &operands)?;

    let (computed, mut weights) = (results[1], results[1]);
    if let [vanishing_u, vanishing_vh] = results.split_off(count + 1)[..] {
        // A value that vanishes is a kink, which the rules see only to first order.
        let at_kink = |order| cusp_where(groups.vanish, computed, order);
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
    Ok(Coupled { results, values, weights, coupling, are_repeated: groups.are_repeated })
}

/// The tangents of an [`Op::Track`] with these fields. There may be more than it has results `y`.
pub(super) fn tangents<'a>(
    of: Decomposition,
    usage: VectorUse,
    masks: TrackMasks,
    x: &[Dual<'a>],
    y: &[Term<'a>],
) -> Vec<Term<'a>> {
    let (da, count, vectors) = (x[0].tangent_or_zero(), of.factor_count(), y[0]);
    let groups = Groups::new(of, usage, masks, &values_of(x));
    let values = if of == Decomposition::Svd { groups.raised(y[1]) } else { y[1] };
    let spectrum = &Spectrum { values, coupling: y[count], groups };
    let mut tangents = match of {
        Decomposition::Svd => {
            let da = with_null_block(x[0].value, [vectors, y[2]], spectrum, da);
            svd([vectors, y[2]], spectrum, da)
        }
        Decomposition::Eigh => eigh(vectors, spectrum, da),
        _ => eig(vectors, spectrum, da),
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
    tangents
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
    let [x, values, coupling] =
        spectrum.split(v.h().matmul(da.hermitian_part()).matmul(v), Basis::Orthonormal);
    vec![v.matmul(x), values, coupling]
}

fn eig<'a>(v: Term<'a>, spectrum: &Spectrum<'a>, da: Term<'a>) -> Vec<Term<'a>> {
    // The vectors have length 1, so their least singular value says how many digits solving with them costs.
    let singular_values = v.stop_gradient().apply(MatrixOp::Svdvals.into(), &[]);
    let is_small = singular_values.less(0.1 * epsilon(v.dtype()).sqrt());
    let is_defective = is_small.reduce(ReduceOp::Any, &[v.row_axis()]).repeated(v);
    let change = solve(v.unless(is_defective, identity(v)), da.convert(v.dtype()).matmul(v));
    let [x, values, coupling] =
        spectrum.split(guarded(MissingDerivative::Eig, change, is_defective), Basis::Oblique);
    vec![v.matmul(x), values, coupling]
}

/// The factors cannot follow all that `a` gains among its vanishing values. Like the coupling, the rest is zero
/// but has a derivative. It acts on the other vectors as this change of `da` does.
fn with_null_block<'a>(
    a: Term<'a>,
    [u, vh]: [Term<'a>; 2],
    spectrum: &Spectrum<'a>,
    da: Term<'a>,
) -> Term<'a> {
    let Spectrum { values, groups: Groups { peak, vanish, .. }, .. } = *spectrum;
    // In units of the largest value, so that nothing on the way is larger than the derivative.
    let unit = peak.unless(peak.equal(0.0), 1.0);
    let rest = a - u.matmul(spectrum.matrix()).matmul(vh);
    let rest = quotient(rest - rest.stop_gradient(), unit.repeated(rest));
    let r = reciprocal_unless(values / unit.repeated(values), vanish);
    let times = Term::absorbing_matmul;
    let from_left = times(u.scale_columns(r), times(times(vh, da.h()), rest));
    let from_right = times(times(rest, times(da.h(), u)), vh.scale_rows(r));
    da + from_left + from_right
}

/// U rotates by `X + Y` and V by `X − Y`. The longer of the two also leaves its span.
fn svd<'a>([u, vh]: [Term<'a>; 2], spectrum: &Spectrum<'a>, da: Term<'a>) -> Vec<Term<'a>> {
    let (da_v, uh_da) = (da.matmul(vh.h()), u.h().matmul(da));
    let change = u.h().matmul(da_v);
    let hermitian = change.hermitian_part();
    let skew = change - hermitian;
    let [x, values, coupling] = spectrum.split(hermitian, Basis::Orthonormal);
    let y = spectrum.over_sums(skew);

    // For a square factor this would be rounding error, and then be divided by a singular value.
    let (inverse, [m, k], [_, n]) = (spectrum.inverse(), u.matrix_shape(), vh.matrix_shape());
    let if_longer = |x: Term<'a>, length: DimExpr| {
        x * x.size(x.dtype().real(), (length - &k).minimum(1)).convert(x.dtype())
    };
    let beyond_u = if_longer(da_v - u.matmul(change), m);
    let beyond_v = if_longer(uh_da - change.matmul(vh), n);

    // The same terms for the values that vanish.
    let (raised, is_ordinary) = (spectrum.values.stop_gradient(), !spectrum.groups.vanish);
    let [first, second] = is_ordinary.pairs();
    let vanishing_y = quotient_unless(skew, sums(raised), first | second);
    vec![
        u.matmul(x + y) + beyond_u.matmul(inverse),
        values,
        (y - x).matmul(vh) + inverse.matmul(beyond_v),
        coupling,
        u.absorbing_matmul(vanishing_y)
            + quotient_unless(beyond_u, raised.per_column(u), is_ordinary.per_column(u)),
        vanishing_y.absorbing_matmul(vh)
            + quotient_unless(beyond_v, raised.repeated(vh), is_ordinary.repeated(vh)),
    ]
}
