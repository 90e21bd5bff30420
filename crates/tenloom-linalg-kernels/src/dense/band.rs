//! All values of a real band, with the vectors of the first few or of all.

use faer::{Mat, MatRef, Par};
use tenloom_ops::linalg::Defect;

use super::divide::{self, Rows, Spectrum};
use super::{Result, chosen_columns, inverse_iteration, order_by, probe, product, qr};

/// A tridiagonal or a bidiagonal matrix. `beside[i]` joins positions `i` and `i + 1`, and the last is zero.
pub(super) struct Band {
    pub diagonal: Vec<f64>,
    pub beside: Vec<f64>,
}

/// Whether so few vectors are quicker to find by inverse iteration than all are by dividing.
fn are_few(count: usize, all: usize) -> bool {
    count <= all / 10
}

impl Band {
    pub(super) fn zeros(n: usize) -> Self {
        Self { diagonal: vec![0.0; n], beside: vec![0.0; n] }
    }

    /// As a tridiagonal matrix. The values ascend in a `key`, and the first `count` have their vectors.
    pub(super) fn eigenpairs(
        &self,
        key: fn(f64) -> f64,
        count: usize,
        threads: Par,
    ) -> Result<Spectrum<1>> {
        if are_few(count, self.diagonal.len())
            && let Some(pairs) = self.few_eigenpairs(key, count, threads)?
        {
            return Ok(pairs);
        }
        let pairs = divide::of_tridiagonal(self, Rows::All, threads)?.sorted(key, count)?;
        let [vectors] = pairs.vectors.each_ref().map(Mat::as_ref);
        self.check(|x, i| self.tridiagonal_row(x, i), [vectors; 2], &pairs.values).map(|()| pairs)
    }

    /// `None` if they are less accurate than all would be.
    fn few_eigenpairs(
        &self,
        key: fn(f64) -> f64,
        count: usize,
        threads: Par,
    ) -> Result<Option<Spectrum<1>>> {
        let values = divide::of_tridiagonal(self, Rows::Outer, threads)?.sorted(key, 0)?.values;
        let vectors = inverse_iteration::vectors(self, &values[..count])?;
        Ok(self.has_pairs(&values, &vectors).then_some(Spectrum { values, vectors: [vectors] }))
    }

    /// As a bidiagonal matrix. The values descend, and the first `count` have their left and right vectors.
    pub(super) fn singular_triplets(&self, count: usize, threads: Par) -> Result<Spectrum<2>> {
        if are_few(count, self.diagonal.len())
            && let Some(triplets) = self.few_triplets(count, threads)?
        {
            return Ok(triplets);
        }
        let mut triplets =
            divide::of_bidiagonal(self, Rows::All, threads)?.sorted(|x| -x, count)?;
        triplets.vectors[1].truncate(self.diagonal.len(), count);
        let row = |x: &[f64], i: usize| {
            self.diagonal[i] * x[i] + self.beside[i] * x.get(i + 1).unwrap_or(&0.0)
        };
        self.check(row, triplets.vectors.each_ref().map(Mat::as_ref), &triplets.values)
            .map(|()| triplets)
    }

    /// A right and a left vector, interleaved, are an eigenvector of a tridiagonal matrix (Golub and Kahan, 1965).
    fn few_triplets(&self, count: usize, threads: Par) -> Result<Option<Spectrum<2>>> {
        let (n, values) = (
            self.diagonal.len(),
            divide::of_bidiagonal(self, Rows::Outer, threads)?.sorted(|x| -x, 0)?.values,
        );
        let beside = self.diagonal.iter().zip(&self.beside).flat_map(|(&d, &e)| [d, e]).collect();
        let interleaved = Self { diagonal: vec![0.0; 2 * n], beside };
        let both = inverse_iteration::vectors(&interleaved, &values[..count])?;
        // Near zero, a value's vector mixes with its negative's, which leaves the two halves short of orthonormal.
        let half = |first: usize| {
            qr::qr(Mat::from_fn(n, count, |i, j| both[(2 * i + first, j)]).as_ref(), count, threads)
        };
        let vectors = [half(1)?.0, half(0)?.0];
        let both = Mat::from_fn(2 * n, count, |i, j| vectors[1 - i % 2][(i / 2, j)]);
        Ok(interleaved.has_pairs(&values, &both).then_some(Spectrum { values, vectors }))
    }

    /// An element of the tridiagonal matrix times `x`.
    fn tridiagonal_row(&self, x: &[f64], i: usize) -> f64 {
        let before = if i > 0 { self.beside[i - 1] * x[i - 1] } else { 0.0 };
        before + self.diagonal[i] * x[i] + self.beside[i] * x.get(i + 1).unwrap_or(&0.0)
    }

