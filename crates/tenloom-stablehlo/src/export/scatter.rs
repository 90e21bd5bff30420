//! Scatters that XLA would not run as StableHLO's specification says.

use std::sync::Arc;

use tenloom_ops::{DimExpr, IndexAxes, IntoTerm, Op, ScatterOp, Term};
use tenloom_tensor::DType;

use super::Printer;

impl Printer {
    /// `None` if the scatter can be printed as it is.
    pub(super) fn scatter_for_xla<'p>(
        &'p self,
        op: ScatterOp,
        axes: &IndexAxes,
        operands: &[Term<'p>],
    ) -> Option<Term<'p>> {
        let &[target, indices, updates] = operands else { return None };
        let (of, mut outer) = (target.value_type(), indices.shape());
        if axes.indexed.is_empty() {
            // With empty indices it keeps only the last update, or fails to compile. So they index a new first axis.
            *outer.last_mut()? = 1.into();
            let later = axes.collapsed.iter().map(|axis| axis + 1);
            let collapsed = [0].into_iter().chain(later).collect();
            let batch = axes.batch.iter().map(|&[own, paired]| [own + 1, paired]).collect();
            let axes = Arc::new(IndexAxes { collapsed, batch, indexed: vec![0], ..axes.clone() });
            let zeros = 0.beside(indices).broadcast(&outer, &[]);
            let target = target.reshape(&[&[1.into()], of.shape()].concat());
            let scattered = target.apply(Op::Scatter { op, axes }, &[zeros, updates]);
            return Some(scattered.reshape(of.shape()));
        }

        // It drops the whole of a window that reaches outside, so the target gets a margin.
        let mut margins = vec![0; of.rank()];
        for (axis, &dense) in axes.window_in_operand(of.rank()).zip(&axes.window) {
            if axes.indexed.contains(&axis) {
                margins[axis] = updates.shape()[dense].as_constant()? - 1;
            }
        }
        let widest = *margins.iter().max().filter(|&&margin| margin > 0)?;
        let pad = |x: Term<'p>, margin: i64| {
            let amount =
                |axis| DimExpr::from(if axes.indexed.contains(&axis) { margin } else { 0 });
            let ends = Vec::from_iter((0..of.rank()).map(amount));
            let pad = Op::Pad { low: ends.clone(), high: ends, interior: vec![0; of.rank()] };
            x.apply(pad, &[0.beside(x)])
        };
        let highest = i128::from(i64::MAX - widest);
        let signed = if indices.dtype() == DType::U64 { indices.minimum(highest) } else { indices }
            .convert(DType::I64);
        let (padded, shifted) = (pad(target, widest), signed.minimum(highest) + i128::from(widest));
        let op = Op::Scatter { op, axes: axes.clone().into() };
        let scattered = self.native(&op, &[padded, shifted, updates], &[padded.value_type()]);
        Some(pad(scattered.map_err(|error| self.failure.set(Some(error))).ok()?[0], -widest))
    }
}
