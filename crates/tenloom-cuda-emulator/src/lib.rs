//! A stand-in for an NVIDIA GPU, on which the tests run the whole CUDA backend. It needs Linux and g++ 12 or later.
//!
//! g++ compiles each kernel's source, unchanged, behind `shim.h`. A fibre runs each thread as far as it can get, so a missing
//! barrier gives a wrong result. Fresh memory is filled with ones, a guard page ends each allocation, and misaligned or
//! undefined operations trap. tenloom's CPU backend stands in for cuBLAS, cuSOLVER and cuFFT.
//!
//! It shows nothing about speed, nor about how NVIDIA's hardware and libraries differ from their manuals.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod fibres;
mod kernel;
mod memory;
mod routines;

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tenloom::cuda::driver::{
    DevicePointer, Driver, Function, Graph, Launch, Library, Properties, Routine, Workspace,
};
use tenloom::cuda::{CudaBackend, CudaOptions, Error};

use self::kernel::Kernel;
use self::memory::DeviceMemory;

/// What kind of device to emulate.
#[derive(Clone, Debug)]
pub struct Model {
    /// Its compute capability, such as 90.
    pub architecture: u32,
    #[allow(missing_docs)]
    pub memory_bytes: usize,
    /// The libraries that are not installed.
    pub missing: Vec<Library>,
    /// A text to replace in every kernel and in the shim, and its replacement.
    pub fault: Option<[&'static str; 2]>,
}

impl Default for Model {
    fn default() -> Self {
        Self { architecture: 90, memory_bytes: 16 << 30, missing: Vec::new(), fault: None }
    }
}

/// How often a backend has asked for each thing.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct Counters {
    /// Of single kernels, outside graphs.
    pub launches: AtomicUsize,
    pub graph_launches: AtomicUsize,
    pub graph_updates: AtomicUsize,
    pub allocations: AtomicUsize,
    pub read_bytes: AtomicUsize,
}

/// The device. It does each thing at once, on the thread that asks.
#[derive(Debug)]
pub struct Emulator {
    #[allow(missing_docs)]
    pub counters: Arc<Counters>,
    /// So many of the next calls to `geev` give vectors with a large residual, as balancing can.
    pub spoilt_eigenvectors: AtomicUsize,
    model: Model,
    properties: Properties,
    memory: Mutex<DeviceMemory>,
}

impl Emulator {
    /// Fails if there is no g++.
    pub fn new(model: Model) -> Result<Arc<Self>, Error> {
        let Model { architecture, memory_bytes, .. } = model;
        let (name, compiler) =
            (format!("emulated sm_{architecture}"), kernel::compiler_identity(&model)?);
        let properties = Properties { name, number: 0, architecture, memory_bytes, compiler };
        Ok(Arc::new(Self {
            counters: Arc::default(),
            spoilt_eigenvectors: 0.into(),
            model,
            properties,
            memory: DeviceMemory::new(memory_bytes).into(),
        }))
    }

    /// The bytes of all allocations that have not been freed.
    pub fn allocated_bytes(&self) -> usize {
        self.memory().allocated_bytes()
    }

    fn memory(&self) -> std::sync::MutexGuard<'_, DeviceMemory> {
        self.memory.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

/// The first GPU, or else an emulator. With the variable `TENLOOM_CUDA` set, there must be a GPU.
pub fn gpu_or_emulator(options: CudaOptions) -> Result<CudaBackend, Error> {
    match CudaBackend::with_options(options.clone()) {
        Err(error) if std::env::var_os("TENLOOM_CUDA").is_none() => {
            // A test harness would hide what `eprintln` says.
            _ = writeln!(std::io::stderr(), "emulated: {error}");
            Ok(CudaBackend::with_driver(Emulator::new(Model::default())?, options))
        }
        opened => opened,
    }
}

fn failure(call: &'static str, message: impl ToString) -> Error {
    Error::Call { call, message: message.to_string() }
}

/// # Safety
///
/// As for [`Driver::launch`].
unsafe fn run(Launch { function, blocks, parameter }: Launch<'_>) -> Result<(), Error> {
    let kernel: &Kernel = function
        .downcast_ref()
        .ok_or_else(|| failure("a launch", "the kernel is another driver's"))?;
    // SAFETY: the caller's promise.
    unsafe { kernel.run(blocks, parameter) }
}

impl Driver for Emulator {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn has_blas(&self) -> bool {
        !self.model.missing.contains(&Library::Blas)
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>, Error> {
        kernel::compile(source, &self.model)
    }

