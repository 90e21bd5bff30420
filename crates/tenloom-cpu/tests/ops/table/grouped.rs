//! The rows of the ops on groups of blocks.

use std::sync::Arc;

use tenloom_ops::Op;
use tenloom_ops::grouped::{
    CopiedBlock, CopyGroup, GroupedOp, MatrixGroup, ProductGroup, Tile, TiledVector,
};
use tenloom_tensor::Order;

use super::{Case, case};
use crate::draw::{Draw, Values};

/// A few blocks. A large case has more than a GPU's table holds, and first some that are computed in other ways.
fn shapes(d: &mut Draw, rank: usize, large: &[&[usize]]) -> Vec<Vec<usize>> {
    let (count, large) = if d.most_elements > 1 { (300, large) } else { (d.below(4), &[][..]) };
    let small = (0..count).map(|_| Vec::from_iter((0..rank).map(|_| 1 + d.below(3))));
    large.iter().map(|shape| shape.to_vec()).chain(small).collect()
}

fn on_vectors(d: &mut Draw, op: Op, lens: &[usize], results: &[usize]) -> Case {
    let batch = d.pick(&[&[][..], &[], &[2], &[1, 2], &[0]]);
    let shape = |&len: &usize| [batch, &[len]].concat();
    let operands = Vec::from_iter(lens.iter().map(|len| d.tensor(&shape(len), Values::Summable)));
    Case { ulps: 1.0, shapes: results.iter().map(shape).collect(), ..case(op, operands, &[]) }
}

/// Lays blocks out in any order, in bands of up to three that lie side by side, with gaps.
fn tiled(d: &mut Draw, rank: usize, shapes: &[Vec<usize>]) -> (TiledVector, Vec<Tile>) {
    let mut rows = d.order(rank);
    let columns = rows.split_off(d.below(rank + 1));
    let extent = |axes: &[usize], block: usize| {
        axes.iter().map(|&axis| shapes[block][axis]).product::<usize>()
    };
    let (mut tiles, mut len) = (vec![Tile { start: 0, pitch: 0 }; shapes.len()], 0);
    for band in d.order(shapes.len()).chunks(1 + d.below(3)) {
        let pitch =
            band.iter().map(|&block| extent(&columns, block)).sum::<usize>() + d.pick(&[0, 0, 1]);
        let mut start = len;
        for &block in band {
            (tiles[block], start) = (Tile { start, pitch }, start + extent(&columns, block));
        }
        len += pitch * band.iter().map(|&block| extent(&rows, block)).max().unwrap();
    }
    (TiledVector { len, rows, columns }, tiles)
}

pub(super) fn copy(d: &mut Draw) -> Case {
    let rank = if d.most_elements > 1 { 3 } else { d.below(4) };
    let shapes = shapes(d, rank, &[&[9, 31, 33], &[40, 1, 30]]);
    let [(from, read), (to, written)] = [(); 2].map(|()| tiled(d, rank, &shapes));
    let lens = [from.len, to.len];
    let blocks = shapes.iter().enumerate().map(|(i, shape)| CopiedBlock {
        shape,
        tiles: [read[i], written[i]],
        is_negated: d.below(3) == 0,
    });
    let group = Arc::new(CopyGroup::new([from, to], blocks).unwrap());
    on_vectors(d, Op::GroupedCopy { group }, &lens[..1], &lens[1..])
}

pub(super) fn product(d: &mut Draw) -> Case {
    let sizes = shapes(d, 3, &[&[48, 49, 50], &[2, 3, 200], &[2, 300, 1], &[270, 2, 1]]);
    let sizes = Vec::from_iter(sizes.iter().map(|size| [size[0], size[1], size[2]]));
    let lens = [[0, 1], [1, 2], [0, 2]].map(|[i, j]| sizes.iter().map(|it| it[i] * it[j]).sum());
    let orders = [(); 2].map(|()| d.pick(&[Order::RowMajor, Order::ColumnMajor]));
    let group = Arc::new(ProductGroup::new(sizes, orders).unwrap());
    on_vectors(d, Op::GroupedProduct { group }, &lens[..2], &lens[2..])
}

pub(super) fn matrices(d: &mut Draw, op: GroupedOp) -> Case {
    let columns = usize::from(matches!(op, GroupedOp::Qr | GroupedOp::Svd));
    let shapes = Vec::from_iter(shapes(d, 2, &[]).iter().take(3).map(|it| [it[0], it[columns]]));
    let len = |of: fn(usize, usize) -> usize| shapes.iter().map(|&[m, n]| of(m, n)).sum();
    let [left, values, right] =
        [len(|m, n| m * m.min(n)), len(usize::min), len(|m, n| m.min(n) * n)];
    let results = match op {
        GroupedOp::Qr => vec![left, right],
        GroupedOp::Svd => vec![left, values, right],
        GroupedOp::Eigh => vec![left, values],
        _ => vec![left],
    };
    let (len, group) = (len(|m, n| m * n), Arc::new(MatrixGroup::new(shapes).unwrap()));
    on_vectors(d, Op::GroupedMatrix { op, group }, &[len], &results)
}
