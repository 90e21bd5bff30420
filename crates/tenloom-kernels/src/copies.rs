//! Copying between any two layouts.

mod transposition;

use std::cmp::Reverse;
use std::ops::Range;

use tenloom_schedule::BufferView;
use tenloom_tensor::{View, ViewMut};

use self::transposition::Transposition;
use crate::executor::Addresses;
use crate::executor::parallel::for_each_range;
use crate::executor::scratch::Scratch;
use crate::strides::tiling::{TileGoal, Tiling};
use crate::strides::{
    Axes, Axis, by_size, copy_run, distance, fastest_first, for_each_run, loops_over, volume,
};
use crate::{Descriptor, Error, Result};

/// Runs shorter than this cost more to start than to copy.
const SHORTEST_RUN: usize = 8;
const TILE_VOLUME: usize = 1024;
/// Along a side this long, strided runs are quicker than a table of offsets.
const SHORTEST_STRIP: usize = 32;

/// Copies a tensor of any dtype to another of that dtype and shape. With a permuted, sliced or broadcast
/// input, that transposes, extracts or fills.
pub fn copy(input: View<'_>, output: &mut ViewMut<'_>) -> Result<()> {
    let plan = "copy";
    let (from, to) = (Descriptor::of(&input).as_view(), Descriptor::of(output).as_view());
    if from.dtype != to.dtype {
        return Err(Error::DType { plan, found: from.dtype, needed: to.dtype });
    } else if from.shape() != to.shape() {
        return Err(Error::Shape { plan, found: from.shape().into(), needed: to.shape().into() });
    }
    let firsts = [input.as_ptr().cast_mut(), output.as_mut_ptr()];
    // SAFETY: these are the two views' own elements, and the output is borrowed exclusively.
    unsafe { StridedCopy::new(&from, &to).run(Addresses(&firsts)) }
}

/// The plan of a [`copy`].
#[derive(Clone, Debug)]
pub(crate) struct StridedCopy {
    /// Bytes per element.
    size: usize,
    len: usize,
    /// Over the output and the input, in the output's memory order.
    axes: Axes<2>,
    method: Method,
}

#[derive(Clone, Debug)]
enum Method {
    /// The two share a long run.
    Runs,
    Transposition(Transposition),
    /// In strided runs along a tile's long side, as between planes and interleaved channels.
    Strips(Tiling),
    /// Element by element, where one of the two has no runs of its own.
    Tiles(Tiling),
}

impl StridedCopy {
    /// Plans a copy between tensors of one dtype and shape.
    pub(crate) fn new(input: &BufferView, output: &BufferView) -> Self {
        let axes = loops_over([output, input], &fastest_first(output, 0..output.shape().len()));
        let inner = axes[0];
        let run_stride = inner.strides[1].unsigned_abs();
        let is_fastest =
            axes.iter().all(|it| run_stride <= distance(it.strides[1]).saturating_add(1));
        let shares_run = inner.extent >= SHORTEST_RUN && is_fastest;
        let goal = TileGoal { volume: TILE_VOLUME, granule: 1, run_weights: [1, 1] };
        let is_tiny = volume(&axes) <= 64;
        let method =
            match (!is_tiny).then(|| Transposition::new(&axes, output.dtype.size())).flatten() {
                Some(plan) => Method::Transposition(plan),
                None if is_tiny || shares_run => Method::Runs,
                None => match Tiling::new(&axes, &goal) {
                    tiling if tiling.longest_side() >= SHORTEST_STRIP => Method::Strips(tiling),
                    tiling => Method::Tiles(tiling),
                },
            };
        Self { size: output.dtype.size(), len: output.layout.len(), axes, method }
    }

    /// The cost of a run, in visits of an element.
    pub(crate) fn work(&self) -> usize {
        self.len
    }

    /// # Safety
    ///
    /// The addresses must be bound.
    pub(crate) unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        // SAFETY: passed on to the caller, and each task has a range of its own.
        unsafe {
            match &self.method {
                Method::Runs => for_each_range(self.len, self.len, &|steps| {
                    self.copy_runs(addresses, ([0; 2], &self.axes), steps);
                    Ok(())
                }),
                Method::Transposition(plan) => plan.run(addresses, self.len),
                Method::Strips(tiling) => for_each_range(tiling.tile_count(), self.len, &|tiles| {
                    for (corner, mut loops) in tiles.map(|index| tiling.tile(index)) {
                        loops.sort_by_key(|axis| Reverse(axis.extent));
                        self.copy_runs(addresses, (corner, &loops), 0..volume(&loops));
                    }
                    Ok(())
                }),
                Method::Tiles(tiling) => for_each_range(tiling.tile_count(), self.len, &|tiles| {
                    self.copy_tiles(addresses, tiling, tiles)
                }),
            }
        }
    }

    /// The loops start at the offsets `corner`.
    unsafe fn copy_runs(
        &self,
        addresses: Addresses<'_>,
        (corner, loops): ([isize; 2], &[Axis<2>]),
        steps: Range<usize>,
    ) {
        let (size, [to_stride, from_stride]) = (self.size, loops[0].strides);
        for_each_run(loops, steps, |[to, from], run| {
            // SAFETY: the addresses are bound, and no other task has these steps.
            unsafe {
                let from = addresses.input(0).offset(corner[1] + from);
                let to = addresses.output().offset(corner[0] + to);
                copy_run(size, (from, from_stride), (to, to_stride), run.len());
            }
        });
    }

    unsafe fn copy_tiles(
        &self,
        addresses: Addresses<'_>,
        tiling: &Tiling,
        tiles: Range<usize>,
    ) -> Result<()> {
        let (size, steps) = (self.size, tiling.tile_volume());
        let (_scratch, tables) = Scratch::carve([steps * size_of::<isize>(); 2])?;
        // SAFETY: each region is initialised, aligned and has room for `steps` entries.
        let [to, from] =
            tables.map(|table| unsafe { std::slice::from_raw_parts_mut(table.cast(), steps) });
        let (input, output) = (addresses.input(0), addresses.output());
        for index in tiles {
            let count = tiling.offsets(index, [to, from]);
            let pairs = from[..count].iter().zip(&to[..count]);
            // SAFETY: the addresses are bound, and no other task has this tile.
            unsafe {
                let pairs = pairs.map(|(&from, &to)| (input.offset(from), output.offset(to)));
                by_size!(size, Bytes => {
                    pairs.for_each(|(from, to)| to.cast::<Bytes>().write(from.cast::<Bytes>().read()))
                }, _ => pairs.for_each(|(from, to)| from.copy_to_nonoverlapping(to, size)));
            }
        }
        Ok(())
    }
}
