//! Triangular factors, and what follows from them.

use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::lu::partial_pivoting::factor as partial;
use faer::linalg::triangular_solve as triangular;
use faer::{Mat, MatMut, MatRef, Par};
use tenloom_ops::linalg::{Defect, Triangular};

use super::svd::{Factors, Vectors, svd};
use super::{
    Field, Result, copy, identity, is_finite, make_hermitian, multiply, probe, product,
    with_workspace, zeros,
};

/// The lower factor of the Hermitian part.
pub(crate) fn cholesky<T: Field>(a: MatRef<'_, T>, threads: Par) -> Result<Mat<T>> {
    let (n, mut l) = (a.nrows(), copy(a)?);
    make_hermitian(&mut l);
    let size = llt::cholesky_in_place_scratch::<T>(n, threads, Default::default());
    let outcome = with_workspace(size, |stack| {
        llt::cholesky_in_place(l.as_mut(), Default::default(), threads, stack, Default::default())
    })?;
    for j in 0..n {
        l.col_as_slice_mut(j)[..j].fill(0.0.into());
        l[(j, j)] = l[(j, j)].real_part().into();
    }
    if outcome.is_ok() && is_finite(&l) { Ok(l) } else { Err(Defect::NotPositiveDefinite) }
}

/// Whether an element of the diagonal is so near overflow that faer's reciprocal of a complex number would be wrong.
fn has_huge_pivot<T: Field>(a: MatRef<'_, T>) -> bool {
    (0..a.nrows().min(a.ncols())).any(|k| a[(k, k)].size() > f64::MAX / 4.0)
}

/// Replaces `b` by the solution.
pub(crate) fn substitute<T: Field>(
    a: MatRef<'_, T>,
    form: Triangular,
    mut b: MatMut<'_, T>,
    threads: Par,
) {
    let mut quarter = None;
    if matches!(form, Triangular::Lower | Triangular::Upper) && has_huge_pivot(a) {
        quarter = Some(Mat::from_fn(a.nrows(), a.ncols(), |i, j| a[(i, j)] * 0.25));
        b.as_mut().col_iter_mut().for_each(|column| column.iter_mut().for_each(|x| *x = *x * 0.25));
    }
    let a = quarter.as_ref().map_or(a, Mat::as_ref);
    match form {
        Triangular::Lower => triangular::solve_lower_triangular_in_place(a, b, threads),
        Triangular::Upper => triangular::solve_upper_triangular_in_place(a, b, threads),
        Triangular::UnitLower => triangular::solve_unit_lower_triangular_in_place(a, b, threads),
        Triangular::UnitUpper => triangular::solve_unit_upper_triangular_in_place(a, b, threads),
    }
}

/// The rows and the columns in the order in which an elimination took them.
pub(crate) struct Order {
    pub rows: Vec<usize>,
    /// Empty if they stayed as they were.
    columns: Vec<usize>,
}

impl Order {
    fn column(&self, position: usize) -> usize {
        self.columns.get(position).copied().unwrap_or(position)
    }

    /// For a square matrix, one number for each step: its row, and as a higher digit one more than its column, if any.
    pub(crate) fn encoded(mut self) -> Vec<usize> {
        let n = self.rows.len();
        self.rows.iter_mut().zip(self.columns).for_each(|(row, column)| *row += n * (column + 1));
        self.rows
    }

    pub(crate) fn decoded(numbers: &[usize]) -> Self {
        let n = numbers.len();
        let columns = numbers.iter().filter_map(|number| Some((number / n).checked_sub(1)? % n));
        Self { rows: numbers.iter().map(|number| number % n).collect(), columns: columns.collect() }
    }

    fn parity(&self) -> f64 {
        let mut sign = 1.0;
        for mut order in [self.rows.clone(), self.columns.clone()] {
            for i in 0..order.len() {
                while let home = order[i]
                    && home != i
                {
                    order.swap(i, home);
                    sign = -sign;
                }
            }
        }
        sign
    }
}

/// Solves with the factors of [`Pivoted`].
pub(crate) fn solve<T: Field>(
    packed: MatRef<'_, T>,
    order: &Order,
    b: MatRef<'_, T>,
    threads: Par,
) -> Result<Mat<T>> {
    let mut x = Mat::from_fn(b.nrows(), b.ncols(), |i, j| b[(order.rows[i], j)]);
    substitute(packed, Triangular::UnitLower, x.as_mut(), threads);
    substitute(packed, Triangular::Upper, x.as_mut(), threads);
    if !order.columns.is_empty() {
        let permuted = x.clone();
        for (i, &row) in order.columns.iter().enumerate() {
            x.row_mut(row).copy_from(permuted.row(i));
        }
    }
    Ok(x)
}

