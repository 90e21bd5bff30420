//! Which values of a program, and of its bodies, depend on some of its arguments.

use std::ops::Index;

use rustc_hash::FxHashMap;
use tenloom_ops::{Op, UnaryOp};
use tenloom_program::{Instruction, Program, Value};
use tenloom_tensor::DType;

use crate::Result;
use crate::builder::carry_count;

/// A set of a program's values, with one for each body. Analyses only add to it, so a loop's fixed point
/// goes on from where it stood, and nested loops take no exponential time.
pub(crate) struct Marks {
    values: Vec<bool>,
    /// The marks in the bodies, keyed by the number of their instruction.
    bodies: FxHashMap<usize, Vec<Marks>>,
}

/// What passes from operands to results.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flow {
    /// A derivative that need not be zero.
    Tangents,
    /// Any influence on the elements.
    Elements,
}

impl Index<Value> for Marks {
    type Output = bool;

    fn index(&self, value: Value) -> &bool {
        &self.values[value.index()]
    }
}

impl Marks {
    pub(crate) fn none(program: &Program) -> Self {
        Self { values: vec![false; program.value_count()], bodies: FxHashMap::default() }
    }

    /// What the flow reaches from some of the program's arguments.
    pub(crate) fn reached(program: &Program, flow: Flow, from: &[Value]) -> Result<Self> {
        let mut marks = Self::none(program);
        for &argument in from {
            let is_inexact = program.value_type(argument)?.dtype().is_inexact();
            marks.add(argument, flow == Flow::Elements || is_inexact);
        }
        marks.spread(program, flow).map(|()| marks)
    }

    /// The values that have a derivative in the program's inputs.
    pub(crate) fn differentiated(program: &Program) -> Result<Self> {
        Self::reached(program, Flow::Tangents, program.inputs())
    }

    /// Adds each value whose flag is true.
    pub(crate) fn add_all(&mut self, values: &[Value], are_due: impl IntoIterator<Item = bool>) {
        values.iter().zip(are_due).for_each(|(&value, is_due)| _ = self.add(value, is_due));
    }

    /// Adds the value if `is_due`, and says whether that changed anything.
    pub(crate) fn add(&mut self, value: Value, is_due: bool) -> bool {
        is_due && !std::mem::replace(&mut self.values[value.index()], true)
    }

    pub(crate) fn of(&self, values: impl IntoIterator<Item = Value>) -> Vec<bool> {
        values.into_iter().map(|value| self[value]).collect()
    }

    pub(crate) fn any(&self, mut values: impl Iterator<Item = Value>) -> bool {
        values.any(|value| self[value])
    }

    /// The marks in an instruction's bodies. Empty if the analysis had no reason to enter them.
    pub(crate) fn bodies(&self, instruction: usize) -> &[Marks] {
        self.bodies.get(&instruction).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn with_bodies<T>(
        &mut self,
        number: usize,
        instruction: &Instruction,
        work: impl FnOnce(&mut Self, &mut [Self]) -> T,
    ) -> T {
        let fresh = || instruction.bodies().iter().map(|body| Self::none(body.program())).collect();
        let mut bodies = self.bodies.remove(&number).unwrap_or_else(fresh);
        let result = work(self, &mut bodies);
        self.bodies.insert(number, bodies);
        result
    }

    fn spread(&mut self, program: &Program, flow: Flow) -> Result<()> {
        for (number, instruction) in program.instructions().iter().enumerate() {
            let (op, operands) = (instruction.op(), instruction.operands());
            if !self.any(instruction.uses()) {
                continue;
            }
            let skips_rule = flow == Flow::Tangents && matches!(op, Op::CustomDerivative { .. });
            if op.body_count() > 0 && !skips_rule {
                self.with_bodies(number, instruction, |marks, bodies| {
                    marks.spread_through(instruction, bodies, flow)
                })?;
                continue;
            }
            let is_any_marked = self.any(operands.iter().copied());
            for (position, result) in instruction.results().enumerate() {
                let is_reached = match op {
                    Op::Truncate { .. } => self[operands[position]],
                    Op::Sort { .. } if flow == Flow::Tangents => self[operands[position]],
                    _ => is_any_marked,
                };
                let dtype = |value| program.value_type(value).map(|of| of.dtype());
                let is_due = is_reached
                    && (flow == Flow::Elements
                        || has_derivative(op, dtype(operands[0])?, dtype(result)?));
                self.add(result, is_due);
            }
        }
        Ok(())
    }

    fn spread_through(
        &mut self,
        instruction: &Instruction,
        bodies: &mut [Self],
        flow: Flow,
    ) -> Result<()> {
        let programs = Vec::from_iter(instruction.bodies().iter().map(|body| body.program()));
        let count = carry_count(instruction);
        let mut inputs = self.of(instruction.operands().iter().copied());
        let is_rule = matches!(instruction.op(), Op::CustomDerivative { .. });
        if is_rule {
            inputs = vec![true; programs[0].inputs().len()];
        }
        let outputs = |bodies: &[Self], number: usize| {
            bodies[number].of(programs[number].outputs().iter().copied())
        };
        loop {
            for (marks, body) in bodies.iter_mut().zip(instruction.bodies()) {
                let program = body.program();
                marks.add_all(program.inputs(), inputs.iter().copied());
                marks.add_all(program.captures(), body.captured().iter().map(|&outer| self[outer]));
                marks.spread(program, flow)?;
            }
            let decides_the_end = *instruction.op() == Op::While && outputs(bodies, 1)[0];
            let (before, next) = (inputs.clone(), outputs(bodies, 0));
            (0..count).for_each(|i| inputs[i] |= next[i] || decides_the_end);
            // What an earlier visit has found needs no further round.
            if (0..count).all(|i| inputs[i] == before[i] || bodies[0][programs[0].inputs()[i]]) {
                break;
            }
        }
        let mut results = outputs(bodies, 0);
        results[..count].copy_from_slice(&inputs[..count]);
        if *instruction.op() == Op::Cond {
            for (result, other) in results.iter_mut().zip(outputs(bodies, 1)) {
                *result |= other || inputs[0];
            }
        }
        let are_due = results.into_iter().chain(std::iter::repeat(false)).map(|it| it || is_rule);
        self.add_all(&Vec::from_iter(instruction.results()), are_due);
        Ok(())
    }
}

/// Whether a result can have a derivative, given its dtype and that of the first operand.
fn has_derivative(op: &Op, from: DType, to: DType) -> bool {
    use UnaryOp::{Ceil, Floor, RoundTiesAway, RoundTiesEven, Sign};
    to.is_inexact()
        && match op {
            Op::StopGradient | Op::Unary(Floor | Ceil | RoundTiesEven | RoundTiesAway) => false,
            Op::Unary(Sign) => to != to.real(),
            Op::Bitcast { .. } => from.real() == to.real(),
            _ => true,
        }
}
