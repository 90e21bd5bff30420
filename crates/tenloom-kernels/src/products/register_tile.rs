//! The register-tiled microkernel, for any vector type.
//!
//! Each step broadcasts some reals of A against some vectors of B, with one accumulator per pair.
//! Complex numbers use the same loop: a row of A supplies two reals, so it has accumulators for its
//! real part and for its imaginary part, and the two are combined once at the end.

use std::marker::PhantomData;

use super::kernel::{Block, BlockFactors, Runs, Store};
use super::pack::PackSource;
use crate::simd::{Vector, prefetch, prefetch_far};

/// For elements of `PARTS` reals, and a whole tile of `REALS` by `VECTORS`, which is at most 3.
pub(super) struct Microkernel<V, const PARTS: usize, const REALS: usize, const VECTORS: usize>(
    PhantomData<V>,
);

/// The height of the tile for a few last rows.
const SHORT: usize = 4;
/// The steps in one turn of a whole tile's loop.
const UNROLLED: usize = 4;

/// A compiled copy of [`Ragged::store`], which all tile shapes share.
type StoreRagged<V> = unsafe fn(&Ragged<'_, V>);

/// The part of a block that one tile covers.
struct OutputTile<'a> {
    output: *mut u8,
    rows: &'a [isize],
    columns: &'a [isize],
    runs: &'a [Runs],
    store: Store,
    scale: Option<*const u8>,
}

