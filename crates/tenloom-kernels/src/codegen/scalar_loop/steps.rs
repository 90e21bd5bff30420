//! Recording the steps of a loop's body, element by element.

use std::ops::Range;
use std::slice::Iter;

use tenloom_ops::{IndexAxes, Op};
use tenloom_schedule::{BufferView, Control, Formula, Lifetime, Schedule, Step, Work, followed_axes};
use tenloom_tensor::{DType, Layout};

use super::cells::{Cells, External};
use crate::codegen::assembler::Width;
use crate::codegen::conversions::signedness;
use crate::codegen::elements::{encoded, next_element, part_count};
use crate::codegen::graph::Id;
use crate::codegen::symbol::{Parts, Symbol};
use crate::fused::Program;
use crate::simd::math::value::{Integer, Ordered};

/// A step with more elements, or with more work, is quicker in vectors although it must be dispatched. One addition
/// is a unit of work.
const MOST_ELEMENTS: usize = 32;
const MOST_WORK_IN_VECTORS: usize = 96;
const MOST_STEPS: usize = 256;

/// The cells after one turn of the loop that has these steps.
pub(super) fn record<'a>(schedule: &'a Schedule, steps: Range<usize>, lifetimes: &[Lifetime]) -> Option<Cells<'a>> {
    if steps.len() > MOST_STEPS {
        return None;
    }
    let (mut body, mut cells) = (schedule.steps()[steps.start + 1..steps.end].iter(), Cells::new(schedule, steps, lifetimes)?);
    let end = cells.steps(&mut body)?;
    let Work::Control(Control::EndLoop { swaps }) = &end.work else { return None };
    // One carry's next value may be in the memory of another.
    let mut moves = Vec::new();
    for &[carry, next] in swaps {
        let [carry, next] = [carry, next].map(|buffer| end.inputs.iter().find(|view| view.buffer == buffer));
        let (carry, next) = (carry?, next?);
        let count = few(schedule.buffers()[carry.buffer.0].bytes / carry.dtype.size()).filter(|_| carry.dtype == next.dtype)?;
        for position in 0..count {
            moves.push((carry, position, cells.read(next, position, None)?));
        }
    }
    moves.into_iter().try_for_each(|(carry, position, element)| cells.write(carry, position, None, element))?;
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
    /// Records the steps up to the one that ends a loop or a branch, and gives that.
    fn steps<'s>(&mut self, steps: &mut Iter<'s, Step>) -> Option<&'s Step> {
        loop {
            let step = steps.next()?;
            match (&step.work, &step.inputs[..], &step.outputs[..]) {
                (Work::Fused(formula), ..) => self.fused(formula, step)?,
                (Work::Copy, [from], [to]) => self.copy((from, None), (to, None))?,
                (Work::Op(op), inputs, [output]) => self.op(op, inputs, output)?,
                (Work::Control(Control::ExitUnless), [condition, ..], _) => {
                    let condition = self.scalar(condition)?[0];
                    self.flush();
                    self.effect(External::ExitUnless, &[condition]);
                }
                (Work::Control(Control::Check(number)), [condition, shown @ ..], _) => self.check(*number, condition, shown)?,
                (Work::Control(Control::If), [condition], _) => self.branch(condition, steps)?,
                (Work::Control(Control::Else | Control::EndIf | Control::EndLoop { .. }), ..) => return Some(step),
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
        let is_slow = written[0].len() > 4 && written[0].len() * program.cost() > MOST_WORK_IN_VECTORS;
        if is_slow || program.outputs.iter().any(|output| output.reduction.is_some()) {
            return None;
        }
        for index in 0..written[0].len() {
            let inputs = step.inputs.iter().zip(read).map(|(view, at)| self.read(view, at[index], None));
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
    fn copy(&mut self, (from, from_moved): (&BufferView, Option<Id>), (to, to_moved): (&BufferView, Option<Id>)) -> Option<()> {
        positions(&from.layout)?.into_iter().zip(positions(&to.layout)?).try_for_each(|(source, target)| {
            let element = self.read(from, source, from_moved)?;
            self.write(to, target, to_moved, element)
        })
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
            _ => None,
        }
    }

    /// The first window of this shape, and the bytes by which its starts move it.
    fn window(&mut self, whole: &BufferView, shape: &[usize], starts: &[BufferView]) -> Option<(BufferView, Id)> {
        let mut moved = Symbol::<i64>::of(0);
        for (axis, start) in starts.iter().enumerate() {
            let (position, room) = (self.scalar(start)?[0], whole.shape()[axis] - shape[axis]);
            moved = moved.wrapping_add(clamped_bytes(position, start.dtype, room, whole.byte_stride(axis)));
        }
        Some((whole.with_layout(Layout::new(shape, whole.strides(), whole.layout.offset()).ok()?), moved.0))
    }

    fn gather(&mut self, axes: &IndexAxes, [source, indices, output]: [&BufferView; 3]) -> Option<()> {
        let (shape, follows) = (output.shape(), followed_axes(axes, source.rank(), output.rank()));
        let outer = Vec::from_iter(axes.indices_in_dense(output.rank()));
        let along = |view: &BufferView, own_axis: &dyn Fn(usize) -> Option<usize>| {
            let strides = Vec::from_iter((0..shape.len()).map(|axis| own_axis(axis).map_or(0, |own| view.strides()[own])));
            positions(&Layout::new(shape, &strides, view.layout.offset()).ok()?)
        };
        let sources = along(source, &|axis| follows.iter().position(|&it| it == Some(axis)))?;
        let firsts = along(indices, &|axis| outer.iter().position(|&it| it == axis))?;
        for ((from, first), to) in sources.into_iter().zip(firsts).zip(positions(&output.layout)?) {
            let mut moved = Symbol::<i64>::of(0);
            for (component, &axis) in axes.indexed.iter().enumerate() {
                let at = first.wrapping_add_signed(component as isize * indices.strides()[outer.len()]);
                let room = source.shape()[axis].checked_sub(follows[axis].map_or(1, |followed| shape[followed]))?;
                let position = self.read(indices, at, None)?[0];
                moved = moved.wrapping_add(clamped_bytes(position, indices.dtype, room, source.byte_stride(axis)));
            }
            let element = self.read(source, from, Some(moved.0))?;
            self.write(output, to, None, element)?;
        }
        Some(())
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
        let (condition, effects, before) = (self.scalar(condition)?[0], self.effects.len(), self.written.clone());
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
        _ if room == 0 => return Symbol::of(0),
        DType::U64 => Symbol::<u64>::new(position).at_most(Symbol::of(room as i64)).cast(),
        _ => Symbol::<i64>::new(position).at_least(Symbol::of(0)).at_most(Symbol::of(room as i64)),
    };
    match stride {
        1.. if stride.count_ones() == 1 => clamped.shift_left(Symbol::of(stride.ilog2().into())),
        _ => clamped.wrapping_mul(Symbol::of(stride as i64)),
    }
}
