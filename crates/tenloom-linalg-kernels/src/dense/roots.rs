//! The square root and the logarithm of a matrix, through its triangular Schur form (Higham, Functions of Matrices,
//! chapters 6 and 11).

use faer::{Mat, MatRef, Par, c64};
use tenloom_ops::linalg::{Defect, Triangular};

use super::elimination::substitute;
use super::schur::Schur;
use super::{Field, Result, as_complex, product, scale, unit_for, zeros};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Function {
    Sqrt,
    Log,
}

/// Gauss and Legendre's seven points on [-1, 1] and their weights. As a rule for `log(1 + x) = ∫ x / (1 + t x)`,
/// they are exact to rounding up to this norm of `x`.
const NODES: [(f64, f64); 4] = [
    (0.0, 0.417_959_183_673_469_4),
    (0.405_845_151_377_397_2, 0.381_830_050_505_118_9),
    (0.741_531_185_599_394_5, 0.279_705_391_489_276_7),
    (0.949_107_912_342_758_5, 0.129_484_966_168_869_7),
];
const REACH: f64 = 0.25;
/// Each root halves the logarithm, so this many bring any finite one within reach.
const MOST_ROOTS: usize = 1100;

/// The principal value at `a` or, given a `direction`, its derivative along that.
pub(crate) fn evaluate<T: Field>(
    function: Function,
    a: MatRef<'_, T>,
    direction: Option<MatRef<'_, T>>,
    precision: f64,
    threads: Par,
) -> Result<Mat<T>> {
    let (n, Schur { mut t, z }) = (a.nrows(), Schur::new(a, threads)?.triangular());
    // The form of a triangular matrix is exact.
    let is_exact = (0..n).all(|j| a.get(j + 1.., j).norm_max() == 0.0);
    let noise = if is_exact { 0.0 } else { 8.0 * precision * a.norm_l2() };
    for i in 0..n {
        // Rounding must not decide whether a value is zero, nor on which side of the cut it lies.
        let value = &mut t[(i, i)];
        if value.norm() <= noise {
            *value = c64::ZERO;
            if function == Function::Log || direction.is_some() {
                return Err(Defect::Singular);
            }
        } else if value.re < 0.0 && value.im.abs() <= noise {
            *value = value.re.into();
            if T::IS_REAL {
                return Err(Defect::NegativeEigenvalue);
            }
        }
    }
    let apply = |t| match function {
        Function::Sqrt => sqrt(t, noise),
        Function::Log => log(t, threads),
    };
    let inner = match direction {
        None => apply(t)?,
        // The derivative is the upper right block of the function of `[[T, E], [0, T]]`.
        Some(direction) => {
            let (mut blocks, mut e) = (zeros(2 * n, 2 * n)?, as_complex(direction));
            let units = [t.norm_max(), direction.norm_max()].map(unit_for);
            [units[1].recip(), units[0]].into_iter().for_each(|factor| scale(&mut e, factor));
            let e =
                product(z.adjoint(), product(e.as_ref(), z.as_ref(), threads)?.as_ref(), threads)?;
            for (i, j, block) in [(0, 0, &t), (0, n, &e), (n, n, &t)] {
                blocks.submatrix_mut(i, j, n, n).copy_from(block);
            }
            let mut change = apply(blocks)?.get(..n, n..).to_owned();
            [units[0].recip(), units[1]].into_iter().for_each(|factor| scale(&mut change, factor));
            change
        }
    };
    let result =
        product(product(z.as_ref(), inner.as_ref(), threads)?.as_ref(), z.adjoint(), threads)?;
    Ok(Mat::from_fn(n, n, |i, j| T::from_complex(result[(i, j)])))
}

/// Björck and Hammarling's recurrence. An element up to `noise` that joins two zeros counts as zero.
fn sqrt(mut t: Mat<c64>, noise: f64) -> Result<Mat<c64>> {
    for j in 0..t.ncols() {
        let root = t[(j, j)].sqrt();
        t[(j, j)] = root;
        let (done, rest) = t.split_at_col_mut(j);
        let mut column = rest.col_mut(0);
        for i in (0..j).rev() {
            let x = match done[(i, i)] + root {
                c64::ZERO if column[i].norm() > noise => return Err(Defect::Singular),
                c64::ZERO => c64::ZERO,
                sum => column[i] * sum.phase().conj() / sum.norm(),
            };
            column[i] = x;
            let above = column.as_mut().iter_mut().zip(done.as_ref().col(i).iter()).take(i);
            above.for_each(|(y, r)| *y -= r * x);
        }
    }
    Ok(t)
}

/// Takes roots until the matrix is near the identity, where a quadrature gives the logarithm.
fn log(mut t: Mat<c64>, threads: Par) -> Result<Mat<c64>> {
    let (n, mut roots) = (t.nrows(), 0);
    let diagonal = Vec::from_iter((0..n).map(|i| t[(i, i)].ln()));
    let one = |i, j| f64::from(i == j);
    let distance = |t: &Mat<c64>, j| (0..=j).map(|i| (t[(i, j)] - one(i, j)).norm()).sum::<f64>();
    while (0..n).any(|j| distance(&t, j) > REACH) {
        if roots == MOST_ROOTS {
            return Err(Defect::NoConvergence);
        }
        (t, roots) = (sqrt(t, 0.0)?, roots + 1);
    }
    let (x, mut sum) = (Mat::from_fn(n, n, |i, j| t[(i, j)] - one(i, j)), zeros(n, n)?);
    let mirrored = NODES[1..].iter().map(|&(node, weight)| (-node, weight));
    for (node, weight) in NODES.into_iter().chain(mirrored) {
        let divisor = Mat::from_fn(n, n, |i, j| x[(i, j)] * (0.5 + 0.5 * node) + one(i, j));
        let mut term = x.clone();
        substitute(divisor.as_ref(), Triangular::Upper, term.as_mut(), threads);
        scale(&mut term, 0.5 * weight);
        sum += term;
    }
    (0..roots).for_each(|_| scale(&mut sum, 2.0));
    // The roots have left few digits of these.
    diagonal.into_iter().enumerate().for_each(|(i, value)| sum[(i, i)] = value);
    Ok(sum)
}
