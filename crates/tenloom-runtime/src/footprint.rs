//! Estimating the memory that a linked schedule keeps alive, for the caches to bound themselves by.
//!
//! The schedule's own parts are counted. A device's code grows with them, so it is estimated from them too, with
//! sizes that were measured on the CPU. A test holds the total within a quarter of what an allocator sees.

use tenloom_ops::Op;
use tenloom_schedule::{BufferView, Node, Schedule, Step, Work};

/// What every linked schedule takes, however short.
const SCHEDULE_BYTES: usize = 2400;
/// The code of a fused loop, that for each node of its formula, and that of any other kernel.
const LOOP_BYTES: usize = 1900;
const NODE_BYTES: usize = 180;
const KERNEL_BYTES: usize = 1200;
/// The code for each block of a grouped op.
const BLOCK_BYTES: usize = 700;
/// A small product keeps the offsets of its rows, columns and terms, each in two tensors.
const LONGEST_TABLE: usize = 256;
const TABLE_ENTRY_BYTES: usize = 2 * size_of::<isize>();

pub(crate) fn schedule_bytes(schedule: &Schedule) -> usize {
    // A list that grew by doubling is three quarters full on average.
    let lists = size_of_val(schedule.steps()) + size_of_val(schedule.buffers());
    SCHEDULE_BYTES + lists * 4 / 3 + schedule.steps().iter().map(step_bytes).sum::<usize>()
}

fn step_bytes(step: &Step) -> usize {
    let code = match (&step.work, step.space()) {
        (Work::Fused(formula), _) => {
            LOOP_BYTES + formula.nodes().len() * (size_of::<Node>() + NODE_BYTES)
        }
        (Work::Product(_), Some(space)) if space.iter().all(|&extent| extent <= LONGEST_TABLE) => {
            KERNEL_BYTES + space.iter().sum::<usize>() * TABLE_ENTRY_BYTES
        }
        (Work::Blocks(blocks), _) => {
            // A body has no tables of arguments and results.
            let bodies = blocks.rest.iter().chain([&blocks.whole]);
            bodies.map(|body| schedule_bytes(body) - SCHEDULE_BYTES / 2).sum()
        }
        (Work::Op(op), _) => KERNEL_BYTES + blocks_bytes(op),
        (Work::Control(_), _) => 0,
        _ => KERNEL_BYTES,
    };
    code + step.views().count() * size_of::<BufferView>()
}

fn blocks_bytes(op: &Op) -> usize {
    match op {
        // The code has a table of about the op's size.
        Op::GroupedCopy { group } => 2 * group.bytes(),
        Op::GroupedProduct { group } => group.sizes().len() * BLOCK_BYTES,
        Op::GroupedMatrix { group, .. } => group.shapes().len() * BLOCK_BYTES,
        _ => 0,
    }
}
