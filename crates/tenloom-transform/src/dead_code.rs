//! Dropping what nothing reads: instructions, and the carries, sequences and results of control flow.

use rustc_hash::FxHashSet;
use tenloom_ops::{DimExpr, Op, Symbol, Term};
use tenloom_program::{Instruction, Program, Value};

use crate::Result;
use crate::builder::{Builder, Copying, Verbatim, carry_count, varying_axes};
use crate::marks::Marks;

/// The program without what no output, effect or guard needs.
pub(crate) fn without_dead_code(program: &Program) -> Result<Program> {
    let mut needed = Marks::none(program);
    program.outputs().iter().for_each(|&output| _ = needed.add(output, true));
    mark(program, &mut needed, &mut FxHashSet::default())?;
    if !has_dead_code(program, &needed) {
        return Ok(program.clone());
    }
    Builder::rebuild(program, |builder, arguments| {
        let arguments = Vec::from_iter(arguments.into_iter().map(Some));
        Ok(prune(builder, program, &needed, &arguments)?.into_iter().flatten().collect())
    })
}

fn is_live(instruction: &Instruction, needed: &Marks) -> bool {
    needed.any(instruction.results()) || instruction.effects().next().is_some()
}

/// Whether an op can do without some of its operands and results.
fn is_divisible(op: &Op) -> bool {
    matches!(op, Op::Cond | Op::While | Op::Scan { .. } | Op::Checkpoint)
}

/// Adds all that the marked values need. `symbols` are the run-time extents that something needs.
fn mark(program: &Program, needed: &mut Marks, symbols: &mut FxHashSet<Symbol>) -> Result<()> {
    for (number, instruction) in program.instructions().iter().enumerate().rev() {
        let defined = || instruction.symbols().iter().map(|new| new.symbol);
        let defines = |symbol| defined().any(|new| new == symbol);
        let are_needed =
            defined().any(|new| symbols.contains(&new) || is_live(instruction, needed));
        if are_needed || !instruction.guards().is_empty() {
            for result in instruction.results() {
                let shape = program.value_type(result)?.shape();
                needed.add(result, shape.iter().filter_map(DimExpr::as_symbol).any(defines));
            }
        }
        if !is_live(instruction, needed) {
            continue;
        }
        instruction.for_each_symbol(&mut |symbol| _ = symbols.insert(symbol));
        if is_divisible(instruction.op()) {
            needed.with_bodies(number, instruction, |needed, bodies| {
                mark_through(instruction, needed, bodies, symbols)
            })?;
        } else {
            instruction.uses().for_each(|value| _ = needed.add(value, true));
        }
    }
    Ok(())
}

fn mark_through(
    instruction: &Instruction,
    needed: &mut Marks,
    bodies: &mut [Marks],
    symbols: &mut FxHashSet<Symbol>,
) -> Result<()> {
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (number, (marks, body)) in bodies.iter_mut().zip(instruction.bodies()).enumerate() {
            let program = body.program();
            marks.add_all(program.outputs(), kept_outputs(instruction, number, needed));
            mark(program, marks, symbols)?;
            let carries = &program.inputs()[..carry_count(instruction)];
            for (result, &carry) in instruction.results().zip(carries) {
                has_changed |= needed.add(result, marks[carry]);
            }
            needed.add_all(body.captured(), program.captures().iter().map(|&own| marks[own]));
        }
    }
    needed.add_all(instruction.operands(), kept_operands(instruction, needed, bodies));
    Ok(())
}

fn kept_outputs(instruction: &Instruction, body: usize, needed: &Marks) -> Vec<bool> {
    let is_condition = *instruction.op() == Op::While && body == 1;
    if is_condition { vec![true] } else { needed.of(instruction.results()) }
}

fn kept_operands(instruction: &Instruction, needed: &Marks, bodies: &[Marks]) -> Vec<bool> {
    if *instruction.op() == Op::Cond {
        return vec![true];
    }
    let count = carry_count(instruction);
    let rows: &[Value] = &instruction.bodies()[0].program().inputs()[count..];
    [needed.of(instruction.results().take(count)), bodies[0].of(rows.iter().copied())].concat()
}

fn has_dead_code(program: &Program, needed: &Marks) -> bool {
    program.instructions().iter().enumerate().any(|(number, instruction)| {
        let bodies = needed.bodies(number);
        let mut inner = instruction.bodies().iter().zip(bodies);
        !is_live(instruction, needed)
            || is_divisible(instruction.op())
                && (needed.of(instruction.results()).contains(&false)
                    || kept_operands(instruction, needed, bodies).contains(&false)
                    || inner.any(|(body, needed)| has_dead_code(body.program(), needed)))
    })
}

/// A value that is not needed has no term.
type Sparse<'b> = Vec<Option<Term<'b>>>;

fn prune<'b>(
    builder: &'b Builder,
    program: &Program,
    needed: &Marks,
    arguments: &[Option<Term<'b>>],
) -> Result<Sparse<'b>> {
    let values = builder.walk(program, arguments, |number, instruction, uses| {
        if !is_live(instruction, needed) {
            return Ok(vec![None; instruction.results().len()]);
        }
        if !is_divisible(instruction.op()) {
            let uses = Vec::from_iter(uses.iter().flatten().copied());
            let results = Verbatim.instruction(builder, instruction, &uses)?;
            return Ok(results.into_iter().map(Some).collect());
        }
        let (bodies, (operands, captured)) = (needed.bodies(number), instruction.split_uses(uses));
        let kept = kept_operands(instruction, needed, bodies);
        let carries = varying_axes(instruction).into_iter().zip(&kept);
        let varying = Vec::from_iter(carries.filter_map(|(axes, is_kept)| is_kept.then_some(axes)));
        let op = builder.renamed(instruction.op());
        let results = builder.control(op, &varying, &packed(operands, &kept), |body, inputs| {
            let program = instruction.bodies()[body].program();
            let inputs = unpacked(inputs, &kept[..program.inputs().len()]);
            let outputs =
                prune(builder, program, &bodies[body], &[&inputs, captured[body]].concat())?;
            Ok(packed(&outputs, &kept_outputs(instruction, body, needed)))
        })?;
        Ok(unpacked(&results, &needed.of(instruction.results())))
    })?;
    Ok(values.of(program.outputs()))
}

fn packed<'b>(terms: &[Option<Term<'b>>], kept: &[bool]) -> Vec<Term<'b>> {
    terms.iter().zip(kept).filter_map(|(term, &is_kept)| term.filter(|_| is_kept)).collect()
}

fn unpacked<'b>(terms: &[Term<'b>], kept: &[bool]) -> Sparse<'b> {
    let mut terms = terms.iter().copied();
    kept.iter().map(|is_kept| is_kept.then(|| terms.next()).flatten()).collect()
}
