//! Finding what would sort first.

use tenloom_ops::{Direction, Extreme};
use tenloom_schedule::BufferView;

use super::keys::{Key, KeyLanes};
use crate::Result;
use crate::executor::parallel::{chunks, for_each_range};
use crate::executor::scratch::Scratch;
use crate::executor::{Addresses, OpKernel};
use crate::simd::isa::{run_inlined, widest};
use crate::strides::tiles::{TILE, TILE_BYTES};

/// Finds the position of each lane's first NaN, or else of its first extreme.
#[derive(Debug)]
pub(crate) struct ArgReduce(KeyLanes);

impl ArgReduce {
    pub(crate) fn new(
        extreme: Extreme,
        input: &BufferView,
        axis: usize,
        output: &BufferView,
    ) -> Result<Self> {
        let direction =
            if extreme == Extreme::Min { Direction::Ascending } else { Direction::Descending };
        // As in NumPy, a NaN beats every number either way.
        let mut keys = KeyLanes::new(std::slice::from_ref(input), axis, direction, output)?;
        keys.nan = 0;
        Ok(Self(keys))
    }
}

impl OpKernel for ArgReduce {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        let Self(keys) = self;
        for_each_range(keys.lanes.count(), keys.lanes.count() * keys.lanes.length, &|lanes| {
            let (_scratch, staging) = Scratch::carve([TILE_BYTES; 2])?;
            let mut parts = [[0; TILE]; 2];
            for lane in lanes {
                let mut best = (Key::MAX, Key::MAX, 0);
                for tile in chunks(0..keys.lanes.length, TILE) {
                    for (column, part) in keys.columns.iter().zip(&mut parts) {
                        let part = &mut part[..tile.len()];
                        // SAFETY: the addresses are bound.
                        unsafe { keys.read(addresses, column, [lane, tile.start], staging, part) };
                    }
                    let (leading, mut least) = (&parts[0][..tile.len()], Key::MAX);
                    run_inlined!(widest, || {
                        least = leading.iter().fold(Key::MAX, |least, &key| least.min(key));
                    });
                    if least <= best.0 {
                        let ties = (0..tile.len()).filter(|&i| leading[i] == least);
                        best =
                            ties.map(|i| (least, parts[1][i], tile.start + i)).fold(best, Ord::min);
                    }
                }
                let offset = keys.lanes.output_offset(lane);
                // SAFETY: the addresses are bound, and no other task has this lane.
                unsafe { addresses.output().offset(offset).cast::<i64>().write(best.2 as i64) };
            }
            Ok(())
        })
    }
}
