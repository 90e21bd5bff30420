//! The buffers that a slot keeps to itself.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use super::HostBuffer;
use crate::monitor::lock;

pub(super) struct PrivatePool {
    /// Most recently returned first.
    buffers: Mutex<VecDeque<HostBuffer>>,
}

/// A buffer that goes back to its private pool when dropped.
pub(super) struct PrivateBuffer {
    buffer: Option<HostBuffer>,
    private: Weak<PrivatePool>,
}

impl PrivatePool {
    pub(super) fn new(buffers: VecDeque<HostBuffer>) -> Arc<Self> {
        Arc::new(Self { buffers: Mutex::new(buffers) })
    }

    pub(super) fn take(self: &Arc<Self>, bytes: usize) -> Option<PrivateBuffer> {
        let mut buffers = lock(&self.buffers);
        let position = buffers.iter().position(|buffer| buffer.bytes == bytes)?;
        Some(PrivateBuffer { buffer: buffers.remove(position), private: Arc::downgrade(self) })
    }
}

impl AsMut<[u8]> for PrivateBuffer {
    fn as_mut(&mut self) -> &mut [u8] {
        self.buffer.as_mut().map_or(&mut [], HostBuffer::as_mut)
    }
}

impl Drop for PrivateBuffer {
    fn drop(&mut self) {
        if let (Some(private), Some(buffer)) = (self.private.upgrade(), self.buffer.take()) {
            lock(&private.buffers).push_front(buffer);
        }
    }
}
