//! The definition of each op that computes with elements.

use std::cmp::Ordering;

use tenloom_einsum::Equation;
use tenloom_ops::{
    BinaryOp, CumulativeOp, Direction, DotAxes, EinsumDerivative, Extreme, Op, ReduceOp, UnaryOp,
    ValueType, Window,
};
use tenloom_program::{Provenance, Sizes};
use tenloom_runtime::{Error, Result};
use tenloom_tensor::{Complex64, DType, Kind, Primitive, Scalar, Tensor};

use crate::elements::{Index, assemble, compute, indices, integer, rearrange, value, with};
use crate::fourier::fourier;
use crate::product::product;
use crate::{grouped, math, structure, unsupported};

pub(crate) fn evaluate(
    op: &Op,
    x: &[&Tensor],
    results: &[ValueType],
    provenance: &Provenance,
) -> Result<Vec<Tensor>> {
    match op {
        Op::Sort { axis, keys, direction } => {
            let order = argsort(&x[..*keys], *axis, *direction)?;
            let sorted = |&x: &&Tensor| {
                assemble(x.dtype(), x.shape(), |at| {
                    let from = integer(&order, at)? as usize;
                    Ok(Some((x, with(at, *axis, from))))
                })
            };
            x.iter().map(sorted).collect()
        }
        Op::Truncate { axes } => {
            let extents = x.iter().zip(axes).map(|(x, &axis)| x.shape()[axis] as i128);
            let length = extents.fold(integer(x[axes.len()], &[])?, i128::min).max(0) as usize;
            let cut = |(x, &axis): (&&Tensor, _)| {
                rearrange(x, &with(x.shape(), axis, length), |at| Some(at.into()))
            };
            x.iter().zip(axes).map(cut).collect()
        }
        Op::EinsumDerivative { derivative } => {
            derivative.wanted.iter().map(|&slot| einsum_derivative(derivative, x, slot)).collect()
        }
        Op::Check { message } if x[0].to_vec::<bool>()?.contains(&false) => {
            let (checked, attached) = x.split_at(op.checked_operands(x.len()));
            let shown = checked[1..].iter().map(|x| value(x, &[])).collect::<Result<Vec<_>>>()?;
            Err(Error::failed_check(message, &shown, provenance).with_attached(attached))
        }
        Op::Check { .. } => Ok(Vec::new()),
        Op::Extension(extension) => extension
            .evaluate(x)
            .map_err(|source| Error::Extension { op: op.name().into(), source }),
        _ if op.is_linalg() && !matches!(op, Op::Fourier { .. }) => Err(unsupported(op)),
        _ => Ok(vec![single(op, x, results[0].dtype(), &Sizes::default().shape(&results[0])?)?]),
    }
}

