//! What the blocked contraction needs from an instruction set.

use tenloom_tensor::DType;

use super::pack::Pack;
use super::portable;
use crate::InstructionSet;

/// A way to multiply packed blocks of one dtype.
///
/// A packed block is a sequence of panels. A panel holds, for each step of the depth, one element
/// of each of its lines: rows of A, or columns of B. The last panel is padded with zeros.
#[derive(Debug)]
pub(super) struct Kernel {
    /// Bytes per element.
    pub size: usize,
    /// The lines in a panel of A and in one of B.
    pub panel_rows: usize,
    pub panel_columns: usize,
    pub pack_rows: Pack,
    pub pack_columns: Pack,
    /// The processor must have the kernel's instructions, and the block must be as it describes.
    pub multiply: unsafe fn(&Block<'_>),
}

/// One product of packed blocks.
pub(super) struct Block<'a> {
    pub packed_rows: *const u8,
    pub packed_columns: *const u8,
    pub depth: usize,
    /// The result for row `i` and column `j` belongs at `output + rows[i] + columns[j]`, in bytes.
    /// Those must be distinct elements that no other thread touches.
    pub output: *mut u8,
    pub rows: &'a [isize],
    pub columns: &'a [isize],
    pub store: Store,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Store {
    Overwrite,
    Accumulate,
}

impl Kernel {
    /// The kernel for a dtype that needs no widening.
    pub(super) fn find(isa: InstructionSet, dtype: DType) -> Option<&'static Kernel> {
        let tuned = match isa {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2 => super::avx2::kernel(dtype),
            _ => None,
        };
        tuned.or_else(|| portable::kernel(dtype))
    }
}
