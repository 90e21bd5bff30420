//! Turning a chain of steps into one step that runs them a block of rows at a time.

use std::collections::BTreeMap;

use tenloom_ops::ReduceOp;
use tenloom_tensor::Layout;

use super::chains::Chain;
use crate::liveness::Lifetime;
use crate::{
    Blocks, BufferId, BufferView, Control, Formula, Result, Role, Schedule, Step, Target, Work,
};

/// How a chain's rows are cut.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    pub rows: usize,
    pub block_rows: usize,
}

impl Schedule {
    /// The step of the blocks, and then those that finish its reductions along the rows.
    pub(super) fn blocks_of(
        &mut self,
        chain: &Chain,
        block_rows: usize,
        lifetimes: &[Lifetime],
        target: &dyn Target,
    ) -> Result<Vec<Step>> {
        let (cut, mut after) = (Cut { rows: chain.rows, block_rows }, Vec::new());
        let mut steps = Vec::from_iter(
            chain.steps.iter().map(|&(number, axis)| (self.steps[number].clone(), axis)),
        );
        for (step, axis) in &mut steps {
            after.extend(self.split_reductions(step, *axis, cut)?);
        }
        // A buffer that only the chain touches shrinks to one block. This gives the bytes of its rows.
        let local_row = |buffer: BufferId| {
            let known = chain.uses.get(&buffer).filter(|known| {
                self.is_scratch(buffer) && known.mentions == lifetimes[buffer.0].mentions
            })?;
            let (_, row) = known.rows?;
            self.buffers[buffer.0].bytes.is_multiple_of(row * chain.rows).then_some(row)
        };
        let shared = |side: fn(&Step) -> &[BufferView]| {
            let views = steps.iter().flat_map(move |(step, axis)| {
                side(step).iter().map(move |view| (view.clone(), *axis))
            });
            views.filter(|(view, _)| local_row(view.buffer).is_none()).unzip()
        };
        let (inputs, mut axes): (Vec<_>, Vec<_>) = shared(|step| &step.inputs);
        let (outputs, output_axes) = shared(|step| &step.outputs);
        axes.extend(output_axes);
        let views = inputs.iter().chain(&outputs).zip(&axes);
        let mut arguments = Vec::from_iter(views.map(|(view, &axis)| cut.argument(view, axis)));
        arguments.sort_unstable();
        arguments.dedup();

        let body = |rows: usize| {
            let (mut body, mut locals) = (Self::default(), BTreeMap::new());
            for &(buffer, _) in &arguments {
                let is_written =
                    chain.uses.get(&self.root(buffer)).is_none_or(|known| known.is_written);
                let whole = &self.buffers[buffer.0];
                body.add_buffer(
                    whole.dtype,
                    whole.bytes,
                    if is_written { Role::Output } else { Role::Input },
                );
            }
            for (mut step, axis) in steps.iter().cloned() {
                for view in step.views_mut() {
                    let (whole, row) = (&self.buffers[view.buffer.0], local_row(view.buffer));
                    let buffer = match arguments.binary_search(&cut.argument(view, axis)) {
                        Ok(number) => BufferId(number),
                        Err(_) => *locals.entry(view.buffer).or_insert_with(|| {
                            let bytes = whole.bytes / chain.rows * rows;
                            body.add_buffer(whole.dtype, bytes, Role::Scratch(0))
                        }),
                    };
                    (view.layout, view.buffer) = (cut.first_block(view, axis, rows, row)?, buffer);
                }
                body.steps.push(step);
            }
            body.steps.push(Step::control(Control::Return, Vec::new()));
            // A row that is too long for the cache is cut along another axis.
            body.form_blocks(target)?;
            body.plan_arena(target).map(|()| body)
        };
        let whole = body(block_rows)?;
        let rest = Some(chain.rows % block_rows).filter(|&rest| rest > 0).map(body).transpose()?;
        let blocks = Blocks { rows: chain.rows, block_rows, axes, arguments, whole, rest };
        Ok([vec![Step { work: Work::Blocks(Box::new(blocks)), inputs, outputs }], after].concat())
    }

    /// Each reduction along the rows gets a result for each block. Gives the steps that reduce those.
    fn split_reductions(&mut self, step: &mut Step, axis: usize, cut: Cut) -> Result<Vec<Step>> {
        let Work::Fused(formula) = &step.work else { return Ok(Vec::new()) };
        let mut finishing = Vec::new();
        for (view, output) in step.outputs.iter_mut().zip(formula.outputs()) {
            let Some(op) = output.reduction.filter(|_| view.byte_stride(axis) == 0) else {
                continue;
            };
            let total = view.without_repeats()?;
            let mut shape = total.shape().to_vec();
            shape[axis] = cut.count();
            let mut order = Vec::from_iter(0..shape.len());
            order.sort_by_key(|&other| (other == axis, total.strides()[other].unsigned_abs()));
            let (mut strides, mut stride) = (vec![0; shape.len()], 1);
            for other in order.into_iter().filter(|&other| shape[other] > 1) {
                (strides[other], stride) = (stride, stride * shape[other] as isize);
            }
            let partials =
                self.add_view(view.dtype, Layout::new(&shape, &strides, 0)?, Role::Scratch(0))?;

            let mut last = Formula::default();
            let op = if op == ReduceOp::SumOfSquares { ReduceOp::Sum } else { op };
            last.input(view.dtype).and_then(|partial| last.reduce(op, partial, view.dtype))?;
            let outputs = vec![total.with_layout(Layout::new(
                &shape,
                total.strides(),
                total.layout.offset(),
            )?)];
            finishing.push(Step {
                work: Work::Fused(last.into()),
                inputs: vec![partials.clone()],
                outputs,
            });
            let mut space = view.shape().to_vec();
            space[axis] = cut.count();
            *view = partials.with_layout(Layout::new(&space, &strides, 0)?);
        }
        Ok(finishing)
    }
}

/// Each view has an axis with a position for each row, or with one for each block.
impl Cut {
    pub(crate) fn count(self) -> usize {
        self.rows.div_ceil(self.block_rows)
    }

    /// A view's buffer, and the bytes from one block's part of the view to the next.
    pub(crate) fn argument(self, view: &BufferView, axis: usize) -> (BufferId, isize) {
        let positions = if view.shape()[axis] == self.rows { self.block_rows } else { 1 };
        (view.buffer, view.byte_stride(axis) * positions as isize)
    }

    /// The layout of the first `rows`. Given the bytes of a `row`, it is for a buffer that holds only those.
    pub(crate) fn first_block(
        self,
        view: &BufferView,
        axis: usize,
        rows: usize,
        row: Option<usize>,
    ) -> Result<Layout> {
        let (mut shape, mut strides) = (view.shape().to_vec(), view.strides().to_vec());
        let mut offset = view.layout.offset();
        if shape[axis] != self.rows {
            strides[axis] = 0;
        } else if let Some(row) = row.map(|bytes| (bytes / view.dtype.size()) as isize) {
            let (period, shorter) = (row * shape[axis] as isize, row * rows as isize);
            for stride in strides.iter_mut().filter(|stride| **stride % period == 0) {
                *stride = *stride / period * shorter;
            }
            offset = (offset as isize / period * shorter + offset as isize % period) as usize;
        }
        shape[axis] = rows;
        Ok(Layout::new(&shape, &strides, offset)?)
    }
}
