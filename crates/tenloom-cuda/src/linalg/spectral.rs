//! Singular values and eigenvalues, with their vectors.

use tenloom_ops::linalg::{Defect, PIVOT_SHARE};
use tenloom_ops::{Direction, ReduceOp};
use tenloom_tensor::DType::{Complex64, F64, I64};

use super::matrices::{Matrices, named};
use super::matrix::{Matrix, Side};
use crate::Outcome;
use crate::driver::{Routine, Vectors};

/// `u · diag(s) · vh`, in any gauge.
pub(super) struct Svd {
    pub u: Matrix,
    pub s: Matrix,
    pub vh: Matrix,
}

impl Matrices<'_, '_> {
    pub(super) fn svd(&mut self, a: &Matrix, vectors: Vectors) -> Outcome<Svd> {
        let ([m, n], dtype) = (a.size(), self.dtype);
        if m < n {
            let Svd { u, s, vh } = self.svd(&a.transposed()?, vectors)?;
            return Ok(Svd { u: vh.transposed()?, s, vh: u.transposed()? });
        }
        let unit = self.unit(a)?;
        let (scaled, s) =
            (self.map(dtype, "a / unit", named![a, unit])?, self.scratch(F64, [1, n])?);
        let (u, vh) = match vectors {
            Vectors::None => (self.scratch(dtype, [1, 1])?, self.scratch(dtype, [1, 1])?),
            Vectors::Thin => (self.scratch(dtype, [m, n])?, self.scratch(dtype, [n, n])?),
            // A matrix without columns is not factorised, and leaves the identity.
            Vectors::Full => {
                (self.filled(dtype, [m, m], "i == j", &[])?, self.scratch(dtype, [n, n])?)
            }
        };
        let status = self.call_with_status(
            "cuSOLVER gesvd",
            Routine::Svd { dtype, m, n, vectors },
            &[&scaled, &s, &u, &vh],
        )?;
        self.require(Defect::NoConvergence, "status == 0", named![status])?;
        self.assign(&s, "s * unit", named![s, unit])?;
        Ok(Svd { u, s, vh })
    }

    pub(super) fn svd_into(
        &mut self,
        a: &Matrix,
        vectors: Vectors,
        results: &[Matrix],
    ) -> Outcome<()> {
        let Svd { u, s, vh } = self.svd(a, vectors)?;
        let [to_u, to_s, to_vh] = results else { return self.copy(&s, &results[0]) };
        let ([_, k], [rows, _]) = (s.size(), vh.size());
        self.copy(&s, to_s)?;
        let turns = self.fix_phases(&u, to_u)?.lines(Side::Columns, 0..k)?.transposed()?;
        let paired = vh.lines(Side::Rows, 0..k)?;
        self.assign(
            &to_vh.lines(Side::Rows, 0..k)?,
            "paired * op::conj(turns)",
            named![paired, turns],
        )?;
        let [extra, to_extra] = [&vh, to_vh].map(|x| x.lines(Side::Rows, k..rows)?.transposed());
        self.fix_phases(&extra?, &to_extra?).map(drop)
    }

    /// Makes each column's [pivot](PIVOT_SHARE) real and positive, and gives the row of factors that does so.
    fn fix_phases(&mut self, x: &Matrix, result: &Matrix) -> Outcome<Matrix> {
        let row = [1, x.size()[1]];
        let peak = self.reduce(ReduceOp::Max, F64, row, "squared(x)", named![x])?;
        let candidate = format!("squared(x) >= peak * {} ? i : rows", PIVOT_SHARE.powi(2));
        let pivot = self.reduce(ReduceOp::Min, I64, row, &candidate, named![x, peak])?;
        let turns = self.scratch(x.0.dtype, row)?;
        self.take(x, Side::Rows, &pivot, &turns)?;
        self.assign(&turns, "op::conj(phase(turns))", named![turns])?;
        self.assign(
            result,
            "i == pivot ? without_imag(x * turns) : x * turns",
            named![x, turns, pivot],
        )?;
        Ok(turns)
    }

