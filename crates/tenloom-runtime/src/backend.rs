//! What a device must do to run programs.

use smallvec::SmallVec;
use tenloom_ops::{Op, ShapeContext, ValueType, ValueTypes};
use tenloom_program::{Program, Sizes};
use tenloom_tensor::Tensor;

use crate::{Error, Explanation, InputSignature, Result};

/// The results of an op or a program. One needs no allocation.
pub type Tensors = SmallVec<[Tensor; 1]>;

/// The types of the results of an op that runs alone, or why it cannot run on these operands.
pub fn result_types(op: &Op, operands: &[&Tensor]) -> Result<ValueTypes> {
    if op.body_count() > 0
        || op.sizes().iter().any(|size| size.find_symbol(&mut |_| true).is_some())
    {
        return Err(Error::NeedsProgram { op: op.name().into() });
    }
    let types: SmallVec<[_; 3]> = operands.iter().map(|tensor| ValueType::of(tensor)).collect();
    Ok(op.infer(&types.iter().collect::<SmallVec<[_; 3]>>(), &mut ShapeContext::default())?)
}

/// A way to compute. A [`Runtime`](crate::Runtime) checks a program's arguments for its backend.
pub trait Backend: Send + Sync + 'static {
    /// The name in messages.
    fn name(&self) -> &str;

    /// Whether [`Self::prepare`] takes programs once they are simplified and their composite ops are expanded,
    /// and not as they were traced.
    fn takes_simplified_programs(&self) -> bool {
        true
    }

    /// Plans `program` for arguments with these signatures, from which `sizes` were taken.
    fn prepare(
        &self,
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Box<dyn Executable>>;

    /// Runs one op, or fails as [`result_types`] does. A backend that has seen such a call before need
    /// not ask again. The tensors that come back may have any strides.
    fn run_op(&self, op: &Op, operands: &[&Tensor]) -> Result<Tensors>;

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
    fn run(&self, arguments: &[&Tensor]) -> Result<Tensors>;

    /// What a run does. By default that is not told.
    fn explain(&self) -> Explanation {
        Explanation::default()
    }

    /// Runs the program, and adds the time that each kernel took to its explanation.
    fn profile(&self, arguments: &[&Tensor]) -> Result<Explanation> {
        self.run(arguments).map(|_| self.explain())
    }
}
