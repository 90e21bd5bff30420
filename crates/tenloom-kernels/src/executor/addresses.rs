//! The memory that a kernel runs on.

use std::fmt;

use crate::Result;

/// The address of the first element of each of a kernel's views: its inputs, and then its outputs.
///
/// A kernel's methods that take addresses are unsafe, and need them to be *bound* to the views that it was planned for:
/// each offset that a view's layout gives leads to an initialised, aligned element, and nothing else touches the
/// outputs' elements during the run. So tasks that write different indices never race.
#[derive(Clone, Copy)]
pub(crate) struct Addresses<'a>(pub &'a [*mut u8]);

// SAFETY: sharing only lets other threads read the addresses. Going through one is unsafe, and cites "bound".
unsafe impl Sync for Addresses<'_> {}

impl<'a> Addresses<'a> {
    /// A closure that names the field would capture only that, which threads cannot share.
    #[inline(always)]
    pub(crate) fn all(self) -> &'a [*mut u8] {
        self.0
    }

    #[inline(always)]
    pub(crate) fn input(self, number: usize) -> *const u8 {
        self.0[number]
    }

    /// The last output, which is the only one of most kernels.
    #[inline(always)]
    pub(crate) fn output(self) -> *mut u8 {
        self.0[self.0.len() - 1]
    }
}

/// The kernel of a step that runs one op.
pub(crate) trait OpKernel: fmt::Debug + Send + Sync {
    /// # Safety
    ///
    /// The addresses must be bound.
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()>;

    /// The cost of a run in visits of an element, or 0 if that is small or not known.
    fn work(&self) -> usize {
        0
    }

    /// What a run on the current pool takes for itself, beyond tiles.
    fn workspace_bytes(&self) -> usize {
        0
    }
}
