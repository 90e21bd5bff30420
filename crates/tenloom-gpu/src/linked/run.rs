//! One run of a schedule. The host follows its loops and branches, and waits only to read a condition.

use std::ops::Range;

use tenloom_runtime::{Error, Memory, Tensors};
use tenloom_schedule::{BufferView, Control, Watch, Work};
use tenloom_tensor::{DType, Layout, Scalar, Tensor};

use super::GpuSchedule;
use crate::encoder::{Encoder, Kernel};
use crate::operand::OperandSource;
use crate::queue::{BATCH, Buffer, Launch};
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
    memory: &'a Memory,
    buffers: Vec<Buffer>,
    addresses: Vec<Address>,
    /// The dispatches that are still to be submitted.
    pending: Vec<Launch<'a>>,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        linked: &'a GpuSchedule,
        arguments: &[&Tensor],
        memory: &'a Memory,
    ) -> Outcome<Self> {
        let (schedule, mut buffers) = (&linked.schedule, Vec::new());
        let start_of = |&device_buffer| Address { device_buffer, words: 0 };
        let mut addresses = Vec::from_iter(linked.device_buffers.iter().map(start_of));
        let are_planned = arguments.len() == schedule.arguments().len()
            && arguments.iter().enumerate().all(|(number, given)| schedule.accepts(number, given));
        if !are_planned {
            let message = "a schedule was given other tensors than it was planned for";
            return Err(Error::Backend(message.into()));
        }
        let pairs = arguments.iter().zip(schedule.arguments());
        for ((given, planned), address) in pairs.zip(&mut addresses) {
            buffers.push(transfer::buffer_of(given)?.clone());
            address.words =
                (given.layout().offset() - planned.layout.offset()) * word_count(planned.dtype);
        }
        for &bytes in &linked.allocations {
            buffers.push(linked.queue.allocate(bytes, memory)?);
        }
        Ok(Self { linked, memory, buffers, addresses, pending: Vec::new() })
    }

    pub(super) fn all(mut self, watch: &mut Watch<'_>) -> Outcome<Tensors> {
        let schedule = &self.linked.schedule;
        if watch.start().is_some() {
            self.linked.queue.wait()?;
        }
        self.steps(0..schedule.steps().len() - 1, watch)?;
        self.submit()?;
        schedule.results().iter().map(|result| self.tensor(result)).collect()
    }

    /// Gives false if an exit test has ended the loop whose body these steps are.
    fn steps(&mut self, mut numbers: Range<usize>, watch: &mut Watch<'_>) -> Outcome<bool> {
        let GpuSchedule { schedule, kernels, ends, queue, .. } = self.linked;
        while let Some(number) = numbers.next() {
            watch.check()?;
            let (step, start, end) = (&schedule.steps()[number], watch.start(), ends[number]);
            match step.work {
                Work::Control(Control::Loop { count, .. }) => {
                    self.repeat(number, count, watch)?;
                    numbers.start = end + 1;
                }
                Work::Control(Control::If) => {
                    let (if_true, if_false) = (number + 1..end, end + 1..ends[end]);
                    let taken = if self.holds(&step.inputs[0])? { if_true } else { if_false };
                    self.steps(taken, watch)?;
                    numbers.start = ends[end] + 1;
                }
                Work::Control(Control::ExitUnless) if !self.holds(&step.inputs[0])? => {
                    return Ok(false);
                }
                Work::Control(Control::Check(number)) if !self.holds(&step.inputs[0])? => {
                    let shown =
                        step.inputs[1..].iter().map(|it| self.read(it)).collect::<Outcome<_>>()?;
                    return Err(tenloom_schedule::Error::CheckFailed { number, shown }.into());
                }
                _ => kernels[number].iter().try_for_each(|kernel| self.launch(kernel))?,
            }
            if start.is_some() {
                self.submit().and_then(|()| queue.wait())?;
            }
            watch.finish(number, start);
        }
        Ok(true)
    }

    fn repeat(&mut self, start: usize, count: Option<usize>, watch: &mut Watch<'_>) -> Outcome<()> {
        let (schedule, end) = (&self.linked.schedule, self.linked.ends[start]);
        let rows = schedule.steps()[start].rows()?;
        for turn in 0..count.unwrap_or(usize::MAX) {
            watch.check()?;
            for it in &rows {
                let Address { device_buffer, words } = self.addresses[it.sequence.0];
                let dtype = schedule.buffers()[it.row.0].dtype;
                let elements = (it.first + turn as isize * it.stride) as usize / dtype.size();
                self.addresses[it.row.0] =
                    Address { device_buffer, words: words + elements * word_count(dtype) };
            }
            if !self.steps(start + 1..end, watch)? {
                break;
            }
            if let Work::Control(Control::EndLoop { swaps }) = &schedule.steps()[end].work {
                swaps.iter().for_each(|[carry, next]| self.addresses.swap(carry.0, next.0));
            }
        }
        Ok(())
    }

    fn launch(&mut self, Kernel { pipeline, dispatch, .. }: &'a Kernel) -> Outcome<()> {
        let mut parameters = dispatch.parameters.clone();
        for position in &dispatch.positions {
            parameters[position.parameter] += self.shift(position.buffer, position.dtype) as u32;
        }
        let buffer = |number: usize| self.buffers[self.addresses[number].device_buffer].clone();
        let buffers = dispatch.bindings.iter().map(|binding| buffer(binding.buffer)).collect();
        let workgroups = dispatch.workgroups;
        self.pending.push(Launch { pipeline, parameters, buffers, workgroups });
        if self.pending.len() < BATCH { Ok(()) } else { self.submit() }
    }

    fn submit(&mut self) -> Outcome<()> {
        let pending = std::mem::take(&mut self.pending);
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

    fn holds(&mut self, condition: &BufferView) -> Outcome<bool> {
        Ok(self.read(condition)? == Scalar::Bool(true))
    }

    fn read(&mut self, view: &BufferView) -> Outcome<Scalar> {
        let GpuSchedule { queue, schedule, .. } = self.linked;
        match Encoder::new(queue, schedule).operand(view)?.source {
            OperandSource::Constant(value) => Ok(value),
            OperandSource::Counter => {
                Ok(Scalar::Int(view.layout.offset() as i128).cast(view.dtype))
            }
            OperandSource::Buffer(_) => {
                self.submit()?;
                transfer::read_scalar(queue, &self.tensor(view)?, self.memory)
            }
        }
    }
}
