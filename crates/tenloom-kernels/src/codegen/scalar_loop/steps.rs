//! Recording the steps of a loop's body, element by element.

use std::ops::Range;
use std::slice::Iter;

use tenloom_ops::{IndexAxes, Op, ScatterOp};
use tenloom_schedule::{
    BufferView, Combining, Control, Formula, Lifetime, Schedule, Step, Work, followed_axes,
};
use tenloom_tensor::{DType, Layout};

use super::cells::{Cells, External};
use crate::codegen::assembler::Width;
use crate::codegen::conversions::signedness;
use crate::codegen::elements::{applied, encoded, next_element, part_count};
use crate::codegen::graph::Id;
use crate::codegen::symbol::{Parts, Symbol};
use crate::fused::Program;
use crate::fused::functions::exact_loop;
use crate::simd::math::value::{Integer, Mask, Ordered};

/// A step with more elements, or with more work, is quicker in vectors although it must be dispatched. One addition
/// is a unit of work.
const MOST_ELEMENTS: usize = 32;
const MOST_WORK_IN_VECTORS: usize = 96;
const MOST_STEPS: usize = 512;
const MOST_INNER_TURNS: usize = 16;

/// The position of an element of a dense tensor, and that of its partner in an indexed one for an index of zeros.
struct Indexed {
    dense: usize,
    unmoved: usize,
    /// The bytes by which the clamped index moves the partner, and whether it needed no clamping.
    moved: Id,
    is_inside: Id,
}

/// The cells after one turn of the loop that has these steps.
pub(super) fn record<'a>(
    schedule: &'a Schedule,
    steps: Range<usize>,
    lifetimes: &[Lifetime],
) -> Option<Cells<'a>> {
    if steps.len() > MOST_STEPS {
        return None;
    }
    let (mut body, mut cells) = (
        schedule.steps()[steps.start + 1..steps.end].iter(),
        Cells::new(schedule, steps, lifetimes)?,
    );
    cells.turn(&mut body)?;
    cells.end_turn();
    Some(cells)
}

fn few(count: usize) -> Option<usize> {
    (count <= MOST_ELEMENTS).then_some(count)
}

/// The position of each element, if there are few.
fn positions(layout: &Layout) -> Option<Vec<usize>> {
    few(layout.len()).map(|_| layout.offsets().collect())
}

