//! What a schedule's builder needs to know about a device.

use tenloom_tensor::DType;

use crate::{Formula, Step};

/// What a device's code can do, and what that costs. The defaults suit a device with no cache and no limits.
///
/// The answers steer which steps a schedule gets. No answer can make a schedule unsound.
pub trait Target {
    /// The dtype in which products and scatters compute on elements of `dtype`. That of `i32` counts positions.
    fn widened(&self, dtype: DType) -> DType {
        dtype
    }

    /// The bytes that an element takes in memory. If that is more than its size, the device stores it widened.
    fn element_bytes(&self, dtype: DType) -> usize {
        dtype.size()
    }

    /// Whether a product should get narrow factors as they are, and not as copies in the [wide](Self::widened) dtype.
    fn multiplies_narrow_factors(&self) -> bool {
        false
    }

    /// Whether buffers can be any parts of one allocation. If not, two buffers either start together or are apart.
    fn divides_allocations(&self) -> bool {
        true
    }

    /// Whether steps can read a [counter](crate::Role::Counter), so that `0, 1, 2, ...` is never stored.
    fn has_counters(&self) -> bool {
        false
    }

    /// How many bytes a step should touch for the next one to find them in the cache, if steps are to run
    /// in [blocks](crate::Blocks).
    fn block_bytes(&self) -> Option<usize> {
        None
    }

    /// The shortest axis that is worth being the innermost of a fused loop.
    fn shortest_inner_axis(&self) -> usize {
        1
    }

    /// Whether the steps of a [group](crate::Schedule::groups) can run at the same time.
    fn overlaps_steps(&self) -> bool {
        false
    }

    /// Whether the code for an argsort can find just the first positions.
    fn sorts_partly(&self) -> bool {
        false
    }

    /// Whether one fused loop can compute this formula on so many buffers. One of a single op always can.
    fn fits_one_loop(&self, _formula: &Formula, _buffers: usize) -> bool {
        true
    }

    /// Whether the code for this product can scale its result, and add it to the output, as it stores it.
    fn updates_in_product(&self, _product: &Step) -> bool {
        false
    }
}
