//! Views of a batch of matrices.

use tenloom_schedule::BufferView;

use crate::Outcome;

/// The axis that counts a matrix's rows, or the one that counts its columns.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Rows,
    Columns,
}

/// A view of the batch's axes and two more. A vector is a single row, and a number a single element.
#[derive(Clone, Debug)]
pub(super) struct Matrix(pub BufferView);

impl Matrix {
    pub(super) fn axis(&self, side: Side) -> usize {
        self.0.rank() - 2 + side as usize
    }

    pub(super) fn size(&self) -> [usize; 2] {
        [Side::Rows, Side::Columns].map(|side| self.0.shape()[self.axis(side)])
    }

    pub(super) fn transposed(&self) -> Outcome<Self> {
        let mut axes = Vec::from_iter(0..self.0.rank());
        axes[self.0.rank() - 2..].reverse();
        Ok(Self(self.0.with_layout(self.0.layout.permute(&axes)?)))
    }

    /// Some of the rows, or of the columns.
    pub(super) fn lines(&self, side: Side, lines: std::ops::Range<usize>) -> Outcome<Self> {
        Ok(Self(self.0.narrow(self.axis(side), lines.start, lines.len(), 1)?))
    }

    /// As a row.
    pub(super) fn diagonal(&self) -> Outcome<Self> {
        let (first, [m, n]) = (self.axis(Side::Rows), self.size());
        let shape = [&self.0.shape()[..first], &[1, m.min(n)]].concat();
        Ok(Self(
            self.0.following(&shape, |axis| Some(if axis < first { axis } else { first + 1 }))?,
        ))
    }
}
