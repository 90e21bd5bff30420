//! What each op does to one matrix of a batch.

use faer::{Mat, MatRef};
use tenloom_ops::Op;
use tenloom_ops::linalg::{
    Basis, COTANGENT_ROUNDINGS, Defect, LeadingOp, MatrixOp, MissingDerivative, Triangular,
};

use super::batch::Item;
use super::dense::elimination::{self, Order, Pivoted};
use super::dense::exponential::exponential;
use super::dense::hermitian::Order::{Ascending, LargestModulusFirst};
use super::dense::hermitian::eigh;
use super::dense::roots::{self, Function};
use super::dense::schur::Schur;
use super::dense::svd::{Factors, Vectors};
use super::dense::{self, Field, Result, copy, product, single, unit_for, zeros};

pub(super) fn compute<T: Field>(op: &Op, item: &mut Item<'_, '_>) -> Result<()> {
    match *op {
        Op::Matrix(op @ (MatrixOp::Solve | MatrixOp::SolveTransposed)) => {
            let solve = match op {
                MatrixOp::Solve => elimination::solve,
                _ => elimination::solve_transposed,
            };
            let (packed, b) = (item.matrix::<T>(1)?, item.matrix::<T>(3)?);
            let order = Order::decoded(&item.indices(2)?);
            let b = b.finite(Defect::RightSideNotFinite)?;
            item.write(0, solve(packed.get(), &order, b, item.threads)?.as_ref());
        }
        Op::Matrix(MatrixOp::AbsorbingMatmul) => {
            if let b = item.matrix::<T>(1)?
                && !b.is_zero()
                && let a = item.matrix::<T>(0)?
                && !a.is_zero()
            {
                item.write(0, product(a.get(), b.get(), item.threads)?.as_ref());
            } else {
                item.write_zeros(0, [item.shape(0)[0], item.shape(1)[1]]);
            }
        }
        Op::Matrix(MatrixOp::CheckHermitian) => {
            if !dense::hermitian::is_hermitian(item.matrix::<T>(0)?.get(), item.precision) {
                return Err(Defect::NotHermitian);
            }
        }
        Op::Matrix(MatrixOp::CheckRightSide) => {
            item.write(0, item.matrix::<T>(0)?.finite(Defect::RightSideNotFinite)?);
        }
        Op::Matrix(MatrixOp::CholeskyOrNan) => {
            let (a, [n, _]) = (item.matrix::<T>(0)?, item.shape(0));
            let finite = a.finite(Defect::NotPositiveDefinite);
            let l = match finite.and_then(|a| elimination::cholesky(a, item.threads)) {
                Err(Defect::NotPositiveDefinite) => Mat::full(n, n, f64::NAN.into()),
                outcome => outcome?,
            };
            item.write(0, l.as_ref());
        }
        Op::Matrix(MatrixOp::Qr)
            if item.shape(0).iter().all(|&side| side >= single::SMALLEST)
                && let Some(a) = item.single::<T>(0)?
                && let Some(factors) = single::qr::<T>(a.get(), item.threads)? =>
        {
            for (result, factor) in factors.iter().enumerate() {
                item.write_as(result, factor.as_ref(), T::from_single);
            }
        }
        Op::Matrix(op) => of_finite(op, item.matrix::<T>(0)?.finite(Defect::NotFinite)?, item)?,
        Op::Leading { op, ref count } => {
            let (a, count) = (item.matrix::<T>(0)?, count.as_constant().unwrap_or(0) as usize);
            let a = a.finite(Defect::NotFinite)?;
            if op == LeadingOp::Svd {
                write_svd(dense::svd::svd(a, Vectors::Leading(count), item.threads)?, item);
            } else {
                let (values, vectors) = eigh(a, LargestModulusFirst, count, item.threads)?;
                item.write(0, vectors.as_ref());
                item.write_vector(1, &values);
            }
        }
        Op::TriangularSolve { form } => triangular_solve::<T>(form, item)?,
        Op::MissingDerivative(_) if item.matrix::<T>(1)?.is_zero() => {
            item.write_zeros(0, item.shape(0));
        }
        Op::MissingDerivative(MissingDerivative::Eig) => return Err(Defect::Defective),
        Op::MissingDerivative(MissingDerivative::FullSvd) => return Err(Defect::NoDerivative),
        Op::MissingDerivative(_) => return Err(Defect::RankDeficient),
        Op::DivideByGaps { .. } => {
            let (gaps, change) = (item.matrix::<T>(0)?, item.matrix::<T>(2)?);
            let (gaps, change, [n, k]) = (gaps.get(), change.get(), item.shape(0));
            let quotients = Mat::from_fn(n, k, |i, j| over_gap(change[(i, j)], gaps[(i, j)]));
            item.write(0, quotients.as_ref());
            item.write(1, change);
        }
        Op::DivideByGapsTransposed { basis } => divide_by_gaps_transposed::<T>(basis, item)?,
        _ => unreachable!("the kernel computes the other ops itself"),
    }
    Ok(())
}

