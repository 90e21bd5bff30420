//! Moving blocks from one buffer to another.

use std::cmp::Ordering;

use smallvec::SmallVec;
use tenloom_array::{Array, Error, Result, concatenate};

/// A number for each axis.
pub(crate) type Dims = SmallVec<[usize; 6]>;

/// Where a block lies in a buffer.
#[derive(Clone)]
pub(crate) struct Region {
    pub start: usize,
    pub strides: Dims,
}

impl Region {
    pub(crate) fn row_major(start: usize, shape: &[usize]) -> Self {
        let mut region = Self { start, strides: Dims::from_elem(0, shape.len()) };
        region.merge(0..shape.len(), shape, 1);
        region
    }

    /// Lays some axes out as one row-major index that has this stride.
    pub(crate) fn merge(
        &mut self,
        axes: impl DoubleEndedIterator<Item = usize>,
        shape: &[usize],
        mut stride: usize,
    ) {
        for axis in axes.rev() {
            self.strides[axis] = stride;
            stride *= shape[axis];
        }
    }
}

#[derive(Clone)]
pub(crate) struct BlockCopy {
    pub shape: Dims,
    pub from: Region,
    pub to: Region,
    pub is_negated: bool,
}

impl BlockCopy {
    /// The copy that undoes this one.
    pub(crate) fn inverse(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }
}

/// Some copies, prepared as one gather. It reads from the source, then a zero, and then the negated source.
pub(crate) enum Gather {
    /// The copies leave every element where it is.
    Identity,
    Plain(Array),
    WithZero(Array),
    WithSigns(Array),
}

impl Gather {
    /// `lens` are the numbers of elements of the source and of the result, which is zero where no block lands.
    pub(crate) fn new(
        copies: impl IntoIterator<Item = BlockCopy>,
        lens: [usize; 2],
    ) -> Result<Self> {
        let ([zero, len], mut positions) = (lens, Vec::new());
        positions.try_reserve_exact(len).map_err(Error::custom)?;
        positions.resize(len, zero as i64);
        for copy in copies {
            let from = copy.from.start + if copy.is_negated { zero + 1 } else { 0 };
            fill(&mut positions, &copy, 0, [from, copy.to.start]);
        }
        if positions.iter().copied().eq(0..zero as i64) {
            return Ok(Self::Identity);
        }
        let kind = match positions.iter().copied().fold(0, i64::max).cmp(&(zero as i64)) {
            Ordering::Less => Self::Plain,
            Ordering::Equal => Self::WithZero,
            Ordering::Greater => Self::WithSigns,
        };
        Array::from_vec([len], positions).map(kind)
    }

    pub(crate) fn apply(&self, source: &Array) -> Result<Array> {
        let padded = || source.pad([(0, 1)], 0);
        match self {
            Self::Identity => Ok(source.clone()),
            Self::Plain(positions) => source.take(positions, 0),
            Self::WithZero(positions) => padded()?.take(positions, 0),
            Self::WithSigns(positions) => {
                concatenate([padded()?, source.negative()?], 0)?.take(positions, 0)
            }
        }
    }
}

/// A buffer of `len` elements, which are zero where no block lands.
pub(crate) fn copy_blocks(
    source: &Array,
    copies: impl IntoIterator<Item = BlockCopy>,
    len: usize,
) -> Result<Array> {
    Gather::new(copies, [source.dim(0)?.value()?, len])?.apply(source)
}

/// Notes where each element of a block comes from, over the axes from `axis` on.
fn fill(positions: &mut [i64], copy: &BlockCopy, axis: usize, [from, to]: [usize; 2]) {
    let Some(&extent) = copy.shape.get(axis) else {
        positions[to] = from as i64;
        return;
    };
    let (from_stride, to_stride) = (copy.from.strides[axis], copy.to.strides[axis]);
    let steps = (0..extent).map(|i| [from + i * from_stride, to + i * to_stride]);
    if axis + 1 == copy.shape.len() {
        steps.for_each(|[from, to]| positions[to] = from as i64);
    } else {
        steps.for_each(|offsets| fill(positions, copy, axis + 1, offsets));
    }
}
