//! The buffers that a slot keeps to itself.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::Loan;

/// Room for buffers that a program could not announce, since it is planned as it runs.
const SPARE_ROOM: usize = 64;

pub(super) struct Shelf {
    /// Most recently returned first.
    loans: Mutex<VecDeque<Loan>>,
    room: usize,
}

/// A loan that goes back to its shelf when dropped.
pub(super) struct Returning {
    loan: Option<Loan>,
    shelf: Weak<Shelf>,
}

impl Shelf {
    pub(super) fn new(loans: VecDeque<Loan>) -> Arc<Self> {
        Arc::new(Self { room: loans.len() + SPARE_ROOM, loans: Mutex::new(loans) })
    }

    pub(super) fn take(&self, bytes: usize) -> Option<Loan> {
        let mut loans = self.loans();
        let position = loans.iter().position(|loan| loan.bytes == bytes)?;
        loans.remove(position)
    }

    pub(super) fn returning(self: &Arc<Self>, loan: Loan) -> Returning {
        Returning { loan: Some(loan), shelf: Arc::downgrade(self) }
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
            let mut loans = shelf.loans();
            loans.push_front(loan);
            loans.truncate(shelf.room);
        }
    }
}
