//! The spectra of real bands, by divide and conquer (Cuppen, 1981; Gu and Eisenstat, 1995).
//!
//! A band is cut in two. In the basis of its halves' vectors it is diagonal but for a term of rank one.

mod merge;
mod secular;

use faer::{Mat, MatMut, Par};
use tenloom_ops::linalg::Defect;

use self::merge::Merge;
use self::secular::Poles;
use super::band::Band;
use super::{Result, parts, small, zeros};

/// Up to this size, QR steps are quicker.
const LEAF: usize = 16;
/// Below this size, a band stays on one thread.
const SHARED: usize = 64;

/// The values of a band in any order, and a column of each matrix of vectors for each.
pub(super) struct Spectrum<const N: usize> {
    pub values: Vec<f64>,
    pub vectors: [Mat<f64>; N],
}

/// Which rows of the vectors are computed. The values need only the first and the last.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rows {
    All,
    Outer,
}

#[derive(Clone, Copy)]
struct Division {
    rows: Rows,
    /// What counts as zero.
    tolerance: f64,
    threads: Par,
}

/// The eigenvalues of a tridiagonal band, and its vectors.
pub(super) fn of_tridiagonal(band: &Band, rows: Rows, threads: Par) -> Result<Spectrum<1>> {
    let (division, mut values) = (Division::new(band, rows, threads), band.diagonal.clone());
    let mut q = rows.matrix(values.len())?;
    division.tridiagonal(&mut values, &band.beside, q.as_mut())?;
    Ok(Spectrum { values, vectors: [q] })
}

/// As [`of_tridiagonal`], for the singular values of a bidiagonal band. The right vectors have a further row and column.
pub(super) fn of_bidiagonal(band: &Band, rows: Rows, threads: Par) -> Result<Spectrum<2>> {
    let (division, mut values) = (Division::new(band, rows, threads), band.diagonal.clone());
    let (mut u, mut v) = (rows.matrix(values.len())?, rows.matrix(values.len() + 1)?);
    division.bidiagonal(&mut values, &band.beside, [u.as_mut(), v.as_mut()])?;
    if division.tolerance == Division::LEAST_TOLERANCE {
        values.fill(0.0);
    }
    Ok(Spectrum { values, vectors: [u, v] })
}

impl Rows {
    fn matrix(self, n: usize) -> Result<Mat<f64>> {
        zeros(if self == Self::All { n } else { 2 }, n)
    }

    /// The vectors of the part of the band before one position, and of that from another on.
    fn halves(self, q: MatMut<'_, f64>, [end, start]: [usize; 2]) -> [MatMut<'_, f64>; 2] {
        let (first, second) = q.split_at_col_mut(start);
        match self {
            Self::All => [first.get_mut(..end, ..end), second.get_mut(start.., ..)],
            Self::Outer => [first.get_mut(.., ..end), second],
        }
    }

    fn store(self, mut q: MatMut<'_, f64>, all: &Mat<f64>) {
        if self == Self::All {
            return q.copy_from(all);
        }
        q.as_mut().row_mut(0).copy_from(all.row(0));
        q.row_mut(1).copy_from(all.row(all.nrows() - 1));
    }

    /// The two rows that meet at a cut, as one. Also gives the first row that belongs to the second half.
    fn inner(self, q: &mut MatMut<'_, f64>, cut: usize) -> (Vec<f64>, usize) {
        let columns = 0..q.ncols();
        let element = |j| match self {
            Self::All => q[(cut - usize::from(j < cut), j)],
            Self::Outer => std::mem::take(&mut q[(usize::from(j < cut), j)]),
        };
        (columns.map(element).collect(), if self == Self::All { cut } else { 1 })
    }
}

impl Division {
    /// Only a band of zeros has this.
    const LEAST_TOLERANCE: f64 = 1e-60;

    fn new(band: &Band, rows: Rows, threads: Par) -> Self {
        let largest =
            band.diagonal.iter().chain(&band.beside).fold(0.0, |peak, x| x.abs().max(peak));
        Self { rows, tolerance: (f64::EPSILON * largest).max(Self::LEAST_TOLERANCE), threads }
    }