impl<V: Vector, const PARTS: usize, const REALS: usize, const VECTORS: usize>
    Microkernel<V, PARTS, REALS, VECTORS>
{
    const SIZE: usize = PARTS * size_of::<V::Real>();
    const LANES: usize = size_of::<V>() / Self::SIZE;

    /// See [`Kernel::multiply`](super::kernel::Kernel::multiply).
    #[inline(always)]
    pub(super) unsafe fn multiply(block: &Block<'_>, ragged: StoreRagged<V>) {
        let (height, width, depth) = (REALS / PARTS, VECTORS * Self::LANES, block.depth);
        // A's rows stay in the first-level cache while B streams past them, and the output is written
        // along its rows.
        for (i, rows) in block.rows.chunks(height).enumerate() {
            let panels = block.columns.chunks(width).zip(block.runs.chunks(VECTORS));
            for (j, (columns, runs)) in panels.enumerate() {
                let (store, scale) = (block.update.store, block.update.scale_address());
                let target = OutputTile { output: block.output, rows, columns, runs, store, scale };
                // SAFETY: the panels, lines and steps are the block's.
                unsafe {
                    match &block.factors {
                        &BlockFactors::Packed(a, b) => {
                            let panel = a.cast::<[V::Real; REALS]>().add(i * depth);
                            let ahead =
                                panel.add(depth).cast::<V::Real>().wrapping_add(j % REALS * depth);
                            let a = PackedRows { panel, ahead };
                            let b = PackedColumns(b.cast::<[V; VECTORS]>().add(j * depth));
                            Self::any_width::<REALS>(&a, &b, depth, &target, ragged);
                        }
                        BlockFactors::RowsInPlace(a, b) => {
                            let a = RowsInPlace::<PARTS, REALS>::new(a, i * height);
                            let b = PackedColumns(b.cast::<[V; VECTORS]>().add(j * depth));
                            Self::any_width::<REALS>(&a, &b, depth, &target, ragged);
                        }
                        BlockFactors::InPlace(a, b) => {
                            let b = ColumnsInPlace::<V> {
                                first: b.first.wrapping_offset(b.lines[j * width]),
                                depth: b.depth.as_ptr(),
                                last: V::mask(0..((columns.len() - 1) % Self::LANES + 1) * PARTS),
                            };
                            if rows.len() * PARTS > SHORT {
                                let a = RowsInPlace::<PARTS, REALS>::new(a, i * height);
                                Self::any_width::<REALS>(&a, &b, depth, &target, ragged);
                            } else {
                                let a = RowsInPlace::<PARTS, SHORT>::new(a, i * height);
                                Self::any_width::<SHORT>(&a, &b, depth, &target, ragged);
                            }
                        }
                    }
                }
            }
        }
    }

    /// A last panel uses only the vectors that it needs.
    #[inline(always)]
    unsafe fn any_width<const R: usize>(
        a: &impl Rows<V::Real>,
        b: &impl Columns<V>,
        depth: usize,
        target: &OutputTile<'_>,
        ragged: StoreRagged<V>,
    ) {
        // SAFETY: passed on to the caller.
        unsafe {
            match target.columns.len().div_ceil(Self::LANES) {
                1 => Self::tile::<R, 1>(a, b, depth, target, ragged),
                2 if VECTORS > 2 => Self::tile::<R, 2>(a, b, depth, target, ragged),
                _ => Self::tile::<R, VECTORS>(a, b, depth, target, ragged),
            }
        }
    }

    #[inline(always)]
    unsafe fn step<const R: usize, const N: usize>(
        a: &impl Rows<V::Real>,
        b: &impl Columns<V>,
        k: usize,
        sums: &mut [[V; N]; R],
    ) {
        // SAFETY: the caller gives a step that the factors have.
        unsafe {
            let vectors = b.load::<N>(k);
            for (i, row) in sums.iter_mut().enumerate() {
                let real = V::splat(a.address(i, k));
                for j in 0..N {
                    row[j] = real.mul_add(vectors[j], row[j]).pinned();
                }
            }
        }
    }

    /// The target has at most `R / PARTS` rows, and exactly `N` vectors of columns.
    #[inline(always)]
    unsafe fn tile<const R: usize, const N: usize>(
        a: &impl Rows<V::Real>,
        b: &impl Columns<V>,
        depth: usize,
        target: &OutputTile<'_>,
        ragged: StoreRagged<V>,
    ) {
        let OutputTile { output, rows, columns, runs, store, scale } = *target;
        // SAFETY: the factors have `depth` steps, and the rows and columns are the block's.
        unsafe {
            let starts: [isize; N] =
                std::array::from_fn(|j| *columns.get_unchecked(j * Self::LANES));
            let mut sums = [[V::zero(); N]; R];
            // Fetching the output a row at a time between steps leaves the loads of A and B room.
            let (mut k, stages) = (0, if a.are_packed() { rows.len() } else { 1 });
            for (stage, &row) in rows[..stages].iter().enumerate() {
                let fetched = starts.into_iter().chain(columns.last().copied());
                for start in fetched.filter(|_| a.are_packed()) {
                    prefetch(output.offset(row + start));
                }
                let stage_depth = depth / REALS / UNROLLED * UNROLLED;
                let end = if stage + 1 == stages { depth } else { k + stage_depth };
                // Where two threads share a core, each instruction beside the multiply-adds takes their time.
                while a.are_packed() && N == VECTORS && k + UNROLLED <= end {
                    a.prefetch(k);
                    Self::step(a, b, k, &mut sums);
                    Self::step(a, b, k + 1, &mut sums);
                    Self::step(a, b, k + 2, &mut sums);
                    Self::step(a, b, k + 3, &mut sums);
                    k += UNROLLED;
                }
                while k < end {
                    Self::step(a, b, k, &mut sums);
                    k += 1;
                }
            }
            if PARTS == 2 {
                for i in 0..R / 2 {
                    let (mut row, imaginary) = (sums[2 * i], sums[2 * i + 1]);
                    let pairs = row.iter_mut().zip(imaginary);
                    pairs.for_each(|(sum, other)| *sum = sum.add_times_i(other));
                    sums[i] = row;
                }
            }

            let is_one_run = |ends: &Runs| *ends == 1 << (Self::LANES - 1);
            if scale.is_some()
                || rows.len() != R / PARTS
                || !runs.get_unchecked(..N).iter().all(is_one_run)
            {
                // A copy, so that the accumulators themselves need no address.
                let spilled = sums;
                return ragged(&Ragged { target, sums: spilled.as_flattened(), vectors: N });
            }
            for i in 0..R / PARTS {
                for j in 0..N {
                    store_whole(output.offset(rows[i] + starts[j]), sums[i][j], store);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn store_whole<V: Vector>(to: *mut u8, value: V, store: Store) {
    let to = to.cast::<V>();
    // SAFETY: the caller gives a vector's worth of consecutive output elements.
    unsafe {
        let accumulates = store == Store::Accumulate;
        to.write_unaligned(if accumulates { to.read_unaligned().add(value) } else { value })
    }
}

/// A finished tile that has a factor, lacks rows, or whose columns are not whole vectors in the output.
pub(super) struct Ragged<'a, V> {
    target: &'a OutputTile<'a>,
    /// Row by row.
    sums: &'a [V],
    vectors: usize,
}

impl<V: Vector> Ragged<'_, V> {
    /// Stores each run of columns under a mask.
    #[inline(always)]
    pub(super) unsafe fn store<const PARTS: usize>(&self) {
        let OutputTile { output, rows, columns, runs, store, scale } = *self.target;
        let size = PARTS * size_of::<V::Real>();
        let lanes = size_of::<V>() / size;
        for (j, (columns, &ends)) in columns.chunks(lanes).zip(runs).enumerate() {
            let mut start = 0;
            while start < columns.len() {
                let end = start + (ends >> start).trailing_zeros() as usize + 1;
                // Where lane 0 would be, if the run reached back to it.
                let origin = output.wrapping_offset(columns[start]).wrapping_sub(start * size);
                // SAFETY: only the run's lanes are touched, and `sums` has a row for each of `rows`.
                unsafe {
                    let mask = V::mask(start * PARTS..end * PARTS);
                    for (i, &row) in rows.iter().enumerate() {
                        let to = origin.wrapping_offset(row);
                        let mut sum = *self.sums.get_unchecked(i * self.vectors + j);
                        if let Some(scale) = scale {
                            let [re, im] =
                                [0, PARTS - 1].map(|part| scale.cast::<V::Real>().add(part));
                            let by_real = sum.mul_add(V::splat(re), V::zero());
                            sum = if PARTS == 2 {
                                by_real.add_times_i(sum.mul_add(V::splat(im), V::zero()))
                            } else {
                                by_real
                            };
                        }
                        match store {
                            _ if end - start == lanes => store_whole(to, sum, store),
                            Store::Overwrite => sum.store_masked(to, mask),
                            Store::Accumulate => {
                                V::load_masked(to, mask).add(sum).store_masked(to, mask)
                            }
                        }
                    }
                }
                start = end;
            }
        }
    }
}

/// The rows of A in one tile.
trait Rows<Real> {
    /// The address of real number `i` of step `k`, which must both exist.
    unsafe fn address(&self, i: usize, k: usize) -> *const Real;
    /// If they are not, the product is small, and prefetching would cost more than it saves.
    #[inline(always)]
    fn are_packed(&self) -> bool {
        false
    }

    /// A tile may fetch a part of the rows that come after its own.
    #[inline(always)]
    fn prefetch(&self, _k: usize) {}
}

struct PackedRows<Real, const REALS: usize> {
    panel: *const [Real; REALS],
    ahead: *const Real,
}

impl<Real, const REALS: usize> Rows<Real> for PackedRows<Real, REALS> {
    #[inline(always)]
    unsafe fn address(&self, i: usize, k: usize) -> *const Real {
        // SAFETY: the panel has this step.
        unsafe { self.panel.add(k).cast::<Real>().add(i) }
    }

    #[inline(always)]
    fn are_packed(&self) -> bool {
        true
    }

    #[inline(always)]
    fn prefetch(&self, k: usize) {
        prefetch_far(self.ahead.wrapping_add(k).cast());
    }
}

struct RowsInPlace<const PARTS: usize, const REALS: usize> {
    /// Only the first `REALS / PARTS` count.
    rows: [*const u8; REALS],
    depth: *const isize,
}

impl<const PARTS: usize, const REALS: usize> RowsInPlace<PARTS, REALS> {
    /// Rows past the block's end repeat its last one.
    #[inline(always)]
    fn new(a: &PackSource<'_>, first_row: usize) -> Self {
        let lines = &a.lines[first_row..];
        let row = |i: usize| {
            a.first.wrapping_offset(lines[i.min(REALS / PARTS - 1).min(lines.len() - 1)])
        };

        Self { rows: std::array::from_fn(row), depth: a.depth.as_ptr() }
    }
}

impl<Real, const PARTS: usize, const REALS: usize> Rows<Real> for RowsInPlace<PARTS, REALS> {
    #[inline(always)]
    unsafe fn address(&self, i: usize, k: usize) -> *const Real {
        // SAFETY: the table has this step.
        let step = unsafe { self.depth.add(k).read() };
        self.rows[i / PARTS].wrapping_offset(step).cast::<Real>().wrapping_add(i % PARTS)
    }
}

/// The columns of B in one tile.
trait Columns<V> {
    /// The `N` vectors of step `k`, which must exist.
    unsafe fn load<const N: usize>(&self, k: usize) -> [V; N];
}

struct PackedColumns<V, const VECTORS: usize>(*const [V; VECTORS]);

impl<V: Vector, const VECTORS: usize> Columns<V> for PackedColumns<V, VECTORS> {
    #[inline(always)]
    unsafe fn load<const N: usize>(&self, k: usize) -> [V; N] {
        // The hardware alone fetches too little ahead from the second-level cache.
        const STEPS_AHEAD: usize = 8;
        for line in (0..size_of::<[V; N]>()).step_by(64) {
            prefetch(self.0.wrapping_add(k + STEPS_AHEAD).cast::<u8>().wrapping_add(line));
        }
        // SAFETY: the panel has this step, and is aligned.
        unsafe { self.0.add(k).cast::<[V; N]>().read() }
    }
}

struct ColumnsInPlace<V: Vector> {
    first: *const u8,
    depth: *const isize,
    /// The lanes of the last vector that exist.
    last: V::Mask,
}

impl<V: Vector> Columns<V> for ColumnsInPlace<V> {
    #[inline(always)]
    unsafe fn load<const N: usize>(&self, k: usize) -> [V; N] {
        // SAFETY: the table has this step, and the step has the lanes that are read.
        unsafe {
            let from = self.first.wrapping_offset(self.depth.add(k).read()).cast::<V>();
            let mut vectors = [V::load_masked(from.add(N - 1).cast(), self.last); N];
            for (j, vector) in vectors[..N - 1].iter_mut().enumerate() {
                *vector = from.add(j).read_unaligned();
            }
            vectors
        }
    }
}
