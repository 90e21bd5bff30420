//! What a runtime checks and remembers for its backend.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tenloom_ops::{BuiltInOnly, DimExpr, Op};
use tenloom_program::{Program, Sizes};
use tenloom_reference::ReferenceBackend;
use tenloom_runtime::{Backend, Error, Executable, InputSignature, Result, Runtime};
use tenloom_tensor::{DType, Tensor};

struct Counting(Arc<AtomicUsize>);

impl Backend for Counting {
    fn name(&self) -> &str {
        "counting"
    }

    fn prepare(
        &self,
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Box<dyn Executable>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        ReferenceBackend.prepare(program, arguments, sizes)
    }

    fn run_op(&self, op: &Op, operands: &[&Tensor]) -> Result<tenloom_runtime::Tensors> {
        ReferenceBackend.run_op(op, operands)
    }
}

fn negation() -> Program {
    let text = "tenloom 1 input %x: f32[x0.0] %y: f32[x0.0] = neg(%x) return %y";
    Program::parse(text, &BuiltInOnly).unwrap()
}

fn zeros(length: usize) -> Tensor {
    Tensor::zeros(DType::F32, &[length]).unwrap()
}

#[test]
fn equal_programs_share_a_plan_until_it_is_the_oldest_of_many() {
    let count = Arc::new(AtomicUsize::new(0));
    let runtime = Runtime::new(Counting(count.clone()));
    let plans_after = |tensor: Tensor| {
        runtime.run(&negation(), &[tensor]).unwrap();
        count.load(Ordering::Relaxed)
    };
    assert_eq!(plans_after(zeros(2)), 1);
    assert_eq!(plans_after(zeros(5).slice_axis(0, 3..).unwrap()), 1);
    assert_eq!((3..300).map(|length| plans_after(zeros(length))).max(), Some(298));
    assert_eq!(plans_after(zeros(299)), 298);
    assert_eq!(plans_after(zeros(2)), 299);
}

#[test]
fn calls_that_do_not_fit_never_reach_the_backend() {
    let runtime = Runtime::new(ReferenceBackend);
    let prepared = runtime.prepare(&negation(), &[InputSignature::of(&zeros(2))]).unwrap();
    assert_eq!(
        prepared.run(&[zeros(3)]).unwrap_err().to_string(),
        "argument 0 is f32[3] with strides [1] on the host, but the program was prepared for f32[2] \
         with strides [1] on the host"
    );
    assert!(prepared.run(&[]).is_err());
    let symbolic = Op::Reshape { shape: vec![DimExpr::input(0, 0)] };
    assert!(matches!(runtime.run_op(&symbolic, &[&zeros(2)]), Err(Error::NeedsProgram { .. })));
    assert!(matches!(runtime.run_op(&Op::Select, &[&zeros(2)]), Err(Error::Op(_))));
}