    unsafe fn load(&self, image: &[u8], _: &str) -> Result<Function, Error> {
        // SAFETY: the caller's promise.
        Ok(Arc::new(unsafe { Kernel::load(image) }?))
    }

    fn allocate(&self, bytes: usize) -> Result<DevicePointer, Error> {
        self.counters.allocations.fetch_add(1, Ordering::Relaxed);
        self.memory().allocate(bytes)
    }

    unsafe fn free(&self, memory: DevicePointer) {
        self.memory().free(memory);
    }

    unsafe fn write(&self, to: DevicePointer, bytes: &[u8]) -> Result<(), Error> {
        self.memory().stretch(to, bytes.len()).map(|own| own.copy_from_slice(bytes))
    }

    unsafe fn read(&self, from: DevicePointer, bytes: &mut [u8]) -> Result<(), Error> {
        self.counters.read_bytes.fetch_add(bytes.len(), Ordering::Relaxed);
        self.memory().stretch(from, bytes.len()).map(|own| bytes.copy_from_slice(own))
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<(), Error> {
        self.counters.launches.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { run(launch) }
    }

    unsafe fn record(&self, launches: &[Launch<'_>]) -> Result<Box<dyn Graph>, Error> {
        Ok(Box::new(Recorded {
            nodes: launches.iter().copied().map(Node::of).collect(),
            counters: self.counters.clone(),
        }))
    }

    unsafe fn call(
        &self,
        routine: &Routine,
        operands: &[DevicePointer],
        workspace: Workspace<'_>,
    ) -> tenloom::runtime::Result<()> {
        let library = match routine {
            Routine::Gemm(_) | Routine::Trsm { .. } => Library::Blas,
            Routine::Fourier { .. } => Library::Fft,
            _ => Library::Solver,
        };
        if self.model.missing.contains(&library) {
            return Err(Error::Missing { library }.into());
        }
        workspace(1024)?;
        Ok(routines::call(self, routine, operands).map_err(|error| failure("a routine", error))?)
    }

    fn wait(&self) -> Result<(), Error> {
        Ok(())
    }
}

struct Node {
    function: Function,
    blocks: u32,
    parameter: Vec<u8>,
}

impl Node {
    fn of(Launch { function, blocks, parameter }: Launch<'_>) -> Self {
        Self { function: function.clone(), blocks, parameter: parameter.into() }
    }
}

struct Recorded {
    nodes: Vec<Node>,
    counters: Arc<Counters>,
}

impl Graph for Recorded {
    unsafe fn update(&mut self, number: usize, launch: Launch<'_>) -> Result<(), Error> {
        self.counters.graph_updates.fetch_add(1, Ordering::Relaxed);
        if !Arc::ptr_eq(&self.nodes[number].function, launch.function) {
            return Err(failure("an update of a graph", "the node has another kernel"));
        }
        self.nodes[number] = Node::of(launch);
        Ok(())
    }

    unsafe fn launch(&mut self) -> Result<(), Error> {
        self.counters.graph_launches.fetch_add(1, Ordering::Relaxed);
        self.nodes.iter().try_for_each(|Node { function, blocks, parameter }| {
            // SAFETY: the caller's promise.
            unsafe { run(Launch { function, blocks: *blocks, parameter }) }
        })
    }
}
