//! The definitions of the ops on groups of blocks.

use std::collections::HashMap;

use tenloom_ops::UnaryOp;
use tenloom_ops::grouped::{CopyGroup, ProductGroup};
use tenloom_runtime::Result;
use tenloom_tensor::{Order, Scalar, Tensor};

use crate::elements::{compute, indices, ravel, value, with};
use crate::math;
use crate::ops::sum_of_products;

pub(crate) fn copy(group: &CopyGroup, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let mut sources = HashMap::new();
    for block in group.blocks() {
        for index in indices(block.shape) {
            let along = |axes: &[usize]| {
                let [index, shape] = [&index, block.shape]
                    .map(|all| Vec::from_iter(axes.iter().map(|&axis| all[axis])));
                ravel(&index, &shape)
            };
            let [from, to] = [0, 1].map(|side| {
                let (vector, tile) = (&group.vectors()[side], block.tiles[side]);
                tile.start + along(&vector.rows) * tile.pitch + along(&vector.columns)
            });
            sources.insert(to, (from, block.is_negated));
        }
    }
    let last = shape.len() - 1;
    compute(x.dtype(), shape, |at| {
        let Some(&(from, is_negated)) = sources.get(&at[last]) else { return Ok(Scalar::Int(0)) };
        let element = value(x, &with(at, last, from))?;
        Ok(math::unary(UnaryOp::Neg, element).filter(|_| is_negated).unwrap_or(element))
    })
}

pub(crate) fn product(group: &ProductGroup, x: &[&Tensor], shape: &[usize]) -> Result<Tensor> {
    // For each element of the result, the positions of the factors of each term.
    let (mut terms, mut starts) = (Vec::new(), [0; 2]);
    for &[m, k, n] in group.sizes() {
        let position = |side: usize, [i, j]: [usize; 2], [rows, columns]: [usize; 2]| match group
            .orders()[side]
        {
            Order::RowMajor => starts[side] + i * columns + j,
            Order::ColumnMajor => starts[side] + j * rows + i,
        };
        for at in indices(&[m, n]) {
            let term = |l| [position(0, [at[0], l], [m, k]), position(1, [l, at[1]], [k, n])];
            terms.push(Vec::from_iter((0..k).map(term)));
        }
        starts = [starts[0] + m * k, starts[1] + k * n];
    }
    let last = shape.len() - 1;
    compute(x[0].dtype(), shape, |at| {
        let factors = |term: &[usize; 2]| {
            x.iter().zip(term).map(|(x, &i)| value(x, &with(at, last, i))).collect()
        };
        sum_of_products(x[0].dtype(), terms[at[last]].iter().map(factors))
    })
}
