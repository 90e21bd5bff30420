//! Converting and transforming an input's elements as they are packed.

use super::kernel::Kernel;
use super::pack::{Pack, Source};
use crate::Result;
use crate::parallel::chunks;
use crate::pipeline::{Pipeline, Staging};
use crate::plan::Signature;
use crate::stream::TILE;
use crate::walk::by_size;

#[derive(Clone, Debug)]
pub(super) struct Feed {
    /// Bytes per element, before and after.
    pub sizes: [usize; 2],
    pipeline: Pipeline,
}

impl Feed {
    /// For inputs that have the kernel's dtype and no transform.
    pub(super) fn plain(kernel: &Kernel) -> [Self; 2] {
        [(); 2].map(|()| Self { sizes: [kernel.size; 2], pipeline: Pipeline::default() })
    }

    /// For A and B, where A is input number `row_input`. The output has the kernel's dtype.
    pub(super) fn of(signature: &Signature, row_input: usize) -> Result<[Self; 2]> {
        let compute = signature.output.dtype();
        let [a, b] = [row_input, 1 - row_input].map(|number| {
            let input = &signature.inputs[number];
            Pipeline::reading(signature.plan, input, compute)
                .map(|pipeline| Self { sizes: [input.dtype().size(), compute.size()], pipeline })
        });
        Ok([a?, b?])
    }

    pub(super) fn is_plain(&self) -> bool {
        self.pipeline.is_empty()
    }

    /// # Safety
    ///
    /// As for `pack`, which must be the kernel's for panels of `width` lines. The staging tiles must
    /// be free.
    pub(super) unsafe fn pack(
        &self,
        pack: Pack,
        width: usize,
        source: &Source<'_>,
        packed: *mut u8,
        staging: Staging,
    ) {
        let ([stored, size], depth) = (self.sizes, source.depth.len());
        // SAFETY: the source's elements are readable, each stretch fits a tile, and it goes where
        // `pack` would put it. A pipeline that is not empty leaves its result in a staging tile.
        unsafe {
            let finish = |tile: *const u8, start: usize, len: usize| {
                self.pipeline
                    .apply(tile, len, staging)
                    .copy_to_nonoverlapping(packed.add(start * size), len * size);
            };
            if stored == size {
                pack(source, packed);
                let count = if self.is_plain() {
                    0
                } else {
                    source.lines.len().next_multiple_of(width) * depth
                };
                return chunks(0..count, TILE).for_each(|part| {
                    finish(packed.add(part.start * size), part.start, part.len())
                });
            }
            for (panel, lines) in source.lines.chunks(width).enumerate() {
                for steps in chunks(0..depth, TILE / width) {
                    for (k, &step) in source.depth[steps.clone()].iter().enumerate() {
                        by_size!(stored, Bytes => for i in 0..width {
                            let from = source.first.offset(step + lines[i.min(lines.len() - 1)]);
                            staging[0].cast::<Bytes>().add(k * width + i).write(from.cast::<Bytes>().read());
                        }, _ => unreachable!("only built-in dtypes are converted"));
                    }
                    finish(staging[0], (panel * depth + steps.start) * width, steps.len() * width);
                }
            }
        }
    }
}