fn single(op: &Op, x: &[&Tensor], dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let each = |f: &dyn Fn(&[Scalar]) -> Option<Scalar>| {
        compute(dtype, shape, |at| {
            let operands = x.iter().map(|x| value(x, at)).collect::<Result<Vec<_>>>()?;
            f(&operands).ok_or_else(|| unsupported(op))
        })
    };
    match op {
        Op::Constant { value, .. } => each(&|_| Some(*value)),
        Op::Size { size, .. } => each(&|_| Some(Scalar::Int(size.as_constant()?.into()))),
        Op::Iota { .. } => compute(dtype, shape, |at| Ok(Scalar::Int(at[0] as i128))),
        Op::Fourier { .. } => compute(dtype, shape, |at| fourier(op, x[0], at)),
        Op::Convert { .. } => each(&|v| Some(v[0])),
        Op::Unary(op) => each(&|v| math::unary(*op, v[0])),
        Op::Binary(op) => each(&|v| math::binary(*op, dtype, v[0], v[1])),
        Op::Compare(op) => each(&|v| math::compare(*op, v[0], v[1]).map(Scalar::Bool)),
        Op::Clamp => each(&|v| {
            let raised = math::binary(BinaryOp::Maximum, dtype, v[1], v[0])?;
            math::binary(BinaryOp::Minimum, dtype, raised, v[2])
        }),
        Op::Reduce { op: reduction, axes } => {
            let kept: Vec<_> = (0..x[0].rank()).filter(|axis| !axes.contains(axis)).collect();
            let extents: Vec<_> = axes.iter().map(|&axis| x[0].shape()[axis]).collect();
            compute(dtype, shape, |at| {
                let term = |inner: Index| value(x[0], &index_of(&[(&kept, at), (axes, &inner)]));
                let terms = indices(&extents).map(term).collect::<Result<_>>()?;
                reduce(*reduction, dtype, terms).ok_or_else(|| unsupported(op))
            })
        }
        Op::Cumulative { op: running, axis } => compute(dtype, shape, |at| {
            let terms =
                (0..=at[*axis]).map(|i| value(x[0], &with(at, *axis, i))).collect::<Result<_>>()?;
            let reduction = match running {
                CumulativeOp::Sum => ReduceOp::Sum,
                CumulativeOp::Product => ReduceOp::Product,
                CumulativeOp::Max => ReduceOp::Max,
                CumulativeOp::Min => ReduceOp::Min,
                _ => return Err(unsupported(op)),
            };
            reduce(reduction, dtype, terms).ok_or_else(|| unsupported(op))
        }),
        &Op::Recurrence { axis } => compute(dtype, shape, |at| {
            (1..=at[axis]).try_fold(value(x[1], &with(at, axis, 0))?, |y, i| {
                let (a, b) = (value(x[0], &with(at, axis, i))?, value(x[1], &with(at, axis, i))?);
                let product = math::binary(BinaryOp::AbsorbingMul, dtype, a, y);
                let sum = product.and_then(|ay| math::binary(BinaryOp::Add, dtype, ay, b));
                sum.ok_or_else(|| unsupported(op))
            })
        }),
        Op::ArgReduce { extreme, axis } => compute(dtype, shape, |at| {
            let lane = (0..x[0].shape()[*axis])
                .map(|i| value(x[0], &[&at[..*axis], &[i], &at[*axis..]].concat()));
            let lane = lane.collect::<Result<Vec<_>>>()?;
            let better = if *extreme == Extreme::Max { Ordering::Greater } else { Ordering::Less };
            let best = (1..lane.len()).fold(0, |best, i| {
                if math::order(lane[i], lane[best]) == Some(better) { i } else { best }
            });
            Ok(Scalar::Int(lane.iter().position(|&x| math::is_nan(x)).unwrap_or(best) as i128))
        }),
        Op::Argsort { axis, direction } => argsort(x, *axis, *direction),
        Op::DotGeneral { axes } => dot_general(axes, x, shape),
        Op::Einsum { equation } => einsum(equation, x, shape),
        Op::Convolution { windows } => convolution(windows, x, shape),
        Op::GroupedCopy { group } => grouped::copy(group, x[0], shape),
        Op::GroupedProduct { group } => grouped::product(group, x, shape),
        _ => structure::evaluate(op, x, dtype, shape),
    }
}

/// The index that has these positions along these axes, which together are all of its axes.
fn index_of(parts: &[(&[usize], &[usize])]) -> Index {
    let mut index = vec![0; parts.iter().map(|(axes, _)| axes.len()).sum()];
    for (&axis, &at) in parts.iter().flat_map(|(axes, positions)| axes.iter().zip(*positions)) {
        index[axis] = at;
    }
    index
}

/// Floats stay in `f64` throughout; integers wrap at the end, which gives the same bits.
fn reduce(op: ReduceOp, dtype: DType, terms: Vec<Scalar>) -> Option<Scalar> {
    let infinity =
        |sign: f64| Scalar::Complex(Complex64::new(sign * f64::INFINITY, sign * f64::INFINITY));
    let (combine, of_none) = match op {
        ReduceOp::Sum | ReduceOp::Any => (BinaryOp::Add, Scalar::Int(0)),
        ReduceOp::Product => return product(dtype, terms),
        ReduceOp::All => (BinaryOp::Mul, Scalar::Int(1)),
        ReduceOp::Max if dtype.kind() == Kind::Bool => (BinaryOp::Maximum, Scalar::Int(0)),
        ReduceOp::Max => (BinaryOp::Maximum, infinity(-1.0)),
        ReduceOp::Min => (BinaryOp::Minimum, infinity(1.0)),
        ReduceOp::SumOfSquares => {
            let magnitudes = terms.into_iter().map(|x| math::unary(UnaryOp::Abs, x));
            let squares = magnitudes.map(|x| math::binary(BinaryOp::Mul, dtype, x?, x?));
            return reduce(ReduceOp::Sum, dtype, squares.collect::<Option<_>>()?);
        }
        _ => return statistic(op, &terms),
    };
    let mut terms = terms.into_iter();
    let first = terms.next().unwrap_or(of_none.cast(dtype));
    terms.try_fold(first, |total, x| math::binary(combine, dtype, total, x))
}

