//! Cutting a product into blocks that each suit a level of the cache, and sharing those among threads.

mod workspace;

use std::ops::Range;

use tenloom_tensor::Buffer;

use self::workspace::{Part, SharedPanels, Workspace};
use super::kernel::{Kernel, Store, Update};
use super::modes::{A, B, D, Mode, Modes, extent, loops, nearest};
use super::packer::Packer;
use super::partition::{Depth, Division, SHARED_BYTES_PER_THREAD, Side};
use crate::Result;
use crate::executor::Addresses;
use crate::executor::parallel::{chunks, for_each_in_teams, for_each_range, share, threads_for};
use crate::executor::scratch::Scratch;
use crate::strides::tiling::{TileGoal, Tiling};
use crate::strides::{Axes, offsets_at, volume};

/// A panel of A of this depth takes less than half of the first-level cache.
const DEPTH: usize = 256;
const MOST_COLUMNS: usize = 2048;
const ROWS: usize = 144;
/// An input that is contiguous across its lines is read this many steps of the depth at a time.
const SWEEP: usize = 8;
/// With no more columns than this, a row of A is used too seldom to repay transposing it.
const FEW_COLUMNS: usize = 128;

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
    /// [`sweep`](super::pack::PackSource::sweep) for A and for B.
    sweeps: [usize; 2],
    reads_rows_in_place: bool,
    depth_parts: usize,
    /// The distance in bytes between the outputs of the parts of the depth.
    part_stride: isize,
    work: usize,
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
        let Modes { batch, rows, columns, depth, row_input, .. } = modes;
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
        let product = |number: usize| {
            let (part, [a, b, d]) = (number / batch, offsets_at(&self.batch, number % batch));
            let first = |input: usize, offset| addresses.all()[input].wrapping_offset(offset);
            let output = addresses.output().wrapping_offset(d + part as isize * self.part_stride);
            let depth = share(self.depth.tile_count(), part, self.depth_parts);
            ([first(self.row_input, a), first(1 - self.row_input, b), output], depth)
        };
        // SAFETY: the addresses are bound, and each product has a part of the output of its own.
        for_each_in_teams(products, self.work, &|numbers| unsafe {
            if threads_for(self.work / products) > 1 {
                return numbers.map(product).try_for_each(|(firsts, depth)| {
                    self.run_in_team(Addresses(&firsts), depth, update)
                });
            }
            let division = Division::alone(self.sides(), self.depth_of(self.depth.tile_count()));
            let mut workspace = Workspace::new(self, &division)?;
            for (firsts, depth) in numbers.map(product) {
                let pieces = division.sides.map(|side| 0..side.pieces());
                workspace.multiply(
                    Addresses(&firsts),
                    &Part { pieces, depth },
                    SharedPanels::NONE,
                    update,
                )?;
            }
            Ok(())
        })
    }

    /// Shares one product among the threads of the current team.
    ///
    /// # Safety
    ///
    /// `firsts` must be bound to A, B and D of one product.
    unsafe fn run_in_team(
        &self,
        firsts: Addresses<'_>,
        depth: Range<usize>,
        update: Update,
    ) -> Result<()> {
        let work = self.work / (volume(&self.batch) * self.depth_parts);
        let division = Division::among(
            threads_for(work),
            self.sides(),
            self.depth_of(depth.len()),
            [!self.reads_rows_in_place, true],
        );
        let Division { sides, parts, is_shared, blocks_per_round } = division;
        let shared_pieces =
            [A, B].map(|side| if is_shared[side] { sides[side].pieces() } else { 0 });
        let (_scratch, starts) =
            Scratch::carve([A, B].map(|side| {
                shared_pieces[side] * blocks_per_round * self.piece_bytes(sides[side])
            }))?;
        for round in chunks(depth.clone(), blocks_per_round) {
            let shared =
                SharedPanels { starts: Addresses(&starts), is_shared, first_block: round.start };
            let pieces = shared_pieces[A] + shared_pieces[B];
            for_each_range(pieces * round.len(), work, &|tasks| {
                let mut workspace = Workspace::new(self, &division)?;
                for (block, piece) in tasks.map(|task| (round.start + task / pieces, task % pieces))
                {
                    let (side, piece) =
                        piece.checked_sub(shared_pieces[A]).map_or((A, piece), |piece| (B, piece));
                    // SAFETY: passed on to the caller, and no other task has this piece of the shared panels.
                    unsafe { workspace.pack_shared(firsts, side, [piece, block], shared) };
                }
                Ok(())
            })?;
            let store = if round.start == depth.start { update.store } else { Store::Accumulate };
            for_each_range(parts[A] * parts[B], work, &|cells| {
                let mut workspace = Workspace::new(self, &division)?;
                // Cells that follow each other have the same columns, which then stay in the cache.
                for cell in cells.map(|cell| [cell % parts[A], cell / parts[A]]) {
                    let pieces =
                        [A, B].map(|side| share(sides[side].pieces(), cell[side], parts[side]));
                    // SAFETY: passed on to the caller. The shared panels are packed, and no other task has this cell.
                    unsafe {
                        workspace.multiply(
                            firsts,
                            &Part { pieces, depth: round.clone() },
                            shared,
                            Update { store, ..update },
                        )
                    }?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// With each block as one piece.
    fn sides(&self) -> [Side; 2] {
        [(&self.rows, self.kernel.panel_rows), (&self.columns, self.kernel.panel_columns)].map(
            |(tiling, lines_per_panel)| Side {
                lines: tiling.volume(),
                blocks: tiling.tile_count(),
                lines_per_block: tiling.tile_volume(),
                lines_per_panel,
                pieces_per_block: 1,
            },
        )
    }

    fn depth_of(&self, blocks: usize) -> Depth {
        Depth { blocks, steps_per_block: self.depth.tile_volume(), size: self.kernel.size }
    }

    /// The room for a piece that is packed over one block of the depth. Kernels read whole vectors there.
    fn piece_bytes(&self, side: Side) -> usize {
        (side.lines_per_piece() * self.depth.tile_volume() * self.kernel.size)
            .next_multiple_of(Buffer::ALIGNMENT)
    }

    /// The most that a run takes for each thread.
    pub(super) fn scratch_bytes(&self) -> usize {
        let sides = self.sides();
        // Pieces are padded to whole panels, which at most doubles them.
        let [rows, columns] = sides.map(|side| 2 * side.blocks * self.piece_bytes(side));
        let shared =
            (rows + columns).saturating_mul(self.depth.tile_count()).min(SHARED_BYTES_PER_THREAD);
        let slab = rows.min(workspace::ROW_SLAB_BYTES).max(self.piece_bytes(sides[A]));
        let regions = Workspace::regions(self, [slab, self.piece_bytes(sides[B])]);
        shared
            + regions.iter().map(|bytes| bytes.next_multiple_of(Buffer::ALIGNMENT)).sum::<usize>()
    }
}

fn tiling(group: &[Mode], tensors: [usize; 2], leader: usize, goal: &TileGoal) -> Tiling {
    Tiling::new(&loops(group, tensors, leader), goal)
}
