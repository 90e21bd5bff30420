//! Turning a chain of steps into one step that runs them a block of rows at a time.

use std::collections::BTreeMap;

use tenloom_tensor::Layout;

use super::chains::Chain;
use crate::liveness::Lifetime;
use crate::{Blocks, BufferId, BufferView, Control, Result, Role, Schedule, Step, Target, Work};

impl Schedule {
    pub(super) fn blocks_of(
        &self,
        chain: &Chain,
        block_rows: usize,
        lifetimes: &[Lifetime],
        target: &dyn Target,
    ) -> Result<Step> {
        // A buffer that only the chain touches shrinks to one block. This gives the bytes of its rows.
        let local_row = |buffer: BufferId| {
            let known = chain.uses.get(&buffer).filter(|known| {
                self.is_scratch(buffer) && known.mentions == lifetimes[buffer.0].mentions
            })?;
            let (_, row) = known.rows?;
            self.buffers[buffer.0].bytes.is_multiple_of(row * chain.rows).then_some(row)
        };
        let shared = |side: fn(&Step) -> &[BufferView]| {
            let views = chain.steps.iter().flat_map(move |&(number, axis)| {
                side(&self.steps[number]).iter().map(move |view| (view.clone(), axis))
            });
            views.filter(|(view, _)| local_row(view.buffer).is_none()).unzip()
        };
        let (inputs, mut axes): (Vec<_>, Vec<_>) = shared(|step| &step.inputs);
        let (outputs, output_axes) = shared(|step| &step.outputs);
        axes.extend(output_axes);
        let key = |view: &BufferView, axis: usize| (view.buffer, view.byte_stride(axis));
        let views = inputs.iter().chain(&outputs).zip(&axes);
        let mut arguments = Vec::from_iter(views.map(|(view, &axis)| key(view, axis)));
        arguments.sort_unstable();
        arguments.dedup();

        let body = |rows: usize| {
            let (mut body, mut locals) = (Self::default(), BTreeMap::new());
            for &(buffer, _) in &arguments {
                let is_written = chain.uses[&self.root(buffer)].is_written;
                let role = if is_written { Role::Output } else { Role::Input };
                let whole = &self.buffers[buffer.0];
                body.add_buffer(whole.dtype, whole.bytes, role);
            }
            for &(number, axis) in &chain.steps {
                let mut step = self.steps[number].clone();
                for view in step.views_mut() {
                    let (whole, row) = (&self.buffers[view.buffer.0], local_row(view.buffer));
                    let buffer = match arguments.binary_search(&key(view, axis)) {
                        Ok(number) => BufferId(number),
                        Err(_) => *locals.entry(view.buffer).or_insert_with(|| {
                            let bytes = whole.bytes / chain.rows * rows;
                            body.add_buffer(whole.dtype, bytes, Role::Scratch(0))
                        }),
                    };
                    (view.layout, view.buffer) = (first_block(view, axis, rows, row)?, buffer);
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
        Ok(Step { work: Work::Blocks(Box::new(blocks)), inputs, outputs })
    }
}

/// The layout of the first `rows` along `axis`. Given the bytes of a `row`, it is for a buffer that holds only those.
pub(crate) fn first_block(
    view: &BufferView,
    axis: usize,
    rows: usize,
    row: Option<usize>,
) -> Result<Layout> {
    let (mut shape, mut strides) = (view.shape().to_vec(), view.strides().to_vec());
    let mut offset = view.layout.offset();
    if let Some(row) = row.map(|bytes| (bytes / view.dtype.size()) as isize) {
        let (period, shorter) = (row * shape[axis] as isize, row * rows as isize);
        for stride in strides.iter_mut().filter(|stride| **stride % period == 0) {
            *stride = *stride / period * shorter;
        }
        offset = (offset as isize / period * shorter + offset as isize % period) as usize;
    }
    shape[axis] = rows;
    Ok(Layout::new(&shape, &strides, offset)?)
}
