//! A tensor as a block-diagonal matrix, whose rows are some of its legs and whose columns are the others.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tenloom_array::Result;
use tenloom_ops::grouped::{Tile, TiledVector};

use crate::Charge;
use crate::copies::Copies;
use crate::leg::Counts;
use crate::structure::{Block, Key, Structure};

/// Some axes of a tensor as one index for each flow, along which their sectors follow in lexicographic order.
///
/// A tensor has every allowed block, so any two tensors lay out the same legs alike for a flow that both have.
pub(crate) struct Merged {
    pub sizes: Counts,
    /// For each block, its flow and its first index there.
    pub places: Vec<(Charge, usize)>,
}

impl Merged {
    pub(crate) fn new(structure: &Structure, axes: &[usize]) -> Self {
        let key_of = |block: &Block| Key::from_iter(axes.iter().map(|&axis| block.key[axis]));
        let examples = FxHashMap::from_iter(structure.blocks.iter().map(|it| (key_of(it), it)));
        let (mut examples, mut sizes) = (Vec::from_iter(examples), Counts::new());
        examples.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let places = FxHashMap::from_iter(examples.into_iter().map(|(key, block)| {
            let flows = axes.iter().map(|&axis| structure.legs[axis].flow(block.key[axis]));
            let flow = flows.fold(structure.charge.zero(), |sum, flow| sum.plus(&flow));
            let size = sizes.entry(flow.clone()).or_default();
            let start = *size;
            *size += axes.iter().map(|&axis| block.shape[axis]).product::<usize>();
            (key, (flow, start))
        }));
        let places = structure.blocks.iter().map(|block| places[&key_of(block)].clone()).collect();
        Self { sizes, places }
    }
}

/// Which signs the matrices of fermions have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Signs {
    /// Those of the tensor whose legs are the rows and then the columns.
    Permuted,
    /// Also those of contracting the columns, so that the matrices act as the tensor does from the left.
    Acting,
}

/// The diagonal blocks, which are row-major and follow one another in a vector.
pub(crate) struct MatrixForm {
    /// The shape of each, in ascending order of what its rows add to the total charge.
    pub shapes: BTreeMap<Charge, [usize; 2]>,
    /// From the tensor's data to that vector.
    pub copies: Copies,
}

impl MatrixForm {
    /// `sides` are the axes of the rows and of the columns.
    pub(crate) fn new(structure: &Structure, sides: [&[usize]; 2], signs: Signs) -> Result<Self> {
        let ([rows, columns], mut len) = (sides.map(|axes| Merged::new(structure, axes)), 0);
        let shapes = BTreeMap::from_iter(rows.sizes.into_iter().map(|(flow, height)| {
            let width = columns.sizes[&structure.charge.minus(&flow)];
            (flow, [height, width])
        }));
        let matrices = FxHashMap::from_iter(shapes.iter().map(|(flow, &[height, pitch])| {
            len += height * pitch;
            (flow, Tile { start: len - height * pitch, pitch })
        }));
        let places = rows.places.iter().zip(&columns.places);
        let blocks = structure.blocks.iter().zip(places).map(|(block, ((flow, i), (_, j)))| {
            let (Tile { start, pitch }, odd) = (matrices[flow], structure.odd_legs(block));
            let is_negated = odd.permuted(sides.into_iter().flatten())
                ^ (signs == Signs::Acting && odd.contracted(&structure.legs, sides[1]));
            block.copied_to(Tile { start: start + i * pitch + j, pitch }, is_negated)
        });
        let vector = TiledVector { len, rows: sides[0].into(), columns: sides[1].into() };
        Ok(Self { copies: Copies::new([structure.vector(), vector], blocks)?, shapes })
    }
}
