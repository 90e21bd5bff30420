//! Program text and StableHLO. What is read is written again, prepared and, if it is small, run.

use std::sync::LazyLock;

use tenloom::cpu::CpuBackend;
use tenloom::ops::{BuiltInOnly, Op};
use tenloom::program::Program;
use tenloom::runtime::InputSignature;
use tenloom::stablehlo::{Module, export};
use tenloom::{BoundProgram, Runtime, RuntimeOptions, Tensor};

use crate::Outcome;

const MOST_ELEMENTS: i64 = 1 << 12;
/// The extent of an input's axis that the program leaves open.
const EXTENT: usize = 3;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let options = RuntimeOptions::default().memory_budget(64 << 20).cache_entries(1);
    Runtime::with_options(CpuBackend::new(), options)
});

pub(crate) fn text(input: &[u8]) -> Outcome {
    exercise(&BoundProgram::parse(str::from_utf8(input)?, &BuiltInOnly)?)
}

pub(crate) fn stablehlo(input: &[u8]) -> Outcome {
    for module in Module::parse_parts(str::from_utf8(input)?) {
        let module = module?;
        module.entry_points().into_iter().try_for_each(|name| exercise(&module.import(name)?))?;
    }
    Ok(())
}

fn exercise(bound: &BoundProgram) -> Outcome {
    let (program, is_small) = (bound.program(), is_small(bound.program()));
    let again = Program::parse(&program.to_string(), &BuiltInOnly).expect("a printed program");
    assert!(again == *program, "the printed program is another");
    let mut arguments = Vec::new();
    for &input in program.inputs() {
        let kind = program.value_type(input)?;
        let extents =
            kind.shape().iter().map(|size| size.as_constant().map_or(EXTENT, |n| n as usize));
        let one = Tensor::from_scalar(kind.dtype(), 1.into())?;
        arguments.push(one.broadcast(&Vec::from_iter(extents))?);
    }
    if is_small {
        drop(export(bound, &Vec::from_iter(arguments.iter().map(Tensor::shape))));
    }
    arguments.extend_from_slice(bound.bindings().constants());
    let prepared =
        RUNTIME.prepare(program, &Vec::from_iter(arguments.iter().map(InputSignature::of)))?;
    drop(prepared.explain().to_string());
    if is_small {
        prepared.run(&arguments)?;
    }
    Ok(())
}

/// A program may rightly take any time, which the fuzzer would report as a hang.
fn is_small(program: &Program) -> bool {
    let is_below = |size: &tenloom::ops::DimExpr, bound| {
        size.evaluate(&|_| Some(EXTENT as i64)).is_ok_and(|size| size <= bound)
    };
    let results = program.instructions().iter().flat_map(|instruction| instruction.results());
    let mut types = program.arguments().chain(results).flat_map(|value| program.value_type(value));
    types.all(|kind| is_below(&kind.element_count(), MOST_ELEMENTS))
        && program.instructions().iter().all(|instruction| {
            let ends_soon = match instruction.op() {
                Op::While => false,
                Op::Scan { length, .. } => is_below(length, 16),
                _ => true,
            };
            ends_soon && instruction.bodies().iter().all(|body| is_small(body.program()))
        })
}
