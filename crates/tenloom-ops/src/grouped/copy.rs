//! Which blocks a grouped copy moves, and where.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use super::{EMPTY_BLOCK, TOO_LARGE, fits};
use crate::Problem;

/// A vector in which each block lies as a [`Tile`] of some larger matrix.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TiledVector {
    /// The number of its elements.
    pub len: usize,
    /// The axes of a block that count a tile's rows, slowest first.
    pub rows: Vec<usize>,
    /// The others, which count its columns.
    pub columns: Vec<usize>,
}

/// Rows of consecutive elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// The position of the first element.
    pub start: usize,
    /// The distance between the starts of two rows.
    pub pitch: usize,
}

/// One block of a [`CopyGroup`].
#[derive(Clone, Copy, Debug)]
pub struct CopiedBlock<'a> {
    /// The extent of each axis.
    pub shape: &'a [usize],
    /// Where it is in the operand, and in the result.
    pub tiles: [Tile; 2],
    /// Whether its elements change their sign.
    pub is_negated: bool,
}

/// The blocks of [`Op::GroupedCopy`](crate::Op::GroupedCopy). On each side they lie within the vector and share no element.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopyGroup {
    vectors: [TiledVector; 2],
    /// A row for each block: the start and the pitch of each tile, 1 if it is negated, and its shape.
    table: Vec<usize>,
    /// For each vector, stretches that hold all elements which are in no block.
    gaps: [Vec<Range<usize>>; 2],
}

/// The numbers in a row of the table before the shape.
const HEAD: usize = 5;

impl TiledVector {
    /// A vector whose blocks each have consecutive elements, in row-major order.
    pub fn row_major(len: usize, rank: usize) -> Self {
        Self { len, rows: Vec::new(), columns: (0..rank).collect() }
    }

    /// The number of a block's axes.
    pub fn rank(&self) -> usize {
        self.rows.len() + self.columns.len()
    }

    /// Writes the stride of each axis of a block.
    #[inline]
    pub fn find_strides(&self, shape: &[usize], tile: Tile, strides: &mut [usize]) {
        for (axes, mut stride) in [(&self.rows, tile.pitch), (&self.columns, 1)] {
            for &axis in axes.iter().rev() {
                (strides[axis], stride) = (stride, stride.wrapping_mul(shape[axis]));
            }
        }
    }

    fn has_axes(&self, rank: usize) -> bool {
        let mut axes = [&self.rows[..], &self.columns].concat();
        axes.sort_unstable();
        axes.into_iter().eq(0..rank)
    }

    /// Tiles whose rows interleave form a band. They must have one pitch, and lie side by side within it.
    ///
    /// Gives the stretches between bands, and the bands that their tiles do not fill.
    fn check<'a>(
        &self,
        tiles: impl Iterator<Item = (Tile, &'a [usize])>,
    ) -> Result<Vec<Range<usize>>, Problem> {
        let extent = |axes: &[usize], shape: &[usize]| {
            axes.iter().fold(1, |extent, &axis| shape[axis].saturating_mul(extent))
        };
        let mut tiles =
            Vec::from_iter(tiles.map(|(tile, shape)| {
                (tile, [&self.rows, &self.columns].map(|it| extent(it, shape)))
            }));
        tiles.sort_by_key(|(tile, _)| tile.start);
        let (mut band, mut gaps) = (Band::default(), Vec::new());
        for (Tile { start, pitch }, [height, width]) in tiles {
            let last_row = height.checked_sub(1).filter(|_| width > 0).ok_or(EMPTY_BLOCK)?;
            let row_end = start.saturating_add(width);
            let end = last_row.saturating_mul(pitch).saturating_add(row_end);
            if start >= band.end {
                gaps.extend(band.gap_before(start));
                band = Band {
                    start,
                    pitch: if last_row == 0 { width } else { pitch },
                    ..Band::default()
                };
            }
            let is_beside = start >= band.row_end
                && row_end - band.start <= band.pitch
                && (pitch == band.pitch || last_row == 0);
            if end > self.len {
                return Err(Problem::Invalid("a block must lie within its vector"));
            } else if !is_beside {
                return Err(Problem::Invalid("blocks must lie apart, or side by side"));
            }
            band = Band {
                row_end,
                end: end.max(band.end),
                filled: band.filled + height * width,
                ..band
            };
        }
        gaps.extend(band.gap_before(self.len));
        Ok(gaps)
    }
}

/// Some tiles that lie side by side.
#[derive(Default)]
struct Band {
    start: usize,
    pitch: usize,
    /// Where the first row of the last tile ends.
    row_end: usize,
    end: usize,
    /// The elements of its tiles.
    filled: usize,
}

impl Band {
    fn gap_before(&self, next: usize) -> Option<Range<usize>> {
        let start = if self.filled < self.end - self.start { self.start } else { self.end };
        (start < next).then_some(start..next)
    }
}

