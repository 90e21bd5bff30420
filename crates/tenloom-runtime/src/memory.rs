//! Counting tensor memory against a budget, and reusing buffers.

mod device;
mod private;
mod system;

use std::any::Any;
use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use tenloom_tensor::{Buffer, DType, Error, Layout, Result, Tensor};

pub use device::Pooled;
use private::PrivatePool;

use crate::monitor::lock;

/// The system's allocator reuses smaller buffers well, and one counter for them would make threads wait on each other.
const SMALLEST_COUNTED: usize = 32 << 10;
const MOST_IDLE_BYTES: usize = 1 << 30;
const MOST_IDLE_BUFFERS: usize = 512;
/// An idle buffer that so many requests have passed over is stale: the program has moved on to other sizes.
const STALE_AFTER_REQUESTS: u64 = 256;
/// Stale buffers are kept up to this total, which spares a long loop of small steps its fresh pages.
const MOST_STALE_BYTES: usize = 16 << 20;

/// The memory of a [`Runtime`](crate::Runtime), from which its backend takes tensors. Clones share it.
///
/// Freed buffers stay idle for reuse, since fresh pages cost more than most kernels. Live and idle bytes together
/// never exceed the budget. Idle ones never exceed 1 GiB, or a quarter of a device's own memory. Without a budget, a
/// tensor under 32 KiB is not counted.
#[derive(Clone)]
pub struct Memory {
    pool: Arc<Pool>,
    /// That of a slot, which serves before the pool does.
    private: Option<Arc<PrivatePool>>,
}

/// The counters of a [`Memory`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStatistics {
    /// In tensors that are still in use, in runs under way, and in slots.
    pub live_bytes: usize,
    /// The most that have been live at once.
    pub peak_bytes: usize,
    /// In buffers that are kept for reuse.
    pub idle_bytes: usize,
    /// Moved from the host to a device so far. What a backend moves within a run is not counted, either way.
    pub uploaded_bytes: u64,
    /// Moved from a device to the host so far.
    pub downloaded_bytes: u64,
}

struct Pool {
    budget: Option<usize>,
    device_bytes: Option<usize>,
    state: Mutex<PoolState>,
}

#[derive(Default)]
struct PoolState {
    counters: MemoryStatistics,
    /// Most recently freed first, each with the count of requests when it was freed.
    idle: VecDeque<(Idle, u64)>,
    requests: u64,
    most_idle_bytes: usize,
}

enum Idle {
    Host(Buffer),
    /// With its bytes.
    Device(Box<dyn Any + Send + Sync>, usize),
}

impl Idle {
    fn len(&self) -> usize {
        match self {
            Self::Host(buffer) => buffer.len(),
            Self::Device(_, bytes) => *bytes,
        }
    }
}

/// Bytes that count as live until this is dropped.
#[derive(Debug)]
#[must_use]
pub struct Charge {
    pool: Weak<Pool>,
    bytes: usize,
}

/// Memory without a budget that belongs to no runtime.
impl Default for Memory {
    fn default() -> Self {
        Self::new(None, None)
    }
}

impl Memory {
    pub(crate) fn new(budget: Option<usize>, device_bytes: Option<usize>) -> Self {
        let most_idle_bytes = device_bytes.map_or(MOST_IDLE_BYTES, |bytes| bytes / 4);
        let state = Mutex::new(PoolState { most_idle_bytes, ..PoolState::default() });
        Self { pool: Arc::new(Pool { budget, device_bytes, state }), private: None }
    }

    /// The same memory with private buffers of these sizes, which stay live between their uses.
    pub(crate) fn with_private_pool(&self, sizes: &[usize]) -> Result<Self> {
        let buffers = sizes.iter().filter(|&&bytes| bytes > 0).map(|&bytes| self.lend(bytes));
        let private = PrivatePool::new(buffers.collect::<Result<_>>()?);
        Ok(Self { pool: self.pool.clone(), private: Some(private) })
    }

    /// The most bytes that may be live.
    pub fn budget(&self) -> Option<usize> {
        self.pool.budget
    }

    /// The most bytes that any run can have: the budget and the device's own memory, or else what the system allows
    /// the process.
    pub fn limit(&self) -> usize {
        let bounds = self.pool.budget.into_iter().chain(self.pool.device_bytes);
        bounds.min().unwrap_or_else(|| *system::SYSTEM_BYTES)
    }

