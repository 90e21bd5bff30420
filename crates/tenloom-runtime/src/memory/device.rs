//! A device's buffers, under the same budget and in the same pool as the host's.

use std::any::Any;
use std::ops::Deref;

use tenloom_tensor::Error;

use super::{Charge, Idle, Memory};

/// A device's buffer, which counts as live until this is dropped, and then stays idle for reuse.
#[derive(Debug)]
pub struct Pooled<B: Any + Send + Sync> {
    buffer: Option<Box<B>>,
    charge: Charge,
}

impl Memory {
    /// An idle buffer of this type with at least so many bytes, or else one of exactly that size from `create`.
    /// If that fails, the idle buffers are freed and it is asked once more.
    pub fn lend_on_device<B: Any + Send + Sync, E: From<Error>>(
        &self,
        bytes: usize,
        create: impl Fn() -> Result<B, E>,
    ) -> Result<Pooled<B>, E> {
        let is_alike = |idle: &Idle| matches!(idle, Idle::Device(buffer, _) if buffer.is::<B>());
        let (buffer, charge) = match self.take_idle(bytes, is_alike) {
            Some(Idle::Device(buffer, bytes)) => (buffer.downcast().ok(), self.charge(bytes)),
            _ => self.create(bytes, create).map(|(new, charge)| (Some(Box::new(new)), charge))?,
        };
        Ok(Pooled { buffer, charge })
    }
}

impl<B: Any + Send + Sync> Deref for Pooled<B> {
    type Target = B;

    fn deref(&self) -> &B {
        self.buffer.as_ref().expect("the buffer is taken only when this is dropped")
    }
}

impl<B: Any + Send + Sync> Drop for Pooled<B> {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            self.charge.make_idle(Idle::Device(buffer, self.charge.bytes));
        }
    }
}
