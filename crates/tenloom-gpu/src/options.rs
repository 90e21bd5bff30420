use tenloom_runtime::Runtime;

/// How [`GpuBackend::with_options`](crate::GpuBackend::with_options) opens a GPU.
#[derive(Clone, Debug, Default)]
pub struct GpuOptions {
    pub(crate) adapter: Option<String>,
    pub(crate) is_baseline: bool,
    pub(crate) host: Option<Runtime>,
}

impl GpuOptions {
    /// Takes an adapter whose name contains this, in any case. The default is the variable `WGPU_ADAPTER_NAME`.
    ///
    /// Among those that remain, a discrete GPU goes before an integrated one, and a software driver comes last.
    pub fn adapter(self, name: impl Into<String>) -> Self {
        Self { adapter: Some(name.into()), ..self }
    }

    /// Uses only what every adapter has: no 64-bit dtypes, and 128 MiB for a tensor. What runs so runs anywhere.
    pub fn baseline(self) -> Self {
        Self { is_baseline: true, ..self }
    }

    /// Runs on `host` each op that the device lacks, or lacks a dtype for, instead of refusing its program.
    pub fn host_fallback(self, host: &Runtime) -> Self {
        Self { host: Some(host.clone()), ..self }
    }
}
