//! Bringing independent steps together, so that they can run at the same time.
//!
//! This serves steps that are each too small for all threads, such as the products in two branches of a contraction
//! tree, or two factorisations.

use std::collections::{BTreeSet, VecDeque};

use crate::{BufferId, BufferView, Schedule, Step, Target, Work};

/// Both count visits of an element. A smaller step joins no group, and a smaller group is not worth waking a thread for.
const SMALLEST_MEMBER: usize = 1 << 12;
const SMALLEST_GROUP: usize = 1 << 17;
/// The results of a group are all alive at once, so their bytes are limited: those of one step, and of all.
const LARGEST_RESULT: usize = 1 << 20;
const LARGEST_RESULTS: usize = 4 << 20;
const MOST_MEMBERS: usize = 16;
/// A step moves forward past so many others at most.
const FARTHEST_MOVE: usize = 48;

/// The underlying buffers that some steps read and write.
#[derive(Default)]
pub(crate) struct Accesses {
    read: BTreeSet<BufferId>,
    written: BTreeSet<BufferId>,
}

impl Accesses {
    pub(crate) fn add(&mut self, schedule: &Schedule, step: &Step) {
        self.read.extend(step.inputs.iter().map(|view| schedule.root(view.buffer)));
        self.written.extend(step.outputs.iter().map(|view| schedule.root(view.buffer)));
    }

    /// Whether it makes no difference if `step` runs before, after or beside the steps so far.
    pub(crate) fn are_apart_from(&self, schedule: &Schedule, step: &Step) -> bool {
        let root = |view: &BufferView| schedule.root(view.buffer);
        step.views().all(|view| !self.written.contains(&root(view)))
            && step.outputs.iter().all(|view| !self.read.contains(&root(view)))
    }
}

impl Schedule {
    /// This comes after every pass that adds, drops or moves a step.
    pub(super) fn group_independent_steps(&mut self, target: &dyn Target) {
        if !target.overlaps_steps()
            || self.steps.iter().map(member_work).fold(0, usize::saturating_add) < SMALLEST_GROUP
        {
            return;
        }
        let mut waiting = VecDeque::from(std::mem::take(&mut self.steps));
        while !waiting.is_empty() {
            let (preparing, members) = self.next_group(&waiting).unwrap_or((vec![0], Vec::new()));
            let mut taken = [&preparing[..], &members].concat();
            self.steps.extend(taken.iter().map(|&position| waiting[position].clone()));
            self.groups.extend(
                (!members.is_empty()).then(|| self.steps.len() - members.len()..self.steps.len()),
            );
            taken.sort_unstable();
            taken.into_iter().rev().for_each(|position| drop(waiting.remove(position)));
        }
    }

    /// The positions of the first step and those that can run beside it, after the positions of the small steps that
    /// must move forward with them. `None` if the group would not pay.
    fn next_group(&self, waiting: &VecDeque<Step>) -> Option<(Vec<usize>, Vec<usize>)> {
        Some(member_work(&waiting[0])).filter(|&work| work >= SMALLEST_MEMBER)?;
        let (mut preparing, mut members, mut passed) =
            (Vec::new(), Vec::new(), Accesses::default());
        let (mut total, mut largest, mut bytes) = (0_usize, 0, 0);
        let is_work = |step: &&Step| !matches!(step.work, Work::Control(_));
        for (position, step) in waiting.iter().take(FARTHEST_MOVE).take_while(is_work).enumerate() {
            let (work, is_free) = (member_work(step), passed.are_apart_from(self, step));
            if is_free && (1..SMALLEST_MEMBER).contains(&work) {
                preparing.push(position);
                continue;
            }
            passed.add(self, step);
            if is_free
                && work > 0
                && bytes + result_bytes(step) <= LARGEST_RESULTS
                && members.len() < MOST_MEMBERS
            {
                members.push(position);
                (total, largest, bytes) =
                    (total.saturating_add(work), largest.max(work), bytes + result_bytes(step));
            }
        }
        let pays = total >= SMALLEST_GROUP && total - largest >= largest / 4;
        pays.then_some((preparing, members))
    }
}

fn result_bytes(step: &Step) -> usize {
    step.outputs.iter().map(BufferView::stored_bytes).fold(0, usize::saturating_add)
}

/// 0 for a step that stays where it is.
fn member_work(step: &Step) -> usize {
    if result_bytes(step) <= LARGEST_RESULT { step.visits() } else { 0 }
}
