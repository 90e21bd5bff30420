//! The same elements in another arrangement.

use smallvec::SmallVec;
use tenloom_ops::{Op, Triangle};

use crate::dim::exprs;
use crate::dispatch::{emit, emit_sized};
use crate::error::ensure;
use crate::shape::Need;
use crate::thread_state::call;
use crate::{Array, Axes, Axis, Dim, ErrorKind, Index, Result, Shape};

impl Array {
    /// The elements in row-major order under another shape. One extent may be -1, for what remains.
    #[track_caller]
    pub fn reshape(&self, shape: impl Into<Shape>) -> Result<Array> {
        let Shape(mut shape) = shape.into();
        call("reshape", || {
            let (own, asked) = (self.dims(), shape.clone());
            let shapes = [&own[..], &asked];
            let is_free = |size: &Dim| size.expr().as_constant() == Some(-1);
            let given = || asked.iter().filter(|size| !is_free(size));
            Need("only one extent may be -1", &shapes).holds(given().count() + 1 >= asked.len())?;
            let need = Need("an extent must not be negative", &shapes);
            given().try_for_each(|size| need.at_least(size, 0))?;
            if let Some(free) = shape.iter_mut().find(|size| is_free(size)) {
                let rest: Dim = given().product();
                Need("-1 has no one value beside an extent of 0", &shapes).at_least(&rest, 1)?;
                *free = self.size().floor_div(rest);
            }
            Need("the number of elements must stay the same", &shapes)
                .equal(&self.size(), shape.iter().product::<Dim>())?;
            self.reshaped(&shape)
        })
    }

    /// The elements in row-major order, along one axis.
    #[track_caller]
    pub fn ravel(&self) -> Result<Array> {
        call("ravel", || self.reshaped(&[self.size()]))
    }

    /// Merges some axes into one, which stands where the earliest of them did. The last that is listed varies fastest.
    #[track_caller]
    pub fn fuse_axes(&self, axes: impl Into<Axes>) -> Result<Array> {
        let axes = axes.into();
        call("fuse_axes", || {
            let fused = axes.resolve(self.rank())?;
            let first =
                *fused.iter().min().ok_or(ErrorKind::Argument("there must be an axis to fuse"))?;
            let later = (first..self.rank()).filter(|axis| !fused.contains(axis));
            let ordered = self
                .transpose(Axes::from_iter((0..first).chain(fused.iter().copied()).chain(later)))?;
            let mut shape = ordered.dims();
            let extent = shape.drain(first..first + fused.len()).product();
            shape.insert(first, extent);
            ordered.reshaped(&shape)
        })
    }

    /// Replaces an axis by several of these extents, of which one may be -1. The last varies fastest.
    #[track_caller]
    pub fn split_axis(&self, axis: impl Into<Axis>, extents: impl Into<Shape>) -> Result<Array> {
        let (axis, Shape(extents)) = (axis.into(), extents.into());
        call("split_axis", || {
            let (axis, mut shape) = (axis.resolve(self.rank())?, self.dims());
            // The axis alone decides, even if another is empty.
            let parts = Array::full([&shape[axis]], false)?.reshape(extents)?.dims();
            shape.splice(axis..=axis, parts);
            self.reshaped(&shape)
        })
    }

    /// The conjugate transpose of the last two axes.
    #[track_caller]
    pub fn adjoint(&self) -> Result<Array> {
        call("adjoint", || self.swapaxes(-2, -1)?.conj())
    }

    /// Inserts axes of extent 1, at these positions of the result.
    #[track_caller]
    pub fn expand_dims(&self, axes: impl Into<Axes>) -> Result<Array> {
        let axes = axes.into();
        call("expand_dims", || {
            let count = axes.count().ok_or(ErrorKind::Argument("the new axes must be listed"))?;
            let (mut added, mut shape) = (axes.resolve(self.rank() + count)?, self.dims());
            added.sort_unstable();
            added.into_iter().for_each(|axis| shape.insert(axis, 1.into()));
            self.reshaped(&shape)
        })
    }

    /// Removes axes, which must have extent 1. With `..`, it removes all that have, and so reads the
    /// [`shape`](Self::shape).
    #[track_caller]
    pub fn squeeze(&self, axes: impl Into<Axes>) -> Result<Array> {
        let axes = axes.into();
        call("squeeze", || {
            if axes.count().is_none() {
                let kept = self.shape()?.into_iter().filter(|&extent| extent != 1);
                return self.reshape(Shape::from_iter(kept));
            }
            let (removed, shape) = (axes.resolve(self.rank())?, self.dims());
            for &axis in &removed {
                Need("an axis that is removed must have extent 1", &[&shape])
                    .equal(&shape[axis], 1)?;
            }
            let kept = (0..shape.len()).filter(|axis| !removed.contains(axis));
            self.reshaped(&kept.map(|axis| shape[axis].clone()).collect::<Vec<_>>())
        })
    }

