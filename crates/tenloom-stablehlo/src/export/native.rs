//! The ops that have a counterpart in StableHLO.

use tenloom_ops::{
    BinaryOp, CumulativeOp, DimExpr, Direction, Extreme, IndexAxes, Op, ReduceOp, ScatterOp, Term,
    ValueType,
};
use tenloom_tensor::{Complex64, DType, Scalar, Tensor};

use super::{Printer, Terms, joined, refusal};
use crate::Result;
use crate::import::COMPARISONS;
use crate::syntax::{GATHER_FIELDS, SCATTER_FIELDS};

/// `name = array<i64: ...>`
pub(super) fn array(name: &str, items: impl IntoIterator<Item: ToString>) -> String {
    let items = joined(items);
    format!("{name} = array<i64{}{items}>", if items.is_empty() { "" } else { ": " })
}

fn side(pairs: &[[usize; 2]], side: usize) -> String {
    joined(pairs.iter().map(|pair| pair[side]))
}

fn dimension_numbers(axes: &IndexAxes, indices: Term<'_>, names: [&str; 5]) -> String {
    let lists = [
        joined(&axes.window),
        joined(&axes.collapsed),
        side(&axes.batch, 0),
        side(&axes.batch, 1),
        joined(&axes.indexed),
    ];
    let fields = names.into_iter().zip(lists).map(|(name, list)| format!("{name} = [{list}]"));
    format!("{}, index_vector_dim = {}", joined(fields), indices.rank() - 1)
}

impl Printer {
    pub(super) fn native<'p>(
        &'p self,
        op: &Op,
        x: &[Term<'p>],
        results: &[ValueType],
    ) -> Terms<'p> {
        let unknown = || refusal(op.name(), "StableHLO has no such op");
        let with = |name: &str, properties: String| {
            self.operation(&format!("stablehlo.{name}"), x, &format!("<{{{properties}}}>"), results)
        };
        let plain = |name: &str| self.operation(name, x, "", results);
        match op {
            Op::Constant { dtype, value } => {
                let tensor = Tensor::from_scalar(*dtype, *value);
                Ok(vec![self.constant(&tensor.map_err(tenloom_program::Error::from)?)?])
            }
            Op::Iota { .. } => with("iota", "iota_dimension = 0 : i64".into()),
            Op::Unary(_) | Op::Binary(_) => plain(op.info().stablehlo.ok_or_else(unknown)?),
            Op::Compare(op) => {
                let name = COMPARISONS.iter().find(|row| row.1 == *op).ok_or_else(unknown)?.0;
                let direction = format!("#stablehlo<comparison_direction {name}>");
                with("compare", format!("comparison_direction = {direction}"))
            }
            Op::Select => plain("stablehlo.select"),
            Op::Convert { .. } => plain("stablehlo.convert"),
            Op::Bitcast { .. } => plain("stablehlo.bitcast_convert"),
            Op::Reshape { .. } => plain("stablehlo.reshape"),
            Op::DynamicUpdateSlice => plain("stablehlo.dynamic_update_slice"),
            Op::Transpose { axes } => with("transpose", array("permutation", axes)),
            Op::Broadcast { axes, .. } => {
                with("broadcast_in_dim", array("broadcast_dimensions", axes))
            }
            Op::Reverse { axes } => with("reverse", array("dimensions", axes)),
            Op::Concatenate { axis } => with("concatenate", format!("dimension = {axis} : i64")),
            Op::DynamicSlice { sizes } => with("dynamic_slice", array("slice_sizes", sizes)),
            Op::Pad { low, high, interior } => {
                let low = array("edge_padding_low", low);
                let high = array("edge_padding_high", high);
                with("pad", joined([low, high, array("interior_padding", interior)]))
            }
            Op::Slice { starts, sizes, steps } => {
                let limit = |axis: usize| &starts[axis] + (&sizes[axis] - 1) * steps[axis] + 1;
                let limits = array("limit_indices", (0..starts.len()).map(limit));
                let starts = array("start_indices", starts);
                with("slice", joined([starts, limits, array("strides", steps)]))
            }
            Op::Convolution { windows } => self.convolution(windows, [x[0], x[1]], &results[0]),
            Op::DotGeneral { axes } => {
                let roles = [("batching", &axes.batch), ("contracting", &axes.contracted)];
                let lists = joined(roles.map(|(role, pairs)| {
                    let [left, right] = [0, 1].map(|which| side(pairs, which));
                    format!("lhs_{role}_dimensions = [{left}], rhs_{role}_dimensions = [{right}]")
                }));
                let numbers = format!("dot_dimension_numbers = #stablehlo.dot<{lists}>");
                let precisions = joined(["#stablehlo<precision HIGHEST>"; 2]);
                with("dot_general", format!("{numbers}, precision_config = [{precisions}]"))
            }
            Op::Gather { axes, window } => {
                let mut slice = vec![DimExpr::from(1); x[0].rank()];
                let window = axes.window_in_operand(slice.len()).zip(window);
                window.for_each(|(axis, size)| slice[axis] = size.clone());
                let numbers = dimension_numbers(axes, x[1], GATHER_FIELDS);
                let sizes = array("slice_sizes", slice);
                with("gather", format!("dimension_numbers = #stablehlo.gather<{numbers}>, {sizes}"))
            }
            Op::Scatter { op, axes } => {
                let combine = match op {
                    ScatterOp::Set => None,
                    ScatterOp::Add => Some(BinaryOp::Add),
                    ScatterOp::Mul => Some(BinaryOp::Mul),
                    ScatterOp::Max => Some(BinaryOp::Maximum),
                    ScatterOp::Min => Some(BinaryOp::Minimum),
                    _ => return Err(unknown()),
                };
                let region = self.for_pairs(&x[..1], |old, new| {
                    vec![combine.map_or(new[0], |op| old[0].binary(op, new[0]))]
                })?;
                let numbers = dimension_numbers(axes, x[1], SCATTER_FIELDS);
                let property = format!("scatter_dimension_numbers = #stablehlo.scatter<{numbers}>");
                let middle = format!("<{{{property}}}> ({region})");
                self.operation("stablehlo.scatter", x, &middle, results)
            }
            Op::Reduce { op, axes } => {
                let combine = match op {
                    ReduceOp::Sum => BinaryOp::Add,
                    ReduceOp::Product => BinaryOp::Mul,
                    ReduceOp::Max | ReduceOp::Any => BinaryOp::Maximum,
                    ReduceOp::Min | ReduceOp::All => BinaryOp::Minimum,
                    _ => return Err(unknown()),
                };
                let dimensions = array("dimensions", axes);
                self.reduction("stablehlo.reduce", x[0], combine, dimensions, results)
            }
            Op::Cumulative { op, axis } => {
                let combine = match op {
                    CumulativeOp::Sum => BinaryOp::Add,
                    CumulativeOp::Product => BinaryOp::Mul,
                    CumulativeOp::Max => BinaryOp::Maximum,
                    CumulativeOp::Min => BinaryOp::Minimum,
                    _ => return Err(unknown()),
                };
                let size = |a, extent: &DimExpr| if a == *axis { extent.clone() } else { 1.into() };
                let window = results[0].map_extents(size);
                let pairs = joined(window.shape().iter().map(|size| format!("[{}, 0]", size - 1)));
                let padding =
                    format!("padding = dense<[{pairs}]> : tensor<{}x2xi64>", window.rank());
                let properties = joined([array("window_dimensions", window.shape()), padding]);
                self.reduction("stablehlo.reduce_window", x[0], combine, properties, results)
            }
            Op::ArgReduce { extreme, axis } => self.search(x[0], *extreme, *axis, &results[0]),
            Op::Sort { axis, keys, direction } => {
                let types: Vec<_> =
                    x.iter().flat_map(|x| [x; 2]).map(|x| ValueType::scalar(x.dtype())).collect();
                let comparator = self.region(&types, |p| {
                    let first = usize::from(*direction == Direction::Descending);
                    let pairs = p.chunks(2).take(*keys).map(|pair| [pair[first], pair[1 - first]]);
                    let sooner = |[a, b]: [Term<'p>; 2]| a.less(b) | (b.is_nan() & !a.is_nan());
                    Ok(Vec::from_iter(pairs.rev().fold(None, |later, [a, b]| match later {
                        None => Some(sooner([a, b])),
                        Some(later) => Some(sooner([a, b]) | (!sooner([b, a]) & later)),
                    })))
                })?;
                let middle =
                    format!("<{{dimension = {axis} : i64, is_stable = true}}> ({comparator})");
                self.operation("stablehlo.sort", x, &middle, results)
            }
            _ => Err(unknown()),
        }
    }

