//! Conversion to and from dense arrays.

use tenloom_array::{Array, Result, Side, check, s};
use tenloom_ops::ScatterOp;

use crate::charge::tuple;
use crate::error::{at_most, call};
use crate::leg::MOST_ELEMENTS;
use crate::structure::Structure;
use crate::tensor::check_shape;
use crate::{Leg, SymmetricTensor, ToCharge};

impl SymmetricTensor {
    /// Takes the blocks of a dense array. It is an error if any other element is not exactly zero.
    #[track_caller]
    pub fn from_dense(
        legs: impl IntoIterator<Item: AsRef<Leg>>,
        charge: impl ToCharge,
        dense: &Array,
    ) -> Result<Self> {
        call("from_dense", || {
            let tensor = Self::build(legs, charge, |structure| blocks_of(structure, dense))?;
            let is_forbidden =
                tensor.around(Array::ones([tensor.structure.len])?).dense()?.equal(0)?;
            check_none(&tensor.structure, &dense.not_equal(0)?.bitwise_and(is_forbidden)?)?;
            Ok(tensor)
        })
    }

    /// As [`Self::from_dense`], but drops whatever the symmetry forbids, such as rounding errors.
    #[track_caller]
    pub fn project(
        legs: impl IntoIterator<Item: AsRef<Leg>>,
        charge: impl ToCharge,
        dense: &Array,
    ) -> Result<Self> {
        call("project", || Self::build(legs, charge, |structure| blocks_of(structure, dense)))
    }

    /// The whole tensor, with its zeros. One that has no legs gives a scalar.
    #[track_caller]
    pub fn to_dense(&self) -> Result<Array> {
        call("to_dense", || self.dense())
    }

    fn dense(&self) -> Result<Array> {
        let shape = self.structure.dense_shape();
        let len = shape.iter().copied().fold(1, usize::saturating_mul);
        at_most(len, MOST_ELEMENTS, "elements")?;
        let (elements, positions) =
            (self.elements()?, self.structure.positions(&row_major(&shape))?);
        let zeros = Array::full([len], false)?.astype(self.dtype())?;
        zeros.put(ScatterOp::Set, &positions, elements, 0)?.reshape(shape)
    }
}

/// The strides of a dense array.
fn row_major(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len())
        .map(|axis| shape[axis..].iter().copied().fold(1, usize::saturating_mul))
        .collect()
}

fn blocks_of(structure: &Structure, dense: &Array) -> Result<Array> {
    let shape = structure.dense_shape();
    check_shape(dense, &shape, "the dense array")?
        .ravel()?
        .take(&structure.positions(&row_major(&shape))?, 0)
}

/// Fails with the index and the charges of the first stray element. In a trace, that happens when the program runs.
fn check_none(structure: &Structure, is_stray: &Array) -> Result<()> {
    let shape = structure.dense_shape();
    if shape.contains(&0) {
        return Ok(());
    }
    let (first, strides) = (is_stray.ravel()?.argmax(0)?, row_major(&shape));
    let (mut places, mut shown) = (Vec::new(), Vec::new());
    for (axis, leg) in structure.legs.iter().enumerate() {
        let index = first.floor_divide(strides[axis])?.remainder(shape[axis])?;
        let (count, starts) = (leg.sectors().len(), leg.starts().into_iter().map(|it| it as i64));
        let sector =
            Array::from_vec([count], starts.collect())?.searchsorted(&index, Side::Right)?;
        let values = Vec::from_iter(leg.sectors().iter().flat_map(|sector| sector.charge.values()));
        let values = Array::from_vec([count, values.len() / count], values)?;
        let charge = values.take(&sector.subtract(1)?, 0)?;
        shown.push(index);
        for number in 0..structure.charge.values().count() {
            shown.push(charge.slice(s![number])?);
        }
        let blanks = tuple(structure.charge.values().map(|_| "{}"));
        places
            .push(format!("index {{}} of leg {axis} has the charge {blanks} {}", leg.direction()));
    }
    let message = format!(
        "from_dense: an element is not zero although its charges do not add up to {}{}{}",
        structure.charge,
        if places.is_empty() { "" } else { ": " },
        places.join(", ")
    );
    check(&is_stray.any(..)?.invert()?, &message, &Vec::from_iter(&shown))
}
