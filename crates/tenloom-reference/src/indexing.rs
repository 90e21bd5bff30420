//! The definition of each op whose positions are values, after StableHLO's specification.

use tenloom_ops::{BinaryOp, IndexAxes, Op, ScatterOp};
use tenloom_runtime::Result;
use tenloom_tensor::Tensor;

use crate::elements::{Index, assemble, compute, indices, integer, rearrange, value};
use crate::product::product;
use crate::{math, unsupported};

pub(crate) fn evaluate(op: &Op, operands: &[&Tensor], shape: &[usize]) -> Result<Tensor> {
    let x = operands[0];
    let clamped_starts = |starts: &[&Tensor], window: &[usize]| {
        let start = |a: usize| {
            Ok(integer(starts[a], &[])?.clamp(0, (x.shape()[a] - window[a]) as i128) as usize)
        };
        (0..x.rank()).map(start).collect::<Result<Index>>()
    };
    match op {
        Op::DynamicSlice { .. } => {
            let starts = clamped_starts(&operands[1..], shape)?;
            rearrange(x, shape, |at| Some(at.iter().zip(&starts).map(|(a, b)| a + b).collect()))
        }
        Op::DynamicUpdateSlice => {
            let update = operands[1];
            let starts = clamped_starts(&operands[2..], update.shape())?;
            assemble(x.dtype(), shape, |at| {
                let within =
                    |a: usize| at[a].checked_sub(starts[a]).filter(|&i| i < update.shape()[a]);
                let within: Option<Index> = (0..x.rank()).map(within).collect();
                Ok(Some(within.map_or((x, at.into()), |at| (update, at))))
            })
        }
        Op::Gather { axes, .. } => assemble(x.dtype(), shape, |at| {
            let mut window = vec![1; x.rank()];
            for (a, &dense) in axes.window_in_operand(x.rank()).zip(&axes.window) {
                window[a] = shape[dense];
            }
            let (starts, offsets) = locate(axes, x.rank(), operands[1], at)?;
            let clamped = |a: usize| {
                starts[a].clamp(0, (x.shape()[a] - window[a]) as i128) as usize + offsets[a]
            };
            Ok(Some((x, (0..x.rank()).map(clamped).collect())))
        }),
        Op::Scatter { op: scatter, axes } => {
            let (updates, mut arrivals) = (operands[2], Vec::new());
            for from in indices(updates.shape()) {
                let (starts, offsets) = locate(axes, x.rank(), operands[1], &from)?;
                let to =
                    (0..x.rank()).map(|a| usize::try_from(starts[a] + offsets[a] as i128).ok());
                arrivals.extend(to.collect::<Option<Index>>().map(|to| (to, from)));
            }
            let arriving_at =
                |at: Index| arrivals.iter().filter(move |(to, _)| *to == at).map(|(_, from)| from);
            let combine = match scatter {
                ScatterOp::Add => BinaryOp::Add,
                ScatterOp::Mul => {
                    return compute(x.dtype(), shape, |at| {
                        let arrived = arriving_at(at.into()).map(|from| value(updates, from));
                        let factors = [value(x, at)].into_iter().chain(arrived);
                        product(x.dtype(), factors.collect::<Result<_>>()?)
                            .ok_or_else(|| unsupported(op))
                    });
                }
                ScatterOp::Min => BinaryOp::Minimum,
                ScatterOp::Max => BinaryOp::Maximum,
                ScatterOp::Set => {
                    return assemble(x.dtype(), shape, |at| {
                        let last = arriving_at(at.into()).next_back();
                        Ok(Some(last.map_or((x, at.into()), |from| (updates, from.clone()))))
                    });
                }
                _ => return Err(unsupported(op)),
            };
            compute(x.dtype(), shape, |at| {
                arriving_at(at.into()).try_fold(value(x, at)?, |total, from| {
                    math::binary(combine, x.dtype(), total, value(updates, from)?)
                        .ok_or_else(|| unsupported(op))
                })
            })
        }
        _ => Err(unsupported(op)),
    }
}

/// For an index of the dense tensor: where its window starts along each axis of the operand, and
/// how far from there it lies.
fn locate(
    axes: &IndexAxes,
    rank: usize,
    indices: &Tensor,
    dense: &[usize],
) -> Result<(Vec<i128>, Index)> {
    let outer: Index = axes.indices_in_dense(dense.len()).map(|axis| dense[axis]).collect();
    let (mut starts, mut offsets) = (vec![0; rank], vec![0; rank]);
    for (component, &axis) in axes.indexed.iter().enumerate() {
        starts[axis] = integer(indices, &[&outer[..], &[component]].concat())?;
    }
    axes.batch.iter().for_each(|&[axis, partner]| offsets[axis] = outer[partner]);
    for (axis, &along) in axes.window_in_operand(rank).zip(&axes.window) {
        offsets[axis] = dense[along];
    }
    Ok((starts, offsets))
}
