//! Reusing large buffers, so that a warm call touches no fresh pages.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tenloom_kernels::Allocator;
use tenloom_tensor::{Buffer, DType, Layout, Result, Tensor};

/// Below this size, the system's allocator reuses memory well by itself.
const SMALLEST_POOLED: usize = 32 << 10;
const MOST_IDLE_BYTES: usize = 1 << 30;
const MOST_IDLE_BUFFERS: usize = 512;

/// Most recently freed first.
type Idle = Mutex<VecDeque<Buffer>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Pool(Arc<Idle>);

impl Allocator for Pool {
    #[inline]
    fn allocate(&self, dtype: DType, layout: &Layout) -> Result<Tensor> {
        match layout.byte_span(dtype)? {
            ..SMALLEST_POOLED => Tensor::zeros_in(dtype, layout.clone()),
            bytes => self.lend(dtype, layout.clone(), bytes),
        }
    }
}

impl Pool {
    fn lend(&self, dtype: DType, layout: Layout, bytes: usize) -> Result<Tensor> {
        let buffer = match self.take(bytes) {
            Some(mut used) if dtype == DType::Bool => {
                used.as_mut()[..bytes].fill(0);
                used
            }
            Some(used) => used,
            None => Buffer::zeroed(bytes).or_else(|_| {
                lock(&self.0).clear();
                Buffer::zeroed(bytes)
            })?,
        };
        Tensor::from_bytes(dtype, layout, Loan { buffer, bytes, pool: Arc::downgrade(&self.0) })
    }

    /// The smallest idle buffer that is large enough and wastes at most a third of itself.
    fn take(&self, bytes: usize) -> Option<Buffer> {
        let mut idle = lock(&self.0);
        let fitting = idle
            .iter()
            .enumerate()
            .filter(|(_, buffer)| (bytes..=bytes + bytes / 2).contains(&buffer.len()));
        let (position, _) = fitting.min_by_key(|(_, buffer)| buffer.len())?;
        idle.remove(position)
    }
}

fn lock(idle: &Idle) -> MutexGuard<'_, VecDeque<Buffer>> {
    // The list is whole at every point where a panic could arise.
    idle.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first `bytes` of a buffer, which goes back to its pool when dropped.
struct Loan {
    buffer: Buffer,
    bytes: usize,
    pool: Weak<Idle>,
}

impl AsMut<[u8]> for Loan {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.buffer.as_mut()[..self.bytes]
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Some(pool) = self.pool.upgrade().filter(|_| self.buffer.len() <= MOST_IDLE_BYTES)
        else {
            return;
        };
        let mut idle = lock(&pool);
        idle.push_front(std::mem::take(&mut self.buffer));
        while idle.len() > MOST_IDLE_BUFFERS
            || idle.iter().map(Buffer::len).sum::<usize>() > MOST_IDLE_BYTES
        {
            idle.pop_back();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_reused_and_their_number_is_bounded() {
        let pool = Pool::default();
        let tensor =
            |dtype| pool.allocate(dtype, &Layout::row_major(&[SMALLEST_POOLED]).unwrap()).unwrap();
        let mut first = tensor(DType::U8);
        first.view_mut().unwrap().typed::<u8>().unwrap().for_each(|byte| *byte = 7);
        let address = first.view().unwrap().as_ptr();
        drop(first);
        assert_eq!(tensor(DType::Bool).view().unwrap().as_ptr(), address);

        drop((0..2 * MOST_IDLE_BUFFERS).map(|_| tensor(DType::U8)).collect::<Vec<_>>());
        assert_eq!(lock(&pool.0).len(), MOST_IDLE_BUFFERS);
    }
}
