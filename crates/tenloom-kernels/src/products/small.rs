//! Products small enough to need no blocking, alone or in batches of any size.

use std::ops::Range;

use super::kernel::{Block, BlockFactors, Kernel, Runs, Update};
use super::modes::{A, B, D, Mode, Modes, extent, loops, offsets};
use super::pack::{PackSource, is_run};
use crate::Result;
use crate::executor::Addresses;
use crate::executor::parallel::{for_each_in_teams, for_each_range, record, share, threads_for};
use crate::executor::scratch::Scratch;
use crate::strides::{Axes, for_each_run, volume};

/// B stays in the first two cache levels, even if its strides collide there.
const MOST_COLUMN_BYTES: usize = 64 << 10;
const MOST_LINES: usize = 256;
const MOST_COLUMNS_OF_STRIPS: usize = 64;
const SHORTEST_STRIP: usize = 48;

/// All offsets are worked out in advance, so that a run starts multiplying at once.
#[derive(Clone, Debug)]
pub(super) struct Small {
    kernel: &'static Kernel,
    row_input: usize,
    batch: Axes<3>,
    /// Offsets in A and D.
    rows: [Vec<isize>; 2],
    /// Offsets in D and B.
    columns: [Vec<isize>; 2],
    /// Offsets in A and B.
    depth: [Vec<isize>; 2],
    runs: Vec<Runs>,
    /// The offsets of B's columns and steps once it is packed, if its columns are not consecutive.
    packed: Option<[Vec<isize>; 2]>,
    work: usize,
}

impl Small {
    /// The modes must be [oriented](Modes::orient). Gives `None` if the product is not small.
    pub(super) fn new(kernel: &'static Kernel, modes: &Modes) -> Option<Self> {
        let [m, n, k] = [&modes.rows, &modes.columns, &modes.depth].map(|group| extent(group));
        let is_small = n.max(k) <= MOST_LINES && n * k * kernel.size <= MOST_COLUMN_BYTES;
        if !kernel.reads_in_place || !is_small {
            return None;
        }
        if m <= MOST_LINES {
            return Some(Self::of_few_rows(kernel, modes));
        }
        // Packing a tall A would take as long as multiplying it by a narrow B. Strips of it are a batch.
        let (rows, depth) = (loops(&modes.rows, [A, D], D), loops(&modes.depth, [A], A));
        let ([rows], [depth]) = (&rows[..], &depth[..]) else { return None };
        if n > MOST_COLUMNS_OF_STRIPS || depth.strides != [kernel.size as isize] {
            return None;
        }
        let padded = |height: &usize| height.next_multiple_of(kernel.panel_rows) * (m / height);
        let heights = (SHORTEST_STRIP..=MOST_LINES).rev();
        let height = heights.filter(|&height| m.is_multiple_of(height)).min_by_key(padded)?;
        let mode = |extent, step: usize| {
            let [a, d] = rows.strides.map(|stride| stride * step as isize);
            Mode::of_output(extent, [a, 0, d])
        };
        let batch = [&modes.batch[..], &[mode(m / height, height)]].concat();
        let strips = Modes { batch, rows: vec![mode(height, 1)], ..modes.clone() };
        Some(Self::of_few_rows(kernel, &strips))
    }

    fn of_few_rows(kernel: &'static Kernel, modes: &Modes) -> Self {
        let rows = offsets(&loops(&modes.rows, [A, D], D));
        let columns = offsets(&loops(&modes.columns, [D, B], D));
        let depth = offsets(&loops(&modes.depth, [A, B], A));
        let mut runs = vec![0; columns[0].len().div_ceil(kernel.lanes)];
        kernel.mark_runs(&columns[0], &mut runs);
        let is_in_place =
            columns[1].chunks(kernel.panel_columns).all(|panel| is_run(panel, kernel.size));
        let (width, steps) = (kernel.panel_columns, depth[B].len());
        let packed_at = |column: usize, k: usize| {
            (((column / width * steps + k) * width + column % width) * kernel.size) as isize
        };
        let packed = (!is_in_place).then(|| {
            let lines = (0..columns[0].len()).map(|column| packed_at(column, 0)).collect();
            [lines, (0..steps).map(|k| packed_at(0, k)).collect()]
        });
        let (row_input, work) = (modes.row_input, modes.work());
        let batch = loops(&modes.batch, [A, B, D], D);
        Self { kernel, row_input, batch, rows, columns, depth, runs, packed, work }
    }

    /// # Safety
    ///
    /// The addresses must be bound.
    pub(super) unsafe fn run(&self, addresses: Addresses<'_>, update: Update) -> Result<()> {
        let (products, height) = (volume(&self.batch), self.rows[0].len());
        // SAFETY: passed on to the caller, and each task has products or rows of its own.
        let multiply = |products, rows| unsafe { self.multiply(addresses, update, products, rows) };
        if threads_for(self.work) == 1 {
            return multiply(0..products, 0..height);
        }
        let panel = self.kernel.panel_rows;
        for_each_in_teams(products, self.work, &|own| {
            let (work, panels) = (self.work / products * own.len(), height.div_ceil(panel));
            let strips = threads_for(work).min(panels);
            let start = |strip: usize| height.min(share(panels, strip, strips).start * panel);
            for_each_range(strips, work, &|strips| {
                multiply(own.clone(), start(strips.start)..start(strips.end))
            })
        })
    }

    unsafe fn multiply(
        &self,
        addresses: Addresses<'_>,
        update: Update,
        products: Range<usize>,
        rows: Range<usize>,
    ) -> Result<()> {
        let carve = || {
            let lines = self.columns[1].len().next_multiple_of(self.kernel.panel_columns);
            Scratch::carve([lines * self.depth[B].len() * self.kernel.size])
        };
        let scratch = self.packed.is_some().then(carve).transpose()?;
        let source =
            |lines, depth| PackSource { first: std::ptr::null(), lines, depth, sweep: usize::MAX };
        let a = source(&self.rows[0][rows.clone()], &self.depth[A]);
        let b = source(&self.columns[1], &self.depth[B]);
        let strides = self.batch[0].strides;
        record(|| {
            self.work / volume(&self.batch) * products.len() * rows.len() / self.rows[0].len()
        });
        for_each_run(&self.batch, products, |mut at, run| {
            for _ in run {
                let first = addresses.input(self.row_input).wrapping_offset(at[A]);
                let a = PackSource { first, ..a };
                let first = addresses.input(1 - self.row_input).wrapping_offset(at[B]);
                let mut b = PackSource { first, ..b };
                // SAFETY: the addresses are bound, no other task has these rows of these products, and
                // the kernel was found for this processor.
                unsafe {
                    if let (&Some((_, [packed])), Some([lines, depth])) = (&scratch, &self.packed) {
                        (self.kernel.pack_columns)(&b, packed);
                        b = PackSource { first: packed, lines, depth, ..b };
                    }
                    (self.kernel.multiply)(&Block {
                        factors: BlockFactors::InPlace(a, b),
                        depth: a.depth.len(),
                        output: addresses.output().offset(at[D]),
                        rows: &self.rows[1][rows.clone()],
                        columns: &self.columns[0],
                        runs: &self.runs,
                        update,
                    });
                }
                at = std::array::from_fn(|t| at[t].wrapping_add(strides[t]));
            }
        });
        Ok(())
    }
}