    /// Reorders the axes: axis `i` of the result is `axes[i]`. With `..`, it reverses their order.
    #[track_caller]
    pub fn transpose(&self, axes: impl Into<Axes>) -> Result<Array> {
        let axes = axes.into();
        call("transpose", || {
            let mut order = axes.resolve(self.rank())?;
            if order.len() != self.rank() {
                Need("every axis must be listed", &[&self.dims()]).holds(false)?;
            }
            if axes.count().is_none() {
                order.reverse();
            }
            if order.is_sorted() {
                return Ok(self.clone());
            }
            match self.plain() {
                Some(tensor) => Ok(tensor.clone().permute(&order)?.into()),
                None => emit(Op::Transpose { axes: order }, &[self]),
            }
        })
    }

    /// Exchanges two axes.
    #[track_caller]
    pub fn swapaxes(&self, first: impl Into<Axis>, second: impl Into<Axis>) -> Result<Array> {
        call("swapaxes", || {
            let mut order: Vec<_> = (0..self.rank()).collect();
            order.swap(first.into().resolve(self.rank())?, second.into().resolve(self.rank())?);
            self.transpose(order)
        })
    }

    /// Moves one axis to another position. The others keep their order.
    #[track_caller]
    pub fn moveaxis(&self, from: impl Into<Axis>, to: impl Into<Axis>) -> Result<Array> {
        call("moveaxis", || {
            let mut order: Vec<_> = (0..self.rank()).collect();
            let moved = order.remove(from.into().resolve(self.rank())?);
            order.insert(to.into().resolve(self.rank())?, moved);
            self.transpose(order)
        })
    }

    /// Reverses the elements along some axes.
    #[track_caller]
    pub fn flip(&self, axes: impl Into<Axes>) -> Result<Array> {
        let axes = axes.into();
        call("flip", || match axes.resolve(self.rank())? {
            axes if axes.is_empty() => Ok(self.clone()),
            axes => emit(Op::Reverse { axes }, &[self]),
        })
    }

    /// Replaces two axes by a diagonal, which becomes the last axis. A positive `offset` takes one
    /// above the main diagonal.
    #[track_caller]
    pub fn diagonal(&self, offset: i64, axes: [impl Into<Axis>; 2]) -> Result<Array> {
        let [rows, columns] = axes.map(Into::into);
        call("diagonal", || {
            let axes = [rows.resolve(self.rank())?, columns.resolve(self.rank())?];
            ensure(axes[0] != axes[1], "the two axes must differ")?;
            let skipped = Index::from(offset.saturating_abs()..);
            let shifted = self.slice_axis(axes[usize::from(offset > 0)], skipped)?;
            emit(Op::Diagonal { axes }, &[&shifted])
        })
    }

    /// Replaces the last axis by two, with its elements on their diagonal and zeros elsewhere.
    #[track_caller]
    pub fn embed_diagonal(&self) -> Result<Array> {
        call("embed_diagonal", || emit(Op::EmbedDiagonal, &[self]))
    }

    /// Zeroes what lies above a diagonal of the last two axes; 0 is the main one.
    #[track_caller]
    pub fn tril(&self, offset: i64) -> Result<Array> {
        call("tril", || emit(Op::Triangle { keep: Triangle::Lower, shift: offset }, &[self]))
    }

    /// Zeroes what lies below a diagonal of the last two axes; 0 is the main one.
    #[track_caller]
    pub fn triu(&self, offset: i64) -> Result<Array> {
        call("triu", || emit(Op::Triangle { keep: Triangle::Upper, shift: offset }, &[self]))
    }

    pub(crate) fn reshaped(&self, shape: &[Dim]) -> Result<Array> {
        let number = |dim: &Dim| {
            usize::try_from(dim.expr().as_constant().filter(|_| dim.traces().is_empty())?).ok()
        };
        if let Some(tensor) = self.plain()
            && let Some(extents) =
                shape.iter().map(number).collect::<Option<SmallVec<[usize; 6]>>>()
            && let Ok(view) = tensor.clone().reshape(&extents)
        {
            return Ok(view.into());
        }
        let spelled = exprs(shape);
        let is_own = |dim: &Dim| dim.traces().iter().all(|trace| Some(trace) == self.owner());
        if self.value_type().shape() == spelled && shape.iter().all(is_own) {
            return Ok(self.clone());
        }
        emit_sized(Op::Reshape { shape: spelled }, &[self], shape)
    }
}