impl CopyGroup {
    /// `vectors` are the operand and the result, which is zero where no block lands.
    pub fn new<'a>(
        vectors: [TiledVector; 2],
        blocks: impl IntoIterator<Item = CopiedBlock<'a>>,
    ) -> Result<Self, Problem> {
        const AXES: Problem = Problem::Invalid("each axis of a block must be a row or a column");
        let (rank, blocks) = (vectors[0].rank(), blocks.into_iter());
        if !vectors.iter().all(|vector| vector.has_axes(rank)) {
            return Err(AXES);
        } else if !vectors.iter().all(|vector| fits(vector.len)) {
            return Err(TOO_LARGE);
        }
        let mut table = Vec::with_capacity(blocks.size_hint().0 * (HEAD + rank));
        for CopiedBlock { shape, tiles: [from, to], is_negated } in blocks {
            table.extend([from.start, from.pitch, to.start, to.pitch, is_negated.into()]);
            table.extend_from_slice(Some(shape).filter(|it| it.len() == rank).ok_or(AXES)?);
        }
        let group = Self { vectors, table, gaps: Default::default() };
        let check = |side: usize| {
            group.vectors[side].check(group.blocks().map(|it| (it.tiles[side], it.shape)))
        };
        Ok(Self { gaps: [check(0)?, check(1)?], ..group })
    }

    /// The operand and the result.
    pub fn vectors(&self) -> &[TiledVector; 2] {
        &self.vectors
    }

    /// The blocks, in the order in which they were given.
    pub fn blocks(&self) -> impl ExactSizeIterator<Item = CopiedBlock<'_>> {
        self.table.chunks_exact(self.width()).map(CopiedBlock::from_row)
    }

    /// Stretches of the result that hold all its elements which are in no block. There are none if the blocks fill it.
    pub fn gaps(&self) -> &[Range<usize>] {
        &self.gaps[1]
    }

    /// Whether the result is the operand as it is.
    pub fn is_identity(&self) -> bool {
        let [from, to] = &self.vectors;
        let mut strides = [(); 2].map(|()| vec![0; from.rank()]);
        let stays = |CopiedBlock { shape, tiles: [a, b], is_negated }| {
            from.find_strides(shape, a, &mut strides[0]);
            to.find_strides(shape, b, &mut strides[1]);
            let agree = |axis: usize| strides[0][axis] == strides[1][axis] || shape[axis] == 1;
            !is_negated && a.start == b.start && (0..shape.len()).all(agree)
        };
        from.len == to.len && self.gaps().is_empty() && self.blocks().all(stays)
    }

    /// The copy back, which is also the transpose of this linear map.
    pub fn reversed(&self) -> Self {
        let mut group = self.clone();
        group.vectors.reverse();
        group.gaps.reverse();
        group.table.chunks_exact_mut(self.width()).for_each(|row| row[..4].rotate_left(2));
        group
    }

    /// The memory that it holds, in bytes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.table[..])
    }

    pub(crate) fn rows(&self) -> Vec<Vec<usize>> {
        self.table.chunks_exact(self.width()).map(Vec::from).collect()
    }

    pub(crate) fn from_rows(vectors: [TiledVector; 2], rows: Vec<Vec<usize>>) -> Option<Self> {
        rows.iter().all(|row| matches!(row.get(HEAD - 1), Some(0 | 1))).then_some(())?;
        Self::new(vectors, rows.iter().map(|row| CopiedBlock::from_row(row))).ok()
    }

    fn width(&self) -> usize {
        HEAD + self.vectors[0].rank()
    }
}

/// Each eager call hashes its op, and reading the whole table would take nearly as long as copying small blocks.
impl Hash for CopyGroup {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let last_row = &self.table[self.table.len().saturating_sub(self.width())..];
        (&self.vectors, self.table.len(), last_row).hash(state);
    }
}

impl<'a> CopiedBlock<'a> {
    fn from_row(row: &'a [usize]) -> Self {
        let tiles = [0, 2].map(|at| Tile { start: row[at], pitch: row[at + 1] });
        Self { shape: &row[HEAD..], tiles, is_negated: row[HEAD - 1] == 1 }
    }
}

#[test]
fn accepted_tiles_share_no_element() {
    let tiles = (0..8).flat_map(|start| (1..5).map(move |pitch| Tile { start, pitch }));
    let tiles = Vec::from_iter(
        tiles.flat_map(|tile| [[1, 1], [1, 3], [2, 1], [2, 2], [3, 1]].map(|shape| (tile, shape))),
    );
    let (vector, mut accepted) = (TiledVector { len: 11, rows: vec![0], columns: vec![1] }, 0);
    for (number, first) in tiles.iter().enumerate() {
        for (second, third) in tiles.iter().zip(tiles.iter().cycle().skip(number).step_by(7)) {
            let all = [first, second, third];
            let Ok(gaps) = vector.check(all.iter().map(|(tile, shape)| (*tile, &shape[..]))) else {
                continue;
            };
            let mut uses = [0; 11];
            for (tile, [m, n]) in all {
                (0..m * n).for_each(|i| uses[tile.start + i / n * tile.pitch + i % n] += 1);
            }
            assert!(uses.iter().all(|&count| count <= 1), "{all:?}");
            assert!(
                (0..11).all(|i| uses[i] == 1 || gaps.iter().any(|gap| gap.contains(&i))),
                "{all:?}"
            );
            accepted += 1;
        }
    }
    assert!(accepted > 1000, "{accepted}");
}
