//! When each buffer must keep its contents.

use crate::{BufferId, Control, Schedule, Work};

/// The first and the last step of a buffer's life, and how many views name it.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Lifetime {
    pub first: usize,
    pub last: usize,
    pub mentions: usize,
}

/// The start or the end of a scratch buffer's life. At one step, starts come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Event {
    Start,
    End,
}

impl Schedule {
    /// Indexed by buffer; a row counts as its root. What a loop uses but does not make lives to the loop's end, and
    /// what a step of a group uses lives throughout the group.
    pub fn lifetimes(&self) -> Vec<Lifetime> {
        let (ends, mut open) = (self.ends(), Vec::new());
        let mut lifetimes = vec![Lifetime::default(); self.buffers.len()];
        for (number, step) in self.steps.iter().enumerate() {
            open.retain(|&start: &usize| ends[start] >= number);
            let (first, last) = self
                .group_of(number)
                .map_or((number, number), |group| (group.start, group.end - 1));
            for view in step.views() {
                let life = &mut lifetimes[self.root(view.buffer).0];
                if life.mentions == 0 {
                    life.first = first;
                }
                let entered_later = open.iter().find(|&&start| start > life.first);
                life.last = life.last.max(entered_later.map_or(last, |&start| ends[start]));
                life.mentions += 1;
            }
            open.extend(matches!(step.work, Work::Control(Control::Loop { .. })).then_some(number));
        }
        lifetimes
    }

    /// For each step that starts a loop or a branch, the number of the step that ends it.
    pub fn ends(&self) -> Vec<usize> {
        use Control::{Else, EndIf, EndLoop, If, Loop};
        let (mut ends, mut open) = (vec![0; self.steps.len()], Vec::new());
        for (number, step) in self.steps.iter().enumerate() {
            if matches!(step.work, Work::Control(EndLoop { .. } | Else | EndIf)) {
                open.pop().into_iter().for_each(|start: usize| ends[start] = number);
            }
            let opens = matches!(step.work, Work::Control(Loop { .. } | If | Else));
            open.extend(opens.then_some(number));
        }
        ends
    }

    /// The start and the end of every scratch buffer that a step uses, in the order of the steps. Buffers that
    /// exchange their memory share one lifetime.
    pub(crate) fn scratch_events(&self) -> Vec<(usize, Event, BufferId)> {
        if !self.buffers.iter().any(|buffer| matches!(buffer.role, crate::Role::Scratch(_))) {
            return Vec::new();
        }
        let mut lifetimes = self.lifetimes();
        let mut leaders = Vec::from_iter(0..lifetimes.len());
        let leader = |leaders: &mut [usize], mut buffer: usize| {
            while leaders[buffer] != buffer {
                leaders[buffer] = leaders[leaders[buffer]];
                buffer = leaders[buffer];
            }
            buffer
        };
        for pair in self.swaps() {
            let [a, b] = pair.map(|buffer| leader(&mut leaders, buffer.0));
            leaders[b] = a;
            lifetimes[a].first = lifetimes[a].first.min(lifetimes[b].first);
            lifetimes[a].last = lifetimes[a].last.max(lifetimes[b].last);
        }
        let mut events = Vec::new();
        for buffer in (0..lifetimes.len()).map(BufferId) {
            if lifetimes[buffer.0].mentions > 0 && self.is_scratch(buffer) {
                let Lifetime { first, last, .. } = lifetimes[leader(&mut leaders, buffer.0)];
                events.extend([(first, Event::Start, buffer), (last, Event::End, buffer)]);
            }
        }
        events.sort_unstable();
        events
    }

    /// Each pair of buffers that exchange their memory at the end of a loop's turn.
    pub(crate) fn swaps(&self) -> impl Iterator<Item = [BufferId; 2]> {
        let pairs = self.steps.iter().flat_map(|step| match &step.work {
            Work::Control(Control::EndLoop { swaps }) => &swaps[..],
            _ => &[],
        });
        pairs.copied()
    }

    /// For each buffer, whether a loop exchanges its memory with another's.
    pub fn swapped(&self) -> Vec<bool> {
        let mut is_swapped = vec![false; self.buffers.len()];
        self.swaps().flatten().for_each(|buffer| is_swapped[buffer.0] = true);
        is_swapped
    }
}
