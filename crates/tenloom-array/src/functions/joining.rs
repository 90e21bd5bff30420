//! Joining arrays along an axis, and parting them.

use tenloom_ops::Op;

use crate::array::collect;
use crate::dispatch::emit;
use crate::error::ensure;
use crate::promotion::promoted;
use crate::shape::Need;
use crate::thread_state::call;
use crate::{Array, Axis, Dim, Index, Result};

/// Joins arrays along an axis that they have. Their other extents must agree.
#[track_caller]
pub fn concatenate(
    arrays: impl IntoIterator<Item: AsRef<Array>>,
    axis: impl Into<Axis>,
) -> Result<Array> {
    let (arrays, axis) = (collect(arrays), axis.into());
    call("concatenate", || {
        let arrays = promoted(&arrays)?;
        let axis = axis.resolve(arrays[0].rank())?;
        require_alike(&arrays, Some(axis), "the shapes must agree but for the joined axis")?;
        emit(Op::Concatenate { axis }, &arrays.iter().collect::<Vec<_>>())
    })
}

/// Joins arrays of one shape along a new axis.
#[track_caller]
pub fn stack(
    arrays: impl IntoIterator<Item: AsRef<Array>>,
    axis: impl Into<Axis>,
) -> Result<Array> {
    let (arrays, axis) = (collect(arrays), axis.into());
    call("stack", || {
        require_alike(&arrays, None, "the shapes must be equal")?;
        let slabs = arrays.iter().map(|array| array.expand_dims(axis));
        concatenate(slabs.collect::<Result<Vec<_>>>()?, axis)
    })
}

fn require_alike(arrays: &[Array], free: Option<usize>, need: &'static str) -> Result<()> {
    let first = arrays.first().map(Array::dims).unwrap_or_default();
    for other in arrays.iter().skip(1).map(Array::dims) {
        let need = Need(need, &[&first, &other]);
        need.holds(first.len() == other.len())?;
        let mut fixed = (0..first.len()).filter(|&axis| Some(axis) != free);
        fixed.try_for_each(|axis| need.equal(&first[axis], &other[axis]))?;
    }
    Ok(())
}

impl Array {
    /// Cuts an axis into equal parts.
    #[track_caller]
    pub fn split(&self, parts: usize, axis: impl Into<Axis>) -> Result<Vec<Array>> {
        let axis = axis.into();
        call("split", || {
            ensure(parts > 0, "there must be at least one part")?;
            let (axis, shape) = (axis.resolve(self.rank())?, self.dims());
            let length = shape[axis].floor_div(parts);
            Need("the axis must divide into equal parts", &[&shape])
                .equal(&shape[axis], &length * parts)?;
            let mut pieces = Vec::new();
            ensure(pieces.try_reserve_exact(parts).is_ok(), "there are too many parts to hold")?;
            for part in 0..parts {
                pieces.push(self.narrow(axis, &length * part, length.clone())?);
            }
            Ok(pieces)
        })
    }

    /// The slices along an axis, without that axis: the inverse of [`stack`]. It reads the axis's extent as a number.
    #[track_caller]
    pub fn unstack(&self, axis: impl Into<Axis>) -> Result<Vec<Array>> {
        let axis = axis.into();
        call("unstack", || match self.dim(axis)?.value()? {
            0 => Ok(Vec::new()),
            count => self.split(count, axis)?.iter().map(|slab| slab.squeeze(axis)).collect(),
        })
    }

    /// Cuts an axis before each of these positions, which count as the bounds of a slice do.
    #[track_caller]
    pub fn split_at(
        &self,
        positions: impl IntoIterator<Item: Into<Dim>>,
        axis: impl Into<Axis>,
    ) -> Result<Vec<Array>> {
        let stops: Vec<Dim> = positions.into_iter().map(Into::into).collect();
        let axis = axis.into();
        call("split_at", || {
            let axis = axis.resolve(self.rank())?;
            let bounds = [vec![0.into()], stops, vec![self.extent(axis)]].concat();
            let piece = |pair: &[Dim]| self.slice_axis(axis, Index::from(&pair[0]..&pair[1]));
            bounds.windows(2).map(piece).collect()
        })
    }
}
