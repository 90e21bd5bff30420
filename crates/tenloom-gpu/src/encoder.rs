//! Collecting the dispatches of one step.

use std::sync::Arc;

use tenloom_schedule::{BufferView, Role, Schedule};
use tenloom_tensor::{DType, Kind, Layout, Scalar};

use crate::adapter::Adapter;
use crate::operand::{Operand, OperandSource};
use crate::queue::{Pipeline, Queue};
use crate::shader::{Dispatch, narrow};
use crate::{Outcome, kernels};

/// A dispatch with its compiled shader.
pub(crate) struct Kernel {
    pub name: String,
    pub pipeline: Arc<Pipeline>,
    pub dispatch: Dispatch,
}

pub(crate) struct Encoder<'a> {
    queue: &'a Queue,
    schedule: &'a Schedule,
    /// The bytes of each buffer that the step takes for itself. They are numbered after the schedule's.
    pub workspace: Vec<usize>,
    pub kernels: Vec<Kernel>,
}

impl<'a> Encoder<'a> {
    pub(crate) fn new(queue: &'a Queue, schedule: &'a Schedule) -> Self {
        Self { queue, schedule, workspace: Vec::new(), kernels: Vec::new() }
    }

    pub(crate) fn adapter(&self) -> &Adapter {
        &self.queue.adapter
    }

    /// Constants and counters become parts of the shader.
    pub(crate) fn operand(&self, view: &BufferView) -> Outcome<Operand> {
        let BufferView { buffer, dtype, layout } = view;
        let source = match &self.schedule.buffers()[buffer.0].role {
            Role::Constant(_) if dtype.kind() == Kind::Custom => {
                OperandSource::Constant(Scalar::Int(0))
            }
            Role::Constant(tensor) => {
                let element = Layout::new(&[], &[], layout.offset())?;
                let part = tensor.clone().with_layout_as(*dtype, element)?;
                OperandSource::Constant(part.view()?.scalar(&[])?)
            }
            Role::Counter => narrow(layout.span()).map(|_| OperandSource::Counter)?,
            _ => OperandSource::Buffer(buffer.0),
        };
        Ok(Operand { source, dtype: *dtype, layout: layout.clone() })
    }

    /// A row-major buffer of any values, which lasts until the end of the step.
    pub(crate) fn scratch(&mut self, dtype: DType, shape: &[usize]) -> Outcome<Operand> {
        let layout = Layout::row_major(shape)?;
        let number = self.schedule.buffers().len() + self.workspace.len();
        self.workspace.push(self.adapter().bytes_for(dtype, &layout)?);
        Ok(Operand { source: OperandSource::Buffer(number), dtype, layout })
    }

    /// A row-major copy in such a buffer.
    pub(crate) fn dense_copy(&mut self, operand: &Operand) -> Outcome<Operand> {
        let copy = self.scratch(operand.dtype, operand.shape())?;
        kernels::copy(self, operand, &copy).map(|()| copy)
    }

    pub(crate) fn push(&mut self, name: &str, mut dispatch: Dispatch) -> Outcome<()> {
        let pipeline = self.queue.compile(&dispatch)?;
        dispatch.code = String::new();
        self.kernels.push(Kernel { name: name.into(), pipeline, dispatch });
        Ok(())
    }
}
