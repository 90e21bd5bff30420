use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tenloom_ops::Op;
use tenloom_program::{Program, Sizes};
use tenloom_runtime::{
    Backend, Compiler, Executable, InputSignature, Memory, Result, RunContext, Tensors,
};
use tenloom_tensor::{DType, Domain, Tensor};

use crate::device::Device;
use crate::driver::Driver;
use crate::generator::CudaGenerator;
use crate::native::Native;
use crate::{CudaOptions, Error};

/// An open NVIDIA GPU, to give to a [`Runtime`](tenloom_runtime::Runtime). Clones share the device, its stream, its
/// tensors and its loaded kernels.
#[derive(Clone)]
pub struct CudaBackend {
    generator: CudaGenerator,
    compiler: Compiler,
}

impl CudaBackend {
    /// Opens the first GPU.
    pub fn new() -> Result<Self, Error> {
        Self::with_options(CudaOptions::default())
    }

    /// As [`Self::new`], with choices of your own.
    pub fn with_options(options: CudaOptions) -> Result<Self, Error> {
        Ok(Self::with_driver(Arc::new(Native::open(options.device)?), options))
    }

    /// Runs on something that stands in for a GPU, whose number the options do not choose.
    pub fn with_driver(driver: Arc<dyn Driver>, options: CudaOptions) -> Self {
        let generator =
            CudaGenerator { device: Device::new(driver, &options).into(), host: options.host };
        Self { compiler: Compiler::new(generator.clone()), generator }
    }

    /// How many GPUs this process can see. If there are none, it fails with the reason.
    pub fn device_count() -> Result<usize, Error> {
        Native::count()
    }

    /// The GPU's name, as its driver gives it.
    pub fn device_name(&self) -> &str {
        &self.generator.device.driver.properties().name
    }

    /// Its compute capability, such as 90 for `sm_90`.
    pub fn architecture(&self) -> u32 {
        self.generator.device.driver.properties().architecture
    }

    /// Whether tensor cores can multiply factors of this dtype, and have passed their check against the plain kernel.
    pub fn has_tensor_cores(&self, dtype: DType) -> bool {
        let device = &self.generator.device;
        device.single.suits_tensor_cores(dtype) && device.has_tensor_cores(dtype)
    }

    /// How many kernels have been compiled so far. Those that were cached on disk do not count.
    pub fn compiled_kernels(&self) -> usize {
        self.generator.device.compiled_kernels.load(Ordering::Relaxed)
    }
}

impl Backend for CudaBackend {
    fn name(&self) -> &str {
        "cuda"
    }

    fn compiler(&self) -> Option<&Compiler> {
        Some(&self.compiler)
    }

    fn domain(&self) -> Domain {
        self.generator.device.domain
    }

    fn memory_bytes(&self) -> Option<usize> {
        Some(self.generator.device.driver.properties().memory_bytes)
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
        Ok(self.generator.device.driver.wait()?)
    }

    fn upload(&self, tensor: &Tensor, memory: &Memory) -> Result<Tensor> {
        self.generator.device.upload(tensor, memory)
    }

    fn download(&self, tensor: &Tensor, memory: &Memory) -> Result<Tensor> {
        self.generator.download(tensor, memory)
    }
}

impl fmt::Debug for CudaBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CudaBackend({})", self.device_name())
    }
}
