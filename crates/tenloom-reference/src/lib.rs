//! A naive, obviously right backend that tests compare against.
//!
//! It computes each element of each result on its own, straight from the op's definition, in
//! 128-bit integers and `f64`. It shares no kernel and no planning with any other backend. Of the ops of
//! linear algebra it has only the Fourier transforms.
//!
//! ```
//! use tenloom_ops::{Op, UnaryOp};
//! use tenloom_runtime::Runtime;
//! use tenloom_tensor::Tensor;
//!
//! let runtime = Runtime::new(tenloom_reference::ReferenceBackend);
//! let x = Tensor::from_vec(&[2], vec![5_i8, -128])?;
//! assert_eq!(runtime.run_op(&Op::Unary(UnaryOp::Neg), &[&x])?[0].to_vec::<i8>()?, [-5, -128]);
//! # Ok::<(), tenloom_runtime::Error>(())
//! ```

#![forbid(unsafe_code)]

mod elements;
mod fourier;
mod grouped;
mod indexing;
mod interpreter;
mod math;
mod ops;
mod product;
mod structure;

use tenloom_ops::Op;
use tenloom_program::{Program, Provenance, Sizes};
use tenloom_runtime::{
    Backend, Error, Executable, InputSignature, Result, RunContext, Tensors, result_types,
};
use tenloom_tensor::Tensor;

/// The backend. It is slow: an einsum costs the product of all its labels' sizes.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReferenceBackend;

impl Backend for ReferenceBackend {
    fn name(&self) -> &str {
        "reference"
    }

    fn takes_simplified_programs(&self) -> bool {
        false
    }

    fn computes_statistics(&self) -> bool {
        true
    }

    fn prepare(
        &self,
        program: &Program,
        _: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Box<dyn Executable>> {
        Ok(Box::new(Interpreted { program: program.clone(), sizes }))
    }

    fn run_op(&self, op: &Op, operands: &[&Tensor], _: &RunContext<'_>) -> Result<Tensors> {
        let results = result_types(op, operands)?;
        Ok(ops::evaluate(op, operands, &results, &Provenance::default())?.into())
    }
}

struct Interpreted {
    program: Program,
    sizes: Sizes,
}

impl Executable for Interpreted {
    fn run(&self, arguments: &[&Tensor], _: &RunContext<'_>) -> Result<Tensors> {
        let arguments: Vec<_> = arguments.iter().copied().cloned().collect();
        let outputs = interpreter::run(&self.program, &arguments, &mut self.sizes.clone())?;
        let dense = |x: &Tensor| elements::rearrange(x, x.shape(), |index| Some(index.into()));
        outputs.iter().map(dense).collect()
    }
}

fn unsupported(op: &Op) -> Error {
    Error::Unsupported { backend: ReferenceBackend.name().into(), op: op.name().into() }
}
