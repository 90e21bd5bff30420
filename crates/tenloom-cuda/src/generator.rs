//! A GPU's part in compiling.

use std::sync::Arc;

use tenloom_ops::Op;
use tenloom_runtime::{CodeGenerator, Linked, Memory, Runtime, Site, Span, Tensors};
use tenloom_schedule::{Builder, Formula, Schedule, Target, Watch};
use tenloom_tensor::{DType, Layout, Scalar, Tensor};

use crate::device::{Device, is_unshared};
use crate::encoder::Abilities;
use crate::kernels::{code_size, widened};
use crate::linked::CudaSchedule;
use crate::{Outcome, unsupported};

/// A loop with more buffers would run out of registers, one with more reductions out of shared memory, and a longer one
/// would take seconds to compile.
const MOST_BUFFERS: usize = 32;
const MOST_REDUCTIONS: usize = 8;
const MOST_CODE: usize = 2048;

pub(crate) struct CudaTarget;

impl Target for CudaTarget {
    fn widened(&self, dtype: DType) -> DType {
        widened(dtype)
    }

    fn multiplies_narrow_factors(&self) -> bool {
        true
    }

    fn has_counters(&self) -> bool {
        true
    }

    fn fits_one_loop(&self, formula: &Formula, buffers: usize) -> bool {
        let reductions = formula.outputs().iter().filter(|it| it.reduction.is_some()).count();
        buffers <= MOST_BUFFERS && reductions <= MOST_REDUCTIONS && code_size(formula) <= MOST_CODE
    }
}

/// Extensions have no code, and cuSOLVER has no Schur form.
pub(crate) fn site(op: &Op, host: Option<&Runtime>) -> Outcome<Site> {
    let has_code = match op {
        Op::Matrix(op) => !op.needs_schur_form(),
        _ => !matches!(op, Op::Extension(_)),
    };
    if has_code {
        return Ok(Site::Schedule);
    }
    host.map(|_| Site::HostFallback).ok_or_else(|| unsupported(op.name()))
}

#[derive(Clone)]
pub(crate) struct CudaGenerator {
    pub device: Arc<Device>,
    /// Where the ops without code run.
    pub host: Option<Runtime>,
}

impl CudaGenerator {
    /// Wide gaps between the elements are closed on the device first.
    pub(crate) fn download(&self, tensor: &Tensor, memory: &Memory) -> Outcome<Tensor> {
        if !Span::of(tensor.layout())?.is_sparse() {
            return self.device.download(tensor);
        }
        let mut builder = Builder::new(&CudaTarget);
        let sparse = builder.input(tensor.dtype(), tensor.layout())?;
        let dense = builder.dense_copy(&sparse)?;
        let linked = self.link(builder.finish(vec![dense])?)?;
        self.device.download(&linked.run(&[tensor], &mut [], memory, &mut Watch::default())?[0])
    }
}

impl CodeGenerator for CudaGenerator {
    fn target(&self) -> &dyn Target {
        &CudaTarget
    }

    fn site(&self, op: &Op, _: &[DType]) -> Outcome<Site> {
        site(op, self.host.as_ref())
    }

    fn link(&self, schedule: Schedule) -> Outcome<Box<dyn Linked>> {
        let abilities = Abilities {
            has_tensor_cores: &|dtype| self.device.has_tensor_cores(dtype),
            has_blas: &|| self.device.driver.has_blas(),
            single: self.device.single,
        };
        Ok(Box::new(CudaSchedule::new(&self.device, schedule, abilities)?))
    }

    fn run_on_host(&self, op: &Op, operands: &[&Tensor], memory: &Memory) -> Outcome<Tensors> {
        let host = self.host.as_ref().ok_or_else(|| unsupported(op.name()))?;
        host.run_op_for(
            op,
            operands,
            |x| self.download(x, memory),
            |y| self.device.upload(y, memory),
        )
    }

    fn allocate(&self, dtype: DType, layout: &Layout, memory: &Memory) -> Outcome<Tensor> {
        self.device.allocate_tensor(dtype, layout, memory)
    }

    fn is_unshared(&self, tensor: &mut Tensor) -> bool {
        is_unshared(tensor)
    }

    fn read_scalar(&self, tensor: &Tensor, _: &Memory) -> Outcome<Scalar> {
        Ok(self.device.download(tensor)?.view()?.scalar(&[])?)
    }
}
