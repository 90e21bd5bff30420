use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tenloom_ops::Op;
use tenloom_program::{Program, Sizes};
use tenloom_runtime::{
    Backend, Compiler, Executable, InputSignature, Memory, Result, RunContext, Tensors,
};
use tenloom_tensor::{DType, Domain, Tensor};

use crate::generator::GpuGenerator;
use crate::queue::Queue;
use crate::{Error, GpuOptions, transfer};

/// An open GPU, to give to a [`Runtime`](tenloom_runtime::Runtime). Clones share the device, its tensors and its
/// compiled shaders.
#[derive(Clone)]
pub struct GpuBackend {
    pub(crate) queue: Arc<Queue>,
    compiler: Compiler,
}

impl GpuBackend {
    /// Opens the best adapter that there is.
    pub fn new() -> Result<Self, Error> {
        Self::with_options(GpuOptions::default())
    }

    /// As [`Self::new`], with choices of your own.
    pub fn with_options(options: GpuOptions) -> Result<Self, Error> {
        let queue = Arc::new(Queue::open(&options)?);
        let compiler = Compiler::new(GpuGenerator { queue: queue.clone(), host: options.host });
        Ok(Self { queue, compiler })
    }

    /// The adapter's name, as its driver gives it.
    pub fn adapter(&self) -> &str {
        &self.queue.adapter.name
    }

    /// Whether the adapter is a driver that computes on the CPU.
    pub fn is_software(&self) -> bool {
        self.queue.adapter.is_software
    }

    /// Whether ops on this dtype run on the device. Only those with 64-bit parts may not.
    pub fn supports(&self, dtype: DType) -> bool {
        self.queue.adapter.has(dtype)
    }

    /// The most bytes of one tensor, in which an element takes four at least.
    pub fn max_tensor_bytes(&self) -> usize {
        self.queue.adapter.limits.max_buffer_size as usize
    }

    /// How many shaders have been compiled so far.
    pub fn compiled_shaders(&self) -> usize {
        self.queue.compiled_shaders.load(Ordering::Relaxed)
    }
}

impl Backend for GpuBackend {
    fn name(&self) -> &str {
        "gpu"
    }

    fn compiler(&self) -> Option<&Compiler> {
        Some(&self.compiler)
    }

    fn domain(&self) -> Domain {
        self.queue.domain
    }

    fn memory_bytes(&self) -> Option<usize> {
        self.queue.adapter.memory_bytes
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
        self.compiler.run_op(op, operands, context.memory())
    }

    fn synchronize(&self) -> Result<()> {
        self.queue.wait()
    }

    fn upload(&self, tensor: &Tensor, memory: &Memory) -> Result<Tensor> {
        transfer::upload(&self.queue, tensor, memory)
    }

    fn download(&self, tensor: &Tensor, memory: &Memory) -> Result<Tensor> {
        transfer::download(&self.queue, tensor, memory)
    }
}

impl fmt::Debug for GpuBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GpuBackend({})", self.adapter())
    }
}
