//! Where the blocks of an operand or of an intermediate lie in its vector.

use tenloom_array::Result;
use tenloom_ops::grouped::{CopiedBlock, Tile, TiledVector};

use crate::Leg;
use crate::copies::Copies;
use crate::signs::OddLegs;
use crate::structure::{Key, Structure};

/// Some of the blocks that a tensor's symmetry allows. The others are zero.
///
/// A product stays in the matrices that it was computed in, so that one copy takes it to the next product or to the result.
pub(crate) struct Placement {
    pub legs: Vec<Leg>,
    pub vector: TiledVector,
    /// The key and then the shape of each block.
    numbers: Vec<usize>,
    places: Vec<(Tile, OddLegs)>,
}

#[derive(Clone, Copy)]
pub(crate) struct PlacedBlock<'a> {
    pub key: &'a [usize],
    pub shape: &'a [usize],
    pub tile: Tile,
    pub odd: OddLegs,
}

impl<'a> PlacedBlock<'a> {
    pub(crate) fn key_at(&self, axes: &[usize]) -> Key {
        axes.iter().map(|&axis| self.key[axis]).collect()
    }

    /// The number of indices of some axes together.
    pub(crate) fn extent(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.shape[axis]).product()
    }

    pub(crate) fn copied_to(self, tile: Tile, is_negated: bool) -> CopiedBlock<'a> {
        CopiedBlock { shape: self.shape, tiles: [self.tile, tile], is_negated }
    }
}

impl Placement {
    /// It has no block yet, and room for `count`.
    pub(crate) fn new(legs: Vec<Leg>, vector: TiledVector, count: usize) -> Self {
        let numbers = Vec::with_capacity(2 * legs.len() * count);
        Self { legs, vector, numbers, places: Vec::with_capacity(count) }
    }

    pub(crate) fn of(structure: &Structure) -> Self {
        let mut placement =
            Self::new(structure.legs.clone(), structure.vector(), structure.blocks.len());
        structure.blocks.iter().for_each(|block| placement.push(&[&block.key], block.tile()));
        placement
    }

    /// Adds the block whose key has these parts.
    pub(crate) fn push(&mut self, key: &[&[usize]], tile: Tile) {
        let start = self.numbers.len();
        key.iter().for_each(|part| self.numbers.extend_from_slice(part));
        let odd = self.legs.iter().enumerate().map(|(axis, leg)| {
            let sector = &leg.sectors()[self.numbers[start + axis]];
            self.numbers.push(sector.size);
            sector.charge.is_odd()
        });
        self.places.push((tile, odd.collect()));
    }

    pub(crate) fn blocks(&self) -> impl ExactSizeIterator<Item = PlacedBlock<'_>> {
        let rank = self.legs.len();
        self.places.iter().enumerate().map(move |(number, &(tile, odd))| {
            let (key, shape) = self.numbers[2 * rank * number..][..2 * rank].split_at(rank);
            PlacedBlock { key, shape, tile, odd }
        })
    }

    /// The axes, from the slowest in memory to the fastest.
    pub(crate) fn memory_order(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.vector.rows.iter().chain(&self.vector.columns).copied()
    }

    /// The copies to a structure whose legs are these in this `order`, with the signs of fermions.
    pub(crate) fn copies_to(
        &self,
        structure: &Structure,
        order: &[usize],
        is_negated: bool,
    ) -> Result<Copies> {
        let copies = self.blocks().map(|block| {
            let tile = structure.block(&block.key_at(order)).tile();
            block.copied_to(tile, block.odd.permuted(order) ^ is_negated)
        });
        let result = TiledVector { len: structure.len, rows: Vec::new(), columns: order.into() };
        Copies::new([self.vector.clone(), result], copies)
    }
}