    /// The counters as they stand.
    pub fn statistics(&self) -> MemoryStatistics {
        lock(&self.pool.state).counters
    }

    /// Gives the idle buffers back to the system.
    pub fn release_idle(&self) {
        lock(&self.pool.state).shrink_idle_to(0);
    }

    /// Whether a backend must take even its smallest tensors from here.
    #[inline]
    pub fn counts_all(&self) -> bool {
        self.pool.budget.is_some() || self.private.is_some()
    }

    /// Counts memory that the caller is about to allocate by itself. Idle buffers make way for it.
    pub fn reserve(&self, bytes: usize) -> Result<Charge> {
        lock(&self.pool.state).reserve(bytes, self.pool.budget)?;
        Ok(self.charge(bytes))
    }

    /// A host tensor that shares its memory with no other, and counts until its last view is dropped. Its elements
    /// may have any values.
    #[inline]
    pub fn allocate(&self, dtype: DType, layout: &Layout) -> Result<Tensor> {
        match layout.byte_span(dtype)? {
            bytes if self.counts(bytes) => self.allocate_counted(dtype, layout.clone(), bytes),
            _ => Tensor::zeros_in(dtype, layout.clone()),
        }
    }

    /// Counts a tensor that was allocated elsewhere, until its last view is dropped.
    pub fn adopt(&self, tensor: Tensor) -> Result<Tensor> {
        match tensor.layout().byte_span(tensor.dtype())? {
            bytes if self.counts(bytes) => tensor.guarded_by(self.reserve(bytes)?),
            _ => Ok(tensor),
        }
    }

    pub(crate) fn count(&self, change: impl FnOnce(&mut MemoryStatistics)) {
        change(&mut lock(&self.pool.state).counters);
    }

    #[inline]
    fn counts(&self, bytes: usize) -> bool {
        bytes >= SMALLEST_COUNTED || bytes > 0 && self.counts_all()
    }

    fn allocate_counted(&self, dtype: DType, layout: Layout, bytes: usize) -> Result<Tensor> {
        match self.private.as_ref().and_then(|private| private.take(bytes)) {
            Some(kept) => tensor_in(kept, dtype, layout),
            None => tensor_in(self.lend(bytes)?, dtype, layout),
        }
    }

    fn lend(&self, bytes: usize) -> Result<HostBuffer> {
        let (buffer, charge) = match self.take_idle(bytes, |idle| matches!(idle, Idle::Host(_))) {
            Some(Idle::Host(buffer)) => {
                let charge = self.charge(buffer.len());
                (buffer, charge)
            }
            _ => {
                let len = self.len_to_create(bytes);
                self.create(len, || Buffer::zeroed(len))?
            }
        };
        Ok(HostBuffer { buffer, bytes, charge })
    }

    /// An idle buffer that is a little too short shows that sizes are growing. The new one then replaces it, with room
    /// to spare, so that a program whose sizes drift does not leave a trail of idle buffers.
    fn len_to_create(&self, bytes: usize) -> usize {
        let state = &mut *lock(&self.pool.state);
        let is_outgrown = |idle: &Idle| matches!(idle, Idle::Host(it) if (bytes - bytes / 4..bytes).contains(&it.len()));
        match state
            .idle
            .iter()
            .rposition(|(idle, _)| is_outgrown(idle))
            .filter(|_| self.budget().is_none())
        {
            Some(position) => {
                state.release(position);
                bytes.saturating_add(bytes / 8)
            }
            None => bytes,
        }
    }

    fn take_idle(&self, bytes: usize, is_alike: impl Fn(&Idle) -> bool) -> Option<Idle> {
        // Under a budget only an exact fit serves, so that earlier runs cannot make a later one need more.
        let largest = if self.budget().is_some() { bytes } else { bytes.saturating_add(bytes / 4) };
        lock(&self.pool.state).take_idle(bytes..=largest, is_alike)
    }

    fn create<B, E: From<Error>>(
        &self,
        bytes: usize,
        create: impl Fn() -> Result<B, E>,
    ) -> Result<(B, Charge), E> {
        let (peak_before, charge) = (self.statistics().peak_bytes, self.reserve(bytes)?);
        let buffer = create().or_else(|_| {
            self.release_idle();
            create()
        });
        match buffer {
            Ok(buffer) => Ok((buffer, charge)),
            Err(error) => {
                // What the system refused was never live.
                drop(charge);
                self.count(|counters| counters.peak_bytes = peak_before.max(counters.live_bytes));
                Err(error)
            }
        }
    }

