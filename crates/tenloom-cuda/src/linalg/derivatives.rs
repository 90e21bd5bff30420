//! The ops that only the derivatives of factorisations use.

use tenloom_ops::linalg::{Basis, COTANGENT_ROUNDINGS, Defect, MissingDerivative};

use super::matrices::{Matrices, named};
use super::matrix::Matrix;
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
        let (mirrored, of_column) =
            (given.transposed()?, self.largest([1, given.size()[1]], given)?);
        let x = match basis {
            Basis::Oblique => given.clone(),
            _ => self.map(
                self.dtype,
                "given * 0.5 - op::conj(mirrored) * 0.5",
                named![given, mirrored],
            )?,
        };
        let [whole, scale, gradient] =
            [&of_column, scale, gradient].map(|it| self.largest([1, 1], it));
        let (whole, scale, gradient) = (whole?, scale?, gradient?);
        let defect =
            if basis == Basis::Completion { Defect::RankDeficient } else { Defect::RepeatedValues };
        let condition =
            "!(gaps == zero && largest_part(x) > cbrt(precision) * fmax(whole, gradient * scale))";
        self.require(defect, condition, named![gaps, x, whole, gradient, scale])?;

        let of_row = of_column.transposed()?;
        let is_noise =
            format!("largest_part(x) <= {COTANGENT_ROUNDINGS} * precision * (of_row + of_column)");
        let formula = format!("op::is_finite(x) && {is_noise} ? zero : over_gap(x, gaps)");
        self.assign(result, &formula, named![x, gaps, of_row, of_column])
    }
}