/// The ops whose first operand `a` must be finite.
fn of_finite<T: Field>(op: MatrixOp, a: MatRef<'_, T>, item: &mut Item<'_, '_>) -> Result<()> {
    let ((m, n), threads) = (a.shape(), item.threads);
    match op {
        MatrixOp::Svd | MatrixOp::FullSvd => {
            let vectors = if op == MatrixOp::Svd { Vectors::Thin } else { Vectors::Full };
            write_svd(dense::svd::svd(a, vectors, threads)?, item);
        }
        MatrixOp::Svdvals => item.write_vector(0, &dense::svd::svd(a, Vectors::NONE, threads)?.s),
        MatrixOp::Eigh => {
            let (values, vectors) = eigh(a, Ascending, n, threads)?;
            item.write(0, vectors.as_ref());
            item.write_vector(1, &values);
        }
        MatrixOp::Eigvalsh => {
            item.write_vector(0, &eigh(a, Ascending, 0, threads)?.0);
        }
        MatrixOp::Eig => {
            let (values, vectors) = dense::eigen::eig(a, threads)?;
            item.write(0, vectors.as_ref());
            item.write_vector(1, &values);
        }
        MatrixOp::Qr => {
            let (q, r) = dense::qr::qr(a, m.min(n), threads)?;
            item.write(0, q.as_ref());
            item.write(1, r.as_ref());
        }
        MatrixOp::PivotedQr => {
            let columns = dense::qr::pivots(a)?;
            item.write_indices(2, &columns);
            of_finite(MatrixOp::Qr, Mat::from_fn(m, n, |i, j| a[(i, columns[j])]).as_ref(), item)?;
        }
        MatrixOp::Cholesky => item.write(0, elimination::cholesky(a, threads)?.as_ref()),
        MatrixOp::Lu => {
            let Pivoted { packed, order } = Pivoted::partial(a, threads)?;
            let l = |i, j| if i > j { packed[(i, j)] } else { f64::from(i == j).into() };
            let u = |i, j| if i <= j { packed[(i, j)] } else { 0.0.into() };
            item.write(0, Mat::from_fn(m, m.min(n), l).as_ref());
            item.write(1, Mat::from_fn(m.min(n), n, u).as_ref());
            item.write_indices(2, &order.rows);
        }
        MatrixOp::SolveFactors => {
            let factors = Pivoted::new(a, threads)?;
            if factors.is_singular(a, item.precision)? {
                return Err(Defect::Singular);
            }
            item.write(0, factors.packed.as_ref());
            item.write_indices(1, &factors.order.encoded());
        }
        MatrixOp::Det => item.write_vector(0, &[Pivoted::new(a, threads)?.determinant()]),
        MatrixOp::Slogdet => {
            let (sign, logarithm) = Pivoted::new(a, threads)?.log_determinant();
            item.write_vector(0, &[sign]);
            item.write_vector(1, &[logarithm]);
        }
        MatrixOp::Adjugate => item.write(0, elimination::adjugate(a, threads)?.as_ref()),
        MatrixOp::Expm | MatrixOp::ExpmDerivative => {
            let direction = (op != MatrixOp::Expm).then(|| item.matrix(1)).transpose()?;
            let result = exponential(a, direction.as_ref().map(|x| x.get()), threads)?;
            item.write(0, result.change.unwrap_or(result.value).as_ref());
        }
        MatrixOp::Schur | MatrixOp::SortSchur => {
            let Schur { t, z } = if op == MatrixOp::Schur {
                Schur::new(a, threads)?
            } else {
                sorted_schur(a, item)?
            };
            item.write(0, t.as_ref());
            item.write(1, z.as_ref());
        }
        MatrixOp::Sqrtm | MatrixOp::SqrtmDerivative | MatrixOp::Logm | MatrixOp::LogmDerivative => {
            let is_root = matches!(op, MatrixOp::Sqrtm | MatrixOp::SqrtmDerivative);
            let function = if is_root { Function::Sqrt } else { Function::Log };
            let is_derivative = !matches!(op, MatrixOp::Sqrtm | MatrixOp::Logm);
            let direction = is_derivative.then(|| item.matrix(1)).transpose()?;
            let direction = direction.as_ref().map(|x| x.get());
            item.write(
                0,
                roots::evaluate(function, a, direction, item.precision, threads)?.as_ref(),
            );
        }
        MatrixOp::Scale => item.write_vector(0, &[unit_for(a.norm_max())]),
        _ => unreachable!("`compute` has the ops that take other operands"),
    }
    Ok(())
}

