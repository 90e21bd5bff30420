//! A program that is ready to run.

mod preparing;
mod submitting;
mod watching;

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_program::Program;
use tenloom_tensor::{DType, Layout, Located, Strided, Tensor, View, ViewMut};

pub(crate) use preparing::{PreparedCache, Preparer};

use crate::services::Services;
use crate::timeline::Activity;
use crate::{Error, Executable, Explanation, InputSignature, Result, RunContext, Tensors};

/// A program planned for arguments of given signatures. Clones share the plan, and threads can share those.
#[derive(Clone)]
pub struct Prepared(Arc<Plan>);

struct Plan {
    source: Arc<SourceProgram>,
    /// The program that the executable was made from, if that is not the source's simplified one.
    _expanded: Option<Program>,
    signatures: Vec<InputSignature>,
    /// Each output's dtype and row-major layout, or the number of one whose shape is found as the program runs.
    outputs: Result<Vec<(DType, Layout)>, usize>,
    executable: Box<dyn Executable>,
    services: Arc<Services>,
    /// Without the source and the executable.
    bytes: usize,
}

/// What all plans of one program share.
struct SourceProgram {
    program: Program,
    simplified: Program,
    bytes: usize,
}

impl Prepared {
    /// The program.
    pub fn program(&self) -> &Program {
        &self.0.source.program
    }

    /// The signature of each of the program's [`arguments`](Program::arguments).
    pub fn signatures(&self) -> &[InputSignature] {
        &self.0.signatures
    }

    /// Each output's dtype and row-major layout, unless a shape is found only as the program runs.
    pub fn outputs(&self) -> Result<&[(DType, Layout)]> {
        self.0.outputs.as_deref().map_err(|&output| Error::UnknownShape { output })
    }

    /// Computes the outputs, in row-major order. One may be a view of an argument.
    pub fn run(&self, arguments: &[Tensor]) -> Result<Tensors> {
        self.run_borrowed(&arguments.iter().collect::<SmallVec<[_; 8]>>())
    }

    /// As [`Self::run`], for tensors that are not in one list.
    #[inline]
    pub fn run_borrowed(&self, arguments: &[&Tensor]) -> Result<Tensors> {
        self.check(arguments.iter().copied())?;
        let context = self.0.services.context(None);
        self.perform(&context, || self.0.executable.run(arguments, &context))
    }

    /// As [`Self::run`], for arguments in the caller's own memory. The [outputs' shapes](Self::outputs) must be known.
    pub fn run_views(&self, arguments: &[View<'_>]) -> Result<Tensors> {
        self.check(arguments.iter())?;
        let allocate =
            |(dtype, layout): &(DType, Layout)| self.0.services.memory.allocate(*dtype, layout);
        let mut outputs = self.outputs()?.iter().map(allocate).collect::<Result<Tensors, _>>()?;
        let mut views =
            outputs.iter_mut().map(Tensor::view_mut).collect::<Result<SmallVec<[_; 2]>, _>>()?;
        self.run_into(arguments, &mut views)?;
        drop(views);
        Ok(outputs)
    }

    /// As [`Self::run_views`], into the caller's own outputs, of any strides. Row-major ones need no copy.
    ///
    /// If the run starts and then fails, they are left with any values.
    pub fn run_into(&self, arguments: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        self.check(arguments.iter())?;
        let needed = self.outputs()?;
        if needed.len() != outputs.len() {
            return Err(Error::OutputCount { needed: needed.len(), found: outputs.len() });
        }
        for (output, ((dtype, layout), given)) in needed.iter().zip(&*outputs).enumerate() {
            if (*dtype, layout.shape()) != (given.dtype(), given.shape()) {
                let needed = (*dtype, layout.shape().into());
                let found = (given.dtype(), given.shape().into());
                return Err(Error::Output { output, needed, found });
            }
        }
        let context = self.0.services.context(None);
        self.perform(&context, || self.0.executable.run_into(arguments, outputs, &context))
    }

    /// The kernels that a run consists of, with their layouts and operations, and the memory it takes.
    pub fn explain(&self) -> Explanation {
        self.0.executable.explain()
    }

    /// As [`Self::explain`], with the time that each kernel takes in a run on these arguments.
    pub fn profile(&self, arguments: &[Tensor]) -> Result<Explanation> {
        self.check(arguments.iter())?;
        let context = self.0.services.context(None);
        self.perform(&context, || self.0.executable.profile(&Vec::from_iter(arguments), &context))
    }

    pub(crate) fn services(&self) -> &Services {
        &self.0.services
    }

    pub(crate) fn buffer_bytes(&self) -> Vec<usize> {
        self.0.executable.buffer_bytes()
    }

    #[inline]
    fn perform<T>(&self, context: &RunContext<'_>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _span = tracing::trace_span!("run").entered();
        context.perform(Activity::Run, || label("run", self.program()), work)
    }

    #[inline]
    fn check<'a, M: Located + 'a>(
        &self,
        arguments: impl ExactSizeIterator<Item = &'a Strided<M>>,
    ) -> Result<()> {
        let (needed, found) = (self.signatures().len(), arguments.len());
        if needed != found {
            return Err(match self.program().captures().len() {
                count if found + count == needed => Error::MissingConstants { count },
                _ => tenloom_program::Error::InputCount { needed, found }.into(),
            });
        }
        arguments.enumerate().try_for_each(|(argument, tensor)| self.check_one(argument, tensor))
    }

    #[inline]
    pub(crate) fn check_one<M: Located>(&self, argument: usize, tensor: &Strided<M>) -> Result<()> {
        let needed = &self.signatures()[argument];
        if needed.matches(tensor) {
            Ok(())
        } else {
            Err(misfit(argument, needed, InputSignature::of(tensor)))
        }
    }
}

#[cold]
fn misfit(argument: usize, needed: &InputSignature, found: InputSignature) -> Error {
    if found.domain() != needed.domain() {
        Error::Domain { argument, found: found.domain(), needed: needed.domain() }
    } else {
        Error::Signature { argument, needed: needed.clone().into(), found: found.into() }
    }
}

/// For a timeline. The leading digits of a fingerprint tell programs apart.
fn label(verb: &str, program: &Program) -> String {
    format!("{verb} {:.8}", program.fingerprint().to_string())
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").field("signatures", &self.signatures()).finish_non_exhaustive()
    }
}
