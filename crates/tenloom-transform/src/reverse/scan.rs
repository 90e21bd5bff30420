//! A scan in reverse: it keeps a history of its steps, and a second scan goes back through that.
//!
//! The history has each step's carries, and the results of its costly instructions. The rest is computed again.
//! What the second scan turns out not to read is dead code, and is never stored.

use tenloom_ops::{BinaryOp, DimExpr, Direction, Effect, Op, Term, UnaryOp};
use tenloom_program::{Instruction, Program};
use tenloom_tensor::DType;

use super::reads::{is_only_read_sparsely, reads_sparsely};
use super::{Cotangent, Pass, or_zero};
use crate::Result;
use crate::builder::{Builder, Copying, Replay, Terms, Varying, carry_count, varying_axes};
use crate::marks::{Flow, Marks};
use crate::terms::total;

pub(super) fn keeps_history(instruction: &Instruction, marks: &Marks) -> bool {
    matches!(instruction.op(), Op::Scan { .. } | Op::While) && marks.any(instruction.results())
}

/// Whether an op takes longer than reading its results from memory would.
fn is_costly(op: &Op) -> bool {
    match op {
        Op::Unary(op) => op.is_transcendental() && !matches!(op, UnaryOp::Sqrt | UnaryOp::Rsqrt),
        Op::Binary(op) => matches!(op, BinaryOp::Atan2),
        Op::Reduce { .. } | Op::ArgReduce { .. } | Op::Sort { .. } | Op::Argsort { .. } => true,
        Op::DotGeneral { .. } | Op::Einsum { .. } | Op::EinsumDerivative { .. } => true,
        Op::Convolution { .. } | Op::GroupedProduct { .. } => true,
        Op::Cond | Op::While | Op::Scan { .. } | Op::Checkpoint | Op::Extension(_) => true,
        _ => op.is_linalg(),
    }
}

pub(super) struct Scan<'b, 'p> {
    builder: &'b Builder,
    op: Op,
    step: &'p Program,
    marks: &'p Marks,
    varying: Vec<Varying>,
    /// The instructions of the step whose results are in the history.
    kept: Vec<usize>,
}

impl<'b, 'p> Scan<'b, 'p> {
    /// `op` is the scan that runs the first body of the instruction, which is a loop.
    pub(super) fn new(
        builder: &'b Builder,
        op: Op,
        instruction: &'p Instruction,
        marks: &'p Marks,
    ) -> Result<Self> {
        let body = &instruction.bodies()[0];
        let (step, signature) = (body.program(), body.signature());
        let changing = Marks::reached(step, Flow::Elements, step.inputs())?;
        let is_steady = |result| {
            step.value_type(result)
                .is_ok_and(|of| !of.shape().iter().any(|extent| signature.is_local(extent)))
        };
        // Keeping the elements that were read spares keeping all that they were read from. A row is there
        // anyway, and a slice of it costs nothing.
        let rows = &step.inputs()[carry_count(instruction)..];
        let spares_its_source = |inner: &Instruction| {
            reads_sparsely(step, inner)
                && !(matches!(inner.op(), Op::Slice { .. }) && rows.contains(&inner.operands()[0]))
        };
        let is_kept = |inner: &Instruction| {
            let is_worth_it = (is_costly(inner.op()) || spares_its_source(inner))
                && (changing.any(inner.uses())
                    || inner.effects().any(|effect| effect == Effect::External));
            is_worth_it && inner.results().all(is_steady) && !keeps_history(inner, marks)
        };
        let numbered = step.instructions().iter().enumerate();
        let kept =
            numbered.filter_map(|(number, inner)| is_kept(inner).then_some(number)).collect();
        Ok(Self { builder, op, step, marks, varying: varying_axes(instruction), kept })
    }

