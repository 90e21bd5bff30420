//! The loops around the microkernel, which keep each packed block in its level of the cache.

use std::ops::Range;
use std::slice::from_raw_parts_mut;

use tenloom_tensor::Buffer;

use super::kernel::{Block, BlockFactors, Kernel, Runs, Store, Update};
use super::modes::{A, B, D, Mode, Modes, extent, loops, nearest};
use super::pack::PackSource;
use super::packer::Packer;
use super::partition::{self, Side};
use crate::Result;
use crate::executor::Addresses;
use crate::executor::parallel::{chunks, for_each_range, share, threads_for};
use crate::executor::scratch::Scratch;
use crate::fused::pipeline::Staging;
use crate::strides::tiles::TILE_BYTES;
use crate::strides::tiling::{TileGoal, Tiling};
use crate::strides::{Axes, offsets_at, volume};

/// A panel of A of this depth takes less than half of the first-level cache.
const DEPTH: usize = 256;
const MOST_COLUMNS: usize = 2048;
const ROWS: usize = 144;
/// The packed blocks of A wait in the last-level cache while the blocks of B go by.
const ROW_SLAB_BYTES: usize = 3 << 20;
/// An input that is contiguous across its lines is read this many steps of the depth at a time.
const SWEEP: usize = 8;
/// With no more columns than this, a row of A is used too seldom to repay transposing it.
const FEW_COLUMNS: usize = 48;

#[derive(Clone, Debug)]
pub(super) struct Blocked {
    kernel: &'static Kernel,
    /// Which input plays A. The columns are the side along which the output is contiguous.
    row_input: usize,
    packers: [Packer; 2],
    batch: Axes<3>,
    /// Offsets in A and D.
    rows: Tiling,
    /// Offsets in D and B.
    columns: Tiling,
    /// Offsets in A and B.
    depth: Tiling,
    /// [`PackSource::sweep`] for A and for B.
    sweeps: [usize; 2],
    reads_rows_in_place: bool,
    depth_parts: usize,
    /// The distance in bytes between the outputs of the parts of the depth.
    part_stride: isize,
    work: usize,
}

/// One thread's share: some blocks of one product of the batch.
struct OutputPart {
    a: *const u8,
    b: *const u8,
    d: *mut u8,
    rows: Range<usize>,
    columns: Range<usize>,
    depth: Range<usize>,
}

impl Blocked {
    /// No extent may be 0, and each part of the depth must be twice [`DEPTH`] at least.
    pub(super) fn new(
        kernel: &'static Kernel,
        modes: &Modes,
        packers: [Packer; 2],
        depth_parts: usize,
        part_stride: isize,
    ) -> Self {
        let Modes { batch, rows, columns, depth, row_input } = modes;
        let (m, n, k) = (extent(rows), extent(columns), extent(depth));
        let along_depth =
            [nearest(depth, A) < nearest(rows, A), nearest(depth, B) < nearest(columns, B)];

        let run_weights = match along_depth {
            [true, true] => [1, 1],
            [false, false] => [usize::from(m >= n), usize::from(m < n)],
            one => one.map(usize::from),
        };
        let leader = if run_weights[A] > 0 && (run_weights[B] == 0 || m >= n) { A } else { B };
        let depth =
            tiling(depth, [A, B], leader, &TileGoal { volume: DEPTH, granule: 4, run_weights });

        // Few rows still make several blocks, so that threads can share them evenly.
        let volume_of_rows = ROWS.min(m.div_ceil(4)).max(kernel.panel_rows).max(ROWS / 6);
        let leader = if along_depth[A] && n > k { D } else { A };
        let run_weights = [usize::from(leader == A), usize::from(leader == D)];
        let goal = TileGoal { volume: volume_of_rows, granule: kernel.panel_rows, run_weights };
        let rows = tiling(rows, [A, D], leader, &goal);

        let volume_of_columns = (kernel.column_block_bytes / (depth.tile_volume() * kernel.size))
            .clamp(1, MOST_COLUMNS);
        let run_weights = [1, usize::from(!along_depth[B])];
        let goal =
            TileGoal { volume: volume_of_columns, granule: kernel.panel_columns, run_weights };
        let columns = tiling(columns, [D, B], D, &goal);

        let batch = loops(batch, [A, B, D], D);

        let sweep = |along_depth: bool, are_lines_a_run: bool| match (along_depth, are_lines_a_run)
        {
            (true, _) => usize::MAX,
            (false, true) => SWEEP,
            // Each line then has cache lines of its own, which must last until the next panel.
            (false, false) => SWEEP / 2,
        };
        let sweeps = [
            sweep(along_depth[A], rows.first_stride(0) == packers[A].sizes[0] as isize),
            sweep(along_depth[B], columns.first_stride(1) == packers[B].sizes[0] as isize),
        ];
        let is_read_seldom = along_depth[A] && n <= FEW_COLUMNS;
        Self {
            reads_rows_in_place: kernel.reads_in_place && packers[A].is_plain() && is_read_seldom,
            kernel,
            row_input: *row_input,
            packers,
            batch,
            rows,
            columns,
            depth,
            sweeps,
            depth_parts,
            part_stride,
            work: modes.work(),
        }
    }

