//! A fused group as one formula.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tenloom_kernels::schedule::{Formula, Place, Term};
use tenloom_ops::Op;
use tenloom_program::Value;
use tenloom_runtime::planning::{Axes, Group};
use tenloom_tensor::Layout;

use super::elementwise::term_of;
use super::pieces::{Pieces, regions};
use super::reduction::fold_into;
use super::scope::Scope;
use crate::Outcome;

/// An input over the group's axes.
enum Input {
    Whole(Place),
    /// With the value, and the group's axis for each of its long ones.
    InPieces(Pieces, Value, Axes),
}

/// A value that is stored, and the group's axis for each of its long ones.
struct Stored {
    value: Value,
    axes: Axes,
    is_folded: bool,
}

impl Scope<'_> {
    pub(super) fn group(&mut self, group: &Group) -> Outcome<()> {
        let (mut formula, mut inputs, mut stored) = (Formula::default(), Vec::new(), Vec::new());
        let (mut members, mut read) = (FxHashMap::<Value, Term>::default(), FxHashMap::default());
        let folded = group.folded.as_deref().unwrap_or_default();
        for member in &group.members {
            let (instruction, mut terms) =
                (&self.program.instructions()[member.instruction], SmallVec::<[_; 3]>::new());
            for &operand in instruction.operands() {
                let known = members
                    .get(&self.fusion.source(operand))
                    .or_else(|| read.get(&(operand, &member.axes)));
                terms.push(match known {
                    Some(&term) => term,
                    None => {
                        let term =
                            self.read(&mut formula, &mut inputs, operand, &member.axes, group)?;
                        *read.entry((operand, &member.axes)).or_insert(term)
                    }
                });
            }
            for value in instruction.results() {
                let (dtype, mut axes) = (self.dtype(value)?, member.axes.clone());
                if let Op::Reduce { op, .. } = *instruction.op() {
                    fold_into(&mut formula, op, terms[0], dtype)?;
                    axes.retain(|axis| !folded.contains(axis));
                    axes.iter_mut().for_each(|axis| {
                        *axis -= folded.iter().filter(|&other| other < axis).count()
                    });
                    stored.push(Stored { value, axes, is_folded: true });
                    continue;
                }
                let term = term_of(&mut formula, instruction.op(), &terms, dtype)?;
                members.insert(value, term);
                if member.is_stored {
                    formula.store(term)?;
                    stored.push(Stored { value, axes, is_folded: false });
                }
            }
        }
        for (stored, place) in stored.iter().zip(self.compute(formula, group, inputs, &stored)?) {
            let (shape, mut long) = (self.fusion.shape(stored.value), stored.axes.iter());
            let stride = |&extent: &usize| {
                (extent != 1)
                    .then(|| long.next())
                    .flatten()
                    .map_or(0, |&axis| place.layout().strides()[axis])
            };
            let strides: SmallVec<[_; 4]> = shape.iter().map(stride).collect();
            self.places.insert(
                stored.value,
                place.with_layout(Layout::new(shape, &strides, place.layout().offset())?),
            );
        }
        Ok(())
    }

    fn read(
        &mut self,
        formula: &mut Formula,
        inputs: &mut Vec<Input>,
        value: Value,
        axes: &Axes,
        group: &Group,
    ) -> Outcome<Term> {
        let dtype = self.dtype(value)?;
        inputs.push(match self.in_pieces(value)? {
            Some(pieces) => Input::InPieces(pieces.over(axes, &group.shape)?, value, axes.clone()),
            None => {
                let place = self.place(value)?;
                if let Some(constant) = self.builder.constant_in(&place) {
                    return Ok(formula.constant(dtype, constant)?);
                }
                Input::Whole(over(&place, axes)?)
            }
        });
        Ok(formula.input(dtype)?)
    }

    /// Where inputs are in pieces, the formula runs once for each region in which none changes pieces.
    fn compute(
        &mut self,
        formula: Formula,
        group: &Group,
        mut inputs: Vec<Input>,
        stored: &[Stored],
    ) -> Outcome<Vec<Place>> {
        let (shape, folded) = (&group.shape, group.folded.as_deref().unwrap_or_default());
        let pieces = inputs.iter().filter_map(|input| {
            if let Input::InPieces(pieces, ..) = input { Some(pieces) } else { None }
        });
        let regions = regions(pieces, shape, folded);
        if regions.is_none() {
            for input in &mut inputs {
                if let Input::InPieces(_, value, axes) = input {
                    *input = Input::Whole(over(&self.place(*value)?, axes)?);
                }
            }
        }
        let regions =
            regions.unwrap_or_else(|| vec![shape.iter().map(|&extent| 0..extent).collect()]);

        let mut outputs = Vec::new();
        for stored in stored {
            let (own, dtype) = (self.fusion.shape(stored.value), self.dtype(stored.value)?);
            let order = self
                .fusion
                .preferred_order(stored.value)
                .or_else(|| (regions.len() > 1).then(Axes::new));
            let place =
                order.map(|order| self.builder.scratch_in_order(dtype, own, &order)).transpose()?;
            outputs.push(place.map(|place| over(&place, &stored.axes)).transpose()?);
        }
        if let [region] = &regions[..] {
            let within = |input| match input {
                Input::Whole(place) => Ok(place),
                Input::InPieces(pieces, ..) => pieces.within(region),
            };
            let inputs = inputs.into_iter().map(within).collect::<Outcome<Vec<_>>>()?;
            return Ok(self.builder.compute(formula, shape, &inputs, folded, &outputs)?);
        }
        let outputs: Vec<_> = outputs.into_iter().flatten().collect();
        for region in &regions {
            let within = |input: &Input| match input {
                Input::Whole(place) => super::pieces::narrow(place, region),
                Input::InPieces(pieces, ..) => pieces.within(region),
            };
            let kept: Vec<_> = (0..shape.len())
                .filter(|axis| !folded.contains(axis))
                .map(|axis| region[axis].clone())
                .collect();
            let part = |(place, stored): (&Place, &Stored)| {
                super::pieces::narrow(place, if stored.is_folded { &kept } else { region })
                    .map(Some)
            };
            let inputs = inputs.iter().map(within).collect::<Outcome<Vec<_>>>()?;
            let parts = outputs.iter().zip(stored).map(part).collect::<Outcome<Vec<_>>>()?;
            let shape: Axes = region.iter().map(ExactSizeIterator::len).collect();
            self.builder.compute(formula.clone(), &shape, &inputs, folded, &parts)?;
        }
        Ok(outputs)
    }
}

/// The view that has only a place's long axes, each at the position that `axes` gives.
fn over(place: &Place, axes: &[usize]) -> Outcome<Place> {
    let (mut shape, mut strides): (Axes, SmallVec<[isize; 4]>) =
        (smallvec![0; axes.len()], smallvec![0; axes.len()]);
    let long =
        place.shape().iter().zip(place.layout().strides()).filter(|&(&extent, _)| extent != 1);
    long.zip(axes)
        .for_each(|((&extent, &stride), &axis)| (shape[axis], strides[axis]) = (extent, stride));
    Ok(place.with_layout(Layout::new(&shape, &strides, place.layout().offset())?))
}
