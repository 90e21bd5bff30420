//! Finding steps that can run together on a few rows at a time, while those are in the cache.

use std::collections::BTreeMap;

use tenloom_ops::ReduceOp;
use tenloom_tensor::Kind;

use crate::{BufferId, BufferView, Result, Schedule, Step, Store, Target, Work};

/// Multiples of the target's [block size](Target::block_bytes). A smaller operand stays in the cache from one step
/// to the next anyway, and no step touches more of a block than the largest size.
const SMALLEST_SHARED: usize = 2;
const LARGEST_BLOCK: usize = 8;
/// Blocks shrink towards so many visits each, until there are enough for any number of threads to share.
const LEAST_WORK: usize = 1 << 15;
const ENOUGH_BLOCKS: usize = 256;
/// A block must not cut an operand into runs that are too short to be prefetched.
const SHORTEST_RUN: usize = 2 << 10;
/// A product packs the factor that all blocks share again for each, which so many rows repay. That factor has at
/// most this multiple of the block size.
const ROWS_PER_PACKING: usize = 128;
const LARGEST_REPACKED: usize = 4;
const MOST_STEPS: usize = 64;
/// The results that each block leaves of a reduction along the rows are at most this fraction of what its step reads.
const PARTIAL_RESULTS: usize = 12;

/// Steps that each have an axis of one extent, the *rows*, such that what one of them writes for a row
/// is touched by no other row of any.
#[derive(Clone, Default)]
pub(super) struct Chain {
    pub rows: usize,
    /// The number of each step, and its axis.
    pub steps: Vec<(usize, usize)>,
    /// Keyed by the underlying buffer.
    pub uses: BTreeMap<BufferId, Use>,
    /// The most bytes of one row that a step touches.
    row_bytes: usize,
    fewest_rows: usize,
    /// The cost of all steps, in visits of an element.
    work: usize,
    /// What one step should touch of a block.
    block_bytes: usize,
    /// Whether two steps touch something large.
    is_worthwhile: bool,
}

/// How a chain touches a buffer.
#[derive(Clone, Copy)]
pub(super) struct Use {
    /// The buffer and the bytes per row, if all views agree on them and keep within their row.
    pub rows: Option<(BufferId, usize)>,
    pub is_written: bool,
    pub mentions: usize,
    last_step: usize,
}

impl Schedule {
    /// Replaces each worthwhile chain by one step.
    pub(super) fn form_blocks(&mut self, target: &dyn Target) -> Result<()> {
        let Some(block_bytes) = target.block_bytes() else { return Ok(()) };
        let is_large = |step: &Step| {
            step.space().is_some()
                && step.views().any(|view| view.stored_bytes() / SMALLEST_SHARED >= block_bytes)
        };
        if !self.steps.iter().any(is_large) {
            return Ok(());
        }
        let (lifetimes, mut steps, mut next) = (self.lifetimes(), Vec::new(), 0);
        while next < self.steps.len() {
            let (start, mut chain) = (next, Chain { block_bytes, ..Chain::default() });
            while let Some(step) = self.steps.get(next).filter(|_| chain.steps.len() < MOST_STEPS) {
                let is_apart = chain.is_apart_from(self, step);
                if !is_apart || is_large(step) {
                    let Some(longer) = chain.with(self, next) else { break };
                    chain = longer;
                } else if chain.steps.is_empty() || matches!(step.work, Work::Control(_)) {
                    break;
                } else {
                    steps.push(step.clone());
                }
                next += 1;
            }
            if let Some(block) = chain.block_rows().filter(|_| chain.is_worthwhile) {
                steps.extend(self.blocks_of(&chain, block, &lifetimes, target)?);
            } else {
                steps.extend(chain.steps.iter().map(|&(number, _)| self.steps[number].clone()));
            }
            if next == start {
                steps.push(self.steps[next].clone());
                next += 1;
            }
        }
        self.steps = steps;
        Ok(())
    }
}

impl Chain {
    /// Whether `step` may as well come before the chain.
    fn is_apart_from(&self, schedule: &Schedule, step: &Step) -> bool {
        let use_of = |view: &BufferView| self.uses.get(&schedule.root(view.buffer));
        step.inputs.iter().filter_map(use_of).all(|known| !known.is_written)
            && step.outputs.iter().all(|view| use_of(view).is_none())
    }

