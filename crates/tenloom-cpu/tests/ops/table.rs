//! One row per op: how to draw a case of it, and the shapes that it must give.

#[path = "table/control.rs"]
mod control;
#[path = "table/grouped.rs"]
mod grouped;
#[path = "table/linalg.rs"]
mod linalg;
#[path = "table/products.rs"]
mod products;

use std::sync::Arc;

use tenloom_ops::{
    BinaryOp, Comparison, CumulativeOp, DimExpr, Direction, ExtensionOp, Extreme, IndexAxes, Op,
    ReduceOp, ScatterOp, Triangle, UnaryOp,
};
use tenloom_program::{Body, BoundProgram, Input, Provenance, Result, TraceContext, Value};
use tenloom_tensor::{DType, Kind, Tensor};

use crate::draw::{Draw, Values};
pub(crate) use control::Twice;

/// From the program's inputs, makes the op's operands and sub-programs.
type Bodies = fn(&mut TraceContext, &[Value]) -> Result<(Vec<Value>, Vec<Body>)>;

pub(crate) struct Case {
    /// Its sizes may refer to the operands' axes.
    pub op: Op,
    pub operands: Vec<Tensor>,
    pub bodies: Bodies,
    pub shapes: Vec<Vec<usize>>,
    pub ulps: f64,
}

impl Case {
    /// The op as a program that knows no size.
    pub(crate) fn trace(&self) -> Result<BoundProgram> {
        let mut trace = TraceContext::new();
        let inputs = self.operands.iter().map(|x| trace.input(Input::of_rank(x.dtype(), x.rank())));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let (operands, bodies) = (self.bodies)(&mut trace, &inputs)?;
        let outputs =
            trace.apply_with(self.op.clone(), &operands, bodies, Provenance::default())?;
        trace.freeze(&outputs)
    }
}

fn case(op: Op, operands: impl Into<Vec<Tensor>>, shape: &[usize]) -> Case {
    let bodies = |_: &mut TraceContext, inputs: &[Value]| Ok((inputs.into(), Vec::new()));
    Case { op, operands: operands.into(), bodies, shapes: vec![shape.into()], ulps: 0.0 }
}

