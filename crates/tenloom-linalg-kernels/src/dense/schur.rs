//! The Schur form, by Francis's QR steps (Golub and Van Loan, sections 7.5 and 7.6).

mod sorting;

use std::ops::Range;

use faer::linalg::evd::hessenberg::{hessenberg_in_place, hessenberg_in_place_scratch};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflection_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::{Conj, Mat, MatRef, Par, c64};
use tenloom_ops::linalg::Defect;

use super::{Field, Result, as_complex, identity, normalised, scale, with_workspace, zeros};

const MOST_STEPS_PER_VALUE: usize = 100;

/// `A = Z T Zᴴ` at every stage.
///
/// In the end `T` is upper triangular, but for a 2×2 block for each conjugate pair of a real matrix. Such a block has
/// equal elements on its diagonal, and opposite signs beside it.
pub(crate) struct Schur<T> {
    pub t: Mat<T>,
    pub z: Mat<T>,
}

impl<T: Field> Schur<T> {
    pub(crate) fn new(a: MatRef<'_, T>, threads: Par) -> Result<Self> {
        let (a, unit) = normalised(a)?;
        let (zero, mut end, mut steps) = (a.norm_max() * f64::EPSILON, a.nrows(), 0);
        let mut form = Self::hessenberg(a, threads)?;
        while end > 1 {
            let first = (1..end).rfind(|&i| form.t[(i, i - 1)].size() <= zero).unwrap_or(0);
            if first > 0 {
                form.t[(first, first - 1)] = 0.0.into();
            }
            if end - first == 2 {
                form.standardise(first);
            }
            if end - first <= 2 {
                (end, steps) = (first, 0);
            } else if steps < MOST_STEPS_PER_VALUE {
                form.step(first..end, steps);
                steps += 1;
            } else {
                return Err(Defect::NoConvergence);
            }
        }
        scale(&mut form.t, unit);
        Ok(form)
    }

    fn hessenberg(mut t: Mat<T>, threads: Par) -> Result<Self> {
        const BLOCK: usize = 32;
        let (n, mut z) = (t.nrows(), identity(t.nrows(), t.nrows())?);
        if n > 2 {
            let mut factors = zeros(BLOCK.min(n - 1), n - 1)?;
            let size =
                hessenberg_in_place_scratch::<T>(n, factors.nrows(), threads, Default::default());
            with_workspace(size.or(reflection_scratch::<T>(n, BLOCK, n)), |stack| {
                hessenberg_in_place(
                    t.as_mut(),
                    factors.as_mut(),
                    threads,
                    stack,
                    Default::default(),
                );
                reflect(
                    t.get(1.., ..n - 1),
                    factors.as_ref(),
                    Conj::No,
                    z.get_mut(1.., 1..),
                    threads,
                    stack,
                );
            })?;
            (0..n - 2).for_each(|j| t.col_as_slice_mut(j)[j + 2..].fill(0.0.into()));
        }
        Ok(Self { t, z })
    }

    /// The triangular form of the same matrix.
    pub(super) fn triangular(&self) -> Schur<c64> {
        let mut form = Schur { t: as_complex(self.t.as_ref()), z: as_complex(self.z.as_ref()) };
        (1..form.t.nrows()).for_each(|i| form.standardise(i - 1));
        form
    }

    /// Mixes positions `i` and `i + 1` so as to turn `(x, y)` onto the first. The two rows must be zero before
    /// `first_column`, and the two columns from row `i + 4` on.
    fn rotate(&mut self, i: usize, [x, y]: [T; 2], first_column: usize) {
        let (length, n) = (x.modulus().hypot(y.modulus()), self.t.nrows());
        if y.size() == 0.0 || !length.is_normal() {
            return;
        }
        let (c, s) = (x / length, y / length);
        let (c_bar, s_bar) = (c.conjugate(), s.conjugate());
        for j in first_column..n {
            let [x, y, ..] = &mut self.t.col_as_slice_mut(j)[i..] else { return };
            (*x, *y) = (c_bar * *x + s_bar * *y, c * *y - s * *x);
        }
        for (matrix, rows) in [(&mut self.t, i + 4), (&mut self.z, n)] {
            let (x, y) = matrix.two_cols_mut(i, i + 1);
            for (x, y) in x.iter_mut().zip(y.iter_mut()).take(rows) {
                (*x, *y) = (c * *x + s * *y, c_bar * *y - s_bar * *x);
            }
        }
    }

