//! Dropping instructions whose results nothing reads.

use std::collections::BTreeSet;

use tenloom_program::{Program, Result, Rewriter};

/// The program without the instructions that no output, effect or guard needs.
pub fn without_dead_code(program: &Program) -> Result<Program> {
    struct LiveOnly;

    impl Rewriter for LiveOnly {
        fn enter(&mut self, program: &Program) -> Option<Vec<bool>> {
            Some(live(program))
        }
    }

    if has_dead_code(program) { program.rewrite(&mut LiveOnly) } else { Ok(program.clone()) }
}

fn has_dead_code(program: &Program) -> bool {
    let mut bodies = program.instructions().iter().flat_map(|instruction| instruction.bodies());
    live(program).contains(&false) || bodies.any(|body| has_dead_code(body.program()))
}

/// Whether each instruction is needed.
pub(crate) fn live(program: &Program) -> Vec<bool> {
    let (mut is_read, mut symbols) = (vec![false; program.value_count()], BTreeSet::new());
    program.outputs().iter().for_each(|value| is_read[value.index()] = true);
    let defines_symbols =
        program.instructions().iter().any(|instruction| !instruction.symbols().is_empty());
    let mut is_live = vec![false; program.instructions().len()];
    for (instruction, is_live) in program.instructions().iter().zip(&mut is_live).rev() {
        *is_live = instruction.results().any(|value| is_read[value.index()])
            || instruction.effects().next().is_some()
            || !instruction.guards().is_empty()
            || instruction.symbols().iter().any(|defined| symbols.contains(&defined.symbol));
        if *is_live {
            instruction.uses().for_each(|value| is_read[value.index()] = true);
            if defines_symbols {
                instruction.for_each_symbol(&mut |symbol| _ = symbols.insert(symbol));
            }
        }
    }
    is_live
}
