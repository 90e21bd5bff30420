//! A schedule under construction: its buffers, and the checks on each step.

use std::collections::BTreeMap;

use smallvec::{SmallVec, smallvec};
use tenloom_tensor::{Buffer, DType, Layout, Scalar, Tensor};

use super::Schedule;
use super::control::Open;
use super::draft::{Control, Draft, Role, Step, Work};
use super::gaps::Elements;
use super::place::{BufferId, Place, is_piece_of};
use crate::{Descriptor, Error, Result};

pub(super) const PLAN: &str = "schedule";

/// A [`Schedule`] under construction.
///
/// Steps run in the order in which they are added, or in one that has the same effect. A step's outputs
/// must be in buffers that the scheduler made, each in one that the step does not otherwise touch.
/// A place means something only to the scheduler that gave it.
#[derive(Debug)]
pub struct Scheduler {
    arguments: Vec<Descriptor>,
    pub(super) draft: Draft,
    /// The loops and branches that have not ended.
    pub(super) open: Vec<Open>,
    /// Whether each buffer belongs to a loop that has ended.
    pub(super) is_gone: Vec<bool>,
    /// Of each argument that has gaps, and of each row of such a one, by its buffer's number.
    pub(super) gapped: BTreeMap<usize, Elements>,
    reads_gaps: bool,
}

impl Scheduler {
    /// Starts a schedule for such arguments, at any offset, and gives their places.
    pub fn new(mut arguments: Vec<Descriptor>) -> (Self, Vec<Place>) {
        let mut draft = Draft::default();
        let place = |(number, given): (usize, &mut Descriptor)| {
            // Taking the offset away cannot make a valid layout invalid.
            let layout = Layout::strided(given.shape(), given.layout().strides())
                .unwrap_or_else(|_| given.layout().clone());
            let (dtype, bytes) = (given.dtype(), layout.span() * given.dtype().size());
            *given = given.with_layout(layout.clone());
            Place { buffer: draft.add_buffer(dtype, bytes, Role::Outside(number)), dtype, layout }
        };
        let places: Vec<_> = arguments.iter_mut().enumerate().map(place).collect();
        let gapped = places
            .iter()
            .filter_map(|place| Some((place.buffer.0, Elements::of(place)?)))
            .collect();
        (
            Self {
                arguments,
                draft,
                open: Vec::new(),
                is_gone: Vec::new(),
                gapped,
                reads_gaps: false,
            },
            places,
        )
    }

    /// Plans the steps, with these places for results.
    pub fn finish(mut self, results: Vec<Place>) -> Result<Schedule> {
        if !self.open.is_empty() {
            return Err(Error::Invalid("a loop or a branch has not ended"));
        }
        self.add(Step::control(Control::Return, results))?;
        Ok(Schedule {
            arguments: self.arguments,
            routine: self.draft.finish()?,
            reads_gaps: self.reads_gaps,
        })
    }

    /// A new row-major buffer, for later steps to fill.
    pub fn scratch(&mut self, dtype: DType, shape: &[usize]) -> Result<Place> {
        self.buffer(dtype, Layout::row_major(shape)?)
    }

    /// A new dense buffer whose axes vary in this order, fastest first. Any others are slower.
    pub fn scratch_in_order(
        &mut self,
        dtype: DType,
        shape: &[usize],
        order: &[usize],
    ) -> Result<Place> {
        let others = (0..shape.len()).rev().filter(|axis| !order.contains(axis));
        let (mut strides, mut stride): (SmallVec<[isize; 8]>, _) =
            (smallvec![0; shape.len()], 1_isize);
        for axis in order.iter().copied().chain(others) {
            let bad_axes = || Error::Axes { plan: PLAN, axes: order.into(), shape: shape.into() };
            *strides.get_mut(axis).ok_or_else(bad_axes)? = stride;
            stride = stride.saturating_mul(isize::try_from(shape[axis]).unwrap_or(isize::MAX));
        }
        self.buffer(dtype, Layout::new(shape, &strides, 0)?)
    }

