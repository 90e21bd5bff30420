//! Moving the contents of a carry into its companion, which leaves the rounding error in the carry.

use tenloom_ops::{Op, ScatterOp, Term};
use tenloom_program::Instruction;
use tenloom_tensor::{DType, Scalar};

use crate::Result;
use crate::builder::{Builder, Images, Terms};
use crate::indexing::clamped;

/// A companion and its carry. What counts is their sum.
pub(super) type Pair<'b> = [Term<'b>; 2];

/// The rounded sum and its error, by Knuth's method. A sum that is not finite has no error.
pub(crate) fn two_sum<'b>([x, y]: Pair<'b>) -> Pair<'b> {
    let sum = x + y;
    let absorbed = sum - x;
    let error = (x - (sum - absorbed)) + (y - absorbed);
    [sum, error.unless(!error.is_finite(), 0.0)]
}

/// Corrects every element. As updates, the results tell a backend that they may stay in place.
pub(super) fn of_whole<'b>(builder: &'b Builder, pair: Pair<'b>) -> Pair<'b> {
    let starts = vec![Term::constant(builder, DType::U32, Scalar::Int(0)); pair[0].rank()];
    let new = two_sum(pair);
    [0, 1].map(|i| pair[i].apply(Op::DynamicUpdateSlice, &[&[new[i]], &starts[..]].concat()))
}

/// Corrects the elements that a scatter or an update of a window has touched.
pub(super) fn of_touched<'b>(
    pair: Pair<'b>,
    update: &Instruction,
    values: &Images<Term<'b>>,
) -> Pair<'b> {
    let x = values.of(update.operands());
    let Op::Scatter { axes, .. } = update.op() else {
        let new =
            two_sum(pair.map(|it| it.apply(Op::DynamicSlice { sizes: x[1].shape() }, &x[2..])));
        return [0, 1]
            .map(|i| pair[i].apply(Op::DynamicUpdateSlice, &[&[new[i]], &x[2..]].concat()));
    };
    // An element that is read twice gets the same correction twice.
    let window = Vec::from_iter(axes.window.iter().map(|&axis| x[2].shape().swap_remove(axis)));
    let indices = clamped(x[1], axes, &x[0].shape(), &window);
    let read = Op::Gather { axes: axes.clone(), window };
    let new = two_sum(pair.map(|it| it.apply(read.clone(), &[indices])));
    let write = Op::Scatter { op: ScatterOp::Set, axes: axes.clone() };
    [0, 1].map(|i| pair[i].apply(write.clone(), &[indices, new[i]]))
}

/// The two carries of a loop that say in which steps a correction is due.
pub(super) struct Clock<'b> {
    pub phase: Term<'b>,
    pub is_due: Term<'b>,
}

impl<'b> Clock<'b> {
    /// The phase has an unsigned dtype.
    pub(super) fn new(builder: &'b Builder, dtype: DType) -> Self {
        let is_due = Term::constant(builder, DType::Bool, Scalar::Bool(false));
        Self { phase: Term::constant(builder, dtype, Scalar::Int(0)), is_due }
    }

    /// The clock of the next step, which is due once in `period` steps on average. The phase turns by the
    /// golden ratio, so that it falls in step with no pattern of a loop's indices.
    pub(super) fn advanced(&self, period: usize) -> Self {
        const GOLDEN_RATIO: i128 = 0x9e37_79b9_7f4a_7c15;
        let bits = 8 * self.phase.dtype().size();
        let phase = self.phase + (GOLDEN_RATIO >> (64 - bits));
        Self { phase, is_due: phase.less_equal(((1 << bits) - 1) / period as i128) }
    }

    /// The `pairs` as they are, or `corrected` if that is due.
    pub(super) fn when_due(
        &self,
        builder: &'b Builder,
        pairs: &[Pair<'b>],
        corrected: &dyn Fn(usize, Pair<'b>) -> Pair<'b>,
    ) -> Result<Vec<Pair<'b>>> {
        let terms: Terms<'b> = builder.control(Op::Cond, &[], &[self.is_due], |branch, _| {
            let each = |(number, &pair)| if branch == 0 { corrected(number, pair) } else { pair };
            Ok(pairs.iter().enumerate().flat_map(each).collect())
        })?;
        Ok(terms.as_chunks().0.into())
    }
}
