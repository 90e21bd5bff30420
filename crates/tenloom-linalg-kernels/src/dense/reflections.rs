//! Householder's reflections, and products of many.

use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::parts::in_strips;
use super::{Field, Result, identity, product, squared_length, zeros};

/// `I − weight · v · vᴴ`, whose adjoint takes some `x` to a real `image` on the first axis.
pub(super) struct Householder<T> {
    pub weight: T,
    pub image: f64,
    /// `v` is `x` less its image, times this. That makes its first element 1.
    pub factor: T,
}

impl<T: Field> Householder<T> {
    /// Replaces `x` by `v`. Its elements must be near 1 at most.
    #[inline(always)]
    pub(super) fn in_place(x: &mut [T]) -> Self {
        // Anything shorter is far below rounding, and its squares have lost digits.
        const SHORTEST: f64 = 1e-140;
        let length = squared_length(x).sqrt();
        if length < SHORTEST {
            x.fill(0.0.into());
            return Self { weight: 0.0.into(), image: 0.0, factor: 0.0.into() };
        }
        let image = -length.copysign(x[0].real_part());
        let head = x[0] - T::from(image);
        let factor = head.conjugate() / head.squared();
        x.iter_mut().for_each(|x| *x *= factor);
        x[0] = 1.0.into();
        Self { weight: -head / image, image, factor }
    }
}

/// Multiplies `x` by `I − V T Vᴴ`, which is a product of reflections (Schreiber and Van Loan, 1989).
pub(super) fn apply_block<T: ComplexField>(
    v: MatRef<'_, T>,
    t: MatRef<'_, T>,
    x: MatMut<'_, T>,
) -> Result<()> {
    // Sums in single precision need short blocks to be as accurate as LAPACK's.
    let block = if size_of::<T::Real>() < size_of::<f64>() { 96 } else { v.nrows().max(1) };
    let mut overlaps = zeros(v.ncols(), x.ncols())?;
    for first in (0..v.nrows()).step_by(block) {
        let rows = first..v.nrows().min(first + block);
        let (v, x) = (v.get(rows.clone(), ..), x.as_ref().get(rows, ..));
        matmul(overlaps.as_mut(), Accum::Add, v.adjoint(), x, T::one_impl(), Par::Seq);
    }
    let weights = product(t, overlaps.as_ref(), Par::Seq)?;
    matmul(x, Accum::Add, v, weights, -T::one_impl(), Par::Seq);
    Ok(())
}

/// A product of reflections, each of which leaves one more leading row alone than the one before.
pub(super) struct Reflections<T> {
    /// The rows that the first leaves alone.
    skipped: usize,
    height: usize,
    /// The vectors of successive reflections as columns, from the row where the first of them starts.
    blocks: Vec<Mat<T>>,
    weights: Vec<T>,
}

impl<T: Field> Reflections<T> {
    pub(super) fn new(skipped: usize, height: usize) -> Self {
        Self { skipped, height, blocks: Vec::new(), weights: Vec::new() }
    }

    /// Wider blocks make better products, but take more work to gather.
    fn block_width(&self) -> usize {
        (self.height / 8).next_multiple_of(8).clamp(16, 64)
    }

    /// `v` begins at its 1.
    pub(super) fn push(&mut self, v: &[T], weight: T) -> Result<()> {
        let (number, column) =
            (self.weights.len() / self.block_width(), self.weights.len() % self.block_width());
        if column == 0 {
            self.blocks.push(zeros(v.len(), self.block_width().min(v.len()))?);
        }
        self.blocks[number].col_as_slice_mut(column)[column..].copy_from_slice(v);
        self.weights.push(weight);
        Ok(())
    }

    /// Multiplies `x` by the product, one block after another.
    pub(super) fn apply(&self, x: MatMut<'_, T>, threads: Par) -> Result<()> {
        let width = self.block_width();
        let factors = super::parts::map(self.blocks.len(), threads, &|number| {
            let (v, weights) = (&self.blocks[number], &self.weights[number * width..]);
            let overlaps = product(v.adjoint(), v.as_ref(), Par::Seq)?;
            let mut t = identity::<T>(v.ncols(), v.ncols())?;
            for j in 0..v.ncols() {
                let (earlier, mut rest) = t.split_at_col_mut(j);
                let (weight, own) =
                    (weights.get(j).copied().unwrap_or(0.0.into()), rest.as_mut().col_mut(0));
                matmul(
                    own.subrows_mut(0, j),
                    Accum::Replace,
                    earlier.subrows(0, j),
                    overlaps.get(..j, j),
                    -weight,
                    Par::Seq,
                );
                rest[(j, 0)] = weight;
            }
            Ok(t)
        })?;
        in_strips(x, threads, &|mut strip, _| {
            self.blocks.iter().zip(&factors).enumerate().rev().try_for_each(|(number, (v, t))| {
                apply_block(
                    v.as_ref(),
                    t.as_ref(),
                    strip.as_mut().get_mut(self.skipped + number * width.., ..),
                )
            })
        })
    }
}
