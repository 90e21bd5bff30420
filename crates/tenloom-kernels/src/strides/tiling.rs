//! Cutting nested loops into tiles that suit two tensors' memory at once.

use smallvec::SmallVec;

use crate::strides::{Axes, Axis, distance};

/// A cover of some loops by tiles. Within a tile the first loop varies fastest.
///
/// Where two tensors are contiguous along different loops, a range of steps would use one element
/// of each of the second tensor's cache lines. A tile that extends along both loops uses them whole.
#[derive(Clone, Debug)]
pub(crate) struct Tiling {
    axes: SmallVec<[(Axis<2>, usize); 4]>,
}

/// What a tile should be like.
pub(crate) struct TileGoal {
    /// The number of steps to aim for.
    pub volume: usize,
    /// What that number should be a multiple of.
    pub granule: usize,
    /// How much a long contiguous run matters to each tensor. The runs grow in this proportion.
    pub run_weights: [usize; 2],
}

impl Tiling {
    /// `axes` must not be empty, nor have an extent of 0.
    pub(crate) fn new(axes: &[Axis<2>], goal: &TileGoal) -> Self {
        let mut tiling = Self { axes: axes.iter().map(|&axis| (axis, 1)).collect() };
        tiling.grow(goal);
        tiling.even_out(goal.granule);
        tiling
    }

    /// Keeps doubling the tile along the loop that lengthens the shorter of the two runs.
    fn grow(&mut self, goal: &TileGoal) {
        let orders = [0, 1].map(|tensor| {
            let mut order: SmallVec<[usize; 8]> = (0..self.axes.len()).collect();
            order.sort_by_key(|&i| distance(self.axes[i].0.strides[tensor]));
            order
        });
        loop {
            let volume = self.tile_volume();
            let next_step = |tensor: usize| {
                let mut run = 1;
                let &i = orders[tensor].iter().find(|&&i| {
                    run *= self.axes[i].1;
                    self.axes[i].1 < self.axes[i].0.extent
                })?;
                let (axis, side) = self.axes[i];
                let grown = (2 * side).min(axis.extent).min(goal.volume / (volume / side));
                (grown > side).then_some((run * goal.run_weights[1 - tensor], i, grown))
            };
            let wanted = (0..2).filter(|&tensor| goal.run_weights[tensor] > 0);
            let Some((_, i, side)) = wanted.filter_map(next_step).min() else { return };
            self.axes[i].1 = side;
        }
    }

    /// Gives the tiles along each loop nearly the same size, in whole granules where that is cheap.
    fn even_out(&mut self, mut granule: usize) {
        for (axis, side) in &mut self.axes {
            let even = axis.extent.div_ceil(axis.extent.div_ceil(*side));
            let rounded = if granule <= *side { even.next_multiple_of(granule) } else { even };
            *side = rounded.min(axis.extent);
            let divides_both = |&d: &usize| granule.is_multiple_of(d) && side.is_multiple_of(d);
            granule /= (1..=granule).rfind(divides_both).unwrap_or(1);
        }
    }

    /// A tensor's stride along the loop that varies fastest.
    pub(crate) fn first_stride(&self, tensor: usize) -> isize {
        self.axes[0].0.strides[tensor]
    }

    /// The number of steps in all.
    pub(crate) fn volume(&self) -> usize {
        self.axes.iter().map(|(axis, _)| axis.extent).product()
    }

    /// The number of steps in a whole tile.
    pub(crate) fn tile_volume(&self) -> usize {
        self.axes.iter().map(|(_, side)| side).product()
    }

    pub(crate) fn tile_count(&self) -> usize {
        self.axes.iter().map(|(axis, side)| axis.extent.div_ceil(*side)).product()
    }

    /// The most steps that a tile has along one loop.
    pub(crate) fn longest_side(&self) -> usize {
        self.axes.iter().map(|&(_, side)| side).fold(1, usize::max)
    }

    /// Each tensor's offset at the start of a tile, and the loops within the tile.
    pub(crate) fn tile(&self, mut index: usize) -> ([isize; 2], Axes<2>) {
        let mut corner = [0; 2];
        let loops = Axes::from_iter(self.axes.iter().map(|&(axis, side)| {
            let count = axis.extent.div_ceil(side);
            let start = index % count * side;
            index /= count;
            corner = [0, 1].map(|tensor| corner[tensor] + start as isize * axis.strides[tensor]);
            Axis { extent: side.min(axis.extent - start), ..axis }
        }));
        (corner, loops)
    }

    /// Writes each tensor's offset at every step of a tile, and returns the number of steps.
    pub(crate) fn offsets(&self, tile_index: usize, tables: [&mut [isize]; 2]) -> usize {
        let ([first, second], (corner, loops)) = (tables, self.tile(tile_index));
        [first[0], second[0]] = corner;
        let mut steps = 1;
        for axis in &loops {
            repeat_shifted(&mut first[..steps * axis.extent], steps, axis.strides[0]);
            repeat_shifted(&mut second[..steps * axis.extent], steps, axis.strides[1]);
            steps *= axis.extent;
        }
        steps
    }
}

/// Fills `table` with copies of its first `period` entries, each `stride` above the one before.
fn repeat_shifted(table: &mut [isize], period: usize, stride: isize) {
    // Doubling keeps the inner loop long, so that it vectorises.
    let (mut filled, mut shift) = (period, stride);
    while filled < table.len() {
        let (done, rest) = table.split_at_mut(filled);
        rest.iter_mut().zip(done.iter()).for_each(|(entry, earlier)| *entry = earlier + shift);
        (filled, shift) = (2 * filled, shift.wrapping_mul(2));
    }
}
