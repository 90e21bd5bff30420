//! Showing that blocks stay within their step's views, and out of each other's way.

use crate::error::ensure;
use crate::passes::{Cut, row_length};
use crate::{Blocks, BufferView, Result, Role, Schedule, Step, Work};

impl Schedule {
    pub(super) fn verify_blocks(&self, step: &Step, blocks: &Blocks) -> Result<()> {
        let Blocks { rows, block_rows, ref axes, ref whole, ref rest, .. } = *blocks;
        let views = || step.views().zip(axes.iter().copied());
        let are_covered = (1..rows).contains(&block_rows)
            && rest.is_some() == (rows % block_rows > 0)
            && axes.len() == step.views().count()
            && views().all(|(view, axis)| {
                view.shape()
                    .get(axis)
                    .is_some_and(|extent| [rows, rows.div_ceil(block_rows)].contains(extent))
            });
        ensure(are_covered, "blocks do not cover their rows")?;
        for (output, axis) in views().skip(step.inputs.len()) {
            let sharing =
                || views().filter(|(view, _)| self.root(view.buffer) == self.root(output.buffer));
            // One view that does not overlap itself has its rows apart. Several must keep to the same rows.
            let row = row_length(output, axis);
            let keeps_to_row = |(view, axis): (&BufferView, usize)| {
                view.buffer == output.buffer
                    && view.shape()[axis] == rows
                    && row.is_some()
                    && row_length(view, axis) == row
            };
            let is_apart = sharing().count() == 1 || sharing().all(keeps_to_row);
            let moves = output.byte_stride(axis) != 0;
            ensure(moves && is_apart, "a block touches a row that another writes")?;
        }
        self.verify_body(step, blocks, whole, block_rows)?;
        rest.iter().try_for_each(|body| self.verify_body(step, blocks, body, rows % block_rows))
    }

    /// Each view of an argument must be the first `rows` of one of the step's own views.
    fn verify_body(&self, step: &Step, blocks: &Blocks, body: &Self, rows: usize) -> Result<()> {
        body.verify()?;
        let cut = Cut { rows: blocks.rows, block_rows: blocks.block_rows };
        let is_kernel = |it: &Step| it.space().is_some() || matches!(it.work, Work::Blocks(_));
        let has_only_kernels = body.steps.iter().rev().skip(1).all(is_kernel);
        let is_plain = has_only_kernels && body.results().is_empty() && body.allocations.is_empty();
        ensure(is_plain, "a block holds more than fused loops, copies and products")?;
        for inner in &body.steps {
            for (position, part) in inner.views().enumerate() {
                if matches!(body.buffers[part.buffer.0].role, Role::Scratch(_)) {
                    continue;
                }
                let is_part_of = |(view, &axis): (&BufferView, &usize)| {
                    blocks.arguments.get(part.buffer.0) == Some(&cut.argument(view, axis))
                        && view.dtype == part.dtype
                        && cut.first_block(view, axis, rows, None).as_ref() == Ok(&part.layout)
                };
                let skipped = if position < inner.inputs.len() { 0 } else { step.inputs.len() };
                let mut candidates = step.views().zip(&blocks.axes).skip(skipped);
                ensure(candidates.any(is_part_of), "a block reaches beyond its step's views")?;
            }
        }
        Ok(())
    }
}
