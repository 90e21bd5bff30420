//! Running reductions, and the search for an extreme.

use tenloom_ops::{BinaryOp, CumulativeOp, Extreme, Op};
use tenloom_schedule::Combining;
use tenloom_tensor::DType;

use super::totals::Totals;
use crate::encoder::Encoder;
use crate::kernels::FusedLoop;
use crate::operand::Operand;
use crate::shader::{Type, widened};
use crate::{Outcome, unsupported};

impl Encoder<'_> {
    /// Finds the extreme, which is NaN if any element is, and then the first position that has it.
    pub(super) fn arg_reduce(
        &mut self,
        extreme: Extreme,
        x: &Operand,
        axis: usize,
        result: &Operand,
    ) -> Outcome<()> {
        let join = if extreme == Extreme::Max { BinaryOp::Maximum } else { BinaryOp::Minimum };
        let kept = Vec::from_iter((0..x.rank()).filter(|&other| other != axis));
        let name = extreme.info().name;
        let best = self.scratch(x.dtype, result.shape())?.spread(&kept, x.shape())?;
        let mut fused = FusedLoop::new(name, x.shape());
        let element = fused.load(x);
        let element = fused.convert(element, widened(x.dtype));
        fused.combine(join, element, &best);
        fused.finish_reducing(&[axis], self)?;

        let mut fused = FusedLoop::new(name, x.shape());
        let (element, best, index) = (fused.load(x), fused.load(&best), fused.index(axis)?);
        let own = Type::of(x.dtype);
        let is_best = format!("equal_{own}({element}, {best}) | is_nan_{own}({element})");
        let candidate =
            fused.define(DType::I32, &format!("select({}, {index}, {is_best})", i32::MAX));
        fused.combine(BinaryOp::Minimum, candidate, &result.spread(&kept, x.shape())?);
        fused.finish_reducing(&[axis], self)
    }

    pub(super) fn cumulative(
        &mut self,
        op: CumulativeOp,
        x: &Operand,
        axis: usize,
        result: &Operand,
    ) -> Outcome<()> {
        let join = op.combiner().ok_or_else(|| unsupported(&Op::Cumulative { op, axis }))?;
        // The buffer of a narrow dtype has room for the wide one.
        let totals =
            Totals::new(self, join, Operand { dtype: widened(x.dtype), ..result.clone() })?;
        let mut fused = FusedLoop::new("start of a running reduction", x.shape());
        let element = fused.load(x);
        let total = totals.start(&mut fused, element);
        totals.store(&mut fused, total);
        fused.finish(self)?;

        self.accumulate(&totals, axis, None)?;
        if totals.are_plain() && totals.values.dtype == x.dtype {
            return Ok(());
        }
        let mut fused = FusedLoop::new("end of a running reduction", x.shape());
        let total = totals.load(&mut fused);
        let value = totals.finish(&mut fused, total, x.dtype);
        fused.store(value, result);
        fused.finish(self)
    }

    /// Reduces each element with all before it, in place, by the method of Brent and Kung. With sorted `keys` of the
    /// same shape, it starts afresh where they change.
    pub(super) fn accumulate(
        &mut self,
        totals: &Totals,
        axis: usize,
        keys: Option<&Operand>,
    ) -> Outcome<()> {
        let length = totals.values.shape()[axis];
        let gaps = (0..length.ilog2()).map(|level| 1_usize << level);
        let up = gaps.clone().map(|gap| (gap - 1, gap));
        let down = gaps.rev().map(|gap| (2 * gap - 1, gap));
        for (first, gap) in up.chain(down) {
            let count = length.saturating_sub(first + gap).div_ceil(2 * gap);
            let every_other = |start| move |x: &Operand| x.narrow(axis, start, count, 2 * gap);
            let [earlier, later] = [first, first + gap].map(every_other);
            let targets = totals.view(later)?;
            let mut fused = FusedLoop::new("running reduction", targets.values.shape());
            if let Some(keys) = keys {
                let (x, y) = (fused.load(&earlier(keys)?), fused.load(&later(keys)?));
                fused.only_if(&format!("{x} == {y}"));
            }
            let (x, y) = (totals.view(earlier)?.load(&mut fused), targets.load(&mut fused));
            let total = totals.join(&mut fused, x, y)?;
            targets.store(&mut fused, total);
            fused.finish(self)?;
        }
        Ok(())
    }
}
