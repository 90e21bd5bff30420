//! Sharing a blocked contraction between threads.
//!
//! Tasks share nothing and never wait for each other. Each owns a rectangle of the output and packs
//! what it needs, so finer rectangles balance better but pack more.

use super::modes::Modes;

/// Packing one element takes about as long as this many multiply-adds.
const PACKING_COST: f64 = 16.0;
/// The time lost at the end because threads run unevenly, as a fraction of one task.
const STRAGGLING: f64 = 0.05;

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

/// The rows or the columns of a product.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub blocks: usize,
    pub lines_per_block: usize,
}

/// Into how many parts to cut the rows and the columns of each of `products` matrix products.
pub(super) fn grid(threads: usize, products: usize, [rows, columns]: [Side; 2]) -> [usize; 2] {
    let time = |&[row_parts, column_parts]: &[usize; 2]| {
        let lines = |side: Side, parts| (side.blocks.div_ceil(parts) * side.lines_per_block) as f64;
        let (m, n) = (lines(rows, row_parts), lines(columns, column_parts));
        let waves = (products * row_parts * column_parts).div_ceil(threads) as f64;
        (m * n + PACKING_COST * (m + n)) * (waves + STRAGGLING)
    };
    let task_counts = [1, 2, 4, 8].map(|waves| (waves * threads).div_ceil(products));
    let grids = task_counts.into_iter().flat_map(|tasks| {
        (1..=tasks.min(rows.blocks)).map(move |parts| [parts, (tasks / parts).min(columns.blocks)])
    });
    grids.filter(|_| threads > 1).min_by(|x, y| time(x).total_cmp(&time(y))).unwrap_or([1, 1])
}
