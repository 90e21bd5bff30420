//! Joining the vectors of a band's two halves.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, Par};

use super::secular::{Poles, Secular, Side};
use crate::dense::parts::in_strips;
use crate::dense::{Result, zeros};

const SIDES: [Side; 2] = [Side::Right, Side::Left];

/// The halves of the rows in which a column is not zero. Products leave out the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Span {
    Upper,
    Both,
    Lower,
}

/// A diagonal of `values` and a vector `z` that couples them, in the basis of some columns.
pub(super) struct Merge<'v, 'b, const N: usize> {
    values: &'v mut [f64],
    z: Vec<f64>,
    spans: Vec<Span>,
    /// The eigenvectors, or the right and the left singular vectors.
    bases: [MatMut<'b, f64>; N],
    first_lower_row: usize,
    threads: Par,
}

impl<'v, 'b, const N: usize> Merge<'v, 'b, N> {
    /// The columns before `cut` are the first half's.
    pub(super) fn new(
        values: &'v mut [f64],
        z: Vec<f64>,
        cut: usize,
        bases: [MatMut<'b, f64>; N],
        first_lower_row: usize,
        threads: Par,
    ) -> Self {
        let spans = (0..z.len()).map(|j| if j < cut { Span::Upper } else { Span::Lower }).collect();
        Self { values, z, spans, bases, first_lower_row, threads }
    }

    /// Rotates two columns of the leading bases, so that all of `z` there is in the first.
    fn rotate(&mut self, [i, j]: [usize; 2], bases: usize) {
        let length = self.z[i].hypot(self.z[j]);
        let (cos, sin) = (self.z[i] / length, self.z[j] / length);
        (self.z[i], self.z[j]) = (length, 0.0);
        for basis in &mut self.bases[..bases] {
            let (x, y) = basis.as_mut().two_cols_mut(i, j);
            faer::zip!(x, y).for_each(|faer::unzip!(x, y)| {
                (*x, *y) = (cos * *x + sin * *y, cos * *y - sin * *x)
            });
        }
        if self.spans[i] != self.spans[j] {
            self.spans[i] = Span::Both;
        }
    }

    /// Leaves all of `z` in the first of two right vectors whose value is zero, and so much at least.
    pub(super) fn absorb_null_vector(&mut self, columns: [usize; 2], least: f64) {
        if self.z[columns[1]].abs() > least {
            self.rotate(columns, 1);
        }
        let z = &mut self.z[columns[0]];
        *z = z.abs().max(least).copysign(*z);
    }

    /// Of some columns, gives those that stay coupled, by ascending value. The others are vectors of the whole band:
    /// their `z` is small, or has been rotated into a column of nearly the same value.
    pub(super) fn deflate(
        &mut self,
        columns: impl Iterator<Item = usize>,
        least_z: f64,
        tolerance: f64,
    ) -> Vec<usize> {
        let mut order = Vec::from_iter(columns.filter(|&j| self.z[j].abs() > least_z));
        order.sort_by(|&i, &j| self.values[i].total_cmp(&self.values[j]));
        let mut coupled = Vec::<usize>::new();
        for j in order {
            if let Some(&i) = coupled.last()
                && let (gap, square) =
                    (self.values[j] - self.values[i], self.z[i].powi(2) + self.z[j].powi(2))
                && (gap * self.z[i] * self.z[j]).abs() <= tolerance * square
            {
                let shift = gap * self.z[i].powi(2) / square;
                (self.values[i], self.values[j]) = (self.values[i] + shift, self.values[j] - shift);
                self.rotate([j, i], N);
                coupled.pop();
            }
            coupled.push(j);
        }
        coupled
    }

    /// Replaces the `coupled` values and columns by those of the whole band. The others may move.
    pub(super) fn finish(mut self, coupled: &[usize], poles: Poles) -> Result<()> {
        let (k, threads) = (coupled.len(), self.threads);
        let gathered = |all: &[f64]| Vec::from_iter(coupled.iter().map(|&j| all[j]));
        let secular = Secular::solve(gathered(self.values), &gathered(&self.z), poles, threads)?;

        let mut by_span = Vec::from_iter(0..k);
        by_span.sort_by_key(|&i| self.spans[coupled[i]]);
        let before = |span| by_span.partition_point(|&i| self.spans[coupled[i]] < span);
        let weights = [0..before(Span::Lower), before(Span::Both)..k];
        // The new columns come first, so the finished ones that are there go where coupled ones were.
        let mut is_coupled = vec![false; self.values.len()];
        coupled.iter().for_each(|&j| is_coupled[j] = true);
        let moves = Vec::from_iter(
            (0..k).filter(|&j| !is_coupled[j]).zip(coupled.iter().copied().filter(|&j| j >= k)),
        );

        for (side, basis) in self.bases.iter_mut().enumerate() {
            let rows = [0..self.first_lower_row, self.first_lower_row..basis.nrows()];
            let mut halves =
                [zeros(rows[0].len(), weights[0].len())?, zeros(rows[1].len(), weights[1].len())?];
            for ((half, rows), weights) in halves.iter_mut().zip(&rows).zip(&weights) {
                for (to, &i) in by_span[weights.clone()].iter().enumerate() {
                    half.col_mut(to).copy_from(basis.as_ref().get(rows.clone(), coupled[i]));
                }
            }
            for &(from, to) in &moves {
                let (from, mut to) = basis.as_mut().two_cols_mut(from, to);
                to.copy_from(from);
            }
            in_strips(basis.as_mut().get_mut(.., ..k), threads, &|mut strip, first| {
                let (mut vectors, mut vector) = (zeros(k, strip.ncols())?, vec![0.0; k]);
                for j in 0..strip.ncols() {
                    let scale = secular.vector(first + j, SIDES[side], &mut vector);
                    vectors
                        .col_as_slice_mut(j)
                        .iter_mut()
                        .zip(&by_span)
                        .for_each(|(to, &i)| *to = vector[i] * scale);
                }
                for ((half, rows), weights) in halves.iter().zip(&rows).zip(&weights) {
                    let result = strip.as_mut().get_mut(rows.clone(), ..);
                    matmul(
                        result,
                        Accum::Replace,
                        half,
                        vectors.get(weights.clone(), ..),
                        1.0,
                        Par::Seq,
                    );
                }
                Ok(())
            })?;
        }
        moves.iter().for_each(|&(from, to)| self.values[to] = self.values[from]);
        self.values[..k].iter_mut().enumerate().for_each(|(i, value)| *value = secular.value(i));
        Ok(())
    }
}
