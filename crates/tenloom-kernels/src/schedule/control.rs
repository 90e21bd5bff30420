//! Loops, branches and requirements in a schedule.

use std::ops::Range;

use tenloom_tensor::{DType, Layout};

use super::draft::{Control, Role, Step, Work};
use super::gaps::Elements;
use super::place::{BufferId, Place};
use super::scheduler::{Scheduler, expect};
use crate::{Direction, Error, Result};

/// Bounds the recursion of a run.
const MOST_OPEN: usize = 128;

/// How often a loop's body runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Repeat<'a> {
    /// Until an [exit](Scheduler::exit_unless).
    Indefinitely,
    /// Once for each of `count` rows, the first axis of all `sequences`.
    #[allow(missing_docs)]
    Rows { count: usize, sequences: &'a [Place], direction: Direction },
}

#[derive(Debug)]
pub(super) enum Open {
    Loop {
        /// Each carry, as it is around the loop and within it.
        carries: Vec<[Place; 2]>,
        sequences: Vec<Place>,
        /// The buffers that mean something only within the loop. All later ones are its body's.
        own: Range<usize>,
    },
    If,
    Else,
}

impl Scheduler {
    /// Starts a loop whose carries begin as `first`. Gives the carries, and then the current row of each
    /// sequence, which can be written to if the sequence can.
    pub fn open_loop(&mut self, first: &[Place], repeat: Repeat<'_>) -> Result<Vec<Place>> {
        self.check_depth()?;
        let outer = first.iter().map(|first| self.dense_copy(first)).collect::<Result<Vec<_>>>()?;
        let start = self.draft.buffers.len();
        let within = |carry: &Place| {
            let bytes = self.draft.buffers[carry.buffer.0].bytes;
            Place {
                buffer: self.draft.add_buffer(carry.dtype, bytes, Role::Carried(carry.buffer)),
                ..carry.clone()
            }
        };
        let inner: Vec<_> = outer.iter().map(within).collect();

        let (count, sequences, direction) = match repeat {
            Repeat::Indefinitely => (None, &[][..], Direction::Ascending),
            Repeat::Rows { count, sequences, direction } => (Some(count), sequences, direction),
        };
        let (mut places, mut rows) = (inner.clone(), Vec::new());
        for sequence in sequences {
            self.check(sequence)?;
            let Some((&length, shape)) =
                sequence.shape().split_first().filter(|&(&length, _)| Some(length) == count)
            else {
                return Err(Error::Invalid("a sequence must have a row for each turn of its loop"));
            };
            // The body of a loop with no turns is planned for rows that it never reads.
            let layout = if length == 0 {
                Layout::row_major(shape)?
            } else {
                Layout::strided(shape, &sequence.layout.strides()[1..])?
            };
            let (dtype, stride) = (sequence.dtype, sequence.byte_stride(0));
            let buffer =
                self.draft.add_buffer(dtype, layout.byte_span(dtype)?, Role::Row(sequence.buffer));
            let first = sequence.byte_offset() as isize - (layout.offset() * dtype.size()) as isize;
            rows.push(match direction {
                Direction::Ascending => (buffer, first, stride),
                Direction::Descending => {
                    (buffer, first + length.saturating_sub(1) as isize * stride, -stride)
                }
            });
            let row = Place { buffer, dtype, layout };
            if self.gapped.contains_key(&sequence.buffer.0) {
                self.gapped.extend(Elements::of(&row).map(|elements| (buffer.0, elements)));
            }
            places.push(row);
        }
        let work = Work::Control(Control::Loop { count, rows });
        self.add(Step { work, inputs: [&outer, sequences].concat(), outputs: inner.clone() })?;
        let carries = outer.into_iter().zip(inner).map(Into::into).collect();
        self.open.push(Open::Loop {
            carries,
            sequences: sequences.into(),
            own: start..self.draft.buffers.len(),
        });
        Ok(places)
    }

