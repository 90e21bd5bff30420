//! The device's memory. A kernel that runs past the end of an allocation, or uses a freed one, faults.

use std::collections::BTreeMap;

use memmap2::MmapMut;
use tenloom::cuda::Error;
use tenloom::cuda::driver::DevicePointer;

use crate::failure;

/// No less than a page of any system.
const GUARD_BYTES: usize = 64 << 10;
/// A larger allocation is not filled, so that only the pages which are used take memory.
const MOST_FILLED_BYTES: usize = 1 << 28;

#[derive(Debug)]
struct Allocation {
    /// It ends in the allocation and then the guard.
    pages: MmapMut,
    bytes: usize,
}

#[derive(Debug)]
pub(crate) struct DeviceMemory {
    capacity: usize,
    /// By their starts.
    allocations: BTreeMap<DevicePointer, Allocation>,
}

impl DeviceMemory {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, allocations: BTreeMap::new() }
    }

    pub(crate) fn allocated_bytes(&self) -> usize {
        self.allocations.values().map(|allocation| allocation.bytes).sum()
    }

    pub(crate) fn allocate(&mut self, bytes: usize) -> Result<DevicePointer, Error> {
        if bytes > self.capacity - self.allocated_bytes() {
            return Err(Error::OutOfMemory);
        }
        let end = bytes.next_multiple_of(GUARD_BYTES);
        let mut pages = MmapMut::map_anon(end + GUARD_BYTES).map_err(|_| Error::OutOfMemory)?;
        if bytes <= MOST_FILLED_BYTES {
            pages[end - bytes..end].fill(0xff);
        }
        let first = pages.as_mut_ptr();
        // SAFETY: the guard is the last pages of our own mapping, and no slice of them is ever read.
        unsafe { libc::mprotect(first.add(end).cast(), GUARD_BYTES, libc::PROT_NONE) };
        let start = (first.expose_provenance() + end - bytes) as DevicePointer;
        self.allocations.insert(start, Allocation { pages, bytes });
        Ok(start)
    }

    pub(crate) fn free(&mut self, start: DevicePointer) {
        self.allocations.remove(&start).expect("only an allocation is freed, and only once");
    }

    /// So many bytes from an address on, which must lie within one allocation.
    pub(crate) fn stretch(
        &mut self,
        address: DevicePointer,
        bytes: usize,
    ) -> Result<&mut [u8], Error> {
        let own =
            self.allocations.range_mut(..=address).next_back().and_then(|(start, allocation)| {
                let end = allocation.pages.len() - GUARD_BYTES;
                allocation.pages[end - allocation.bytes..end]
                    .get_mut((address - start) as usize..)?
                    .get_mut(..bytes)
            });
        own.ok_or_else(|| {
            failure(
                "a copy",
                format!("{bytes} bytes from {address:#x} on are not within an allocation"),
            )
        })
    }
}
