//! A program that is ready to run.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_program::Program;
use tenloom_tensor::Tensor;

use crate::{Error, Executable, Explanation, InputSignature, Result, Tensors};

/// A program planned for arguments of given signatures. Clones share the plan.
#[derive(Clone)]
pub struct Prepared(Arc<Plan>);

struct Plan {
    program: Program,
    signatures: Vec<InputSignature>,
    executable: Box<dyn Executable>,
}

impl Prepared {
    pub(crate) fn new(
        program: Program,
        signatures: Vec<InputSignature>,
        executable: Box<dyn Executable>,
    ) -> Self {
        Self(Arc::new(Plan { program, signatures, executable }))
    }

    /// The program.
    pub fn program(&self) -> &Program {
        &self.0.program
    }

    /// The signature of each of the program's [`arguments`](Program::arguments).
    pub fn signatures(&self) -> &[InputSignature] {
        &self.0.signatures
    }

    /// Computes the outputs, in row-major order.
    pub fn run(&self, arguments: &[Tensor]) -> Result<Tensors> {
        self.run_borrowed(&arguments.iter().collect::<SmallVec<[_; 8]>>())
    }

    /// As [`Self::run`], for tensors that are not in one list.
    #[inline]
    pub fn run_borrowed(&self, arguments: &[&Tensor]) -> Result<Tensors> {
        let _span = tracing::trace_span!("run").entered();
        self.check(arguments)?;
        self.0.executable.run(arguments)
    }

    /// The kernels that a run consists of, with their layouts and operations, and the memory it takes.
    pub fn explain(&self) -> Explanation {
        self.0.executable.explain()
    }

    /// As [`Self::explain`], with the time that each kernel takes in a run on these arguments.
    pub fn profile(&self, arguments: &[&Tensor]) -> Result<Explanation> {
        self.check(arguments)?;
        self.0.executable.profile(arguments)
    }

    #[inline]
    fn check(&self, arguments: &[&Tensor]) -> Result<()> {
        let (needed, found) = (self.signatures().len(), arguments.len());
        if needed != found {
            return Err(tenloom_program::Error::InputCount { needed, found }.into());
        }
        for (argument, (needed, tensor)) in self.signatures().iter().zip(arguments).enumerate() {
            if !needed.matches(tensor) {
                let (needed, found) = (needed.clone().into(), InputSignature::of(tensor).into());
                return Err(Error::Signature { argument, needed, found });
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").field("signatures", &self.signatures()).finish_non_exhaustive()
    }
}
