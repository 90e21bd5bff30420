//! The loops around the microkernel, which keep each packed block in its level of the cache.

use std::ops::Range;
use std::slice::from_raw_parts_mut;

use tenloom_schedule::Interrupt;

use super::Blocked;
use crate::Result;
use crate::executor::Addresses;
use crate::executor::parallel::{chunks, record, share};
use crate::executor::scratch::Scratch;
use crate::fused::pipeline::Staging;
use crate::products::kernel::{Block, BlockFactors, Runs, Store, Update};
use crate::products::modes::{A, B, MULTIPLY_ADDS_PER_VISIT};
use crate::products::pack::PackSource;
use crate::products::partition::{Division, Side};
use crate::strides::tiles::TILE_BYTES;
use crate::strides::tiling::Tiling;

/// The packed blocks of A wait in the last-level cache while the blocks of B go by.
pub(super) const ROW_SLAB_BYTES: usize = 3 << 20;

/// One task's share of a product: some pieces of the rows and of the columns, and some blocks of the depth.
pub(super) struct Part {
    pub pieces: [Range<usize>; 2],
    pub depth: Range<usize>,
}

/// The panels of A and of B that all threads read: every piece, for each block of the depth from the first on.
#[derive(Clone, Copy)]
pub(super) struct SharedPanels<'a> {
    pub starts: Addresses<'a>,
    pub is_shared: [bool; 2],
    pub first_block: usize,
}

impl SharedPanels<'_> {
    pub(super) const NONE: Self =
        Self { starts: Addresses(&[]), is_shared: [false; 2], first_block: 0 };
}

/// The offsets in two tensors of the current block of a tiling.
struct Offsets<'a> {
    tiling: &'a Tiling,
    tables: [&'a mut [isize]; 2],
    /// The block that the tables hold, and its number of steps.
    current: Option<(usize, usize)>,
}

impl Offsets<'_> {
    fn of(&mut self, block: usize) -> [&[isize]; 2] {
        let [first, second] = &mut self.tables;
        let steps = match self.current {
            Some((current, steps)) if current == block => steps,
            _ => self.tiling.offsets(block, [first, second]),
        };
        self.current = Some((block, steps));
        [&first[..steps], &second[..steps]]
    }

    /// A piece of a short block may be empty.
    fn of_piece(&mut self, side: Side, piece: usize) -> [&[isize]; 2] {
        let Side { pieces_per_block: pieces, lines_per_panel: panel, .. } = side;
        self.of(piece / pieces).map(|lines| {
            let panels = share(lines.len().div_ceil(panel), piece % pieces, pieces);
            &lines[panels.start * panel..lines.len().min(panels.end * panel)]
        })
    }
}

/// One thread's packed blocks and tables of offsets.
pub(super) struct Workspace<'a> {
    packing: Packing<'a>,
    /// How many packed pieces of rows are kept, if any are.
    slab: Option<usize>,
    packed_rows: *mut u8,
    packed_columns: *mut u8,
    rows: Offsets<'a>,
    columns: Offsets<'a>,
    depth: Offsets<'a>,
    runs: &'a mut [Runs],
    _scratch: Scratch,
}

#[derive(Clone, Copy)]
struct Packing<'a> {
    plan: &'a Blocked,
    sides: [Side; 2],
    piece_bytes: [usize; 2],
    staging: Staging,
}

impl Packing<'_> {
    /// Packs a piece of A or of B. It needs what [`Packer::pack`](crate::products::packer::Packer::pack) does.
    #[inline]
    unsafe fn pack(&self, side: usize, source: &PackSource<'_>, to: *mut u8) {
        let pack =
            if side == A { self.plan.kernel.pack_rows } else { self.plan.kernel.pack_columns };
        // SAFETY: passed on to the caller.
        unsafe {
            self.plan.packers[side].pack(
                pack,
                self.sides[side].lines_per_panel,
                source,
                to,
                self.staging,
            )
        }
    }

    fn source<'s>(
        &self,
        firsts: Addresses<'_>,
        side: usize,
        lines: &'s [isize],
        depth: &'s [isize],
    ) -> PackSource<'s> {
        PackSource { first: firsts.input(side), lines, depth, sweep: self.plan.sweeps[side] }
    }

    /// Where a piece is over a block of the depth, if its side is shared.
    fn shared(
        &self,
        panels: SharedPanels<'_>,
        side: usize,
        [piece, block]: [usize; 2],
    ) -> Option<*mut u8> {
        let slot = || (block - panels.first_block) * self.sides[side].pieces() + piece;
        panels.is_shared[side]
            .then(|| panels.starts.all()[side].wrapping_add(slot() * self.piece_bytes[side]))
    }
}

impl<'a> Workspace<'a> {
    /// The sizes of a workspace's parts, given those of its packed rows and columns.
    pub(super) fn regions(plan: &Blocked, [rows, columns]: [usize; 2]) -> [usize; 8] {
        let table = |tiling: &Tiling| 2 * tiling.tile_volume() * size_of::<isize>();
        let runs = plan.columns.tile_volume() * size_of::<Runs>();
        [
            rows,
            columns,
            table(&plan.rows),
            table(&plan.columns),
            table(&plan.depth),
            runs,
            TILE_BYTES,
            TILE_BYTES,
        ]
    }

