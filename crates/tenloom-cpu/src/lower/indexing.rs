//! Ops that move elements to or from positions that are values.

use tenloom_kernels::Fold;
use tenloom_kernels::schedule::{IndexedAxis, Place, widened};
use tenloom_ops::{IndexAxes, ScatterOp};

use super::Builder;
use crate::Outcome;

/// Folding one update into a narrow dtype costs as much as widening this many elements of the target.
const CONVERSIONS_PER_UPDATE: usize = 64;

impl Builder {
    pub(super) fn gather_op(
        &mut self,
        axes: &IndexAxes,
        source: &Place,
        indices: &Place,
        shape: &[usize],
    ) -> Outcome<Place> {
        let indices = self.index_per_element(axes, indices, shape)?;
        self.read_at(source, &rules(axes, source.rank(), shape.len()), &indices)
    }

    pub(super) fn scatter_op(
        &mut self,
        op: ScatterOp,
        axes: &IndexAxes,
        [target, indices, updates]: [&Place; 3],
    ) -> Option<Outcome<Place>> {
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
    ) -> Outcome<Place> {
        let part = self.scratch(source.dtype(), shape)?;
        Ok(self.read_window(source, starts, &part).map(|()| part)?)
    }

    pub(super) fn dynamic_update_slice(
        &mut self,
        target: &Place,
        update: &Place,
        starts: &[Place],
    ) -> Outcome<Place> {
        let update = self.apart_from(target, update)?;
        let updated = self.dense_copy(target)?;
        Ok(self.write_window(&update, starts, &updated).map(|()| updated)?)
    }

    /// Reading a view of the target would keep the target alive, and so have all of it copied.
    pub(super) fn apart_from(&mut self, target: &Place, view: &Place) -> Outcome<Place> {
        if !view.shares_buffer_with(target) {
            return Ok(view.clone());
        }
        Ok(self.dense_copy(&view.without_repeats()?)?.repeat_to(view.shape())?)
    }

    pub(super) fn read_at(
        &mut self,
        source: &Place,
        rules: &[IndexedAxis],
        indices: &Place,
    ) -> Outcome<Place> {
        let output = self.scratch(source.dtype(), &indices.shape()[..indices.rank() - 1])?;
        self.gather(source, rules, indices, &output)?;
        Ok(output)
    }

    fn write_at(
        &mut self,
        fold: Option<Fold>,
        target: &Place,
        rules: &[IndexedAxis],
        indices: &Place,
        updates: &Place,
    ) -> Outcome<Place> {
        let dtype = if fold.is_some() { widened(target.dtype()) } else { target.dtype() };
        // The copy comes last, so that it is elided if nothing else reads the target.
        let updates =
            self.convert(updates, dtype).and_then(|wide| self.apart_from(target, &wide))?;
        let is_sparse = updates.layout().len() < target.layout().len() / CONVERSIONS_PER_UPDATE;
        let stored = if is_sparse { target.dtype() } else { dtype };
        let output = self.filled(stored, target.shape(), target)?;
        self.scatter(fold, &updates, indices, rules, &output)?;
        self.convert(&output, target.dtype())
    }

    /// The indices as the kernels take them: 64 bits wide, and repeated along the window's axes.
    fn index_per_element(
        &mut self,
        axes: &IndexAxes,
        indices: &Place,
        dense: &[usize],
    ) -> Outcome<Place> {
        let along: Vec<_> = axes.indices_in_dense(dense.len()).chain([dense.len()]).collect();
        let wide = self.convert(indices, widened(indices.dtype()))?;
        Ok(wide.spread(&along, &[dense, &[axes.indexed.len()]].concat())?)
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
