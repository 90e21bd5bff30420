//! Which blocks a tensor has, and where they lie in its buffer.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenloom_array::{Array, Error};
use tenloom_ops::grouped::{CopiedBlock, Tile, TiledVector};

use crate::error::at_most;
use crate::leg::{Counts, MOST_BLOCKS, MOST_ELEMENTS};
use crate::signs::OddLegs;
use crate::{Charge, Leg, Problem, Sector};

/// The number of a sector on each of some legs.
pub(crate) type Key = SmallVec<[usize; 6]>;

/// Every block that the legs and the total charge allow, in lexicographic order of their keys. Each is row-major, and
/// follows the one before it in the buffer.
pub(crate) struct Structure {
    pub legs: Vec<Leg>,
    pub charge: Charge,
    pub blocks: Vec<Block>,
    /// The number of elements of all blocks.
    pub len: usize,
    pub encoded: OnceLock<Arc<[i64]>>,
}

#[derive(Clone)]
pub(crate) struct Block {
    pub key: Key,
    pub shape: SmallVec<[usize; 6]>,
    pub start: usize,
}

impl Block {
    /// Where it is in the [vector](Structure::vector), as one row.
    pub(crate) fn tile(&self) -> Tile {
        Tile { start: self.start, pitch: 0 }
    }

    pub(crate) fn copied_to(&self, tile: Tile, is_negated: bool) -> CopiedBlock<'_> {
        CopiedBlock { shape: &self.shape, tiles: [self.tile(), tile], is_negated }
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

impl Structure {
    pub(crate) fn new(legs: Vec<Leg>, charge: &Charge) -> Result<Self, Problem> {
        at_most(legs.len(), OddLegs::CAPACITY, "legs")?;
        let charge = Leg::common_zero(&legs, charge)?.plus(charge);
        let (mut blocks, mut len) = (Vec::new(), 0);
        for key in allowed_keys(&legs, &charge)? {
            let shape: SmallVec<_> =
                legs.iter().zip(&key).map(|(leg, &i)| leg.sectors()[i].size).collect();
            let start = len;
            len = shape.iter().copied().fold(1, usize::saturating_mul).saturating_add(len);
            blocks.push(Block { key, shape, start });
        }
        at_most(len, MOST_ELEMENTS, "elements")?;
        Ok(Self { legs, charge, blocks, len, encoded: OnceLock::new() })
    }

    /// With the dual legs and charge, which allow the same blocks.
    pub(crate) fn dual(&self) -> Self {
        let (legs, charge) = (self.legs.iter().map(Leg::dual).collect(), self.charge.dual());
        Self { legs, charge, blocks: self.blocks.clone(), len: self.len, encoded: OnceLock::new() }
    }

    pub(crate) fn vector(&self) -> TiledVector {
        TiledVector::row_major(self.len, self.legs.len())
    }

    /// For each stored element, its position in a dense array with these strides.
    pub(crate) fn positions(&self, strides: &[usize]) -> Result<Array, Error> {
        let (starts, mut all) = (Vec::from_iter(self.legs.iter().map(Leg::starts)), Vec::new());
        all.try_reserve_exact(self.len).map_err(Error::custom)?;
        for Block { key, shape, start } in &self.blocks {
            all.push(
                (0..key.len()).map(|axis| starts[axis][key[axis]] * strides[axis]).sum::<usize>()
                    as i64,
            );
            for (extent, &stride) in shape.iter().zip(strides).rev() {
                let period = all.len() - start;
                (*start..start + period * (extent - 1))
                    .for_each(|i| all.push(all[i] + stride as i64));
            }
        }
        Array::from_vec([self.len], all)
    }

    /// Roughly the memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let sectors = self.legs.iter().map(|leg| size_of_val(leg.sectors())).sum::<usize>();
        size_of::<Self>()
            + size_of_val(&self.blocks[..])
            + sectors
            + size_of_val(&self.encoded()[..])
    }

    /// The key must be allowed.
    pub(crate) fn block(&self, key: &[usize]) -> &Block {
        &self.blocks[self.blocks.partition_point(|block| block.key[..] < *key)]
    }

