//! Cutting a loop's indices into tiles.

use smallvec::{SmallVec, smallvec};

use tenloom_schedule::{LoopOperand, loop_order};

/// An axis shorter than this leaves most of a vector loop's lanes idle.
pub(crate) const SHORT: usize = 16;
/// Rows that are reduced are no longer than this, so that each lane adds few terms in a row.
const LONGEST_REDUCED_ROW: usize = 2048;
/// Short rows of columns are stacked up to so many totals.
const MOST_REPEATED_TOTALS: usize = 1024;
/// A tile has at most so many columns for each term that they sum, or else the second number.
const COLUMNS_PER_TERM: usize = 8;
const FEWEST_COLUMNS: usize = 512;
/// A turn of an accumulator is this many tiles, or fewer if they are more than this much work.
const LONGEST_TURN: usize = 16;
const WORK_IN_TURN: usize = 1 << 13;
/// The side of a tile along the fastest axis, when an operand is contiguous along another.
const CROSSED_SIDE: usize = 64;
const CACHE_LINE: usize = 64;
/// A tile is the least that a thread takes, so one of costly indices is short.
const WORK_IN_TILE: usize = 1 << 14;
const SHORTEST_TILE: usize = 256;

#[derive(Clone, Debug)]
pub(super) struct Axis {
    pub extent: usize,
    /// The extent of a tile. The last tile along the axis may be shorter.
    pub side: usize,
    pub is_reduced: bool,
    /// The stride of each operand, in bytes.
    pub strides: SmallVec<[isize; 4]>,
}

impl Axis {
    pub(super) fn is_cut(&self) -> bool {
        self.side < self.extent
    }
}

/// The tiles. In a tile's buffer the first axis varies fastest, and the reduced axes
/// either all come before the kept ones or all after.
#[derive(Clone, Debug)]
pub(super) struct Grid {
    /// The axes of a tile, and then the others.
    pub axes: SmallVec<[Axis; 2]>,
    pub tile_rank: usize,
    /// The axes that are cut: the reduced ones, then the kept ones, each fastest first.
    pub loops: SmallVec<[usize; 8]>,
    pub reduced_tiles: usize,
    pub kept_tiles: usize,
    /// So many tiles, a power of two, are added to running totals one after another.
    pub tiles_in_turn: usize,
    /// Bytes per element of each operand.
    pub sizes: SmallVec<[usize; 4]>,
}

impl Grid {
    /// A tile has at most `tile` elements, and an index takes so much `work`.
    pub(super) fn new(
        shape: &[usize],
        is_reduced: &dyn Fn(usize) -> bool,
        operands: &[LoopOperand],
        [mut tile, work]: [usize; 2],
    ) -> Self {
        let mut axes = SmallVec::<[Axis; 2]>::new();
        for axis in loop_order(shape, is_reduced, operands, SHORT) {
            let strides = operands.iter().map(|operand| operand.strides[axis]).collect();
            let next = Axis { extent: shape[axis], side: 1, is_reduced: is_reduced(axis), strides };
            let continues = |last: &Axis| {
                let mut pairs = last.strides.iter().zip(&next.strides);
                last.is_reduced == next.is_reduced
                    && pairs.all(|(a, &b)| a.checked_mul(last.extent as isize) == Some(b))
            };
            match axes.last_mut() {
                Some(last) if continues(last) => last.extent *= next.extent,
                _ => axes.push(next),
            }
        }
        if axes.is_empty() {
            let strides = smallvec![0; operands.len()];
            axes.push(Axis { extent: 1, side: 1, is_reduced: false, strides });
        }
        let sizes = operands.iter().map(|operand| operand.size).collect();
        let loops = SmallVec::new();
        let mut grid = Self {
            axes,
            tile_rank: 1,
            loops,
            reduced_tiles: 1,
            kept_tiles: 1,
            tiles_in_turn: 1,
            sizes,
        };
        tile = tile.min((WORK_IN_TILE / work).max(SHORTEST_TILE) / 64 * 64);
        let is_large = shape.iter().product::<usize>() > tile;
        match grid.crossing_axis(shape, operands).filter(|_| is_large) {
            Some(axis) => grid.cross(axis, tile),
            None => grid.grow(tile),
        }
        for is_reduced in [true, false] {
            let cut = grid.axes.iter().enumerate().filter(|(_, axis)| axis.is_cut());
            for (number, axis) in cut.filter(|(_, axis)| axis.is_reduced == is_reduced) {
                grid.loops.push(number);
                let count = if is_reduced { &mut grid.reduced_tiles } else { &mut grid.kept_tiles };
                *count *= axis.extent.div_ceil(axis.side);
            }
        }
        // The totals of columns are as large as a tile, and are worth clearing only for several.
        let fewest = if grid.reduces_rows() { 1 } else { LONGEST_TURN / 2 };
        grid.tiles_in_turn =
            1 << (WORK_IN_TURN / (grid.volume() * work)).clamp(fewest, LONGEST_TURN).ilog2();
        grid
    }

