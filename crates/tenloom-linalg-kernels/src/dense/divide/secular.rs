//! The eigenpairs of a diagonal plus `z zᵀ`, whose values are the roots of `1 + Σ z² / (pole − λ)`.

use faer::Par;
use pulp::{Simd, WithSimd};
use tenloom_ops::linalg::Defect;

use crate::dense::lanes::{dispatch, vectorized};
use crate::dense::{Result, parts};

const MOST_STEPS: usize = 200;
/// The roots that one task finds.
const ROOTS_IN_PART: usize = 32;

/// What the poles are: the diagonal's values, or for singular values their squares, of which the first is zero.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Poles {
    Plain,
    Squared,
}

/// Eigenvectors count as right ones.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Left,
    Right,
}

/// A root as its distance from the nearer pole, which gives its distance from every pole to full precision.
#[derive(Clone, Copy)]
struct Root {
    origin: usize,
    offset: f64,
}

pub(super) struct Secular {
    /// They ascend strictly.
    values: Vec<f64>,
    poles: Poles,
    roots: Vec<Root>,
    /// The vector for which the computed roots are exact. That keeps the eigenvectors orthogonal.
    z: Vec<f64>,
}

impl Secular {
    pub(super) fn solve(values: Vec<f64>, z: &[f64], poles: Poles, threads: Par) -> Result<Self> {
        let (k, squares) = (z.len(), Vec::from_iter(z.iter().map(|z| z * z)));
        let mut secular = Self { values, poles, roots: Vec::new(), z: Vec::new() };
        let found = parts::map(k.div_ceil(ROOTS_IN_PART), threads, &|part| {
            let (mut roots, mut distances, mut products) = (Vec::new(), vec![0.0; k], vec![1.0; k]);
            for i in (part * ROOTS_IN_PART..k).take(ROOTS_IN_PART) {
                let root =
                    secular.root(i, &squares, &mut distances).ok_or(Defect::NoConvergence)?;
                roots.push(root);
                // Löwner's formula: z² is the product of a pole's distances from the roots, over those from the other poles.
                let own = products[i] * (distances[i] - root.offset);
                vectorized(
                    #[inline(always)]
                    || {
                        let factors = distances.iter().zip(&secular.values);
                        let gap = secular.distance_from(i);
                        products.iter_mut().zip(factors).for_each(|(product, (distance, &x))| {
                            *product *= (distance - root.offset) / gap(x)
                        });
                    },
                );
                products[i] = own;
            }
            Ok((roots, products))
        })?;
        let square = |j: usize| found.iter().map(|(_, products)| products[j]).product::<f64>();
        secular.z = (0..k).map(|j| square(j).abs().sqrt().copysign(z[j])).collect();
        secular.roots = found.into_iter().flat_map(|(roots, _)| roots).collect();
        Ok(secular)
    }

    /// From a value, gives its pole less that of this number.
    #[inline(always)]
    fn distance_from(&self, origin: usize) -> impl Fn(f64) -> f64 + use<> {
        let (own, is_squared) = (self.values[origin], self.poles == Poles::Squared);
        move |x| if is_squared { (x - own) * (x + own) } else { x - own }
    }