impl Cells<'_> {
    /// Records the steps up to the end of a loop, and gives each carry the elements of its next value.
    fn turn(&mut self, steps: &mut Iter<'_, Step>) -> Option<()> {
        let end = self.steps(steps)?;
        let Work::Control(Control::EndLoop { swaps }) = &end.work else { return None };
        // One carry's next value may be in the memory of another.
        let mut moves = Vec::new();
        for &[carry, next] in swaps {
            let [carry, next] =
                [carry, next].map(|buffer| end.inputs.iter().find(|view| view.buffer == buffer));
            let (carry, next) =
                carry.zip(next).filter(|(carry, next)| carry.dtype == next.dtype)?;
            for position in
                0..few(self.schedule.buffers()[carry.buffer.0].bytes / carry.dtype.size())?
            {
                moves.push((carry, position, self.read(next, position, None)?));
            }
        }
        moves
            .into_iter()
            .try_for_each(|(carry, position, element)| self.write(carry, position, None, element))
    }

    /// A short inner loop is written out. It must have no exit of its own.
    fn unrolled(&mut self, count: usize, steps: &mut Iter<'_, Step>) -> Option<()> {
        let (body, externals) = (steps.clone(), self.externals.len());
        for _ in 0..Some(count).filter(|count| (1..=MOST_INNER_TURNS).contains(count))? {
            *steps = body.clone();
            self.turn(steps)?;
        }
        self.externals[externals..]
            .iter()
            .all(|it| !matches!(it, External::ExitUnless))
            .then_some(())
    }

    /// Records the steps up to the one that ends a loop or a branch, and gives that.
    fn steps<'s>(&mut self, steps: &mut Iter<'s, Step>) -> Option<&'s Step> {
        loop {
            self.recorded += 1;
            let step = steps.next().filter(|_| self.recorded <= MOST_STEPS)?;
            match (&step.work, &step.inputs[..], &step.outputs[..]) {
                (Work::Fused(formula), ..) => self.fused(formula, step)?,
                (Work::Copy, [from], [to]) => self.copy((from, None), (to, None))?,
                (Work::Op(op), inputs, [output]) => self.op(op, inputs, output)?,
                (Work::Control(Control::ExitUnless), [condition, ..], _) => {
                    let condition = self.scalar(condition)?[0];
                    self.flush();
                    self.effect(External::ExitUnless, &[condition]);
                }
                (Work::Control(Control::Check(number)), [condition, shown @ ..], _) => {
                    self.check(*number, condition, shown)?
                }
                (&Work::Control(Control::Loop { count: Some(count), .. }), ..) => {
                    self.unrolled(count, steps)?
                }
                (Work::Control(Control::If), [condition], _) => self.branch(condition, steps)?,
                (Work::Control(Control::Else | Control::EndIf | Control::EndLoop { .. }), ..) => {
                    return Some(step);
                }
                _ => return None,
            }
        }
    }

    fn scalar(&mut self, view: &BufferView) -> Option<Parts> {
        self.read(view, view.layout.offset(), None)
    }

    fn fused(&mut self, formula: &Formula, step: &Step) -> Option<()> {
        let program = Program::new(formula).ok()?;
        let all = step.views().map(|view| positions(&view.layout)).collect::<Option<Vec<_>>>()?;
        let (read, written) = all.split_at(step.inputs.len());
        let is_slow =
            written[0].len() > 4 && written[0].len() * program.cost() > MOST_WORK_IN_VECTORS;
        if is_slow || program.outputs.iter().any(|output| output.reduction.is_some()) {
            return None;
        }
        for index in 0..written[0].len() {
            let inputs =
                step.inputs.iter().zip(read).map(|(view, at)| self.read(view, at[index], None));
            let (inputs, mut elements) = (inputs.collect::<Option<Vec<_>>>()?, Vec::new());
            while elements.len() < program.nodes.len() {
                elements.push(next_element(&program, &elements, |number| inputs[number]));
            }
            for ((view, at), output) in step.outputs.iter().zip(written).zip(&program.outputs) {
                self.write(view, at[index], None, elements[output.node.0])?;
            }
        }
        Some(())
    }

    /// Each view may be moved by some bytes.
    fn copy(
        &mut self,
        (from, from_moved): (&BufferView, Option<Id>),
        (to, to_moved): (&BufferView, Option<Id>),
    ) -> Option<()> {
        positions(&from.layout)?.into_iter().zip(positions(&to.layout)?).try_for_each(
            |(source, target)| {
                let element = self.read(from, source, from_moved)?;
                self.write(to, target, to_moved, element)
            },
        )
    }

    fn op(&mut self, op: &Op, inputs: &[BufferView], output: &BufferView) -> Option<()> {
        match op {
            Op::DynamicSlice { .. } => {
                let (window, moved) = self.window(&inputs[0], output.shape(), &inputs[1..])?;
                self.copy((&window, Some(moved)), (output, None))
            }
            Op::DynamicUpdateSlice => {
                let (window, moved) = self.window(output, inputs[0].shape(), &inputs[1..])?;
                self.copy((&inputs[0], None), (&window, Some(moved)))
            }
            Op::Gather { axes, .. } => self.gather(axes, [&inputs[0], &inputs[1], output]),
            Op::Scatter { op, axes } => self.scatter(*op, axes, [output, &inputs[0], &inputs[1]]),
            _ => None,
        }
    }

    /// The first window of this shape, and the bytes by which its starts move it.
    fn window(
        &mut self,
        whole: &BufferView,
        shape: &[usize],
        starts: &[BufferView],
    ) -> Option<(BufferView, Id)> {
        let mut moved = Symbol::<i64>::of(0);
        for (axis, start) in starts.iter().enumerate() {
            let (position, room) = (self.scalar(start)?[0], whole.shape()[axis] - shape[axis]);
            moved = moved.wrapping_add(clamped_bytes(
                position,
                start.dtype,
                room,
                whole.byte_stride(axis),
            ));
        }
        Some((
            whole.with_layout(Layout::new(shape, whole.strides(), whole.layout.offset()).ok()?),
            moved.0,
        ))
    }

    /// Pairs each element of a gather's output or a scatter's updates with one of the indexed tensor.
    fn indexed(
        &mut self,
        axes: &IndexAxes,
        [indexed, indices, dense]: [&BufferView; 3],
    ) -> Option<Vec<Indexed>> {
        let (shape, follows) = (dense.shape(), followed_axes(axes, indexed.rank(), dense.rank()));
        let outer = Vec::from_iter(axes.indices_in_dense(dense.rank()));
        let along = |view: &BufferView, own_axis: &dyn Fn(usize) -> Option<usize>| {
            let strides = Vec::from_iter(
                (0..shape.len()).map(|axis| own_axis(axis).map_or(0, |own| view.strides()[own])),
            );
            positions(&Layout::new(shape, &strides, view.layout.offset()).ok()?)
        };
        let unmoved = along(indexed, &|axis| follows.iter().position(|&it| it == Some(axis)))?;
        let firsts = along(indices, &|axis| outer.iter().position(|&it| it == axis))?;
        let pair = |((unmoved, first), dense): ((usize, usize), usize)| {
            let (mut moved, mut is_inside) = (Symbol::<i64>::of(0), Symbol::<bool>::of(true));
            for (component, &axis) in axes.indexed.iter().enumerate() {
                let at =
                    first.wrapping_add_signed(component as isize * indices.strides()[outer.len()]);
                let room = indexed.shape()[axis]
                    .checked_sub(follows[axis].map_or(1, |followed| shape[followed]))?;
                let position = self.read(indices, at, None)?[0]
                    .resized(Width::Double, signedness(indices.dtype));
                moved = moved.wrapping_add(clamped_bytes(
                    position,
                    indices.dtype,
                    room,
                    indexed.byte_stride(axis),
                ));
                is_inside =
                    is_inside & Symbol::<u64>::new(position).less_equal(Integer::of(room as i64));
            }
            Some(Indexed { dense, unmoved, moved: moved.0, is_inside: is_inside.0 })
        };
        unmoved.into_iter().zip(firsts).zip(positions(&dense.layout)?).map(pair).collect()
    }

    fn gather(
        &mut self,
        axes: &IndexAxes,
        views @ [source, _, output]: [&BufferView; 3],
    ) -> Option<()> {
        self.indexed(axes, views)?.into_iter().try_for_each(
            |Indexed { dense, unmoved, moved, .. }| {
                let element = self.read(source, unmoved, Some(moved))?;
                self.write(output, dense, None, element)
            },
        )
    }

    /// An update that is out of range writes back what is at its clamped position.
    fn scatter(
        &mut self,
        op: ScatterOp,
        axes: &IndexAxes,
        views @ [target, _, updates]: [&BufferView; 3],
    ) -> Option<()> {
        let follows = followed_axes(axes, target.rank(), updates.rank());
        let is_whole_or_none = axes
            .indexed
            .iter()
            .all(|&axis| follows[axis].is_none_or(|it| updates.shape()[it] == 1));
        if !is_whole_or_none || target.dtype != updates.dtype || op == ScatterOp::Mul {
            return None;
        }
        let join = match op.combiner() {
            Some(combiner) => Some(exact_loop(&Op::Binary(combiner), target.dtype)?),
            None => None,
        };
        self.indexed(axes, views)?.into_iter().try_for_each(
            |Indexed { dense, unmoved, moved, is_inside }| {
                let (old, update) =
                    (self.read(target, unmoved, Some(moved))?, self.read(updates, dense, None)?);
                let new = join.map_or(update, |join| applied(&join, old, update));
                let chosen = [0, 1]
                    .map(|part| new[part].matched(old[part]))
                    .map(|[new, old]| is_inside.select(new, old));
                self.write(target, unmoved, Some(moved), chosen)
            },
        )
    }

    fn check(&mut self, number: usize, condition: &BufferView, shown: &[BufferView]) -> Option<()> {
        for (position, view) in shown.iter().enumerate() {
            let (element, dtype) = (self.scalar(view)?, view.dtype.real());
            for (part, &value) in element.iter().enumerate().take(part_count(view.dtype)) {
                self.effect(External::Show { position, part, dtype }, &[encoded(value, dtype)]);
            }
        }
        let condition = self.scalar(condition)?[0];
        self.effect(External::Check(self.checks.len() as u16), &[condition]);
        self.checks.push((number, shown.iter().map(|view| view.dtype).collect()));
        Some(())
    }

    /// Both sides are computed, so neither may have an effect.
    fn branch(&mut self, condition: &BufferView, steps: &mut Iter<'_, Step>) -> Option<()> {
        let (condition, effects, before) =
            (self.scalar(condition)?[0], self.effects.len(), self.written.clone());
        self.steps(steps)?;
        let if_true = std::mem::replace(&mut self.written, before);
        self.steps(steps)?;
        self.merge(condition, if_true);
        (self.effects.len() == effects).then_some(())
    }
}

/// The bytes to a position along an axis, once it is clamped between 0 and `room`.
fn clamped_bytes(position: Id, dtype: DType, room: usize, stride: isize) -> Symbol<i64> {
    let position = position.resized(Width::Double, signedness(dtype));
    let clamped = match dtype {
        _ if room == 0 => return Integer::of(0),
        DType::U64 => Symbol::<u64>::new(position).at_most(Integer::of(room as i64)).cast(),
        _ => {
            Symbol::<i64>::new(position).at_least(Integer::of(0)).at_most(Integer::of(room as i64))
        }
    };
    match stride {
        1.. if stride.count_ones() == 1 => clamped.shift_left(Integer::of(stride.ilog2().into())),
        _ => clamped.wrapping_mul(Integer::of(stride as i64)),
    }
}