    /// For the block `[[a, b], [c, d]]` at `i`: an eigenvalue less `d`, whose vector is that and `c`. The other
    /// eigenvalue is the nearer to `d`.
    fn farther_offset(&self, i: usize) -> c64 {
        let block = self.t.get(i..i + 2, i..i + 2);
        let unit = super::unit_for(block.norm_max());
        let [a, b, c, d] = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|at| (block[at] / unit).into());
        let half: c64 = (a - d) / 2.0;
        let root = (half * half + b * c).sqrt();
        (if (half + root).norm() < (half - root).norm() { half - root } else { half + root }) * unit
    }

    /// Brings the 2×2 block at `i`, which has split off, into its final form.
    fn standardise(&mut self, i: usize) {
        if self.t[(i + 1, i)].size() == 0.0 {
            return;
        }
        if T::IS_REAL && self.farther_offset(i).im != 0.0 {
            let at = |row, column| self.t[(i + row, i + column)].real_part();
            let (spread, shear) = (at(1, 1) - at(0, 0), at(0, 1) + at(1, 0));
            let (sin, cos) = ((spread * shear.signum()).atan2(shear.abs()) / 2.0).sin_cos();
            self.rotate(i, [cos.into(), sin.into()], i);
            let mean = self.t[(i, i)] * 0.5 + self.t[(i + 1, i + 1)] * 0.5;
            (self.t[(i, i)], self.t[(i + 1, i + 1)]) = (mean, mean);
            // Rounding may have made the pair real.
            if self.farther_offset(i).im != 0.0 {
                return;
            }
        }
        self.rotate(i, [T::from_complex(self.farther_offset(i)), self.t[(i + 1, i)]], i);
        self.t[(i + 1, i)] = 0.0.into();
    }

    /// A QR step on a block of three rows or more. A shift that `T` cannot hold is taken together with its conjugate.
    fn step(&mut self, block: Range<usize>, count: usize) {
        let (first, last, t) = (block.start, block.end - 1, |i, j| self.t[(i, j)].into());
        let shift: c64 = match count % 10 {
            // A matrix such as a permutation is a fixed point of the usual shift.
            9 => t(last, last) + c64::from_polar(0.75 * t(last, last - 1).norm(), count as f64),
            _ => t(last - 1, last - 1) - self.farther_offset(last - 1),
        };
        let (x, y): (c64, c64) = (t(first, first) - shift, t(first + 1, first));
        let is_double = T::IS_REAL && shift.im != 0.0;
        let mut bulge = match is_double {
            true => [
                x.norm_sqr() + t(first, first + 1) * y,
                y * (x.re + (t(first + 1, first + 1) - shift).re),
                y * t(first + 2, first + 1),
            ],
            false => [x, y, c64::ZERO],
        }
        .map(T::from_complex);
        for i in first..last {
            let column = i.saturating_sub(1).max(first);
            if is_double && i + 2 <= last {
                self.rotate(i + 1, [bulge[1], bulge[2]], column);
                if bulge[2].size() > 0.0 {
                    bulge[1] = bulge[1].modulus().hypot(bulge[2].modulus()).into();
                }
            }
            self.rotate(i, [bulge[0], bulge[1]], column);
            if i > first {
                self.t.col_as_slice_mut(column)[i + 1..block.end.min(i + 3)].fill(0.0.into());
            }
            bulge = [1, 2, 3].map(|k| if i + k <= last { self.t[(i + k, i)] } else { 0.0.into() });
        }
    }
}
