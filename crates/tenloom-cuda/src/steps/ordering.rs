//! The positions that sort some keys.

use tenloom_ops::Direction;
use tenloom_schedule::BufferView;
use tenloom_tensor::DType;

use crate::Outcome;
use crate::encoder::Encoder;
use crate::kernels::widened;

impl Encoder<'_> {
    /// Each sort is stable, so the first key's comes last.
    pub(crate) fn argsort(
        &mut self,
        keys: &[BufferView],
        axis: usize,
        direction: Direction,
        result: &BufferView,
    ) -> Outcome<()> {
        let last = result.rank() - 1;
        let axes = Vec::from_iter((0..=last).filter(|&other| other != axis).chain([axis]));
        let by_lanes =
            |view: &BufferView| Outcome::Ok(view.with_layout(view.layout.permute(&axes)?));
        let result = by_lanes(result)?;
        let (mut order, first) =
            (self.scratch(DType::I64, result.shape())?, self.indices(result.shape(), last)?);
        self.copy(&first, &order)?;
        for (number, key) in keys.iter().rev().enumerate() {
            let mut key = by_lanes(key)?;
            if number > 0 {
                let reordered = self.scratch(key.dtype, key.shape())?;
                self.take(&key, &order, last, &reordered)?;
                key = reordered;
            }
            let dense = self.scratch(widened(key.dtype), key.shape())?;
            self.convert(&key, &dense)?;
            [_, order] = self.sort_pairs([dense, order], direction)?;
        }
        self.convert(&order, &result)
    }
}
