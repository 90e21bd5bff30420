//! Proof that submissions have run to their ends.
//!
//! On Metal, wgpu reports failed work as done. So each submission first writes its number, and its last dispatch signs
//! for that number if the one before was signed for. After any failure, the latest receipt stays behind for good.

use wgpu::BufferUsages;

use super::describe;
use crate::shader::WORD;

const CODE: &str = "
    struct Numbers { announced: u32, signed_for: u32 }
    @group(0) @binding(0) var<storage, read_write> numbers: Numbers;
    @compute @workgroup_size(1)
    fn main() {
        if numbers.announced == numbers.signed_for + 1u { numbers.signed_for = numbers.announced; }
    }";

#[derive(Debug)]
pub(super) struct Receipts {
    numbers: wgpu::Buffer,
    pipeline: wgpu::ComputePipeline,
    group: wgpu::BindGroup,
}

impl Receipts {
    pub(super) fn new(device: &wgpu::Device) -> Self {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC;
        let numbers = device.create_buffer(&describe(2 * WORD, usage));
        let source = wgpu::ShaderSource::Wgsl(CODE.into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device
                .create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: numbers.as_entire_binding() }],
        });
        Self { numbers, pipeline, group }
    }

    /// Goes with the other writes of the next submission, and fails if they do.
    pub(super) fn announce(&self, queue: &wgpu::Queue, number: u32) {
        queue.write_buffer(&self.numbers, 0, &number.to_le_bytes());
    }

    /// Must end the pass that it signs for, since each pass can fail by itself.
    pub(super) fn sign(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
    }

    pub(super) fn copy_latest(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        to: &wgpu::Buffer,
        at: u64,
    ) {
        encoder.copy_buffer_to_buffer(&self.numbers, WORD as u64, to, at, WORD as u64);
    }
}
