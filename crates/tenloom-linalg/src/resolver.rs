//! This crate's ops by name.

use tenloom_ops::{ExtensionOp, Resolver};

use crate::Triangular;
use crate::cholesky::CholeskyOp;
use crate::dense::svd::Vectors;
use crate::determinant::Determinant;
use crate::eigen::EigenOp;
use crate::exponential::Exponential;
use crate::fourier::FourierOp;
use crate::hermitian::HermitianCheck;
use crate::lu::{Elimination, LuOp, RightSide, Solution};
use crate::op::{MatrixOp, Stacked};
use crate::product::AbsorbingProduct;
use crate::qr::QrOp;
use crate::refusal::Refusal;
use crate::svd::{Extra, SvdOp};
use crate::tracking::Tracking;
use crate::turning::{Basis, Turn, TurnBack};
use crate::unit::Unit;

/// The [`Resolver`] for loading a saved program that uses this crate.
#[derive(Clone, Copy, Debug, Default)]
pub struct LinalgOps;

impl Resolver for LinalgOps {
    fn extension(&self, identity: &str, parameters: &str) -> Option<ExtensionOp> {
        fn stacked(ops: &[impl MatrixOp]) -> Vec<ExtensionOp> {
            ops.iter().map(|&op| ExtensionOp::new(Stacked(op))).collect()
        }
        let families = [
            stacked(&[Vectors::None, Vectors::Thin, Vectors::Full].map(SvdOp)),
            stacked(&[Extra::Vectors, Extra::Change]),
            stacked(&[EigenOp::Hermitian, EigenOp::HermitianValues, EigenOp::General]),
            stacked(&[HermitianCheck]),
            stacked(&[Unit]),
            vec![ExtensionOp::new(AbsorbingProduct)],
            Tracking::all().map(ExtensionOp::new).collect(),
            stacked(&Basis::ALL.map(Turn)),
            stacked(&Basis::ALL.map(TurnBack)),
            stacked(&[Refusal::Qr, Refusal::Lu, Refusal::Eig]),
            stacked(&[QrOp::Plain, QrOp::Pivoted]),
            stacked(&[CholeskyOp]),
            stacked(&[LuOp]),
            stacked(&[Elimination]),
            stacked(&[RightSide]),
            stacked(&[Solution::Direct, Solution::Transposed]),
            stacked(&[
                Triangular::Lower,
                Triangular::Upper,
                Triangular::UnitLower,
                Triangular::UnitUpper,
            ]),
            stacked(&[Determinant::Value, Determinant::Logarithm, Determinant::Adjugate]),
            stacked(&[Exponential::Value, Exponential::Change]),
            FourierOp::all().map(ExtensionOp::new).collect(),
        ];
        families
            .into_iter()
            .flatten()
            .find(|op| op.identity() == identity && op.parameters() == parameters)
    }
}
