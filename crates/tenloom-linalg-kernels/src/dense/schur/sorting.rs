//! Reordering a Schur form by swapping neighbouring blocks (Bai and Demmel, 1993).

use faer::{Mat, Par};

use super::Schur;
use crate::dense::elimination::{Pivoted, solve};
use crate::dense::{Field, Result, is_finite, normalised};

impl<T: Field> Schur<T> {
    /// Sorts stably by a key for each row. A 2×2 block has the smaller of its two.
    pub(crate) fn sort(&mut self, mut keys: Vec<f64>) -> Result<()> {
        let n = keys.len();
        for i in (1..n).filter(|&i| self.block_size(i - 1) == 2) {
            let smaller = keys[i - 1].min(keys[i]);
            keys[i - 1..=i].fill(smaller);
        }
        for _ in 0..n {
            let (mut i, mut is_sorted) = (0, true);
            while let p = self.block_size(i)
                && i + p < n
            {
                let q = self.block_size(i + p);
                if keys[i] > keys[i + p] && self.swap(i, [p, q])? {
                    keys[i..i + p + q].rotate_left(p);
                    (i, is_sorted) = (i + q, false);
                } else {
                    i += p;
                }
            }
            if is_sorted {
                break;
            }
        }
        Ok(())
    }

    fn block_size(&self, i: usize) -> usize {
        1 + usize::from(T::IS_REAL && i + 1 < self.t.nrows() && self.t[(i + 1, i)].size() != 0.0)
    }

    /// Swaps the blocks of these sizes from row `i` on, unless their values are too close for that to be accurate.
    fn swap(&mut self, i: usize, [p, q]: [usize; 2]) -> Result<bool> {
        if [p, q] == [1, 1] {
            let (first, second) = (self.t[(i, i)], self.t[(i + 1, i + 1)]);
            self.rotate(i, [self.t[(i, i + 1)], second - first], i);
            (self.t[(i, i)], self.t[(i + 1, i + 1)], self.t[(i + 1, i)]) =
                (second, first, 0.0.into());
            return Ok(true);
        }
        let (t, _) = normalised(self.t.submatrix(i, i, p + q, p + q))?;
        let basis = trailing_subspace(&t, [p, q])?;
        let mut trial = Self { t, z: Mat::zeros(0, p + q) };
        trial.move_to_front(0, basis.clone());
        if !is_finite(&basis) || trial.t.get(q.., ..q).norm_max() > 32.0 * f64::EPSILON {
            return Ok(false);
        }
        self.move_to_front(i, basis);
        self.t.submatrix_mut(i + q, i, p, q).fill(0.0.into());
        for (first, _) in [(i, q), (i + q, p)].into_iter().filter(|&(_, size)| size == 2) {
            self.standardise(first);
        }
        Ok(true)
    }

    /// Rotates the positions from `i` on, so that the first of them span the columns of `basis`.
    fn move_to_front(&mut self, i: usize, mut basis: Mat<T>) {
        for j in 0..basis.ncols() {
            for row in (j..basis.nrows() - 1).rev() {
                let (x, y) = (basis[(row, j)], basis[(row + 1, j)]);
                let length = x.modulus().hypot(y.modulus());
                if y.size() == 0.0 || !length.is_normal() {
                    continue;
                }
                self.rotate(i + row, [x, y], i);
                for k in j..basis.ncols() {
                    let (u, v) = (basis[(row, k)], basis[(row + 1, k)]);
                    basis[(row, k)] = (x.conjugate() * u + y.conjugate() * v) / length;
                    basis[(row + 1, k)] = (x * v - y * u) / length;
                }
            }
        }
    }
}

/// The invariant subspace `[X; I]` of the second block of `[[A, C], [0, B]]`, where `X B − A X = C`.
fn trailing_subspace<T: Field>(t: &Mat<T>, [p, q]: [usize; 2]) -> Result<Mat<T>> {
    let when = |holds: bool, x: T| if holds { x } else { 0.0.into() };
    let system = Mat::from_fn(p * q, p * q, |row, column| {
        let [(i, j), (k, l)] = [row, column].map(|number| (number % p, number / p));
        when(i == k, t[(p + l, p + j)]) - when(j == l, t[(i, k)])
    });
    let Pivoted { packed, order } = Pivoted::new(system.as_ref(), Par::Seq)?;
    let c = Mat::from_fn(p * q, 1, |row, _| t[(row % p, p + row / p)]);
    let x = solve(packed.as_ref(), &order, c.as_ref(), Par::Seq)?;
    Ok(Mat::from_fn(
        p + q,
        q,
        |i, j| if i < p { x[(i + p * j, 0)] } else { when(i - p == j, 1.0.into()) },
    ))
}
