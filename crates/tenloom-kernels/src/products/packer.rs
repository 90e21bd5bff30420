//! Converting and transforming an input's elements as they are packed.

use tenloom_schedule::{Factor, Formula};
use tenloom_tensor::DType;

use super::kernel::Kernel;
use super::pack::{Pack, PackSource};
use crate::Result;
use crate::executor::parallel::chunks;
use crate::fused::pipeline::{Pipeline, Staging};
use crate::strides::by_size;
use crate::strides::tiles::TILE;

#[derive(Clone, Debug)]
pub(super) struct Packer {
    /// Bytes per element, before and after.
    pub sizes: [usize; 2],
    pipeline: Pipeline,
}

impl Packer {
    /// For inputs that have the kernel's dtype and no transform.
    pub(super) fn plain(kernel: &Kernel) -> [Self; 2] {
        [(); 2].map(|()| Self { sizes: [kernel.size; 2], pipeline: Pipeline::default() })
    }

    /// For a kernel of this dtype.
    pub(super) fn new(factor: &Factor, dtype: DType) -> Result<Self> {
        let pipeline = match factor.prologue {
            None => Pipeline::converting(factor.view.dtype, dtype)?,
            Some(_) => {
                let mut formula = Formula::default();
                factor.read(&mut formula, dtype).and_then(|element| formula.store(element))?;
                Pipeline::new(&formula)?
            }
        };
        Ok(Self { sizes: [factor.view.dtype.size(), dtype.size()], pipeline })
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
        source: &PackSource<'_>,
        packed: *mut u8,
        staging: Staging,
    ) {
        let ([stored, size], depth) = (self.sizes, source.depth.len());
        // SAFETY: the source's elements are readable, each stretch fits a tile, and it goes where
        // `pack` would put it. A pipeline that is not empty leaves its result in a staging tile.
        unsafe {
            let finish = |tile: *const u8, start: usize, len: usize| {
                let finished = self.pipeline.apply(tile, len, staging);
                finished.copy_to_nonoverlapping(packed.add(start * size), len * size);
            };
            if stored == size {
                pack(source, packed);
                let lines = if self.is_plain() { 0 } else { source.lines.len() };
                let count = lines.next_multiple_of(width) * depth;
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
