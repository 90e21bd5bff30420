//! The CPU's part in compiling.

use tenloom_kernels::{CpuTarget, LinkedSchedule};
use tenloom_ops::Op;
use tenloom_runtime::{CodeGenerator, Error, Linked, Memory, Result, Site, Tensors};
use tenloom_schedule::{Schedule, Target};
use tenloom_tensor::{DType, Layout, Scalar, Tensor};

use crate::linked::{CpuSchedule, runtime_error};

pub(crate) struct CpuGenerator(pub CpuTarget);

impl CodeGenerator for CpuGenerator {
    fn target(&self) -> &dyn Target {
        &self.0
    }

    fn site(&self, op: &Op, _: &[DType]) -> Result<Site> {
        Ok(if matches!(op, Op::Extension(_)) { Site::Extension } else { Site::Schedule })
    }

    fn link(&self, schedule: Schedule) -> Result<Box<dyn Linked>> {
        Ok(Box::new(CpuSchedule(LinkedSchedule::new(schedule, self.0).map_err(runtime_error)?)))
    }

    fn run_on_host(&self, op: &Op, operands: &[&Tensor], memory: &Memory) -> Result<Tensors> {
        let Op::Extension(extension) = op else {
            return Err(Error::Unsupported { backend: "cpu".into(), op: op.name().into() });
        };
        let results = extension.evaluate(operands);
        let results =
            results.map_err(|source| Error::Extension { op: op.name().into(), source })?;
        let is_view = |result: &Tensor| operands.iter().any(|operand| result.is_view_of(operand));
        let counted = |result| if is_view(&result) { Ok(result) } else { memory.adopt(result) };
        Ok(results.into_iter().map(counted).collect::<Result<_, _>>()?)
    }

    fn allocate(&self, dtype: DType, layout: &Layout, memory: &Memory) -> Result<Tensor> {
        Ok(memory.allocate(dtype, layout)?)
    }

    fn is_unshared(&self, tensor: &mut Tensor) -> bool {
        tensor.as_mut_ptr().is_ok()
    }

    fn read_scalar(&self, tensor: &Tensor, _: &Memory) -> Result<Scalar> {
        Ok(tensor.view()?.scalar(&[])?)
    }
}
