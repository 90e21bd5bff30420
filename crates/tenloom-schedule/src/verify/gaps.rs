//! Telling whether a view keeps out of the gaps between an argument's elements.
//!
//! A tensor's storage can be read throughout, but the gaps of a borrowed view may be someone else's to write.

use smallvec::SmallVec;

use crate::BufferView;

/// The bytes of a buffer that are elements: each is a sum of one multiple of every stride.
#[derive(Debug)]
pub(super) struct Elements {
    /// Pairs of a stride in bytes and an extent, slowest first.
    axes: SmallVec<[(isize, isize); 4]>,
}

impl Elements {
    /// The elements of a view whose lowest position is 0, or `None` if it has no gaps.
    pub(super) fn of(whole: &BufferView) -> Option<Self> {
        let mut steps: SmallVec<[_; 4]> =
            steps(whole).map(|(stride, extent)| (stride.abs(), extent)).collect();
        steps.sort_unstable();
        let mut axes = SmallVec::<[(isize, isize); 4]>::new();
        for (stride, extent) in steps {
            match axes.last_mut() {
                Some((inner, count)) if stride % *inner == 0 && stride / *inner <= *count => {
                    *count += stride / *inner * (extent - 1)
                }
                _ => axes.push((stride, extent)),
            }
        }
        axes.reverse();
        (axes.len() > 1).then_some(Self { axes })
    }

    /// Whether each byte of `view` is found to be one of these. That is always found for a slice, a diagonal or
    /// a reshaping of elements that do not overlap.
    pub(super) fn contain(&self, view: &BufferView) -> bool {
        if view.layout.is_empty() {
            return true;
        }
        let start = view.byte_offset() as isize;
        let first = self.index(start);
        let (mut lowest, mut highest) = (first.clone(), first.clone());
        for (stride, extent) in steps(view).filter(|&(_, extent)| extent > 1) {
            for (axis, next) in self.index(start + stride).into_iter().enumerate() {
                let reach = (next - first[axis]).saturating_mul(extent - 1);
                let end = if reach < 0 { &mut lowest[axis] } else { &mut highest[axis] };
                *end = end.saturating_add(reach);
            }
        }
        lowest.iter().all(|&index| index >= 0)
            && highest.iter().zip(&self.axes).all(|(&index, &(_, extent))| index < extent)
    }

    /// The last axis has stride 1, so nothing remains.
    fn index(&self, mut byte: isize) -> SmallVec<[isize; 4]> {
        let along = |&(stride, _): &(isize, isize)| {
            let index = byte / stride;
            byte %= stride;
            index
        };
        self.axes.iter().map(along).collect()
    }
}

/// The stride and the extent of each axis that moves, and of the bytes of one element.
fn steps(view: &BufferView) -> impl Iterator<Item = (isize, isize)> {
    let axes = (0..view.rank()).map(|axis| (view.byte_stride(axis), view.shape()[axis] as isize));
    axes.filter(|&(stride, _)| stride != 0).chain([(1, view.dtype.size() as isize)])
}