    fn buffer(&mut self, dtype: DType, layout: Layout) -> Result<Place> {
        if dtype.alignment() > Buffer::ALIGNMENT {
            return Err(Error::Unsupported { plan: PLAN, dtype });
        }
        Ok(Place {
            buffer: self.draft.add_buffer(dtype, layout.byte_span(dtype)?, Role::Scratch),
            dtype,
            layout,
        })
    }

    /// A constant of rank 0.
    pub fn scalar(&mut self, dtype: DType, value: Scalar) -> Result<Place> {
        Ok(self.literal(Tensor::from_scalar(dtype, value)?))
    }

    /// Zero bytes of rank 0, in any dtype.
    pub fn zero(&mut self, dtype: DType) -> Result<Place> {
        Ok(self.literal(Tensor::zeros(dtype, &[])?))
    }

    fn literal(&mut self, tensor: Tensor) -> Place {
        let (dtype, layout) = (tensor.dtype(), tensor.layout().clone());
        Place {
            buffer: self.draft.add_buffer(dtype, dtype.size(), Role::Literal(tensor)),
            dtype,
            layout,
        }
    }

    /// The value of all of a place's elements, if it is a view of a constant.
    pub fn constant_in(&self, place: &Place) -> Option<Scalar> {
        match &self.draft.buffers.get(place.buffer.0)?.role {
            Role::Literal(tensor) if tensor.dtype() == place.dtype => {
                tensor.view().ok()?.scalar(&[]).ok()
            }
            _ => None,
        }
    }

    /// Copies `from` to a place of its dtype and shape.
    pub fn copy(&mut self, from: &Place, to: &Place) -> Result<()> {
        expect(from, to.dtype, to.shape())?;
        self.check_output(to)?;
        self.add_unless_empty(Step {
            work: Work::Copy,
            inputs: vec![from.clone()],
            outputs: vec![to.clone()],
        })
    }

    pub(super) fn add_unless_empty(&mut self, step: Step) -> Result<()> {
        if step.outputs[0].layout.is_empty() { Ok(()) } else { self.add(step) }
    }

    pub(super) fn add(&mut self, step: Step) -> Result<()> {
        step.places().try_for_each(|place| self.check(place))?;
        self.reads_gaps |= step.places().any(|place| {
            self.gapped.get(&place.buffer.0).is_some_and(|elements| !elements.contain(place))
        });
        self.draft.steps.push(step);
        Ok(())
    }

    pub(super) fn check(&self, place: &Place) -> Result<()> {
        let BufferId(number) = place.buffer;
        let buffer =
            self.draft.buffers.get(number).filter(|_| self.is_gone.get(number) != Some(&true));
        match buffer {
            None => {
                Err(Error::Invalid("a place has no buffer here, or one of a loop that has ended"))
            }
            // A buffer that is returned is aligned only for its own dtype.
            Some(buffer) if !is_piece_of(place.dtype, buffer.dtype) => {
                Err(Error::DType { plan: PLAN, found: place.dtype, needed: buffer.dtype })
            }
            Some(buffer) if place.layout.byte_span(place.dtype)? > buffer.bytes => {
                Err(Error::Invalid("a place reaches beyond its buffer"))
            }
            Some(_) => Ok(()),
        }
    }

    pub(super) fn check_output(&self, place: &Place) -> Result<()> {
        self.check(place)?;
        if !self.draft.is_scratch(self.draft.root(place.buffer)) {
            return Err(Error::Invalid("an argument or a constant cannot be written to"));
        }
        if !place.layout.is_non_overlapping() {
            return Err(
                tenloom_tensor::Error::Overlap { layout: place.layout.clone().into() }.into()
            );
        }
        Ok(())
    }
}

pub(super) fn expect(place: &Place, dtype: DType, shape: &[usize]) -> Result<()> {
    match () {
        () if place.dtype != dtype => {
            Err(Error::DType { plan: PLAN, found: place.dtype, needed: dtype })
        }
        () if place.shape() != shape => {
            Err(Error::Shape { plan: PLAN, found: place.shape().into(), needed: shape.into() })
        }
        () => Ok(()),
    }
}
