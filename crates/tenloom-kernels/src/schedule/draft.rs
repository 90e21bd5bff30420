//! A schedule while it is built and improved.

use std::sync::Arc;

use tenloom_tensor::{DType, Scalar, Tensor};

use super::blocks::Blocks;
use super::place::{BufferId, Place};
use super::routine::Routine;
use crate::plan::BoundPlan;
use crate::{Formula, Result, Transform};

#[derive(Clone, Debug)]
pub(super) struct Buffer {
    pub dtype: DType,
    pub bytes: usize,
    pub role: Role,
}

#[derive(Clone, Debug)]
pub(super) enum Role {
    /// Memory that a run is given, with this number.
    Outside(usize),
    Literal(Tensor),
    Scratch,
    /// A loop's carry as its body sees it. It becomes the carry itself, once copies are elided.
    Carried(BufferId),
    /// That buffer, shifted to the current row of a loop.
    Row(BufferId),
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub work: Work,
    pub inputs: Vec<Place>,
    pub outputs: Vec<Place>,
}

/// The places of the first three kinds all have one shape, and an output that is folded or summed has
/// no stride along the axes that it lacks.
#[derive(Clone, Debug)]
pub(super) enum Work {
    /// With the outputs that overwrite an input.
    Formula(Arc<Formula>, Vec<usize>),
    Copy,
    /// With what is done to each factor's elements.
    Product([(Transform, Option<Scalar>); 2]),
    Plan(&'static str, Arc<dyn BoundPlan>),
    Blocks(Arc<Blocks>),
    Control(Control),
}

/// The places of these steps are not all read or written. They are listed to keep them alive.
#[derive(Clone, Debug)]
pub(super) enum Control {
    /// For each row buffer: the offset in bytes of the first row, and the step to the next.
    Loop {
        count: Option<usize>,
        rows: Vec<(BufferId, isize, isize)>,
    },
    ExitUnless,
    /// Each carry changes places with the buffer of its next value.
    EndLoop {
        swaps: Vec<[BufferId; 2]>,
    },
    If,
    Else,
    EndIf,
    Require(usize),
    Return,
}

impl Step {
    pub(super) fn control(control: Control, inputs: Vec<Place>) -> Self {
        Self { work: Work::Control(control), inputs, outputs: Vec::new() }
    }

    pub(super) fn places(&self) -> impl Iterator<Item = &Place> + Clone {
        self.inputs.iter().chain(&self.outputs)
    }

    pub(super) fn places_mut(&mut self) -> impl Iterator<Item = &mut Place> {
        self.inputs.iter_mut().chain(&mut self.outputs)
    }

    /// The one shape of all places, if the work is of such a kind.
    pub(super) fn space(&self) -> Option<&[usize]> {
        matches!(self.work, Work::Formula(..) | Work::Copy | Work::Product(_))
            .then(|| self.outputs[0].shape())
    }
}

#[derive(Debug, Default)]
pub(super) struct Draft {
    pub buffers: Vec<Buffer>,
    pub steps: Vec<Step>,
}

/// The steps during which a buffer must keep its contents, and how many places name it.
#[derive(Clone, Copy, Default)]
pub(super) struct Life {
    pub first: usize,
    pub last: usize,
    pub mentions: usize,
}

impl Draft {
    /// The last step must be the return.
    pub(super) fn finish(mut self) -> Result<Routine> {
        if self.steps.len() > 2 {
            self.write_to_destinations()?;
            self.elide_round_trips();
            self.elide_copies();
            // A branch with several updates of one array has only now become a single round trip.
            if self.steps.iter().any(|step| matches!(step.work, Work::Control(Control::If))) {
                self.elide_round_trips();
            }
            self.settle_carries()?;
            self.run_in_blocks()?;
            self.overwrite_dead_inputs();
        }
        Routine::new(self)
    }

    pub(super) fn add_buffer(&mut self, dtype: DType, bytes: usize, role: Role) -> BufferId {
        self.buffers.push(Buffer { dtype, bytes, role });
        BufferId(self.buffers.len() - 1)
    }

    /// The buffer whose memory this one is a part of.
    pub(super) fn root(&self, mut buffer: BufferId) -> BufferId {
        while let Role::Row(whole) = self.buffers[buffer.0].role {
            buffer = whole;
        }
        buffer
    }

    pub(super) fn is_scratch(&self, buffer: BufferId) -> bool {
        matches!(self.buffers[buffer.0].role, Role::Scratch | Role::Carried(_))
    }

    /// Whether an output that does not overlap itself is all of its buffer.
    pub(super) fn is_whole(&self, place: &Place) -> bool {
        let buffer = &self.buffers[place.buffer.0];
        self.is_scratch(place.buffer)
            && place.dtype == buffer.dtype
            && place.stored_bytes() == buffer.bytes
            && place.layout.span() * place.dtype.size() == buffer.bytes
    }

    /// For each root. What a loop uses but does not make lives to the loop's end.
    pub(super) fn lives(&self) -> Vec<Life> {
        let (mut ends, mut open) = (vec![0; self.steps.len()], Vec::new());
        for (number, step) in self.steps.iter().enumerate() {
            match step.work {
                Work::Control(Control::Loop { .. }) => open.push(number),
                Work::Control(Control::EndLoop { .. }) => {
                    open.pop().into_iter().for_each(|start| ends[start] = number)
                }
                _ => {}
            }
        }
        let mut lives = vec![Life::default(); self.buffers.len()];
        for (number, step) in self.steps.iter().enumerate() {
            open.retain(|&start| ends[start] >= number);
            for place in step.places() {
                let life = &mut lives[self.root(place.buffer).0];
                if life.mentions == 0 {
                    life.first = number;
                }
                let entered_later = open.iter().find(|&&start| start > life.first);
                life.last = life.last.max(entered_later.map_or(number, |&start| ends[start]));
                life.mentions += 1;
            }
            open.extend((ends[number] > 0).then_some(number));
        }
        lives
    }

    /// Replaces every name of a buffer.
    pub(super) fn rename(&mut self, name: impl Fn(BufferId) -> BufferId) {
        for step in &mut self.steps {
            step.places_mut().for_each(|place| place.buffer = name(place.buffer));
            if let Work::Control(Control::EndLoop { swaps }) = &mut step.work {
                swaps.as_flattened_mut().iter_mut().for_each(|buffer| *buffer = name(*buffer));
                swaps.retain(|[carry, next]| carry != next);
            }
        }
        for buffer in &mut self.buffers {
            if let Role::Row(whole) | Role::Carried(whole) = &mut buffer.role {
                *whole = name(*whole);
            }
        }
    }

    /// Each pair of buffers that change places.
    pub(super) fn swaps(&self) -> impl Iterator<Item = [BufferId; 2]> {
        self.steps
            .iter()
            .flat_map(|step| match &step.work {
                Work::Control(Control::EndLoop { swaps }) => &swaps[..],
                _ => &[],
            })
            .copied()
    }

    pub(super) fn swapped(&self) -> Vec<bool> {
        let mut is_swapped = vec![false; self.buffers.len()];
        self.swaps().flatten().for_each(|buffer| is_swapped[buffer.0] = true);
        is_swapped
    }
}