    /// The root after pole `i`, by fitting the two nearest poles (Li, 1994). It leaves the poles' `distances` from its origin.
    fn root(&self, i: usize, squares: &[f64], distances: &mut [f64]) -> Option<Root> {
        let measure = |distances: &mut [f64], origin| {
            let distance = self.distance_from(origin);
            vectorized(
                #[inline(always)]
                || distances.iter_mut().zip(&self.values).for_each(|(to, &x)| *to = distance(x)),
            );
        };
        measure(distances, i);
        let is_last = i + 1 == squares.len();
        if is_last && i == 0 {
            return Some(Root { origin: 0, offset: squares[0] });
        }
        // The poles before `split` are fitted by one, and the others by another.
        let (split, width) = if is_last {
            (i, squares.iter().sum::<f64>() * (1.0 + 1e-9))
        } else {
            (i + 1, distances[i + 1])
        };
        let (mut root, mut bounds) = (Root { origin: i, offset: width / 2.0 }, [0.0, width]);
        for step in 0..MOST_STEPS {
            let [[before, slope_before], [after, slope_after]] =
                dispatch(Sums { squares, distances, split, offset: root.offset });
            let (value, slope) = (1.0 + before + after, slope_before + slope_after);
            bounds[usize::from(value > 0.0)] = root.offset;
            let is_rounding = value.abs()
                <= f64::EPSILON
                    * (1.0 + 2.0 * (before.abs() + after.abs()) + root.offset.abs() * slope);
            if is_rounding || bounds[1] - bounds[0] <= 2.0 * f64::EPSILON * root.offset.abs() {
                return Some(root);
            }
            if step == 0 && value < 0.0 && !is_last {
                measure(distances, i + 1);
                (root, bounds) =
                    (Root { origin: i + 1, offset: -width / 2.0 }, [-width / 2.0, 0.0]);
            }
            let poles = [distances[split - 1], distances[split]];
            let [left, right] = poles.map(|pole| pole - root.offset);
            // Far from the root, the two poles' own weights are the better guess.
            let weights = match step {
                0 => [squares[split - 1], squares[split]],
                _ => [slope_before * left * left, slope_after * right * right],
            };
            let constant = value - weights[0] / left - weights[1] / right;
            // One of the poles is the origin, so the fit's roots are those of `constant · x² − linear · x + last`.
            let linear = constant * (poles[0] + poles[1]) + weights[0] + weights[1];
            let last = weights[0] * poles[1] + weights[1] * poles[0];
            let half = (linear
                + (linear * linear - 4.0 * constant * last).abs().sqrt().copysign(linear))
                / 2.0;
            let next = [last / half, half / constant]
                .into_iter()
                .find(|x| bounds[0] < *x && *x < bounds[1]);
            let is_settled = [last / half, half / constant]
                .iter()
                .any(|x| (x - root.offset).abs() <= 2.0 * f64::EPSILON * x.abs());
            if is_settled && step > 0 {
                return Some(root);
            }
            root.offset = next.unwrap_or((bounds[0] + bounds[1]) / 2.0);
        }
        None
    }

    /// An eigenvalue, or a singular value.
    pub(super) fn value(&self, i: usize) -> f64 {
        let (origin, offset) = (self.values[self.roots[i].origin], self.roots[i].offset);
        if self.poles == Poles::Squared {
            (origin * origin + offset).sqrt()
        } else {
            origin + offset
        }
    }

    /// Writes a multiple of a vector, and gives the factor that makes its length 1.
    pub(super) fn vector(&self, i: usize, side: Side, vector: &mut [f64]) -> f64 {
        let (distance, offset) = (self.distance_from(self.roots[i].origin), self.roots[i].offset);
        vectorized(
            #[inline(always)]
            || {
                let terms = self.z.iter().zip(&self.values);
                let weight = |x: f64| if side == Side::Left { x } else { 1.0 };
                vector
                    .iter_mut()
                    .zip(terms)
                    .for_each(|(to, (z, &x))| *to = weight(x) * z / (distance(x) - offset));
                if side == Side::Left {
                    vector[0] = -1.0;
                }
                crate::dense::squared_length(vector).sqrt().recip()
            },
        )
    }
}

/// `Σ z² / (pole − λ)` and its derivative, over the poles before `split` and over the others.
struct Sums<'a> {
    squares: &'a [f64],
    distances: &'a [f64],
    split: usize,
    offset: f64,
}

impl WithSimd for Sums<'_> {
    type Output = [[f64; 2]; 2];

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let (mut all, offset, one) =
            ([[0.0; 2]; 2], simd.splat_f64s(self.offset), simd.splat_f64s(1.0));
        for ([sum, slope], range) in
            all.iter_mut().zip([0..self.split, self.split..self.squares.len()])
        {
            let (squares, last_squares) = S::as_simd_f64s(&self.squares[range.clone()]);
            let (distances, last_distances) = S::as_simd_f64s(&self.distances[range]);
            let [mut sums, mut slopes] = [simd.splat_f64s(0.0); 2];
            for (&square, &distance) in squares.iter().zip(distances) {
                let inverse = simd.div_f64s(one, simd.sub_f64s(distance, offset));
                let term = simd.mul_f64s(square, inverse);
                (sums, slopes) =
                    (simd.add_f64s(sums, term), simd.mul_add_e_f64s(term, inverse, slopes));
            }
            (*sum, *slope) = (simd.reduce_sum_f64s(sums), simd.reduce_sum_f64s(slopes));
            for (square, distance) in last_squares.iter().zip(last_distances) {
                let inverse = (distance - self.offset).recip();
                (*sum, *slope) = (*sum + square * inverse, *slope + square * inverse * inverse);
            }
        }
        all
    }
}
