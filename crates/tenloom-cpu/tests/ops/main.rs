//! Every op, in every dtype that it takes, on random shapes and strides.
//!
//! The CPU backend must equal the reference, eagerly and in a program traced without any size, and
//! the shapes inferred in that trace must be those that the op's row in the table works out.

mod compare;
mod draw;
mod table;

use tenloom_cpu::CpuBackend;
use tenloom_ops::{ExtensionOp, Op, Resolver};
use tenloom_program::{Program, Sizes};
use tenloom_reference::ReferenceBackend;
use tenloom_runtime::Runtime;
use tenloom_tensor::{DType, Element};

use compare::{Outcome, compare};
use draw::{Draw, Triple};
use table::{Case, Twice, row};

#[test]
fn every_op_agrees_with_the_reference_on_small_tensors() {
    check_every_op(0..24, &[DType::PRIMITIVES, &[Triple::DTYPE]].concat(), |_| Some(1));
}

/// These cross the kernels' tiles, and the largest are split between threads.
#[test]
fn every_op_agrees_with_the_reference_on_large_tensors() {
    // The reference takes quadratic time for some ops, and others' rows have short axes only.
    let dtypes = [DType::Bool, DType::I16, DType::F32, DType::Complex64];
    check_every_op(100..101, &dtypes, |name| match name {
        "add" | "transpose" | "sum" => Some(300_000),
        "sub" | "less" | "select" | "convert" | "abs" | "reshape" | "pad" => Some(40_000),
        "sum_of_squares" | "max" | "any" | "argmax" | "tril" => Some(40_000),
        "cumsum" | "cummin" => Some(700),
        "sort" | "argsort" | "concatenate" => Some(100),
        _ => None,
    });
}

fn check_every_op(
    seeds: std::ops::Range<u64>,
    dtypes: &[DType],
    most_elements: fn(&str) -> Option<usize>,
) {
    let runtimes = [Runtime::new(CpuBackend::new()), Runtime::new(ReferenceBackend)];
    for (number, info) in Op::catalog().enumerate() {
        let Some(most_elements) = most_elements(info.name) else { continue };
        let dtypes = dtypes.iter().enumerate();
        for (kind, &dtype) in dtypes.filter(|&(_, &dtype)| info.accepts.contains(dtype)) {
            for seed in seeds.clone() {
                let mut draw = Draw::new(
                    seed << 32 | (number as u64) << 8 | kind as u64,
                    dtype,
                    most_elements,
                );
                let case =
                    row(info.name, &mut draw).unwrap_or_else(|| panic!("{} has no row", info.name));
                assert_eq!(case.op.info().name, info.name);
                if let Err(failure) = check(&case, &runtimes) {
                    let operands = case
                        .operands
                        .iter()
                        .map(|x| format!("{}: {}\n{x}\n", x.dtype(), x.layout()));
                    panic!(
                        "{:?}, seed {seed}: {failure}\n{}",
                        case.op,
                        operands.collect::<String>()
                    );
                }
            }
        }
    }
}

fn check(case: &Case, [cpu, reference]: &[Runtime; 2]) -> Outcome<()> {
    let program = case.trace()?.program().clone();
    if Program::parse(&program.to_string(), &TestTypes)? != program {
        return Err(format!("the text does not round-trip:\n{program}").into());
    }
    let expected = reference.run(&program, &case.operands).map_err(|error| error.to_string());
    let mut candidates = vec![cpu.run(&program, &case.operands)];
    let types: Vec<_> = case.operands.iter().map(|x| (x.dtype(), x.shape())).collect();
    let mut sizes = Sizes::of_call(&program, &types)?;
    if case.op.body_count() == 0 {
        let (op, operands) = (sizes.resolve(&case.op)?, case.operands.iter().collect::<Vec<_>>());
        candidates.extend([cpu, reference].map(|runtime| runtime.run_op(&op, &operands)));
    }
    for found in candidates {
        match (found, &expected) {
            (Ok(found), Ok(expected)) if found.len() == expected.len() => {
                found.iter().zip(expected).try_for_each(|(x, y)| compare(x, y, case.ulps))?
            }
            (Err(error), Err(expected))
                if matches!(case.op, Op::Check { .. }) && error.to_string() == *expected => {}
            (found, _) => return Err(format!("gave {found:?}, not {expected:?}").into()),
        }
    }
    if let (Ok(results), Some(instruction)) = (expected, program.instructions().last()) {
        sizes.define(&program, instruction, &results)?;
        let inferred =
            program.outputs().iter().map(|&output| sizes.shape(program.value_type(output)?));
        let inferred = inferred.collect::<Result<Vec<_>, _>>()?;
        if inferred != case.shapes {
            return Err(format!("the shapes are {inferred:?}, not {:?}", case.shapes).into());
        }
    }
    Ok(())
}

struct TestTypes;

impl Resolver for TestTypes {
    fn extension(&self, _: &str, _: &str) -> Option<ExtensionOp> {
        Some(ExtensionOp::new(Twice))
    }

    fn custom_dtype(&self, _: &str) -> Option<DType> {
        Some(Triple::DTYPE)
    }
}
