//! The CPU backend: lowers programs to the plans of `tenloom-kernels`.
//!
//! ```
//! use tenloom_ops::{Op, ReduceOp};
//! use tenloom_runtime::Runtime;
//! use tenloom_tensor::Tensor;
//!
//! let runtime = Runtime::new(tenloom_cpu::CpuBackend::new());
//! let x = Tensor::from_vec(&[2, 2], vec![1.0_f32, 2.0, 3.0, 4.0])?;
//! let column_sums = runtime.run_op(&Op::Reduce { op: ReduceOp::Sum, axes: vec![0] }, &[&x])?;
//! assert_eq!(column_sums[0].to_vec::<f32>()?, [4.0, 6.0]);
//! # Ok::<(), tenloom_runtime::Error>(())
//! ```
//!
//! Each instruction becomes a *routine*: a few kernel plans over numbered buffers. Ops that only
//! rearrange elements become views, and cost nothing.

#![forbid(unsafe_code)]

mod block;
mod control;
mod host;
mod lower;
mod place;
mod pool;
mod routine;

use tenloom_ops::{Op, ValueType};
use tenloom_program::{Program, Provenance, Sizes};
use tenloom_runtime::{Backend, Error, Executable, InputSignature, Result};
use tenloom_tensor::Tensor;

use block::PreparedProgram;
use pool::Pool;

/// Computes on the caller's rayon pool, with the best instructions that the processor has.
///
/// It keeps up to 1 GiB of freed buffers for reuse, since fresh pages cost more than most kernels.
#[derive(Debug, Default)]
pub struct CpuBackend {
    pool: Pool,
}

impl CpuBackend {
    /// A backend that holds no buffers yet.
    pub fn new() -> Self {
        Self::default()
    }
}

const NAME: &str = "cpu";

impl Backend for CpuBackend {
    fn name(&self) -> &str {
        NAME
    }

    fn prepare(
        &self,
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Box<dyn Executable>> {
        Ok(Box::new(PreparedProgram::new(program, arguments, sizes, self.pool.clone())?))
    }

    fn run_op(&self, op: &Op, operands: &[&Tensor], results: &[ValueType]) -> Result<Vec<Tensor>> {
        if host::runs(op) {
            return host::run(op, operands, &Provenance::default());
        }
        let signatures = operands.iter().map(|tensor| InputSignature::of(tensor)).collect();
        lower::op(op, signatures, results)?.run(operands, &self.pool)
    }
}

fn unsupported(op: &Op) -> Error {
    Error::Unsupported { backend: NAME.into(), op: op.name().into() }
}

fn kernel_error(error: tenloom_kernels::Error) -> Error {
    match error {
        tenloom_kernels::Error::Tensor(error) => error.into(),
        error => Error::Backend(error.into()),
    }
}