pub(crate) fn row(name: &str, d: &mut Draw) -> Option<Case> {
    macro_rules! member {
        ($Family:ident) => {
            *$Family::ALL.iter().find(|member| member.info().name == name)?
        };
    }
    // The reference's complex formulas lose some digits of their own.
    let rounded = if d.dtype.kind() == Kind::Complex { 64.0 } else { 4.0 };
    Some(match name {
        "neg" | "conj" | "real" | "imag" | "floor" | "ceil" | "round_ties_even"
        | "round_ties_away" | "is_finite" | "not" => {
            each(d, Op::Unary(member!(UnaryOp)), 1, Values::Wild, 0.0)
        }
        "abs" | "sign" => each(d, Op::Unary(member!(UnaryOp)), 1, Values::Regular, rounded),
        _ if UnaryOp::ALL.iter().any(|op| op.is_transcendental() && op.info().name == name) => {
            each(d, Op::Unary(member!(UnaryOp)), 1, Values::Regular, rounded)
        }
        "add"
        | "sub"
        | "rem"
        | "maximum"
        | "minimum"
        | "complex"
        | "and"
        | "or"
        | "xor"
        | "shift_left"
        | "shift_right_logical"
        | "shift_right_arithmetic" => each(d, Op::Binary(member!(BinaryOp)), 2, Values::Wild, 0.0),
        "mul" | "absorbing_mul" | "left_absorbing_mul" | "div" | "pow" | "atan2" => {
            each(d, Op::Binary(member!(BinaryOp)), 2, Values::Regular, rounded)
        }
        "equal" | "not_equal" | "less" | "less_equal" | "greater" | "greater_equal" => {
            each(d, Op::Compare(member!(Comparison)), 2, Values::Wild, 0.0)
        }
        "clamp" => each(d, Op::Clamp, 3, Values::Wild, 0.0),
        "convert" => {
            let dtype = d.pick(DType::PRIMITIVES);
            each(d, Op::Convert { dtype }, 1, Values::Wild, 0.0)
        }
        "select" => select(d),
        "bitcast" => bitcast(d),
        "sum" | "sum_of_squares" | "product" | "mean" | "mean_of_squares" | "root_mean_square"
        | "norm" => reduce(d, member!(ReduceOp), Values::Summable, rounded),
        "max" | "min" | "any" | "all" => reduce(d, member!(ReduceOp), Values::Wild, 0.0),
        "argmax" | "argmin" => arg_reduce(d, member!(Extreme)),
        "cumsum" | "cumprod" => cumulative(d, member!(CumulativeOp), Values::Summable, rounded),
        "cummax" | "cummin" => cumulative(d, member!(CumulativeOp), Values::Wild, 0.0),
        "recurrence" => {
            let shape = d.shape(1);
            let operands = [(); 2].map(|()| d.tensor(&shape, Values::Summable));
            Case {
                ulps: rounded,
                ..case(Op::Recurrence { axis: d.below(shape.len()) }, operands, &shape)
            }
        }
        "sort" => sort(d),
        "argsort" => argsort(d),
        "constant" => case(
            Op::Constant { dtype: d.dtype, value: d.value(d.dtype, Values::Wild).cast(d.dtype) },
            [],
            &[],
        ),
        "size" => case(Op::Size { dtype: d.dtype, size: d.between(-9, 9).into() }, [], &[]),
        "iota" => {
            let length = d.pick(&[0, 1, 5, 300]);
            case(Op::Iota { dtype: d.dtype, length: length.into() }, [], &[length])
        }
        "transpose" => transpose(d),
        "reshape" => reshape(d),
        "broadcast" => broadcast(d),
        "slice" => slice(d),
        "pad" => pad(d),
        "pad_to" => pad_to(d),
        "concatenate" => concatenate(d),
        "reverse" => {
            let x = any(d, 0);
            case(Op::Reverse { axes: d.axes(x.rank()) }, [x.clone()], x.shape())
        }
        "diagonal" => diagonal(d),
        "embed_diagonal" => {
            let x = any(d, 1);
            case(Op::EmbedDiagonal, [x.clone()], &[x.shape(), &x.shape()[x.rank() - 1..]].concat())
        }
        "tril" | "triu" => {
            let (x, shift) = (any(d, 2), d.pick(&[0, 0, 1, -1, 2, -3, i64::MAX, i64::MIN]));
            case(Op::Triangle { keep: member!(Triangle), shift }, [x.clone()], x.shape())
        }
        "gather" => indexed(d, None),
        "scatter_set" | "scatter_add" | "scatter_mul" | "scatter_min" | "scatter_max" => {
            indexed(d, Some(member!(ScatterOp)))
        }
        "dynamic_slice" | "dynamic_update_slice" => dynamic(d, name),
        "truncate" => truncate(d),
        "convolution" => products::convolution(d),
        "grouped_copy" => grouped::copy(d),
        "grouped_product" => grouped::product(d),
        "dot_general" => products::dot_general(d),
        "einsum" => products::einsum(d),
        "einsum_derivative" => products::einsum_derivative(d),
        "cond" => control::cond(d),
        "while" => control::while_loop(d),
        "scan" => control::scan(d),
        "checkpoint" => control::checkpoint(d),
        "custom_derivative" => control::custom_derivative(d),
        "stop_gradient" => each(d, Op::StopGradient, 1, Values::Wild, 0.0),
        "check" => {
            let operands = [any(d, 0), d.tensor_of(DType::I32, &[], Values::Wild)];
            Case {
                shapes: Vec::new(),
                ..case(Op::Check { message: "saw {} \"{}\"".into() }, operands, &[])
            }
        }
        "extension" => {
            let x = any(d, 0);
            case(Op::Extension(ExtensionOp::new(Twice)), [x.clone()], &[&[2], x.shape()].concat())
        }
        _ => return linalg::row(name, d),
    })
}

