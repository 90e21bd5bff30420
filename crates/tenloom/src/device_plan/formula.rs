//! The parts of a [`Form`] as functions of arrays.

use std::fmt;

use tenloom_array::{Array, Error, Result, einsum, select};
use tenloom_einsum::Subscripts;
use tenloom_kernels::{Combination, Fold, Form, Mode, Operand, Transform};
use tenloom_tensor::{Complex64, DType, Scalar, Tensor};

use super::Term;

/// Modes with their extents.
type Space = Vec<(Mode, usize)>;

fn axes(operand: &Operand) -> impl Iterator<Item = (Mode, usize)> {
    operand.modes().iter().copied().zip(operand.descriptor().layout().shape().iter().copied())
}

/// An axis of extent 1 broadcasts, so it is as good as none.
fn long_axes(operand: &Operand) -> impl Iterator<Item = (Mode, usize)> {
    axes(operand).filter(|axis| axis.1 != 1)
}

fn extend(space: &mut Space, axes: impl Iterator<Item = (Mode, usize)>) {
    for axis in axes {
        space.extend((!space.contains(&axis)).then_some(axis));
    }
}

/// Each of its modes once.
pub(super) fn distinct(operand: &Operand) -> Space {
    let mut space = Space::new();
    extend(&mut space, axes(operand));
    space
}

fn extents(axes: impl IntoIterator<Item = (Mode, usize)>) -> Vec<usize> {
    axes.into_iter().map(|axis| axis.1).collect()
}

fn labels(axes: impl Iterator<Item = (Mode, usize)>, space: &Space) -> Vec<i64> {
    axes.filter_map(|axis| Some(space.iter().position(|&it| it == axis)? as i64)).collect()
}

pub(super) fn number(dtype: DType, value: Scalar) -> Result<Array> {
    Ok(Tensor::from_scalar(dtype, value)?.into())
}

fn scaled(x: Array, factor: &Option<Array>) -> Result<Array> {
    factor.as_ref().map_or(Ok(x.clone()), |factor| x.multiply(factor))
}

fn unknown(what: impl fmt::Debug) -> Error {
    Error::custom(format!("{what:?} does not run on a device"))
}

/// The long axes, converted and transformed.
fn read(x: &Array, operand: &Operand, compute: DType) -> Result<Array> {
    let x = x.reshape(extents(long_axes(operand)))?.astype(compute)?;
    let transformed = match operand.transform() {
        Transform::Identity => Ok(x),
        Transform::Negate => x.negative(),
        Transform::Abs => x.abs(),
        Transform::Sqrt => x.sqrt(),
        Transform::Exp => x.exp(),
        Transform::Log => x.log(),
        Transform::Sin => x.sin(),
        Transform::Cos => x.cos(),
        Transform::Tanh => x.tanh(),
        Transform::Relu => x.maximum(0),
        Transform::Reciprocal => number(compute, Scalar::Int(1))?.divide(x),
        Transform::Conjugate => x.conj(),
        other => Err(unknown(other)),
    };
    transformed?.astype(compute)
}

/// The product of some operands, summed over the modes that are not `kept`. Those that no operand has get extent 1.
fn product(arrays: &[Array], operands: &[Operand], kept: &Space, compute: DType) -> Result<Array> {
    let (mut space, present) = (kept.clone(), Vec::from_iter(operands.iter().flat_map(long_axes)));
    extend(&mut space, present.iter().copied());
    let inputs = operands.iter().map(|operand| labels(long_axes(operand), &space));
    let output = labels(kept.iter().copied().filter(|axis| present.contains(axis)), &space);
    let factors = arrays.iter().zip(operands).map(|(x, operand)| read(x, operand, compute));
    let result =
        einsum(Subscripts::from_labels(inputs, output), factors.collect::<Result<Vec<_>>>()?)?;
    result.reshape(Vec::from_iter(
        kept.iter().map(|axis| if present.contains(axis) { axis.1 } else { 1 }),
    ))
}

