//! What the kernels tell a schedule's builder about themselves.

use tenloom_schedule::{Step, Target};
use tenloom_tensor::DType;

use crate::InstructionSet;
use crate::fused::SHORT;
use crate::products::Contraction;
use crate::simd::loops::widened;

/// The costs of this crate's kernels. By default products use the best instructions that the processor has.
#[derive(Clone, Copy, Debug)]
pub struct CpuTarget {
    /// One that the processor has.
    pub(crate) instruction_set: InstructionSet,
}

impl Default for CpuTarget {
    fn default() -> Self {
        Self { instruction_set: InstructionSet::best() }
    }
}

impl Target for CpuTarget {
    fn widened(&self, dtype: DType) -> DType {
        widened(dtype)
    }

    /// Half of the smallest second-level cache in common use.
    fn block_bytes(&self) -> Option<usize> {
        Some(256 << 10)
    }

    fn shortest_inner_axis(&self) -> usize {
        SHORT
    }

    fn updates_in_product(&self, product: &Step) -> bool {
        Contraction::new(self.instruction_set, product).is_ok()
    }
}
