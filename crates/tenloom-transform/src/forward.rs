//! Forward derivatives: each value is computed together with its tangent.

mod contractions;
mod elementwise;
mod reductions;
mod rules;

use tenloom_ops::{Dual, Mode, Op, Term};
use tenloom_program::{Body, Instruction, Program, TraceContext, Value};

use crate::Result;
use crate::builder::{Builder, Copying, Support, Terms, Verbatim, varying_axes};
use crate::marks::Marks;
use crate::reverse::transposed_rule;
use crate::smoothing::smoothed;
use crate::terms::{total, values_of};
pub(crate) use contractions::{derivative, equation_of};
pub(crate) use rules::{is_linear, may_be_singular, tangents};

/// Records `function` at `arguments`, and its derivative along `tangents`. Gives the results of both.
///
/// What is not float or complex has no derivative: its tangent is ignored, or zero.
pub fn jvp(
    trace: &mut TraceContext,
    function: &Body,
    arguments: &[Value],
    tangents: &[Value],
) -> Result<(Vec<Value>, Vec<Value>)> {
    let function = &smoothed(trace, function, arguments)?;
    Builder::within(trace, |builder| {
        let program = function.program();
        builder.differentiating(program);
        let marks = Marks::differentiated(program)?;
        let tangents = builder.arguments(function, tangents, 0)?;
        let values = builder.with_captures(function, arguments)?;
        let dual =
            |(number, (own, value))| Dual { value, tangent: marks[own].then(|| tangents[number]) };
        let duals = Vec::from_iter(program.arguments().zip(values).enumerate().map(dual));
        let outputs = run(builder, program, &marks, &duals)?;
        let (values, tangents): (Vec<_>, Vec<_>) =
            outputs.into_iter().map(|y| (y.value, y.tangent_or_zero().like(y.value))).unzip();
        Ok((builder.values(&values)?, builder.values(&tangents)?))
    })
}

pub(crate) fn run<'b>(
    builder: &'b Builder,
    program: &Program,
    marks: &Marks,
    arguments: &[Dual<'b>],
) -> Result<Vec<Dual<'b>>> {
    let duals = builder.walk(program, arguments, |number, instruction, uses| {
        let (op, active) = (instruction.op(), marks.of(instruction.results()));
        let is_needed = active.contains(&true) && uses.iter().any(|x| x.tangent.is_some());
        for tangent in uses.iter().filter_map(|x| x.tangent) {
            builder.note_derivative(tangent, Support::Nonzero);
        }
        if is_needed && !marks.bodies(number).is_empty() {
            return control(builder, instruction, marks.bodies(number), &active, uses);
        }
        let results = Verbatim.instruction(builder, instruction, &values_of(uses))?;
        let tangents = match *op {
            _ if !is_needed => vec![None; results.len()],
            Op::CustomDerivative { arguments, mode } => {
                custom(builder, instruction, arguments, mode, uses, &results)?
            }
            _ => {
                let found = tangents(&builder.renamed(op), uses, &results);
                builder.ruled(op, "differentiated", found)?
            }
        };
        let kept = tangents.into_iter().zip(active).map(|(t, is_active)| t.filter(|_| is_active));
        let dual = |(value, tangent)| Dual { value, tangent };
        Ok(results.into_iter().zip(kept).map(dual).collect())
    })?;
    Ok(duals.of(program.outputs()))
}