    /// The rounding error of a product with the matrix.
    pub(super) fn rounding(&self) -> f64 {
        let row = |(d, e): (&f64, &f64)| d.abs() + 2.0 * e.abs();
        self.diagonal.iter().zip(&self.beside).map(row).fold(0.0, f64::max) * f64::EPSILON
    }

    /// Whether each vector's residual is as small as a whole decomposition's would be.
    fn has_pairs(&self, values: &[f64], vectors: &Mat<f64>) -> bool {
        let allowed = 2.0 * (vectors.nrows() as f64).sqrt() * self.rounding();
        (0..vectors.ncols()).all(|j| {
            let x = vectors.col_as_slice(j);
            (0..x.len())
                .map(|i| (self.tridiagonal_row(x, i) - values[j] * x[i]).powi(2))
                .sum::<f64>()
                .sqrt()
                <= allowed
        })
    }

    /// Fails unless the columns are orthonormal and the matrix, of which `row` multiplies one, takes the `right` to
    /// the `left` times the values. One combination of them tells.
    fn check(
        &self,
        row: impl Fn(&[f64], usize) -> f64,
        [left, right]: [MatRef<'_, f64>; 2],
        values: &[f64],
    ) -> Result<()> {
        let weights = probe::<f64>(left.ncols());
        let allowed = 64.0 * (left.nrows() as f64).sqrt() * weights.norm_l2();
        let times = |a: MatRef<'_, f64>, x: &Mat<f64>| product(a, x.as_ref(), Par::Seq);
        let x = times(right, &weights)?;
        let image = Mat::from_fn(x.nrows(), 1, |i, _| row(x.col_as_slice(0), i));
        let scaled = Mat::from_fn(left.ncols(), 1, |j, _| weights[(j, 0)] * values[j]);
        let mut holds = (image - times(left, &scaled)?).norm_l2() <= allowed * self.rounding();
        for vectors in [left, right] {
            holds &= (times(vectors.transpose(), &times(vectors, &weights)?)? - &weights).norm_l2()
                <= allowed * f64::EPSILON;
        }
        if holds { Ok(()) } else { Err(Defect::NoConvergence) }
    }
}

impl<const N: usize> Spectrum<N> {
    /// With the values ascending in a key, and only the first `count` vectors.
    fn sorted(mut self, key: fn(f64) -> f64, count: usize) -> Result<Self> {
        let order = order_by(&self.values, key);
        for vectors in &mut self.vectors {
            *vectors = chosen_columns(vectors.as_ref(), &order[..count])?;
        }
        Ok(Self { values: order.iter().map(|&i| self.values[i]).collect(), ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hard_bands() -> Vec<Band> {
        let noise = |i: usize| ((i * i * 7 + 3 * i) as f64).sin();
        let elements: [&dyn Fn(usize) -> [f64; 2]; 8] = [
            &|i| [noise(i), noise(i + 500)],
            &|i| [noise(i), noise(i + 500)].map(|x| x * 0.5_f64.powi(i as i32)),
            // Wilkinson's matrices, glued together.
            &|i| [(i % 21).abs_diff(10) as f64, if i % 21 == 20 { 1e-12 } else { 1.0 }],
            &|_| [2.0, -1.0],
            &|_| [0.0, 1.0],
            &|i| [1.0, 1e-15 * noise(i)],
            &|i| [f64::from(i < 3), 0.0],
            &|i| [f64::from(i % 3 == 0), f64::from(i % 5 > 0)],
        ];
        let band = |element: &dyn Fn(usize) -> [f64; 2], n: usize| Band {
            diagonal: (0..n).map(|i| element(i)[0]).collect(),
            beside: (0..n - 1).map(|i| element(i)[1]).chain([0.0]).collect(),
        };
        elements.into_iter().flat_map(|element| [33, 150].map(|n| band(element, n))).collect()
    }

    /// A method that failed would be hidden by the slower one that then takes over.
    #[test]
    fn no_method_fails_on_hard_bands() {
        for (number, band) in hard_bands().into_iter().enumerate() {
            let n = band.diagonal.len();
            let agree = |x: &[f64], y: &[f64]| {
                x.iter().zip(y).all(|(x, y)| (x - y).abs() <= 16.0 * band.rounding())
            };
            let (all, few) =
                (band.eigenpairs(|x| x, n, Par::Seq), band.few_eigenpairs(|x| x, n / 10, Par::Seq));
            assert!(agree(&all.unwrap().values, &few.unwrap().unwrap().values), "{number}");
            let (all, few) =
                (band.singular_triplets(n, Par::Seq), band.few_triplets(n / 10, Par::Seq));
            assert!(agree(&all.unwrap().values, &few.unwrap().unwrap().values), "{number}");
        }
    }
}
