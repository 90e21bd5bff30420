//! Collecting the steps of a schedule.

mod control;
mod einsum;
mod fused;
mod layouts;

use std::fmt;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use tenloom_ops::Op;
use tenloom_tensor::{DType, Layout, Scalar, Tensor};

use self::control::Open;
pub use self::control::Repeat;
pub use self::einsum::ResultLayout;
use crate::error::ensure;
use crate::verify::expect;
use crate::{BufferView, Control, Error, Result, Role, Schedule, Step, Target, Work};

/// A [`Schedule`] under construction.
///
/// Steps run in the order in which they are added, or in one that has the same effect. Each output of a step must
/// be in a buffer that the step does not otherwise touch. A view means something only to the builder that gave it.
pub struct Builder<'t> {
    target: &'t dyn Target,
    schedule: Schedule,
    /// The loops and branches that have not ended.
    open: Vec<Open>,
    /// For each buffer, whether it belongs to a loop that has ended.
    is_out_of_scope: Vec<bool>,
}

impl<'t> Builder<'t> {
    /// Starts a schedule for a device.
    pub fn new(target: &'t dyn Target) -> Self {
        let schedule = Schedule::default();
        Self { target, schedule, open: Vec::new(), is_out_of_scope: Vec::new() }
    }

    /// The device that the schedule is for.
    pub fn target(&self) -> &'t dyn Target {
        self.target
    }

    /// Adds an argument with this dtype, shape and strides, at any offset. Inputs come before all other buffers.
    pub fn input(&mut self, dtype: DType, layout: &Layout) -> Result<BufferView> {
        let follows_inputs =
            self.schedule.buffers.last().is_none_or(|it| matches!(it.role, Role::Input));
        ensure(follows_inputs, "the inputs must be the first buffers")?;
        self.argument(dtype, layout, Role::Input)
    }

    /// As [`Self::input`], for an argument that steps may write to. Outputs come right after the inputs.
    pub fn output(&mut self, dtype: DType, layout: &Layout) -> Result<BufferView> {
        let Schedule { arguments, buffers, .. } = &self.schedule;
        ensure(arguments.len() == buffers.len(), "the arguments must be the first buffers")?;
        self.argument(dtype, layout, Role::Output)
    }

    fn argument(&mut self, dtype: DType, layout: &Layout, role: Role) -> Result<BufferView> {
        let lowest = Layout::strided(layout.shape(), layout.strides())?;
        let view = self.schedule.add_view(dtype, lowest, role)?;
        self.schedule.arguments.push(view.clone());
        Ok(view)
    }

    /// Optimises and verifies the schedule, which gives these views as its results.
    pub fn finish(mut self, mut results: Vec<BufferView>) -> Result<Schedule> {
        ensure(self.open.is_empty(), "a loop or a branch has not ended")?;
        for result in &mut results {
            *result = self.in_memory(result)?;
        }
        self.schedule.steps.push(Step::control(Control::Return, results));
        self.schedule.optimize(self.target)?;
        self.schedule.reads_gaps = self.schedule.verify()?;
        Ok(self.schedule)
    }

    /// A new row-major buffer, for later steps to fill.
    pub fn scratch(&mut self, dtype: DType, shape: &[usize]) -> Result<BufferView> {
        self.schedule.add_view(dtype, Layout::row_major(shape)?, Role::Scratch(0))
    }

    /// A new dense buffer whose axes vary in this order, fastest first. Any others are slower.
    pub fn scratch_in_order(
        &mut self,
        dtype: DType,
        shape: &[usize],
        order: &[usize],
    ) -> Result<BufferView> {
        let others = (0..shape.len()).rev().filter(|axis| !order.contains(axis));
        let mut strides: SmallVec<[isize; 8]> = smallvec![0; shape.len()];
        let mut stride = 1_isize;
        for axis in order.iter().copied().chain(others) {
            let bad_axes = || Error::Axes { axes: order.into(), shape: shape.into() };
            *strides.get_mut(axis).ok_or_else(bad_axes)? = stride;
            stride = stride.saturating_mul(isize::try_from(shape[axis]).unwrap_or(isize::MAX));
        }
        self.schedule.add_view(dtype, Layout::new(shape, &strides, 0)?, Role::Scratch(0))
    }

    /// A constant of rank 0.
    pub fn scalar(&mut self, dtype: DType, value: Scalar) -> Result<BufferView> {
        self.constant(Tensor::from_scalar(dtype, value)?)
    }

    /// Zero bytes of rank 0, in any dtype.
    pub fn zero(&mut self, dtype: DType) -> Result<BufferView> {
        self.constant(Tensor::zeros(dtype, &[])?)
    }

    fn constant(&mut self, tensor: Tensor) -> Result<BufferView> {
        self.schedule.add_view(tensor.dtype(), tensor.layout().clone(), Role::Constant(tensor))
    }

    /// See [`Schedule::constant_in`].
    pub fn constant_in(&self, view: &BufferView) -> Option<Scalar> {
        self.schedule.constant_in(view)
    }

    /// The vector `0, 1, ..., length - 1`.
    pub fn iota(&mut self, dtype: DType, length: usize) -> Result<BufferView> {
        // A counter cannot be viewed as its real and imaginary parts.
        if self.target.has_counters() && dtype.real() == dtype {
            return self.schedule.add_view(dtype, Layout::row_major(&[length])?, Role::Counter);
        }
        let position = self.target.widened(DType::I32);
        if dtype != position {
            return self.iota(position, length).and_then(|counts| self.convert(&counts, dtype));
        }
        let output = self.scratch(dtype, &[length])?;
        self.op(Op::Iota { dtype, length: length.into() }, Vec::new(), vec![output.clone()])?;
        Ok(output)
    }

    /// Copies a view of a constant or a counter, which a device need not keep in its memory.
    fn in_memory(&mut self, view: &BufferView) -> Result<BufferView> {
        self.verify_view(view)?;
        match self.schedule.buffers[view.buffer.0].role {
            Role::Constant(_) | Role::Counter => {
                self.dense_copy(&view.without_repeats()?)?.repeat_to(view.shape())
            }
            _ => Ok(view.clone()),
        }
    }

    /// Copies `from` to a view of its dtype and shape.
    pub fn copy(&mut self, from: &BufferView, to: &BufferView) -> Result<()> {
        expect(from, to.dtype, to.shape())?;
        self.add(Step::copy(from.clone(), to.clone()))
    }

    /// A row-major copy.
    pub fn dense_copy(&mut self, from: &BufferView) -> Result<BufferView> {
        let copy = self.scratch(from.dtype, from.shape())?;
        self.copy(from, &copy).map(|()| copy)
    }

    /// Adds a [`Work::Op`]. The op's sizes must be numbers.
    pub fn op(&mut self, op: Op, inputs: Vec<BufferView>, outputs: Vec<BufferView>) -> Result<()> {
        self.add(Step { work: Work::Op(Arc::new(op)), inputs, outputs })
    }

    /// Adds a fused loop, a copy, a product or an op. One whose outputs have no elements is left out.
    pub fn add(&mut self, step: Step) -> Result<()> {
        let is_kernel = !matches!(step.work, Work::Control(_) | Work::Blocks(_));
        ensure(is_kernel, "only the builder makes loops, branches and blocks")?;
        // An op without outputs is a check.
        let is_check = step.outputs.is_empty();
        let is_empty = step.outputs.iter().all(|output| output.layout.is_empty());
        if is_empty && !is_check { Ok(()) } else { self.push(step) }
    }

    fn push(&mut self, step: Step) -> Result<()> {
        step.views().try_for_each(|view| self.verify_scope(view))?;
        self.schedule.verify_step(&step)?;
        self.schedule.steps.push(step);
        Ok(())
    }

    fn verify_view(&self, view: &BufferView) -> Result<()> {
        self.verify_scope(view).and_then(|()| self.schedule.verify_view(view))
    }

    fn verify_scope(&self, view: &BufferView) -> Result<()> {
        let is_in_scope = self.is_out_of_scope.get(view.buffer.0) != Some(&true);
        ensure(is_in_scope, "a view belongs to a loop that has ended")
    }
}

impl fmt::Debug for Builder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("steps", &self.schedule.steps).finish_non_exhaustive()
    }
}
