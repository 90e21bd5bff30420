//! A stable sort of each row of keys, with an `i64` payload.

use tenloom_ops::Direction;
use tenloom_schedule::BufferView;

use super::{Body, type_of};
use crate::Outcome;
use crate::driver::THREADS;
use crate::encoder::Encoder;
use crate::module::Header;

/// The keys that a block sorts in shared memory.
const TILE: usize = 4 * THREADS;

impl Encoder<'_> {
    /// Sorts along the last axis. The keys and the payloads are row-major, and are overwritten. No key is a 16-bit float.
    pub(crate) fn sort_pairs(
        &mut self,
        mut pair: [BufferView; 2],
        direction: Direction,
    ) -> Outcome<[BufferView; 2]> {
        let (shape, count) = (pair[0].shape().to_vec(), pair[0].layout.len());
        let length = shape[shape.len() - 1];
        if count == 0 || length == 1 {
            return Ok(pair);
        }
        let start = |encoder: &Self, template, [keys, payloads]: &[BufferView; 2], width| {
            let mut body = Body::new(template, &[Header::Sort]);
            body.declare(format_args!("using Key = {}", type_of(keys.dtype)));
            body.pointer("keys", "Key", encoder.address(keys)?);
            body.pointer("payloads", "i64", encoder.address(payloads)?);
            body.counts([("count", count), ("length", length), ("width", width)]);
            body.flag("descends", direction == Direction::Descending);
            Outcome::Ok(body)
        };
        let mut width = length.next_power_of_two().min(TILE);
        let mut body = start(self, "sort_runs", &pair, width)?;
        body.declare(format_args!("static constexpr int TILE = {TILE}"));
        let runs = count / length * length.div_ceil(width);
        body.launch(self, "sort of short runs", runs.div_ceil(TILE / width))?;
        if width >= length {
            return Ok(pair);
        }
        let mut spare =
            [self.scratch(pair[0].dtype, &shape)?, self.scratch(pair[1].dtype, &shape)?];
        while width < length {
            let mut body = start(self, "merge_runs", &pair, width)?;
            body.pointer("merged_keys", "Key", self.address(&spare[0])?);
            body.pointer("merged_payloads", "i64", self.address(&spare[1])?);
            body.launch(self, "merge", count.div_ceil(THREADS))?;
            (pair, spare, width) = (spare, pair, 2 * width);
        }
        Ok(pair)
    }
}
