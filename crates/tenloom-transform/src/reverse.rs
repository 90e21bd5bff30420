//! Reverse derivatives: the program runs forward, and then each op's forward rule is transposed, from the
//! last to the first.
//!
//! Nothing in here conjugates: a cotangent `c` stands for the map `t -> Re(c * t)`. The ones that callers see
//! point uphill, and are the conjugates of these.

mod linearity;
mod reads;
mod scan;
mod tape;
mod transpose;
mod while_loop;

use rustc_hash::FxHashMap;
use tenloom_ops::{BinaryOp, Mode, Op, Term};
use tenloom_program::{Body, Instruction, Parameter, Program, TraceContext, Value};
use tenloom_tensor::{Kind, Scalar};

use crate::builder::{Builder, Copying, Images, Replay, Support, Terms, Verbatim};
use crate::forward::through_captures;
use crate::marks::{Flow, Marks};
use crate::smoothing::{maker, smoothed};
use crate::terms::total;
use crate::{Error, Result};

/// A cotangent, or `None` for zero.
type Cotangent<'b> = Option<Term<'b>>;

/// Records `function` at `arguments`, and gives its results and its pullback.
///
/// The pullback takes a cotangent for each result, and gives one for each argument. What is not float or
/// complex has no derivative: its cotangent is ignored, or zero. Call it with
/// [`copy_program`](TraceContext::copy_program).
pub fn vjp(
    trace: &mut TraceContext,
    function: &Body,
    arguments: &[Value],
) -> Result<(Vec<Value>, Body)> {
    let function = &smoothed(trace, function, arguments)?;
    Builder::within(trace, |builder| {
        let marks = Marks::differentiated(function.program())?;
        let pass = Pass::of_function(builder, function, &marks, arguments)?;
        let results = pass.outputs();
        let parameters =
            Vec::from_iter(results.iter().map(|result| Parameter::from(&result.value_type())));
        let pullback = builder.body(&parameters, |cotangents| pass.gradients(cotangents))?;
        Ok((builder.values(&results)?, pullback))
    })
}

/// Records `function` at `arguments`, and gives its results and the gradient of the first, which must be a
/// float of rank 0. Complex gradients point uphill.
pub fn value_and_grad(
    trace: &mut TraceContext,
    function: &Body,
    arguments: &[Value],
) -> Result<(Vec<Value>, Vec<Value>)> {
    let dtype = match function.signature().results.first() {
        Some(of) if of.rank() == 0 && of.dtype().kind() == Kind::Float => of.dtype(),
        found => return Err(Error::NotScalar { found: found.cloned().map(Box::new) }),
    };
    let function = &smoothed(trace, function, arguments)?;
    Builder::within(trace, |builder| {
        let marks = Marks::differentiated(function.program())?;
        let pass = Pass::of_function(builder, function, &marks, arguments)?;
        let one = Term::constant(builder, dtype, Scalar::Int(1));
        builder.note_derivative(one, Support::Everywhere);
        let gradients = pass.gradients(&[one])?;
        Ok((builder.values(&pass.outputs())?, builder.values(&gradients)?))
    })
}