/// The same loop or branch, in which each active value is followed by its tangent.
fn control<'b>(
    builder: &'b Builder,
    instruction: &Instruction,
    marks: &[Marks],
    results: &[bool],
    uses: &[Dual<'b>],
) -> Result<Vec<Dual<'b>>> {
    let (operands, captured) = instruction.split_uses(uses);
    let mut active = marks[0].of(instruction.bodies()[0].program().inputs().iter().copied());
    active.resize(operands.len(), false);
    let carries = varying_axes(instruction).into_iter().zip(&active);
    let varying = carries.flat_map(|(axes, &is_active)| vec![axes; 1 + usize::from(is_active)]);
    let (op, varying) = (builder.renamed(instruction.op()), Vec::from_iter(varying));
    let mut body = |number: usize, inputs: &[Term<'b>]| {
        let program = instruction.bodies()[number].program();
        let arguments = [&unpacked(inputs, &active), captured[number]].concat();
        let outputs = run(builder, program, &marks[number], &arguments)?;
        let active = if *instruction.op() == Op::While && number == 1 { &[false] } else { results };
        Ok((packed(&outputs, active), are_tangents(active)))
    };
    let operands = (&packed(operands, &active)[..], &are_tangents(&active)[..]);
    let packed_results = builder.control_of_derivatives(op, &varying, operands, &mut body)?;
    Ok(unpacked(&packed_results, results))
}

fn packed<'b>(duals: &[Dual<'b>], active: &[bool]) -> Terms<'b> {
    let pair = |(x, is_active): (&Dual<'b>, &bool)| {
        [Some(x.value), is_active.then(|| x.tangent_or_zero().like(x.value))]
    };
    duals.iter().zip(active).flat_map(pair).flatten().collect()
}

/// Whether each term that [`packed`] gives is a tangent.
fn are_tangents(active: &[bool]) -> Vec<bool> {
    let flags = |&is_active: &bool| if is_active { &[false, true][..] } else { &[false] };
    active.iter().flat_map(flags).copied().collect()
}

fn unpacked<'b>(terms: &[Term<'b>], active: &[bool]) -> Vec<Dual<'b>> {
    let mut terms = terms.iter().copied();
    let dual = |&is_active: &bool| {
        let value = terms.next()?;
        let tangent = if is_active { Some(terms.next()?.like(value)) } else { None };
        Some(Dual { value, tangent })
    };
    active.iter().map_while(dual).collect()
}

/// A value's own tangent comes from what its function captured, and adds to the rule's.
fn custom<'b>(
    builder: &'b Builder,
    instruction: &Instruction,
    count: usize,
    mode: Mode,
    uses: &[Dual<'b>],
    results: &[Term<'b>],
) -> Result<Vec<Option<Term<'b>>>> {
    let (operands, captured) = instruction.split_uses(uses);
    let (arguments, values) = operands.split_at(count);

    let of_captures = |y: &Dual<'b>| {
        y.tangent.map(|t| through_captures(builder, &values_of(arguments), t)).transpose()
    };
    let of_captures = values.iter().map(of_captures).collect::<Result<Vec<_>>>()?;
    if arguments.iter().all(|x| x.tangent.is_none()) {
        return Ok(of_captures);
    }
    let (rule, captured) = (instruction.bodies()[0].program(), values_of(captured[0]));
    let point = [&values_of(arguments), results].concat();
    let by_rule: Vec<_> = if mode == Mode::Forward {
        let tangents = arguments.iter().map(|x| x.tangent_or_zero()).collect();
        let given = Verbatim.outputs(builder, rule, &[point, tangents, captured].concat())?;
        given.into_iter().map(Some).collect()
    } else {
        let tangents = Vec::from_iter(arguments.iter().map(|x| x.tangent.map(Term::conj)));
        let given = transposed_rule(builder, rule, [&point, results, &captured], &tangents)?;
        given.into_iter().map(|t| t.map(Term::conj)).collect()
    };
    Ok(of_captures.into_iter().zip(by_rule).map(|(own, ruled)| total([own, ruled])).collect())
}

/// A derivative that passes between a function with a custom rule and what it captured. It treats the function's
/// `arguments` as constants, so it has no right derivative with respect to them.
pub(crate) fn through_captures<'b>(
    builder: &'b Builder,
    arguments: &[Term<'b>],
    derivative: Term<'b>,
) -> Result<Term<'b>> {
    const MESSAGE: &str = "a function with a custom rule has no mixed derivative in an argument and an array that it captures; make both arguments";
    Ok(builder.without_derivative(arguments, &[derivative], MESSAGE)?[0])
}
