//! One run of a schedule.

#![allow(unsafe_code)]

use tenloom_ops::linalg::MatrixError;
use tenloom_runtime::{DeviceRun, Error, Linked, Memory, Tensors};
use tenloom_schedule::{BufferId, BufferView, Role, Rows, Watch};
use tenloom_tensor::{Layout, Scalar, Tensor};

use super::CudaSchedule;
use super::replay::Pending;
use crate::Outcome;
use crate::command::{Address, Command};
use crate::device::Buffer;
use crate::driver::{DevicePointer, Routine};
use crate::encoder::{Source, source_in};

/// Every address that it gives the device lies within one of its `buffers`: the verifier keeps each view within its buffer,
/// the arguments have the planned layouts, and the encoder keeps each command within its step's views and workspace.
pub(super) struct Run<'a> {
    linked: &'a CudaSchedule,
    memory: &'a Memory,
    /// Those of the arguments, of the results, and of the arena if there is one.
    buffers: Vec<Buffer>,
    /// Where each of the schedule's buffers starts, and then the workspace.
    starts: Vec<DevicePointer>,
    pending: Pending<'a>,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        linked: &'a CudaSchedule,
        arguments: &[&Tensor],
        memory: &'a Memory,
    ) -> Outcome<Self> {
        linked.followed.check(arguments)?;
        let (schedule, device, mut buffers) = (linked.schedule(), &linked.device, Vec::new());
        for given in arguments {
            buffers.push(device.buffer_of(given)?.clone());
        }
        for (dtype, layout) in schedule.allocations() {
            buffers.push(device.allocate(layout.byte_span(*dtype)?, memory)?);
        }
        let scratch = (linked.scratch_bytes > 0)
            .then(|| device.allocate(linked.scratch_bytes, memory))
            .transpose()?;
        let arena = scratch.as_ref().map_or(0, |buffer| buffer.start);
        buffers.extend(scratch);

        let start = |(number, buffer): (usize, &tenloom_schedule::Buffer)| match buffer.role {
            Role::Input | Role::Output => {
                let skipped = arguments[number].layout().offset()
                    - schedule.arguments()[number].layout.offset();
                buffers[number].start + (skipped * buffer.dtype.size()) as u64
            }
            Role::Result(result) => buffers[arguments.len() + result].start,
            Role::Scratch(offset) => arena + offset as u64,
            _ => 0,
        };
        let starts = schedule
            .buffers()
            .iter()
            .enumerate()
            .map(start)
            .chain([arena + linked.workspace_start as u64])
            .collect();
        Ok(Self { linked, memory, buffers, starts, pending: Pending::default() })
    }

    pub(super) fn all(mut self, watch: &mut Watch<'_>) -> Outcome<Tensors> {
        self.linked.followed.run(&mut self, watch)?;
        self.flush()?;
        self.linked.schedule().results().iter().map(|result| self.tensor(result)).collect()
    }

    fn pointer(&self, address: Address) -> DevicePointer {
        self.starts[address.buffer] + address.offset as u64
    }

    fn perform(&mut self, command: &'a Command) -> Outcome<()> {
        match command {
            Command::Kernel(kernel) => {
                let mut parameter = kernel.parameter.clone();
                for &(position, address) in &kernel.pointers {
                    parameter[position..][..8]
                        .copy_from_slice(&self.pointer(address).to_le_bytes());
                }
                self.pending.push(kernel, parameter);
                if self.pending.is_full() { self.flush() } else { Ok(()) }
            }
            Command::Call { routine, operands, count, .. } => {
                self.flush()?;
                (0..*count).try_for_each(|item| {
                    let pointers = operands
                        .iter()
                        .map(|&(first, stride)| self.pointer(first) + (item * stride) as u64);
                    self.call(routine, &Vec::from_iter(pointers))
                })
            }
            Command::Require { first_failure, op, batch, defect } => {
                let mut rest = self.read_count(*first_failure)?;
                if rest >= batch.iter().product() {
                    return Ok(());
                }
                let mut index = batch.clone();
                index
                    .iter_mut()
                    .rev()
                    .for_each(|extent| (*extent, rest) = (rest % *extent, rest / *extent));
                Err(Error::Extension {
                    op: op.name().into(),
                    source: MatrixError::new(index, *defect).in_step(op).into(),
                })
            }
            Command::Repeat { count, body } => (0..self.read_count(*count)?)
                .try_for_each(|_| body.iter().try_for_each(|it| self.perform(it))),
        }
    }

    fn call(&self, routine: &Routine, operands: &[DevicePointer]) -> Outcome<()> {
        let (device, mut lent) = (&self.linked.device, Vec::new());
        let mut workspace = |bytes| {
            lent.push(device.allocate(bytes, self.memory)?);
            Ok(lent[lent.len() - 1].start)
        };
        // SAFETY: see the type. The encoder gives each routine the operands that it lists.
        unsafe { device.driver.call(routine, operands, &mut workspace) }
    }

    fn flush(&mut self) -> Outcome<()> {
        let CudaSchedule { device, functions, replays, .. } = self.linked;
        // SAFETY: see the type. Each parameter was written together with its kernel's source.
        Ok(unsafe {
            replays.launch(&*device.driver, functions, std::mem::take(&mut self.pending))
        }?)
    }

    fn read_bytes(&mut self, address: Address, bytes: &mut [u8]) -> Outcome<()> {
        self.flush()?;
        // SAFETY: see the type. The callers read one element.
        Ok(unsafe { self.linked.device.driver.read(self.pointer(address), bytes) }?)
    }

    /// Waits for an `i64`. A negative one counts as 0.
    fn read_count(&mut self, address: Address) -> Outcome<usize> {
        let mut bytes = [0; 8];
        self.read_bytes(address, &mut bytes)?;
        Ok(i64::from_le_bytes(bytes).max(0) as usize)
    }

    /// A result, which is a view of an argument or of an allocation.
    fn tensor(&self, view: &BufferView) -> Outcome<Tensor> {
        let schedule = self.linked.schedule();
        let buffer = match schedule.buffers()[view.buffer.0].role {
            Role::Result(result) => &self.buffers[schedule.arguments().len() + result],
            _ => &self.buffers[view.buffer.0],
        };
        let skipped = (self.starts[view.buffer.0] - buffer.start) as usize / view.dtype.size();
        let layout = Layout::new(view.shape(), view.strides(), view.layout.offset() + skipped)?;
        Ok(Tensor::on_device(self.linked.device.domain, view.dtype, layout, buffer.clone())?)
    }
}