fn any(d: &mut Draw, least_rank: usize) -> Tensor {
    let shape = d.shape(least_rank);
    d.tensor(&shape, Values::Wild)
}

/// An extent of the first operand.
fn dim(axis: usize) -> DimExpr {
    DimExpr::input(0, axis as u32)
}

fn with(shape: &[usize], axis: usize, extent: usize) -> Vec<usize> {
    [&shape[..axis], &[extent], &shape[axis + 1..]].concat()
}

fn without(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect()
}

fn chosen(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    axes.iter().map(|&axis| shape[axis]).collect()
}

fn direction(d: &mut Draw) -> Direction {
    d.pick(&[Direction::Ascending, Direction::Descending])
}

fn each(d: &mut Draw, op: Op, count: usize, values: Values, ulps: f64) -> Case {
    let shape = d.shape(0);
    Case {
        ulps,
        ..case(op, (0..count).map(|_| d.tensor(&shape, values)).collect::<Vec<_>>(), &shape)
    }
}

fn select(d: &mut Draw) -> Case {
    let mut case = each(d, Op::Select, 2, Values::Wild, 0.0);
    case.operands.insert(0, d.tensor_of(DType::Bool, &case.shapes[0], Values::Wild));
    case
}

fn bitcast(d: &mut Draw) -> Case {
    let wider: &[_] =
        if d.dtype.kind() == Kind::Custom { &[DType::I16] } else { &[DType::I32, DType::U64] };
    let other = d.pick(wider);
    let dtype = d.pick(&[DType::U8, other]);
    let (outer, from, to) = (d.shape(0), d.dtype.size(), dtype.size());
    let shape = |pieces: usize| [&outer[..], &[pieces][..usize::from(pieces > 1)]].concat();
    case(Op::Bitcast { dtype }, [d.tensor(&shape(to / from), Values::Wild)], &shape(from / to))
}

fn reduce(d: &mut Draw, op: ReduceOp, values: Values, ulps: f64) -> Case {
    // A long product would overflow or not, depending on its order.
    let shape = if op == ReduceOp::Product { d.extents(2) } else { d.shape(0) };
    let axes = d.axes(shape.len());
    Case {
        ulps,
        ..case(
            Op::Reduce { op, axes: axes.clone() },
            [d.tensor(&shape, values)],
            &without(&shape, &axes),
        )
    }
}

fn arg_reduce(d: &mut Draw, extreme: Extreme) -> Case {
    let shape = d.shape(1);
    let (axis, values) = (d.below(shape.len()), d.pick(&[Values::Wild, Values::Summable]));
    let x = d.tensor(&with(&shape, axis, shape[axis].max(1)), values);
    case(Op::ArgReduce { extreme, axis }, [x], &without(&shape, &[axis]))
}

fn cumulative(d: &mut Draw, op: CumulativeOp, values: Values, ulps: f64) -> Case {
    let shape = d.shape(1);
    Case {
        ulps,
        ..case(
            Op::Cumulative { op, axis: d.below(shape.len()) },
            [d.tensor(&shape, values)],
            &shape,
        )
    }
}

fn sort(d: &mut Draw) -> Case {
    let (key, payload) = (any(d, 1), <crate::draw::Triple as tenloom_tensor::Element>::DTYPE);
    let op = Op::Sort { axis: d.below(key.rank()), keys: 1 + d.below(2), direction: direction(d) };
    let [second, third] =
        [DType::I8, payload].map(|dtype| d.tensor_of(dtype, key.shape(), Values::Wild));
    Case { shapes: vec![key.shape().into(); 3], ..case(op, [key, second, third], &[]) }
}

fn argsort(d: &mut Draw) -> Case {
    let key = any(d, 1);
    let op = Op::Argsort { axis: d.below(key.rank()), direction: direction(d) };
    let keys = [key.clone(), d.tensor_of(DType::F32, key.shape(), Values::Wild)];
    case(op, &keys[..1 + d.below(2)], key.shape())
}

