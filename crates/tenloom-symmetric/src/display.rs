//! Legs and tensors as text.

use std::fmt::{self, Debug, Display, Formatter};

use crate::{Direction, Leg, SymmetricTensor};

/// Further blocks are only counted.
const MOST_SHOWN: usize = 12;

impl Display for Direction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Out { "out" } else { "in" })
    }
}

/// The direction, and each charge with its size: `out {-1: 2, 1: 3}`. The parts of a fused leg follow.
impl Display for Leg {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let sectors = self.sectors().iter().map(|it| format!("{}: {}", it.charge, it.size));
        write!(f, "{} {{{}}}", self.direction(), Vec::from_iter(sectors).join(", "))?;
        let parts = Vec::from_iter(self.parts().iter().map(Self::to_string));
        if parts.is_empty() { Ok(()) } else { write!(f, " of [{}]", parts.join(", ")) }
    }
}

impl Debug for Leg {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// The legs, without the elements.
impl Debug for SymmetricTensor {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let own = &self.structure;
        write!(f, "{}{:?} with the charge {:?}, ", self.dtype(), own.dense_shape(), own.charge)?;
        write!(f, "{} elements in {} blocks", own.len, own.blocks.len())?;
        own.legs.iter().enumerate().try_for_each(|(axis, leg)| write!(f, "\nleg {axis}: {leg}"))
    }
}

/// The legs, and then the first blocks. A batch shows its data instead.
impl Display for SymmetricTensor {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Debug::fmt(self, f)?;
        let Ok(blocks) = self.blocks() else { return write!(f, "\n{}", self.data) };
        for (charges, block) in blocks.iter().take(MOST_SHOWN) {
            let charges = Vec::from_iter(charges.iter().map(ToString::to_string));
            writeln!(f, "\nblock [{}]:", charges.join(", "))?;
            Display::fmt(block, f)?;
        }
        match blocks.len().saturating_sub(MOST_SHOWN) {
            0 => Ok(()),
            rest => write!(f, "\nand {rest} more blocks"),
        }
    }
}
