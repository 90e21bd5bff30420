//! From ops at known sizes and strides to dispatches.

mod bitcast;
mod contraction;
mod group;
mod indexing;
mod ordering;
mod reduction;
mod scatter;
mod scope;
mod structure;
mod totals;

use tenloom_ops::{DimExpr, Op};
use tenloom_program::Sizes;
use tenloom_tensor::{DType, Scalar, Slice};

use crate::builder::Builder;
use crate::kernels::Pass;
use crate::place::{Place, Source};
use crate::shader::widened;
use crate::{Outcome, unsupported};
pub(crate) use scope::segment;

impl Builder<'_> {
    /// An op without bodies or effects. Its first result has this dtype, and all have this shape.
    pub(crate) fn apply(
        &mut self,
        op: &Op,
        x: &[Place],
        dtype: DType,
        shape: &[usize],
    ) -> Outcome<Vec<Place>> {
        match op {
            Op::Sort { .. } if shape.contains(&0) => Ok(x.into()),
            Op::Sort { axis, keys, direction } => self.sort(x, *axis, *keys, *direction),
            _ if shape.contains(&0) => Ok(vec![self.scratch(dtype, shape)?]),
            _ => Ok(vec![self.single(op, x, dtype, shape)?]),
        }
    }

    /// An op with one result, which is not empty.
    fn single(&mut self, op: &Op, x: &[Place], dtype: DType, shape: &[usize]) -> Outcome<Place> {
        match op {
            Op::Constant { value, .. } => Place::constant(dtype, *value, &[]),
            Op::Size { size, .. } => Place::constant(dtype, Scalar::Int(number(size)?.into()), &[]),
            Op::Iota { .. } => Place::counter(dtype, shape, 0),
            Op::StopGradient => Ok(x[0].clone()),
            _ if op.is_elementwise() => self.map(op, x, dtype),
            Op::Bitcast { .. } => self.bitcast(&x[0], dtype, shape),
            Op::Reduce { op, axes } => self.reduce(*op, &x[0], axes, dtype),
            Op::ArgReduce { extreme, axis } => self.arg_reduce(*extreme, &x[0], *axis, shape),
            Op::Cumulative { op, axis } => self.cumulative(*op, &x[0], *axis),
            Op::Argsort { axis, direction } => self.argsort(x, *axis, *direction),
            Op::Transpose { axes } => Ok(x[0].with_layout(x[0].layout.permute(axes)?)),
            Op::Reshape { .. } => self.reshape(&x[0], shape),
            Op::Broadcast { axes, .. } => x[0].spread(axes, shape),
            Op::Slice { starts, steps, .. } => (0..shape.len())
                .try_fold(x[0].clone(), |x, axis| {
                    x.narrow(axis, number(&starts[axis])? as usize, shape[axis], steps[axis])
                }),
            Op::Pad { low, interior, .. } => self.pad(
                &x[0],
                &x[1],
                &low.iter().map(number).collect::<Outcome<Vec<_>>>()?,
                interior,
                shape,
            ),
            Op::PadTo { .. } => self.pad(
                &x[0],
                &zeros(dtype, &[])?,
                &vec![0; shape.len()],
                &vec![0; shape.len()],
                shape,
            ),
            Op::Concatenate { axis } => self.concatenate(x, *axis, shape),
            Op::Reverse { axes } => axes.iter().try_fold(x[0].clone(), |x, &axis| {
                Ok(x.with_layout(x.layout.slice_axis(axis, Slice::ALL.step(-1))?))
            }),
            Op::Diagonal { axes } => Ok(x[0].with_layout(x[0].layout.diagonal(0, *axes)?)),
            Op::EmbedDiagonal => self.embed_diagonal(&x[0], shape),
            Op::Triangle { keep, shift } => self.triangle(&x[0], *keep, *shift),
            Op::Gather { axes, .. } => self.gather(axes, &x[0], &x[1], shape),
            Op::Scatter { op, axes } => self.scatter(*op, axes, [&x[0], &x[1], &x[2]]),
            Op::DynamicSlice { .. } => self.read_window(&x[0], &x[1..], shape),
            Op::DynamicUpdateSlice => {
                let updated = self.dense_copy(&x[0])?;
                self.write_window(&updated, &x[1], &x[2..]).map(|()| updated)
            }
            Op::DotGeneral { .. } | Op::Einsum { .. } => self.contraction(op, x, &[]),
            _ => Err(unsupported(op)),
        }
    }

    /// An elementwise op on its own.
    fn map(&mut self, op: &Op, operands: &[Place], dtype: DType) -> Outcome<Place> {
        let shape = operands[0].shape();
        let (mut pass, result) = (
            Pass::new(op.name(), shape),
            self.scratch_in_order(dtype, shape, &memory_order(operands))?,
        );
        let terms = Vec::from_iter(operands.iter().map(|operand| pass.load(operand)));
        let term = pass.apply(op, &terms)?;
        pass.store(term, &result);
        pass.finish(self).map(|()| result)
    }

    /// A buffer of a narrow dtype holds the wide one already.
    fn convert(&mut self, x: &Place, dtype: DType) -> Outcome<Place> {
        if dtype == x.dtype || dtype == widened(x.dtype) && x.source != Source::Counter {
            return Ok(Place { dtype, ..x.clone() });
        }
        self.map(&Op::Convert { dtype }, std::slice::from_ref(x), dtype)
    }
}

/// The axes, fastest first, as they lie in the first place that moves along them all. If there is none, no axes.
fn memory_order(places: &[Place]) -> Vec<usize> {
    let is_full = |place: &&Place| {
        place
            .shape()
            .iter()
            .zip(place.strides())
            .all(|(&extent, &stride)| extent == 1 || stride != 0)
    };
    let Some(place) = places.iter().find(is_full) else { return Vec::new() };
    let mut axes = Vec::from_iter((0..place.rank()).rev().filter(|&axis| place.shape()[axis] != 1));
    axes.sort_by_key(|&axis| place.strides()[axis].unsigned_abs());
    axes
}

fn zeros(dtype: DType, shape: &[usize]) -> Outcome<Place> {
    Place::constant(dtype, Scalar::Int(0), shape)
}

fn number(size: &DimExpr) -> Outcome<i64> {
    Ok(Sizes::default().value(size)?)
}