/// In units of the largest part, so that no sum or square leaves the range of `f64`.
fn statistic(op: ReduceOp, terms: &[Scalar]) -> Option<Scalar> {
    let numbers = || terms.iter().map(|&term| Complex64::from_scalar(term));
    let peak = numbers().map(|z| z.re.abs().max(z.im.abs())).fold(0.0, f64::max);
    let unit =
        if peak > 0.0 && peak.is_finite() { peak.log2().floor().min(1023.0).exp2() } else { 1.0 };
    let count = terms.len() as f64;
    let squares = numbers().map(|z| (z / unit).norm_sqr()).sum::<f64>().abs();
    Some(match op {
        ReduceOp::Mean => {
            Scalar::Complex(numbers().map(|z| z / unit).sum::<Complex64>() / count * unit)
        }
        ReduceOp::MeanOfSquares => Scalar::Real(squares / count * unit * unit),
        ReduceOp::RootMeanSquare => Scalar::Real((squares / count).sqrt() * unit),
        ReduceOp::Norm => Scalar::Real(squares.sqrt() * unit),
        _ => return None,
    })
}

fn argsort(keys: &[&Tensor], axis: usize, direction: Direction) -> Result<Tensor> {
    compute(DType::I64, keys[0].shape(), |at| {
        let row =
            |i| keys.iter().map(|key| value(key, &with(at, axis, i))).collect::<Result<Vec<_>>>();
        let rows = (0..keys[0].shape()[axis]).map(row).collect::<Result<Vec<_>>>()?;
        let mut order: Vec<_> = (0..rows.len()).collect();
        order.sort_by(|&i, &j| {
            let by_key = rows[i].iter().zip(&rows[j]).map(|(&x, &y)| math::total_order(x, y));
            let ascending = by_key.fold(Ordering::Equal, Ordering::then);
            if direction == Direction::Ascending { ascending } else { ascending.reverse() }
        });
        Ok(Scalar::Int(order[at[axis]] as i128))
    })
}

pub(crate) fn sum_of_products(
    dtype: DType,
    terms: impl Iterator<Item = Result<Vec<Scalar>>>,
) -> Result<Scalar> {
    let combine = |op, terms| {
        reduce(op, dtype, terms).ok_or(tenloom_tensor::Error::NotPrimitive { dtype }.into())
    };
    // The factors of a term are multiplied plainly, so that an overflow among them stays one.
    let products = terms.map(|factors| combine(ReduceOp::All, factors?));
    combine(ReduceOp::Sum, products.collect::<Result<_>>()?)
}

fn dot_general(axes: &DotAxes, x: &[&Tensor], shape: &[usize]) -> Result<Tensor> {
    let side =
        |pairs: &[[usize; 2]], side: usize| pairs.iter().map(|pair| pair[side]).collect::<Vec<_>>();
    let [left, right] = [0, 1].map(|s| {
        let (batch, contracted) = (side(&axes.batch, s), side(&axes.contracted, s));
        let free: Vec<_> =
            (0..x[s].rank()).filter(|a| !batch.contains(a) && !contracted.contains(a)).collect();
        [batch, free, contracted]
    });
    let extents: Vec<_> = left[2].iter().map(|&axis| x[0].shape()[axis]).collect();
    compute(x[0].dtype(), shape, |at| {
        let (batch, free) = at.split_at(axes.batch.len());
        let (rows, columns) = free.split_at(left[1].len());
        let factors = |summed: Index| {
            let factor = |x, axes: &[Vec<usize>; 3], free| {
                value(x, &index_of(&[(&axes[0], batch), (&axes[1], free), (&axes[2], &summed)]))
            };
            Ok(vec![factor(x[0], &left, rows)?, factor(x[1], &right, columns)?])
        };
        sum_of_products(x[0].dtype(), indices(&extents).map(factors))
    })
}

