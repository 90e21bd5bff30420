//! Moving a tile's strided elements to or from a contiguous buffer.

use smallvec::SmallVec;

use super::grid::{Axis, Grid};
use crate::simd::Transposer;
use crate::simd::isa::{run_inlined, widest};
use crate::simd::loops::{Run, Tiles};
use crate::strides::{by_size, copy_run, offset_table};

/// Runs shorter than this cost more to start than to copy.
const SHORTEST_RUN: usize = 8;

/// How one operand's elements of a tile are found.
#[derive(Clone, Debug)]
pub(super) struct Mover {
    size: usize,
    /// For each axis of the buffer: its number in the tile, and the operand's stride.
    axes: SmallVec<[(usize, isize); 2]>,
    method: Method,
}

#[derive(Clone, Debug)]
enum Method {
    /// One run after another, along this entry of `axes`.
    Runs(usize),
    /// The offset of each element, where all axes are short.
    Table(Vec<isize>),
    /// Two axes, of which the operand is contiguous along the second.
    Transpose,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Towards {
    Buffer,
    Operand,
}

impl Mover {
    /// The buffer has only the tile's axes that are `wanted`.
    pub(super) fn new(grid: &Grid, operand: usize, wanted: impl Fn(&Axis) -> bool) -> Self {
        let (size, all) = (grid.sizes[operand], grid.tile_axes());
        let numbered = all.iter().enumerate().filter(|(_, axis)| wanted(axis));
        let axes: SmallVec<[_; 2]> =
            numbered.map(|(number, axis)| (number, axis.strides[operand])).collect();
        let side = |entry: usize| all[axes[entry].0].side;
        let long = (0..axes.len()).filter(|&entry| side(entry) >= SHORTEST_RUN);
        let nearest = long.min_by_key(|&entry| {
            if entry == 0 || axes[entry].1 != 0 { axes[entry].1.unsigned_abs() } else { usize::MAX }
        });
        let method = match nearest {
            _ if axes.len() == 2 && matches!(size, 4 | 8) && grid.is_transposed(operand) => {
                Method::Transpose
            }
            None if axes.len() > 1 && grid.has_prefixes() => {
                let loops = (0..axes.len()).map(|entry| (side(entry), axes[entry].1));
                Method::Table(offset_table(loops))
            }
            _ => Method::Runs(nearest.unwrap_or(0)),
        };
        Self { size, axes, method }
    }

    /// # Safety
    ///
    /// `first` must be the operand's first element in a tile with these `sides`, and the buffer must have room.
    pub(super) unsafe fn run(
        &self,
        towards: Towards,
        first: *mut u8,
        tile: *mut u8,
        sides: &[usize],
    ) {
        let len = || self.axes.iter().map(|&(axis, _)| sides[axis]).product::<usize>();
        // SAFETY: only the tile's elements and the buffer's are touched.
        unsafe {
            match &self.method {
                Method::Transpose => {
                    let (stored, cells) =
                        ((first, self.axes[0].1), (tile, (sides[0] * self.size) as isize));
                    match towards {
                        Towards::Buffer => {
                            transpose(self.size, stored, cells, [sides[0], sides[1]])
                        }
                        Towards::Operand => {
                            transpose(self.size, cells, stored, [sides[1], sides[0]])
                        }
                    }
                }
                Method::Table(table) => by_size!(self.size, Bytes => {
                    let pairs = table[..len()].iter().enumerate();
                    let pairs = pairs.map(|(i, &at)| (first.offset(at).cast::<Bytes>(), tile.cast::<Bytes>().add(i)));
                    match towards {
                        Towards::Buffer => pairs.for_each(|(stored, cell)| cell.write(stored.read())),
                        Towards::Operand => pairs.for_each(|(stored, cell)| stored.write(cell.read())),
                    }
                }, _ => unreachable!("a formula has built-in dtypes")),
                Method::Runs(_) if self.axes.is_empty() => {
                    self.run_of(towards, (first, 0), (tile, 0), 1)
                }
                &Method::Runs(inner) => {
                    let steps = |entry: usize| {
                        let faster = self.axes[..entry].iter();
                        faster.fold(self.size, |step, &(axis, _)| step * sides[axis]) as isize
                    };
                    let (axis, stride) = self.axes[inner];
                    let (step, count) = (steps(inner), sides[axis]);
                    let mut outer = SmallVec::<[_; 4]>::new();
                    let others = self.axes.iter().enumerate().filter(|&(entry, _)| entry != inner);
                    for (entry, &(axis, stride)) in others {
                        outer.push((sides[axis], stride, steps(entry)));
                    }
                    for_each_start(&outer, first, tile, &|first, tile| {
                        self.run_of(towards, (first, stride), (tile, step), count)
                    });
                }
            }
        }
    }

