//! The kernels' entry point for linear algebra, which writes into memory of the caller's.

use tenloom_cpu::CpuBackend;
use tenloom_kernels::evaluate_linalg;
use tenloom_ops::Op;
use tenloom_ops::linalg::{Defect, MatrixError, MatrixOp};
use tenloom_runtime::Runtime;
use tenloom_tensor::{DType, Tensor};

use crate::compare::{Outcome, compare};
use crate::draw::{Draw, Values};
use crate::table::{is_linalg, row};

fn evaluate(op: &Op, operands: &[Tensor], results: &mut [Tensor]) -> Outcome<()> {
    let operands = operands.iter().map(Tensor::view).collect::<Result<Vec<_>, _>>()?;
    let mut results = results.iter_mut().map(Tensor::view_mut).collect::<Result<Vec<_>, _>>()?;
    evaluate_linalg(op, &operands, &mut results).map_err(|error| error as _)
}

#[test]
fn results_may_have_any_strides_and_earlier_values() -> Outcome<()> {
    let cpu = Runtime::new(CpuBackend::new());
    for info in Op::catalog().filter(|info| is_linalg(info.name)) {
        let mut successes = 0;
        for &dtype in DType::PRIMITIVES.iter().filter(|&&dtype| info.accepts.contains(dtype)) {
            for seed in 0..24 {
                let mut draw = Draw::new(seed, dtype, 1);
                let case = row(info.name, &mut draw).unwrap();
                let Ok(expected) = cpu.run(case.trace()?.program(), &case.operands) else {
                    continue;
                };
                let mut used = |like: &Tensor| loop {
                    let tensor = draw.tensor_of(like.dtype(), like.shape(), Values::Wild);
                    if tensor.layout().is_non_overlapping() {
                        break tensor;
                    }
                };
                let mut found = Vec::from_iter(expected.iter().map(&mut used));
                evaluate(&case.op, &case.operands, &mut found)?;
                found.iter().zip(&expected).try_for_each(|(x, y)| compare(x, y, 0.0))?;
                successes += usize::from(!case.operands[0].layout().is_empty());
            }
        }
        assert!(successes > 0, "{} always failed", info.name);
    }
    Ok(())
}

#[test]
fn wrong_arguments_and_bad_matrices_are_errors() -> Outcome<()> {
    let (cholesky, zeros) =
        (Op::Matrix(MatrixOp::Cholesky), |shape| Tensor::zeros(DType::F64, shape));
    for (op, operand, result, message) in [
        (&Op::Clamp, &[2, 2][..], &[2, 2][..], "not an op of linear algebra"),
        (&cholesky, &[2], &[2], "must have rank 2"),
        (&cholesky, &[2, 3], &[2, 3], "must be square"),
        (&cholesky, &[2, 2], &[3, 3], "the results must be [f64[2, 2]], not [f64[3, 3]]"),
    ] {
        let error = evaluate(op, &[zeros(operand)?], &mut [zeros(result)?]).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
    let batch = Tensor::from_vec(&[3, 1, 1], vec![1.0, -1.0, 0.0])?;
    let error = evaluate(&cholesky, &[batch], &mut [zeros(&[3, 1, 1])?]).unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&MatrixError::new(vec![1], Defect::NotPositiveDefinite)));
    Ok(())
}
