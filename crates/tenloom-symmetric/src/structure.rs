//! Which blocks a tensor has, and where they lie in its buffer.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::copies::{Dims, Region};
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

pub(crate) struct Block {
    pub key: Key,
    pub shape: Dims,
    pub start: usize,
}

impl Block {
    pub(crate) fn region(&self) -> Region {
        Region::row_major(self.start, &self.shape)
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
            let shape: Dims =
                legs.iter().zip(&key).map(|(leg, &i)| leg.sectors()[i].size).collect();
            let start = len;
            len = shape.iter().copied().fold(1, usize::saturating_mul).saturating_add(len);
            blocks.push(Block { key, shape, start });
        }
        at_most(len, MOST_ELEMENTS, "elements")?;
        Ok(Self { legs, charge, blocks, len, encoded: OnceLock::new() })
    }

    /// A neutral tensor without sectors may have no group yet. This gives it that of `zero`.
    pub(crate) fn in_group(self: &Arc<Self>, zero: &Charge) -> Result<Arc<Self>, Problem> {
        if self.charge != Charge::neutral() {
            return Ok(self.clone());
        }
        Self::new(self.legs.clone(), zero).map(Arc::new)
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

    /// The axes that are not among these, ascending.
    pub(crate) fn others(&self, axes: &[usize]) -> Vec<usize> {
        (0..self.legs.len()).filter(|axis| !axes.contains(axis)).collect()
    }

    pub(crate) fn dense_shape(&self) -> Vec<usize> {
        self.legs.iter().map(Leg::size).collect()
    }
}

/// A key grows a leg at a time, and only while the other legs can still supply the charge that it lacks. So the work is
/// in proportion to the blocks that there are, and not to all combinations of sectors.
fn allowed_keys(legs: &[Leg], charge: &Charge) -> Result<Vec<Key>, Problem> {
    let (mut completions, mut of_later_legs) = (Counts::from([(charge.zero(), 1)]), Vec::new());
    for leg in legs.iter().rev() {
        let longer = leg.convolve(&completions, |_| 1)?;
        of_later_legs.push(std::mem::replace(&mut completions, longer));
    }
    let Some(&count) = completions.get(charge) else { return Ok(Vec::new()) };
    at_most(count, MOST_BLOCKS, "blocks")?;

    let mut keys = vec![(Key::new(), charge.clone())];
    for (leg, completions) in legs.iter().zip(of_later_legs.iter().rev()) {
        let mut longer = Vec::new();
        for (key, lacking) in &keys {
            let choices = (0..leg.sectors().len()).map(|i| (i, lacking.minus(&leg.flow(i))));
            for (i, lacking) in choices.filter(|(_, lacking)| completions.contains_key(lacking)) {
                longer.push((key.iter().copied().chain([i]).collect(), lacking));
            }
        }
        keys = longer;
    }
    Ok(keys.into_iter().map(|(key, _)| key).collect())
}
