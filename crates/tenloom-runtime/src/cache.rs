//! The programs that were prepared most recently.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tenloom_program::Program;

use crate::{InputSignature, Prepared};

const CAPACITY: usize = 256;

/// Most recently used first.
#[derive(Default)]
pub(crate) struct PrepareCache(Mutex<VecDeque<Prepared>>);

impl PrepareCache {
    pub(crate) fn find(
        &self,
        program: &Program,
        signatures: &[InputSignature],
    ) -> Option<Prepared> {
        let mut entries = self.entries();
        let is_match =
            |entry: &Prepared| entry.signatures() == signatures && entry.program() == program;
        let position = entries.iter().position(is_match)?;
        let found = entries.remove(position)?;
        entries.push_front(found.clone());
        Some(found)
    }

    pub(crate) fn insert(&self, prepared: Prepared) {
        let mut entries = self.entries();
        entries.push_front(prepared);
        entries.truncate(CAPACITY);
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<Prepared>> {
        // The list is whole at every point where a panic could arise.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
