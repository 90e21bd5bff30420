//! What the kernels tell a schedule's builder about themselves.

use tenloom_schedule::{Step, Target};
use tenloom_tensor::DType;

use crate::codegen::Machine;
use crate::fused::SHORT;
use crate::products::Contraction;
use crate::simd::loops::widened;
use crate::{Error, InstructionSet, MachineCode, Result};

/// The costs of this crate's kernels. By default products use the best instructions that the processor has.
#[derive(Clone, Copy, Debug)]
pub struct CpuTarget {
    /// One that the processor has.
    pub(crate) instruction_set: InstructionSet,
    pub(crate) machine_code: MachineCode,
}

impl Default for CpuTarget {
    fn default() -> Self {
        Self { instruction_set: InstructionSet::best(), machine_code: MachineCode::default() }
    }
}

impl CpuTarget {
    /// Keeps products and generated code to this instruction set. It is an error if the processor lacks it.
    pub fn instruction_set(self, instruction_set: InstructionSet) -> Result<Self> {
        match InstructionSet::available().contains(&instruction_set) {
            true => Ok(Self { instruction_set, ..self }),
            false => Err(Error::InstructionSet(instruction_set)),
        }
    }

    /// Says when loops get machine code of their own.
    pub fn machine_code(self, machine_code: MachineCode) -> Self {
        Self { machine_code, ..self }
    }

    /// What code is generated for, if any is.
    pub(crate) fn machine(self) -> Option<Machine> {
        Machine::of(self.instruction_set).filter(|_| self.machine_code != MachineCode::Never)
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

    fn overlaps_steps(&self) -> bool {
        true
    }

    fn sorts_partly(&self) -> bool {
        true
    }

    fn updates_in_product(&self, product: &Step) -> bool {
        Contraction::new(*self, product).is_ok()
    }
}
