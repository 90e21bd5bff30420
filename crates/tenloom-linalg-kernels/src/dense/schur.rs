//! Eigenpairs through the complex Schur form, by plane rotations alone (Golub and Van Loan, section 7.5). It is
//! slow, but takes defective and rank-deficient matrices.

use faer::{Mat, Par, c64};
use tenloom_ops::linalg::Defect;

use super::eigen::Pairs;
use super::{Field, Result, identity, multiply, product};

const MOST_STEPS_PER_VALUE: usize = 100;

/// `A = Q T Qᴴ` at every stage.
struct Similar {
    t: Mat<c64>,
    q: Mat<c64>,
}

/// The largest element must be near 1 at most.
pub(super) fn eigenpairs(a: Mat<c64>, threads: Par) -> Result<Pairs> {
    let (n, zero) = (a.nrows(), a.norm_max() * f64::EPSILON);
    let mut form = Similar { t: a, q: identity(n, n)? };
    for j in 0..n {
        (j + 1..n - 1).rev().for_each(|i| form.eliminate(i, j));
    }
    for last in (1..n).rev() {
        let steps = (0..MOST_STEPS_PER_VALUE).find(|&count| !form.step(last, count, zero));
        steps.ok_or(Defect::NoConvergence)?;
    }
    let values = Vec::from_iter((0..n).map(|i| form.t[(i, i)]));
    Ok((values, product(form.q.as_ref(), triangular_vectors(&form.t)?.as_ref(), threads)?))
}

impl Similar {
    /// Mixes positions `i` and `i + 1` so as to turn `(x, y)` onto the first. The two rows must be zero before
    /// `first_column`.
    fn rotate(&mut self, i: usize, [x, y]: [c64; 2], first_column: usize) {
        let length = x.norm().hypot(y.norm());
        if y == c64::ZERO || !length.is_normal() {
            return;
        }
        let (c, s) = (x / length, y / length);
        for j in first_column..self.t.ncols() {
            let (x, y) = (self.t[(i, j)], self.t[(i + 1, j)]);
            (self.t[(i, j)], self.t[(i + 1, j)]) = (c.conj() * x + s.conj() * y, c * y - s * x);
        }
        for matrix in [&mut self.t, &mut self.q] {
            let (x, y) = matrix.two_cols_mut(i, i + 1);
            for (x, y) in x.iter_mut().zip(y.iter_mut()) {
                (*x, *y) = (c * *x + s * *y, c.conj() * *y - s.conj() * *x);
            }
        }
    }

    /// Clears element `(i + 1, j)` against the one above it.
    fn eliminate(&mut self, i: usize, j: usize) {
        self.rotate(i, [self.t[(i, j)], self.t[(i + 1, j)]], j);
        self.t[(i + 1, j)] = c64::ZERO;
    }

    /// Takes a shifted QR step on the block that ends at `last`, unless that has split off.
    fn step(&mut self, last: usize, count: usize, zero: f64) -> bool {
        let first = (1..=last).rfind(|&i| self.t[(i, i - 1)].size() <= zero).unwrap_or(0);
        if first > 0 {
            self.t[(first, first - 1)] = c64::ZERO;
        }
        if first == last {
            return false;
        }
        let (t, end) = (&self.t, self.t[(last, last)]);
        let (half, below) = ((t[(last - 1, last - 1)] - end) / 2.0, t[(last, last - 1)]);
        let root = (half * half + below * t[(last - 1, last)]).sqrt();
        let shift = match count % 10 {
            // A matrix such as a permutation is a fixed point of the usual shift.
            9 => end + c64::from_polar(0.75 * below.norm(), count as f64),
            _ if (half + root).norm() < (half - root).norm() => end + half + root,
            _ => end + half - root,
        };
        self.rotate(first, [t[(first, first)] - shift, t[(first + 1, first)]], first);
        (first + 1..last).for_each(|i| self.eliminate(i, i - 1));
        true
    }
}

/// The eigenvectors of an upper triangular matrix, by back substitution.
fn triangular_vectors(t: &Mat<c64>) -> Result<Mat<c64>> {
    let least_gap = (t.norm_max() * f64::EPSILON).max(1e-100);
    let mut vectors = identity::<c64>(t.nrows(), t.nrows())?;
    for k in 0..t.nrows() {
        let x = &mut vectors.col_as_slice_mut(k)[..=k];
        for j in (0..=k).rev() {
            if j < k {
                let gap = t[(k, k)] - t[(j, j)];
                x[j] /= if gap.size() < least_gap { least_gap.into() } else { gap };
            }
            // Where values repeat, the elements grow by 1/ε in each row.
            if x[j].size() > 1.0 {
                multiply(x, x[j].size().recip().into());
            }
            let (factor, above) = (x[j], x[..j].iter_mut().zip(t.col_as_slice(j)));
            above.for_each(|(x, t)| *x += t * factor);
        }
    }
    Ok(vectors)
}
