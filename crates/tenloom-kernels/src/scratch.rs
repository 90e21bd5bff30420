//! Working memory that each thread keeps between runs.

use std::cell::RefCell;

use tenloom_tensor::Buffer;

use crate::Result;

/// One for a task, and one for a caller that waits on tasks while it holds partial sums.
const BUFFERS_KEPT: usize = 2;

thread_local! {
    static IDLE: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) };
}

/// A buffer on loan from this thread, with arbitrary but initialised contents.
pub(crate) struct Scratch(Buffer);

impl Scratch {
    /// Borrows memory for regions of these sizes in bytes. Each starts on a cache line, and stays
    /// valid until the scratch is dropped.
    pub(crate) fn carve<const N: usize>(sizes: [usize; N]) -> Result<(Self, [*mut u8; N])> {
        let sizes = sizes.map(|bytes| bytes.next_multiple_of(Buffer::ALIGNMENT));
        let total = sizes.iter().sum();
        let idle = IDLE.try_with(|idle| idle.borrow_mut().pop()).ok().flatten();
        let mut scratch = match idle.filter(|buffer| buffer.len() >= total) {
            Some(buffer) => Self(buffer),
            None => Self(Buffer::zeroed(total.next_power_of_two())?),
        };
        let mut next = scratch.0.as_mut().as_mut_ptr();
        let regions = sizes.map(|bytes| {
            let region = next;
            next = next.wrapping_add(bytes);
            region
        });
        Ok((scratch, regions))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // While the thread exits there is no list to return to, and the buffer is freed.
        let _ = IDLE.try_with(|idle| {
            let mut idle = idle.borrow_mut();
            if idle.len() < BUFFERS_KEPT {
                idle.push(std::mem::take(&mut self.0));
            }
        });
    }
}