    pub(super) fn new(
        plan: &'a Blocked,
        &Division { sides, parts, is_shared, .. }: &Division,
    ) -> Result<Self> {
        let piece_bytes = sides.map(|side| plan.piece_bytes(side));
        // Packed rows are worth keeping only if a second piece of the columns will use them.
        let slab = (!is_shared[A] && sides[B].pieces() > parts[B]).then(|| {
            let pieces = sides[A].pieces().div_ceil(parts[A]);
            pieces.div_ceil(pieces.div_ceil((ROW_SLAB_BYTES / piece_bytes[A]).max(1)))
        });
        let (_scratch, [packed_rows, packed_columns, rows, columns, depth, runs, staging @ ..]) =
            Scratch::carve(Self::regions(
                plan,
                [slab.unwrap_or(1) * piece_bytes[A], piece_bytes[B]],
            ))?;
        let offsets = |tiling: &'a Tiling, region: *mut u8| {
            let steps = tiling.tile_volume();
            // SAFETY: the region is initialised, has this size, and lives as long as the workspace.
            let both = unsafe { from_raw_parts_mut(region.cast(), 2 * steps) };
            Offsets { tiling, tables: both.split_at_mut(steps).into(), current: None }
        };
        Ok(Self {
            packing: Packing { plan, sides, piece_bytes, staging },
            slab,
            packed_rows,
            packed_columns,
            rows: offsets(&plan.rows, rows),
            columns: offsets(&plan.columns, columns),
            depth: offsets(&plan.depth, depth),
            // SAFETY: as for the tables.
            runs: unsafe { from_raw_parts_mut(runs.cast(), plan.columns.tile_volume()) },
            _scratch,
        })
    }

    /// Packs a piece over a block of the depth into the shared panels.
    ///
    /// # Safety
    ///
    /// `firsts` must be bound to A, B and D. The panels must have room for the piece, which no other thread touches.
    pub(super) unsafe fn pack_shared(
        &mut self,
        firsts: Addresses<'_>,
        side: usize,
        at @ [piece, block]: [usize; 2],
        panels: SharedPanels<'_>,
    ) {
        let packing = self.packing;
        let lines = if side == A { &mut self.rows } else { &mut self.columns }
            .of_piece(packing.sides[side], piece)[side];
        let source = packing.source(firsts, side, lines, self.depth.of(block)[side]);
        record(|| 1 + lines.len() * source.depth.len());
        if let Some(to) = packing.shared(panels, side, at).filter(|_| !lines.is_empty()) {
            // SAFETY: passed on to the caller.
            unsafe { packing.pack(side, &source, to) };
        }
    }

    /// # Safety
    ///
    /// `firsts` must be bound to A, B and D, and the part of the output must be the caller's alone. The shared panels
    /// must be packed for the part's depth.
    pub(super) unsafe fn multiply(
        &mut self,
        firsts: Addresses<'_>,
        part: &Part,
        panels: SharedPanels<'_>,
        update: Update,
    ) -> Result<()> {
        let (packing, Blocked { kernel, reads_rows_in_place, .. }) =
            (self.packing, self.packing.plan);
        let slot_bytes = if self.slab.is_some() { packing.piece_bytes[A] } else { 0 };
        // A batch of small products would feel a check for each.
        let mut is_first = true;
        for slab in chunks(part.pieces[A].clone(), self.slab.unwrap_or(usize::MAX)) {
            for k in part.depth.clone() {
                let store = if k == part.depth.start { update.store } else { Store::Accumulate };
                let (update, [depth_in_a, depth_in_b]) =
                    (Update { store, ..update }, self.depth.of(k));
                let mut are_rows_packed = *reads_rows_in_place || panels.is_shared[A];
                for j in part.pieces[B].clone() {
                    let [columns, columns_in_b] = self.columns.of_piece(packing.sides[B], j);
                    if columns.is_empty() {
                        continue;
                    }
                    if !is_first {
                        Interrupt::check()?;
                    }
                    is_first = false;
                    kernel.mark_runs(columns, self.runs);
                    let packed_columns = packing.shared(panels, B, [j, k]).unwrap_or_else(|| {
                        // SAFETY: the offsets are those of B, and `new` made room for a piece.
                        unsafe {
                            packing.pack(
                                B,
                                &packing.source(firsts, B, columns_in_b, depth_in_b),
                                self.packed_columns,
                            )
                        };
                        self.packed_columns
                    });
                    for (slot, i) in slab.clone().enumerate() {
                        let [rows_in_a, rows] = self.rows.of_piece(packing.sides[A], i);
                        let a = packing.source(firsts, A, rows_in_a, depth_in_a);
                        let packed_rows = packing
                            .shared(panels, A, [i, k])
                            .unwrap_or(self.packed_rows.wrapping_add(slot * slot_bytes));
                        if !are_rows_packed && !rows.is_empty() {
                            // SAFETY: the offsets are those of A, and `new` made room for the slab.
                            unsafe { packing.pack(A, &a, packed_rows) };
                        }
                        let factors = match reads_rows_in_place {
                            true => BlockFactors::RowsInPlace(a, packed_columns),
                            false => BlockFactors::Packed(packed_rows, packed_columns),
                        };
                        let (depth, output) = (depth_in_a.len(), firsts.output());
                        record(|| {
                            (rows.len() * columns.len() * depth).div_ceil(MULTIPLY_ADDS_PER_VISIT)
                        });
                        // SAFETY: both blocks are as described, and the kernel was found for this processor.
                        unsafe {
                            (kernel.multiply)(&Block {
                                factors,
                                runs: self.runs,
                                depth,
                                output,
                                rows,
                                columns,
                                update,
                            })
                        };
                    }
                    are_rows_packed = true;
                }
            }
        }
        Ok(())
    }
}
