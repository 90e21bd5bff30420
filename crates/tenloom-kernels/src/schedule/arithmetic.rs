//! Adding formulas and contractions to a schedule.

use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_tensor::{Layout, Scalar};

use super::draft::{Step, Work};
use super::place::Place;
use super::scheduler::{PLAN, Scheduler, expect};
use crate::pass::{Stream, axis_order};
use crate::statistic::Statistic;
use crate::{Error, Fold, Formula, Result, Transform};

/// An input whose elements are each read this often, in a pass this large, is worth rearranging.
const REUSE_WORTH_PACKING: usize = 16;
const VOLUME_WORTH_PACKING: usize = 1 << 14;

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
                let of_none = output.statistic.map(Statistic::of_no_elements);
                let identity =
                    self.scalar(output.dtype, of_none.unwrap_or(fold.identity(output.dtype)))?;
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
}
