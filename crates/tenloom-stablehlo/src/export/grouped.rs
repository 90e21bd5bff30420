//! The ops on groups of blocks, as ops on each block.

use tenloom_ops::grouped::{
    CopiedBlock, CopyGroup, GroupedOp, MatrixGroup, ProductGroup, Tile, TiledVector,
};
use tenloom_ops::{IndexAxes, Op, Term, ValueType};
use tenloom_tensor::{Order, Tensor};

use super::{Printer, Terms, refusal};

impl Printer {
    /// One gather from a zero, the operand and, if a block is negated, its negation.
    pub(super) fn grouped_copy<'p>(&'p self, group: &CopyGroup, x: Term<'p>) -> Terms<'p> {
        let ([from, to], axis, mut sources) = (group.vectors(), x.last_axis(), Vec::new());
        let too_large =
            |_| refusal("grouped_copy", "its table of positions does not fit in memory");
        sources.try_reserve_exact(to.len).map_err(too_large)?;
        sources.resize(to.len, 0);
        for CopiedBlock { shape, tiles, is_negated } in group.blocks() {
            let skipped = 1 + if is_negated { from.len } else { 0 };
            let pairs = positions(from, shape, tiles[0]).zip(positions(to, shape, tiles[1]));
            pairs.for_each(|(from, to)| sources[to] = (skipped + from) as i64);
        }
        let sources =
            Tensor::from_vec(&[to.len, 1], sources).map_err(tenloom_program::Error::from)?;
        let negation = Vec::from_iter(group.blocks().any(|block| block.is_negated).then(|| -x));
        let pool = x.padded(axis, 1.into(), 0.into()).concatenate(axis, &negation);
        let (collapsed, indexed) = (vec![axis], vec![axis]);
        let axes =
            IndexAxes { window: (0..axis).collect(), collapsed, batch: Vec::new(), indexed }.into();
        let gather = Op::Gather { axes, window: x.shape()[..axis].into() };
        Ok(vec![pool.apply(gather, &[self.constant(&sources)?])])
    }
}

/// Those of a block's elements, in row-major order.
fn positions(vector: &TiledVector, shape: &[usize], tile: Tile) -> impl Iterator<Item = usize> {
    let (mut positions, mut strides) = (vec![tile.start], vec![0; shape.len()]);
    vector.find_strides(shape, tile, &mut strides);
    for (&extent, stride) in shape.iter().zip(strides) {
        positions =
            positions.iter().flat_map(|at| (0..extent).map(move |i| at + i * stride)).collect();
    }
    positions.into_iter()
}

pub(super) fn product<'p>(group: &ProductGroup, x: &[Term<'p>]) -> Term<'p> {
    let [left, right] = [0, 1].map(|side| {
        let shapes = group.sizes().iter().map(|&size| ProductGroup::shapes_of(size)[side]);
        match group.orders()[side] {
            Order::RowMajor => x[side].blocks(shapes),
            Order::ColumnMajor => {
                x[side].blocks(shapes.map(|[m, n]| [n, m])).into_iter().map(Term::t).collect()
            }
        }
    });
    x[0].joining(left.into_iter().zip(right).map(|(a, b)| a.matmul(b)))
}

pub(super) fn matrices<'p>(
    op: GroupedOp,
    group: &MatrixGroup,
    x: Term<'p>,
    results: &[ValueType],
) -> Vec<Term<'p>> {
    let of_matrix = |(&shape, matrix)| Term::all_of(x.emitter(), op.of_matrix(shape).0, &[matrix]);
    let factors =
        Vec::from_iter(group.shapes().iter().zip(x.blocks(group.shapes())).filter_map(of_matrix));
    (0..results.len()).map(|result| x.joining(factors.iter().map(|own| own[result]))).collect()
}
