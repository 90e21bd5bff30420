//! The CPU backend: runs schedules with the kernels of `tenloom-kernels`.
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

#![forbid(unsafe_code)]

mod generator;
mod linked;

pub use tenloom_kernels::MachineCode;
use tenloom_kernels::{CpuTarget, apply_directly, apply_directly_into};
use tenloom_ops::Op;
use tenloom_program::{Program, Sizes};
use tenloom_runtime::{Backend, Compiler, Executable, InputSignature, Result, RunContext, Tensors};
use tenloom_tensor::Tensor;

use self::generator::CpuGenerator;

/// Computes on the caller's rayon pool, with the best instructions that the processor has.
#[derive(Debug)]
pub struct CpuBackend {
    compiler: Compiler,
}

impl CpuBackend {
    /// The backend, to give to a [`Runtime`](tenloom_runtime::Runtime).
    pub fn new() -> Self {
        Self::with_machine_code(MachineCode::default())
    }

    /// As [`Self::new`], saying when loops get machine code of their own.
    pub fn with_machine_code(machine_code: MachineCode) -> Self {
        Self {
            compiler: Compiler::new(CpuGenerator(CpuTarget::default().machine_code(machine_code))),
        }
    }

    /// Runs an elementwise op on a few elements in row-major order, into a tensor that is like its
    /// result and shares its memory with no other. For anything else it does nothing, and gives `false`.
    #[inline(always)]
    pub fn run_small_into(op: &Op, operands: &[&Tensor], result: &mut Tensor) -> bool {
        apply_directly_into(op, operands, result)
    }
}

impl Default for CpuBackend {
    fn default() -> Self {
        Self::new()
    }
}

impl Backend for CpuBackend {
    fn name(&self) -> &str {
        "cpu"
    }

    fn compiler(&self) -> Option<&Compiler> {
        Some(&self.compiler)
    }

    fn prepare(
        &self,
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Box<dyn Executable>> {
        self.compiler.prepare(program, arguments, sizes)
    }

    fn run_op(&self, op: &Op, operands: &[&Tensor], context: &RunContext<'_>) -> Result<Tensors> {
        if !context.memory().counts_all()
            && let Some(result) = apply_directly(op, operands)
        {
            return Ok([result].into());
        }
        self.compiler.run_op(op, operands, context.memory())
    }
}
