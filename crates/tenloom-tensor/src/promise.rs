//! Tensors whose elements are still being computed.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::{DType, Domain, Error, Layout, Result, Storage, Tensor};

/// What computes a pending tensor.
pub trait Producer: Any + Send + Sync {
    /// Blocks until the tensor's [`Promise`] is fulfilled, or never will be.
    fn wait(&self) -> Result<(), ProducerError>;
}

/// Why a [`Producer`] failed. Clones share the cause, and only they are equal.
#[derive(Clone, Debug)]
pub struct ProducerError(pub Arc<dyn std::error::Error + Send + Sync>);

impl PartialEq for ProducerError {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for ProducerError {}

impl std::error::Error for ProducerError {}

impl fmt::Display for ProducerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The means to give a pending tensor its elements.
#[derive(Debug)]
pub struct Promise {
    value: Arc<OnceLock<Storage>>,
    domain: Domain,
    dtype: DType,
    layout: Layout,
}

/// The owner of a pending tensor's storage.
pub(crate) struct Pending {
    value: Arc<OnceLock<Storage>>,
    pub domain: Domain,
    pub producer: Arc<dyn Producer>,
}

impl Tensor {
    /// A pending row-major tensor. It can be rearranged at once, and whatever needs its elements waits for `producer`.
    pub fn pending(
        domain: Domain,
        dtype: DType,
        shape: &[usize],
        producer: Arc<dyn Producer>,
    ) -> Result<(Self, Promise)> {
        let (layout, value) = (Layout::row_major(shape)?, Arc::new(OnceLock::new()));
        let pending = Pending { value: value.clone(), domain, producer };
        let memory = Storage::pending(layout.byte_span(dtype)?, pending);
        let tensor = Self { memory, dtype, layout: layout.clone() };
        Ok((tensor, Promise { value, domain, dtype, layout }))
    }

    /// The producer of a tensor that was made [pending](Self::pending), which may have finished by now.
    pub fn producer(&self) -> Option<&Arc<dyn Producer>> {
        self.memory.as_pending().map(|pending| &pending.producer)
    }
}

impl Promise {
    /// Hands over the memory of a row-major tensor of the promised domain, dtype and shape. One on a device must
    /// start where its buffer does.
    pub fn fulfil(self, mut tensor: Tensor) -> Result<()> {
        tensor.memory.settle()?;
        let is_like = tensor.dtype == self.dtype && tensor.layout.is_like(&self.layout);
        if !is_like || tensor.domain() != self.domain {
            return Err(Error::BrokenPromise);
        }
        let (offset, size) = (tensor.layout.offset(), self.dtype.size());
        match tensor.memory.host_pointer() {
            // SAFETY: a row-major layout covers this range, and it fits in its storage.
            Ok(base) => unsafe {
                tensor.memory.narrow(base.add(offset * size), self.layout.len() * size)
            },
            Err(_) if offset > 0 => return Err(Error::BrokenPromise),
            Err(_) => {}
        }
        self.value.get_or_init(|| tensor.memory);
        Ok(())
    }
}

impl Pending {
    /// The storage that was handed over, which is not pending itself.
    pub(crate) fn wait(&self) -> Result<&Storage> {
        self.producer.wait().map_err(Error::Producer)?;
        self.value.get().ok_or(Error::BrokenPromise)
    }
}
