//! One run of a schedule.

use tenloom_runtime::{DeviceRun, Linked, Memory, Tensors};
use tenloom_schedule::{BufferId, BufferView, Rows, Watch};
use tenloom_tensor::{DType, Layout, Scalar, Tensor};

use super::GpuSchedule;
use crate::encoder::{Encoder, Kernel};
use crate::operand::OperandSource;
use crate::queue::{BATCH, Buffer, Launch, MOST_WORK};
use crate::shader::word_count;
use crate::{Outcome, transfer};

/// Where a buffer starts: in the device buffer of this number, so many words on.
#[derive(Clone, Copy)]
struct Address {
    device_buffer: usize,
    words: usize,
}

pub(super) struct Run<'a> {
    linked: &'a GpuSchedule,
    buffers: Vec<Buffer>,
    addresses: Vec<Address>,
    /// The dispatches that are still to be submitted.
    pending: Vec<Launch<'a>>,
    pending_work: usize,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        linked: &'a GpuSchedule,
        arguments: &[&Tensor],
        memory: &Memory,
    ) -> Outcome<Self> {
        let (schedule, mut buffers) = (linked.schedule(), Vec::new());
        let start_of = |&device_buffer| Address { device_buffer, words: 0 };
        let mut addresses = Vec::from_iter(linked.device_buffers.iter().map(start_of));
        linked.followed.check(arguments)?;
        let pairs = arguments.iter().zip(schedule.arguments());
        for ((given, planned), address) in pairs.zip(&mut addresses) {
            buffers.push(transfer::buffer_of(given)?.clone());
            address.words =
                (given.layout().offset() - planned.layout.offset()) * word_count(planned.dtype);
        }
        for &bytes in &linked.allocations {
            buffers.push(linked.queue.allocate(bytes, memory)?);
        }
        Ok(Self { linked, buffers, addresses, pending: Vec::new(), pending_work: 0 })
    }

    pub(super) fn all(mut self, watch: &mut Watch<'_>) -> Outcome<Tensors> {
        self.linked.followed.run(&mut self, watch)?;
        self.submit()?;
        self.linked.schedule().results().iter().map(|result| self.tensor(result)).collect()
    }

    /// A dispatch with more work than one submission may have goes in pieces.
    fn launch(&mut self, Kernel { pipeline, dispatch, .. }: &'a Kernel) -> Outcome<()> {
        for workgroups in dispatch.pieces(MOST_WORK) {
            let work = workgroups.len().saturating_mul(dispatch.work_per_workgroup);
            if self.pending.len() == BATCH || self.pending_work.saturating_add(work) > MOST_WORK {
                self.submit()?;
            }
            let mut parameters = dispatch.parameters_for(&workgroups);
            for it in &dispatch.positions {
                parameters[it.parameter] += self.shift(it.buffer, it.dtype) as u32;
            }
            let buffer = |number: usize| self.buffers[self.addresses[number].device_buffer].clone();
            let buffers = dispatch.bindings.iter().map(|binding| buffer(binding.buffer)).collect();
            let workgroups = workgroups.len() as u32;
            self.pending.push(Launch { pipeline, parameters, buffers, workgroups });
            self.pending_work += work;
        }
        Ok(())
    }

    fn submit(&mut self) -> Outcome<()> {
        let pending = std::mem::take(&mut self.pending);
        self.pending_work = 0;
        if pending.is_empty() { Ok(()) } else { self.linked.queue.launch(&pending) }
    }

    /// How many elements of `dtype` lie before a buffer in its device buffer.
    fn shift(&self, buffer: usize, dtype: DType) -> usize {
        self.addresses[buffer].words / word_count(dtype)
    }

    fn tensor(&self, view: &BufferView) -> Outcome<Tensor> {
        let offset = view.layout.offset() + self.shift(view.buffer.0, view.dtype);
        let layout = Layout::new(view.shape(), view.strides(), offset)?;
        let buffer = self.buffers[self.addresses[view.buffer.0].device_buffer].clone();
        Ok(Tensor::on_device(self.linked.queue.domain, view.dtype, layout, buffer)?)
    }
}

impl DeviceRun for Run<'_> {
    fn queue(&mut self, step: usize) -> Outcome<()> {
        self.linked.kernels[step].iter().try_for_each(|kernel| self.launch(kernel))
    }

    fn wait(&mut self) -> Outcome<()> {
        self.submit().and_then(|()| self.linked.queue.wait())
    }

    fn move_row(&mut self, rows: &Rows, bytes: usize) {
        let dtype = self.linked.schedule().buffers()[rows.row.0].dtype;
        let mut address = self.addresses[rows.sequence.0];
        address.words += bytes / dtype.size() * word_count(dtype);
        self.addresses[rows.row.0] = address;
    }

    fn swap(&mut self, [first, second]: [BufferId; 2]) {
        self.addresses.swap(first.0, second.0);
    }

    fn read(&mut self, view: &BufferView) -> Outcome<Scalar> {
        let (queue, schedule) = (&self.linked.queue, self.linked.schedule());
        match Encoder::new(queue, schedule).operand(view)?.source {
            OperandSource::Constant(value) => Ok(value),
            OperandSource::Counter => {
                Ok(Scalar::Int(view.layout.offset() as i128).cast(view.dtype))
            }
            OperandSource::Buffer(_) => {
                self.submit()?;
                transfer::read_scalar(queue, &self.tensor(view)?)
            }
        }
    }
}
