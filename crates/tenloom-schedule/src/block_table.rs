//! The blocks of a grouped step as tables for a GPU's kernel, in which each thread computes one element.

use tenloom_ops::grouped::{CopyGroup, ProductGroup};

use crate::{BlockAxis, BlockCopy, BlockProduct};

/// From so many rows, columns and terms on, a product gains more from tiles than a launch of its own costs.
const SMALLEST_TILED: usize = 48;
/// A thread adds at most so many terms, which keeps its sum short and accurate.
const MOST_TERMS: usize = 256;

/// Some blocks, which have `width` entries each. The three positions in an entry are in the left operand, in the right one if there is one, and in
/// the result.
///
/// | entry | holds |
/// | --- | --- |
/// | first | the number of elements in the blocks before, and the positions of the first element |
/// | second | the terms of each sum, their strides in the two operands, and 1 if the result is negated |
/// | others | an extent and its strides, fastest first |
#[derive(Clone, Debug, Default)]
pub struct BlockTable {
    #[allow(missing_docs)]
    pub entries: Vec<[usize; 4]>,
    #[allow(missing_docs)]
    pub width: usize,
    /// The number of elements that the blocks write.
    pub element_count: usize,
    /// The most terms of a sum.
    pub terms: usize,
}

impl BlockTable {
    /// Tables of at most `capacity` entries, unless one block has more.
    pub fn of_copies(group: &CopyGroup, capacity: usize) -> Vec<Self> {
        let rank = BlockCopy::all(group).map(|copy| copy.axes.len()).max().unwrap_or(0);
        let mut tables = Vec::new();
        for BlockCopy { starts: [from, to], axes, is_negated } in BlockCopy::all(group) {
            let axis = |number: usize| match axes.get(number) {
                Some(&BlockAxis { extent, strides: [from, to] }) => [extent, from, 0, to],
                None => [1, 0, 0, 0],
            };
            let (sum, axes) = ([1, 0, 0, is_negated.into()], (0..rank).map(axis));
            Self::with_room(&mut tables, 2 + rank, capacity).push([from, 0, to], sum, axes);
        }
        tables
    }

    /// As [`Self::of_copies`], and the products that are better computed one by one.
    pub fn of_products(group: &ProductGroup, capacity: usize) -> (Vec<Self>, Vec<BlockProduct>) {
        let (mut tables, mut large) = (Vec::new(), Vec::new());
        for product @ BlockProduct { starts, rows, columns, depth } in BlockProduct::all(group) {
            let shortest = rows.extent.min(columns.extent).min(depth.extent);
            if shortest >= SMALLEST_TILED || depth.extent > MOST_TERMS {
                large.push(product);
                continue;
            }
            let entry = |BlockAxis { extent, strides: [a, b, d] }| [extent, a, b, d];
            let axes = [columns, rows].into_iter().map(entry);
            Self::with_room(&mut tables, 4, capacity).push(starts, entry(depth), axes);
        }
        (tables, large)
    }

    /// The number of its blocks.
    pub fn block_count(&self) -> usize {
        self.entries.len() / self.width
    }

    fn with_room(tables: &mut Vec<Self>, width: usize, capacity: usize) -> &mut Self {
        if tables.last().is_none_or(|last| last.entries.len() + width > capacity) {
            tables.push(Self { width, ..Self::default() });
        }
        let last = tables.len() - 1;
        &mut tables[last]
    }

    fn push(
        &mut self,
        [a, b, d]: [usize; 3],
        sum: [usize; 4],
        axes: impl Iterator<Item = [usize; 4]> + Clone,
    ) {
        self.entries.extend([[self.element_count, a, b, d], sum].into_iter().chain(axes.clone()));
        self.element_count += axes.map(|axis| axis[0]).product::<usize>();
        self.terms = self.terms.max(sum[0]);
    }
}