    fn for_size(self, n: usize) -> Self {
        if n < SHARED { Self { threads: Par::Seq, ..self } } else { self }
    }

    fn tridiagonal(
        self,
        diagonal: &mut [f64],
        beside: &[f64],
        mut q: MatMut<'_, f64>,
    ) -> Result<()> {
        let (n, this) = (diagonal.len(), self.for_size(diagonal.len()));
        if n <= LEAF {
            self.rows
                .store(q, &small::of_tridiagonal(diagonal, beside).ok_or(Defect::NoConvergence)?);
            return Ok(());
        }
        let (cut, coupling) = (n / 2, beside[n / 2 - 1]);
        diagonal[cut - 1..=cut].iter_mut().for_each(|x| *x -= coupling.abs());
        let ((first, second), [upper, lower]) =
            (diagonal.split_at_mut(cut), self.rows.halves(q.as_mut(), [cut; 2]));
        let outcomes = parts::join(
            this.threads,
            || this.tridiagonal(first, beside, upper),
            || this.tridiagonal(second, &beside[cut..], lower),
        );
        outcomes.0.and(outcomes.1)?;

        // The rest is `z zᵀ`, where `z` is the root of the coupling on both sides of the cut.
        let ((mut z, first_lower_row), root) =
            (self.rows.inner(&mut q, cut), coupling.abs().sqrt());
        z.iter_mut()
            .enumerate()
            .for_each(|(j, z)| *z *= if j < cut { root } else { root.copysign(coupling) });
        let mut merge = Merge::new(diagonal, z, cut, [q], first_lower_row, this.threads);
        let coupled =
            merge.deflate(0..n, self.tolerance / (root * std::f64::consts::SQRT_2), self.tolerance);
        merge.finish(&coupled, Poles::Plain)
    }

    /// The band has one column more than rows, and the last column of `v` is its null vector.
    fn bidiagonal(
        self,
        diagonal: &mut [f64],
        above: &[f64],
        [mut u, mut v]: [MatMut<'_, f64>; 2],
    ) -> Result<()> {
        let (n, this) = (diagonal.len(), self.for_size(diagonal.len()));
        if n <= LEAF {
            let [left, right] =
                small::of_bidiagonal(diagonal, &above[..n]).ok_or(Defect::NoConvergence)?;
            self.rows.store(u, &left);
            self.rows.store(v, &right);
            return Ok(());
        }
        let (middle, ends) = (n / 2, [std::mem::take(&mut diagonal[n / 2]), above[n / 2]]);
        let (cut, (first, second)) = (middle + 1, diagonal.split_at_mut(middle + 1));
        let ([upper_u, lower_u], [upper_v, lower_v]) =
            (self.rows.halves(u.as_mut(), [middle, cut]), self.rows.halves(v.as_mut(), [cut; 2]));
        let outcomes = parts::join(
            this.threads,
            || this.bidiagonal(&mut first[..middle], above, [upper_u, upper_v]),
            || this.bidiagonal(second, &above[cut..], [lower_u, lower_v]),
        );
        outcomes.0.and(outcomes.1)?;

        // The rest is the middle row, `z`. Both halves' null vectors share its column, whose value is zero.
        if self.rows == Rows::All {
            u[(middle, middle)] = 1.0;
        }
        let (mut z, first_lower_row) = self.rows.inner(&mut v, cut);
        z.iter_mut().enumerate().for_each(|(j, z)| *z *= ends[usize::from(j >= cut)]);
        let others = (0..n).filter(|&j| j != middle);
        others.clone().for_each(|j| diagonal[j] = diagonal[j].max(self.tolerance / 2.0));
        let mut merge = Merge::new(diagonal, z, cut, [v, u], first_lower_row, this.threads);
        merge.absorb_null_vector([middle, n], self.tolerance / 2.0);
        let coupled = merge.deflate(others, self.tolerance, self.tolerance);
        merge.finish(&[&[middle], &coupled[..]].concat(), Poles::Squared)
    }
}