impl DeviceRun for Run<'_> {
    fn queue(&mut self, step: usize) -> Outcome<()> {
        self.linked.commands[step].iter().try_for_each(|command| self.perform(command))
    }

    fn wait(&mut self) -> Outcome<()> {
        self.flush()?;
        Ok(self.linked.device.driver.wait()?)
    }

    fn read(&mut self, view: &BufferView) -> Outcome<Scalar> {
        let value = match source_in(self.linked.schedule(), view)? {
            Source::Constant(value) => value,
            Source::Counter => {
                return Ok(Scalar::Int(view.layout.offset() as i128).cast(view.dtype));
            }
            Source::Memory(address) => {
                let mut bytes = tenloom_tensor::Buffer::zeroed(view.dtype.size())?;
                self.read_bytes(address, bytes.as_mut())?;
                Tensor::from_bytes(view.dtype, Layout::row_major(&[])?, bytes)?
            }
        };
        Ok(value.view()?.scalar(&[])?)
    }

    fn move_row(&mut self, rows: &Rows, bytes: usize) {
        self.starts[rows.row.0] = self.starts[rows.sequence.0] + bytes as u64;
    }

    fn swap(&mut self, [first, second]: [BufferId; 2]) {
        self.starts.swap(first.0, second.0);
    }
}