/// As [`solve`], for the transposed matrix.
pub(crate) fn solve_transposed<T: Field>(
    packed: MatRef<'_, T>,
    order: &Order,
    b: MatRef<'_, T>,
    threads: Par,
) -> Result<Mat<T>> {
    let mut permuted = Mat::from_fn(b.nrows(), b.ncols(), |i, j| b[(order.column(i), j)]);
    let mut x = zeros(b.nrows(), b.ncols())?;
    substitute(packed.transpose(), Triangular::Lower, permuted.as_mut(), threads);
    substitute(packed.transpose(), Triangular::UnitUpper, permuted.as_mut(), threads);
    order.rows.iter().enumerate().for_each(|(i, &row)| x.row_mut(row).copy_from(permuted.row(i)));
    Ok(x)
}

/// `A[rows, columns] = L · U`.
pub(crate) struct Pivoted<T> {
    /// U, and L without its diagonal of ones.
    pub packed: Mat<T>,
    pub order: Order,
}

/// Where a pivot is looked for.
#[derive(Clone, Copy, PartialEq)]
enum Pivoting {
    /// In its column.
    Partial,
    /// In all that is left of the matrix.
    Complete,
}

impl<T: Field> Pivoted<T> {
    /// By partial pivoting, unless that makes elements grow and so loses digits. The matrix must be square.
    pub(crate) fn new(a: MatRef<'_, T>, threads: Par) -> Result<Self> {
        let partial = Self::partial(a, threads)?;
        if !partial.has_grown(a) {
            return Ok(partial);
        }
        Ok(Self::column_by_column(copy(a)?, Pivoting::Complete))
    }

    pub(crate) fn partial(a: MatRef<'_, T>, threads: Par) -> Result<Self> {
        const SMALLEST_BLOCKED: usize = 12;
        let (m, n) = a.shape();
        if m.min(n) >= SMALLEST_BLOCKED {
            let (mut packed, mut rows, mut inverse) = (copy(a)?, vec![0; m], vec![0; m]);
            let size = partial::lu_in_place_scratch::<usize, T>(m, n, threads, Default::default());
            with_workspace(size, |stack| {
                let (a, parameters) = (packed.as_mut(), Default::default());
                partial::lu_in_place(a, &mut rows, &mut inverse, threads, stack, parameters);
            })?;
            // It divides by a pivot that is zero.
            if is_finite(&packed) && !has_huge_pivot(packed.as_ref()) {
                return Ok(Self { packed, order: Order { rows, columns: Vec::new() } });
            }
        }
        Ok(Self::column_by_column(copy(a)?, Pivoting::Partial))
    }

    /// Whether an element of U is far larger than all of its row of `a`, or all of its column.
    fn has_grown(&self, a: MatRef<'_, T>) -> bool {
        // A random matrix's elements grow by about `√n`.
        let limit = 256.0 + a.nrows() as f64;
        let (n, mut of_rows) = (a.nrows(), vec![0.0_f64; a.nrows()]);
        // The search through `a` ends at the first element that is large enough, which is nearly always the first.
        let is_below = |x: &T, size: f64| x.size() * limit < size;
        let larger = |x: f64, y: f64| if y > x { y } else { x };
        for j in 0..n {
            let column = &self.packed.col_as_slice(j)[..=j];
            let mut peak = 0.0;
            for (of_row, x) in of_rows.iter_mut().zip(column) {
                (*of_row, peak) = (larger(*of_row, x.size()), larger(peak, x.size()));
            }
            if a.col(j).iter().all(|x| is_below(x, peak)) {
                return true;
            }
        }
        let mut rows = self.order.rows.iter().zip(of_rows);
        rows.any(|(&row, peak)| a.row(row).iter().all(|x| is_below(x, peak)))
    }

    fn column_by_column(mut packed: Mat<T>, pivoting: Pivoting) -> Self {
        let (m, n) = packed.shape();
        let columns = if pivoting == Pivoting::Complete { (0..n).collect() } else { Vec::new() };
        let mut order = Order { rows: (0..m).collect(), columns };
        for k in 0..m.min(n) {
            if pivoting == Pivoting::Complete {
                let sizes = (k..n).rev().map(|j| (packed.col(j).get(k..).norm_max(), j));
                let best = sizes.max_by(|x, y| x.0.total_cmp(&y.0)).map_or(k, |(_, j)| j);
                order.columns.swap(k, best);
                faer::perm::swap_cols_idx(packed.as_mut(), k, best);
            }
            // As LAPACK and faer measure a pivot.
            let size = |i: usize| Into::<faer::c64>::into(packed[(i, k)]).l1_norm();
            let best = (k..m).rev().max_by(|&i, &j| size(i).total_cmp(&size(j))).unwrap_or(k);
            order.rows.swap(k, best);
            (0..n).for_each(|j| packed.col_as_slice_mut(j).swap(k, best));
            let (phase, modulus) = (packed[(k, k)].phase().conjugate(), packed[(k, k)].modulus());
            if modulus == 0.0 {
                continue;
            }
            packed.col_as_slice_mut(k)[k + 1..].iter_mut().for_each(|x| *x = *x * phase / modulus);
            for j in k + 1..n {
                let (above, (multipliers, column)) = (packed[(k, j)], packed.two_cols_mut(k, j));
                let below = column.iter_mut().zip(multipliers.iter_mut()).skip(k + 1);
                below.for_each(|(x, multiplier)| *x -= *multiplier * above);
            }
        }
        Self { packed, order }
    }

