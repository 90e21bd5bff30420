//! Holding a backend to the reference on every op: eagerly, and in a program traced without any size. The shapes
//! inferred in that trace must be those that the op's row in the table works out.

use tenloom_ops::{ExtensionOp, Op, Resolver};
use tenloom_program::{Program, Sizes};
use tenloom_reference::ReferenceBackend;
use tenloom_runtime::{Runtime, Tensors};
use tenloom_tensor::{DType, Element, Tensor};

use crate::compare::{Outcome, compare};
use crate::draw::{Draw, Triple};
use crate::table::{Case, Twice, row};

/// An op for which `most_elements` gives nothing is left out.
pub(crate) fn check_every_op(
    runtime: &Runtime,
    seeds: std::ops::Range<u64>,
    dtypes: &[DType],
    most_elements: fn(&str) -> Option<usize>,
) {
    let runtimes = [runtime.clone(), Runtime::new(ReferenceBackend)];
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

fn check(case: &Case, [tested, reference]: &[Runtime; 2]) -> Outcome<()> {
    let program = case.trace()?.program().clone();
    if Program::parse(&program.to_string(), &TestTypes)? != program {
        return Err(format!("the text does not round-trip:\n{program}").into());
    }
    // The reference has no factorisations. NumPy checks their values in tenloom-linalg, and here they must not depend on strides.
    let is_factorisation = case.op.is_linalg() && !matches!(case.op, Op::Fourier { .. });
    let reference = if is_factorisation { tested } else { reference };
    let expected = if is_factorisation {
        let dense = case.operands.iter().map(row_major).collect::<Outcome<Vec<_>>>()?;
        on(tested, &dense, |x| tested.run(&program, x))
    } else {
        reference.run(&program, &case.operands)
    };
    let expected = expected.map_err(|error| error.to_string());
    let mut candidates = vec![on(tested, &case.operands, |x| tested.run(&program, x))];
    let types: Vec<_> = case.operands.iter().map(|x| (x.dtype(), x.shape())).collect();
    let mut sizes = Sizes::of_call(&program, &types)?;
    if case.op.body_count() == 0 {
        let op = sizes.resolve(&case.op)?;
        candidates.extend([tested, reference].map(|runtime| {
            on(runtime, &case.operands, |x| runtime.run_op(&op, &Vec::from_iter(x)))
        }));
    }
    for found in candidates {
        match (found, &expected) {
            (Ok(found), Ok(expected)) if found.len() == expected.len() => {
                found.iter().zip(expected).try_for_each(|(x, y)| compare(x, y, case.ulps))?
            }
            (Err(error), Err(expected))
                if (is_factorisation || matches!(case.op, Op::Check { .. }))
                    && error.to_string() == *expected => {}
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

fn row_major(x: &Tensor) -> Outcome<Tensor> {
    let mut dense = Tensor::zeros(x.dtype(), x.shape())?;
    dense.view_mut()?.copy_from(&x.view()?)?;
    Ok(dense)
}

/// From host tensors to host tensors.
fn on(
    runtime: &Runtime,
    operands: &[Tensor],
    run: impl Fn(&[Tensor]) -> tenloom_runtime::Result<Tensors>,
) -> tenloom_runtime::Result<Tensors> {
    let operands = operands.iter().map(|x| runtime.upload(x)).collect::<Result<Vec<_>, _>>()?;
    run(&operands)?.iter().map(|result| runtime.download(result)).collect()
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
