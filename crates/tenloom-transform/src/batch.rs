//! Applying a function to many examples at once. A value that differs between them gets a first axis.

mod examples;
mod idle;
mod rules;

use tenloom_ops::{Batched, DimExpr, Guard, Op, ReduceOp, RuleError, Term};
use tenloom_program::{Body, Instruction, Program, TraceContext, Value};

use crate::Result;
use crate::builder::{Builder, Copying, Terms, Verbatim, carry_count, varying_axes};
use crate::marks::{Flow, Marks};
use crate::terms::terms_of;

/// Records `function` for each of `size` examples, which lie along the first axis of every argument and of
/// every result.
///
/// A run-time extent that differs between the examples becomes the largest of them, with zeros after the
/// shorter ones' ends. Such a function is run on one example after another.
pub fn batch(
    trace: &mut TraceContext,
    function: &Body,
    arguments: &[Value],
    size: &DimExpr,
) -> Result<Vec<Value>> {
    Builder::within(trace, |builder| {
        let (program, batch) = (function.program(), Batch { builder, size });
        let examples = builder.arguments(function, arguments, 1)?.into_iter();
        let mut arguments = Vec::from_iter(examples.map(|x| batched(batch.respelled(x))));
        arguments.extend(builder.terms(function.captured()).into_iter().map(shared));
        let marks = Marks::reached(program, Flow::Elements, program.inputs())?;
        builder.status()?;
        builder.values(&if is_ragged(program, &marks) {
            batch.padded(function, &arguments)?
        } else {
            batch.run(program, &marks, &arguments)?.into_iter().map(|y| y.spread(size)).collect()
        })
    })
}

