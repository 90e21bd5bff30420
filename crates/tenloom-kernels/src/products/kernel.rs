//! What the blocked contraction needs from an instruction set.

pub(super) use tenloom_schedule::Store;
use tenloom_tensor::DType;

use super::pack::{Pack, PackSource};
use super::{portable, tuned};
use crate::InstructionSet;

/// A way to multiply blocks of one dtype.
///
/// A packed block is a sequence of panels. A panel holds, for each step of the depth, one element
/// of each of its lines: rows of A, or columns of B. The last panel's spare lines hold copies.
#[derive(Debug)]
pub(super) struct Kernel {
    /// Bytes per element.
    pub size: usize,
    /// Elements per vector.
    pub lanes: usize,
    /// The lines in a panel of A and in one of B.
    pub panel_rows: usize,
    pub panel_columns: usize,
    /// Half of the smallest second-level cache that comes with the instructions.
    pub column_block_bytes: usize,
    /// Whether `multiply` takes [`BlockFactors`] that are not packed.
    pub reads_in_place: bool,
    pub pack_rows: Pack,
    pub pack_columns: Pack,
    /// The processor must have the kernel's instructions, and the block must be as it describes.
    pub multiply: unsafe fn(&Block<'_>),
}

/// One product of blocks.
pub(super) struct Block<'a> {
    pub factors: BlockFactors<'a>,
    pub depth: usize,
    /// The result for row `i` and column `j` belongs at `output + rows[i] + columns[j]`, in bytes.
    /// Those must be distinct elements that no other thread touches.
    pub output: *mut u8,
    pub rows: &'a [isize],
    pub columns: &'a [isize],
    /// What [`Kernel::mark_runs`] makes of the columns.
    pub runs: &'a [Runs],
    pub update: Update,
}

/// Where the blocks of A and B are.
pub(super) enum BlockFactors<'a> {
    Packed(*const u8, *const u8),
    /// The elements of A may lie anywhere. The columns in each panel of B must be consecutive.
    InPlace(PackSource<'a>, PackSource<'a>),
    /// Only B is packed.
    RowsInPlace(PackSource<'a>, *const u8),
}

/// What becomes of a product.
#[derive(Clone, Copy)]
pub(super) struct Update {
    /// The bytes of a number in the kernel's dtype, by which the product is multiplied.
    pub scale: Option<[u64; 2]>,
    pub store: Store,
}

impl Update {
    pub(super) const OVERWRITE: Self = Self { scale: None, store: Store::Overwrite };

    pub(super) fn scale_address(&self) -> Option<*const u8> {
        self.scale.as_ref().map(|bytes| bytes.as_ptr().cast())
    }
}

impl BlockFactors<'_> {
    /// For a kernel that does not read in place.
    pub(super) fn packed(&self) -> (*const u8, *const u8) {
        match *self {
            Self::Packed(a, b) => (a, b),
            _ => unreachable!("the kernel says that it reads only packed blocks"),
        }
    }
}

impl Block<'_> {
    /// Updates the output element at this offset, which must be the block's. `T` is the kernel's type.
    #[inline(always)]
    pub(super) unsafe fn store_one<T: Copy>(
        &self,
        offset: isize,
        product: T,
        add: fn(T, T) -> T,
        mul: fn(T, T) -> T,
    ) {
        // SAFETY: passed on to the caller.
        unsafe {
            let to = self.output.offset(offset).cast::<T>();
            let scale = self.update.scale_address();
            let scaled = scale.map_or(product, |scale| mul(scale.cast::<T>().read(), product));
            let accumulates = self.update.store == Store::Accumulate;
            to.write(if accumulates { add(to.read(), scaled) } else { scaled });
        }
    }
}

/// For one vector of columns, a bit for each lane at which a run of consecutive elements ends.
pub(super) type Runs = u32;

impl Kernel {
    /// The kernel for a dtype that needs no widening.
    pub(super) fn find(isa: InstructionSet, dtype: DType) -> Option<&'static Kernel> {
        tuned::kernel(isa, dtype).or_else(|| portable::kernel(dtype))
    }

    pub(super) fn mark_runs(&self, columns: &[isize], runs: &mut [Runs]) {
        for (vector, ends) in columns.chunks(self.lanes).zip(runs) {
            let is_end =
                |lane: usize| vector.get(lane + 1) != Some(&(vector[lane] + self.size as isize));
            *ends = (0..vector.len()).map(|lane| Runs::from(is_end(lane)) << lane).sum();
        }
    }
}
