//! Sharing a blocked contraction between threads.
//!
//! Each task owns a rectangle of the output. Finer rectangles balance better, but more of them need the same panels.
//! Where that matters, the threads first pack those panels together, once, and then all read them.

use super::modes::Modes;
use crate::executor::parallel::FEWEST_TASKS_PER_THREAD;

/// The costs are in multiply-adds: of packing an element, of reading one that another thread has packed, and of
/// the threads meeting.
const PACKING_COST: f64 = 16.0;
const FETCHING_COST: f64 = 4.0;
const MEETING_COST: f64 = 150e3;
/// The time lost at the end because threads run unevenly, as a fraction of one task.
const STRAGGLING: f64 = 0.05;
/// What each thread adds to the room for shared panels, which should stay in the last-level cache.
pub(super) const SHARED_BYTES_PER_THREAD: usize = 3 << 20;

/// Into how many parts the depth is cut. That changes the order of summation, so it must follow
/// from the shape alone.
pub(super) fn depth_parts(output_len: usize, modes: &Modes) -> usize {
    const PARTIAL_SUMS: usize = 1 << 18;
    const DEEPEST_PART: usize = 1 << 14;
    // The products of a batch may share cache lines, which must then last from one to the next.
    let shortest = if modes.batch.is_empty() { 1024 } else { 512 };
    // A part adds its blocks one after another, so a very deep product gets more parts than threads need.
    let most = (modes.depth_extent() / DEEPEST_PART).max(64);
    let parts = (PARTIAL_SUMS / output_len).min(modes.depth_extent() / shortest).clamp(1, most);
    1 << parts.ilog2()
}

/// The rows or the columns of a product. They lie in blocks that suit the cache, and tasks take pieces of those.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub lines: usize,
    pub blocks: usize,
    pub lines_per_block: usize,
    pub lines_per_panel: usize,
    pub pieces_per_block: usize,
}

impl Side {
    pub(super) fn pieces(self) -> usize {
        self.blocks * self.pieces_per_block
    }

    /// The most lines in a piece, in whole panels.
    pub(super) fn lines_per_piece(self) -> usize {
        self.lines_per_block.div_ceil(self.lines_per_panel).div_ceil(self.pieces_per_block)
            * self.lines_per_panel
    }

    /// With each piece as long as the longest.
    fn padded_lines(self) -> usize {
        self.pieces() * self.lines_per_piece()
    }
}

/// The depth of a product.
#[derive(Clone, Copy)]
pub(super) struct Depth {
    pub blocks: usize,
    pub steps_per_block: usize,
    /// Bytes per element.
    pub size: usize,
}

/// How one matrix product is shared out. Each pair is for the rows and then the columns.
#[derive(Clone, Copy)]
pub(super) struct Division {
    pub sides: [Side; 2],
    /// Into how many ranges of pieces a side is cut.
    pub parts: [usize; 2],
    /// Whether a side is packed once for all tasks.
    pub is_shared: [bool; 2],
    /// So many blocks of the depth are packed and multiplied before the threads go on to the next.
    pub blocks_per_round: usize,
}

impl Division {
    pub(super) fn alone(sides: [Side; 2], depth: Depth) -> Self {
        Self { sides, parts: [1, 1], is_shared: [false; 2], blocks_per_round: depth.blocks }
    }

    /// The quickest by the costs above. `can_share` is false for a side that is not packed at all.
    pub(super) fn among(
        threads: usize,
        mut sides: [Side; 2],
        depth: Depth,
        can_share: [bool; 2],
    ) -> Self {
        while sides[0].pieces() * sides[1].pieces() < FEWEST_TASKS_PER_THREAD * threads {
            let divisible =
                sides.iter_mut().filter(|side| side.lines_per_piece() > side.lines_per_panel);
            let Some(side) = divisible.max_by_key(|side| side.lines_per_piece()) else { break };
            let shorter = side.lines_per_piece() / side.lines_per_panel * 2 / 3;
            side.pieces_per_block =
                side.lines_per_block.div_ceil(side.lines_per_panel).div_ceil(shorter);
        }
        let [rows, columns] = sides.map(Side::pieces);
        let grids = [1, 2, 4, 8].into_iter().flat_map(|waves| {
            let tasks = waves * threads;
            (1..=tasks.min(rows)).map(move |parts| [parts, (tasks / parts).min(columns)])
        });
        let private = Self::alone(sides, depth);
        let candidates = grids.flat_map(|parts| {
            let is_shared = [can_share[0] && parts[1] > 1, can_share[1] && parts[0] > 1];
            let shared = Self { parts, is_shared, ..private };
            let fitting = (threads * SHARED_BYTES_PER_THREAD)
                .checked_div(shared.shared_lines() * depth.steps_per_block * depth.size);
            let rounds =
                fitting.filter(|&blocks| blocks > 0).map(|blocks| depth.blocks.div_ceil(blocks));
            let shared = rounds
                .map(|rounds| Self { blocks_per_round: depth.blocks.div_ceil(rounds), ..shared });
            [Self { parts, ..private }].into_iter().chain(shared)
        });
        let timed = candidates.map(|division| (division.time(threads, depth), division));
        timed.min_by(|x, y| x.0.total_cmp(&y.0)).map_or(private, |(_, division)| division)
    }

    fn shared_lines(&self) -> usize {
        (0..2)
            .filter(|&side| self.is_shared[side])
            .map(|side| self.sides[side].padded_lines())
            .sum()
    }

    /// For one step of the depth.
    fn time(&self, threads: usize, depth: Depth) -> f64 {
        let loading =
            self.is_shared.map(|is_shared| if is_shared { FETCHING_COST } else { PACKING_COST });
        let cell = |[m, n]: [f64; 2]| m * n + m * loading[0] + n * loading[1];
        let most_lines = |side: usize| {
            self.sides[side].pieces().div_ceil(self.parts[side])
                * self.sides[side].lines_per_piece()
        };
        let largest = cell([0, 1].map(|side| most_lines(side) as f64));
        let mean = cell([0, 1].map(|side| self.sides[side].lines as f64 / self.parts[side] as f64));
        let waves = (self.parts[0] * self.parts[1]).div_ceil(threads) as f64;
        let meetings = if self.is_shared == [false; 2] { 1.0 } else { 2.0 };
        // Threads take cells as they become free, so no thread gets only large ones.
        largest * (1.0 + STRAGGLING)
            + mean * (waves - 1.0)
            + PACKING_COST * self.shared_lines() as f64 / threads as f64
            + meetings * MEETING_COST / (self.blocks_per_round * depth.steps_per_block) as f64
    }
}
