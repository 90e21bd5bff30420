//! What the slices of a value say about how to compute it.

use rustc_hash::{FxHashMap, FxHashSet};
use tenloom_ops::Op;
use tenloom_program::{Instruction, Program, Sizes, Value};
use tenloom_schedule::Axes;

use super::linalg::leading_op;
use super::table::ValueTable;
use super::values::{Facts, element_count, is_update, is_view, maker};
use crate::Result;
use crate::staged::Segment;

/// The results of the slices that are read after their source is updated, and have half of it at most.
///
/// They are better copied than viewed. An update works in place only if nothing reads the old array after it, so a view
/// that outlasts it would have the whole array copied, and keep that copy alive for the sake of a few elements.
pub(super) fn outlasting_slices(
    program: &Program,
    instructions: &[usize],
    outputs: &[Value],
    facts: &ValueTable<Facts>,
) -> FxHashSet<Value> {
    let numbered = || instructions.iter().map(|&number| (number, &program.instructions()[number]));
    let mut copied = FxHashSet::default();
    if numbered().all(|(_, instruction)| targets(instruction).next().is_none()) {
        return copied;
    }
    let source = |value| facts.get(value).map_or(value, |facts| facts.source);
    let len = |value| facts.get(value).map_or(0, |facts| element_count(&facts.shape));
    // The numbers of the last instruction that reads each value or a view of it, and of its next update.
    let mut last_read = FxHashMap::from_iter(outputs.iter().map(|&output| (output, usize::MAX)));
    let mut next_update = FxHashMap::default();
    for (number, instruction) in numbered().rev() {
        let mut read_until = number;
        if let Some(view) = instruction.results().next().filter(|_| is_view(instruction.op())) {
            let last = last_read.get(&view).copied().unwrap_or(number);
            if matches!(instruction.op(), Op::Slice { .. })
                && next_update.get(&source(view)).is_some_and(|&update| update < last)
                && (1..=len(source(view)) / 2).contains(&len(view))
            {
                copied.insert(view);
            } else {
                read_until = last;
            }
        }
        for value in instruction.uses() {
            let last = last_read.entry(value).or_default();
            *last = read_until.max(*last);
        }
        next_update.extend(targets(instruction).map(|target| (source(target), number)));
    }
    copied
}

/// The values that an instruction may update in place.
fn targets(instruction: &Instruction) -> impl Iterator<Item = Value> {
    instruction.uses().take(match instruction.op() {
        op if is_update(op) => 1,
        Op::Cond => usize::MAX,
        _ => 0,
    })
}

/// For each result of a sort or a decomposition that is read, one past the last position that is along each axis.
pub(super) fn ends_of_sorted_reads(
    program: &Program,
    segment: &Segment,
    facts: &ValueTable<Facts>,
    sizes: &Sizes,
) -> Result<FxHashMap<Value, Axes>> {
    let is_sort =
        |op: &Op| matches!(op, Op::Sort { .. } | Op::Argsort { .. }) || leading_op(op).is_some();
    let (instructions, mut all) = (
        segment.instructions.iter().map(|&number| &program.instructions()[number]),
        FxHashMap::default(),
    );
    if !instructions.clone().any(|instruction| is_sort(instruction.op())) {
        return Ok(all);
    }
    let reads = instructions
        .flat_map(|instruction| instruction.uses().map(|value| (value, Some(instruction.op()))));
    for (value, reader) in reads.chain(segment.outputs.iter().map(|&output| (output, None))) {
        let Some(facts) =
            facts.get(value).filter(|_| maker(program, value).is_some_and(|it| is_sort(it.op())))
        else {
            continue;
        };
        let ends = all.entry(value).or_insert_with(|| Axes::from_elem(0, facts.shape.len()));
        for (axis, (end, &extent)) in ends.iter_mut().zip(&facts.shape).enumerate() {
            *end = match reader {
                Some(Op::Slice { starts, sizes: counts, steps }) => {
                    let last = sizes.extent(&counts[axis])?.saturating_sub(1) * steps[axis];
                    extent.min(sizes.extent(&starts[axis])? + last + 1).max(*end)
                }
                _ => extent,
            };
        }
    }
    Ok(all)
}
