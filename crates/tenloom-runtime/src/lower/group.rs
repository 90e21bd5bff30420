//! A group of instructions as one fused loop, or as several if it is too much for one.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use tenloom_ops::Op;
use tenloom_program::Value;
use tenloom_schedule::{Axes, BufferView, Formula, NodeId};
use tenloom_tensor::Layout;

use super::fusion::{Group, Member};
use super::pieces::{Pieces, narrow, regions};
use super::scope::Scope;
use crate::Result;

/// An input over the group's axes.
enum Input {
    Whole(BufferView),
    /// With the value, and the group's axis for each of its long ones.
    InPieces(Pieces, Value, Axes),
}

/// A value that is stored, and the group's axis for each of its long ones.
struct Stored {
    value: Value,
    axes: Axes,
    is_reduced: bool,
}

impl Scope<'_, '_> {
    pub(super) fn group(&mut self, group: &Group) -> Result<()> {
        let instructions = self.program.instructions();
        let mut parts: SmallVec<[_; 2]> = smallvec![0..group.members.len()];
        while let Some(part) = parts.pop() {
            let later = group.members[part.end..].iter().map(|it| &instructions[it.instruction]);
            let operands = later.flat_map(|instruction| instruction.operands());
            let read_later = operands.map(|&value| self.fusion.source(value)).collect();
            if !self.try_one_loop(group, &group.members[part.clone()], &read_later)? {
                let middle = part.start.midpoint(part.end);
                parts.extend([middle..part.end, part.start..middle]);
            }
        }
        Ok(())
    }

    /// Adds a loop for some of a group's members, unless the device cannot fit them in one. Gives whether it did.
    fn try_one_loop(
        &mut self,
        group: &Group,
        part: &[Member],
        read_later: &FxHashSet<Value>,
    ) -> Result<bool> {
        let (mut formula, mut inputs, mut stored) = (Formula::default(), Vec::new(), Vec::new());
        let (mut members, mut read) = (FxHashMap::<Value, NodeId>::default(), FxHashMap::default());
        let reduced = group.reduced.as_deref().unwrap_or_default();
        for member in part {
            let instruction = &self.program.instructions()[member.instruction];
            let mut nodes = SmallVec::<[_; 3]>::new();
            for &operand in instruction.operands() {
                let (source, key) = (self.fusion.source(operand), (operand, &member.axes));
                if let Some(&node) = members.get(&source).or_else(|| read.get(&key)) {
                    nodes.push(node);
                } else {
                    let node =
                        self.read(&mut formula, &mut inputs, operand, &member.axes, group)?;
                    read.insert(key, node);
                    nodes.push(node);
                }
            }
            for value in instruction.results() {
                let (dtype, mut axes) = (self.dtype(value)?, member.axes.clone());
                if let Op::Reduce { op, .. } = *instruction.op() {
                    formula.reduce(op, nodes[0], dtype)?;
                    axes.retain(|axis| !reduced.contains(axis));
                    axes.iter_mut().for_each(|axis| {
                        *axis -= reduced.iter().filter(|&other| other < axis).count()
                    });
                    stored.push(Stored { value, axes, is_reduced: true });
                    continue;
                }
                let node = formula.apply(instruction.op(), &nodes)?;
                members.insert(value, node);
                if member.is_stored || read_later.contains(&value) {
                    formula.store(node)?;
                    stored.push(Stored { value, axes, is_reduced: false });
                }
            }
        }
        // An input that is in pieces counts as one buffer, since each region reads one piece.
        let own = |(number, input): (usize, &Input)| {
            if let Input::Whole(view) = input { Ok((view.buffer, view.dtype)) } else { Err(number) }
        };
        let buffers = FxHashSet::from_iter(inputs.iter().enumerate().map(own)).len() + stored.len();
        if part.len() > 1 && !self.builder.target().fits_one_loop(&formula, buffers) {
            return Ok(false);
        }
        for (stored, view) in stored.iter().zip(self.compute(formula, group, inputs, &stored)?) {
            let (shape, mut long) = (self.fusion.shape(stored.value), stored.axes.iter());
            let stride = |&extent: &usize| {
                (extent != 1).then(|| long.next()).flatten().map_or(0, |&axis| view.strides()[axis])
            };
            let strides: SmallVec<[_; 4]> = shape.iter().map(stride).collect();
            let layout = Layout::new(shape, &strides, view.layout.offset())?;
            self.views.insert(stored.value, view.with_layout(layout));
        }
        Ok(true)
    }

