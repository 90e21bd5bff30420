//! The module `tenloom.linalg`.

#![expect(non_snake_case, reason = "NumPy has an argument `UPLO`")]

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tenloom::linalg::{self, Hermitian, Norm, Triangular, Truncation};
use tenloom::{Array, Axes, Result};

use super::reduction::in_dtype;
use super::{functions, manipulation};
use crate::arguments::{Input, Integers, Term, all_or, choice, invalid, reduced};
use crate::dtype::DTypeArg;
use crate::tree::record;

functions! {
    register [manipulation::matmul, manipulation::matrix_transpose, manipulation::tensordot, manipulation::vecdot]

    /// The lower triangular `l` of `x = l @ l.conj().mT`, or with `upper` its conjugate transpose.
    cholesky(x, /, *, upper=false) |x: Input, upper: bool|
        linalg::cholesky(&x).and_then(|lower| if upper { lower.adjoint() } else { Ok(lower) });
    /// The cross product of vectors of length 3 along an axis.
    cross(x1, x2, /, *, axis=-1) |x1: Input, x2: Input, axis: i64| x1.cross(&x2, axis);
    /// The determinant.
    det(x, /) |x: Input| linalg::det(&x);
    /// The determinant's sign, and the logarithm of its magnitude.
    slogdet(x, /) |x: Input| linalg::slogdet(&x).and_then(|it| record!(SlogdetResult(it.sign, it.log_abs)));
    /// A diagonal of the last two axes. A positive `offset` takes one above the main diagonal.
    diagonal(x, /, *, offset=0) |x: Input, offset: i64| x.diagonal(offset, [-2, -1]);
    /// The sum of a `diagonal`.
    trace(x, /, *, offset=0, dtype=None) |x: Input, offset: i64, dtype: Option<DTypeArg>|
        in_dtype(&x.diagonal(offset, [-2, -1])?, dtype, |x| x.sum(-1));
    /// The complex eigenvalues and right eigenvectors of a square matrix, descending in modulus.
    eig(x, /) |x: Input| linalg::eig(&x).and_then(|it| record!(EigResult(it.values, it.vectors)));
    /// The eigenvalues of `eig` alone.
    eigvals(x, /) |x: Input| linalg::eig(&x).map(|it| it.values);
    /// The ascending eigenvalues and the eigenvectors of a Hermitian matrix.
    ///
    /// Any other matrix is an error, unless `UPLO` says to read only its lower (`"L"`) or upper (`"U"`) triangle.
    eigh(x, /, UPLO=None) |x: Input, UPLO: Option<&str>|
        linalg::eigh_with(&x, reading(UPLO)?).and_then(|it| record!(EigResult(it.values, it.vectors)));
    /// The eigenvalues of `eigh` alone.
    eigvalsh(x, /, UPLO=None) |x: Input, UPLO: Option<&str>| linalg::eigvalsh_with(&x, reading(UPLO)?);
    /// The matrix exponential.
    expm(x, /) |x: Input| linalg::expm(&x);
    /// The principal matrix logarithm.
    logm(x, /) |x: Input| linalg::logm(&x);
    /// The principal square root of a matrix.
    sqrtm(x, /) |x: Input| linalg::sqrtm(&x);
    /// The inverse. A matrix that is singular to its precision is an error.
    inv(x, /) |x: Input| linalg::inv(&x);
    /// The pseudo-inverse, in which singular values up to `rtol` times the largest count as zero.
    pinv(x, /, *, rtol=None) |x: Input, rtol: Option<Term>| rtol.map_or_else(|| linalg::pinv(&x), |rtol| linalg::pinv_above(&x, rtol));
    /// The number of singular values above `rtol` times the largest.
    matrix_rank(x, /, *, rtol=None) |x: Input, rtol: Option<Term>|
        rtol.map_or_else(|| linalg::matrix_rank(&x), |rtol| linalg::matrix_rank_with(&x, rtol));
    /// A square matrix to an integer power.
    matrix_power(x, n, /) |x: Input, n: i64| linalg::matrix_power(&x, n);
    /// The product of each element of one vector with each of another.
    outer(x1, x2, /) |x1: Input, x2: Input| x1.outer(&x2);
    /// The QR factorisation, with a diagonal of `R` that is not negative. With `mode="complete"`, `Q` is square.
    qr(x, /, mode="reduced") |x: Input, mode: &str| {
        let is_complete = choice("mode", mode, &[("reduced", false), ("complete", true)])?;
        let factors = if is_complete { linalg::full_qr(&x) } else { linalg::qr(&x) }?;
        record!(QRResult(factors.q, factors.r))
    };
    /// The solution of `x1 @ x = x2`. `x2` is a vector if it has one axis, and else a stack of matrices.
    solve(x1, x2, /) |x1: Input, x2: Input| linalg::solve(&x1, &x2);
    /// As `solve`, reading only the upper triangle of `x1`, or the lower one.
    solve_triangular(x1, x2, /, *, lower=false) |x1: Input, x2: Input, lower: bool|
        linalg::solve_triangular(&x1, &x2, if lower { Triangular::Lower } else { Triangular::Upper });
    /// The singular value decomposition. With `full_matrices=False` it is the thin one, which is quicker.
    svd(x, /, full_matrices=true, compute_uv=true) |x: Input, full_matrices: bool, compute_uv: bool| {
        if !compute_uv {
            return linalg::svdvals(&x).map(Into::into);
        }
        let factors = if full_matrices { linalg::full_svd(&x) } else { linalg::svd(&x) }?;
        record!(SVDResult(factors.u, factors.s, factors.vh))
    };
    /// The singular values alone, descending.
    svdvals(x, /) |x: Input| linalg::svdvals(&x);
    /// The largest singular values and their vectors. `max_rank`, `cutoff` (relative to the largest),
    /// `absolute_cutoff` and `discarded_weight` each limit how many are kept. With `whole_groups`, a relative
    /// tolerance, values that are so close are kept or dropped together.
    truncated_svd(x, /, **truncation) |x: Input; truncation: TruncationArg| {
        let kept = linalg::truncated_svd(&x, truncation.unwrap_or_default().0)?;
        record!(TruncatedSVDResult(kept.u, kept.s, kept.vh, kept.discarded_weight))
    };

    /// The norm of order `ord` of the vectors along some axes, or else of all elements.
    vector_norm(x, /, *, axis=None, keepdims=false, ord=2.0) |x: Input, axis: Option<Integers>, keepdims: bool, ord: f64|
        linalg::vector_norm(&x, ord, reduced(axis, keepdims));
    /// A norm of each matrix: `"fro"`, which is the default, `"nuc"`, or 1, 2 or infinity with either sign.
    matrix_norm(x, /, *, keepdims=false, ord=None) |x: Input, keepdims: bool, ord: Option<Order>|
        norm_over(&x, ord, [-2, -1].into(), keepdims);
    /// NumPy's `norm`: with an order and two axes it is `matrix_norm`, and else `vector_norm`.
    norm(x, /, ord=None, axis=None, keepdims=false) |x: Input, ord: Option<Order>, axis: Option<Integers>, keepdims: bool| {
        match (ord, all_or(axis.clone()).resolve(x.rank())?.len()) {
            (None, _) => linalg::vector_norm(&x, 2.0, reduced(axis, keepdims)),
            (Some(Order::Number(order)), 1) => linalg::vector_norm(&x, order, reduced(axis, keepdims)),
            (order, 2) => norm_over(&x, order, all_or(axis), keepdims),
            _ => Err(invalid("norm: this order needs two axes, or one if it is a number")),
        }
    };
}