/// Applies the transpose of a custom rule, which is linear in the parameters that follow its `point` and
/// have the types of `linear`. That is its pullback at zero.
pub(crate) fn transposed_rule<'b>(
    builder: &'b Builder,
    rule: &Program,
    [point, linear, captured]: [&[Term<'b>]; 3],
    cotangents: &[Cotangent<'b>],
) -> Result<Vec<Cotangent<'b>>> {
    let marks = Marks::reached(rule, Flow::Tangents, &rule.inputs()[point.len()..])?;
    linearity::check(rule, &marks)?;
    let zeros = Vec::from_iter(linear.iter().map(|x| x.zeros_like()));
    let arguments = [point, &zeros, captured].concat();
    let pass = Pass::forward(builder, rule, &marks, &Verbatim, &arguments, &[])?;
    let pass = Pass { is_rule: true, ..pass };
    Ok(pass.backward(cotangents, &[])?[point.len()..][..linear.len()].into())
}

/// A program that has been recorded, with what its backward pass needs.
struct Pass<'b, 'p> {
    builder: &'b Builder,
    program: &'p Program,
    marks: &'p Marks,
    values: Images<Term<'b>>,
    /// What each loop has kept of its steps, by the number of its instruction.
    histories: FxHashMap<usize, Terms<'b>>,
    /// Whether the program is a custom rule, whose products are of a derivative and a partial.
    is_rule: bool,
}

impl<'b, 'p> Pass<'b, 'p> {
    fn of_function(
        builder: &'b Builder,
        function: &'p Body,
        marks: &'p Marks,
        arguments: &[Value],
    ) -> Result<Self> {
        builder.differentiating(function.program());
        let arguments = builder.with_captures(function, arguments)?;
        Self::forward(builder, function.program(), marks, &Verbatim, &arguments, &[])
    }

    /// The instructions whose results are `known`, which ascend by number, are left out.
    fn forward(
        builder: &'b Builder,
        program: &'p Program,
        marks: &'p Marks,
        copying: &impl Copying,
        arguments: &[Term<'b>],
        known: &[(usize, &[Term<'b>])],
    ) -> Result<Self> {
        let mut histories = FxHashMap::default();
        let values = builder.walk(program, arguments, |number, instruction, uses| {
            if let Ok(position) = known.binary_search_by_key(&number, |entry| entry.0) {
                return Ok(known[position].1.into());
            }
            if !scan::keeps_history(instruction, marks) {
                return copying.instruction(builder, instruction, uses);
            }
            let scan = |op| scan::Scan::new(builder, op, instruction, &marks.bodies(number)[0]);
            let mut results = match builder.renamed(instruction.op()) {
                Op::While => {
                    let steps = while_loop::count_steps(builder, copying, instruction, uses)?;
                    scan(while_loop::as_scan(instruction, steps))?.forward(&Replay, uses)?
                }
                op => scan(op)?.forward(copying, uses)?,
            };
            histories.insert(number, results.split_off(instruction.results().len()));
            Ok(results)
        })?;
        Ok(Self { builder, program, marks, values, histories, is_rule: false })
    }

    fn outputs(&self) -> Terms<'b> {
        self.values.of(self.program.outputs())
    }

    /// The inputs' cotangents for those of the leading outputs, all as callers see them.
    fn gradients(&self, cotangents: &[Term<'b>]) -> Result<Terms<'b>> {
        let sums =
            self.backward(&Vec::from_iter(cotangents.iter().map(|c| Some(c.conj()))), &[])?;
        let pairs = sums.into_iter().zip(self.values.of(self.program.inputs()));
        Ok(pairs.map(|(sum, x)| or_zero(sum.map(Term::conj), x)).collect())
    }

    /// The arguments' cotangents for those of the leading outputs. The captures' start from `so_far`, so that
    /// a few elements can be added to a large one in place.
    fn backward(
        &self,
        cotangents: &[Cotangent<'b>],
        so_far: &[Cotangent<'b>],
    ) -> Result<Vec<Cotangent<'b>>> {
        let (program, mut sums) = (self.program, vec![None; self.program.value_count()]);
        let add = |sums: &mut [Cotangent<'b>], value: Value, term: Cotangent<'b>| {
            sums[value.index()] = total([sums[value.index()], term.filter(|_| self.marks[value])]);
        };
        let seeds =
            program.captures().iter().zip(so_far).chain(program.outputs().iter().zip(cotangents));
        seeds.for_each(|(&value, &term)| add(&mut sums, value, term));
        for (number, instruction) in program.instructions().iter().enumerate().rev() {
            let cotangents =
                Vec::from_iter(instruction.results().map(|result| sums[result.index()]));
            if cotangents.iter().any(Option::is_some) {
                self.builder.move_to(instruction.provenance());
                self.lend_through_reshape(instruction, &mut sums);
                let mut of_uses =
                    Vec::from_iter(instruction.uses().map(|value| sums[value.index()].take()));
                self.pull_back(number, instruction, &cotangents, &mut of_uses)?;
                for (value, term) in instruction.uses().zip(of_uses) {
                    add(&mut sums, value, term);
                }
                self.builder.status()?;
            }
        }
        Ok(program.arguments().map(|argument| sums[argument.index()]).collect())
    }

    /// A sparse read of a reshaped array takes over the array's own sum, so that it can add to it in place.
    fn lend_through_reshape(&self, read: &Instruction, sums: &mut [Cotangent<'b>]) {
        if reads::reads_sparsely(self.program, read)
            && let view = read.operands()[0]
            && sums[view.index()].is_none()
            && let Some((_, maker)) = maker(self.program, view)
            && matches!(maker.op(), Op::Reshape { .. })
        {
            let sum = sums[maker.operands()[0].index()].take();
            sums[view.index()] = sum.map(|sum| sum.like(self.values[view]));
        }
    }

    /// Adds to the `sums` of an instruction's uses what its results' cotangents give them.
    fn pull_back(
        &self,
        number: usize,
        instruction: &Instruction,
        cotangents: &[Cotangent<'b>],
        sums: &mut [Cotangent<'b>],
    ) -> Result<()> {
        let builder = self.builder;
        let uses = Vec::from_iter(instruction.uses().map(|value| self.values[value]));
        let results = Vec::from_iter(instruction.results().map(|value| self.values[value]));
        for &derivative in cotangents.iter().chain(&*sums).flatten() {
            builder.note_derivative(derivative, Support::Nonzero);
        }
        match *instruction.op() {
            Op::Binary(BinaryOp::Mul) if self.is_rule => {
                let linear = usize::from(self.marks[instruction.operands()[1]]);
                sums[linear] = total([sums[linear], cotangents[0].map(|c| c * uses[1 - linear])]);
                Ok(())
            }
            Op::Cond | Op::Checkpoint => self.call_again(number, instruction, cotangents, sums),
            Op::Scan { .. } | Op::While => {
                let history = &self.histories[&number];
                let op = match builder.renamed(instruction.op()) {
                    Op::While => {
                        while_loop::as_scan(instruction, history[0].shape().swap_remove(0))
                    }
                    op => op,
                };
                let scan =
                    scan::Scan::new(builder, op, instruction, &self.marks.bodies(number)[0])?;
                scan.backward([&uses, &results, history], cotangents, sums)
            }
            Op::CustomDerivative { arguments: count, mode } => {
                let rule = instruction.bodies()[0].program();
                let (arguments, captured) = (&uses[..count], &uses[instruction.operands().len()..]);
                let point = [arguments, &results].concat();
                let by_rule = match mode {
                    _ if !self.marks.any(instruction.uses().take(count)) => vec![None; count],
                    Mode::Forward => {
                        transposed_rule(builder, rule, [&point, arguments, captured], cotangents)?
                    }
                    Mode::Reverse => {
                        let pairs = cotangents.iter().zip(&results);
                        let uphill = pairs.map(|(c, &y)| or_zero(c.map(Term::conj), y)).collect();
                        let inputs = [point, uphill, captured.into()].concat();
                        let given = Verbatim.outputs(builder, rule, &inputs)?;
                        given.into_iter().map(|c| Some(c.conj())).collect()
                    }
                };
                // The values pass theirs on to what their function captured.
                let passed = |(c, &value): (&Cotangent<'b>, &Value)| {
                    let c = c.filter(|_| self.marks[value]);
                    c.map(|c| through_captures(builder, arguments, c)).transpose()
                };
                let values = cotangents.iter().zip(&instruction.operands()[count..]);
                let passed = values.map(passed).collect::<Result<Vec<_>>>()?;
                for (sum, &term) in sums.iter_mut().zip(by_rule.iter().chain(&passed)) {
                    *sum = total([*sum, term]);
                }
                Ok(())
            }
            ref op => {
                let (op, active) = (builder.renamed(op), self.marks.of(instruction.uses()));
                tape::pull_back(builder, &op, [&uses, &results], &active, cotangents, sums)
            }
        }
    }

    /// A branch or a checkpoint keeps nothing. The same op runs its body again, and then goes back through it.
    fn call_again(
        &self,
        number: usize,
        instruction: &Instruction,
        cotangents: &[Cotangent<'b>],
        sums: &mut [Cotangent<'b>],
    ) -> Result<()> {
        // A value that both branches capture has its sum at its first use.
        let mut first_use = FxHashMap::default();
        let active = instruction.uses().enumerate().filter(|&(position, value)| {
            self.marks[value] && *first_use.entry(value).or_insert(position) == position
        });
        let active = Vec::from_iter(active);
        let condition = self.values.of(instruction.operands());
        let (builder, operands) = (self.builder, (&condition[..], &[false][..condition.len()]));
        let op = instruction.op().clone();
        let updated = builder.control_of_derivatives(op, &[], operands, &mut |branch, _| {
            let (body, mut sums) = (&instruction.bodies()[branch], sums.to_vec());
            let marks = &self.marks.bodies(number)[branch];
            let arguments = self.values.of(body.captured());
            let pass = Pass::forward(builder, body.program(), marks, &Replay, &arguments, &[])?;
            let positions =
                Vec::from_iter(body.captured().iter().map(|x| first_use.get(x).copied()));
            let so_far = Vec::from_iter(positions.iter().map(|&position| sums[position?].take()));
            // The branches' results may differ in shape, and the one that is not taken must be valid too.
            let fitted = |(c, y): (&Cotangent<'b>, Term<'b>)| c.map(|c| c.resized(&y.shape()));
            let cotangents = Vec::from_iter(cotangents.iter().zip(pass.outputs()).map(fitted));
            for (position, sum) in positions.into_iter().zip(pass.backward(&cotangents, &so_far)?) {
                position.inspect(|&position| sums[position] = total([sums[position], sum]));
            }
            let sum = |&(position, x): &(usize, Value)| or_zero(sums[position], self.values[x]);
            Ok((active.iter().map(sum).collect(), vec![true; active.len()]))
        })?;
        active.iter().zip(updated).for_each(|(&(position, _), sum)| sums[position] = Some(sum));
        Ok(())
    }
}

/// The cotangent of `value`, spelled like it.
fn or_zero<'b>(cotangent: Cotangent<'b>, value: Term<'b>) -> Term<'b> {
    cotangent.map_or_else(|| value.zeros_like(), |cotangent| cotangent.like(value))
}
