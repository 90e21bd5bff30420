//! Reading and building tensors one element at a time.

use tenloom_runtime::Result;
use tenloom_tensor::{Buffer, DType, Layout, Primitive, Scalar, Tensor, dispatch};

pub(crate) type Index = Vec<usize>;

/// Every index of a shape, in row-major order.
pub(crate) fn indices(shape: &[usize]) -> impl Iterator<Item = Index> {
    let count = if shape.contains(&0) { 0 } else { shape.iter().product() };
    (0..count).map(|position| unravel(position, shape))
}

pub(crate) fn unravel(mut position: usize, shape: &[usize]) -> Index {
    let mut index = vec![0; shape.len()];
    for axis in (0..shape.len()).rev() {
        (index[axis], position) = (position % shape[axis], position / shape[axis]);
    }
    index
}

pub(crate) fn ravel(index: &[usize], shape: &[usize]) -> usize {
    index.iter().zip(shape).fold(0, |position, (at, extent)| position * extent + at)
}

pub(crate) fn with(index: &[usize], axis: usize, at: usize) -> Index {
    let mut index = index.to_vec();
    index[axis] = at;
    index
}

pub(crate) fn value(x: &Tensor, index: &[usize]) -> Result<Scalar> {
    Ok(x.view()?.scalar(index)?)
}

pub(crate) fn integer(x: &Tensor, index: &[usize]) -> Result<i128> {
    Ok(match value(x, index)? {
        Scalar::Int(exact) => exact,
        other => i64::from_scalar(other).into(),
    })
}

/// A tensor whose element at each index is `f(index)`, converted to `dtype`.
pub(crate) fn compute(
    dtype: DType,
    shape: &[usize],
    mut f: impl FnMut(&[usize]) -> Result<Scalar>,
) -> Result<Tensor> {
    let values = indices(shape).map(|index| f(&index)).collect::<Result<Vec<_>>>()?;
    dispatch!(dtype, T => {
        Ok(Tensor::from_vec(shape, values.into_iter().map(T::from_scalar).collect())?)
    }, _ => Err(tenloom_tensor::Error::NotPrimitive { dtype }.into()))
}

/// A tensor of any dtype whose element at each index is copied from where `f` says, or is zero.
pub(crate) fn assemble<'a>(
    dtype: DType,
    shape: &[usize],
    mut f: impl FnMut(&[usize]) -> Result<Option<(&'a Tensor, Index)>>,
) -> Result<Tensor> {
    let layout = Layout::row_major(shape)?;
    let mut bytes = Buffer::zeroed(layout.byte_span(dtype)?)?;
    for (element, index) in bytes.as_mut().chunks_exact_mut(dtype.size()).zip(indices(shape)) {
        if let Some((source, at)) = f(&index)? {
            element.copy_from_slice(source.view()?.element_bytes(&at)?);
        }
    }
    Ok(Tensor::from_bytes(dtype, layout, bytes)?)
}

/// [`assemble`] from one source.
pub(crate) fn rearrange(
    x: &Tensor,
    shape: &[usize],
    f: impl Fn(&[usize]) -> Option<Index>,
) -> Result<Tensor> {
    assemble(x.dtype(), shape, |index| Ok(f(index).map(|at| (x, at))))
}
