//! The matrix exponential by scaling and squaring (Higham, SIAM J. Matrix Anal. Appl. 26, 2005), and its
//! derivative by the product rule along the same steps.
//!
//! The scaling suits the largest part of the matrix, and leaves the exponential of a smaller part too near the identity
//! to tell. So each diagonal element is kept as its difference from 1 for as long as it is near 1.

use faer::{Mat, MatRef, Par};

use super::eigen::balanced;
use super::elimination::{Pivoted, solve};
use super::{Field, Result, copy, identity, product, scale, unit_for, zeros};

/// The degrees of Padé approximants, and the norms up to which they are exact to rounding. The norms are
/// those for the derivative (Al-Mohy and Higham, SIAM J. Matrix Anal. Appl. 30, 2009). With a higher degree the
/// denominator's diagonal would not dominate, and exchanging its rows would mix large elements into small ones.
const DEGREES: [(usize, f64); 3] = [(3, 1.08e-2), (5, 0.2), (7, 0.783)];
/// A matrix with a larger element is balanced first, or its scaling could flush the tiny elements that the huge ones multiply.
const LARGEST_UNBALANCED: f64 = 1e30;

/// A matrix and, if it is wanted, its derivative along a direction.
pub(crate) struct Dual<T> {
    pub value: Mat<T>,
    pub change: Option<Mat<T>>,
}

impl<T: Field> Dual<T> {
    fn times(&self, other: &Self, threads: Par) -> Result<Self> {
        let times = |x: &Mat<T>, y: &Mat<T>| product(x.as_ref(), y.as_ref(), threads);
        let change = match (&self.change, &other.change) {
            (Some(dx), Some(dy)) => Some(times(dx, &other.value)? + times(&self.value, dy)?),
            _ => None,
        };
        Ok(Self { value: times(&self.value, &other.value)?, change })
    }

    fn parts(&mut self) -> impl Iterator<Item = &mut Mat<T>> {
        std::iter::once(&mut self.value).chain(&mut self.change)
    }

    fn add(&mut self, weight: f64, other: &Self) {
        self.add_with(|_, _| weight, other);
    }

    /// With a weight for each row and column.
    fn add_with(&mut self, weight: impl Fn(usize, usize) -> f64, other: &Self) {
        for (sum, term) in self.parts().zip(std::iter::once(&other.value).chain(&other.change)) {
            for j in 0..sum.ncols() {
                let pairs = sum.col_as_slice_mut(j).iter_mut().zip(term.col_as_slice(j));
                pairs.enumerate().for_each(|(i, (sum, &term))| *sum += term * weight(i, j));
            }
        }
    }

    /// A multiple of the identity, of this one's kind.
    fn constant(&self, factor: f64) -> Result<Self> {
        let n = self.value.nrows();
        let mut value = identity(n, n)?;
        scale(&mut value, factor);
        Ok(Self { value, change: self.change.as_ref().map(|_| zeros(n, n)).transpose()? })
    }
}

pub(crate) fn exponential<T: Field>(
    a: MatRef<'_, T>,
    direction: Option<MatRef<'_, T>>,
    threads: Par,
) -> Result<Dual<T>> {
    if a.norm_max() <= LARGEST_UNBALANCED {
        return by_squaring(a, direction, threads);
    }
    let (a, scales) = balanced(copy(a)?);
    // The ratio of two scales may be out of range although its product with an element is not.
    let rescaled = |x: MatRef<'_, T>, power: f64| {
        Mat::from_fn(x.nrows(), x.ncols(), |i, j| {
            let half = power * (scales[j].log2() - scales[i].log2()) / 2.0;
            x[(i, j)] * half.floor().exp2() * half.ceil().exp2()
        })
    };
    let direction = direction.map(|direction| rescaled(direction, 1.0));
    let mut result = by_squaring(a.as_ref(), direction.as_ref().map(Mat::as_ref), threads)?;
    result.parts().for_each(|part| *part = rescaled(part.as_ref(), -1.0));
    Ok(result)
}

fn by_squaring<T: Field>(
    a: MatRef<'_, T>,
    direction: Option<MatRef<'_, T>>,
    threads: Par,
) -> Result<Dual<T>> {
    let mut a = Dual { value: copy(a)?, change: direction.map(copy).transpose()? };
    let norm = column_norm(&a.value);
    let (degree, limit) =
        DEGREES.into_iter().find(|&(_, limit)| norm <= limit).unwrap_or(DEGREES[2]);
    let squarings = (norm / limit).log2().ceil().clamp(0.0, 1074.0);
    // The derivative is linear in the direction, which must not underflow when it is scaled.
    let unit = direction.map_or(1.0, |direction| unit_for(direction.norm_max()));
    a.change.iter_mut().for_each(|direction| scale(direction, unit.recip()));
    a.parts().for_each(|part| scale(part, (-squarings).exp2()));

    // The result is `x + diag(ones)`.
    let (mut x, mut ones) = (pade_less_one(&a, degree, threads)?, vec![1.0; a.value.nrows()]);
    for _ in 0..squarings as usize {
        for (i, one) in ones.iter_mut().enumerate() {
            if x.value[(i, i)].size() > 0.5 {
                x.value[(i, i)] += T::from(std::mem::take(one));
            }
        }
        let mut square = x.times(&x, threads)?;
        if ones.contains(&1.0) {
            square.add_with(|i, j| ones[i] + ones[j], &x);
        }
        x = square;
    }
    ones.into_iter().enumerate().for_each(|(i, one)| x.value[(i, i)] += T::from(one));
    x.change.iter_mut().for_each(|change| scale(change, unit));
    Ok(x)
}

/// Infinite if the matrix is not finite.
fn column_norm<T: Field>(a: &Mat<T>) -> f64 {
    let sum = |j| a.col_as_slice(j).iter().map(|x| x.modulus()).sum::<f64>().min(f64::INFINITY);
    (0..a.ncols()).map(sum).fold(0.0, f64::max)
}

/// The approximant less the identity: `(E − O)⁻¹ 2O`, where E and O are the even and the odd terms of its numerator.
fn pade_less_one<T: Field>(a: &Dual<T>, degree: usize, threads: Par) -> Result<Dual<T>> {
    let ratio = |k: usize| (degree - k) as f64 / ((2 * degree - k) * (k + 1)) as f64;
    let coefficient = |power: usize| (0..power).map(ratio).product::<f64>();
    let (mut even, mut odd) = (a.constant(coefficient(0))?, a.constant(coefficient(1))?);
    let (square, mut higher) = (a.times(a, threads)?, None);
    for power in (2..degree).step_by(2) {
        let term = higher.as_ref().unwrap_or(&square);
        even.add(coefficient(power), term);
        odd.add(coefficient(power + 1), term);
        if power + 2 < degree {
            higher = Some(term.times(&square, threads)?);
        }
    }
    let (mut numerator, mut denominator) = (a.times(&odd, threads)?, even);
    denominator.add(-1.0, &numerator);
    numerator.parts().for_each(|part| scale(part, 2.0));

    let lu = Pivoted::new(denominator.value.as_ref(), threads)?;
    let divided = |x: Mat<T>| solve(lu.packed.as_ref(), &lu.order, x.as_ref(), threads);
    let value = divided(numerator.value)?;
    let change = match (numerator.change, denominator.change) {
        (Some(top), Some(bottom)) => {
            Some(divided(top - product(bottom.as_ref(), value.as_ref(), threads)?)?)
        }
        _ => None,
    };
    Ok(Dual { value, change })
}
