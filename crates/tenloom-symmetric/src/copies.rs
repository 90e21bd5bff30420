//! Moving blocks from one vector to another.

use std::sync::Arc;

use tenloom_array::{Array, Error, Result, apply_op};
use tenloom_ops::Op;
use tenloom_ops::grouped::{CopiedBlock, CopyGroup, TiledVector};

/// One grouped copy, or none if that would leave every element where it is.
pub(crate) struct Copies(Option<Arc<CopyGroup>>);

impl Copies {
    /// The result is zero where no block lands.
    pub(crate) fn new<'a>(
        vectors: [TiledVector; 2],
        blocks: impl IntoIterator<Item = CopiedBlock<'a>>,
    ) -> Result<Self> {
        let group = CopyGroup::new(vectors, blocks).map_err(Error::custom)?;
        Ok(Self((!group.is_identity()).then(|| group.into())))
    }

    pub(crate) fn apply(&self, source: &Array) -> Result<Array> {
        let Some(group) = self.0.clone() else { return Ok(source.clone()) };
        Ok(apply_op(Op::GroupedCopy { group }, [source])?.swap_remove(0))
    }

    /// The copies that undo these.
    pub(crate) fn reversed(&self) -> Self {
        Self(self.0.as_ref().map(|group| group.reversed().into()))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.as_deref().map_or(0, CopyGroup::bytes)
    }
}
