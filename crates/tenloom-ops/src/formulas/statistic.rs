//! Means and norms in terms of plain sums.

use tenloom_tensor::DType;

use crate::{DimExpr, IntoTerm, Op, ReduceOp, Term};

/// A reduction that [is a statistic](ReduceOp::is_statistic), for a target that has only plain ones.
///
/// A first pass finds the largest element, and from it a power of two that keeps the second pass in range.
pub fn statistic<'a>(op: ReduceOp, x: Term<'a>, axes: &[usize]) -> Term<'a> {
    let (of, dtype) = (x.value_type(), x.dtype());
    if dtype.size() == 2 {
        return statistic(op, x.convert(DType::F32), axes).convert(dtype);
    }
    let reduce = |x: Term<'a>, op| x.apply(Op::Reduce { op, axes: axes.into() }, &[]);
    let parts = if x.is_complex() { vec![x.real(), x.imag()] } else { vec![x] };
    let sizes = parts[1..].iter().fold(parts[0].abs(), |size, part| size.maximum(part.abs()));
    let peak = reduce(sizes, ReduceOp::Max);

    let (moderate, down, up) =
        if dtype.real() == DType::F32 { (40, -80, 87) } else { (400, -600, 600) };
    let power_of_two = |sign: i32| {
        (1.0.beside(peak))
            .unless(peak.greater(2_f64.powi(moderate)), 2_f64.powi(sign * down))
            .unless(peak.less(2_f64.powi(-moderate)), 2_f64.powi(sign * up))
    };
    let (scale, unit) = (power_of_two(1).unreduce(of.shape(), axes), power_of_two(-1));
    let size = axes.iter().map(|&axis| &of.shape()[axis]).product::<DimExpr>();
    let count = x.size(dtype.real(), size);

    let mean = |part: Term<'a>| reduce(part * scale, ReduceOp::Sum) / count * unit;
    let squares = || {
        let of_part = |part: Term<'a>| reduce(part * scale, ReduceOp::SumOfSquares);
        parts[1..].iter().fold(of_part(parts[0]), |sum, &part| sum + of_part(part))
    };
    match op {
        ReduceOp::Mean if x.is_complex() => mean(parts[0]).complex(mean(parts[1])),
        ReduceOp::Mean => mean(x),
        ReduceOp::MeanOfSquares => squares() / count * unit * unit,
        ReduceOp::RootMeanSquare => (squares() / count).sqrt() * unit,
        ReduceOp::Norm => squares().sqrt() * unit,
        _ => reduce(x, op),
    }
}
