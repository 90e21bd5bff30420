//! Working memory that each thread keeps between runs.

use std::cell::RefCell;

use tenloom_tensor::Buffer;

use crate::Result;

/// A run may hold intermediates, those of nested blocks, partial sums and a task's tiles at once.
const BUFFERS_KEPT: usize = 8;
const BYTES_KEPT: usize = 256 << 20;

thread_local! {
    static IDLE: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) };
}

/// A buffer on loan from this thread, with arbitrary but initialised contents.
pub(crate) struct Scratch {
    buffer: Buffer,
    is_kept: bool,
}

impl Scratch {
    /// Borrows memory for regions of these sizes in bytes. Each starts on a cache line, and stays
    /// valid until the scratch is dropped.
    pub(crate) fn carve<const N: usize>(sizes: [usize; N]) -> Result<(Self, [*mut u8; N])> {
        let sizes = sizes.map(|bytes| bytes.next_multiple_of(Buffer::ALIGNMENT));
        let total = sizes.iter().sum();
        let take_best = |idle: &RefCell<Vec<Buffer>>| {
            // The smallest that is large enough, or else the largest, which then makes way.
            let mut idle = idle.borrow_mut();
            let best = (0..idle.len())
                .min_by_key(|&i| (idle[i].len() < total, idle[i].len().abs_diff(total)))?;
            Some(idle.swap_remove(best))
        };
        let idle = IDLE.try_with(take_best).ok().flatten();
        let large_enough = idle.filter(|buffer| buffer.len() >= total);
        let buffer = large_enough.map_or_else(|| Buffer::zeroed(total), Ok)?;
        let mut scratch = Self { buffer, is_kept: true };
        let mut next = scratch.buffer.as_mut().as_mut_ptr();
        let regions = sizes.map(|bytes| {
            let region = next;
            next = next.wrapping_add(bytes);
            region
        });
        Ok((scratch, regions))
    }

    /// A larger buffer is freed after this loan.
    pub(crate) fn keep_at_most(&mut self, bytes: usize) {
        self.is_kept = self.buffer.len() <= bytes;
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // While the thread exits there is no list to return to, and the buffer is freed.
        let _ = IDLE.try_with(|idle| {
            let mut idle = idle.borrow_mut();
            let bytes = idle.iter().chain([&self.buffer]).map(Buffer::len).sum::<usize>();
            if self.is_kept && idle.len() < BUFFERS_KEPT && bytes <= BYTES_KEPT {
                idle.push(std::mem::take(&mut self.buffer));
            }
        });
    }
}
