//! Choosing the prelude's type for the partial results of a reduction.

use tenloom_ops::{BinaryOp, Extreme, ReduceOp};
use tenloom_schedule::Combining;
use tenloom_tensor::DType;

use super::spelling::{cast, type_of, widened};

/// A type from `totals.cuh`.
#[derive(Clone, Debug)]
pub(crate) struct Total {
    pub name: String,
    /// No less than its size, and a multiple of 16.
    pub bytes: usize,
    /// The dtype of its terms.
    dtype: DType,
    /// Whether it takes the squared magnitudes of those.
    squares: bool,
    /// The call that gives its result. `term_count` is the number of terms.
    pub result: &'static str,
}

impl Total {
    fn new(name: String, bytes: usize, dtype: DType) -> Self {
        Self { name, bytes: bytes.next_multiple_of(16), dtype, squares: false, result: "result()" }
    }

    /// Joins elements of `dtype` by one of the [combiners](Combining).
    pub(crate) fn plain(join: BinaryOp, dtype: DType) -> Self {
        let (dtype, own) = (widened(dtype), type_of(widened(dtype)));
        match join {
            BinaryOp::Mul if dtype.is_inexact() => {
                Self::new(format!("RangedProduct<{own}>"), dtype.size() + 8, dtype)
            }
            _ => {
                Self::new(format!("Plain<{own}, Join::{}>", join.info().name), dtype.size(), dtype)
            }
        }
    }

    /// As [`Self::plain`], where a stretch from the middle may be out of range although no prefix is.
    pub(crate) fn running(join: BinaryOp, dtype: DType) -> Self {
        let dtype = widened(dtype);
        match join {
            BinaryOp::Add if dtype.is_inexact() => {
                Self::new(format!("RangedSum<{}>", type_of(dtype)), 2 * dtype.size(), dtype)
            }
            _ => Self::plain(join, dtype),
        }
    }

    /// Gives `None` for a reduction that it does not know.
    pub(crate) fn of_reduction(op: ReduceOp, dtype: DType) -> Option<Self> {
        let (dtype, real) = (widened(dtype), widened(dtype).real());
        let squares = |result| Self {
            result,
            ..Self::new(format!("Squares<{real}>"), 3 * real.size(), dtype)
        };
        Some(match op {
            ReduceOp::SumOfSquares => {
                Self { dtype, squares: true, ..Self::plain(BinaryOp::Add, real) }
            }
            ReduceOp::Mean => {
                Self { result: "mean(term_count)", ..Self::running(BinaryOp::Add, dtype) }
            }
            ReduceOp::MeanOfSquares => squares("mean_of_squares(term_count)"),
            ReduceOp::RootMeanSquare => squares("root_mean_square(term_count)"),
            ReduceOp::Norm => squares("result()"),
            _ => Self::plain(op.combiner()?, dtype),
        })
    }

    /// Its terms are an element and its position.
    pub(crate) fn extreme(extreme: Extreme, dtype: DType) -> Self {
        let (dtype, join) =
            (widened(dtype), if extreme == Extreme::Max { "maximum" } else { "minimum" });
        Self::new(format!("Extreme<{}, Join::{join}>", type_of(dtype)), dtype.size() + 8, dtype)
    }

    /// Starts afresh where an `i64` key changes.
    pub(crate) fn keyed(&self) -> Self {
        Self::new(format!("Keyed<{}>", self.name), self.bytes + 16, self.dtype)
    }

    /// An expression for the total of one term of this dtype.
    pub(crate) fn of(&self, term: &str, dtype: DType) -> String {
        let term = cast(term, dtype, self.dtype);
        format!(
            "{}::of({})",
            self.name,
            if self.squares { format!("squared({term})") } else { term }
        )
    }
}
