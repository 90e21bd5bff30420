//! The buffers that a slot keeps to itself.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::Loan;

pub(super) struct Shelf {
    /// Most recently returned first.
    loans: Mutex<VecDeque<Loan>>,
}

/// A loan that goes back to its shelf when dropped.
pub(super) struct Returning {
    loan: Option<Loan>,
    shelf: Weak<Shelf>,
}

impl Shelf {
    pub(super) fn new(loans: VecDeque<Loan>) -> Arc<Self> {
        Arc::new(Self { loans: Mutex::new(loans) })
    }

    pub(super) fn take(self: &Arc<Self>, bytes: usize) -> Option<Returning> {
        let mut loans = self.loans();
        let position = loans.iter().position(|loan| loan.bytes == bytes)?;
        Some(Returning { loan: loans.remove(position), shelf: Arc::downgrade(self) })
    }

    fn loans(&self) -> MutexGuard<'_, VecDeque<Loan>> {
        // The list is whole wherever a panic could arise.
        self.loans.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AsMut<[u8]> for Returning {
    fn as_mut(&mut self) -> &mut [u8] {
        self.loan.as_mut().map_or(&mut [], Loan::as_mut)
    }
}

impl Drop for Returning {
    fn drop(&mut self) {
        if let (Some(shelf), Some(loan)) = (self.shelf.upgrade(), self.loan.take()) {
            shelf.loans().push_front(loan);
        }
    }
}
