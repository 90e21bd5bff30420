//! Cutting a pass's indices into boxes.

use smallvec::{SmallVec, smallvec};

use super::order::{SHORT, Stream, axis_order};
use crate::footprint::footprint;

/// A tile of this length repays the start of a loop, so it does not grow if that would take gathers.
const LONG_ENOUGH: usize = 192;
/// The side of a box along the fastest axis, when an operand is contiguous along another.
const CROSSED_SIDE: usize = 64;
const CACHE_LINE: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct Axis {
    pub extent: usize,
    /// Of a box. The last box along the axis may be shorter.
    pub side: usize,
    pub is_folded: bool,
    /// In bytes, for each stream.
    pub strides: SmallVec<[isize; 4]>,
}

impl Axis {
    pub(super) fn is_cut(&self) -> bool {
        self.side < self.extent
    }
}

/// The boxes. A tile holds a box's elements with the first axis varying fastest, and its folded axes
/// either all come before its kept ones or all after.
#[derive(Clone, Debug)]
pub(super) struct Grid {
    /// The axes of a box, and then the others.
    pub axes: SmallVec<[Axis; 2]>,
    pub box_rank: usize,
    /// The axes that are cut: the folded ones, then the kept ones, each fastest first.
    pub loops: SmallVec<[usize; 8]>,
    pub folded_boxes: usize,
    pub kept_boxes: usize,
    /// Bytes per element of each stream.
    pub sizes: SmallVec<[usize; 4]>,
}

impl Grid {
    /// A box has at most `tile` elements.
    pub(super) fn new(
        shape: &[usize],
        is_folded: &dyn Fn(usize) -> bool,
        streams: &[Stream],
        tile: usize,
    ) -> Self {
        let mut axes = SmallVec::<[Axis; 2]>::new();
        for axis in axis_order(shape, is_folded, streams) {
            let strides = streams.iter().map(|stream| stream.strides[axis]).collect();
            let next = Axis { extent: shape[axis], side: 1, is_folded: is_folded(axis), strides };
            let continues = |last: &Axis| {
                let mut pairs = last.strides.iter().zip(&next.strides);
                last.is_folded == next.is_folded
                    && pairs.all(|(a, &b)| a.checked_mul(last.extent as isize) == Some(b))
            };
            match axes.last_mut() {
                Some(last) if continues(last) => last.extent *= next.extent,
                _ => axes.push(next),
            }
        }
        if axes.is_empty() {
            axes.push(Axis {
                extent: 1,
                side: 1,
                is_folded: false,
                strides: smallvec![0; streams.len()],
            });
        }
        let sizes = streams.iter().map(|stream| stream.size).collect();
        let mut grid = Self {
            axes,
            box_rank: 1,
            loops: SmallVec::new(),
            folded_boxes: 1,
            kept_boxes: 1,
            sizes,
        };
        match grid.crossing_axis(shape, streams).filter(|_| shape.iter().product::<usize>() > tile)
        {
            Some(axis) => grid.cross(axis, tile),
            None => grid.grow(streams, tile),
        }
        for is_folded in [true, false] {
            for (number, axis) in
                grid.axes.iter().enumerate().filter(|(_, a)| a.is_cut() && a.is_folded == is_folded)
            {
                grid.loops.push(number);
                *(if is_folded { &mut grid.folded_boxes } else { &mut grid.kept_boxes }) *=
                    axis.extent.div_ceil(axis.side);
            }
        }
        grid
    }

    /// The fastest axis of a large stream that would use one element of each cache line otherwise.
    fn crossing_axis(&self, shape: &[usize], streams: &[Stream]) -> Option<usize> {
        let first = Some(&self.axes[0]).filter(|first| first.extent >= SHORT)?;
        let is_far = |&s: &usize| {
            first.strides[s].unsigned_abs() >= CACHE_LINE
                && streams[s].reuse(shape) < SHORT
                && !streams[s].is_total
        };
        (0..streams.len()).filter(is_far).find_map(|s| {
            self.axes
                .iter()
                .position(|axis| (1..CACHE_LINE).contains(&axis.strides[s].unsigned_abs()))
        })
    }

    fn cross(&mut self, axis: usize, tile: usize) {
        self.axes[1..=axis].rotate_right(1);
        self.axes[0].side = self.axes[0].extent.min(CROSSED_SIDE).min(tile);
        self.axes[1].side = self.axes[1].extent.min(tile / self.axes[0].side);
        self.box_rank = 2;
    }

    /// Takes whole axes while they fit, and then a part of one.
    fn grow(&mut self, streams: &[Stream], tile: usize) {
        let mut volume = even_side(self.axes[0].extent, tile, 64);
        self.axes[0].side = volume;
        while !self.axes[self.box_rank - 1].is_cut() && 2 * volume <= tile {
            let (rank, last_kind) = (self.box_rank, self.axes[self.box_rank - 1].is_folded);
            let has_both_kinds = last_kind != self.axes[0].is_folded;
            let fits = |&axis: &usize| !has_both_kinds || self.axes[axis].is_folded == last_kind;
            let Some(next) = (rank..self.axes.len()).find(fits) else { return };
            let breaks = |s: usize| {
                let (size, first, step) =
                    (self.sizes[s] as isize, self.axes[0].strides[s], self.axes[next].strides[s]);
                !streams[s].is_total
                    && (first == size && step != size * volume as isize || first == 0 && step != 0)
            };
            if volume >= LONG_ENOUGH && (0..self.sizes.len()).any(breaks) {
                return;
            }
            self.axes[rank..=next].rotate_right(1);
            let axis = &mut self.axes[rank];
            axis.side =
                even_side(axis.extent, tile / volume, if volume < SHORT { SHORT } else { 1 });
            volume *= axis.side;
            self.box_rank += 1;
        }
    }

    pub(super) fn box_axes(&self) -> &[Axis] {
        &self.axes[..self.box_rank]
    }

    /// The number of elements in a whole box.
    pub(super) fn volume(&self) -> usize {
        self.box_axes().iter().map(|axis| axis.side).product()
    }

    /// Whether the tile of every box is the start of a whole box's tile.
    pub(super) fn has_prefixes(&self) -> bool {
        !self.axes[..self.box_rank - 1].iter().any(Axis::is_cut)
    }

    /// Whether a tile holds rows that are each folded to one element.
    pub(super) fn folds_rows(&self) -> bool {
        self.axes[0].is_folded
    }

    /// Whether a stream has one element for a whole box.
    pub(super) fn is_uniform(&self, stream: usize) -> bool {
        self.box_axes().iter().all(|axis| axis.strides[stream] == 0)
    }

    /// Whether a stream's elements lie as in a tile.
    pub(super) fn is_contiguous(&self, stream: usize) -> bool {
        let mut dense = self.sizes[stream] as isize;
        let follows = |axis: &Axis| {
            let follows = axis.strides[stream] == dense || axis.extent == 1;
            dense *= axis.side as isize;
            follows
        };
        self.has_prefixes() && self.box_axes().iter().all(follows)
    }

    /// Whether a stream has the same elements in every box.
    pub(super) fn is_fixed(&self, stream: usize) -> bool {
        self.loops.iter().all(|&axis| self.axes[axis].strides[stream] == 0)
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

footprint!(Axis { ; strides });
footprint!(Grid { axes; loops, sizes });