    /// Leaves out what only the condition of a while loop captures.
    fn own_uses<'u>(&self, uses: &'u [Term<'b>]) -> &'u [Term<'b>] {
        &uses[..self.step.arguments().count()]
    }

    /// Each pair of a carry and an axis whose extent may change.
    fn varying_extents(&self) -> impl Iterator<Item = (usize, usize)> {
        self.varying.iter().enumerate().flat_map(|(carry, axes)| {
            (0..axes.len()).filter(|&axis| axes[axis]).map(move |axis| (carry, axis))
        })
    }

    /// Gives the scan's results and then its history: the carries, padded to one shape, their varying extents,
    /// and the kept results.
    pub(super) fn forward(&self, copying: &impl Copying, uses: &[Term<'b>]) -> Result<Terms<'b>> {
        let uses = self.own_uses(uses);
        let (operands, captured) = uses.split_at(self.step.inputs().len());
        let room = self.largest_extents(uses)?;
        self.builder.control(self.op.clone(), &self.varying, operands, |_, inputs| {
            let values = copying.values(self.builder, self.step, &[inputs, captured].concat())?;
            let mut history = inputs[..self.varying.len()].to_vec();
            for ((carry, axis), length) in self.varying_extents().zip(&room) {
                let (pad, x) = (Op::PadTo { axis, length: length.clone() }, inputs[carry]);
                history[carry] = history[carry].apply(pad, &[]);
                history.push(x.size(DType::I64, x.shape().swap_remove(axis)));
            }
            let kept = self.kept.iter().map(|&number| &self.step.instructions()[number]);
            history.extend(kept.flat_map(Instruction::results).map(|result| values[result]));
            Ok([values.of(self.step.outputs()), history].concat())
        })
    }

    /// If extents vary, the scan must run once before there is a shape for its history.
    fn largest_extents(&self, uses: &[Term<'b>]) -> Result<Vec<DimExpr>> {
        let count = self.varying_extents().count();
        if count == 0 {
            return Ok(Vec::new());
        }
        let uses = Vec::from_iter(uses.iter().map(|x| x.stop_gradient()));
        let (operands, captured) = uses.split_at(self.step.inputs().len());
        self.builder.largest_sizes(self.op.clone(), &self.varying, operands, count, |inputs| {
            let mut next = Replay.outputs(self.builder, self.step, &[inputs, captured].concat())?;
            next.truncate(self.varying.len());
            let extent = |(carry, axis): (usize, usize)| inputs[carry].shape().swap_remove(axis);
            Ok((next, self.varying_extents().map(extent).collect()))
        })
    }

    /// The second scan carries the cotangents of the carries and of the captures, and stacks those of the rows.
    pub(super) fn backward(
        &self,
        [uses, results, history]: [&[Term<'b>]; 3],
        cotangents: &[Cotangent<'b>],
        sums: &mut [Cotangent<'b>],
    ) -> Result<()> {
        let (uses, count, inputs) =
            (self.own_uses(uses), self.varying.len(), self.step.inputs().len());
        let active = self.reached_by(cotangents);
        let [carries, rows, captures] = [0..count, count..inputs, inputs..uses.len()]
            .map(|part| Vec::from_iter(part.filter(|&i| active[i])));
        let stacked = Vec::from_iter((count..results.len()).filter(|&i| cotangents[i].is_some()));

        let steady = captures.iter().map(|&i| vec![false; uses[i].rank()]);
        let varying =
            Vec::from_iter(carries.iter().map(|&i| self.varying[i].clone()).chain(steady));
        let mut operands =
            Vec::from_iter(carries.iter().map(|&i| or_zero(cotangents[i], results[i])));
        operands.extend(captures.iter().map(|&i| or_zero(sums[i].take(), uses[i]).widened()));
        operands.extend(stacked.iter().map(|&i| or_zero(cotangents[i], results[i])));
        let mut are_cotangents = vec![true; operands.len()];
        operands.extend([&uses[count..inputs], history].concat());
        are_cotangents.resize(operands.len(), false);
        let mut op = self.op.clone();
        if let Op::Scan { direction, .. } = &mut op {
            *direction = match direction {
                Direction::Ascending => Direction::Descending,
                Direction::Descending => Direction::Ascending,
            };
        }

        let wanted = [&carries[..], &captures, &rows].concat();
        let mut step = |_, given: &[Term<'b>]| {
            let (mut given, mut of_outputs) = (given.iter().copied(), vec![None; results.len()]);
            let mut so_far = vec![None; uses.len() - inputs];
            carries.iter().for_each(|&i| of_outputs[i] = given.next());
            // The sum for a 16-bit capture is kept in `f32`. Sparse reads can add to that in place, and
            // anything else is summed apart within a step.
            let mut wide = vec![None; uses.len()];
            for &i in &captures {
                let is_wide = uses[i].dtype().size() == 2
                    && !is_only_read_sparsely(self.step, self.step.captures()[i - inputs]);
                *if is_wide { &mut wide[i] } else { &mut so_far[i - inputs] } = given.next();
            }
            stacked.iter().for_each(|&i| of_outputs[i] = given.next());
            let rest = Vec::from_iter(given);
            let pass = self.replay(rest.split_at(inputs - count), &uses[inputs..])?;
            let sums = pass.backward(&of_outputs, &so_far)?;
            let arguments = Vec::from_iter(self.step.arguments());
            let next = |&i: &usize| {
                let sum = or_zero(sums[i], pass.values[arguments[i]]);
                wide[i].map_or(sum, |earlier| earlier + sum.widened())
            };
            Ok((wanted.iter().map(next).collect(), vec![true; wanted.len()]))
        };
        let operands = (&operands[..], &are_cotangents[..]);
        let last = self.builder.control_of_derivatives(op, &varying, operands, &mut step)?;
        for (&i, term) in wanted.iter().zip(last) {
            sums[i] = total([sums[i], Some(term.like(uses[i]).convert(uses[i].dtype()))]);
        }
        Ok(())
    }

    /// For each argument of the step, whether it needs a cotangent, given those of the scan's results.
    fn reached_by(&self, cotangents: &[Cotangent<'b>]) -> Vec<bool> {
        let (step, mut reached) = (self.step, Marks::none(self.step));
        for (number, _) in cotangents.iter().enumerate().filter(|(_, c)| c.is_some()) {
            reached.add(step.outputs()[number], true);
            if number < self.varying.len() {
                reached.add(step.inputs()[number], true);
            }
        }
        loop {
            for instruction in step.instructions().iter().rev() {
                let is_due =
                    instruction.results().any(|result| reached[result] && self.marks[result]);
                instruction.uses().for_each(|value| _ = reached.add(value, is_due));
            }
            let carries = step.inputs().iter().zip(step.outputs()).take(self.varying.len());
            if carries.filter(|&(&carry, &next)| reached.add(next, reached[carry])).count() == 0 {
                return step.arguments().map(|x| reached[x] && self.marks[x]).collect();
            }
        }
    }

    /// One step again, from its rows and its row of the history.
    fn replay(
        &self,
        (rows, history): (&[Term<'b>], &[Term<'b>]),
        captured: &[Term<'b>],
    ) -> Result<Pass<'b, 'p>> {
        let (carries, rest) = history.split_at(self.varying.len());
        let (extents, mut results) = rest.split_at(self.varying_extents().count());
        let mut carries = carries.to_vec();
        for ((carry, axis), &extent) in self.varying_extents().zip(extents) {
            carries[carry] = carries[carry].apply(Op::Truncate { axes: vec![axis] }, &[extent]);
        }
        let mut known = Vec::new();
        for &number in &self.kept {
            let own;
            (own, results) = results.split_at(self.step.instructions()[number].results().len());
            known.push((number, own));
        }
        let arguments = [&carries, rows, captured].concat();
        Pass::forward(self.builder, self.step, self.marks, &Replay, &arguments, &known)
    }
}