    /// The Hermitian part, over a unit for each matrix.
    pub(super) fn hermitian_part(&mut self, a: &Matrix, unit: &Matrix) -> Outcome<Matrix> {
        let mirrored = a.transposed()?;
        self.map(
            self.dtype,
            "a / unit * 0.5 + op::conj(mirrored) / unit * 0.5",
            named![a, mirrored, unit],
        )
    }

    pub(super) fn eigh(
        &mut self,
        a: &Matrix,
        to_vectors: Option<&Matrix>,
        to_values: &Matrix,
    ) -> Outcome<()> {
        let ([_, n], unit) = (a.size(), self.unit(a)?);
        let (matrix, values) = (self.hermitian_part(a, &unit)?, self.scratch(F64, [1, n])?);
        let vectors = to_vectors.map_or(Vectors::None, |_| Vectors::Thin);
        let status = self.call_with_status(
            "cuSOLVER syevd",
            Routine::Eigh { dtype: self.dtype, n, vectors },
            &[&matrix, &values],
        )?;
        self.require(Defect::NoConvergence, "status == 0", named![status])?;
        self.assign(to_values, "values * unit", named![values, unit])?;
        to_vectors.map_or(Ok(()), |result| self.fix_phases(&matrix, result).map(drop))
    }

    /// The library has no partial method, so this cuts the whole factors.
    pub(super) fn leading_svd(
        &mut self,
        a: &Matrix,
        [to_u, s, to_vh]: [&Matrix; 3],
    ) -> Outcome<()> {
        let ([m, n], [_, count]) = (a.size(), to_u.size());
        let (u, vh) =
            (self.scratch(self.dtype, [m, m.min(n)])?, self.scratch(self.dtype, [m.min(n), n])?);
        self.svd_into(a, Vectors::Thin, &[u.clone(), s.clone(), vh.clone()])?;
        self.copy(&u.lines(Side::Columns, 0..count)?, to_u)?;
        self.copy(&vh.lines(Side::Rows, 0..count)?, to_vh)
    }

    pub(super) fn leading_eigh(
        &mut self,
        a: &Matrix,
        to_vectors: &Matrix,
        to_values: &Matrix,
    ) -> Outcome<()> {
        let [n, count] = to_vectors.size();
        let (vectors, values) = (self.scratch(self.dtype, [n, n])?, self.scratch(F64, [1, n])?);
        self.eigh(a, Some(&vectors), &values)?;
        let moduli = self.map(F64, "op::abs(values)", named![values])?;
        let order = self.argsort(&[moduli], Direction::Descending)?;
        let (kept, sorted) = (self.scratch(self.dtype, [n, count])?, self.scratch(F64, [1, n])?);
        self.take(&values, Side::Columns, &order, &sorted)?;
        self.take(&vectors, Side::Columns, &order.lines(Side::Columns, 0..count)?, &kept)?;
        self.copy(&sorted, to_values)?;
        self.copy(&kept, to_vectors)
    }

    /// The eigenvalues, and right eigenvectors of length 1, in any order and phase.
    fn eigenpairs(&mut self, a: &Matrix) -> Outcome<[Matrix; 2]> {
        let ([_, n], dtype, copy) = (a.size(), self.dtype, self.dense_copy(a)?);
        let (values, mut vectors) =
            (self.scratch(Complex64, [1, n])?, self.scratch(dtype, [n, n])?);
        let status = self.call_with_status(
            "cuSOLVER geev",
            Routine::Eig { dtype, n },
            &[&copy, &values, &vectors],
        )?;
        self.require(Defect::NoConvergence, "status == 0", named![status])?;
        if dtype == F64 {
            let (columns, other) = (
                self.map(I64, "j + op::sign(values.im)", named![values])?,
                self.scratch(F64, [n, n])?,
            );
            self.take(&vectors, Side::Columns, &columns, &other)?;
            let unpacked =
                "values.im < 0 ? c64{other, -vectors} : c64{vectors, values.im > 0 ? other : 0}";
            vectors = self.map(Complex64, unpacked, named![values, vectors, other])?;
        }
        let lengths = self.reduce(ReduceOp::Norm, Complex64, [1, n], "vectors", named![vectors])?;
        self.assign(&vectors, "vectors / lengths", named![vectors, lengths])
            .map(|()| [values, vectors])
    }

