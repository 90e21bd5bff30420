//! NumPy's broadcasting, decided while tracing.
//!
//! An axis broadcasts if it is 1 in the call being traced and its partner is not, and is then
//! guarded as 1. Other paired axes are guarded as equal. With no example, only a literal 1 broadcasts.

use smallvec::SmallVec;
use tenloom_ops::{Op, Relation};
use tenloom_tensor::{DType, Tensor};

use crate::array::Arrays;
use crate::dim::exprs;
use crate::dispatch::emit_sized;
use crate::shape::{Need, shape_error};
use crate::thread_state::call;
use crate::{Array, Dim, ErrorKind, Operand, Result, Shape};

impl Dim {
    /// Whether this extent is repeated to match `other`.
    pub(crate) fn stretches_to(&self, other: &Dim) -> Result<bool> {
        let is_literal = |dim: &Dim| dim.expr().as_constant() == Some(1);
        if is_literal(self) || is_literal(other) {
            return Ok(!is_literal(other));
        }
        Ok(self.example() == Some(1)
            && other.example() != Some(1)
            && self.assume(Relation::Equal, 1, "an axis that broadcasts must have extent 1")?)
    }
}

/// The shape that two shapes broadcast to.
pub(crate) fn common_shape(x: &[Dim], y: &[Dim]) -> Result<Vec<Dim>> {
    let (long, short) = if x.len() >= y.len() { (x, y) } else { (y, x) };
    let mut common = long.to_vec();
    for (extent, other) in common.iter_mut().rev().zip(short.iter().rev()) {
        if extent.stretches_to(other)? {
            *extent = other.clone();
        } else if !other.stretches_to(extent)?
            && !extent.assume(Relation::Equal, other, "axes that do not broadcast must be equal")?
        {
            let shapes = [x, y].map(|shape| shape.iter().map(Dim::shown).collect());
            return Err(ErrorKind::Broadcast { shapes }.into());
        }
    }
    Ok(common)
}

/// Brings arrays to one shape.
pub(crate) fn broadcast_all(arrays: &mut [Array]) -> Result<()> {
    let are_alike = |pair: &[Array]| pair[0].value_type().shape() == pair[1].value_type().shape();
    if stretch_plain(arrays).is_some() || arrays.windows(2).all(are_alike) {
        return Ok(());
    }
    let shape =
        arrays.iter().try_fold(Vec::new(), |shape, array| common_shape(&shape, &array.dims()))?;
    for array in arrays {
        *array = array.stretched(&shape)?;
    }
    Ok(())
}

/// The fast path, without symbolic sizes. It needs plain arrays, one of which has the shape of the result.
fn stretch_plain(arrays: &mut [Array]) -> Option<()> {
    let tensors = arrays.iter().map(Array::plain).collect::<Option<SmallVec<[_; 3]>>>()?;
    let shape = tensors.iter().max_by_key(|tensor| (tensor.rank(), tensor.layout().len()))?.shape();
    let stretched = |(array, tensor): (&Array, &&Tensor)| match tensor.shape() == shape {
        true => Some(array.clone()),
        false => Tensor::clone(tensor).broadcast(shape).ok().map(Array::from),
    };
    let stretched = arrays.iter().zip(&tensors).map(stretched).collect::<Option<Arrays>>()?;
    drop(tensors);
    arrays.iter_mut().zip(stretched).for_each(|(array, stretched)| *array = stretched);
    Some(())
}

/// Two operands in one shape, and in what `adjust` makes of their common dtype.
pub(crate) fn conform(operands: [Operand; 2], adjust: fn(DType) -> DType) -> Result<[Array; 2]> {
    let dtype = adjust(Operand::common_dtype(&operands)?);
    let mut arrays = [operands[0].to_array(dtype)?, operands[1].to_array(dtype)?];
    broadcast_all(&mut arrays).map(|()| arrays)
}

impl Array {
    /// Repeats the array along new leading axes and along axes of extent 1. Nothing is copied.
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl Into<Shape>) -> Result<Array> {
        let Shape(shape) = shape.into();
        call("broadcast_to", || self.stretched(&shape))
    }

    pub(crate) fn stretched(&self, shape: &[Dim]) -> Result<Array> {
        const NEED: &str = "the array must broadcast to the shape";
        let own = self.dims();
        let added = shape.len().checked_sub(own.len());
        let added = added.ok_or_else(|| shape_error(NEED, &[&own, shape]))?;
        let (mut kept, mut axes) = (Vec::new(), Vec::new());
        for (extent, axis) in own.iter().zip(added..) {
            if !extent.stretches_to(&shape[axis])? {
                Need(NEED, &[&own, shape]).equal(extent, &shape[axis])?;
                kept.push(extent.clone());
                axes.push(axis);
            }
        }
        if axes.len() == shape.len() {
            return Ok(self.clone());
        }
        self.reshaped(&kept)?.spread(axes, shape)
    }

    /// Makes each axis the one that `axes` names in `shape`, and repeats along the others.
    pub(crate) fn spread(&self, axes: Vec<usize>, shape: &[Dim]) -> Result<Array> {
        emit_sized(Op::Broadcast { shape: exprs(shape), axes }, &[self], shape)
    }
}