    /// # Safety
    ///
    /// The addresses must be bound.
    pub(super) unsafe fn run(&self, addresses: Addresses<'_>, update: Update) -> Result<()> {
        let batch = volume(&self.batch);
        let products = batch * self.depth_parts;
        let sides = [&self.rows, &self.columns]
            .map(|t| Side { blocks: t.tile_count(), lines_per_block: t.tile_volume() });
        let [row_parts, column_parts] = partition::grid(threads_for(self.work), products, sides);
        let cells = row_parts * column_parts;
        let task = |number: usize| {
            let (product, cell) = (number / cells, number % cells);
            let (part, [a, b, d]) = (product / batch, offsets_at(&self.batch, product % batch));
            OutputPart {
                a: addresses.input(self.row_input).wrapping_offset(a),
                b: addresses.input(1 - self.row_input).wrapping_offset(b),
                d: addresses.output().wrapping_offset(d + part as isize * self.part_stride),
                rows: share(sides[0].blocks, cell / column_parts, row_parts),
                columns: share(sides[1].blocks, cell % column_parts, column_parts),
                depth: share(self.depth.tile_count(), part, self.depth_parts),
            }
        };
        // Packed rows are worth keeping only if a second block of columns will use them.
        let slab = (sides[1].blocks.div_ceil(column_parts) != 1).then(|| {
            let blocks = sides[0].blocks.div_ceil(row_parts);
            let slabs = blocks.div_ceil((ROW_SLAB_BYTES / self.row_block_bytes()).max(1));
            blocks.div_ceil(slabs)
        });
        for_each_range(products * cells, self.work, &|tasks| {
            let mut workspace = Workspace::new(self, slab)?;
            // SAFETY: the addresses are bound, and the tasks cover distinct parts of the output.
            tasks.for_each(|number| unsafe { workspace.run(&task(number), update) });
            Ok(())
        })
    }

    /// Packs a block of A or of B. It needs what [`Packer::pack`] does.
    #[inline]
    unsafe fn pack(&self, input: usize, source: &PackSource<'_>, to: *mut u8, staging: Staging) {
        let (pack, width) = match input {
            A => (self.kernel.pack_rows, self.kernel.panel_rows),
            _ => (self.kernel.pack_columns, self.kernel.panel_columns),
        };
        // SAFETY: passed on to the caller.
        unsafe { self.packers[input].pack(pack, width, source, to, staging) }
    }

    /// The most that one thread's [`Workspace`] takes.
    pub(super) fn scratch_bytes(&self) -> usize {
        let slab = self.rows.tile_count().min(ROW_SLAB_BYTES / self.row_block_bytes());
        let regions = self.regions(slab.max(1));
        regions.iter().map(|bytes| bytes.next_multiple_of(Buffer::ALIGNMENT)).sum()
    }

    /// The sizes of a workspace's parts, for a slab of so many blocks of rows.
    fn regions(&self, slab: usize) -> [usize; 8] {
        let table_bytes = |tiling: &Tiling| 2 * tiling.tile_volume() * size_of::<isize>();
        [
            slab * self.row_block_bytes(),
            self.block_bytes(&self.columns, self.kernel.panel_columns),
            table_bytes(&self.rows),
            table_bytes(&self.columns),
            table_bytes(&self.depth),
            self.columns.tile_volume() * size_of::<Runs>(),
            TILE_BYTES,
            TILE_BYTES,
        ]
    }

    fn block_bytes(&self, lines: &Tiling, panel: usize) -> usize {
        lines.tile_volume().next_multiple_of(panel) * self.depth.tile_volume() * self.kernel.size
    }

    fn row_block_bytes(&self) -> usize {
        self.block_bytes(&self.rows, self.kernel.panel_rows)
    }
}

fn tiling(group: &[Mode], tensors: [usize; 2], leader: usize, goal: &TileGoal) -> Tiling {
    Tiling::new(&loops(group, tensors, leader), goal)
}

