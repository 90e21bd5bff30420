//! A tensor as a block-diagonal matrix, whose rows are some of its legs and whose columns are the others.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenloom_array::{Array, Result, concatenate, s};

use crate::copies::{BlockCopy, Region, copy_blocks};
use crate::leg::Counts;
use crate::structure::{Block, Key, Structure};
use crate::{Charge, SymmetricTensor};

/// The diagonal blocks, keyed by what their rows add to the total charge.
pub(crate) type Matrices = BTreeMap<Charge, Array>;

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
        let examples = BTreeMap::from_iter(structure.blocks.iter().map(|it| (key_of(it), it)));
        let mut sizes = Counts::new();
        let places = BTreeMap::from_iter(examples.into_iter().map(|(key, block)| {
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

/// The way between a tensor and its matrices.
pub(crate) struct MatrixForm {
    structure: Arc<Structure>,
    /// Each matrix's start in a common buffer, and its shape.
    layouts: BTreeMap<Charge, (usize, [usize; 2])>,
    /// From the tensor to that buffer.
    copies: Vec<BlockCopy>,
}

impl MatrixForm {
    pub(crate) fn new(structure: &Arc<Structure>, sides: [&[usize]; 2], signs: Signs) -> Self {
        let ([rows, columns], mut end) = (sides.map(|axes| Merged::new(structure, axes)), 0);
        let layouts = BTreeMap::from_iter(rows.sizes.into_iter().map(|(flow, height)| {
            let (start, width) = (end, columns.sizes[&structure.charge.minus(&flow)]);
            end += height * width;
            (flow, (start, [height, width]))
        }));
        let places = rows.places.iter().zip(&columns.places);
        let copies = structure.blocks.iter().zip(places).map(|(block, ((flow, i), (_, j)))| {
            let ((start, [_, width]), odd) = (layouts[flow], structure.odd_legs(block));
            let mut to = Region { start: start + i * width + j, ..block.region() };
            to.merge(sides[0].iter().copied(), &block.shape, width);
            to.merge(sides[1].iter().copied(), &block.shape, 1);
            let is_negated = odd.permuted(sides.into_iter().flatten())
                ^ (signs == Signs::Acting && odd.contracted(&structure.legs, sides[1]));
            BlockCopy { shape: block.shape.clone(), from: block.region(), to, is_negated }
        });
        Self { structure: structure.clone(), copies: copies.collect(), layouts }
    }

    /// The tensor of these matrices, in which a missing one is zero. `empty` has their dtype and device.
    pub(crate) fn tensor(self, matrices: &Matrices, empty: &Array) -> Result<SymmetricTensor> {
        let pieces = self.layouts.iter().map(|(flow, &(_, [height, width]))| {
            matrices.get(flow).map_or_else(|| empty.pad_to(height * width, 0), Array::ravel)
        });
        let copies = self.copies.into_iter().map(BlockCopy::inverse);
        let data = copy_blocks(&joined(pieces, empty)?, copies, self.structure.len)?;
        Ok(SymmetricTensor { structure: self.structure, data })
    }
}

/// Vectors one after another. `empty` is the result if there are none.
pub(crate) fn joined(pieces: impl Iterator<Item = Result<Array>>, empty: &Array) -> Result<Array> {
    let pieces = pieces.collect::<Result<Vec<_>>>()?;
    if pieces.is_empty() { Ok(empty.clone()) } else { concatenate(pieces, 0) }
}

impl SymmetricTensor {
    /// `sides` are the axes of the rows and those of the columns.
    pub(crate) fn matrices(&self, sides: [&[usize]; 2], signs: Signs) -> Result<Matrices> {
        let MatrixForm { structure, layouts, copies } =
            MatrixForm::new(&self.structure, sides, signs);
        let buffer = copy_blocks(self.elements()?, copies, structure.len)?;
        let matrix = |(flow, (start, [height, width])): (Charge, (usize, [usize; 2]))| {
            Ok((flow, buffer.slice(s![start..start + height * width])?.reshape([height, width])?))
        };
        layouts.into_iter().map(matrix).collect()
    }

    /// A vector of no elements, with the tensor's dtype and device.
    pub(crate) fn empty(&self) -> Result<Array> {
        self.elements()?.slice(s![..0])
    }
}
