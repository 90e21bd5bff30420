//! Choosing an adapter, and knowing what it can do.

use std::sync::LazyLock;

use tenloom_tensor::{DType, Layout};
use wgpu::{DeviceType, Features, Limits};

use crate::capacity::own_bytes;
use crate::shader::{WORD, word_count};
use crate::{Error, GpuOptions, Outcome};

/// Positions are computed in 32 bits, and some drivers count bytes in 31.
const MOST_BYTES: u64 = (1 << 31) - WORD as u64;
/// More buffers in one shader would gain little, and Metal has 31 slots in all.
const MOST_BINDINGS: u32 = 24;

/// Drivers are loaded once: some do not survive being loaded and unloaded from several threads.
static INSTANCE: LazyLock<wgpu::Instance> = LazyLock::new(|| {
    let defaults = wgpu::InstanceDescriptor::new_without_display_handle();
    let wanted = wgpu::InstanceDescriptor { flags: wgpu::InstanceFlags::empty(), ..defaults };
    wgpu::Instance::new(wanted.with_env())
});

#[derive(Debug)]
pub(crate) struct Adapter {
    pub name: String,
    /// Its place among the system's adapters.
    pub number: u32,
    pub is_software: bool,
    /// Its own memory, unless it shares the host's.
    pub memory_bytes: Option<usize>,
    backend: wgpu::Backend,
    features: Features,
    pub limits: Limits,
}

impl Adapter {
    pub(crate) fn open(options: &GpuOptions) -> Result<(Self, wgpu::Device, wgpu::Queue), Error> {
        let (number, found) =
            choose(options.adapter.clone().or_else(|| std::env::var("WGPU_ADAPTER_NAME").ok()))?;
        let (info, offered, least) = (found.get_info(), found.limits(), Limits::defaults());
        let (features, most) = match options.is_baseline {
            true => (Features::empty(), &least),
            false => (found.features() & (Features::SHADER_F64 | Features::SHADER_INT64), &offered),
        };
        let bytes = most.max_storage_buffer_binding_size.min(most.max_buffer_size).min(MOST_BYTES);
        // Two slots go to the parameters and to the driver.
        let slots = most.max_buffers_and_acceleration_structures_per_shader_stage.saturating_sub(2);
        let bindings = most.max_storage_buffers_per_shader_stage.min(slots).min(MOST_BINDINGS);
        let limits = Limits {
            max_storage_buffer_binding_size: bytes,
            max_buffer_size: bytes,
            max_storage_buffers_per_shader_stage: bindings,
            max_buffers_and_acceleration_structures_per_shader_stage: bindings + 2,
            max_compute_workgroup_storage_size: least.max_compute_workgroup_storage_size,
            ..Limits::downlevel_defaults()
        };
        let wanted = wgpu::DeviceDescriptor {
            required_features: features,
            required_limits: limits.clone(),
            ..Default::default()
        };
        let unusable = |reason| Error::Unusable { adapter: info.name.clone(), reason };
        let opened = pollster::block_on(found.request_device(&wanted));
        let (device, queue) = opened.map_err(|error| unusable(error.to_string()))?;
        let is_software = info.device_type == DeviceType::Cpu;
        // An integrated GPU may have a small heap of its own, but goes on in the host's memory.
        let memory_bytes =
            own_bytes(&found).filter(|_| info.device_type == DeviceType::DiscreteGpu);
        let (name, backend) = (info.name, info.backend);
        let adapter = Self { name, number, is_software, memory_bytes, backend, features, limits };
        Ok((adapter, device, queue))
    }

    pub(crate) fn has(&self, dtype: DType) -> bool {
        self.features.contains(match dtype.real() {
            DType::I64 | DType::U64 => Features::SHADER_INT64,
            // Its special values are told by their bits.
            DType::F64 => Features::SHADER_F64 | Features::SHADER_INT64,
            _ => Features::empty(),
        })
    }

    /// Fails unless it can compute in all these dtypes. `op` is for the error.
    pub(crate) fn need_dtypes(
        &self,
        op: &str,
        mut dtypes: impl Iterator<Item = DType>,
    ) -> Outcome<()> {
        let Some(dtype) = dtypes.find(|&dtype| !self.has(dtype)) else { return Ok(()) };
        Err(missing(op, dtype, &self.name, self.backend).into())
    }

    /// The most buffers that one shader can have.
    pub(crate) fn most_bindings(&self) -> usize {
        self.limits.max_storage_buffers_per_shader_stage as usize
    }

    /// The length of a buffer for a layout, which is never 0.
    pub(crate) fn bytes_for(&self, dtype: DType, layout: &Layout) -> Result<usize, Error> {
        let bytes = layout.span().max(1) as u128 * (WORD * word_count(dtype)) as u128;
        let limit = self.limits.max_buffer_size as usize;
        usize::try_from(bytes).ok().filter(|&bytes| bytes <= limit).ok_or_else(|| {
            let (shape, adapter) = (layout.shape().into(), self.name.clone());
            Error::TooLarge { dtype, shape, bytes, limit, adapter }
        })
    }
}

fn missing(op: &str, dtype: DType, adapter: &str, backend: wgpu::Backend) -> Error {
    let (op, adapter) = (op.into(), adapter.into());
    match (backend, dtype) {
        (wgpu::Backend::Dx12, DType::I64 | DType::U64) => Error::NeedsDxc { op, dtype, adapter },
        _ => Error::UnsupportedDType { op, dtype, adapter },
    }
}

fn choose(wanted: Option<String>) -> Result<(u32, wgpu::Adapter), Error> {
    if wgpu::Instance::enabled_backend_features().is_empty() {
        return Err(Error::NoAdapter);
    }
    let all = pollster::block_on(INSTANCE.enumerate_adapters(wgpu::Backends::PRIMARY));
    let available = Vec::from_iter(all.iter().map(|adapter| adapter.get_info().name));
    let part = wanted.as_deref().unwrap_or_default().to_lowercase();
    let is_named = |it: &wgpu::Adapter| it.get_info().name.to_lowercase().contains(&part);
    let named = (0..).zip(all).filter(|(_, adapter)| is_named(adapter));
    let best = named.min_by_key(|(_, adapter)| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    best.ok_or(match wanted {
        Some(wanted) if !available.is_empty() => Error::NoSuchAdapter { wanted, available },
        _ => Error::NoAdapter,
    })
}

#[test]
fn direct3d_names_the_compiler_that_wide_integers_need() {
    let names_it = |dtype, backend| {
        missing("argmax", dtype, "", backend).to_string().contains("dxcompiler.dll")
    };
    assert!(names_it(DType::I64, wgpu::Backend::Dx12));
    assert!(
        !names_it(DType::F64, wgpu::Backend::Dx12) && !names_it(DType::I64, wgpu::Backend::Vulkan)
    );
}

#[cfg(target_os = "linux")]
#[test]
fn the_memory_of_an_adapter_holds_its_largest_tensor() {
    let Ok((_, adapter)) = choose(None) else {
        return assert!(std::env::var_os("TENLOOM_GPU").is_none());
    };
    assert!(
        own_bytes(&adapter).unwrap() as u64 >= Limits::defaults().max_storage_buffer_binding_size
    );
}
