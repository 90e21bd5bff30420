//! The register-tiled microkernel, for any vector type.
//!
//! Six broadcast reals of A times two vectors of B fill twelve accumulators. Complex numbers use
//! the same loop: three rows of A supply six reals, so each row has one pair of accumulators for
//! its real part and one for its imaginary part, and the two are combined once at the end.

use super::kernel::{Block, Store};
use super::pack::is_run;

/// The reals of A, and the vectors of B, in one step of a panel.
pub(super) const REALS: usize = 6;
pub(super) const VECTORS: usize = 2;

/// A vector register. The methods need a processor that has it, and valid, possibly unaligned,
/// pointers.
pub(super) trait Vector: Copy {
    type Real: Copy + std::ops::AddAssign;

    unsafe fn zero() -> Self;
    unsafe fn splat(from: *const Self::Real) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    /// `self · factor + addend`, rounded once.
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `self + i · other`, where both hold complex numbers.
    unsafe fn add_times_i(self, other: Self) -> Self;
    /// Hints that `address`, which need not be valid, is about to be used.
    unsafe fn prefetch(address: *const u8);
}

type Tile<V> = [[V; VECTORS]; REALS];

/// Multiplies a block of elements that have `PARTS` reals each. See [`Kernel::multiply`].
///
/// [`Kernel::multiply`]: super::kernel::Kernel::multiply
#[inline(always)]
pub(super) unsafe fn multiply<V: Vector, const PARTS: usize>(block: &Block<'_>) {
    let size = PARTS * size_of::<V::Real>();
    let lanes = size_of::<V>() / size;
    let mut a = block.packed_rows.cast::<V::Real>();
    // The panel of A stays in the first-level cache while B streams past it, and the output is
    // written along its rows.
    for rows in block.rows.chunks(REALS / PARTS) {
        let mut b = block.packed_columns.cast::<V>();
        for columns in block.columns.chunks(VECTORS * lanes) {
            // SAFETY: `a` and `b` are whole panels, and the rows and columns are the block's.
            unsafe {
                for &row in rows {
                    V::prefetch(block.output.offset(row + columns[0]));
                    V::prefetch(block.output.offset(row + columns[columns.len() - 1]));
                }
                let tile = combine_parts::<V, PARTS>(accumulate::<V>(a, b, block.depth));
                let is_whole = rows.len() == REALS / PARTS
                    && columns.len() == VECTORS * lanes
                    && columns.chunks_exact(lanes).all(|vector| is_run(vector, size));
                if is_whole {
                    for i in 0..REALS / PARTS {
                        for j in 0..VECTORS {
                            store(
                                block.output.offset(rows[i] + columns[j * lanes]),
                                tile[i][j],
                                block.store,
                            );
                        }
                    }
                } else {
                    // A copy, so that the accumulators themselves need no address.
                    let spilled = std::hint::black_box(tile);
                    store_ragged::<V, PARTS>(block, rows, columns, &spilled);
                }
                b = b.add(block.depth * VECTORS);
            }
        }
        a = a.wrapping_add(block.depth * REALS);
    }
}

#[inline(always)]
unsafe fn accumulate<V: Vector>(mut a: *const V::Real, mut b: *const V, depth: usize) -> Tile<V> {
    const UNROLL: usize = 4;
    // SAFETY: the panels have `depth` steps, and that of B is aligned for `V`.
    unsafe {
        let mut tile = [[V::zero(); VECTORS]; REALS];
        for _ in 0..depth / UNROLL {
            for k in 0..UNROLL {
                step(&mut tile, a.add(k * REALS), b.add(k * VECTORS));
            }
            (a, b) = (a.add(UNROLL * REALS), b.add(UNROLL * VECTORS));
        }
        for k in 0..depth % UNROLL {
            step(&mut tile, a.add(k * REALS), b.add(k * VECTORS));
        }
        tile
    }
}

#[inline(always)]
unsafe fn step<V: Vector>(tile: &mut Tile<V>, a: *const V::Real, b: *const V) {
    // SAFETY: `a` and `b` are one step of their panels.
    unsafe {
        let b = b.cast::<[V; VECTORS]>().read();
        for (i, row) in tile.iter_mut().enumerate() {
            let a = V::splat(a.add(i));
            for (sum, b) in row.iter_mut().zip(b) {
                *sum = a.mul_add(b, *sum);
            }
        }
    }
}

/// Leaves the finished rows at the start of the tile.
#[inline(always)]
unsafe fn combine_parts<V: Vector, const PARTS: usize>(sums: Tile<V>) -> Tile<V> {
    let mut tile = sums;
    if PARTS == 2 {
        for (row, [re, im]) in tile.iter_mut().zip(sums.as_chunks::<2>().0) {
            for j in 0..VECTORS {
                // SAFETY: the caller has the instructions.
                row[j] = unsafe { re[j].add_times_i(im[j]) };
            }
        }
    }
    tile
}

#[inline(always)]
unsafe fn store<V: Vector>(to: *mut u8, value: V, store: Store) {
    let to = to.cast::<V>();
    // SAFETY: the caller gives a vector's worth of consecutive output elements.
    unsafe {
        to.write_unaligned(if store == Store::Accumulate {
            to.read_unaligned().add(value)
        } else {
            value
        });
    }
}

/// Stores a tile at the edge of the block, or one whose columns are scattered.
#[inline(always)]
unsafe fn store_ragged<V: Vector, const PARTS: usize>(
    block: &Block<'_>,
    rows: &[isize],
    columns: &[isize],
    tile: &Tile<V>,
) {
    let size = PARTS * size_of::<V::Real>();
    let lanes = size_of::<V>() / size;
    for (j, columns) in columns.chunks(lanes).enumerate() {
        let is_vector = columns.len() == lanes && is_run(columns, size);
        for (&row, sums) in rows.iter().zip(tile) {
            // SAFETY: the rows and columns are the block's, and a vector has `lanes` elements.
            unsafe {
                if is_vector {
                    store(block.output.offset(row + columns[0]), sums[j], block.store);
                    continue;
                }
                let elements = std::ptr::from_ref(&sums[j]).cast::<[V::Real; PARTS]>();
                for (lane, &column) in columns.iter().enumerate() {
                    let (to, mut sum) = (
                        block.output.offset(row + column).cast::<[V::Real; PARTS]>(),
                        elements.add(lane).read(),
                    );
                    if block.store == Store::Accumulate {
                        sum.iter_mut().zip(to.read()).for_each(|(part, earlier)| *part += earlier);
                    }
                    to.write(sum);
                }
            }
        }
    }
}