fn write_svd<T: Field>(Factors { u, s, mut v }: Factors<T>, item: &mut Item<'_, '_>) {
    dense::svd::conjugate(&mut v);
    item.write(0, u.as_ref());
    item.write_vector(1, &s);
    item.write(2, v.transpose());
}

fn sorted_schur<T: Field>(t: MatRef<'_, T>, item: &Item<'_, '_>) -> Result<Schur<T>> {
    let mut form = Schur { t: copy(t)?, z: copy(item.matrix::<T>(1)?.get())? };
    form.sort(item.reals(2)?).map(|()| form)
}

fn triangular_solve<T: Field>(form: Triangular, item: &mut Item<'_, '_>) -> Result<()> {
    let (a, b) = (item.matrix::<T>(0)?, item.matrix::<T>(1)?);
    let (a, n) = (a.get(), item.shape(0)[0]);
    let columns_in = |row: usize| match form {
        Triangular::Lower => 0..row + 1,
        Triangular::Upper => row..n,
        Triangular::UnitLower => 0..row,
        Triangular::UnitUpper => row + 1..n,
    };
    if !(0..n).all(|i| columns_in(i).all(|j| a[(i, j)].is_a_number())) {
        return Err(Defect::NotFinite);
    } else if (0..n).any(|i| columns_in(i).contains(&i) && a[(i, i)].size() == 0.0) {
        return Err(Defect::Singular);
    }
    let mut x = copy(b.finite(Defect::RightSideNotFinite)?)?;
    elimination::substitute(a, form, x.as_mut(), item.threads);
    item.write(0, x.as_ref());
    Ok(())
}

/// Zero if the gap is zero or infinite.
fn over_gap<T: Field>(x: T, gap: T) -> T {
    let divides = gap.is_a_number() && gap.size() > 0.0;
    if divides { x * gap.phase().conjugate() / gap.modulus() } else { 0.0.into() }
}

/// A function that does not care about the basis has a cotangent for its rotation which is only rounding error, and
/// dividing that by a small gap would drown the gradient.
fn divide_by_gaps_transposed<T: Field>(basis: Basis, item: &mut Item<'_, '_>) -> Result<()> {
    let [gaps, scale, gradient, given] = [0, 1, 2, 3].map(|operand| item.matrix::<T>(operand));
    let (gaps, scale, gradient, given) = (gaps?, scale?, gradient?, given?);
    let (gaps, c, [n, k]) = (gaps.get(), given.get(), item.shape(0));
    // Only the leading square has mirror images. The other rows meet columns of zeros.
    let peak = |j: usize| if j < k { c.col(j).norm_max() } else { 0.0 };
    let noise = Vec::from_iter((0..n).map(|j| COTANGENT_ROUNDINGS * item.precision * peak(j)));
    let whole = c.norm_max().max(gradient.get().norm_max() * scale.get().norm_max());
    let (negligible, mut result) = (item.precision.cbrt() * whole, zeros(n, k)?);
    for (i, j) in (0..k).flat_map(|j| (0..n).map(move |i| (i, j))) {
        let x = match basis == Basis::Oblique || i >= k {
            true => c[(i, j)],
            false => c[(i, j)] * 0.5 - c[(j, i)].conjugate() * 0.5,
        };
        let has_gap = gaps[(i, j)].size() != 0.0;
        if !has_gap && x.size() > negligible {
            let is_qr = basis == Basis::Completion;
            return Err(if is_qr { Defect::RankDeficient } else { Defect::RepeatedValues });
        } else if !has_gap && !x.is_a_number() {
            result[(i, j)] = x;
        } else if x.size() > noise[i] + noise[j] || !x.is_a_number() {
            result[(i, j)] = over_gap(x, gaps[(i, j)]);
        }
    }
    item.write(0, result.as_ref());
    Ok(())
}
