//! Linear algebra as steps of a schedule.

use tenloom_cpu::CpuBackend;
use tenloom_ops::BuiltInOnly;
use tenloom_ops::linalg::{Defect, MatrixError};
use tenloom_program::Program;
use tenloom_runtime::{InputSignature, Runtime};
use tenloom_tensor::Tensor;

use crate::compare::Outcome;

#[test]
fn a_factorisation_does_not_split_its_program() -> Outcome<()> {
    let text = "tenloom 1  input %a: f64[3, 1, 1]  %b: f64[3, 1, 1] = neg(%a)
        %l: f64[3, 1, 1] = cholesky(%b)  %y: f64[3, 1, 1] = add(%l, %a)  return %y";
    let (program, cpu) = (Program::parse(text, &BuiltInOnly)?, Runtime::new(CpuBackend::new()));
    let batch = |values: [f64; 3]| Tensor::from_vec(&[3, 1, 1], values.into());
    let prepared = cpu.prepare(&program, &[InputSignature::of(&batch([0.0; 3])?)])?;
    assert_eq!(prepared.explain().schedules.len(), 1);
    assert_eq!(prepared.run(&[batch([-1.0, -4.0, -9.0])?])?[0].to_vec::<f64>()?, [0.0, -2.0, -6.0]);

    let error = prepared.run(&[batch([-1.0, 1.0, 0.0])?]).unwrap_err();
    let expected = MatrixError::new(vec![1], Defect::NotPositiveDefinite);
    assert_eq!(MatrixError::of(&error), Some(&expected));
    Ok(())
}
