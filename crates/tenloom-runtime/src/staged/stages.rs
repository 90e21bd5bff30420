//! Cutting a program into stretches that can each be planned as a whole.

use std::collections::{BTreeMap, BTreeSet};

use tenloom_ops::{DimExpr, Symbol, ValueType};
use tenloom_program::{Instruction, Program, Value};

/// A part of a program. Running the parts in order runs the program.
#[derive(Clone, Debug)]
pub(super) enum Stage {
    /// Instructions whose sizes are all known before the first of them runs.
    Segment(Segment),
    /// The instruction of this number, which runs on its own.
    Alone(usize),
}

/// Some instructions, either all or none of which depend on sizes that are found at run time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Segment {
    /// Their numbers, ascending.
    pub instructions: Vec<usize>,
    /// The values from outside that they read.
    pub inputs: Vec<Value>,
    /// Their results that anything else reads.
    pub outputs: Vec<Value>,
    /// The run-time symbols that a plan depends on, besides its inputs' shapes.
    pub symbols: Vec<Symbol>,
}

impl Segment {
    /// All of a program.
    pub(crate) fn whole(program: &Program) -> Self {
        let (inputs, outputs) = (program.arguments().collect(), program.outputs().into());
        let instructions = (0..program.instructions().len()).collect();
        Self { instructions, inputs, outputs, symbols: Vec::new() }
    }
}

/// The stages of a program. `runs_alone` tells for each instruction whether it must stay out of segments.
pub(super) fn stages(program: &Program, runs_alone: &[bool]) -> Vec<Stage> {
    let mut stages = Vec::new();
    // Between two lone instructions, even levels are free of run-time sizes and odd ones are not.
    let (mut levels, mut level_of_effects) = (BTreeMap::<usize, Segment>::new(), 0);
    let (mut level_of, mut first_level) = (vec![0; program.value_count()], 0);
    for (number, instruction) in program.instructions().iter().enumerate() {
        if runs_alone[number] {
            if let Some((last, _)) = levels.last_key_value() {
                first_level = (last + 1).next_multiple_of(2);
            }
            stages.extend(std::mem::take(&mut levels).into_values().map(Stage::Segment));
            stages.push(Stage::Alone(number));
            continue;
        }
        let mut symbols = Vec::new();
        instruction.for_each_symbol(&mut |symbol| symbols.push(symbol));
        let varies = |of: &ValueType| of.shape().iter().any(DimExpr::is_known_only_at_run_time);
        let mut types = instruction.uses().filter_map(|value| program.value_type(value).ok());
        let is_varying = !symbols.is_empty() || types.any(varies);
        let has_effects = instruction.effects().next().is_some();
        let read = instruction.uses().map(|value| level_of[value.index()]);
        let earlier = read.chain(has_effects.then_some(level_of_effects));
        let earliest = earlier.fold(first_level, usize::max);
        let level = earliest + usize::from((earliest % 2 == 1) != is_varying);
        instruction.results().for_each(|value| level_of[value.index()] = level);
        if has_effects {
            level_of_effects = level;
        }
        let segment = levels.entry(level).or_default();
        segment.instructions.push(number);
        segment.symbols.append(&mut symbols);
    }
    stages.extend(levels.into_values().map(Stage::Segment));
    connect(program, &mut stages);
    stages
}

/// Fills in each segment's inputs and outputs.
fn connect(program: &Program, stages: &mut [Stage]) {
    let mut is_read_later = vec![false; program.value_count()];
    program.outputs().iter().for_each(|value| is_read_later[value.index()] = true);
    for stage in stages.iter_mut().rev() {
        let segment = match stage {
            Stage::Segment(segment) => segment,
            Stage::Alone(number) => {
                let uses = program.instructions()[*number].uses();
                uses.for_each(|value| is_read_later[value.index()] = true);
                continue;
            }
        };
        let instructions =
            || segment.instructions.iter().map(|&number| &program.instructions()[number]);
        let results = || instructions().flat_map(Instruction::results);
        let mut seen: BTreeSet<_> = results().map(Value::index).collect();
        segment.outputs = results().filter(|value| is_read_later[value.index()]).collect();
        let uses = instructions().flat_map(Instruction::uses);
        segment.inputs = uses.filter(|value| seen.insert(value.index())).collect();
        segment.inputs.iter().for_each(|value| is_read_later[value.index()] = true);
        segment.symbols.sort_unstable();
        segment.symbols.dedup();
    }
}
