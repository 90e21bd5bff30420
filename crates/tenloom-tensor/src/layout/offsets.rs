//! Walking a layout's positions.

use smallvec::smallvec;

use super::{Layout, PerAxis};

/// The iterator returned by [`Layout::offsets`].
#[derive(Clone, Debug)]
pub(super) struct Offsets<'a> {
    layout: &'a Layout,
    index: PerAxis<usize>,
    position: usize,
    remaining: usize,
}

impl<'a> Offsets<'a> {
    pub(super) fn new(layout: &'a Layout) -> Self {
        let index = smallvec![0; layout.rank()];
        Self { layout, index, position: layout.offset, remaining: layout.len() }
    }
}

impl Iterator for Offsets<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.remaining = self.remaining.checked_sub(1)?;
        let current = self.position;
        for (i, (extent, stride)) in self.index.iter_mut().rev().zip(self.layout.axes().rev()) {
            if *i + 1 < extent {
                *i += 1;
                self.position = self.position.wrapping_add_signed(stride);
                break;
            }
            self.position = self.position.wrapping_add_signed(-(*i as isize * stride));
            *i = 0;
        }
        Some(current)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Offsets<'_> {}
