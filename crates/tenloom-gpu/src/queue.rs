//! An open device: its buffers, its compiled shaders and its queue. No error of wgpu's gets out as a panic.
//!
//! The device does what it is given in order. So a buffer may go back to the pool, and on to another thread, as
//! soon as the last work that uses it has been submitted.

mod receipts;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};

use rustc_hash::FxHashMap;
use tenloom_runtime::{Memory, Pooled};
use tenloom_tensor::{Domain, Tensor};
use wgpu::wgt::PollType;
use wgpu::{BufferUsages, ErrorFilter};

use self::receipts::Receipts;
use crate::adapter::Adapter;
use crate::shader::{Dispatch, PARAMETER_BYTES, WORD, library};
use crate::{Error, GpuOptions, Outcome};

/// The most dispatches in one submission.
pub(crate) const BATCH: usize = 64;
/// The most work in one submission, in multiply-adds. That is a tenth of a second on a slow integrated GPU, and a
/// system resets a device that is busy with one for two seconds.
pub(crate) const MOST_WORK: usize = 1 << 34;
/// The host gets no further ahead than this many submissions, so that queued work is bounded and can be cancelled.
const MOST_IN_FLIGHT: u32 = 32;
/// Beyond this many, the shaders that no plan holds are dropped.
const MOST_PIPELINES: usize = 2048;
/// Data moves in pieces of this size, which bounds the memory that it passes through.
const PIECE_BYTES: usize = 32 << 20;

/// The owner of a device tensor's storage.
pub(crate) type Buffer = Arc<Pooled<wgpu::Buffer>>;

pub(crate) fn is_unshared(tensor: &mut Tensor) -> bool {
    tensor.unshared_device_buffer::<Buffer>().is_some_and(|it| Arc::strong_count(it) == 1)
}

#[derive(Debug)]
pub(crate) struct Pipeline {
    compiled: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
}

/// A dispatch with all that it needs.
pub(crate) struct Launch<'a> {
    pub pipeline: &'a Pipeline,
    pub parameters: Vec<u32>,
    pub buffers: Vec<Buffer>,
    pub workgroups: u32,
}

#[derive(Debug)]
pub(crate) struct Queue {
    pub adapter: Adapter,
    pub domain: Domain,
    pub compiled_shaders: AtomicUsize,
    device: wgpu::Device,
    queue: wgpu::Queue,
    loss: Arc<OnceLock<String>>,
    pipelines: Mutex<FxHashMap<String, Arc<Pipeline>>>,
    /// Each submission writes its own to it first, under the lock of `submitted`.
    parameters: wgpu::Buffer,
    receipts: Receipts,
    /// The number of submissions so far, which wraps.
    submitted: Mutex<u32>,
}

