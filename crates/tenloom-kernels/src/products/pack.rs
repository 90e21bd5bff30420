//! Packing panels straight from strided memory, through tables of offsets.
//!
//! This is the block-scatter method of Matthews (arXiv:1607.00291).

use crate::simd::Transposer;

/// One block of an input.
#[derive(Clone, Copy)]
pub(super) struct PackSource<'a> {
    /// The element on line `i` at depth `k` is at `first + lines[i] + depth[k]`, in bytes.
    pub first: *const u8,
    pub lines: &'a [isize],
    pub depth: &'a [isize],
    /// How much of the depth to pack across all panels before going on.
    pub sweep: usize,
}

/// Packs a block. The source's elements must be readable, and the destination must have room for
/// whole panels.
pub(super) type Pack = unsafe fn(&PackSource<'_>, *mut u8);

/// Whether the offsets are those of consecutive elements of `size` bytes.
#[inline(always)]
pub(super) fn is_run(offsets: &[isize], size: usize) -> bool {
    let expected = |i: usize| offsets[0].wrapping_add((i * size) as isize);
    offsets.iter().enumerate().fold(true, |all, (i, &offset)| all & (offset == expected(i)))
}

/// A [`Pack`] for panels of `WIDTH` lines of `T`.
#[inline(always)]
pub(super) unsafe fn pack<T: Copy, X: Transposer, const WIDTH: usize>(
    source: &PackSource<'_>,
    packed: *mut u8,
) {
    let (packed, side) = (packed.cast::<[T; WIDTH]>(), X::side(size_of::<T>()));
    for (sweep, depth) in source.depth.chunks(source.sweep).enumerate() {
        for (panel, lines) in source.lines.chunks(WIDTH).enumerate() {
            let to = packed.wrapping_add(panel * source.depth.len() + sweep * source.sweep);
            let padded = |_| std::array::from_fn(|i| lines[i.min(lines.len() - 1)]);
            let lines: [isize; WIDTH] = lines.try_into().unwrap_or_else(padded);
            let part = Part { first: source.first, depth, to };
            // SAFETY: the caller vouches for the source's elements and for the panels' room.
            unsafe {
                if is_run(&lines, size_of::<T>()) {
                    part.copy(0, &lines);
                    continue;
                }
                for (group, lines) in lines.chunks_exact(side).enumerate() {
                    if is_run(lines, size_of::<T>()) {
                        part.copy(group * side, lines);
                    } else {
                        part.transpose::<X>(group * side, lines);
                    }
                }
                if !WIDTH.is_multiple_of(side) {
                    part.gather(WIDTH - WIDTH % side, &lines[WIDTH - WIDTH % side..]);
                }
            }
        }
    }
}

/// Some steps of one panel. Each method fills them for the `lines` that start at number `line`, and
/// needs what a [`Pack`] does. The number of lines is a constant once it is inlined.
struct Part<'a, T, const WIDTH: usize> {
    first: *const u8,
    depth: &'a [isize],
    to: *mut [T; WIDTH],
}

impl<T: Copy, const WIDTH: usize> Part<'_, T, WIDTH> {
    #[inline(always)]
    fn slot(&self, line: usize, k: usize) -> *mut T {
        self.to.wrapping_add(k).cast::<T>().wrapping_add(line)
    }

    /// The lines must be a run.
    #[inline(always)]
    unsafe fn copy(&self, line: usize, lines: &[isize]) {
        let start = self.first.wrapping_offset(lines[0]);
        for (k, &step) in self.depth.iter().enumerate() {
            let from = start.wrapping_offset(step).cast();
            // SAFETY: see `Part`.
            unsafe { self.slot(line, k).copy_from_nonoverlapping(from, lines.len()) };
        }
    }

    /// There must be one square's side of lines. Where the depth is no run, this gathers.
    #[inline(always)]
    unsafe fn transpose<X: Transposer>(&self, line: usize, lines: &[isize]) {
        let (squares, side) = (self.depth.chunks_exact(lines.len()), lines.len());
        let rest = |k: usize, depth| Part { depth, to: self.to.wrapping_add(k), ..*self };
        // SAFETY: see `Part`.
        unsafe {
            rest(self.depth.len() / side * side, squares.remainder()).gather(line, lines);
            for (square, depth) in squares.enumerate() {
                if is_run(depth, size_of::<T>()) {
                    let from = |i: usize| self.first.wrapping_offset(lines[i] + depth[0]);
                    X::transpose::<T>(from, |k| self.slot(line, square * side + k).cast());
                } else {
                    rest(square * side, depth).gather(line, lines);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn gather(&self, line: usize, lines: &[isize]) {
        for (k, &step) in self.depth.iter().enumerate() {
            for (i, &offset) in lines.iter().enumerate() {
                // SAFETY: see `Part`.
                let element = unsafe { self.first.offset(step + offset).cast::<T>().read() };
                // SAFETY: as above.
                unsafe { self.slot(line + i, k).write(element) };
            }
        }
    }
}
