//! What a device must do to run programs.

use tenloom_ops::{Op, ValueType};
use tenloom_program::{Program, Sizes};
use tenloom_tensor::Tensor;

use crate::{InputSignature, Result};

/// A way to compute. A [`Runtime`](crate::Runtime) checks every call before its backend sees it.
pub trait Backend: Send + Sync + 'static {
    /// The name in messages.
    fn name(&self) -> &str;

    /// Plans `program` for arguments with these signatures, from which `sizes` were taken.
    fn prepare(
        &self,
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Box<dyn Executable>>;

    /// Runs one op that has no sub-program and no symbol in its sizes. `results` are the types that
    /// its shape rule gives. The tensors that come back may have any strides.
    fn run_op(&self, op: &Op, operands: &[&Tensor], results: &[ValueType]) -> Result<Vec<Tensor>>;

    /// Moves a host tensor to where the backend computes. By default that is the host.
    fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        tensor.view()?;
        Ok(tensor.clone())
    }

    /// Moves one of the backend's tensors to the host.
    fn download(&self, tensor: &Tensor) -> Result<Tensor> {
        Ok(tensor.clone())
    }
}

/// A program that a [`Backend`] has planned.
pub trait Executable: Send + Sync {
    /// Computes the outputs, in row-major order, from arguments that match their signatures.
    fn run(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>>;
}
