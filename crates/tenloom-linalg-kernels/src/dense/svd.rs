//! The singular value decomposition.

use faer::{Mat, MatRef, Par};
use tenloom_ops::linalg::Defect;

use super::divide::Spectrum;
use super::reduction::Bidiagonalised;
use super::{
    Field, Result, embedded, fix_phase, jacobi, multiply, normalised, parts, product, qr, small,
    unit_for,
};

/// Up to this many values, QR steps on the whole matrix are quickest.
const SMALL: usize = 40;

/// Which singular vectors are wanted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Vectors {
    /// Those of so many of the largest values.
    Leading(usize),
    Thin,
    Full,
}

impl Vectors {
    pub(crate) const NONE: Self = Self::Leading(0);

    /// How many there are on each side of a matrix of this shape.
    pub(super) fn widths(self, (m, n): (usize, usize)) -> [usize; 2] {
        match self {
            Self::Leading(count) => [count; 2],
            Self::Thin => [m.min(n); 2],
            Self::Full => [m, n],
        }
    }
}

/// `U · diag(s) · Vᴴ`, with descending values.
pub(crate) struct Factors<T> {
    pub u: Mat<T>,
    pub s: Vec<f64>,
    pub v: Mat<T>,
}

pub(crate) fn svd<T: Field>(
    a: MatRef<'_, T>,
    vectors: Vectors,
    threads: Par,
) -> Result<Factors<T>> {
    let mut factors = in_any_gauge(a, vectors, threads)?;
    let Factors { u, s, v } = &mut factors;
    for j in 0..u.ncols().max(v.ncols()) {
        if j < s.len() {
            multiply(v.col_as_slice_mut(j), fix_phase(u.col_as_slice_mut(j)));
        } else {
            fix_phase(if j < u.ncols() { u.col_as_slice_mut(j) } else { v.col_as_slice_mut(j) });
        }
    }
    Ok(factors)
}

fn in_any_gauge<T: Field>(a: MatRef<'_, T>, vectors: Vectors, threads: Par) -> Result<Factors<T>> {
    let ((m, n), widths) = (a.shape(), vectors.widths(a.shape()));
    if m < n {
        // The transpose has the conjugate vectors.
        let Factors { mut u, s, mut v } = in_any_gauge(a.transpose(), vectors, threads)?;
        [&mut u, &mut v].into_iter().for_each(conjugate);
        return Ok(Factors { u: v, s, v: u });
    }
    let unit = unit_for(a.norm_max());
    let quickly =
        (n > SMALL || !small::suits(a)).then(|| match m >= 2 * n && vectors != Vectors::Full {
            true => by_triangle(a, vectors, threads),
            false => parts::in_pool(threads, || by_band(a, unit, widths, threads)),
        });
    let mut factors = match quickly {
        None | Some(Err(Defect::NoConvergence)) => {
            let (a, _) = normalised(a)?;
            let mut all = small::svd(a.as_ref(), vectors)
                .map_or_else(|| jacobi::svd(a.as_ref(), vectors, threads), Ok)?;
            all.u.truncate(m, widths[0]);
            all.v.truncate(n, widths[1]);
            all
        }
        Some(outcome) => outcome?,
    };
    factors.s.iter_mut().for_each(|value| *value *= unit);
    Ok(factors)
}

pub(crate) fn conjugate<T: Field>(a: &mut Mat<T>) {
    (0..a.ncols()).for_each(|j| a.col_as_slice_mut(j).iter_mut().for_each(|x| *x = x.conjugate()));
}

/// A tall matrix is made square by products first, which are much quicker than the reduction to a band.
fn by_triangle<T: Field>(a: MatRef<'_, T>, vectors: Vectors, threads: Par) -> Result<Factors<T>> {
    let (q, r) = qr::qr(normalised(a)?.0.as_ref(), a.ncols(), threads)?;
    let factors = in_any_gauge(r.as_ref(), vectors, threads)?;
    Ok(Factors { u: product(q.as_ref(), factors.u.as_ref(), threads)?, ..factors })
}

fn by_band<T: Field>(
    a: MatRef<'_, T>,
    unit: f64,
    widths: [usize; 2],
    threads: Par,
) -> Result<Factors<T>> {
    let reduced = Bidiagonalised::new(a, unit, threads)?;
    let Spectrum { values, vectors: [u, v] } =
        reduced.band.singular_triplets(widths[1], threads)?;
    let (mut u, mut v) =
        (embedded(u, [a.nrows(), widths[0]])?, embedded(v, [a.ncols(), widths[1]])?);
    let outcomes = parts::join(
        threads,
        || reduced.u.apply(u.as_mut(), threads),
        || reduced.v.apply(v.as_mut(), threads),
    );
    outcomes.0.and(outcomes.1).map(|()| Factors { u, s: values, v })
}
