//! The size of an adapter's memory, which wgpu does not tell, so the system beneath it is asked.

#![allow(unsafe_code)]

/// The largest heap on the device. On Metal it shares the host's memory.
pub(crate) fn own_bytes(adapter: &wgpu::Adapter) -> Option<usize> {
    match adapter.get_info().backend {
        #[cfg(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd"))]
        wgpu::Backend::Vulkan => {
            /// `VK_MEMORY_HEAP_DEVICE_LOCAL_BIT`.
            const DEVICE_LOCAL: u32 = 1;
            // SAFETY: the handles are only read from, while the adapter that owns them is borrowed.
            let memory = unsafe {
                let own = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
                let instance = own.shared_instance().raw_instance();
                instance.get_physical_device_memory_properties(own.raw_physical_device())
            };
            let heaps = memory.memory_heaps_as_slice().iter();
            let local = heaps.filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0);
            local.map(|heap| heap.size).max()?.try_into().ok()
        }
        #[cfg(windows)]
        wgpu::Backend::Dx12 => {
            // SAFETY: as above.
            let description =
                unsafe { adapter.as_hal::<wgpu::hal::api::Dx12>()?.as_raw().GetDesc1() };
            Some(description.ok()?.DedicatedVideoMemory)
        }
        _ => None,
    }
}
