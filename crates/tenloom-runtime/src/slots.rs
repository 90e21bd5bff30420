//! Fixed sets of buffers for a prepared program.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tenloom_tensor::{Domain, Tensor, ViewMut};

use crate::monitor::{Monitor, Ticket};
use crate::workers::safe_timeout;
use crate::{Completion, Error, InputSignature, Memory, Prepared, Result, Tensors};

/// A prepared program with several private sets of input, output and scratch buffers. Clones share them.
#[derive(Clone)]
pub struct Slots(Arc<Shared>);

struct Shared {
    prepared: Prepared,
    constants: Vec<Tensor>,
    free: Monitor<Vec<Buffers>>,
}

struct Buffers {
    inputs: Vec<Tensor>,
    memory: Memory,
    /// Whether they were made for a rayon worker that could wait no longer, and are freed after it.
    is_extra: bool,
}

/// One set of buffers, to fill and submit. If it is dropped instead, it is free again.
pub struct Slot(Lease);

/// It gives its buffers back when dropped, and has them until then.
pub(crate) struct Lease {
    slots: Slots,
    buffers: Option<Buffers>,
}

const LEASED: &str = "a lease has its buffers until it is dropped";

impl Prepared {
    /// Allocates `count` slots. The `constants` are the program's last arguments, which all slots share, and each
    /// slot has a host buffer for every argument before them. The [outputs' shapes](Self::outputs) must be known.
    pub fn slots(&self, count: usize, constants: &[Tensor]) -> Result<Slots> {
        let (needed, found) = (self.signatures().len(), constants.len());
        let too_many = tenloom_program::Error::InputCount { needed, found };
        let inputs = needed.checked_sub(found).ok_or(too_many)?;
        if found < self.program().captures().len() {
            return Err(Error::MissingConstants { count: self.program().captures().len() });
        }
        for (constant, argument) in constants.iter().zip(inputs..) {
            self.check_one(argument, constant)?;
        }
        self.outputs()?;
        if count == 0 {
            return Err(Error::NoSlots);
        }
        let mut free = Vec::new();
        let bytes = count.saturating_mul(size_of::<Buffers>());
        free.try_reserve_exact(count).map_err(|_| tenloom_tensor::Error::OutOfMemory { bytes })?;
        for _ in 0..count {
            free.push(Buffers::new(self, inputs)?);
        }
        let free = Monitor::new(free);
        Ok(Slots(Arc::new(Shared { prepared: self.clone(), constants: constants.into(), free })))
    }
}

impl Buffers {
    /// For the program's first so many arguments.
    fn new(prepared: &Prepared, inputs: usize) -> Result<Self> {
        // With a private pool, even small inputs are counted and aligned.
        let memory = prepared.services().memory.with_private_pool(&[])?;
        let input = |(input, signature): (usize, &InputSignature)| {
            if !signature.layout().is_non_overlapping() {
                return Err(Error::OverlappingSlotInput { input });
            }
            let buffer = zeros(signature, &memory)?;
            prepared.check_one(input, &prepared.services().upload(&buffer)?).map(|()| buffer)
        };
        let inputs =
            prepared.signatures()[..inputs].iter().enumerate().map(input).collect::<Result<_>>()?;
        // On a device, runs share the pool.
        let is_on_host = prepared.services().domain == Domain::HOST;
        let own = if is_on_host { prepared.buffer_bytes() } else { Vec::new() };
        Ok(Self { inputs, memory: memory.with_private_pool(&own)?, is_extra: false })
    }
}

/// A buffer that was idle has another run's values.
fn zeros(signature: &InputSignature, memory: &Memory) -> Result<Tensor> {
    let mut input = memory.allocate(signature.dtype(), signature.layout())?;
    let zero = Tensor::zeros(signature.dtype(), &[])?;
    input.view_mut()?.copy_from(&zero.view()?.broadcast(signature.layout().shape())?)?;
    Ok(input)
}

impl Slots {
    /// A free slot, if there is one.
    pub fn try_acquire(&self) -> Option<Slot> {
        self.0.free.with(Vec::pop).map(|buffers| self.lease(buffers))
    }

    /// Blocks until a slot is free. That never happens if the calling thread itself holds them all.
    ///
    /// A rayon worker may be what the holders wait for. So after two seconds it gets an extra slot, memory permitting.
    pub fn acquire(&self) -> Slot {
        let Shared { prepared, constants, free } = &*self.0;
        let extra = || Buffers::new(prepared, prepared.signatures().len() - constants.len()).ok();
        loop {
            let found = free.wait_for(safe_timeout(), Vec::pop);
            if let Some(buffers) = found.or_else(|| Some(Buffers { is_extra: true, ..extra()? })) {
                return self.lease(buffers);
            }
        }
    }

    /// As [`Self::acquire`], or `None` if the time runs out first.
    pub fn acquire_timeout(&self, timeout: Duration) -> Option<Slot> {
        self.0.free.wait_for(timeout, Vec::pop).map(|buffers| self.lease(buffers))
    }

    /// As [`Self::acquire`], on any executor.
    pub fn acquire_async(&self) -> impl Future<Output = Slot> + Send + Unpin + use<> {
        Acquiring { slots: self.clone(), ticket: Ticket::default() }
    }

    /// The number of free slots.
    pub fn available(&self) -> usize {
        self.0.free.with(|free| free.len())
    }

    fn lease(&self, buffers: Buffers) -> Slot {
        Slot(Lease { slots: self.clone(), buffers: Some(buffers) })
    }
}

impl Slot {
    /// The buffer of an input. It has zeros at first, and then what the slot's last user left.
    pub fn input(&mut self, number: usize) -> Result<ViewMut<'_>> {
        let Buffers { inputs, memory, .. } = self.0.buffers.as_mut().expect(LEASED);
        let count = inputs.len();
        let input = inputs.get_mut(number).ok_or(Error::NoSuchInput { input: number, count })?;
        // An extension op may have kept its operand.
        if input.as_mut_ptr().is_err() {
            let mut own = memory.allocate(input.dtype(), input.layout())?;
            own.view_mut()?.copy_from(&input.view()?)?;
            *input = own;
        }
        Ok(input.view_mut()?)
    }

    /// As [`Prepared::submit`]. The slot is free again when the run has ended and no view of an output is left.
    pub fn submit(self) -> Result<(Tensors, Completion)> {
        let slots = self.0.slots.clone();
        let Shared { prepared, constants, .. } = &*slots.0;
        let tensors = self.0.buffers.as_ref().expect(LEASED).inputs.iter().chain(constants);
        let arguments = tensors.map(|tensor| prepared.services().upload(tensor));
        prepared.submit_with(arguments.collect::<Result<_>>()?, Some(Arc::new(self.0)))
    }
}

impl Lease {
    pub(crate) fn memory(&self) -> &Memory {
        &self.buffers.as_ref().expect(LEASED).memory
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let buffers = self.buffers.take().filter(|buffers| !buffers.is_extra);
        self.slots.0.free.change(|free| free.extend(buffers));
    }
}

struct Acquiring {
    slots: Slots,
    ticket: Ticket,
}

impl Future for Acquiring {
    type Output = Slot;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Slot> {
        let Self { slots, ticket } = self.get_mut();
        slots.0.free.poll(ticket, context.waker(), Vec::pop).map(|buffers| slots.lease(buffers))
    }
}

impl Drop for Acquiring {
    fn drop(&mut self) {
        self.slots.0.free.withdraw(&mut self.ticket);
    }
}

impl fmt::Debug for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slots").field("available", &self.available()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot").finish_non_exhaustive()
    }
}
