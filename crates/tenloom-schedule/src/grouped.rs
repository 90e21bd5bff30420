//! The blocks of a grouped step, in the terms that devices compute them in.

use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_ops::grouped::{CopiedBlock, CopyGroup, GroupedOp, MatrixGroup, ProductGroup};
use tenloom_tensor::{Layout, Order};

use crate::{BufferView, Product, Result, Step, Store, Work};

/// One loop over a block.
#[derive(Clone, Copy, Debug)]
pub struct BlockAxis<const N: usize> {
    #[allow(missing_docs)]
    pub extent: usize,
    /// In the vector of each of the step's `N` views, in elements.
    pub strides: [usize; N],
}

/// One block of a grouped copy.
#[derive(Clone, Debug)]
pub struct BlockCopy {
    /// In the operand's vector, and in the result's.
    pub starts: [usize; 2],
    /// As few as can be, in the result's order with the fastest first. There is one at least.
    pub axes: SmallVec<[BlockAxis<2>; 4]>,
    #[allow(missing_docs)]
    pub is_negated: bool,
}

impl BlockCopy {
    /// Those of a group.
    pub fn all(group: &CopyGroup) -> impl Iterator<Item = Self> {
        let [from, to] = group.vectors();
        let (order, mut read) = ([&to.rows[..], &to.columns].concat(), vec![0; from.rank()]);
        let mut written = read.clone();
        group.blocks().map(move |CopiedBlock { shape, tiles, is_negated }| {
            from.find_strides(shape, tiles[0], &mut read);
            to.find_strides(shape, tiles[1], &mut written);
            let mut axes = SmallVec::<[BlockAxis<2>; 4]>::new();
            for &axis in order.iter().rev().filter(|&&axis| shape[axis] > 1) {
                let (extent, strides) = (shape[axis], [read[axis], written[axis]]);
                match axes.last_mut() {
                    Some(last) if last.strides.map(|it| it * last.extent) == strides => {
                        last.extent *= extent
                    }
                    _ => axes.push(BlockAxis { extent, strides }),
                }
            }
            if axes.is_empty() {
                axes.push(BlockAxis { extent: 1, strides: [1; 2] });
            }
            Self { starts: tiles.map(|tile| tile.start), axes, is_negated }
        })
    }

    /// The number of its elements.
    pub fn volume(&self) -> usize {
        self.axes.iter().map(|axis| axis.extent).product()
    }
}

/// One product of a grouped product.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct BlockProduct {
    /// In the vectors of the two factors, and in the result's.
    pub starts: [usize; 3],
    pub rows: BlockAxis<3>,
    pub columns: BlockAxis<3>,
    pub depth: BlockAxis<3>,
}

impl BlockProduct {
    /// Those of a group.
    pub fn all(group: &ProductGroup) -> impl Iterator<Item = Self> {
        let ([left, right], mut ends) = (group.orders(), [0; 3]);
        let strides =
            |order, [m, n]: [usize; 2]| if order == Order::RowMajor { [n, 1] } else { [1, m] };
        group.sizes().iter().map(move |&[m, k, n]| {
            let (a, b, starts) = (strides(left, [m, k]), strides(right, [k, n]), ends);
            ends = [ends[0] + m * k, ends[1] + k * n, ends[2] + m * n];
            Self {
                starts,
                rows: BlockAxis { extent: m, strides: [a[0], 0, n] },
                columns: BlockAxis { extent: n, strides: [0, b[1], 1] },
                depth: BlockAxis { extent: k, strides: [a[1], b[0], 0] },
            }
        })
    }

    /// This product as a step of its own, in the views of a grouped one. It repeats along the axes of `strips`.
    pub fn step(&self, views: [&BufferView; 3], strips: &[BlockAxis<3>]) -> Result<Step> {
        let axes = strips.iter().chain([&self.rows, &self.columns, &self.depth]);
        let view = |side: usize| {
            let own = axes.clone().map(|axis| (axis.extent, axis.strides[side]));
            views[side].block(self.starts[side], own)
        };
        let work = Work::Product(Product { prologues: [None, None], store: Store::Overwrite });
        Ok(Step { work, inputs: vec![view(0)?, view(1)?], outputs: vec![view(2)?] })
    }
}

impl BufferView {
    /// Replaces the last axis by the axes of a block within it, each of which is an extent and a stride.
    pub fn block(&self, start: usize, axes: impl Iterator<Item = (usize, usize)>) -> Result<Self> {
        let last = self.rank() - 1;
        let mut shape = SmallVec::<[_; 8]>::from(&self.shape()[..last]);
        let (mut strides, step) =
            (SmallVec::<[_; 8]>::from(&self.strides()[..last]), self.strides()[last]);
        for (extent, stride) in axes {
            shape.push(extent);
            strides.push(stride as isize * step);
        }
        let offset = self.layout.offset().wrapping_add_signed(start as isize * step);
        Ok(self.with_layout(Layout::new(&shape, &strides, offset)?))
    }
}

impl Step {
    /// For the step of an [`Op::GroupedMatrix`](tenloom_ops::Op::GroupedMatrix), one for each of its matrices.
    pub fn of_each_matrix(&self, op: GroupedOp, group: &MatrixGroup) -> Result<Vec<Self>> {
        let mut ends = [0; 4];
        let step = |shape: &[usize; 2]| {
            let (op, results) = op.of_matrix(*shape);
            let shapes = [&shape[..]].into_iter().chain(results.iter().map(|it| &it[..]));
            let views = self.views().zip(shapes).zip(&mut ends).map(|((view, shape), end)| {
                let start = std::mem::replace(end, *end + shape.iter().product::<usize>());
                let stride = |axis: usize| shape[axis + 1..].iter().product();
                view.block(start, shape.iter().enumerate().map(|(axis, &n)| (n, stride(axis))))
            });
            let mut inputs = views.collect::<Result<Vec<_>>>()?;
            Ok(Self { work: Work::Op(Arc::new(op)), outputs: inputs.split_off(1), inputs })
        };
        group.shapes().iter().map(step).collect()
    }
}
