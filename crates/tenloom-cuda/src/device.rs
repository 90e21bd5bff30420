//! An open GPU: its memory and its loaded kernels.

#![allow(unsafe_code)]

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;
use tenloom_runtime::{Memory, Pooled};
use tenloom_tensor::{self as tensor, DType, Domain, Layout, Tensor};

use crate::cache::{DiskCache, Key};
use crate::driver::{DevicePointer, Driver, Function, SinglePrecision};
use crate::module::Module;
use crate::{CudaOptions, Error, Outcome, lock};

/// Beyond this many, the kernels that no plan holds are unloaded.
const MOST_KERNELS: usize = 4096;
/// NVRTC is a whole C++ compiler, and expects the stack of a main thread.
const COMPILER_STACK: usize = 8 << 20;
/// The sizes of allocations are multiples of this.
const GRANULE: usize = 16;

/// Memory of the device's, which is freed when this is dropped.
#[derive(Debug)]
pub(crate) struct Allocation {
    pub start: DevicePointer,
    driver: Arc<dyn Driver>,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the driver gave this memory, and whoever queues work on it holds this.
        unsafe { self.driver.free(self.start) }
    }
}

/// The owner of a device tensor's storage.
pub(crate) type Buffer = Arc<Pooled<Allocation>>;

pub(crate) fn is_unshared(tensor: &mut Tensor) -> bool {
    tensor.unshared_device_buffer::<Buffer>().is_some_and(|it| Arc::strong_count(it) == 1)
}

#[derive(Debug)]
pub(crate) struct Device {
    pub driver: Arc<dyn Driver>,
    pub domain: Domain,
    pub single: SinglePrecision,
    pub compiled_kernels: AtomicUsize,
    /// For each dtype that has been asked about, whether its tensor cores give right results.
    pub tensor_cores: Mutex<FxHashMap<DType, bool>>,
    kernels: Mutex<FxHashMap<Module, Function>>,
    cache: DiskCache,
}

impl Device {
    pub(crate) fn new(driver: Arc<dyn Driver>, options: &CudaOptions) -> Self {
        let (compiled_kernels, tensor_cores, kernels) = Default::default();
        let (domain, cache) = (
            Domain::on_device("cuda", driver.properties().number),
            DiskCache::new(options.cache_folder.clone()),
        );
        Self {
            driver,
            domain,
            single: options.single,
            compiled_kernels,
            tensor_cores,
            kernels,
            cache,
        }
    }

    /// Memory of any contents, from a runtime's pool and under its budget.
    pub(crate) fn allocate(&self, bytes: usize, memory: &Memory) -> Outcome<Buffer> {
        let bytes = bytes.max(1).checked_next_multiple_of(GRANULE).ok_or(Error::OutOfMemory)?;
        let create = || {
            Outcome::Ok(Allocation {
                start: self.driver.allocate(bytes)?,
                driver: self.driver.clone(),
            })
        };
        Ok(Arc::new(memory.lend_on_device(bytes, create)?))
    }

    pub(crate) fn allocate_tensor(
        &self,
        dtype: DType,
        layout: &Layout,
        memory: &Memory,
    ) -> Outcome<Tensor> {
        let buffer = self.allocate(layout.byte_span(dtype)?, memory)?;
        Ok(Tensor::on_device(self.domain, dtype, layout.clone(), buffer)?)
    }

    /// The memory that a tensor's layout lies within. A pending tensor is waited for.
    pub(crate) fn buffer_of<'t>(&self, tensor: &'t Tensor) -> Outcome<&'t Buffer> {
        if let Some(producer) = tensor.producer() {
            producer.wait().map_err(tensor::Error::Producer)?;
        }
        let own = tensor.device_buffer().filter(|_| tensor.domain() == self.domain);
        Ok(own.ok_or(tensor::Error::NotOnDevice)?)
    }

    /// The kernel of each module. Those that are not loaded yet are compiled side by side.
    ///
    /// That takes threads of its own: a thread of rayon's that waits may start another task, which could need this one's plan.
    pub(crate) fn load_all(&self, modules: &[Module]) -> Outcome<Vec<Function>> {
        let missing =
            Vec::from_iter(modules.iter().filter(|it| !lock(&self.kernels).contains_key(it)));
        // The kernels are held here, so that none is unloaded before it is looked up below.
        let (loaded, next) =
            (Vec::from_iter(missing.iter().map(|_| OnceLock::new())), AtomicUsize::new(0));
        let work = || {
            while let number = next.fetch_add(1, Ordering::Relaxed)
                && let Some(module) = missing.get(number)
            {
                _ = loaded[number].set(self.load(module));
            }
        };
        if missing.len() > 1 {
            let threads =
                std::thread::available_parallelism().map_or(1, NonZero::get).min(missing.len());
            std::thread::scope(|scope| {
                // A thread that the system refuses leaves its share to the others.
                (1..threads).for_each(|_| {
                    _ = std::thread::Builder::new()
                        .stack_size(COMPILER_STACK)
                        .spawn_scoped(scope, work)
                });
                work();
            });
        }
        loaded.iter().filter_map(OnceLock::get).try_for_each(|it| it.clone().map(drop))?;
        Ok(modules.iter().map(|module| self.load(module)).collect::<Result<_, _>>()?)
    }

    fn load(&self, module: &Module) -> Result<Function, Error> {
        if let Some(known) = lock(&self.kernels).get(module) {
            return Ok(known.clone());
        }
        let source = module.source();
        let key = Key::new(&self.driver.properties().compiler, &source);
        let image = self.cache.get(key).map_or_else(|| self.compile(&source, key), Ok)?;
        // SAFETY: the image is what this compiler made of the source, now or under the same key and checksum.
        let function = unsafe { self.driver.load(&image, &module.kernel_name()) }?;
        let mut kernels = lock(&self.kernels);
        if kernels.len() >= MOST_KERNELS {
            kernels.retain(|_, function| Arc::strong_count(function) > 1);
        }
        Ok(kernels.entry(module.clone()).or_insert(function).clone())
    }

    fn compile(&self, source: &str, key: Key) -> Result<Vec<u8>, Error> {
        let _span = tracing::debug_span!("compile a kernel").entered();
        let image = self.driver.compile(source)?;
        self.compiled_kernels.fetch_add(1, Ordering::Relaxed);
        self.cache.put(key, &image);
        Ok(image)
    }
}