impl Queue {
    pub(crate) fn open(options: &GpuOptions) -> Result<Self, Error> {
        let (adapter, device, queue) = Adapter::open(options)?;
        let loss = Arc::new(OnceLock::new());
        let [lost, failed] = [loss.clone(), loss.clone()];
        device.set_device_lost_callback(move |reason, message| {
            let reason = format!("{reason:?}").to_lowercase();
            _ = lost.set(if message.is_empty() { reason } else { message });
        });
        // After an error that no call owned up to, no result can be trusted.
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            _ = failed.set(error.to_string())
        }));
        let parameters =
            device.create_buffer(&describe(BATCH * PARAMETER_BYTES, BufferUsages::UNIFORM));
        Ok(Self {
            domain: Domain::on_device("wgpu", adapter.number),
            adapter,
            receipts: Receipts::new(&device),
            compiled_shaders: AtomicUsize::new(0),
            device,
            queue,
            loss,
            pipelines: Mutex::default(),
            parameters,
            submitted: Mutex::default(),
        })
    }

    pub(crate) fn allocate(&self, bytes: usize, memory: &Memory) -> Outcome<Buffer> {
        let wanted = describe(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
        let create = || self.with_room(|| self.checked(|| self.device.create_buffer(&wanted)));
        Ok(Arc::new(memory.lend_on_device(bytes, create)?))
    }

    /// A buffer that was dropped keeps its memory until the work that uses it is done. So that is waited for
    /// before `create` fails for good.
    fn with_room<T>(&self, create: impl Fn() -> Outcome<T>) -> Outcome<T> {
        create().or_else(|_| self.finish_work().and_then(|()| create()))
    }

    pub(crate) fn compile(&self, dispatch: &Dispatch) -> Outcome<Arc<Pipeline>> {
        if let Some(known) = lock(&self.pipelines).get(&dispatch.code) {
            return Ok(known.clone());
        }
        let source = wgpu::ShaderSource::Wgsl(library::link(&dispatch.code).into());
        let mut module = None;
        let created = self.checked(|| {
            let wanted = wgpu::ShaderModuleDescriptor { label: None, source };
            self.create_pipeline(module.insert(self.device.create_shader_module(wanted)), dispatch)
        });
        // The error itself does not say what is wrong with a shader.
        let pipeline = Arc::new(created.map_err(|error| {
            let remark =
                module.and_then(|it| pollster::block_on(it.get_compilation_info()).messages.pop());
            remark.map_or(error, |remark| self.failure(remark.message))
        })?);
        self.compiled_shaders.fetch_add(1, Ordering::Relaxed);
        let mut pipelines = lock(&self.pipelines);
        if pipelines.len() >= MOST_PIPELINES {
            pipelines.retain(|_, pipeline| Arc::strong_count(pipeline) > 1);
        }
        Ok(pipelines.entry(dispatch.code.clone()).or_insert(pipeline).clone())
    }

    fn create_pipeline(&self, module: &wgpu::ShaderModule, dispatch: &Dispatch) -> Pipeline {
        use wgpu::BufferBindingType::{Storage, Uniform};
        let storage = dispatch.bindings.iter().map(|it| Storage { read_only: !it.is_written });
        let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let entries = &Vec::from_iter((0..).zip([Uniform].into_iter().chain(storage)).map(entry));
        let wanted = wgpu::BindGroupLayoutDescriptor { label: None, entries };
        let layout = self.device.create_bind_group_layout(&wanted);
        let layouts = wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&layout)],
            ..Default::default()
        };
        let compiled = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&self.device.create_pipeline_layout(&layouts)),
            module,
            entry_point: None,
            // The shaders write shared memory before they read it.
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        Pipeline { compiled, layout }
    }

    /// Queues up to a [`BATCH`] of dispatches.
    pub(crate) fn launch(&self, launches: &[Launch<'_>]) -> Outcome<()> {
        let (mut words, limits) = (Vec::<u32>::new(), &self.adapter.limits);
        let alignment = limits.min_uniform_buffer_offset_alignment as usize / WORD;
        let commands = self.checked(|| {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for launch in launches {
                let group = self.bind_group(launch, words.len() * WORD);
                words.extend(&launch.parameters);
                words.resize(words.len().next_multiple_of(alignment), 0);
                pass.set_pipeline(&launch.pipeline.compiled);
                pass.set_bind_group(0, &group, &[]);
                let rows =
                    launch.workgroups.div_ceil(limits.max_compute_workgroups_per_dimension).max(1);
                pass.dispatch_workgroups(launch.workgroups.div_ceil(rows), rows, 1);
            }
            self.receipts.sign(&mut pass);
            drop(pass);
            encoder.finish()
        })?;
        let write = || self.queue.write_buffer(&self.parameters, 0, bytemuck::cast_slice(&words));
        self.submit(commands, write).map(drop)
    }

    /// Binds the parameters from byte `offset` on, and then the launch's buffers.
    fn bind_group(&self, launch: &Launch<'_>, offset: usize) -> wgpu::BindGroup {
        let size = wgpu::BufferSize::new(PARAMETER_BYTES as u64);
        let own = wgpu::BufferBinding { buffer: &self.parameters, offset: offset as u64, size };
        let buffers = launch.buffers.iter().map(|buffer| buffer.as_entire_binding());
        let resources = [wgpu::BindingResource::Buffer(own)].into_iter().chain(buffers);
        let entry = |(binding, resource)| wgpu::BindGroupEntry { binding, resource };
        let entries = &Vec::from_iter((0..).zip(resources).map(entry));
        let layout = &launch.pipeline.layout;
        self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries })
    }

    /// Queues a write of whole words.
    pub(crate) fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Outcome<()> {
        for (piece, at) in bytes.chunks(PIECE_BYTES).zip((0..).step_by(PIECE_BYTES)) {
            let commands = self.checked(|| self.signed_encoder().finish())?;
            self.submit(commands, || self.queue.write_buffer(buffer, at, piece))?;
        }
        Ok(())
    }

    /// Waits for the whole words from byte `start` on.
    pub(crate) fn read(&self, buffer: &Buffer, start: usize, bytes: &mut [u8]) -> Outcome<()> {
        let mut pieces = bytes.chunks_mut(PIECE_BYTES).zip((start as u64..).step_by(PIECE_BYTES));
        pieces.try_for_each(|(piece, at)| self.read_piece(Some((buffer, at)), piece))
    }

    /// Blocks until all that was submitted is done, and fails unless it has succeeded.
    pub(crate) fn wait(&self) -> Outcome<()> {
        self.read_piece(None, &mut [])
    }

    /// The latest receipt comes back after the bytes.
    fn read_piece(&self, source: Option<(&wgpu::Buffer, u64)>, bytes: &mut [u8]) -> Outcome<()> {
        let (length, wanted) = (bytes.len(), describe(bytes.len() + WORD, BufferUsages::MAP_READ));
        let staging = self.with_room(|| self.checked(|| self.device.create_buffer(&wanted)))?;
        let commands = self.checked(|| {
            let mut encoder = self.signed_encoder();
            if let Some((buffer, at)) = source {
                encoder.copy_buffer_to_buffer(buffer, at, &staging, 0, length as u64);
            }
            self.receipts.copy_latest(&mut encoder, &staging, length as u64);
            encoder.finish()
        })?;
        let number = self.submit(commands, || ())?;
        let (sender, receiver) = mpsc::channel();
        self.checked(|| {
            staging.map_async(wgpu::MapMode::Read, .., move |mapped| _ = sender.send(mapped))
        })?;
        self.finish_work()?;
        // Another thread's wait may be what calls back.
        let mapped = receiver.recv().map_err(|error| self.failure(error))?;
        mapped.map_err(|error| self.failure(error))?;
        let contents = staging.get_mapped_range(..).map_err(|error| self.failure(error))?;
        let (contents, receipt) = contents.split_at(length);
        if receipt != number.to_le_bytes() {
            return Err(self.lose("it did not finish some work that it was given"));
        }
        bytes.copy_from_slice(contents);
        Ok(())
    }

    /// For a submission that has no dispatches to sign for.
    fn signed_encoder(&self) -> wgpu::CommandEncoder {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        self.receipts.sign(&mut encoder.begin_compute_pass(&Default::default()));
        encoder
    }

    /// Gives the number of the submission, whose commands must sign a receipt.
    fn submit(&self, commands: wgpu::CommandBuffer, first: impl FnOnce()) -> Outcome<u32> {
        let mut submitted = lock(&self.submitted);
        let number = submitted.wrapping_add(1);
        let submission = self.checked(|| {
            first();
            self.receipts.announce(&self.queue, number);
            let submission = self.queue.submit([commands]);
            *submitted = submission.as_ref().map_or(*submitted, |_| number);
            submission
        })?;
        drop(submitted);
        // Only a lost device refuses without an error, and the callback may come later.
        submission.ok_or_else(|| self.lose("it takes no more work"))?;
        if number.is_multiple_of(MOST_IN_FLIGHT) {
            self.finish_work()?;
        }
        Ok(number)
    }

    fn finish_work(&self) -> Outcome<()> {
        self.checked(|| self.poll(PollType::wait_indefinitely()))?
    }

    /// wgpu's own `poll` panics where this one reports a loss.
    fn poll(&self, how: PollType<u64>) -> Outcome<()> {
        let device = self.device.as_core().expect("every native backend has wgpu-core");
        device.poll(how).map(drop).map_err(|error| self.lose(&error.to_string()))
    }

    /// Makes calls to wgpu, which reports errors on the side.
    fn checked<T>(&self, calls: impl FnOnce() -> T) -> Outcome<T> {
        self.check_alive()?;
        let filters = [ErrorFilter::Validation, ErrorFilter::OutOfMemory, ErrorFilter::Internal];
        let mut scopes = filters.map(|filter| self.device.push_error_scope(filter));
        scopes.reverse();
        let result = calls();
        let errors = scopes.map(|scope| pollster::block_on(scope.pop()));
        match errors.into_iter().flatten().next() {
            None => self.check_alive().map(|()| result),
            Some(wgpu::Error::OutOfMemory { .. }) => {
                Err(Error::OutOfMemory { adapter: self.adapter.name.clone() }.into())
            }
            Some(error) => Err(self.failure(error)),
        }
    }

    fn check_alive(&self) -> Outcome<()> {
        self.loss.get().map_or(Ok(()), |reason| Err(self.lose(reason)))
    }

    /// Every later call fails too, with the first reason that was given.
    fn lose(&self, reason: &str) -> tenloom_runtime::Error {
        let reason = self.loss.get_or_init(|| reason.into()).clone();
        Error::Lost { adapter: self.adapter.name.clone(), reason }.into()
    }

    /// A loss explains any other failure. It is reported when the device is polled.
    fn failure(&self, message: impl ToString) -> tenloom_runtime::Error {
        _ = self.poll(PollType::Poll);
        let own =
            Error::Driver { adapter: self.adapter.name.clone(), message: message.to_string() };
        self.check_alive().err().unwrap_or(own.into())
    }
}

fn describe(bytes: usize, usage: BufferUsages) -> wgpu::BufferDescriptor<'static> {
    let usage = usage | BufferUsages::COPY_DST;
    wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: false }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // Each collection is whole wherever a panic could arise.
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
