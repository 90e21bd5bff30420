//! Determinants and adjugates, from an elimination.

use tenloom_ops::ReduceOp;
use tenloom_tensor::DType::F64;

use super::elimination::Eliminated;
use super::matrices::{Matrices, named};
use super::matrix::Matrix;
use super::spectral::Svd;
use crate::Outcome;
use crate::driver::Vectors;

/// The sign that one step of an elimination gives the determinant.
const SIGN: &str = "((row_swaps == j + 1) == (column_swaps == j + 1) ? 1.0 : -1.0)";

impl Matrices<'_, '_> {
    /// The product over an elimination's steps of its sign times a formula in its `pivots`.
    fn signed_product(
        &mut self,
        Eliminated { packed, row_swaps, column_swaps }: &Eliminated,
        formula: &str,
    ) -> Outcome<Matrix> {
        let pivots = packed.diagonal()?;
        self.reduce(
            ReduceOp::Product,
            self.dtype,
            [1, 1],
            &format!("{formula} * {SIGN}"),
            named![pivots, row_swaps, column_swaps],
        )
    }

    pub(super) fn determinant(&mut self, a: &Matrix) -> Outcome<Matrix> {
        let eliminated = self.eliminate_stably(a)?;
        self.signed_product(&eliminated, "pivots")
    }

    pub(super) fn slogdet(
        &mut self,
        a: &Matrix,
        to_sign: &Matrix,
        to_logarithm: &Matrix,
    ) -> Outcome<()> {
        let eliminated = self.eliminate_stably(a)?;
        let (sign, pivots) =
            (self.signed_product(&eliminated, "phase(pivots)")?, eliminated.packed.diagonal()?);
        let logarithm =
            self.reduce(ReduceOp::Sum, F64, [1, 1], "log(op::abs(pivots))", named![pivots])?;
        self.assign(
            to_sign,
            "logarithm == -infinity<f64>() ? zero : sign",
            named![sign, logarithm],
        )?;
        self.copy(&logarithm, to_logarithm)
    }

    /// The determinant times the inverse. Where that fails, it comes from the singular values.
    pub(super) fn adjugate(&mut self, a: &Matrix, result: &Matrix) -> Outcome<()> {
        let (eliminated, dtype) = (self.eliminate_stably(a)?, self.dtype);
        let (determinant, factors) =
            (self.signed_product(&eliminated, "pivots")?, self.factors(&eliminated)?);
        let inverse = self.filled(dtype, a.size(), "i == j", &[])?;
        self.solve(&factors, &inverse, &inverse)?;
        self.assign(result, "inverse * determinant", named![inverse, determinant])?;
        let fails = self.any(
            "!is_normal(determinant) || !op::is_finite(inverse)",
            named![inverse, determinant],
        )?;
        self.repeat(&fails, |own| {
            let Svd { u, s, vh } = own.svd(a, Vectors::Thin)?;
            let (of_u, of_vh, column) =
                (own.determinant(&u)?, own.determinant(&vh)?, s.transposed()?);
            let others = own.reduce(
                ReduceOp::Product,
                F64,
                column.size(),
                "i == j ? 1 : s",
                named![s, column],
            )?;
            let weighted = own.map(dtype, "vh * others", named![vh, others])?;
            let adjoint = own.product(&u, &weighted)?.transposed()?;
            let formula = "fails ? op::conj(adjoint) * of_u * of_vh : inverse * determinant";
            own.assign(result, formula, named![fails, adjoint, of_u, of_vh, inverse, determinant])
        })
    }
}
