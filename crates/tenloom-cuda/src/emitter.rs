//! Collecting the source of a program's kernels, without a GPU.

use std::fmt;
use std::sync::{Arc, Mutex};

use tenloom_ops::Op;
use tenloom_program::{Program, Sizes};
use tenloom_runtime::{
    Backend, CodeGenerator, Compiler, Executable, InputSignature, Linked, Memory, RunContext,
    Runtime, Site, Tensors,
};
use tenloom_schedule::{Schedule, Target, Watch};
use tenloom_tensor::{DType, Domain, Layout, Scalar, Tensor};

use crate::driver::SinglePrecision;
use crate::encoder::{Abilities, encode};
use crate::generator::{CudaTarget, site};
use crate::module::Module;
use crate::{CudaOptions, Error, Outcome, lock};

/// A backend that prepares programs as a GPU with tensor cores and without cuBLAS would, and keeps their kernels' source.
/// It cannot run them. Clones share the source.
///
/// The parts of a program that depend on sizes found at run time are not prepared before they run, so they have none.
#[derive(Clone)]
pub struct Emitter {
    collector: Collector,
    compiler: Compiler,
    domain: Domain,
    /// Where constants are folded.
    host: Runtime,
}

/// The complete source of one kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SourceFile {
    /// A file name that ends in `.cu`. Different sources have different names.
    pub name: String,
    /// CUDA C++ that includes no file.
    pub source: String,
}

#[derive(Clone)]
struct Collector {
    modules: Arc<Mutex<Vec<Module>>>,
    single: SinglePrecision,
    fallback: Option<Runtime>,
}

impl Emitter {
    /// `host` computes the constants that a GPU would while it prepares a program.
    pub fn new(options: CudaOptions, host: &Runtime) -> Self {
        let collector =
            Collector { modules: Arc::default(), single: options.single, fallback: options.host };
        let (compiler, domain) = (Compiler::new(collector.clone()), Domain::on_device("cuda", 0));
        Self { collector, compiler, domain, host: host.clone() }
    }

    /// The kernels of all programs so far, in the order of their first use.
    pub fn files(&self) -> Vec<SourceFile> {
        let file = |(number, module): (usize, &Module)| {
            let source = module.source();
            let hash = xxhash_rust::xxh3::xxh3_64(source.as_bytes());
            SourceFile { name: format!("{number:03}_{}_{hash:016x}.cu", module.template), source }
        };
        lock(&self.collector.modules).iter().enumerate().map(file).collect()
    }

    /// Its tensors are the host's, under another domain.
    fn wrap(&self, tensor: &Tensor) -> Outcome<Tensor> {
        Ok(Tensor::on_device(self.domain, tensor.dtype(), tensor.layout().clone(), tensor.clone())?)
    }

    fn unwrap(tensor: &Tensor) -> Outcome<Tensor> {
        let whole: &Tensor = tensor.device_buffer().ok_or(Error::OnlyEmits)?;
        Ok(whole.clone().with_layout_as(tensor.dtype(), tensor.layout().clone())?)
    }
}

impl Backend for Emitter {
    fn name(&self) -> &str {
        "cuda"
    }

    fn compiler(&self) -> Option<&Compiler> {
        Some(&self.compiler)
    }

    fn domain(&self) -> Domain {
        self.domain
    }

    fn prepare(
        &self,
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Outcome<Box<dyn Executable>> {
        self.compiler.prepare(program, arguments, sizes)
    }

    fn run_op(&self, op: &Op, operands: &[&Tensor], _: &RunContext<'_>) -> Outcome<Tensors> {
        self.host.run_op_for(op, operands, Self::unwrap, |result| self.wrap(result))
    }

    fn upload(&self, tensor: &Tensor, _: &Memory) -> Outcome<Tensor> {
        self.wrap(tensor)
    }

    fn download(&self, tensor: &Tensor, _: &Memory) -> Outcome<Tensor> {
        Self::unwrap(tensor)
    }
}

impl fmt::Debug for Emitter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emitter").finish_non_exhaustive()
    }
}

impl CodeGenerator for Collector {
    fn target(&self) -> &dyn Target {
        &CudaTarget
    }

    fn site(&self, op: &Op, _: &[DType]) -> Outcome<Site> {
        site(op, self.fallback.as_ref())
    }

    fn link(&self, schedule: Schedule) -> Outcome<Box<dyn Linked>> {
        let abilities =
            Abilities { has_tensor_cores: &|_| true, has_blas: &|| false, single: self.single };
        let (own, mut modules) = (encode(&schedule, abilities)?.modules, lock(&self.modules));
        for module in own {
            if !modules.contains(&module) {
                modules.push(module);
            }
        }
        Ok(Box::new(Unlinked(schedule)))
    }

    fn run_on_host(&self, _: &Op, _: &[&Tensor], _: &Memory) -> Outcome<Tensors> {
        Err(Error::OnlyEmits.into())
    }

    fn allocate(&self, _: DType, _: &Layout, _: &Memory) -> Outcome<Tensor> {
        Err(Error::OnlyEmits.into())
    }

    fn is_unshared(&self, _: &mut Tensor) -> bool {
        false
    }

    fn read_scalar(&self, _: &Tensor, _: &Memory) -> Outcome<Scalar> {
        Err(Error::OnlyEmits.into())
    }
}

struct Unlinked(Schedule);

impl Linked for Unlinked {
    fn schedule(&self) -> &Schedule {
        &self.0
    }

    fn run(
        &self,
        _: &[&Tensor],
        _: &mut [Tensor],
        _: &Memory,
        _: &mut Watch<'_>,
    ) -> Outcome<Tensors> {
        Err(Error::OnlyEmits.into())
    }

    fn peak_bytes(&self) -> usize {
        0
    }
}