    pub(crate) fn sectors<'a>(&'a self, block: &'a Block) -> impl Iterator<Item = &'a Sector> {
        self.legs.iter().zip(&block.key).map(|(leg, &i)| &leg.sectors()[i])
    }

    pub(crate) fn charges(&self, block: &Block) -> Vec<Charge> {
        self.sectors(block).map(|sector| sector.charge.clone()).collect()
    }

    pub(crate) fn odd_legs(&self, block: &Block) -> OddLegs {
        self.sectors(block).map(|sector| sector.charge.is_odd()).collect()
    }

    pub(crate) fn legs_at(&self, axes: &[usize]) -> Vec<Leg> {
        axes.iter().map(|&axis| self.legs[axis].clone()).collect()
    }

    pub(crate) fn dense_shape(&self) -> Vec<usize> {
        self.legs.iter().map(Leg::size).collect()
    }
}

/// The axes below `rank` that are not among these, ascending.
pub(crate) fn other_axes(rank: usize, axes: &[usize]) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

/// A key grows a leg at a time, and only while the other legs can still supply the charge that it lacks. So the work is
/// in proportion to the blocks that there are, and not to all combinations of sectors.
fn allowed_keys(legs: &[Leg], charge: &Charge) -> Result<Vec<Key>, Problem> {
    let mut of_later_legs = vec![Counts::from([(charge.zero(), 1)])];
    for leg in legs.iter().skip(1).rev() {
        of_later_legs.push(leg.convolve(&of_later_legs[of_later_legs.len() - 1], |_| 1)?);
    }
    // Many keys lack the same charge, so each has its number among those that are lacking.
    let (mut keys, mut lacking) = (vec![(Key::new(), 0)], vec![charge.clone()]);
    for (leg, completions) in legs.iter().zip(of_later_legs.iter().rev()) {
        let flows = Vec::from_iter((0..leg.sectors().len()).map(|i| leg.flow(i)));
        let sums = lacking.len().saturating_mul(flows.len().min(completions.len()));
        at_most(sums, MOST_BLOCKS, "sums of charges")?;
        let (sectors, completions) =
            (FxHashMap::from_iter(flows.iter().zip(0..)), FxHashMap::from_iter(completions));
        let mut numbers = FxHashMap::default();
        // Each is a sector, the number of what then lacks, and how many keys that leads to.
        let choices_for = |charge: &Charge| {
            let mut choices = Vec::new();
            let mut choose = |sector: usize, rest, count: usize| {
                let next = numbers.len();
                choices.push((sector, *numbers.entry(rest).or_insert(next), count));
            };
            if flows.len() < completions.len() {
                for (sector, flow) in flows.iter().enumerate() {
                    if let Some((&rest, &&count)) = completions.get_key_value(&charge.minus(flow)) {
                        choose(sector, rest, count);
                    }
                }
            } else {
                for (&rest, &&count) in &completions {
                    if let Some(&sector) = sectors.get(&charge.minus(rest)) {
                        choose(sector, rest, count);
                    }
                }
            }
            choices.sort_unstable();
            choices
        };
        let choices = Vec::from_iter(lacking.iter().map(choices_for));
        let counts = keys.iter().flat_map(|(_, own)| &choices[*own]).map(|choice| choice.2);
        at_most(counts.fold(0, usize::saturating_add), MOST_BLOCKS, "blocks")?;
        let mut longer = Vec::new();
        for (key, own) in &keys {
            longer.extend(choices[*own].iter().map(|&(sector, rest, _)| {
                let mut key = Key::from_slice(key);
                key.push(sector);
                (key, rest)
            }));
        }
        (keys, lacking) = (longer, vec![charge.zero(); numbers.len()]);
        numbers.into_iter().for_each(|(charge, number)| lacking[number].clone_from(charge));
    }
    Ok(keys
        .into_iter()
        .filter(|(_, rest)| lacking[*rest].is_neutral())
        .map(|(key, _)| key)
        .collect())
}