    fn charge(&self, bytes: usize) -> Charge {
        Charge { pool: Arc::downgrade(&self.pool), bytes }
    }
}

/// A used buffer holds valid values of every dtype but `bool`.
fn tensor_in(
    mut buffer: impl AsMut<[u8]> + Send + Sync + 'static,
    dtype: DType,
    layout: Layout,
) -> Result<Tensor> {
    if dtype == DType::Bool {
        buffer.as_mut().fill(0);
    }
    Tensor::from_bytes(dtype, layout, buffer)
}

impl PoolState {
    fn reserve(&mut self, bytes: usize, budget: Option<usize>) -> Result<()> {
        let live = self.counters.live_bytes;
        let Some(spare) = (budget.unwrap_or(usize::MAX) - live).checked_sub(bytes) else {
            let over = |budget| Error::OverBudget { bytes, live, budget };
            return Err(budget.map_or(Error::OutOfMemory { bytes }, over));
        };
        self.shrink_idle_to(spare);
        self.add_live(bytes);
        Ok(())
    }

    /// The smallest idle buffer of such a size, which is then live.
    fn take_idle(
        &mut self,
        sizes: std::ops::RangeInclusive<usize>,
        is_alike: impl Fn(&Idle) -> bool,
    ) -> Option<Idle> {
        self.requests += 1;
        let alike = || {
            self.idle.iter().map(|(idle, _)| idle).enumerate().filter(|(_, idle)| is_alike(idle))
        };
        let lengths = || alike().map(|(position, idle)| (position, idle.len()));
        let fitting = || lengths().filter(|(_, len)| sizes.contains(len));
        let exact = fitting().find(|(_, len)| len == sizes.start());
        let Some((position, bytes)) = exact.or_else(|| fitting().min_by_key(|&(_, len)| len))
        else {
            self.release_stale();
            return None;
        };
        self.counters.idle_bytes -= bytes;
        self.add_live(bytes);
        self.idle.remove(position).map(|(idle, _)| idle)
    }

    fn release_stale(&mut self) {
        let recent =
            self.idle.iter().take_while(|(_, freed)| self.requests - freed < STALE_AFTER_REQUESTS);
        self.shrink_idle_to(recent.map(|(idle, _)| idle.len()).sum::<usize>() + MOST_STALE_BYTES);
    }

    fn make_idle(&mut self, buffer: Idle) {
        self.counters.live_bytes -= buffer.len();
        if buffer.len() <= self.most_idle_bytes {
            self.counters.idle_bytes += buffer.len();
            self.idle.push_front((buffer, self.requests));
            self.shrink_idle_to(self.most_idle_bytes);
        }
    }

    /// Buffers are freed under the lock, so that nobody allocates in their place before they are gone.
    fn shrink_idle_to(&mut self, bytes: usize) {
        while self.counters.idle_bytes > bytes || self.idle.len() > MOST_IDLE_BUFFERS {
            self.release(self.idle.len() - 1);
        }
    }

    fn release(&mut self, position: usize) {
        let Some((idle, _)) = self.idle.remove(position) else { return };
        self.counters.idle_bytes -= idle.len();
        if let Idle::Host(buffer) = idle {
            buffer.release();
        }
    }

    fn add_live(&mut self, bytes: usize) {
        self.counters.live_bytes += bytes;
        self.counters.peak_bytes = self.counters.peak_bytes.max(self.counters.live_bytes);
    }
}

impl Charge {
    /// Ends the charge, and makes the buffer that it was for idle.
    fn make_idle(&mut self, buffer: Idle) {
        if let Some(pool) = std::mem::take(&mut self.pool).upgrade() {
            lock(&pool.state).make_idle(buffer);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            lock(&pool.state).counters.live_bytes -= self.bytes;
        }
    }
}

/// The first `bytes` of a buffer, which becomes idle when this is dropped.
struct HostBuffer {
    buffer: Buffer,
    bytes: usize,
    /// For the whole buffer.
    charge: Charge,
}

impl AsMut<[u8]> for HostBuffer {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.buffer.as_mut()[..self.bytes]
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        self.charge.make_idle(Idle::Host(std::mem::take(&mut self.buffer)));
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory")
            .field("budget", &self.budget())
            .field("statistics", &self.statistics())
            .finish()
    }
}
