//! Finding the arguments that a program only adds to and then returns.

use smallvec::SmallVec;
use tenloom_ops::{BinaryOp, Op, ScatterOp};
use tenloom_program::{Body, Instruction, Program, Sizes, Value};

/// What a program does with such an argument in one call.
#[derive(Clone, Default)]
pub(super) struct Accumulator<'p> {
    /// The number of the output that it becomes.
    pub output: usize,
    /// How often something is added to it.
    pub terms: usize,
    /// How many elements those additions touch in all.
    pub touched: usize,
    /// The scatters and updates of windows that add to it, if nothing else is on its way.
    pub updates: Option<Vec<&'p Instruction>>,
}

impl Accumulator<'_> {
    /// Counts more additions, so many `times`.
    fn include(&mut self, terms: usize, touched: usize, times: usize) {
        self.terms = self.terms.saturating_add(terms.saturating_mul(times));
        self.touched = self.touched.saturating_add(touched.saturating_mul(times));
    }
}

/// The instructions that read each value of a program, once for each use.
pub(super) struct Readers<'p> {
    program: &'p Program,
    sizes: &'p Sizes,
    by_value: Vec<SmallVec<[&'p Instruction; 2]>>,
}

impl<'p> Readers<'p> {
    pub(super) fn new(program: &'p Program, sizes: &'p Sizes) -> Self {
        let mut by_value = vec![SmallVec::new(); program.value_count()];
        for instruction in program.instructions() {
            instruction.uses().for_each(|value| by_value[value.index()].push(instruction));
        }
        Self { program, sizes, by_value }
    }

    /// The number of a value's elements, or 1 if that is found only at run time.
    pub(super) fn len(&self, value: Value) -> usize {
        let count = self.program.value_type(value).map(|of| self.sizes.extent(&of.element_count()));
        count.ok().and_then(Result::ok).unwrap_or(1)
    }

    /// Follows a value through additions to an output, unless anything else reads it on the way.
    pub(super) fn accumulator(&self, mut value: Value) -> Option<Accumulator<'p>> {
        let mut sum = Accumulator { updates: Some(Vec::new()), ..Accumulator::default() };
        loop {
            let outputs = self.program.outputs().iter().enumerate();
            let mut returned = outputs.filter(|&(_, &output)| output == value);
            if let Some((output, _)) = returned.next() {
                let is_only_use = returned.next().is_none() && self.of(value).is_empty();
                return is_only_use.then_some(Accumulator { output, ..sum });
            }
            value = self.after_addition(value, &mut sum)?;
        }
    }

    fn of(&self, value: Value) -> &[&'p Instruction] {
        &self.by_value[value.index()]
    }

    /// What `value` becomes, if its readers only add to it. Counts their additions in `sum`.
    fn after_addition(&self, value: Value, sum: &mut Accumulator<'p>) -> Option<Value> {
        let readers = self.of(value);
        let (&first, &last) = (readers.first()?, readers.last()?);
        let is_target = last.operands().first() == Some(&value);
        match (last.op(), &mut sum.updates) {
            (Op::Scatter { .. } | Op::DynamicUpdateSlice, Some(updates)) => updates.push(last),
            _ => sum.updates = None,
        }
        let addend = match (last.op(), readers.len()) {
            (Op::Reshape { .. }, 1) => return last.results().next(),
            (Op::Binary(BinaryOp::Add), 1) => value,
            (Op::Binary(BinaryOp::Sub), 1) if is_target => value,
            (Op::Scatter { op: ScatterOp::Add, .. }, 1) if is_target => last.operands()[2],
            (Op::DynamicUpdateSlice, 2) if is_target && self.adds_to_window(first, last) => {
                last.operands()[1]
            }
            (Op::Scan { carries, length, .. }, 1) => {
                let carry = last.operands()[..*carries].iter().position(|&x| x == value)?;
                let step = last.bodies()[0].program();
                let inner = Readers::new(step, self.sizes).accumulator(step.inputs()[carry])?;
                sum.include(inner.terms, inner.touched, self.sizes.extent(length).unwrap_or(1));
                return last.results().nth(carry).filter(|_| inner.output == carry);
            }
            (Op::Cond | Op::Checkpoint, uses) if uses == last.bodies().len() => {
                let through = |body: &'p Body| {
                    let capture = body.captured().iter().position(|&x| x == value)?;
                    let program = body.program();
                    Readers::new(program, self.sizes).accumulator(program.captures()[capture])
                };
                let branches: Vec<_> = last.bodies().iter().map(through).collect::<Option<_>>()?;
                branches.iter().for_each(|branch| sum.include(branch.terms, branch.touched, 1));
                let agree = branches.iter().all(|branch| branch.output == branches[0].output);
                return last.results().nth(branches[0].output).filter(|_| agree);
            }
            _ => return None,
        };
        sum.include(1, self.len(addend), 1);
        last.results().next()
    }

    /// Whether `write` puts back the window of `read` with something added, and nothing else sees either.
    fn adds_to_window(&self, read: &Instruction, write: &Instruction) -> bool {
        let only_reader = |value| match self.of(value) {
            &[only] if !self.program.outputs().contains(&value) => Some(only),
            _ => None,
        };
        let addition = read.results().next().and_then(only_reader);
        let updated = write.operands()[1];
        matches!(read.op(), Op::DynamicSlice { .. })
            && read.operands()[1..] == write.operands()[2..]
            && addition.is_some_and(|it| {
                *it.op() == Op::Binary(BinaryOp::Add) && it.results().eq([updated])
            })
            && only_reader(updated).is_some()
    }
}