fn reading(triangle: Option<&str>) -> Result<Hermitian> {
    let triangles = [("L", Hermitian::Lower), ("U", Hermitian::Upper)];
    triangle.map_or(Ok(Hermitian::Checked), |triangle| choice("UPLO", triangle, &triangles))
}

#[derive(FromPyObject)]
pub(crate) enum Order {
    #[pyo3(annotation = "float")]
    Number(f64),
    #[pyo3(annotation = "str")]
    Name(String),
}

/// A matrix norm over two axes.
fn norm_over(x: &Array, order: Option<Order>, axes: Axes, are_kept: bool) -> Result<Array> {
    const NORMS: [(&str, Norm); 8] = [
        ("fro", Norm::Frobenius),
        ("nuc", Norm::Nuclear),
        ("1", Norm::One),
        ("2", Norm::Spectral),
        ("inf", Norm::Infinity),
        ("-1", Norm::LeastOne),
        ("-2", Norm::LeastSpectral),
        ("-inf", Norm::LeastInfinity),
    ];
    let norm = match order {
        None => Norm::Frobenius,
        Some(Order::Number(number)) => choice("ord", &number.to_string(), &NORMS)?,
        Some(Order::Name(name)) => choice("ord", &name, &NORMS)?,
    };
    let axes = axes.resolve(x.rank())?;
    let matrices = x.transpose(Axes::from_iter(
        (0..x.rank()).filter(|axis| !axes.contains(axis)).chain(axes.clone()),
    ))?;
    linalg::matrix_norm(&matrices, norm)?.expand_dims(if are_kept { axes } else { Vec::new() })
}

/// The keyword arguments that limit a truncation.
#[derive(Default)]
pub(crate) struct TruncationArg(pub Truncation);

impl FromPyObject<'_, '_> for TruncationArg {
    type Error = PyErr;

    fn extract(keywords: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let mut given = keywords.cast::<PyDict>()?.iter().filter(|(_, value)| !value.is_none());
        let limit = |so_far: Truncation, (name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
            match name.extract()? {
                "max_rank" => Ok(so_far.max_rank(value.extract()?)),
                "cutoff" => Ok(so_far.cutoff(value.extract()?)),
                "absolute_cutoff" => Ok(so_far.absolute_cutoff(value.extract()?)),
                "discarded_weight" => Ok(so_far.discarded_weight(value.extract()?)),
                "whole_groups" => Ok(so_far.whole_groups(value.extract()?)),
                other => Err(PyTypeError::new_err(format!(
                    "a truncation takes max_rank, cutoff, absolute_cutoff, discarded_weight and whole_groups, not {other:?}"
                ))),
            }
        };
        given.try_fold(Truncation::default(), limit).map(Self)
    }
}