    /// For each matrix, whether a pair's residual is more than rounding explains.
    fn has_wrong_pair(&mut self, a: &Matrix, [values, vectors]: &[Matrix; 2]) -> Outcome<Matrix> {
        let (images, norm) = (
            self.product(a, vectors)?,
            self.reduce(ReduceOp::Norm, self.dtype, [1, 1], "a", named![a])?,
        );
        self.any(
            "!(largest_part(images - vectors * values) <= 2e-14 * norm)",
            named![images, vectors, values, norm],
        )
    }

    /// The library may balance a matrix, which can ruin its vectors. A reflection leaves nothing to balance.
    fn checked_eigenpairs(&mut self, a: &Matrix) -> Outcome<[Matrix; 2]> {
        let ([n, _], pairs) = (a.size(), self.eigenpairs(a)?);
        let is_wrong = self.has_wrong_pair(a, &pairs)?;
        self.repeat(&is_wrong, |own| {
            let normal = own.probe(n)?;
            let (mirrored, length) = (
                normal.transposed()?,
                own.reduce(ReduceOp::Sum, F64, [1, 1], "squared(normal)", named![normal])?,
            );
            let reflection = own.map(
                own.dtype,
                "(i == j ? one : zero) - normal * mirrored * (2 / length)",
                named![normal, mirrored, length],
            )?;
            let half = own.product(a, &reflection)?;
            let reflected = own.product(&reflection, &half)?;
            let [values, vectors] = own.eigenpairs(&reflected)?;
            for (old, again) in pairs.iter().zip([values, own.product(&reflection, &vectors)?]) {
                own.assign(old, "is_wrong ? again : old", named![is_wrong, again, old])?;
            }
            let is_wrong = own.has_wrong_pair(a, &pairs)?;
            own.require(Defect::NoConvergence, "!is_wrong", named![is_wrong])
        })?;
        Ok(pairs)
    }

    /// Eigenvalues by descending modulus, and right eigenvectors of length 1.
    pub(super) fn eig(
        &mut self,
        a: &Matrix,
        to_vectors: &Matrix,
        to_values: &Matrix,
    ) -> Outcome<()> {
        let ([_, n], unit) = (a.size(), self.unit(a)?);
        let scaled = self.map(self.dtype, "a / unit", named![a, unit])?;
        let [values, vectors] = self.checked_eigenpairs(&scaled)?;
        let keys = [self.map(F64, "op::abs(values)", named![values])?, values.clone()];
        let order = self.argsort(&keys, Direction::Descending)?;
        let (sorted_values, sorted) =
            (self.scratch(Complex64, [1, n])?, self.scratch(Complex64, [n, n])?);
        self.take(&values, Side::Columns, &order, &sorted_values)?;
        self.take(&vectors, Side::Columns, &order, &sorted)?;
        self.assign(to_values, "sorted_values * unit", named![sorted_values, unit])?;
        self.fix_phases(&sorted, to_vectors).map(drop)
    }

    /// Each element must be its mirror image's conjugate, in half the digits of their two rows or in all but the last
    /// few of the whole matrix. A NaN passes here, and is reported by the factorisation.
    pub(super) fn check_hermitian(&mut self, a: &Matrix) -> Outcome<()> {
        let (mirrored, of_column) = (a.transposed()?, self.largest([1, a.size()[1]], a)?);
        let (whole, of_row) = (self.largest([1, 1], &of_column)?, of_column.transposed()?);
        let allowed =
            "fmax(64 * precision * whole, sqrt(precision) * sqrt(of_row) * sqrt(of_column))";
        let condition = format!("!(largest_part(a - op::conj(mirrored)) > {allowed})");
        self.require(
            Defect::NotHermitian,
            &condition,
            named![a, mirrored, whole, of_row, of_column],
        )
    }
}
