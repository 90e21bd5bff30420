//! The ops that only the derivatives of factorisations use.

use tenloom_ops::linalg::{Basis, COTANGENT_ROUNDINGS, Defect, MissingDerivative};
use tenloom_tensor::DType;

use super::matrices::{Matrices, named};
use super::matrix::{Matrix, Side};
use crate::Outcome;

impl Matrices<'_, '_> {
    pub(super) fn absorbing_matmul(
        &mut self,
        a: &Matrix,
        b: &Matrix,
        result: &Matrix,
    ) -> Outcome<()> {
        let [has_left, has_right] = [a, b].map(|x| self.any("cast<bool>(x)", named![x]));
        let (has_left, has_right, product) = (has_left?, has_right?, self.product(a, b)?);
        self.assign(
            result,
            "has_left && has_right ? product : zero",
            named![has_left, has_right, product],
        )
    }

    pub(super) fn missing_derivative(
        &mut self,
        of: MissingDerivative,
        change: &Matrix,
        result: &Matrix,
    ) -> Outcome<()> {
        let defect = match of {
            MissingDerivative::Eig => Defect::Defective,
            MissingDerivative::FullSvd => Defect::NoDerivative,
            _ => Defect::RankDeficient,
        };
        self.require(defect, "change == zero", named![change])?;
        self.assign(result, "zero", &[])
    }

    /// A function that does not care about the basis has a cotangent for its rotation which is only rounding error, and
    /// dividing that by a small gap would drown the gradient.
    pub(super) fn divide_by_gaps_transposed(
        &mut self,
        basis: Basis,
        [gaps, scale, gradient, given]: [&Matrix; 4],
        result: &Matrix,
    ) -> Outcome<()> {
        // Only the leading square has mirror images. The other rows meet columns of zeros.
        let ([n, k], x) = (given.size(), self.dense_copy(given)?);
        let of_column = self.largest([1, k], given)?;
        if basis != Basis::Oblique {
            let square = given.lines(Side::Rows, 0..k)?;
            let (mirrored, skew) = (square.transposed()?, x.lines(Side::Rows, 0..k)?);
            self.assign(
                &skew,
                "square * 0.5 - op::conj(mirrored) * 0.5",
                named![square, mirrored],
            )?;
        }
        let [whole, scale, gradient] =
            [&of_column, scale, gradient].map(|it| self.largest([1, 1], it));
        let (whole, scale, gradient) = (whole?, scale?, gradient?);
        let defect =
            if basis == Basis::Completion { Defect::RankDeficient } else { Defect::RepeatedValues };
        let condition =
            "!(gaps == zero && largest_part(x) > cbrt(precision) * fmax(whole, gradient * scale))";
        self.require(defect, condition, named![gaps, x, whole, gradient, scale])?;

        let of_row = self.filled(DType::F64, [n, 1], "0", &[])?;
        self.copy(&of_column.transposed()?, &of_row.lines(Side::Rows, 0..k)?)?;
        let is_noise =
            format!("largest_part(x) <= {COTANGENT_ROUNDINGS} * precision * (of_row + of_column)");
        let formula = format!(
            "!op::is_finite(x) && gaps == zero ? x : op::is_finite(x) && {is_noise} ? zero : over_gap(x, gaps)"
        );
        self.assign(result, &formula, named![x, gaps, of_row, of_column])
    }
}
