//! The GPU's part in compiling.

use std::sync::Arc;

use tenloom_ops::{Op, ReduceOp};
use tenloom_runtime::{CodeGenerator, Linked, Memory, Runtime, Site, Tensors};
use tenloom_schedule::{Formula, Output, Schedule, Target};
use tenloom_tensor::{DType, Kind, Layout, Scalar, Tensor};

use crate::adapter::Adapter;
use crate::linked::GpuSchedule;
use crate::queue::{Queue, is_unshared};
use crate::shader::{WORD, widened, word_count};
use crate::steps::reduced_angles;
use crate::{Outcome, transfer, unsupported};

/// Each reduction of an angle is long code with a loop, and drivers take more than linear time over those.
const MOST_ANGLES: usize = 8;

impl Target for Adapter {
    fn widened(&self, dtype: DType) -> DType {
        widened(dtype)
    }

    fn element_bytes(&self, dtype: DType) -> usize {
        WORD * word_count(dtype)
    }

    /// A dispatch may not read one part of a buffer and write another.
    fn divides_allocations(&self) -> bool {
        false
    }

    fn has_counters(&self) -> bool {
        true
    }

    fn fits_one_loop(&self, formula: &Formula, buffers: usize) -> bool {
        // A long reduction leaves partial results, which a second dispatch binds together with the final ones.
        let is_split =
            |it: &&Output| it.reduction == Some(ReduceOp::Mean) && it.dtype.kind() == Kind::Complex;
        let reductions = formula.outputs().iter().filter(|it| it.reduction.is_some());
        let count = reductions.clone().count();
        let second_parts = reductions.filter(is_split).count();
        buffers.max(2 * count) + second_parts <= self.most_bindings()
            && reduced_angles(formula) <= MOST_ANGLES
    }
}

pub(crate) struct GpuGenerator {
    pub queue: Arc<Queue>,
    /// Where the ops run that the device lacks.
    pub host: Option<Runtime>,
}

impl CodeGenerator for GpuGenerator {
    fn target(&self) -> &dyn Target {
        &self.queue.adapter
    }

    fn site(&self, op: &Op, dtypes: &[DType]) -> Outcome<Site> {
        let has_code = match matches!(op, Op::Extension(_)) || op.is_linalg() {
            true => Err(unsupported(op)),
            false => self.queue.adapter.need_dtypes(op.name(), dtypes.iter().copied()),
        };
        match has_code {
            Err(_) if self.host.is_some() => Ok(Site::HostFallback),
            has_code => has_code.map(|()| Site::Schedule),
        }
    }

    fn link(&self, schedule: Schedule) -> Outcome<Box<dyn Linked>> {
        Ok(Box::new(GpuSchedule::new(&self.queue, schedule)?))
    }

    fn run_on_host(&self, op: &Op, operands: &[&Tensor], memory: &Memory) -> Outcome<Tensors> {
        let host = self.host.as_ref().ok_or_else(|| unsupported(op))?;
        let to_host = |tensor: &Tensor| transfer::download(&self.queue, tensor, memory);
        host.run_op_for(op, operands, to_host, |result| {
            transfer::upload(&self.queue, result, memory)
        })
    }

    fn allocate(&self, dtype: DType, layout: &Layout, memory: &Memory) -> Outcome<Tensor> {
        let buffer = self.queue.allocate(self.queue.adapter.bytes_for(dtype, layout)?, memory)?;
        Ok(Tensor::on_device(self.queue.domain, dtype, layout.clone(), buffer)?)
    }

    fn is_unshared(&self, tensor: &mut Tensor) -> bool {
        is_unshared(tensor)
    }

    fn read_scalar(&self, tensor: &Tensor, _: &Memory) -> Outcome<Scalar> {
        transfer::read_scalar(&self.queue, tensor)
    }
}