    /// A region that takes one element of each of `like`, and then another of each.
    fn for_pairs<'p>(
        &'p self,
        like: &[Term<'p>],
        body: impl FnOnce(&[Term<'p>], &[Term<'p>]) -> Vec<Term<'p>>,
    ) -> Result<String> {
        let types: Vec<_> = like.iter().chain(like).map(|x| ValueType::scalar(x.dtype())).collect();
        self.region(&types, |both| Ok(body(&both[..like.len()], &both[like.len()..])))
    }

    fn neutral(&self, op: BinaryOp, dtype: DType) -> Term<'_> {
        let end = |part: f64| Scalar::Complex(Complex64::new(part, part));
        let value = match op {
            BinaryOp::Mul => Scalar::Int(1),
            BinaryOp::Minimum => end(f64::INFINITY),
            BinaryOp::Maximum if dtype != DType::Bool => end(f64::NEG_INFINITY),
            _ => Scalar::Int(0),
        };
        Term::constant(self, dtype, value)
    }

    fn reduction<'p>(
        &'p self,
        name: &str,
        x: Term<'p>,
        op: BinaryOp,
        properties: String,
        results: &[ValueType],
    ) -> Terms<'p> {
        let initial = self.neutral(op, x.dtype());
        let region = self.for_pairs(&[x], |a, b| vec![a[0].binary(op, b[0])])?;
        self.operation(name, &[x, initial], &format!("<{{{properties}}}> ({region})"), results)
    }

    fn search<'p>(
        &'p self,
        x: Term<'p>,
        extreme: Extreme,
        axis: usize,
        result: &ValueType,
    ) -> Terms<'p> {
        let (is_max, inputs) = (extreme == Extreme::Max, [x, x.positions(axis)]);
        let region = self.for_pairs(&inputs, |a, b| {
            let beats = |x: Term<'p>, y: Term<'p>| {
                (if is_max { x.greater(y) } else { x.less(y) }) | (x.is_nan() & !y.is_nan())
            };
            let wins = beats(a[0], b[0]) | (!beats(b[0], a[0]) & a[1].less(b[1]));
            vec![b[0].unless(wins, a[0]), b[1].unless(wins, a[1])]
        })?;
        let worst =
            self.neutral(if is_max { BinaryOp::Maximum } else { BinaryOp::Minimum }, x.dtype());
        let operands = [inputs, [worst, self.neutral(BinaryOp::Minimum, DType::I64)]].concat();
        let middle = format!("<{{{}}}> ({region})", array("dimensions", [axis]));
        let results = [result.with_dtype(x.dtype()), result.clone()];
        Ok(self.operation("stablehlo.reduce", &operands, &middle, &results)?.split_off(1))
    }
}