    /// Whether changing each element of `a` by its own rounding error, at this `precision`, could make it singular, as
    /// far as an estimate tells. Scaling rows or columns does not change that.
    pub(crate) fn is_singular(&self, a: MatRef<'_, T>, precision: f64) -> Result<bool> {
        let (n, lu) = (a.nrows(), &self.packed);
        let is_left_of = |share: f64| {
            let cancelled =
                |k| (0..k).map(|j| lu[(k, j)].size() * share * lu[(j, k)].size()).sum::<f64>();
            (0..n).any(|k| lu[(k, k)].size() <= cancelled(k))
        };
        if !is_left_of(precision.sqrt()) {
            return Ok(false);
        } else if is_left_of(f64::EPSILON) {
            return Ok(true);
        }
        // One power step towards the spectral radius of `|A⁻¹| |A|`.
        let image = |x: &Mat<T>, signs: &Mat<T>| {
            let peak = x.norm_max();
            let term = |i, j| a[(i, j)].modulus() * (x[(j, 0)].modulus() / peak);
            let sum = |i| (0..n).map(|j| term(i, j)).sum::<f64>();
            let of_row = |i, _| signs[(i, 0)].phase().conjugate() * sum(i);
            solve(lu.as_ref(), &self.order, Mat::from_fn(n, 1, of_row).as_ref(), Par::Seq)
        };
        let probe = probe::<T>(n);
        let signs = solve_transposed(lu.as_ref(), &self.order, probe.as_ref(), Par::Seq)?;
        Ok(image(&image(&probe, &signs)?, &signs)?.norm_max() * precision >= 1.0)
    }

    fn pivots(&self) -> impl Iterator<Item = T> {
        (0..self.order.rows.len()).map(|k| self.packed[(k, k)])
    }

    /// The determinant's phase, which is 0 if it is, and the logarithm of its modulus.
    pub(crate) fn log_determinant(&self) -> (T, f64) {
        let logarithm: f64 = self.pivots().map(|pivot| pivot.modulus().ln()).sum();
        let phase =
            self.pivots().fold(T::from(self.order.parity()), |phase, pivot| phase * pivot.phase());
        (if logarithm == f64::NEG_INFINITY { 0.0.into() } else { phase }, logarithm + 0.0)
    }

    pub(crate) fn determinant(&self) -> T {
        let in_range =
            |product: T, pivot| Some(product * pivot).filter(|x: &T| x.size().is_normal());
        self.pivots().try_fold(T::from(self.order.parity()), in_range).unwrap_or_else(|| {
            let (phase, logarithm) = self.log_determinant();
            phase * logarithm.exp()
        })
    }
}

/// The determinant times the inverse, which a singular matrix has too.
pub(crate) fn adjugate<T: Field>(a: MatRef<'_, T>, threads: Par) -> Result<Mat<T>> {
    let (n, lu) = (a.nrows(), Pivoted::new(a, threads)?);
    let determinant = lu.determinant();
    if determinant.size().is_normal() {
        let mut result = solve(lu.packed.as_ref(), &lu.order, identity(n, n)?.as_ref(), threads)?;
        if is_finite(&result) {
            (0..n).for_each(|j| multiply(result.col_as_slice_mut(j), determinant));
            return Ok(result);
        }
    }
    let Factors { u, s, mut v } = svd(a, Vectors::Thin, threads)?;
    let [of_u, of_v] =
        [&u, &v].map(|x| Pivoted::new(x.as_ref(), threads).map(|lu| lu.determinant()));
    let (phase, logarithms) = (of_u? * of_v?.conjugate(), Vec::from_iter(s.iter().map(|x| x.ln())));
    for j in 0..n {
        let others: f64 = logarithms[..j].iter().chain(&logarithms[j + 1..]).sum();
        multiply(v.col_as_slice_mut(j), phase * others.exp());
    }
    product(v.as_ref(), u.adjoint(), threads)
}