    fn read(
        &mut self,
        formula: &mut Formula,
        inputs: &mut Vec<Input>,
        value: Value,
        axes: &Axes,
        group: &Group,
    ) -> Result<NodeId> {
        let dtype = self.dtype(value)?;
        inputs.push(match self.in_pieces(value)? {
            Some(pieces) => Input::InPieces(pieces.over(axes, &group.shape)?, value, axes.clone()),
            None => {
                let view = self.view(value)?;
                if let Some(constant) = self.builder.constant_in(&view) {
                    return Ok(formula.constant(dtype, constant)?);
                }
                Input::Whole(over(&view, axes)?)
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
    ) -> Result<Vec<BufferView>> {
        let (shape, reduced) = (&group.shape, group.reduced.as_deref().unwrap_or_default());
        let pieces = inputs.iter().filter_map(|input| {
            if let Input::InPieces(pieces, ..) = input { Some(pieces) } else { None }
        });
        let regions = regions(pieces, shape, reduced);
        if regions.is_none() {
            for input in &mut inputs {
                if let Input::InPieces(_, value, axes) = input {
                    *input = Input::Whole(over(&self.view(*value)?, axes)?);
                }
            }
        }
        let regions =
            regions.unwrap_or_else(|| vec![shape.iter().map(|&extent| 0..extent).collect()]);

        let mut outputs = Vec::new();
        for stored in stored {
            let (own, dtype) = (self.fusion.shape(stored.value), self.dtype(stored.value)?);
            let preferred = self.fusion.preferred_order(stored.value);
            let order = preferred.or_else(|| (regions.len() > 1).then(Axes::new));
            let view =
                order.map(|order| self.builder.scratch_in_order(dtype, own, &order)).transpose()?;
            outputs.push(view.map(|view| over(&view, &stored.axes)).transpose()?);
        }
        if let [region] = &regions[..] {
            let within = |input| match input {
                Input::Whole(view) => Ok(view),
                Input::InPieces(pieces, ..) => pieces.within(region),
            };
            let inputs = inputs.into_iter().map(within).collect::<Result<Vec<_>>>()?;
            return Ok(self.builder.fused(formula, shape, &inputs, reduced, &outputs)?);
        }
        let outputs: Vec<_> = outputs.into_iter().flatten().collect();
        for region in &regions {
            let within = |input: &Input| match input {
                Input::Whole(view) => narrow(view, region),
                Input::InPieces(pieces, ..) => pieces.within(region),
            };
            let kept_axes = (0..shape.len()).filter(|axis| !reduced.contains(axis));
            let kept = Vec::from_iter(kept_axes.map(|axis| region[axis].clone()));
            let part = |(view, stored): (&BufferView, &Stored)| {
                narrow(view, if stored.is_reduced { &kept } else { region }).map(Some)
            };
            let inputs = inputs.iter().map(within).collect::<Result<Vec<_>>>()?;
            let parts = outputs.iter().zip(stored).map(part).collect::<Result<Vec<_>>>()?;
            let shape: Axes = region.iter().map(ExactSizeIterator::len).collect();
            self.builder.fused(formula.clone(), &shape, &inputs, reduced, &parts)?;
        }
        Ok(outputs)
    }
}

/// The view that has only a view's long axes, each at the position that `axes` gives.
fn over(view: &BufferView, axes: &[usize]) -> Result<BufferView> {
    let mut shape: Axes = smallvec![0; axes.len()];
    let mut strides: SmallVec<[isize; 4]> = smallvec![0; axes.len()];
    let long = view.shape().iter().zip(view.strides()).filter(|&(&extent, _)| extent != 1);
    for ((&extent, &stride), &axis) in long.zip(axes) {
        (shape[axis], strides[axis]) = (extent, stride);
    }
    Ok(view.with_layout(Layout::new(&shape, &strides, view.layout.offset())?))
}
