//! Visiting strided elements in runs.

pub(crate) mod lanes;
pub(crate) mod tiles;
pub(crate) mod tiling;

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use tenloom_schedule::BufferView;

/// One loop over `N` tensors at once. Strides are in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis<const N: usize> {
    pub extent: usize,
    pub strides: [isize; N],
}

/// Nested loops, fastest first. There is always at least one.
pub(crate) type Axes<const N: usize> = SmallVec<[Axis<N>; 4]>;

/// A sort key that puts small strides first and broadcast axes last.
pub(crate) fn distance(stride: isize) -> usize {
    stride.unsigned_abs().wrapping_sub(1)
}

/// Sorts some axes of a view by increasing distance in memory, with broadcast axes last.
pub(crate) fn fastest_first(
    view: &BufferView,
    axes: impl Iterator<Item = usize>,
) -> SmallVec<[usize; 8]> {
    let mut axes: SmallVec<_> = axes.collect();
    axes.sort_unstable_by_key(|&axis| (distance(view.byte_stride(axis)), !axis));
    axes
}

/// The same walk in the fewest loops: without axes of extent 1, and with each axis that merely
/// continues the one before it merged into that one. The extents' product must fit a `usize`.
pub(crate) fn coalesce<const N: usize>(axes: impl IntoIterator<Item = Axis<N>>) -> Axes<N> {
    let mut merged = Axes::new();
    for axis in axes.into_iter().filter(|axis| axis.extent != 1) {
        let continues = |last: &Axis<N>| {
            (0..N)
                .all(|i| last.strides[i].checked_mul(last.extent as isize) == Some(axis.strides[i]))
        };
        match merged.last_mut() {
            // An empty walk may have huge extents, and is never run.
            Some(last) if continues(last) => last.extent = last.extent.saturating_mul(axis.extent),
            _ => merged.push(axis),
        }
    }
    if merged.is_empty() { smallvec![Axis { extent: 1, strides: [0; N] }] } else { merged }
}

pub(crate) fn volume<const N: usize>(axes: &[Axis<N>]) -> usize {
    axes.iter().fold(1, |count, axis| count.saturating_mul(axis.extent))
}

/// The offsets of step number `index` of the loops.
pub(crate) fn offsets_at<const N: usize>(axes: &[Axis<N>], mut index: usize) -> [isize; N] {
    let mut offsets = [0; N];
    for axis in axes {
        if index == 0 {
            break;
        }
        let position = (index % axis.extent) as isize;
        index /= axis.extent;
        (0..N).for_each(|i| offsets[i] += position * axis.strides[i]);
    }
    offsets
}

/// The offset at every step of some loops, given each one's extent and stride, fastest first.
pub(crate) fn offset_table(loops: impl Iterator<Item = (usize, isize)> + Clone) -> Vec<isize> {
    let mut table = Vec::with_capacity(loops.clone().map(|(extent, _)| extent).product());
    table.push(0);
    for (extent, stride) in loops {
        let period = table.len();
        (period..period * extent).for_each(|i| table.push(table[i - period] + stride));
    }
    table
}

/// Calls `visit(offsets, steps)` for each stretch of `range` along the fastest loop.
#[inline]
pub(crate) fn for_each_run<const N: usize>(
    axes: &[Axis<N>],
    range: Range<usize>,
    mut visit: impl FnMut([isize; N], Range<usize>),
) {
    let (inner, outer) = (axes[0], &axes[1..]);
    let Some(second) = outer.first() else {
        return visit(inner.strides.map(|stride| stride * range.start as isize), range);
    };
    let (mut row, mut column) = (range.start / inner.extent, range.start % inner.extent);
    let (mut start, mut row_offsets, mut rows_ahead) = (range.start, [0; N], 0);
    while start < range.end {
        // Dividing is slow, so it is done only when the second loop wraps.
        if rows_ahead == 0 {
            row_offsets = offsets_at(outer, row);
            rows_ahead = second.extent - row % second.extent;
        }
        let end = range.end.min(start + (inner.extent - column));
        let offsets = std::array::from_fn(|i| row_offsets[i] + column as isize * inner.strides[i]);
        visit(offsets, start..end);
        (0..N).for_each(|i| row_offsets[i] = row_offsets[i].wrapping_add(second.strides[i]));
        (start, row, column, rows_ahead) = (end, row + 1, 0, rows_ahead - 1);
    }
}

/// The loops over `axes` of some tensors that agree on those axes' extents.
pub(crate) fn loops_over<const N: usize>(tensors: [&BufferView; N], axes: &[usize]) -> Axes<N> {
    coalesce(axes.iter().map(|&axis| Axis {
        extent: tensors[0].shape()[axis],
        strides: tensors.map(|tensor| tensor.byte_stride(axis)),
    }))
}

/// Evaluates `$body` with `$Bytes` bound to a byte array of `$size`, for the sizes of the built-in
/// dtypes.
macro_rules! by_size {
    ($size:expr, $Bytes:ident => $body:expr, _ => $otherwise:expr) => {
        $crate::strides::by_size!(@ $size, $Bytes, $body, $otherwise, 1 2 4 8 16)
    };
    (@ $size:expr, $Bytes:ident, $body:expr, $otherwise:expr, $($n:literal)*) => {
        match $size {
            $($n => {
                type $Bytes = [u8; $n];
                $body
            })*
            _ => $otherwise,
        }
    };
}
pub(crate) use by_size;

/// Copies `count` elements of `size` bytes. Each pair is an address and a stride in bytes.
///
/// # Safety
///
/// The elements of `from` must be readable, and those of `to` writable and apart from them.
#[inline]
pub(crate) unsafe fn copy_run(
    size: usize,
    from: (*const u8, isize),
    to: (*mut u8, isize),
    count: usize,
) {
    let ((from, from_stride), (to, to_stride)) = (from, to);
    let pairs = (0..count as isize)
        .map(|i| (from.wrapping_offset(i * from_stride), to.wrapping_offset(i * to_stride)));
    // SAFETY: only the elements that the caller vouches for are touched, as unaligned bytes.
    unsafe {
        if from_stride == size as isize && to_stride == size as isize {
            return from.copy_to_nonoverlapping(to, count * size);
        }
        by_size!(size, Bytes => {
            if from_stride == 0 && to_stride == size as isize && count > 0 {
                let value = from.cast::<Bytes>().read();
                (0..count).for_each(|i| to.cast::<Bytes>().add(i).write(value));
            } else {
                pairs.for_each(|(from, to)| to.cast::<Bytes>().write(from.cast::<Bytes>().read()));
            }
        }, _ => pairs.for_each(|(from, to)| from.copy_to_nonoverlapping(to, size)));
    }
}