/// The offsets in two tensors of the current block of a tiling.
struct Offsets<'a> {
    tiling: &'a Tiling,
    tables: [&'a mut [isize]; 2],
    /// The block that the tables hold, and its number of steps.
    current: Option<(usize, usize)>,
}

impl Offsets<'_> {
    fn of(&mut self, index: usize) -> [&[isize]; 2] {
        let [first, second] = &mut self.tables;
        let steps = match self.current {
            Some((current, steps)) if current == index => steps,
            _ => self.tiling.offsets(index, [first, second]),
        };
        self.current = Some((index, steps));
        [&first[..steps], &second[..steps]]
    }
}

/// One thread's packed blocks and tables of offsets.
struct Workspace<'a> {
    plan: &'a Blocked,
    /// How many packed blocks of rows are kept, if any are.
    slab: Option<usize>,
    packed_rows: *mut u8,
    packed_columns: *mut u8,
    rows: Offsets<'a>,
    columns: Offsets<'a>,
    depth: Offsets<'a>,
    runs: &'a mut [Runs],
    staging: Staging,
    _scratch: Scratch,
}

impl<'a> Workspace<'a> {
    fn new(plan: &'a Blocked, slab: Option<usize>) -> Result<Self> {
        let (_scratch, [packed_rows, packed_columns, rows, columns, depth, runs, staging @ ..]) =
            Scratch::carve(plan.regions(slab.unwrap_or(1)))?;
        let offsets = |tiling: &'a Tiling, region: *mut u8| {
            let steps = tiling.tile_volume();
            // SAFETY: the region is initialised, has this size, and lives as long as the workspace.
            let both = unsafe { from_raw_parts_mut(region.cast(), 2 * steps) };
            Offsets { tiling, tables: both.split_at_mut(steps).into(), current: None }
        };
        Ok(Self {
            plan,
            slab,
            packed_rows,
            packed_columns,
            rows: offsets(&plan.rows, rows),
            columns: offsets(&plan.columns, columns),
            depth: offsets(&plan.depth, depth),
            // SAFETY: as for the tables.
            runs: unsafe { from_raw_parts_mut(runs.cast(), plan.columns.tile_volume()) },
            staging,
            _scratch,
        })
    }

    /// # Safety
    ///
    /// The task's pointers must lead to bound tensors, and its part of the output to no one else.
    unsafe fn run(&mut self, task: &OutputPart, update: Update) {
        let (plan, kernel) = (self.plan, self.plan.kernel);
        let slot_bytes = if self.slab.is_some() { plan.row_block_bytes() } else { 0 };
        for slab in chunks(task.rows.clone(), self.slab.unwrap_or(usize::MAX)) {
            for k in task.depth.clone() {
                let store = if k == task.depth.start { update.store } else { Store::Accumulate };
                let update = Update { store, ..update };
                let [depth_in_a, depth_in_b] = self.depth.of(k);
                for j in task.columns.clone() {
                    let [columns, columns_in_b] = self.columns.of(j);
                    kernel.mark_runs(columns, self.runs);
                    let (first, sweep) = (task.b, plan.sweeps[B]);
                    let b = PackSource { first, lines: columns_in_b, depth: depth_in_b, sweep };
                    // SAFETY: the offsets are those of B, and `new` made room for a block.
                    unsafe { plan.pack(B, &b, self.packed_columns, self.staging) };
                    for (slot, i) in slab.clone().enumerate() {
                        let [rows_in_a, rows] = self.rows.of(i);
                        let packed_rows = self.packed_rows.wrapping_add(slot * slot_bytes);
                        let (first, sweep) = (task.a, plan.sweeps[A]);
                        let a = PackSource { first, lines: rows_in_a, depth: depth_in_a, sweep };
                        if j == task.columns.start && !plan.reads_rows_in_place {
                            // SAFETY: the offsets are those of A, and `new` made room for the slab.
                            unsafe { plan.pack(A, &a, packed_rows, self.staging) };
                        }
                        let factors = match plan.reads_rows_in_place {
                            true => BlockFactors::RowsInPlace(a, self.packed_columns),
                            false => BlockFactors::Packed(packed_rows, self.packed_columns),
                        };
                        let block = Block {
                            factors,
                            runs: self.runs,
                            depth: depth_in_a.len(),
                            output: task.d,
                            rows,
                            columns,
                            update,
                        };
                        // SAFETY: both blocks are as described, and the kernel was found for this processor.
                        unsafe { (kernel.multiply)(&block) };
                    }
                }
            }
        }
    }
}