fn convolution(windows: &[Window], x: &[&Tensor], shape: &[usize]) -> Result<Tensor> {
    let (image, kernel) = (x[0], x[1]);
    compute(image.dtype(), shape, |at| {
        // `summed` is the input and the place in the window.
        let in_image = |summed: &[usize]| {
            let along = |(axis, window): (usize, &Window)| {
                let position = at[axis] * window.stride + summed[axis - 2] * window.dilation;
                let position =
                    usize::try_from(position as i64 - window.padding.as_constant()?).ok()?;
                let index = position / window.image_dilation;
                (position % window.image_dilation == 0 && index < image.shape()[axis])
                    .then_some(index)
            };
            let spatial = (3..).zip(windows).map(along);
            [at[0], at[1], summed[0]]
                .map(Some)
                .into_iter()
                .chain(spatial)
                .collect::<Option<Index>>()
        };
        let factors = |summed: Index| {
            let (pixel, weight) = (in_image(&summed)?, [&at[1..3], &summed].concat());
            Some([value(image, &pixel), value(kernel, &weight)].into_iter().collect())
        };
        sum_of_products(image.dtype(), indices(&kernel.shape()[2..]).filter_map(factors))
    })
}

fn einsum(equation: &Equation, x: &[&Tensor], shape: &[usize]) -> Result<Tensor> {
    let mut sizes = vec![0; equation.names().len()];
    for (labels, x) in equation.inputs().iter().zip(x) {
        labels.iter().zip(x.shape()).for_each(|(&label, &size)| sizes[label] = size);
    }
    equation.output().iter().for_each(|&label| sizes[label] = 1);
    compute(x[0].dtype(), shape, |at| {
        let fixed = || equation.output().iter().zip(at);
        let factors = |mut of_label: Index| {
            fixed().for_each(|(&label, &at)| of_label[label] = at);
            let index =
                |labels: &[usize]| labels.iter().map(|&label| of_label[label]).collect::<Index>();
            equation.inputs().iter().zip(x).map(|(labels, x)| value(x, &index(labels))).collect()
        };
        let is_on_diagonal = fixed().all(|x| fixed().all(|y| x.0 != y.0 || x.1 == y.1));
        sum_of_products(x[0].dtype(), indices(&sizes).filter(|_| is_on_diagonal).map(factors))
    })
}

/// The product rule, spelled out: each direction goes to another slot in every way that it can.
fn einsum_derivative(op: &EinsumDerivative, x: &[&Tensor], wanted: usize) -> Result<Tensor> {
    let (dtype, last) = (x[0].dtype(), op.output_slot());
    let mut sizes = vec![0; op.equation.names().len()];
    for (slot, x) in op.operand_slots().zip(x) {
        op.labels(slot).iter().zip(x.shape()).for_each(|(&label, &size)| sizes[label] = size);
    }
    let mut fillings = Vec::new();
    for choice in indices(&Vec::from_iter(op.directions.iter().map(Vec::len))) {
        let mut filling = Vec::from_iter(x[..last].iter().copied().map(Some).chain([None]));
        let (mut taken, mut first) = (vec![wanted], last);
        for (slots, &chosen) in op.directions.iter().zip(&choice) {
            filling[slots[chosen]] = Some(x[first + chosen]);
            taken.push(slots[chosen]);
            first += slots.len();
        }
        if taken.contains(&last) && (1..taken.len()).all(|i| !taken[..i].contains(&taken[i])) {
            filling[wanted] = None;
            fillings.push(filling);
        }
    }
    let of_slot = |slot, of_label: &[usize]| -> Index {
        op.labels(slot).iter().map(|&label| of_label[label]).collect()
    };
    compute(dtype, &of_slot(wanted, &sizes), |at| {
        let mut terms = Vec::new();
        for of_label in indices(&sizes).filter(|of_label| of_slot(wanted, of_label) == at) {
            for filling in &fillings {
                let filled = filling.iter().enumerate().filter_map(|(slot, &x)| Some((slot, x?)));
                terms.push(filled.map(|(slot, x)| value(x, &of_slot(slot, &of_label))).collect());
            }
        }
        sum_of_products(dtype, terms.into_iter())
    })
}
