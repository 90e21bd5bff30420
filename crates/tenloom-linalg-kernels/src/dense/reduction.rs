//! Reducing a matrix to a real band by reflections.
//!
//! A step's update of the matrix is put off until the next step multiplies by it, so that each step makes one pass over
//! memory (Howell and others, 2008). The matrix is kept in tiles, in the order of that pass.

mod bidiagonal;
mod tridiagonal;

use std::ops::{Deref, DerefMut};

use faer::{MatRef, Par};
use tenloom_ops::linalg::Defect;

use super::band::Band;
use super::{Field, Result};
pub(super) use bidiagonal::Bidiagonalised;
pub(super) use tridiagonal::Tridiagonalised;

/// The rows and the columns of a tile.
const SIDE: usize = 4;

/// A column of a tile, or a piece of a vector.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Quad<T>([T; SIDE]);

type Tile<T> = [Quad<T>; SIDE];

/// The tiles of some columns, from a row of tiles on, with zeros beyond the matrix.
fn panel<T: Field>(
    a: MatRef<'_, T>,
    first: usize,
    number: usize,
    element: impl Fn(usize, usize) -> T,
) -> Result<Vec<Tile<T>>> {
    let (rows, mut tiles) = (first..a.nrows().div_ceil(SIDE), Vec::new());
    tiles.try_reserve_exact(rows.len()).map_err(|_| Defect::OutOfMemory)?;
    let padded = |i, j| if i < a.nrows() && j < a.ncols() { element(i, j) } else { 0.0.into() };
    let quad = |row: usize, j: usize| {
        Quad(std::array::from_fn(|i| padded(SIDE * row + i, SIDE * number + j)))
    };
    tiles.extend(rows.map(|row| std::array::from_fn(|j| quad(row, j))));
    Ok(tiles)
}

/// A vector with zeros up to a whole number of quads.
#[derive(Clone)]
struct Vector<T>(Vec<T>);

impl<T: Field> Vector<T> {
    fn zeros(len: usize) -> Self {
        Self(vec![0.0.into(); len.next_multiple_of(SIDE)])
    }

    #[inline(always)]
    fn quads(&self) -> &[[T; SIDE]] {
        self.0.as_chunks().0
    }

    #[inline(always)]
    fn quads_mut(&mut self) -> &mut [[T; SIDE]] {
        self.0.as_chunks_mut().0
    }

    /// Becomes the sum of some others from a position on, and zero before it.
    #[inline(always)]
    fn set_to_sum(&mut self, terms: &[Self], first: usize) {
        self.fill(0.0.into());
        for term in terms {
            self[first..].iter_mut().zip(&term[first..]).for_each(|(sum, &x)| *sum += x);
        }
    }
}

impl<T> Deref for Vector<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for Vector<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

/// `Σ conj(x) · y`, for two of one length.
#[inline(always)]
fn dot<T: Field>(x: &Vector<T>, y: &Vector<T>) -> T {
    let add = |sums: [T; SIDE], (x, y): (&[T; SIDE], &[T; SIDE])| {
        std::array::from_fn(|i| sums[i] + x[i].conjugate() * y[i])
    };
    let [a, b, c, d] = x.quads().iter().zip(y.quads()).fold([0.0.into(); SIDE], add);
    (a + c) + (b + d)
}

/// The most parts that a pass is cut into, and the fewest bytes for each.
const MOST_PARTS: usize = 8;
const LEAST_BYTES: usize = 96 << 10;

/// Into how many parts a pass over so many tiles is cut. Each further part has another vector to add up, so they
/// double only as the bytes grow eightfold.
fn part_count<T>(tiles: usize, threads: Par) -> usize {
    match tiles * size_of::<Tile<T>>() / (2 * LEAST_BYTES) {
        _ if threads == Par::Seq => 1,
        0 => 1,
        pairs => MOST_PARTS.min(2 << (pairs.ilog2() / 3)),
    }
}
