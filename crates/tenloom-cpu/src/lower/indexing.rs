//! Ops that move elements to or from positions that are values.

use tenloom_kernels::{Fold, Function, Gather, IndexedAxis, Scatter, widened};
use tenloom_ops::{IndexAxes, ScatterOp};
use tenloom_runtime::Result;
use tenloom_tensor::{DType, Scalar, Tensor};

use super::Builder;
use crate::place::Place;

impl Builder {
    pub(super) fn gather(
        &mut self,
        axes: &IndexAxes,
        source: &Place,
        indices: &Place,
        shape: &[usize],
    ) -> Result<Place> {
        let indices = self.index_per_element(axes, indices, shape)?;
        self.read_at(source, &rules(axes, source.rank(), shape.len()), &indices)
    }

    pub(super) fn scatter(
        &mut self,
        op: ScatterOp,
        axes: &IndexAxes,
        [target, indices, updates]: [&Place; 3],
    ) -> Option<Result<Place>> {
        let fold = match op {
            ScatterOp::Set => None,
            ScatterOp::Add => Some(Fold::Sum),
            ScatterOp::Mul => Some(Fold::Product),
            ScatterOp::Min => Some(Fold::Min),
            ScatterOp::Max => Some(Fold::Max),
            _ => return None,
        };
        let (indices, rules) = (
            self.index_per_element(axes, indices, updates.shape()),
            rules(axes, target.rank(), updates.rank()),
        );
        Some(indices.and_then(|indices| self.write_at(fold, target, &rules, &indices, updates)))
    }

    pub(super) fn dynamic_slice(
        &mut self,
        source: &Place,
        starts: &[Place],
        shape: &[usize],
    ) -> Result<Place> {
        let indices = self.stack(starts)?.repeat_to(&[shape, &[shape.len()]].concat())?;
        self.read_at(source, &window_rules(shape.len()), &indices)
    }

    pub(super) fn dynamic_update_slice(
        &mut self,
        target: &Place,
        update: &Place,
        starts: &[Place],
    ) -> Result<Place> {
        let (starts, rank) = (self.stack(starts)?, target.rank());
        let room =
            target.shape().iter().zip(update.shape()).map(|(whole, part)| (whole - part) as i64);
        let highest = self.literal(Tensor::from_vec(&[rank], room.collect())?);
        let highest = self.convert(&highest, starts.dtype)?;
        let lowest = self.scalar(starts.dtype, Scalar::Int(0))?.repeat_to(&[rank])?;
        let starts = self.map(Function::CLAMP, &[&lowest, &starts, &highest], starts.dtype)?;
        let indices = starts.repeat_to(&[update.shape(), &[rank]].concat())?;
        self.write_at(None, target, &window_rules(rank), &indices, update)
    }

    pub(super) fn read_at(
        &mut self,
        source: &Place,
        rules: &[IndexedAxis],
        indices: &Place,
    ) -> Result<Place> {
        let output = self.scratch(source.dtype, &indices.shape()[..indices.rank() - 1])?;
        self.step(&[source, indices], &output, |inputs, output| {
            Gather::new(&inputs[0], rules, &inputs[1], output)
        })?;
        Ok(output)
    }

    fn write_at(
        &mut self,
        fold: Option<Fold>,
        target: &Place,
        rules: &[IndexedAxis],
        indices: &Place,
        updates: &Place,
    ) -> Result<Place> {
        let dtype = if fold.is_some() { widened(target.dtype) } else { target.dtype };
        let (output, updates) =
            (self.filled(dtype, target.shape(), target)?, self.convert(updates, dtype)?);
        self.step(&[&updates, indices], &output, |inputs, output| {
            Scatter::new(fold, &inputs[0], &inputs[1], rules, output)
        })?;
        self.convert(&output, target.dtype)
    }

    /// The indices as the kernels take them: 64 bits wide, and repeated along the window's axes.
    fn index_per_element(
        &mut self,
        axes: &IndexAxes,
        indices: &Place,
        dense: &[usize],
    ) -> Result<Place> {
        let along: Vec<_> = axes.indices_in_dense(dense.len()).chain([dense.len()]).collect();
        self.convert(indices, widened(indices.dtype))?
            .spread(&along, &[dense, &[axes.indexed.len()]].concat())
    }

    /// One index whose components are these integers of rank 0.
    fn stack(&mut self, starts: &[Place]) -> Result<Place> {
        let index = self.scratch(
            starts.first().map_or(DType::I64, |start| widened(start.dtype)),
            &[starts.len()],
        )?;
        for (axis, start) in starts.iter().enumerate() {
            self.assign(&index.index_axis(0, axis)?, start)?;
        }
        Ok(index)
    }
}

fn rules(axes: &IndexAxes, rank: usize, dense_rank: usize) -> Vec<IndexedAxis> {
    let mut rules = vec![IndexedAxis::default(); rank];
    let outer: Vec<_> = axes.indices_in_dense(dense_rank).collect();
    axes.batch.iter().for_each(|&[axis, partner]| rules[axis].follows = Some(outer[partner]));
    axes.window_in_operand(rank)
        .zip(&axes.window)
        .for_each(|(axis, &dense)| rules[axis].follows = Some(dense));
    axes.indexed
        .iter()
        .enumerate()
        .for_each(|(component, &axis)| rules[axis].component = Some(component));
    rules
}

fn window_rules(rank: usize) -> Vec<IndexedAxis> {
    (0..rank).map(|axis| IndexedAxis { follows: Some(axis), component: Some(axis) }).collect()
}
