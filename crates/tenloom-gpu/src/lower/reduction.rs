//! Folds along axes, running folds, and the search for an extreme.

use tenloom_ops::{BinaryOp, CumulativeOp, Extreme, Op, ReduceOp};
use tenloom_tensor::{Complex64, DType, Kind, Scalar};

use super::totals::Totals;
use crate::builder::Builder;
use crate::kernels::{Pass, Term};
use crate::place::Place;
use crate::shader::{Type, widened};
use crate::{Outcome, unsupported};

/// What joins two terms, and the result for none.
fn rule(op: ReduceOp, dtype: DType) -> Outcome<(BinaryOp, Scalar)> {
    let extreme = |x| Scalar::Complex(Complex64::new(x, x));
    Ok(match op {
        ReduceOp::Sum | ReduceOp::SumOfSquares | ReduceOp::Any => (BinaryOp::Add, Scalar::Int(0)),
        ReduceOp::Product | ReduceOp::All => (BinaryOp::Mul, Scalar::Int(1)),
        ReduceOp::Max if dtype == DType::Bool => (BinaryOp::Maximum, Scalar::Int(0)),
        ReduceOp::Max => (BinaryOp::Maximum, extreme(f64::NEG_INFINITY)),
        ReduceOp::Min => (BinaryOp::Minimum, extreme(f64::INFINITY)),
        _ => return Err(unsupported(&Op::Reduce { op, axes: Vec::new() })),
    })
}

pub(super) fn fold_into(pass: &mut Pass, op: ReduceOp, term: Term, result: &Place) -> Outcome<()> {
    let mut term = pass.convert(term, widened(term.dtype));
    if op == ReduceOp::SumOfSquares {
        let part = Type::of(term.dtype.real());
        let square = |x: String| format!("mul_{part}({x}, {x})");
        term = pass.define(
            term.dtype.real(),
            &match term.dtype.kind() {
                Kind::Complex => format!(
                    "add_{part}({}, {})",
                    square(format!("{term}.x")),
                    square(format!("{term}.y"))
                ),
                _ => square(term.to_string()),
            },
        );
    }
    pass.fold(rule(op, result.dtype)?.0, term, result);
    Ok(())
}

impl Builder<'_> {
    pub(super) fn reduce(
        &mut self,
        op: ReduceOp,
        x: &Place,
        axes: &[usize],
        dtype: DType,
    ) -> Outcome<Place> {
        let kept = Vec::from_iter((0..x.rank()).filter(|axis| !axes.contains(axis)));
        let shape = Vec::from_iter(kept.iter().map(|&axis| x.shape()[axis]));
        if x.layout.is_empty() {
            return Place::constant(dtype, rule(op, dtype)?.1.cast(dtype), &shape);
        }
        if op == ReduceOp::Product && dtype.is_inexact() {
            return self.scaled_product(x, axes, &shape);
        }
        let (mut pass, result) =
            (Pass::new(op.info().name, x.shape()), self.scratch(dtype, &shape)?);
        let term = pass.load(x);
        fold_into(&mut pass, op, term, &result.spread(&kept, x.shape())?)?;
        pass.finish_folding(axes, self).map(|()| result)
    }

    /// Finds the extreme, which is NaN if any element is, and then the first position that has it.
    pub(super) fn arg_reduce(
        &mut self,
        extreme: Extreme,
        x: &Place,
        axis: usize,
        shape: &[usize],
    ) -> Outcome<Place> {
        let op = if extreme == Extreme::Max { ReduceOp::Max } else { ReduceOp::Min };
        let kept = Vec::from_iter((0..x.rank()).filter(|&other| other != axis));
        let best = self.reduce(op, x, &[axis], x.dtype)?.spread(&kept, x.shape())?;
        let (mut pass, result) =
            (Pass::new(extreme.info().name, x.shape()), self.scratch(DType::I64, shape)?);
        let (element, best, index, own) =
            (pass.load(x), pass.load(&best), pass.index(axis)?, Type::of(x.dtype));
        let is_best = format!("equal_{own}({element}, {best}) | is_nan_{own}({element})");
        let candidate =
            pass.define(DType::I32, &format!("select({}, {index}, {is_best})", i32::MAX));
        pass.fold(BinaryOp::Minimum, candidate, &result.spread(&kept, x.shape())?);
        pass.finish_folding(&[axis], self).map(|()| result)
    }

    pub(super) fn cumulative(
        &mut self,
        op: CumulativeOp,
        x: &Place,
        axis: usize,
    ) -> Outcome<Place> {
        let join = match op {
            CumulativeOp::Sum => BinaryOp::Add,
            CumulativeOp::Product => BinaryOp::Mul,
            CumulativeOp::Max => BinaryOp::Maximum,
            CumulativeOp::Min => BinaryOp::Minimum,
            _ => return Err(unsupported(&Op::Cumulative { op, axis })),
        };
        let totals = Totals::new(self, join, x.dtype, x.shape())?;
        let mut pass = Pass::new("start of a running fold", x.shape());
        let element = pass.load(x);
        let total = totals.start(&mut pass, element);
        totals.store(&mut pass, total);
        pass.finish(self)?;

        self.accumulate(&totals, axis, None)?;
        if totals.are_plain() {
            return self.convert(&totals.values, x.dtype);
        }
        let result = Place { dtype: x.dtype, ..totals.values.clone() };
        let mut pass = Pass::new("end of a running fold", x.shape());
        let total = totals.load(&mut pass);
        let value = totals.finish(&mut pass, total, x.dtype);
        pass.store(value, &result);
        pass.finish(self).map(|()| result)
    }

    /// Folds each element with all before it, in place, by the method of Brent and Kung. With sorted `keys` of the
    /// same shape, it starts afresh where they change.
    pub(super) fn accumulate(
        &mut self,
        totals: &Totals,
        axis: usize,
        keys: Option<&Place>,
    ) -> Outcome<()> {
        let length = totals.values.shape()[axis];
        let gaps = (0..length.ilog2()).map(|level| 1_usize << level);
        let (up, down) =
            (gaps.clone().map(|gap| (gap - 1, gap)), gaps.rev().map(|gap| (2 * gap - 1, gap)));
        for (first, gap) in up.chain(down) {
            let count = length.saturating_sub(first + gap).div_ceil(2 * gap);
            let every_other = |start| move |x: &Place| x.narrow(axis, start, count, 2 * gap);
            let [earlier, later] = [first, first + gap].map(every_other);
            let targets = totals.view(later)?;
            let mut pass = Pass::new("running fold", targets.values.shape());
            if let Some(keys) = keys {
                let (x, y) = (pass.load(&earlier(keys)?), pass.load(&later(keys)?));
                pass.only_if(&format!("{x} == {y}"));
            }
            let (x, y) = (totals.view(earlier)?.load(&mut pass), targets.load(&mut pass));
            let total = totals.join(&mut pass, x, y)?;
            targets.store(&mut pass, total);
            pass.finish(self)?;
        }
        Ok(())
    }
}
