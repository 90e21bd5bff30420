//! Adding checked steps to a schedule.

use std::sync::Arc;

use std::collections::BTreeMap;

use smallvec::{SmallVec, smallvec};
use tenloom_tensor::{Buffer, DType, Layout, Scalar, Tensor};

use super::Schedule;
use super::control::Open;
use super::draft::{Control, Draft, Role, Step, Work};
use super::gaps::Elements;
use super::place::{BufferId, Place, is_piece_of};
use crate::cumulative::Cumulative;
use crate::indexing::{Gather, Scatter};
use crate::ordering::{ArgFirst, Argsort};
use crate::pass::{Stream, axis_order};
use crate::plan::BoundPlan;
use crate::window::{Count, Window};
use crate::{Descriptor, Direction, Error, Fold, Formula, IndexedAxis, Result, Transform};

const PLAN: &str = "schedule";
/// An input whose elements are each read this often, in a pass this large, is worth rearranging.
const REUSE_WORTH_PACKING: usize = 16;
const VOLUME_WORTH_PACKING: usize = 1 << 14;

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

/// An input of a contraction, with what is done to its elements as they are read.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Factor {
    pub place: Place,
    pub transform: Transform,
    /// Multiplies each element before the products are formed.
    pub scale: Option<Scalar>,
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

    /// Computes a formula at each index of `shape`, which its inputs have, and gives its outputs.
    ///
    /// The output of a fold lacks the `folded` axes, and for no elements has the fold's identity. Where
    /// `outputs` has no place, one is made in the order that suits the loops.
    pub fn compute(
        &mut self,
        formula: Formula,
        shape: &[usize],
        inputs: &[Place],
        folded: &[usize],
        outputs: &[Option<Place>],
    ) -> Result<Vec<Place>> {
        if let (needed, found) = (formula.inputs.len(), inputs.len())
            && needed != found
        {
            return Err(Error::InputCount { plan: PLAN, needed, found });
        }
        if formula.outputs.is_empty() || formula.outputs.len() != outputs.len() {
            return Err(Error::Invalid(
                "a formula needs an output, and an entry of `outputs` for each",
            ));
        }
        inputs
            .iter()
            .zip(&formula.inputs)
            .try_for_each(|(input, &dtype)| expect(input, dtype, shape))?;
        let all: SmallVec<[_; 8]> = (0..shape.len()).collect();
        let kept: SmallVec<[_; 8]> =
            all.iter().copied().filter(|axis| !folded.contains(axis)).collect();
        if kept.len() + folded.len() != all.len() {
            return Err(Error::Axes { plan: PLAN, axes: folded.into(), shape: shape.into() });
        }
        let axes_of = |fold: Option<Fold>| if fold.is_some() { &kept[..] } else { &all[..] };
        inputs.iter().chain(outputs.iter().flatten()).try_for_each(|place| self.check(place))?;

        let mut streams: SmallVec<[_; 4]> = inputs.iter().map(Place::stream).collect();
        for (given, output) in outputs
            .iter()
            .zip(&formula.outputs)
            .filter_map(|(given, output)| Some((given.as_ref()?, output)))
        {
            streams.push(Stream {
                is_total: output.fold.is_some(),
                ..given.spread(axes_of(output.fold), shape)?.stream()
            });
        }
        let is_empty = Layout::row_major(shape)?.is_empty();
        let order = if is_empty {
            SmallVec::new()
        } else {
            axis_order(shape, &|axis| folded.contains(&axis), &streams)
        };

        let (mut results, mut spread) = (Vec::new(), Vec::new());
        for (given, output) in outputs.iter().zip(&formula.outputs) {
            let axes = axes_of(output.fold);
            let own_shape: SmallVec<[_; 8]> = axes.iter().map(|&axis| shape[axis]).collect();
            let own_order: SmallVec<[_; 8]> =
                order.iter().filter_map(|axis| axes.binary_search(axis).ok()).collect();
            let place = given
                .clone()
                .map_or_else(|| self.scratch_in_order(output.dtype, &own_shape, &own_order), Ok)?;
            expect(&place, output.dtype, &own_shape)?;
            self.check_output(&place)?;
            if let Some(fold) = output.fold.filter(|_| is_empty) {
                let identity = self.scalar(output.dtype, fold.identity(output.dtype))?;
                self.copy(&identity.repeat_to(&own_shape)?, &place)?;
            }
            spread.push(place.spread(axes, shape)?);
            results.push(place);
        }
        let inputs = inputs
            .iter()
            .zip(&streams)
            .map(|(input, stream)| self.packed(input, stream, &order))
            .collect::<Result<_>>()?;
        self.add_unless_empty(Step {
            work: Work::Formula(Arc::new(formula), Vec::new()),
            inputs,
            outputs: spread,
        })?;
        Ok(results)
    }

    /// A small input that each tile would gather again is copied once, into the loops' order.
    fn packed(&mut self, input: &Place, stream: &Stream, order: &[usize]) -> Result<Place> {
        if input.layout.len() < VOLUME_WORTH_PACKING
            || stream.reuse(input.shape()) < REUSE_WORTH_PACKING
            || !stream.is_scattered(order[0])
        {
            return Ok(input.clone());
        }
        let stored = input.without_repeats()?;
        let packed = self.scratch_in_order(input.dtype, stored.shape(), order)?;
        self.copy(&stored, &packed).and_then(|()| packed.repeat_to(input.shape()))
    }

    /// Sums the products of two factors of one shape along their last axes. The output has the others.
    pub fn contract(&mut self, factors: [Factor; 2], output: &Place) -> Result<()> {
        let space = factors[0].place.shape();
        factors.iter().try_for_each(|factor| expect(&factor.place, output.dtype, space))?;
        self.check_output(output)?;
        let spread = output.spread(&Vec::from_iter(0..output.rank()), space)?;
        if space.contains(&0) {
            let zero = self.zero(output.dtype)?;
            return self.copy(&zero.repeat_to(output.shape())?, output);
        }
        let work = Work::Product(factors.each_ref().map(|factor| (factor.transform, factor.scale)));
        self.add(Step {
            work,
            inputs: factors.map(|factor| factor.place).into(),
            outputs: vec![spread],
        })
    }

    /// Fills a vector of `i64` with `0, 1, 2, ...`.
    pub fn count(&mut self, output: &Place) -> Result<()> {
        self.plan("count", &[], output, |_, output| Count::new(output))
    }

    /// The fold of each element with all before it along `axis`.
    pub fn cumulative(
        &mut self,
        fold: Fold,
        input: &Place,
        axis: usize,
        output: &Place,
    ) -> Result<()> {
        self.plan("cumulative", &[input], output, |inputs, output| {
            Cumulative::new(fold, &inputs[0], axis, output)
        })
    }

    /// The `i64` positions that sort each lane stably by some keys, of which the first counts most. NaN
    /// is the largest value, and complex numbers order by real part first.
    pub fn argsort(
        &mut self,
        keys: &[&Place],
        axis: usize,
        direction: Direction,
        output: &Place,
    ) -> Result<()> {
        self.plan("argsort", keys, output, |keys, output| {
            Argsort::new(keys, axis, direction, output)
        })
    }

    /// The `i64` position of each lane's first NaN, or else of the element that would sort first.
    pub fn arg_first(
        &mut self,
        input: &Place,
        axis: usize,
        direction: Direction,
        output: &Place,
    ) -> Result<()> {
        self.plan("arg_first", &[input], output, |inputs, output| {
            ArgFirst::new(&inputs[0], axis, direction, output)
        })
    }

    /// Reads `source` at positions that are data, with one rule for each of its axes. The `indices`
    /// are `i64` or `u64`, and have the output's shape and a last axis for their components. One is
    /// clamped so that its window fits.
    pub fn gather(
        &mut self,
        source: &Place,
        rules: &[IndexedAxis],
        indices: &Place,
        output: &Place,
    ) -> Result<()> {
        self.plan("gather", &[source, indices], output, |inputs, output| {
            Gather::new(&inputs[0], rules, &inputs[1], output)
        })
    }

    /// The reverse of [`Self::gather`]: replaces or folds elements of `target` in the row-major order of
    /// the `updates`, and drops those out of range. A fold needs a [`widened`](crate::schedule::widened) dtype.
    pub fn scatter(
        &mut self,
        fold: Option<Fold>,
        updates: &Place,
        indices: &Place,
        rules: &[IndexedAxis],
        target: &Place,
    ) -> Result<()> {
        self.plan("scatter", &[updates, indices], target, |inputs, target| {
            Scatter::new(fold, &inputs[0], &inputs[1], rules, target)
        })
    }

    /// Copies the part of `whole` that begins at `starts`, integers of rank 0 that are clamped to fit.
    pub fn read_window(&mut self, whole: &Place, starts: &[Place], part: &Place) -> Result<()> {
        let inputs: Vec<_> = [whole].into_iter().chain(starts).collect();
        self.plan("read window", &inputs, part, Window::reading)
    }

    /// The reverse of [`Self::read_window`]. The rest of `whole` stays as it is.
    pub fn write_window(&mut self, part: &Place, starts: &[Place], whole: &Place) -> Result<()> {
        let inputs: Vec<_> = [part].into_iter().chain(starts).collect();
        self.plan("write window", &inputs, whole, Window::writing)
    }

    fn plan<P: BoundPlan + 'static>(
        &mut self,
        name: &'static str,
        inputs: &[&Place],
        output: &Place,
        plan: impl FnOnce(&[Descriptor], &Descriptor) -> Result<P>,
    ) -> Result<()> {
        self.check_output(output)?;
        let descriptors =
            inputs.iter().map(|input| input.descriptor()).collect::<Result<Vec<_>>>()?;
        let work = Work::Plan(name, Arc::new(plan(&descriptors, &output.descriptor()?)?));
        self.add_unless_empty(Step {
            work,
            inputs: inputs.iter().copied().cloned().collect(),
            outputs: vec![output.clone()],
        })
    }

    fn add_unless_empty(&mut self, step: Step) -> Result<()> {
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

    fn check_output(&self, place: &Place) -> Result<()> {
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
