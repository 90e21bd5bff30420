//! An open device: its buffers, its compiled shaders and its queue. No error of wgpu's gets out as a panic.
//!
//! The device does what it is given in order. So a buffer may go back to the pool, and on to another thread, as
//! soon as the last work that uses it has been submitted.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};

use rustc_hash::FxHashMap;
use tenloom_runtime::{Memory, Pooled};
use tenloom_tensor::{Domain, Tensor};
use wgpu::{BufferUsages, ErrorFilter};

use crate::adapter::Adapter;
use crate::shader::{Dispatch, PARAMETER_BYTES, WORD, library};
use crate::{Error, GpuOptions, Outcome};

/// The most dispatches in one submission.
pub(crate) const BATCH: usize = 64;
/// The host gets no further ahead than this many submissions, so that queued work is bounded and can be cancelled.
const MOST_IN_FLIGHT: usize = 16;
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
    /// Each submission writes its own to it first, under the lock of `in_flight`.
    parameters: wgpu::Buffer,
    in_flight: Mutex<VecDeque<wgpu::SubmissionIndex>>,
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
            compiled_shaders: AtomicUsize::new(0),
            device,
            queue,
            loss,
            pipelines: Mutex::default(),
            parameters,
            in_flight: Mutex::default(),
        })
    }

    pub(crate) fn allocate(&self, bytes: usize, memory: &Memory) -> Outcome<Buffer> {
        let wanted = describe(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
        let create = || self.checked(|| self.device.create_buffer(&wanted));
        Ok(Arc::new(memory.lend_on_device(bytes, create)?))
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
            drop(pass);
            encoder.finish()
        })?;
        let write = || self.queue.write_buffer(&self.parameters, 0, bytemuck::cast_slice(&words));
        self.submit(Some(commands), write).map(drop)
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
            self.submit(None, || self.queue.write_buffer(buffer, at, piece))?;
        }
        Ok(())
    }

    /// Waits for the whole words from byte `start` on.
    pub(crate) fn read(&self, buffer: &Buffer, start: usize, bytes: &mut [u8]) -> Outcome<()> {
        for (piece, at) in bytes.chunks_mut(PIECE_BYTES).zip((start as u64..).step_by(PIECE_BYTES))
        {
            let (staging, commands) = self.checked(|| {
                let staging =
                    self.device.create_buffer(&describe(piece.len(), BufferUsages::MAP_READ));
                let mut encoder = self.device.create_command_encoder(&Default::default());
                encoder.copy_buffer_to_buffer(buffer, at, &staging, 0, piece.len() as u64);
                (staging, encoder.finish())
            })?;
            let submission = self.submit(Some(commands), || ())?;
            let (sender, receiver) = mpsc::channel();
            self.checked(|| {
                staging.map_async(wgpu::MapMode::Read, .., move |mapped| _ = sender.send(mapped))
            })?;
            self.wait_for(Some(submission))?;
            // Another thread's wait may be what calls back.
            let mapped = receiver.recv().map_err(|error| self.failure(error))?;
            mapped.map_err(|error| self.failure(error))?;
            let contents = staging.get_mapped_range(..).map_err(|error| self.failure(error))?;
            piece.copy_from_slice(&contents);
        }
        Ok(())
    }

    /// Blocks until all that was submitted is done.
    pub(crate) fn wait(&self) -> Outcome<()> {
        self.wait_for(None)
    }

    fn submit(
        &self,
        commands: Option<wgpu::CommandBuffer>,
        first: impl FnOnce(),
    ) -> Outcome<wgpu::SubmissionIndex> {
        let mut in_flight = lock(&self.in_flight);
        let submission = self.checked(|| {
            first();
            self.queue.submit(commands)
        })?;
        // Only a lost device refuses without an error, and the callback may come later.
        let submission = submission
            .ok_or_else(|| self.lost(self.loss.get_or_init(|| "it takes no more work".into())))?;
        in_flight.push_back(submission.clone());
        let oldest = (in_flight.len() > MOST_IN_FLIGHT).then(|| in_flight.pop_front());
        drop(in_flight);
        oldest.map_or(Ok(()), |oldest| self.wait_for(oldest)).map(|()| submission)
    }

    fn wait_for(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Outcome<()> {
        let wait = wgpu::PollType::Wait { submission_index, timeout: None };
        self.checked(|| self.device.poll(wait))?.map(drop).map_err(|error| self.failure(error))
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
        self.loss.get().map_or(Ok(()), |reason| Err(self.lost(reason)))
    }

    fn lost(&self, reason: &str) -> tenloom_runtime::Error {
        Error::Lost { adapter: self.adapter.name.clone(), reason: reason.into() }.into()
    }

    /// A loss explains any other failure. It is reported when the device is polled.
    fn failure(&self, message: impl ToString) -> tenloom_runtime::Error {
        _ = self.device.poll(wgpu::PollType::Poll);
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

#[cfg(test)]
mod tests {
    use tenloom_ops::{Op, UnaryOp};
    use tenloom_runtime::Runtime;
    use tenloom_tensor::Tensor;

    use crate::GpuBackend;

    #[test]
    fn every_call_on_a_lost_device_says_so() {
        let backend = match GpuBackend::new() {
            Err(error) if std::env::var_os("TENLOOM_GPU").is_none() => {
                return eprintln!("skipped: {error}");
            }
            opened => opened.unwrap(),
        };
        let (runtime, host) =
            (Runtime::new(backend.clone()), Tensor::from_vec(&[1], vec![1_f32]).unwrap());
        let x = runtime.upload(&host).unwrap();
        let negate = || runtime.run_op(&Op::Unary(UnaryOp::Neg), &[&x]).map(drop);
        negate().unwrap();
        backend.queue.device.destroy();
        for outcome in [
            negate(),
            runtime.download(&x).map(drop),
            runtime.upload(&host).map(drop),
            runtime.synchronize(),
        ] {
            let message = outcome.unwrap_err().to_string();
            assert!(message.contains("was lost with all its tensors"), "{message}");
        }
    }
}
