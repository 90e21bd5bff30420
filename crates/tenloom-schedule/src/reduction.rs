//! What reductions, running reductions and scatters have in common.

use tenloom_ops::{BinaryOp, CumulativeOp, ReduceOp, ScatterOp};
use tenloom_tensor::{Complex64, DType, Scalar};

/// An op that combines many elements into one.
pub trait Combining {
    /// What joins two partial results: `Add`, `Mul`, `Maximum` or `Minimum`. A scatter that replaces has none.
    fn combiner(self) -> Option<BinaryOp>;
}

impl Combining for ReduceOp {
    fn combiner(self) -> Option<BinaryOp> {
        match self {
            Self::Product => Some(BinaryOp::Mul),
            Self::Max | Self::Any => Some(BinaryOp::Maximum),
            Self::Min | Self::All => Some(BinaryOp::Minimum),
            Self::Sum | Self::SumOfSquares => Some(BinaryOp::Add),
            _ => self.is_statistic().then_some(BinaryOp::Add),
        }
    }
}

impl Combining for CumulativeOp {
    fn combiner(self) -> Option<BinaryOp> {
        match self {
            Self::Sum => Some(BinaryOp::Add),
            Self::Product => Some(BinaryOp::Mul),
            Self::Max => Some(BinaryOp::Maximum),
            Self::Min => Some(BinaryOp::Minimum),
            _ => None,
        }
    }
}

impl Combining for ScatterOp {
    fn combiner(self) -> Option<BinaryOp> {
        match self {
            Self::Add => Some(BinaryOp::Add),
            Self::Mul => Some(BinaryOp::Mul),
            Self::Max => Some(BinaryOp::Maximum),
            Self::Min => Some(BinaryOp::Minimum),
            _ => None,
        }
    }
}

/// The result of a reduction of no elements, in `dtype`.
pub fn empty_reduction(op: ReduceOp, dtype: DType) -> Scalar {
    let extreme = |x| Scalar::Complex(Complex64::new(x, x));
    let value = match op.combiner() {
        _ if op.is_statistic() && op != ReduceOp::Norm => Scalar::Real(f64::NAN),
        Some(BinaryOp::Mul) => Scalar::Int(1),
        Some(BinaryOp::Maximum) if dtype != DType::Bool => extreme(f64::NEG_INFINITY),
        Some(BinaryOp::Minimum) => extreme(f64::INFINITY),
        _ => Scalar::Int(0),
    };
    value.cast(dtype)
}
