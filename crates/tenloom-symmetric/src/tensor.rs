//! The tensor, and how to make one.

use std::sync::Arc;

use tenloom_array::{Array, Operand, Result, as_caller, concatenate, s};
use tenloom_runtime::Device;
use tenloom_tensor::DType;

use crate::error::call;
use crate::structure::Structure;
use crate::{Charge, Direction, Leg, Problem, ToCharge};

/// A tensor that is zero wherever the charges of its outgoing legs, less those of its incoming legs, differ from its total
/// charge. It keeps all the other blocks in one array, and is cheap to clone.
#[derive(Clone)]
pub struct SymmetricTensor {
    pub(crate) structure: Arc<Structure>,
    pub(crate) data: Array,
}

impl SymmetricTensor {
    /// Makes the data for the blocks that the legs and the charge allow.
    pub(crate) fn build(
        legs: impl IntoIterator<Item: AsRef<Leg>>,
        charge: impl ToCharge,
        data: impl FnOnce(&Structure) -> Result<Array>,
    ) -> Result<Self> {
        let legs = legs.into_iter().map(|leg| leg.as_ref().clone()).collect();
        let structure = Arc::new(Structure::new(legs, &charge.to_charge())?);
        Ok(Self { data: data(&structure)?, structure })
    }

    /// A tensor whose blocks are zero.
    #[track_caller]
    pub fn zeros(
        legs: impl IntoIterator<Item: AsRef<Leg>>,
        charge: impl ToCharge,
        dtype: DType,
    ) -> Result<Self> {
        call("zeros", || Self::build(legs, charge, |it| Array::zeros([it.len])?.astype(dtype)))
    }

    /// A tensor whose blocks are filled as by [`Array::normal`].
    #[track_caller]
    pub fn normal(
        legs: impl IntoIterator<Item: AsRef<Leg>>,
        charge: impl ToCharge,
        dtype: DType,
        seed: impl Into<Operand>,
    ) -> Result<Self> {
        call("normal", || Self::build(legs, charge, |it| Array::normal([it.len], dtype, seed)))
    }

    /// Asks a function for each allowed block, by its charges and its shape.
    #[track_caller]
    pub fn from_fn(
        legs: impl IntoIterator<Item: AsRef<Leg>>,
        charge: impl ToCharge,
        mut block: impl FnMut(&[Charge], &[usize]) -> Result<Array>,
    ) -> Result<Self> {
        let data = |structure: &Structure| {
            let pieces = structure.blocks.iter().map(|it| {
                let given = as_caller(|| block(&structure.charges(it), &it.shape))?;
                check_shape(&given, &it.shape, "a block")?.ravel()
            });
            let pieces = pieces.collect::<Result<Vec<_>>>()?;
            if pieces.is_empty() { Array::zeros([0]) } else { concatenate(pieces, 0) }
        };
        call("from_fn", || Self::build(legs, charge, data))
    }

    /// The identity in `f64`. Its legs are this leg's outgoing form and then its incoming one.
    #[track_caller]
    pub fn eye(leg: &Leg) -> Result<Self> {
        let out = if leg.direction() == Direction::Out { leg.clone() } else { leg.dual() };
        let data = |structure: &Structure| {
            let [rows, columns] = [[1, 0], [0, 1]].map(|strides| structure.positions(&strides));
            rows?.equal(columns?)?.astype(DType::F64)
        };
        call("eye", || Self::build([&out, &out.dual()], Charge::neutral(), data))
    }

    /// The same legs and charge around other [data](Self::data).
    #[track_caller]
    pub fn with_data(&self, data: Array) -> Result<Self> {
        call("with_data", || Self::checked(self.structure.clone(), data))
    }

    /// The same tensor on a device, as [`Array::to`] gives.
    #[track_caller]
    pub fn to(&self, device: &Device) -> Result<Self> {
        call("to", || Ok(self.around(self.data.to(device)?)))
    }

    /// The data may be a batch.
    pub(crate) fn checked(structure: Arc<Structure>, data: Array) -> Result<Self> {
        let mut needed = data.shape()?;
        needed.pop();
        needed.push(structure.len);
        check_shape(&data, &needed, "the data")?;
        Ok(Self { structure, data })
    }

    pub(crate) fn around(&self, data: Array) -> Self {
        Self { structure: self.structure.clone(), data }
    }

    /// The elements of all blocks, in the order of [`Self::blocks`] and row-major within each.
    ///
    /// They are along the last axis. Any others are a batch, which only `vmap` and `scan` take apart.
    pub fn data(&self) -> &Array {
        &self.data
    }

    /// The data, unless it is a batch.
    pub(crate) fn elements(&self) -> Result<&Array> {
        check_shape(&self.data, &[self.structure.len], "outside `vmap`, a tensor's data")
    }

    /// The charges and the elements of each block, in lexicographic order of the legs' sectors.
    #[track_caller]
    pub fn blocks(&self) -> Result<Vec<(Vec<Charge>, Array)>> {
        call("blocks", || {
            let (structure, data) = (&self.structure, self.elements()?);
            let blocks = structure.blocks.iter().map(|block| {
                let elements = data.slice(s![block.start..block.start + block.len()])?;
                Ok((structure.charges(block), elements.reshape(&block.shape[..])?))
            });
            blocks.collect()
        })
    }

    /// One leg for each axis.
    pub fn legs(&self) -> &[Leg] {
        &self.structure.legs
    }

    /// The number of legs.
    pub fn rank(&self) -> usize {
        self.legs().len()
    }

    /// The total charge.
    pub fn charge(&self) -> &Charge {
        &self.structure.charge
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.data.dtype()
    }
}

impl AsRef<SymmetricTensor> for SymmetricTensor {
    fn as_ref(&self) -> &Self {
        self
    }
}

pub(crate) fn check_shape<'a>(
    array: &'a Array,
    needed: &[usize],
    what: &'static str,
) -> Result<&'a Array> {
    match array.shape()? {
        found if found == needed => Ok(array),
        found => Err(Problem::Shape { what, found, needed: needed.into() }.into()),
    }
}