    /// The fastest axis of a large operand that would use one element of each cache line otherwise.
    fn crossing_axis(&self, shape: &[usize], operands: &[LoopOperand]) -> Option<usize> {
        let first = Some(&self.axes[0]).filter(|first| first.extent >= SHORT)?;
        let is_far = |&s: &usize| {
            first.strides[s].unsigned_abs() >= CACHE_LINE
                && operands[s].reuse(shape) < SHORT
                && !operands[s].is_reduced
        };
        let is_near = |stride: isize| (1..CACHE_LINE).contains(&stride.unsigned_abs());
        let mut far = (0..operands.len()).filter(is_far);
        far.find_map(|s| self.axes.iter().position(|axis| is_near(axis.strides[s])))
    }

    fn cross(&mut self, axis: usize, tile: usize) {
        self.axes[1..=axis].rotate_right(1);
        self.axes[0].side = self.axes[0].extent.min(CROSSED_SIDE).min(tile);
        self.axes[1].side = self.axes[1].extent.min(tile / self.axes[0].side);
        self.tile_rank = 2;
    }

    /// Takes whole axes while they fit, and then a part of one.
    fn grow(&mut self, tile: usize) {
        let terms: usize =
            self.axes.iter().filter(|axis| axis.is_reduced).map(|axis| axis.extent).product();
        let longest = tile.min(match terms {
            _ if self.reduces_rows() => LONGEST_REDUCED_ROW,
            1 => tile,
            // Threads share the columns rather than their terms, so tiles of few terms are narrow.
            _ => terms.saturating_mul(COLUMNS_PER_TERM).max(FEWEST_COLUMNS),
        });
        let mut volume = even_side(self.axes[0].extent, longest, 64);
        self.axes[0].side = volume;
        while !self.axes[self.tile_rank - 1].is_cut() && 2 * volume <= tile {
            let (rank, last_kind) = (self.tile_rank, self.axes[self.tile_rank - 1].is_reduced);
            let has_both_kinds = last_kind != self.axes[0].is_reduced;
            let fits = |&axis: &usize| !has_both_kinds || self.axes[axis].is_reduced == last_kind;
            let Some(next) = (rank..self.axes.len()).find(fits) else { return };
            // A reduced axis makes rows longer, or gives columns more totals, which should stay in the first-level cache.
            let tile = match [0, next].map(|axis| self.axes[axis].is_reduced) {
                [true, true] => tile.min(LONGEST_REDUCED_ROW),
                [false, true] => tile.min(MOST_REPEATED_TOTALS),
                _ => tile,
            };
            if 2 * volume > tile {
                return;
            }
            self.axes[rank..=next].rotate_right(1);
            let axis = &mut self.axes[rank];
            axis.side =
                even_side(axis.extent, tile / volume, if volume < SHORT { SHORT } else { 1 });
            volume *= axis.side;
            self.tile_rank += 1;
        }
    }

    pub(super) fn tile_axes(&self) -> &[Axis] {
        &self.axes[..self.tile_rank]
    }

    /// The number of elements in a whole tile.
    pub(super) fn volume(&self) -> usize {
        self.tile_axes().iter().map(|axis| axis.side).product()
    }

    /// Whether the buffer of every tile is laid out like the start of a whole tile's.
    pub(super) fn has_prefixes(&self) -> bool {
        !self.axes[..self.tile_rank - 1].iter().any(Axis::is_cut)
    }

    /// Whether a tile holds rows that are each reduced to one element.
    pub(super) fn reduces_rows(&self) -> bool {
        self.axes[0].is_reduced
    }

    /// The number of terms in each row of a whole tile, if [rows are reduced](Self::reduces_rows).
    pub(super) fn row_length(&self) -> usize {
        self.tile_axes().iter().take_while(|axis| axis.is_reduced).map(|axis| axis.side).product()
    }

    /// Whether an operand is contiguous along the second of a tile's two axes, and far from that along the first.
    pub(super) fn is_transposed(&self, operand: usize) -> bool {
        matches!(self.tile_axes(), [first, second] if first.strides[operand].unsigned_abs() >= CACHE_LINE
            && second.strides[operand] == self.sizes[operand] as isize)
    }

    /// Whether an operand has one element for a whole tile.
    pub(super) fn is_uniform(&self, operand: usize) -> bool {
        self.tile_axes().iter().all(|axis| axis.strides[operand] == 0)
    }

    /// Whether an operand's elements lie as in a tile's buffer.
    pub(super) fn is_contiguous(&self, operand: usize) -> bool {
        let mut dense = self.sizes[operand] as isize;
        let follows = |axis: &Axis| {
            let follows = axis.strides[operand] == dense || axis.extent == 1;
            dense *= axis.side as isize;
            follows
        };
        self.has_prefixes() && self.tile_axes().iter().all(follows)
    }

    /// Whether an operand has the same elements in every tile.
    pub(super) fn is_fixed(&self, operand: usize) -> bool {
        self.loops.iter().all(|&axis| self.axes[axis].strides[operand] == 0)
    }
}

/// A side of at most `most` that cuts `extent` into nearly equal pieces, of whole granules if possible.
fn even_side(extent: usize, most: usize, granule: usize) -> usize {
    if extent <= most {
        return extent;
    }
    let granule = if granule <= most { granule } else { 1 };
    extent.div_ceil(extent.div_ceil(most / granule * granule)).next_multiple_of(granule)
}