fn batched(term: Term<'_>) -> Batched<'_> {
    Batched { term, is_batched: true }
}

fn shared(term: Term<'_>) -> Batched<'_> {
    Batched { term, is_batched: false }
}

/// Whether the examples may take different paths through a branch or a loop.
fn diverges(instruction: &Instruction, marks: &Marks, bodies: &[Marks]) -> bool {
    match instruction.op() {
        Op::Cond => marks[instruction.operands()[0]],
        Op::While => {
            bodies.get(1).is_some_and(|marks| marks[instruction.bodies()[1].program().outputs()[0]])
        }
        _ => false,
    }
}

/// Whether some extent may differ between the examples.
fn is_ragged(program: &Program, marks: &Marks) -> bool {
    program.instructions().iter().enumerate().any(|(number, instruction)| {
        let bodies = marks.bodies(number);
        let depends_on_example = match instruction.op() {
            Op::Truncate { axes } => marks[instruction.operands()[axes.len()]],
            Op::Extension(_) => marks.any(instruction.uses()),
            _ => diverges(instruction, marks, bodies),
        };
        let mut inner = instruction.bodies().iter().zip(bodies);
        depends_on_example && !instruction.symbols().is_empty()
            || inner.any(|(body, marks)| is_ragged(body.program(), marks))
    })
}

/// Whether a body is sure to end, without failing or having an effect, for examples that do not need it.
fn is_harmless(program: &Program) -> bool {
    let is_harmless = |instruction: &Instruction| {
        !matches!(instruction.op(), Op::While | Op::Extension(_))
            && !instruction.op().is_linalg()
            && instruction.guards().is_empty()
            && instruction.bodies().iter().all(|body| is_harmless(body.program()))
    };
    program.effects().is_empty()
        && program.guards().is_empty()
        && program.instructions().iter().all(is_harmless)
}

#[derive(Clone, Copy)]
struct Batch<'b, 's> {
    builder: &'b Builder,
    size: &'s DimExpr,
}

impl<'b> Batch<'b, '_> {
    /// The same term, with its first extent written as the number of examples.
    fn respelled(self, x: Term<'b>) -> Term<'b> {
        let mut shape = x.shape();
        if shape[0] != *self.size {
            const NEED: &str = "the arguments must have one number of examples";
            x.emitter().require(Guard::equal(&shape[0], self.size), NEED);
            shape[0] = self.size.clone();
        }
        x.reshape(&shape)
    }

    fn run(
        self,
        program: &Program,
        marks: &Marks,
        arguments: &[Batched<'b>],
    ) -> Result<Vec<Batched<'b>>> {
        let builder = self.builder;
        let values = builder.walk(program, arguments, |number, instruction, uses| {
            if uses.iter().all(|x| !x.is_batched) {
                let results = Verbatim.instruction(builder, instruction, &terms_of(uses))?;
                return Ok(results.into_iter().map(shared).collect());
            }
            let (op, bodies) = (builder.renamed(instruction.op()), marks.bodies(number));
            let one_by_one =
                || self.one_by_one(uses, |uses| Verbatim.instruction(builder, instruction, uses));
            let results = match op {
                _ if diverges(instruction, marks, bodies) => {
                    match instruction.bodies().iter().all(|body| is_harmless(body.program())) {
                        true => self.in_step(instruction, bodies, uses)?,
                        false => one_by_one()?,
                    }
                }
                _ if op.body_count() > 0 => {
                    let are_batched = marks.of(instruction.results());
                    return self.control(instruction, bodies, &are_batched, uses);
                }
                Op::Truncate { axes } => return self.truncate(&axes, uses),
                _ => match rules::apply(&op, uses, self.size) {
                    Err(RuleError::Missing) => builder.status().and_then(|()| one_by_one())?,
                    outcome => builder.ruled(&op, "batched", outcome)?,
                },
            };
            Ok(results.into_iter().map(batched).collect())
        })?;
        Ok(values.of(program.outputs()))
    }

    /// A truncation to one length for all examples, which leaves shared operands shared.
    fn truncate(self, axes: &[usize], uses: &[Batched<'b>]) -> Result<Vec<Batched<'b>>> {
        let axes =
            axes.iter().zip(uses).map(|(axis, x)| axis + usize::from(x.is_batched)).collect();
        let results = self.builder.apply(Op::Truncate { axes }, &terms_of(uses), Vec::new())?;
        Ok(results.into_iter().zip(uses).map(|(term, &x)| Batched { term, ..x }).collect())
    }

    /// A loop or a branch whose path is the same for all examples. `results` says which are batched.
    fn control(
        self,
        instruction: &Instruction,
        marks: &[Marks],
        results: &[bool],
        uses: &[Batched<'b>],
    ) -> Result<Vec<Batched<'b>>> {
        let (op, count) = (instruction.op(), carry_count(instruction));
        let (operands, captured) = instruction.split_uses(uses);
        let mut inputs = marks[0].of(instruction.bodies()[0].program().inputs().iter().copied());
        inputs.resize(inputs.len().max(operands.len()), false);
        // A scan's rows come before the examples.
        let swapped = |terms: Terms<'b>, are_batched: &[bool]| -> Terms<'b> {
            let is_stack = |i: usize| matches!(op, Op::Scan { .. }) && i >= count && are_batched[i];
            let swap =
                |(i, x): (_, Term<'b>)| if is_stack(i) { x.with_axis_moved(0, 1) } else { x };
            terms.into_iter().enumerate().map(swap).collect()
        };
        let mut varying = varying_axes(instruction);
        for (axes, _) in varying.iter_mut().zip(&inputs).filter(|(_, is_batched)| **is_batched) {
            axes.insert(0, false);
        }
        let renamed = self.builder.renamed(op);
        let first = swapped(self.packed(operands, &inputs), &inputs);
        let terms = self.builder.control(renamed, &varying, &first, |number, given| {
            let arguments = [&unpacked(given, &inputs), captured[number]].concat();
            let outputs =
                self.run(instruction.bodies()[number].program(), &marks[number], &arguments)?;
            Ok(match op {
                Op::While if number == 1 => vec![outputs[0].term],
                Op::CustomDerivative { .. } => self.packed(&outputs, &vec![true; outputs.len()]),
                _ => self.packed(&outputs, results),
            })
        })?;
        Ok(unpacked(&swapped(terms, results), results))
    }

    fn packed(self, values: &[Batched<'b>], are_batched: &[bool]) -> Terms<'b> {
        let term = |(x, &is_batched): (&Batched<'b>, _)| {
            if is_batched { self.respelled(x.spread(self.size)) } else { x.term }
        };
        values.iter().zip(are_batched).map(term).collect()
    }

    /// All examples take both branches, or every step that one of them takes, and each keeps what it needs.
    fn in_step(
        self,
        instruction: &Instruction,
        marks: &[Marks],
        uses: &[Batched<'b>],
    ) -> Result<Terms<'b>> {
        let (operands, captured) = instruction.split_uses(uses);
        let spread =
            |values: &[Batched<'b>]| Vec::from_iter(values.iter().map(|x| x.spread(self.size)));
        let program = |number: usize| instruction.bodies()[number].program();
        let run = |number: usize, arguments: &[Batched<'b>]| {
            self.run(program(number), &marks[number], arguments).map(|outputs| spread(&outputs))
        };
        let call = |number: usize, inputs: &[Term<'b>]| {
            let inputs = Vec::from_iter(inputs.iter().copied().map(batched));
            run(number, &[&inputs, captured[number]].concat())
        };
        let choose = |mask: Term<'b>, then: &[Term<'b>], otherwise: &[Term<'b>]| -> Terms<'b> {
            then.iter().zip(otherwise).map(|(&x, y)| y.unless(mask.repeated(x), x)).collect()
        };
        let operands = spread(operands);
        if *instruction.op() == Op::Cond {
            let branch = |number: usize, mask| {
                run(number, &idle::shielded(program(number), captured[number], mask))
            };
            return Ok(choose(operands[0], &branch(0, operands[0])?, &branch(1, !operands[0])?));
        }
        // The first carry says which examples go on.
        let with_mask = |carries: Terms<'b>| call(1, &carries).map(|mask| [mask, carries].concat());
        let first = with_mask(operands)?;
        let steady = Vec::from_iter(first.iter().map(|x| vec![false; x.rank()]));
        let body = |number, given: &[Term<'b>]| match number {
            0 => with_mask(choose(given[0], &call(0, &given[1..])?, &given[1..])),
            _ => Ok(vec![given[0].reduce(ReduceOp::Any, &[0])]),
        };
        Ok(self.builder.control(Op::While, &steady, &first, body)?.split_off(1))
    }
}

fn unpacked<'b>(terms: &[Term<'b>], are_batched: &[bool]) -> Vec<Batched<'b>> {
    terms.iter().zip(are_batched).map(|(&term, &is_batched)| Batched { term, is_batched }).collect()
}
