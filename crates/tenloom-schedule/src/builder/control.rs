//! Adding loops, branches and checks.

use std::collections::BTreeSet;

use tenloom_ops::Direction;

use super::Builder;
use crate::error::ensure;
use crate::verify::{DEEPEST_NESTING, expect};
use crate::{BufferView, Control, Error, Result, Role, Step, Work};

/// How often a loop's body runs.
#[derive(Clone, Copy, Debug)]
pub enum Repeat<'a> {
    /// Until an [exit](Builder::exit_unless).
    Indefinitely,
    /// Once for each of `count` rows, the first axis of all `sequences`. With sequences, there is at least one row.
    #[allow(missing_docs)]
    Rows { count: usize, sequences: &'a [BufferView], direction: Direction },
}

pub(super) enum Open {
    Loop(OpenLoop),
    If,
    Else,
}

pub(super) struct OpenLoop {
    /// Each carry, as it is around the loop and within it.
    carries: Vec<[BufferView; 2]>,
    sequences: Vec<BufferView>,
    /// The first buffer that means something only within the loop, and the first that its body made.
    first_own: usize,
    first_of_body: usize,
}

impl Builder<'_> {
    /// Starts a loop whose carries begin as `first`. Gives the carries, and then the current row of each
    /// sequence, which can be written to if the sequence is a scratch buffer.
    pub fn open_loop(
        &mut self,
        first: &[BufferView],
        repeat: Repeat<'_>,
    ) -> Result<Vec<BufferView>> {
        let (count, sequences, direction) = match repeat {
            Repeat::Indefinitely => (None, &[][..], Direction::Ascending),
            Repeat::Rows { count, sequences, direction } => (Some(count), sequences, direction),
        };
        let outer = first.iter().map(|first| self.dense_copy(first)).collect::<Result<Vec<_>>>()?;
        let sequences =
            sequences.iter().map(|it| self.in_memory(it)).collect::<Result<Vec<_>>>()?;
        let (schedule, mut views) = (&mut self.schedule, Vec::new());
        let first_own = schedule.buffers.len();
        for BufferView { buffer, dtype, layout } in &outer {
            views.push(schedule.add_view(*dtype, layout.clone(), Role::Carried(*buffer))?);
        }
        for sequence in &sequences {
            let role = Role::Row(sequence.buffer);
            views.push(schedule.add_view(sequence.dtype, sequence.row_layout()?, role)?);
        }
        let (inner, rows) = views.split_at(outer.len());
        let rows = rows.iter().map(|row| row.buffer).collect();
        let work = Work::Control(Control::Loop { count, direction, rows });
        self.push(Step { work, inputs: [&outer[..], &sequences].concat(), outputs: inner.into() })?;
        let carries = outer.into_iter().zip(inner.iter().cloned()).map(Into::into).collect();
        let first_of_body = self.schedule.buffers.len();
        self.push_open(Open::Loop(OpenLoop { carries, sequences, first_own, first_of_body }))?;
        Ok(views)
    }

    /// Ends the innermost loop here, with its carries as they are, if a `bool` of rank 0 is false.
    pub fn exit_unless(&mut self, condition: &BufferView) -> Result<()> {
        let Some(Open::Loop(OpenLoop { carries, .. })) = self.open.last() else {
            return Err(Error::Invalid("an exit must be in a loop's own body"));
        };
        let alive = [condition].into_iter().chain(carries.iter().map(|[_, inner]| inner));
        self.push(Step::control(Control::ExitUnless, alive.cloned().collect()))
    }

    /// Ends a loop's body with the carries' `next` values, and gives the last ones.
    pub fn close_loop(&mut self, next: &[BufferView]) -> Result<Vec<BufferView>> {
        let fits =
            |open: &mut Open| matches!(open, Open::Loop(it) if it.carries.len() == next.len());
        let Some(Open::Loop(OpenLoop { carries, sequences: mut alive, first_own, first_of_body })) =
            self.open.pop_if(fits)
        else {
            return Err(Error::Invalid("a loop must be open, and get a value for each carry"));
        };
        let (mut swaps, mut taken) = (Vec::new(), BTreeSet::new());
        for ([outer, inner], next) in carries.iter().zip(next) {
            expect(next, outer.dtype, outer.shape())?;
            self.verify_view(next)?;
            alive.push(outer.clone());
            if next == inner {
                alive.push(inner.clone());
                continue;
            }
            let can_become_the_carry = next.buffer.0 >= first_of_body
                && self.schedule.is_whole(next)
                && next.layout.is_row_major()
                && taken.insert(next.buffer);
            let next = if can_become_the_carry { next.clone() } else { self.dense_copy(next)? };
            swaps.push([outer.buffer, next.buffer]);
            alive.push(next);
        }
        self.push(Step::control(Control::EndLoop { swaps }, alive))?;
        self.is_out_of_scope.resize(self.schedule.buffers.len(), false);
        self.is_out_of_scope[first_own..].fill(true);
        Ok(carries.into_iter().map(|[outer, _]| outer).collect())
    }

    /// Starts the steps that run only if a `bool` of rank 0 is true.
    pub fn open_branch(&mut self, condition: &BufferView) -> Result<()> {
        self.push(Step::control(Control::If, vec![condition.clone()]))?;
        self.push_open(Open::If)
    }

    /// Starts the steps that run only if it is false.
    pub fn otherwise(&mut self) -> Result<()> {
        ensure(self.open.pop_if(|it| matches!(it, Open::If)).is_some(), "no branch is open")?;
        self.push(Step::control(Control::Else, Vec::new()))?;
        self.push_open(Open::Else)
    }

    /// Ends the steps after [`Self::otherwise`].
    pub fn close_branch(&mut self) -> Result<()> {
        let was_open = self.open.pop_if(|it| matches!(it, Open::Else)).is_some();
        ensure(was_open, "no second branch is open")?;
        self.push(Step::control(Control::EndIf, Vec::new()))
    }

    /// Fails the run with [`Error::CheckFailed`] if a `bool` is false. All views have rank 0.
    pub fn check(
        &mut self,
        number: usize,
        condition: &BufferView,
        shown: &[BufferView],
    ) -> Result<()> {
        let inputs = [condition].into_iter().chain(shown).cloned().collect();
        self.push(Step::control(Control::Check(number), inputs))
    }

    fn push_open(&mut self, open: Open) -> Result<()> {
        self.open.push(open);
        ensure(self.open.len() <= DEEPEST_NESTING, "loops and branches nest too deeply")
    }
}
