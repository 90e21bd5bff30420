//! A tensor as a block-diagonal matrix, whose rows are some of its legs and whose columns are the others.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenloom_array::{Array, Result, concatenate, s};

use crate::copies::{BlockCopy, Gather, Region};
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

/// Each matrix's start in a common buffer, and its shape.
type Layouts = BTreeMap<Charge, (usize, [usize; 2])>;

/// The matrices, and the copies from the tensor to their buffer. `sides` are the axes of the rows and of the columns.
fn matrix_form(
    structure: &Structure,
    sides: [&[usize]; 2],
    signs: Signs,
) -> (Layouts, Vec<BlockCopy>) {
    let ([rows, columns], mut end) = (sides.map(|axes| Merged::new(structure, axes)), 0);
    let layouts = Layouts::from_iter(rows.sizes.into_iter().map(|(flow, height)| {
        let (start, width) = (end, columns.sizes[&structure.charge.minus(&flow)]);
        end += height * width;
        (flow, (start, [height, width]))
    }));
    let places = rows.places.iter().zip(&columns.places);
    let copies =
        Vec::from_iter(structure.blocks.iter().zip(places).map(|(block, ((flow, i), (_, j)))| {
            let ((start, [_, width]), odd) = (layouts[flow], structure.odd_legs(block));
            let mut to = Region { start: start + i * width + j, ..block.region() };
            to.merge(sides[0].iter().copied(), &block.shape, width);
            to.merge(sides[1].iter().copied(), &block.shape, 1);
            let is_negated = odd.permuted(sides.into_iter().flatten())
                ^ (signs == Signs::Acting && odd.contracted(&structure.legs, sides[1]));
            BlockCopy { shape: block.shape.clone(), from: block.region(), to, is_negated }
        }));
    (layouts, copies)
}

/// The way from a tensor of one structure to its matrices.
pub(crate) struct ToMatrices {
    layouts: Layouts,
    gather: Gather,
    len: usize,
}

impl ToMatrices {
    pub(crate) fn new(structure: &Structure, sides: [&[usize]; 2], signs: Signs) -> Result<Self> {
        let ((layouts, copies), len) = (matrix_form(structure, sides, signs), structure.len);
        Ok(Self { layouts, gather: Gather::new(copies, [len; 2])?, len })
    }

    pub(crate) fn matrices(&self, tensor: &SymmetricTensor) -> Result<Matrices> {
        let buffer = self.gather.apply(tensor.elements()?)?;
        let matrix = |(flow, &(start, [height, width])): (&Charge, &(usize, [usize; 2]))| {
            Ok((
                flow.clone(),
                buffer.slice(s![start..start + height * width])?.reshape([height, width])?,
            ))
        };
        self.layouts.iter().map(matrix).collect()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len * size_of::<i64>()
    }
}

/// The way back.
pub(crate) struct FromMatrices {
    layouts: Layouts,
    gather: Gather,
    structure: Arc<Structure>,
}

impl FromMatrices {
    pub(crate) fn new(
        structure: Arc<Structure>,
        sides: [&[usize]; 2],
        signs: Signs,
    ) -> Result<Self> {
        let (layouts, copies) = matrix_form(&structure, sides, signs);
        let gather = Gather::new(copies.into_iter().map(BlockCopy::inverse), [structure.len; 2])?;
        Ok(Self { layouts, gather, structure })
    }

    /// A missing matrix is zero. `empty` has the matrices' dtype and device.
    pub(crate) fn tensor(&self, matrices: &Matrices, empty: &Array) -> Result<SymmetricTensor> {
        let pieces = self.layouts.iter().map(|(flow, &(_, [height, width]))| {
            matrices.get(flow).map_or_else(|| empty.pad_to(height * width, 0), Array::ravel)
        });
        let data = self.gather.apply(&joined(pieces, empty)?)?;
        Ok(SymmetricTensor { structure: self.structure.clone(), data })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.structure.len * size_of::<i64>() + self.structure.bytes()
    }
}

/// Vectors one after another. `empty` is the result if there are none.
pub(crate) fn joined(pieces: impl Iterator<Item = Result<Array>>, empty: &Array) -> Result<Array> {
    let pieces = pieces.collect::<Result<Vec<_>>>()?;
    if pieces.is_empty() { Ok(empty.clone()) } else { concatenate(pieces, 0) }
}

impl SymmetricTensor {
    /// A vector of no elements, with the tensor's dtype and device.
    pub(crate) fn empty(&self) -> Result<Array> {
        self.elements()?.slice(s![..0])
    }
}