    #[inline]
    unsafe fn run_of(
        &self,
        towards: Towards,
        stored: (*mut u8, isize),
        cells: (*mut u8, isize),
        count: usize,
    ) {
        // SAFETY: passed on to the caller.
        unsafe {
            match towards {
                Towards::Buffer if stored.1 == 0 && cells.1 == self.size as isize => {
                    splat(self.size)([stored.0; 3], cells.0, count)
                }
                Towards::Buffer => copy_run(self.size, (stored.0, stored.1), cells, count),
                Towards::Operand => copy_run(self.size, (cells.0, cells.1), stored, count),
            }
        }
    }
}

/// Each loop is a count, and a stride for each address.
fn for_each_start(
    loops: &[(usize, isize, isize)],
    a: *mut u8,
    b: *mut u8,
    visit: &impl Fn(*mut u8, *mut u8),
) {
    let Some((&(count, a_stride, b_stride), inner)) = loops.split_last() else {
        return visit(a, b);
    };
    for i in 0..count as isize {
        let (a, b) = (a.wrapping_offset(i * a_stride), b.wrapping_offset(i * b_stride));
        if inner.is_empty() { visit(a, b) } else { for_each_start(inner, a, b, visit) }
    }
}

/// The loop that fills a tile with its input's one element.
pub(super) fn splat(size: usize) -> Run {
    unsafe fn fill<T: Copy>([value, ..]: Tiles, tile: *mut u8, len: usize) {
        // SAFETY: by the contract of `Run`.
        run_inlined!(widest, move || unsafe {
            let value = value.cast::<T>().read_unaligned();
            (0..len).for_each(|i| tile.cast::<T>().add(i).write_unaligned(value));
        });
    }
    match size {
        1 => fill::<u8>,
        2 => fill::<u16>,
        4 => fill::<u32>,
        8 => fill::<u64>,
        _ => fill::<[u64; 2]>,
    }
}

/// Element `j` of row `i` of `from` becomes element `i` of row `j` of `to`. Each matrix is an address and the stride of
/// its rows, and `from` has the given shape. Elements have 4 or 8 bytes.
///
/// # Safety
///
/// The elements of both must be valid, and apart.
unsafe fn transpose(size: usize, from: (*mut u8, isize), to: (*mut u8, isize), shape: [usize; 2]) {
    #[inline(always)]
    unsafe fn in_squares<X: Transposer, T: Copy>(
        from: (*mut u8, isize),
        to: (*mut u8, isize),
        [rows, columns]: [usize; 2],
    ) {
        let at = |(first, stride): (*mut u8, isize), row: usize, column: usize| {
            first.wrapping_offset(row as isize * stride).wrapping_add(column * size_of::<T>())
        };
        let side = X::side(size_of::<T>());
        let [whole_rows, whole_columns] = [rows, columns].map(|count| count / side * side);
        // SAFETY: passed on to the caller.
        unsafe {
            for i in (0..whole_rows).step_by(side) {
                for j in (0..whole_columns).step_by(side) {
                    X::transpose::<T>(|k| at(from, i + k, j), |k| at(to, j + k, i));
                }
            }
            for i in 0..rows {
                for j in if i < whole_rows { whole_columns } else { 0 }..columns {
                    at(to, j, i)
                        .cast::<T>()
                        .write_unaligned(at(from, i, j).cast::<T>().read_unaligned());
                }
            }
        }
    }
    macro_rules! with {
        ($X:ty) => {
            if size == 4 {
                in_squares::<$X, u32>(from, to, shape)
            } else {
                in_squares::<$X, u64>(from, to, shape)
            }
        };
    }
    // SAFETY: passed on to the caller, and the processor has the instructions.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if crate::simd::isa::has_avx2() {
            return run_inlined!(crate::simd::isa::vectorized, move || with!(crate::simd::Avx2));
        }
        with!(crate::simd::Baseline)
    }
}