fn transpose(d: &mut Draw) -> Case {
    let x = any(d, 0);
    let axes = d.order(x.rank());
    case(Op::Transpose { axes: axes.clone() }, [x.clone()], &chosen(x.shape(), &axes))
}

/// The new extents are products of the old ones, in any grouping.
fn reshape(d: &mut Draw) -> Case {
    let (x, rank) = (any(d, 0), 1 + d.below(3));
    let (mut sizes, mut shape) = (vec![DimExpr::from(1); rank], vec![1; rank]);
    for (axis, extent) in x.shape().iter().enumerate() {
        let group = d.below(rank);
        (sizes[group], shape[group]) = (&sizes[group] * dim(axis), shape[group] * extent);
    }
    case(Op::Reshape { shape: sizes }, [x], &shape)
}

fn broadcast(d: &mut Draw) -> Case {
    let shape = d.shape(0);
    let (axes, mut sizes) =
        (d.axes(shape.len()), shape.iter().map(|&n| DimExpr::from(n)).collect::<Vec<_>>());
    axes.iter().enumerate().for_each(|(own, &axis)| sizes[axis] = dim(own));
    let x = d.tensor(&chosen(&shape, &axes), Values::Wild);
    case(Op::Broadcast { shape: sizes, axes }, [x], &shape)
}

/// Each axis runs from a start to its end.
fn slice(d: &mut Draw) -> Case {
    let x = any(d, 0);
    let (starts, steps): (Vec<_>, Vec<_>) =
        x.shape().iter().map(|n| (d.below(n / 2 + 1), 1 + d.below(3))).unzip();
    let sizes =
        (0..x.rank()).map(|a| (dim(a) - starts[a] + steps[a] - 1).floor_div(steps[a])).collect();
    let shape: Vec<_> =
        (0..x.rank()).map(|a| (starts[a]..x.shape()[a]).step_by(steps[a]).count()).collect();
    case(
        Op::Slice { starts: starts.into_iter().map(Into::into).collect(), sizes, steps },
        [x],
        &shape,
    )
}

fn pad(d: &mut Draw) -> Case {
    let (x, filler) = (any(d, 0), d.tensor(&[], Values::Wild));
    let (mut low, mut high, mut interior, mut shape) = (vec![], vec![], vec![], vec![]);
    for &n in x.shape() {
        let (gap, before) = (d.below(if n < 9 { 3 } else { 1 }), d.between(-3, 3));
        let length = (n + n.saturating_sub(1) * gap) as i64 + before;
        let after = d.between(-3, 3).max(-length);
        low.push(before.into());
        high.push(after.into());
        interior.push(gap);
        shape.push((length + after) as usize);
    }
    case(Op::Pad { low, high, interior }, [x, filler], &shape)
}

fn pad_to(d: &mut Draw) -> Case {
    let x = any(d, 1);
    let (axis, other) = (d.below(x.rank()), d.below(x.rank()));
    let shape = with(x.shape(), axis, x.shape()[axis].max(x.shape()[other]));
    case(Op::PadTo { axis, length: dim(axis).maximum(dim(other)) }, [x], &shape)
}

fn concatenate(d: &mut Draw) -> Case {
    let (shape, count) = (d.shape(1), 1 + d.below(3));
    let (axis, lengths) = (d.below(shape.len()), d.extents(count));
    let parts: Vec<_> =
        lengths.iter().map(|&n| d.tensor(&with(&shape, axis, n), Values::Wild)).collect();
    case(Op::Concatenate { axis }, parts, &with(&shape, axis, lengths.iter().sum()))
}

fn diagonal(d: &mut Draw) -> Case {
    let x = any(d, 2);
    let order = d.order(x.rank());
    let (axes, length) = ([order[0], order[1]], x.shape()[order[0]].min(x.shape()[order[1]]));
    case(Op::Diagonal { axes }, [x.clone()], &[without(x.shape(), &axes), vec![length]].concat())
}

