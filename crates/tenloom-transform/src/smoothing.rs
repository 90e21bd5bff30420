//! Rewrites that come before a derivative, for smooth functions that are written through steps which are not.
//!
//! The square of a norm is smooth at zero, though the norm is not. A matrix that is rebuilt from its singular vectors
//! is smooth where singular values coincide, though the vectors are not.

mod bonds;
mod coupling;
mod spectra;
mod squares;

use tenloom_ops::{Op, Term};
use tenloom_program::{Body, Definition, Instruction, Parameter, Program, TraceContext, Value};

use crate::builder::{Builder, Copying, Terms, Verbatim, contains, varying_axes};
use crate::marks::Marks;
use crate::{Result, linalg};

/// A function with the same results at these arguments, whose ops have the derivatives that it has.
pub(crate) fn smoothed(
    trace: &mut TraceContext,
    function: &Body,
    arguments: &[Value],
) -> Result<Body> {
    let is_rough = |op: &Op| squares::is_magnitude(op) || linalg::factors(op).is_some();
    let program = function.program();
    if !contains(program, &is_rough) {
        return Ok(function.clone());
    }
    let marks = Marks::differentiated(program)?;
    Builder::within(trace, |builder| {
        let arguments = builder.arguments(function, arguments, 0)?;
        let parameters = Vec::from_iter(arguments.iter().map(|x| Parameter::from(&x.value_type())));
        builder.body(&parameters, |inputs| {
            let captured = builder.terms(function.captured());
            rewrite(builder, program, &marks, &[inputs, &captured].concat())
        })
    })
}

/// The program that is being rewritten, and the term for each value that an instruction has used so far.
struct Source<'b, 'p> {
    builder: &'b Builder,
    program: &'p Program,
    terms: Vec<Option<Term<'b>>>,
}

impl<'b> Source<'b, '_> {
    fn term(&self, value: Value) -> Term<'b> {
        self.terms[value.index()].expect("only an operand of an earlier instruction is asked for")
    }
}

fn rewrite<'b>(
    builder: &'b Builder,
    program: &Program,
    marks: &Marks,
    arguments: &[Term<'b>],
) -> Result<Terms<'b>> {
    let source = Source { builder, program, terms: vec![None; program.value_count()] };
    let mut spectra = spectra::Spectra::new(source, bonds::Bonds::of(program, marks)?);
    let values = builder.walk(program, arguments, |number, instruction, uses| {
        for (value, &term) in instruction.uses().zip(uses) {
            spectra.source.terms[value.index()] = Some(term);
        }
        if !marks.any(instruction.results()) {
            return Verbatim.instruction(builder, instruction, uses);
        }
        if let Some(results) = spectra.replace(number, instruction, uses)? {
            return Ok(results);
        }
        let uses = spectra.uses(number, instruction, uses);
        let bodies = marks.bodies(number);
        if bodies.is_empty() {
            let results = Verbatim.instruction(builder, instruction, &uses)?;
            let square = squares::smooth(&spectra.source, instruction, results[0]);
            let square = square.filter(|_| !spectra.concerns(instruction));
            return Ok(square.map_or(results, |square| vec![square]));
        }
        let (operands, captured) = instruction.split_uses(&uses);
        let op = builder.renamed(instruction.op());
        builder.control(op, &varying_axes(instruction), operands, |body, inputs| {
            let program = instruction.bodies()[body].program();
            rewrite(builder, program, &bodies[body], &[inputs, captured[body]].concat())
        })
    })?;
    let output = |&value: &Value| spectra.escaping(value, values[value]);
    Ok(program.outputs().iter().map(output).collect())
}

/// The instruction that made a value, with its number.
pub(crate) fn maker(program: &Program, value: Value) -> Option<(usize, &Instruction)> {
    let Ok(Definition::Result { instruction, .. }) = program.definition(value) else { return None };
    Some((instruction, &program.instructions()[instruction]))
}
