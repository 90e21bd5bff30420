//! Finding the first few positions of a sort, without sorting the rest.

use std::ops::Range;

use super::Argsort;
use super::keys::Key;
use crate::Result;
use crate::executor::Addresses;
use crate::executor::parallel::chunks;
use crate::executor::scratch::Scratch;
use crate::simd::isa::{run_inlined, vectorized};
use crate::strides::tiles::{TILE, TILE_BYTES};

/// Selecting is quicker than sorting if at most one position in so many is wanted.
const FEWEST_PER_WANTED: usize = 16;
/// So many keys are compared with the threshold at once.
const GROUP: usize = 32;

impl Argsort {
    pub(super) fn selects(&self) -> bool {
        self.keys.columns.len() == 1
            && (1..=self.keys.lanes.length / FEWEST_PER_WANTED).contains(&self.count)
    }

    /// Keeps the candidates that beat the last wanted one so far, and thins them out whenever they have doubled.
    ///
    /// # Safety
    ///
    /// The addresses must be bound, and these lanes no other task's.
    pub(super) unsafe fn select(
        &self,
        addresses: Addresses<'_>,
        lanes: Range<usize>,
    ) -> Result<()> {
        let (_scratch, staging) = Scratch::carve([TILE_BYTES; 2])?;
        let (mut keys, mut candidates) = ([0; TILE], Vec::<(Key, usize)>::new());
        let room = 2 * self.count + GROUP;
        let bytes = room * size_of::<(Key, usize)>();
        candidates
            .try_reserve_exact(room)
            .map_err(|_| tenloom_tensor::Error::OutOfMemory { bytes })?;
        for lane in lanes {
            // A later element with the threshold's key would come after it.
            let mut threshold = None;
            for tile in chunks(0..self.keys.lanes.length, TILE) {
                let keys = &mut keys[..tile.len()];
                // SAFETY: passed on to the caller.
                unsafe {
                    self.keys.read(
                        addresses,
                        &self.keys.columns[0],
                        [lane, tile.start],
                        staging,
                        keys,
                    )
                };
                run_inlined!(vectorized, || for (group, start) in
                    keys.chunks(GROUP).zip(tile.step_by(GROUP))
                {
                    if threshold.is_some_and(|last| {
                        group.iter().fold(0_u64, |any, &key| any | u64::from(key < last)) == 0
                    }) {
                        continue;
                    }
                    let entries = group.iter().copied().zip(start..);
                    candidates.extend(
                        entries.filter(|&(key, _)| threshold.is_none_or(|last| key < last)),
                    );
                    if candidates.len() >= 2 * self.count {
                        threshold = Some(candidates.select_nth_unstable(self.count - 1).1.0);
                        candidates.truncate(self.count);
                    }
                });
            }
            candidates.sort_unstable();
            // SAFETY: passed on to the caller.
            unsafe {
                self.write(addresses, lane, candidates.drain(..).map(|(_, position)| position))
            };
        }
        Ok(())
    }
}