/// A gather, or with an op a scatter. Each axis of the operand is a window, collapsed or a batch axis.
fn indexed(d: &mut Draw, scatter: Option<ScatterOp>) -> Case {
    let (rank, own) = (d.below(4), d.below(3));
    let (mut shape, mut outer) = (d.extents(rank), d.extents(own));
    let (mut axes, mut sizes, mut window) = (IndexAxes::default(), vec![], vec![]);
    for (axis, extent) in shape.iter_mut().enumerate() {
        match d.below(4) {
            0 => {
                axes.batch.push([axis, outer.len()]);
                outer.push(*extent);
                continue;
            }
            1 => {
                axes.collapsed.push(axis);
                *extent += 1;
            }
            _ => {
                let cut = d.below(*extent / 2 + 1);
                sizes.push(dim(axis) - cut);
                window.push(*extent - cut);
            }
        }
        if d.below(4) > 0 {
            axes.indexed.insert(d.below(axes.indexed.len() + 1), axis);
        }
    }
    // Which of two updates to one element is set last is settled only if the windows come last.
    let dense_rank = outer.len() + window.len();
    let order = if scatter == Some(ScatterOp::Set) {
        (0..dense_rank).collect()
    } else {
        d.order(dense_rank)
    };
    axes.window = order[outer.len()..].into();
    axes.window.sort_unstable();
    let mut dense = outer.clone();
    axes.window.iter().zip(window).for_each(|(&axis, extent)| dense.insert(axis, extent));

    let (index_dtype, index_shape) = (d.index_dtype(), [outer, vec![axes.indexed.len()]].concat());
    let (x, indices) = (
        d.tensor(&shape, Values::Summable),
        d.tensor_of(index_dtype, &index_shape, Values::Indices),
    );
    let axes = Arc::new(axes);
    match scatter {
        None => case(Op::Gather { axes, window: sizes }, [x, indices], &dense),
        Some(op) => Case {
            ulps: 8.0,
            ..case(
                Op::Scatter { op, axes },
                [x, indices, d.tensor(&dense, Values::Summable)],
                &shape,
            )
        },
    }
}

fn dynamic(d: &mut Draw, name: &str) -> Case {
    let (x, index_dtype) = (any(d, 0), d.index_dtype());
    let starts: Vec<_> =
        (0..x.rank()).map(|_| d.tensor_of(index_dtype, &[], Values::Indices)).collect();
    let window: Vec<_> = x.shape().iter().map(|n| n - d.below(n / 2 + 1)).collect();
    if name == "dynamic_update_slice" {
        return case(
            Op::DynamicUpdateSlice,
            [vec![x.clone(), d.tensor(&window, Values::Wild)], starts].concat(),
            x.shape(),
        );
    }
    let sizes = (0..x.rank()).map(|axis| dim(axis) - (x.shape()[axis] - window[axis])).collect();
    case(Op::DynamicSlice { sizes }, [vec![x], starts].concat(), &window)
}

fn truncate(d: &mut Draw) -> Case {
    let (x, y, wanted) = (any(d, 1), any(d, 1), d.between(-1, 5));
    let axes = vec![d.below(x.rank()), d.below(y.rank())];
    let length = (wanted.max(0) as usize).min(x.shape()[axes[0]]).min(y.shape()[axes[1]]);
    let shapes = vec![with(x.shape(), axes[0], length), with(y.shape(), axes[1], length)];
    Case {
        shapes,
        ..case(Op::Truncate { axes }, [x, y, Tensor::from_vec(&[], vec![wanted]).unwrap()], &[])
    }
}

#[allow(dead_code, reason = "only other crates' tests of this table leave those ops out")]
pub(crate) fn is_linalg(name: &str) -> bool {
    linalg::row(name, &mut Draw::new(0, DType::F64, 1)).is_some_and(|case| case.op.is_linalg())
}