    /// The chain with one more step, if it still is one.
    fn with(&self, schedule: &Schedule, number: usize) -> Option<Self> {
        let step = &schedule.steps[number];
        // The target has agreed to update the output in a product of this shape, and may not in one of fewer rows.
        if matches!(&step.work, Work::Product(product) if product.store == Store::Accumulate || step.inputs.len() > 2)
        {
            return None;
        }
        let (space, axis) = (step.space()?, self.axis_in(schedule, step)?);
        let mut chain = Self { rows: space[axis], ..self.clone() };
        let mut row_bytes = 0_usize;
        for (position, view) in step.views().enumerate() {
            let rows = row_length(view, axis).map(|bytes| (view.buffer, bytes));
            let fresh = Use { rows, is_written: false, mentions: 0, last_step: number };
            let known = chain.uses.entry(schedule.root(view.buffer)).or_insert(fresh);
            let (stride, bytes) = (view.byte_stride(axis).unsigned_abs(), view.stored_bytes());
            let is_large = bytes / SMALLEST_SHARED >= self.block_bytes;
            chain.is_worthwhile |= known.last_step != number && stride != 0 && is_large;
            *known = Use {
                rows: known.rows.filter(|_| known.rows == rows),
                is_written: known.is_written || position >= step.inputs.len(),
                mentions: known.mentions + 1,
                last_step: number,
            };
            if known.is_written && known.mentions > 1 && known.rows.is_none() {
                return None;
            }
            if let Some(rows_in_run) = SHORTEST_RUN.checked_div(stride) {
                row_bytes = row_bytes.saturating_add(bytes / chain.rows);
                if is_large {
                    chain.fewest_rows = chain.fewest_rows.max(rows_in_run);
                }
            } else if position >= step.inputs.len() {
                let read =
                    step.inputs.iter().map(BufferView::stored_bytes).max().unwrap_or(0).max(1);
                chain.fewest_rows = chain
                    .fewest_rows
                    .max(bytes.saturating_mul(PARTIAL_RESULTS * chain.rows) / read);
            } else if matches!(step.work, Work::Product(_)) {
                if bytes > self.block_bytes.saturating_mul(LARGEST_REPACKED) {
                    return None;
                }
                chain.fewest_rows = chain.fewest_rows.max(ROWS_PER_PACKING);
            } else if bytes > self.block_bytes {
                // Each block reads all of this again.
                chain.fewest_rows = chain.fewest_rows.max(8);
            }
        }
        chain.row_bytes = chain.row_bytes.max(row_bytes);
        chain.work = chain.work.saturating_add(step.visits());
        chain.steps.push((number, axis));
        chain.block_rows().map(|_| chain)
    }

    /// The axis that goes along the rows of what the chain wrote, or else the slowest that is not reduced.
    fn axis_in(&self, schedule: &Schedule, step: &Step) -> Option<usize> {
        let space = step.space()?;
        let is_kept =
            |&axis: &usize| step.outputs.iter().all(|output| output.byte_stride(axis) != 0);
        // What is written with rows, or else the largest that is read with them, ties the step to the chain.
        let known = step
            .views()
            .filter_map(|view| Some((view, self.uses.get(&schedule.root(view.buffer))?)));
        let has_rows = |(view, known): &(&BufferView, &Use)| {
            known.is_written
                || known.rows.is_some()
                    && view.stored_bytes() >= self.block_bytes
                    && can_be_split(schedule, step)
        };
        let axis = match known
            .filter(has_rows)
            .max_by_key(|(view, known)| (known.is_written, view.stored_bytes()))
        {
            Some((view, known)) => (0..space.len()).find(|axis| {
                Some(view.byte_stride(*axis)) == known.rows.map(|(_, bytes)| bytes as isize)
                    && (is_kept(axis) || can_be_split(schedule, step))
            })?,
            None => {
                let is_product = matches!(step.work, Work::Product(_));
                let skipped = if is_product { step.inputs.len() } else { 0 };
                let largest = step.views().skip(skipped).max_by_key(|view| view.stored_bytes())?;
                (0..space.len())
                    .filter(is_kept)
                    .max_by_key(|&axis| largest.byte_stride(axis).unsigned_abs())?
            }
        };
        (self.steps.is_empty() || space[axis] == self.rows).then_some(axis)
    }

    /// How many rows a block has, if there are several blocks and they suit the cache. A single row may
    /// be larger, since it can be cut along another axis.
    fn block_rows(&self) -> Option<usize> {
        let for_threads =
            (self.rows / ENOUGH_BLOCKS).max(LEAST_WORK / (self.work / self.rows.max(1)).max(1));
        let wanted = (self.block_bytes / self.row_bytes.max(1))
            .min(for_threads)
            .max(self.fewest_rows)
            .max(1);
        let mut candidates = (wanted.div_ceil(2).max(self.fewest_rows)..=wanted).rev().take(64);
        let rows = candidates.find(|&rows| self.rows.is_multiple_of(rows)).unwrap_or(wanted);
        let fits = rows.saturating_mul(self.row_bytes) / LARGEST_BLOCK <= self.block_bytes;
        (rows < self.rows && (rows == 1 || fits)).then_some(rows)
    }
}

/// Whether a step has reductions, and each gives the same when it is applied to parts and then to their results.
fn can_be_split(schedule: &Schedule, step: &Step) -> bool {
    let Work::Fused(formula) = &step.work else { return false };
    let mut reductions = formula
        .outputs()
        .iter()
        .filter_map(|output| Some((output.reduction?, output.dtype)))
        .peekable();
    // The step that joins the parts has views that the blocks around this one would not know of.
    reductions.peek().is_some()
        && step.outputs.iter().all(|output| schedule.is_scratch(output.buffer))
        && reductions.all(|(op, dtype)| {
            let is_rounded = dtype.kind() == Kind::Float && dtype.size() < 4;
            !op.is_statistic() && op != ReduceOp::Product && !is_rounded
        })
}

/// The stride of `axis` in bytes, if the other axes either keep within that or step over all rows.
pub(crate) fn row_length(view: &BufferView, axis: usize) -> Option<usize> {
    let row = Some(view.byte_stride(axis)).filter(|&stride| stride > 0)?;
    let period = row.checked_mul(view.shape()[axis] as isize)?;
    let mut low = view.byte_offset() as isize % period;
    let mut high = low + view.dtype.size() as isize;
    let is_within_row = |&other: &usize| other != axis && view.byte_stride(other) % period != 0;
    for other in (0..view.rank()).filter(is_within_row) {
        let reach = view.byte_stride(other) * (view.shape()[other] as isize - 1);
        *(if reach < 0 { &mut low } else { &mut high }) += reach;
    }
    (low >= 0 && high <= row).then_some(row as usize)
}