    /// Ends the innermost loop here, with its carries as they are, if a `bool` of rank 0 is false.
    pub fn exit_unless(&mut self, condition: &Place) -> Result<()> {
        expect(condition, DType::Bool, &[])?;
        let Some(Open::Loop { carries, .. }) = self.open.last() else {
            return Err(Error::Invalid("an exit must be in a loop's own body"));
        };
        let alive = [condition].into_iter().chain(carries.iter().map(|[_, inner]| inner));
        self.add(Step::control(Control::ExitUnless, alive.cloned().collect()))
    }

    /// Ends a loop's body with the carries' `next` values, and gives the last ones.
    pub fn close_loop(&mut self, next: &[Place]) -> Result<Vec<Place>> {
        let Some(Open::Loop { carries, sequences, own }) = self.open.last().filter(
            |open| matches!(open, Open::Loop { carries, .. } if carries.len() == next.len()),
        ) else {
            return Err(Error::Invalid("a loop must be open, and get a value for each carry"));
        };
        let (carries, mut alive, own) = (carries.clone(), sequences.clone(), own.clone());
        let (mut swaps, mut taken) = (Vec::new(), std::collections::BTreeSet::<BufferId>::new());
        for ([outer, inner], next) in carries.iter().zip(next) {
            expect(next, outer.dtype, outer.shape())?;
            self.check(next)?;
            alive.push(outer.clone());
            if next == inner {
                alive.push(inner.clone());
                continue;
            }
            let is_own =
                next.buffer.0 >= own.end && self.draft.is_whole(next) && next.layout.is_row_major();
            let next = if is_own && taken.insert(next.buffer) {
                next.clone()
            } else {
                self.dense_copy(next)?
            };
            swaps.push([outer.buffer, next.buffer]);
            alive.push(next);
        }
        self.add(Step::control(Control::EndLoop { swaps }, alive))?;
        self.open.pop();
        self.is_gone.resize(self.draft.buffers.len(), false);
        self.is_gone[own.start..].fill(true);
        Ok(carries.into_iter().map(|[outer, _]| outer).collect())
    }

    /// Starts the steps that run only if a `bool` of rank 0 is true.
    pub fn open_branch(&mut self, condition: &Place) -> Result<()> {
        expect(condition, DType::Bool, &[])?;
        self.check_depth()?;
        self.add(Step::control(Control::If, vec![condition.clone()]))?;
        self.open.push(Open::If);
        Ok(())
    }

    /// Starts the steps that run only if it is false.
    pub fn otherwise(&mut self) -> Result<()> {
        self.open
            .pop_if(|open| matches!(open, Open::If))
            .ok_or(Error::Invalid("no branch is open"))?;
        self.open.push(Open::Else);
        self.add(Step::control(Control::Else, Vec::new()))
    }

    /// Ends the steps after [`Self::otherwise`].
    pub fn close_branch(&mut self) -> Result<()> {
        self.open
            .pop_if(|open| matches!(open, Open::Else))
            .ok_or(Error::Invalid("no second branch is open"))?;
        self.add(Step::control(Control::EndIf, Vec::new()))
    }

    /// Fails the run with [`Error::Requirement`] if a `bool` is false. All places have rank 0.
    pub fn require(&mut self, number: usize, condition: &Place, shown: &[Place]) -> Result<()> {
        expect(condition, DType::Bool, &[])?;
        shown.iter().try_for_each(|value| expect(value, value.dtype, &[]))?;
        self.add(Step::control(
            Control::Require(number),
            [condition].into_iter().chain(shown).cloned().collect(),
        ))
    }

    /// A row-major copy.
    pub fn dense_copy(&mut self, from: &Place) -> Result<Place> {
        let copy = self.scratch(from.dtype, from.shape())?;
        self.copy(from, &copy).map(|()| copy)
    }

    fn check_depth(&self) -> Result<()> {
        if self.open.len() < MOST_OPEN {
            Ok(())
        } else {
            Err(Error::Invalid("loops and branches nest too deeply"))
        }
    }
}
