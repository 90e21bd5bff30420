//! Sorting a contraction's modes into those of a batched matrix product.

use tenloom_schedule::BufferView;
use tenloom_tensor::Kind;

use crate::strides::{Axes, Axis, coalesce, distance, offset_table};

/// The numbers of the tensors in `D = A·B`.
pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const D: usize = 2;

pub(super) const MULTIPLY_ADDS_PER_VISIT: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Mode {
    pub extent: usize,
    /// In bytes, in A, B and D; 0 where a tensor does not vary along the mode.
    pub strides: [isize; 3],
    /// The axis of D, unless the mode is summed.
    output_axis: Option<usize>,
}

impl Mode {
    /// For a plan whose output is not [redirected](Modes::redirect_output).
    pub(super) fn of_output(extent: usize, strides: [isize; 3]) -> Self {
        Self { extent, strides, output_axis: None }
    }
}

/// The modes whose extent is not 1, by their role in `D[batch, rows, columns] =
/// Σ A[batch, rows, depth] · B[batch, depth, columns]`.
#[derive(Clone, Debug, Default)]
pub(super) struct Modes {
    pub batch: Vec<Mode>,
    pub rows: Vec<Mode>,
    pub columns: Vec<Mode>,
    pub depth: Vec<Mode>,
    /// Which input plays A.
    pub row_input: usize,
    pub is_complex: bool,
}

impl Modes {
    /// The views have one shape, and D has no stride along the axes that are summed.
    pub(super) fn new(views: [&BufferView; 3]) -> Self {
        let mut modes =
            Self { is_complex: views[D].dtype.kind() == Kind::Complex, ..Self::default() };
        for (axis, &extent) in views[D].shape().iter().enumerate().filter(|axis| *axis.1 != 1) {
            let strides = views.map(|view| view.byte_stride(axis));
            let group = match strides {
                [_, _, 0] => &mut modes.depth,
                [_, 0, _] => &mut modes.rows,
                [0, _, _] => &mut modes.columns,
                _ => &mut modes.batch,
            };
            group.push(Mode { extent, strides, output_axis: (strides[D] != 0).then_some(axis) });
        }
        modes
    }

    pub(super) fn depth_extent(&self) -> usize {
        extent(&self.depth)
    }

    /// Whether each element of A and of B is used more than once, so that a register tile helps.
    pub(super) fn is_a_matrix_product(&self) -> bool {
        const SMALLEST_OUTER_PRODUCT: usize = 64;
        const LONG_RUN: usize = 64;
        // A fused loop writes long runs of an outer product in the order of memory, which is quicker.
        let side = if nearest(&self.rows, D) < nearest(&self.columns, D) {
            (&self.rows, A)
        } else {
            (&self.columns, B)
        };
        let has_long_runs = || loops(side.0, [side.1, D], D)[0].extent >= LONG_RUN;
        let is_worth_a_tile = !self.depth.is_empty()
            || extent(&self.rows) * extent(&self.columns) >= SMALLEST_OUTER_PRODUCT
                && !has_long_runs();
        !self.rows.is_empty() && !self.columns.is_empty() && is_worth_a_tile
    }

    /// The cost in elements visited by an elementwise loop.
    pub(super) fn work(&self) -> usize {
        let [batch, m, n, k] =
            [&self.batch, &self.rows, &self.columns, &self.depth].map(|group| extent(group));
        let real_steps = k.saturating_mul(if self.is_complex { 4 } else { 1 });
        // A narrow product takes as long to read its factors as to multiply them.
        let reading = (m + n).saturating_mul(k);
        (m * n)
            .saturating_mul(real_steps.div_ceil(MULTIPLY_ADDS_PER_VISIT))
            .saturating_add(reading)
            .saturating_mul(batch)
    }

    /// Makes the modes address another output, given its stride along each axis.
    pub(super) fn redirect_output(&mut self, stride: impl Fn(usize) -> isize) {
        for mode in self.batch.iter_mut().chain(&mut self.rows).chain(&mut self.columns) {
            mode.strides[D] = mode.output_axis.map_or(0, &stride);
        }
    }

    /// Makes the columns the side along which the output is contiguous.
    pub(super) fn orient(&mut self) {
        if nearest(&self.rows, D) < nearest(&self.columns, D) {
            self.swap_inputs();
        }
    }

    pub(super) fn swap_inputs(&mut self) {
        self.row_input = 1 - self.row_input;
        std::mem::swap(&mut self.rows, &mut self.columns);
        for group in [&mut self.batch, &mut self.rows, &mut self.columns, &mut self.depth] {
            group.iter_mut().for_each(|mode| mode.strides.swap(A, B));
        }
    }
}

/// The loops over a group of modes in some tensors, in the memory order of tensor `leader`.
pub(super) fn loops<const N: usize>(group: &[Mode], tensors: [usize; N], leader: usize) -> Axes<N> {
    let mut modes = group.to_vec();
    modes.sort_by_key(|mode| distance(mode.strides[leader]));
    let axis =
        |mode: &Mode| Axis { extent: mode.extent, strides: tensors.map(|t| mode.strides[t]) };
    coalesce(modes.iter().map(axis))
}

/// Each tensor's offset at every step of some loops.
pub(super) fn offsets(axes: &Axes<2>) -> [Vec<isize>; 2] {
    [0, 1].map(|tensor| offset_table(axes.iter().map(|axis| (axis.extent, axis.strides[tensor]))))
}

pub(super) fn extent(group: &[Mode]) -> usize {
    group.iter().map(|mode| mode.extent).product()
}

/// The smallest step that a tensor takes along any mode of the group, as a [`distance`].
pub(super) fn nearest(group: &[Mode], tensor: usize) -> usize {
    group.iter().map(|mode| distance(mode.strides[tensor])).min().unwrap_or(usize::MAX)
}