/// A term of one array, which broadcasts to the output's distinct modes.
pub(super) fn aligned(form: &Form, term: &Term, operand: &Operand) -> Result<Option<Array>> {
    let Some((arrays, factor)) = term else { return Ok(None) };
    let x = product(arrays, std::slice::from_ref(operand), &distinct(&form.output), form.compute)?;
    scaled(x, factor).map(Some)
}

/// The result from the inputs' terms and the addend, which broadcasts likewise.
pub(super) fn combined(form: &Form, terms: &[Term], addend: Option<Array>) -> Result<Array> {
    let or_zero = |x: Option<Array>| x.map_or_else(|| number(form.compute, Scalar::Int(0)), Ok);
    match &form.combination {
        &Combination::FoldedProduct(fold) => {
            let product = |(arrays, factor): &(Vec<Array>, _)| {
                scaled(folded_product(form, fold, arrays)?, factor)
            };
            match (terms[0].as_ref().map(product).transpose()?, addend) {
                (Some(result), Some(addend)) => result.add(addend),
                (result, addend) => or_zero(result.or(addend)),
            }
        }
        Combination::Elementwise(folds) => {
            let inputs =
                terms.iter().zip(&form.inputs).map(|(term, operand)| aligned(form, term, operand));
            let values = inputs
                .chain([Ok(addend)])
                .map(|value| or_zero(value?))
                .collect::<Result<Vec<_>>>()?;
            values[1..].iter().zip(folds).try_fold(values[0].clone(), |x, (y, fold)| match fold {
                Fold::Sum => x.add(y),
                Fold::Product => x.multiply(y),
                Fold::Max => x.maximum(y),
                Fold::Min => x.minimum(y),
                _ => Err(unknown(fold)),
            })
        }
        other => Err(unknown(other)),
    }
}

/// The `F` of a tensor plan.
fn folded_product(form: &Form, fold: Fold, arrays: &[Array]) -> Result<Array> {
    let mut space = distinct(&form.output);
    let kept = space.len();
    if fold != Fold::Sum {
        extend(&mut space, form.inputs.iter().flat_map(long_axes));
    }
    let (x, folded) =
        (product(arrays, &form.inputs, &space, form.compute)?, Vec::from_iter(kept..space.len()));
    // As on the host, the extreme of no terms is the stored dtype's.
    let extreme = |x: f64| {
        number(form.output.descriptor().dtype(), Complex64::new(x, x).into())?.astype(form.compute)
    };
    let has_no_terms = space[kept..].iter().any(|axis| axis.1 == 0);
    match fold {
        Fold::Sum => Ok(x),
        Fold::Product => x.prod(folded),
        Fold::Max if has_no_terms && form.output.descriptor().dtype() == DType::Bool => {
            extreme(0.0)
        }
        Fold::Max if has_no_terms => extreme(f64::NEG_INFINITY),
        Fold::Min if has_no_terms => extreme(f64::INFINITY),
        Fold::Max => x.max(folded),
        Fold::Min => x.min(folded),
        _ => Err(unknown(fold)),
    }
}

/// A result in the output's dtype and shape. Where the output repeats a mode, it is `old` off the diagonal.
pub(super) fn stored(output: &Operand, result: &Array, old: Option<Array>) -> Result<Array> {
    let space = distinct(output);
    let result =
        result.astype(output.descriptor().dtype())?.broadcast_to(extents(space.clone()))?;
    let Some(old) = old else { return Ok(result) };
    let embedding = Subscripts::from_labels(
        [labels(space.iter().copied(), &space)],
        labels(axes(output), &space),
    );
    let everywhere = number(DType::Bool, Scalar::Bool(true))?.broadcast_to(result.dims())?;
    select(&einsum(&embedding, [everywhere])?, einsum(&embedding, [result])?, old)
}
