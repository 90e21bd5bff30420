//! Python's `x[key]`, in terms of slices and of arrays of indices.

use pyo3::exceptions::PyIndexError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyInt, PyList, PySlice, PyTuple};
use tenloom::tensor::Kind;
use tenloom::{Array, DType, Error, Index, NewAxis, Result, ScatterOp, broadcast_arrays, select};

use crate::arguments::to_array;

/// What stands between the brackets.
pub(crate) struct Key(Vec<Item>);

enum Item {
    Position(i64),
    Range(Index),
    NewAxis,
    Ellipsis,
    Indices(Array),
    Mask(Array),
}

impl FromPyObject<'_, '_> for Key {
    type Error = PyErr;

    fn extract(key: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match key.cast::<PyTuple>() {
            Ok(items) => {
                items.iter().map(|item| Item::new(&item)).collect::<PyResult<_>>().map(Self)
            }
            Err(_) => Ok(Self(vec![Item::new(&key)?])),
        }
    }
}

impl Item {
    fn new(item: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = item.py();
        if item.is_none() {
            return Ok(Self::NewAxis);
        } else if item.is_instance_of::<PyEllipsis>() {
            return Ok(Self::Ellipsis);
        } else if item.is_instance_of::<PyInt>() && !item.is_instance_of::<PyBool>() {
            return saturated(item).map(Self::Position);
        } else if item.is_instance_of::<PySlice>() {
            let part = |name| {
                Some(item.getattr(name)?)
                    .filter(|it| !it.is_none())
                    .map(|it| saturated(&it))
                    .transpose()
            };
            let range: Index = match (part(intern!(py, "start"))?, part(intern!(py, "stop"))?) {
                (Some(start), Some(stop)) => (start..stop).into(),
                (Some(start), None) => (start..).into(),
                (None, Some(stop)) => (..stop).into(),
                (None, None) => (..).into(),
            };
            return Ok(Self::Range(range.step(part(intern!(py, "step"))?.unwrap_or(1) as isize)));
        }
        let is_empty_list = item.cast::<PyList>().is_ok_and(|list| list.is_empty());
        match to_array(item, is_empty_list.then_some(DType::I64)) {
            Ok(mask) if mask.dtype() == DType::Bool => Ok(Self::Mask(mask)),
            Ok(indices) if matches!(indices.dtype().kind(), Kind::Signed | Kind::Unsigned) => {
                Ok(Self::Indices(indices))
            }
            _ => Err(PyIndexError::new_err(format!(
                "an index must be an integer, a slice, `...`, None, or an array of integers or bools, not {item:?}"
            ))),
        }
    }

    /// The number of the array's axes that it stands for.
    fn axes(&self) -> usize {
        match self {
            Self::NewAxis | Self::Ellipsis => 0,
            Self::Mask(mask) => mask.rank(),
            _ => 1,
        }
    }
}

/// An integer of any size, limited to a range that no extent reaches.
fn saturated(integer: &Bound<'_, PyAny>) -> PyResult<i64> {
    const LIMIT: i64 = 1 << 62;
    match integer.extract::<i64>() {
        Err(_) if integer.is_instance_of::<PyInt>() => {
            Ok(if integer.lt(0)? { -LIMIT } else { LIMIT })
        }
        number => Ok(number?.clamp(-LIMIT, LIMIT)),
    }
}

/// A key as a slice, followed by arrays of indices into some of the slice's axes.
#[derive(Default)]
struct Plan {
    slice: Vec<Index>,
    indices: Vec<Array>,
    /// The axis of the slice for each of the `indices`, and then its other axes.
    order: Vec<usize>,
    /// Where the axes of the indices stand in the result.
    place: usize,
}

impl Key {
    pub(crate) fn read(&self, x: &Array) -> Result<Array> {
        if let Some(mask) = self.only_mask(x)? {
            return x.extract(mask);
        }
        let plan = self.plan(x)?;
        let part = x.slice(&plan.slice)?;
        if plan.indices.is_empty() {
            return Ok(part);
        }
        let taken = part.transpose(&plan.order)?.take_at(&plan.indices)?;
        taken.transpose(plan.arrangement())
    }

    /// A copy of `x`, with other values where [`Self::read`] would read.
    pub(crate) fn write(&self, x: &Array, values: &Array) -> Result<Array> {
        if matches!(self.0[..], [Item::Ellipsis])
            && values.rank() <= x.rank()
            && values.device() == x.device()
        {
            return values.broadcast_to(x.dims());
        }
        if let Some(mask) = self.only_mask(x)?.filter(|_| values.rank() == 0) {
            return select(&mask.expand_dims(Vec::from_iter(mask.rank()..x.rank()))?, values, x);
        }
        let plan = self.plan(x)?;
        if plan.indices.is_empty() {
            return x.with_slice(&plan.slice, values);
        }
        let (part, arrangement) =
            (x.slice(&plan.slice)?.transpose(&plan.order)?, plan.arrangement());
        let added = Vec::from_iter(0..arrangement.len().saturating_sub(values.rank()));
        let values = values.expand_dims(added)?.transpose(inverse(&arrangement))?;
        let written = part.put_at(ScatterOp::Set, &plan.indices, values)?;
        x.with_slice(&plan.slice, written.transpose(inverse(&plan.order))?)
    }

    fn only_mask(&self, x: &Array) -> Result<Option<&Array>> {
        let [Item::Mask(mask)] = &self.0[..] else { return Ok(None) };
        check_mask(x, mask, 0).map(|()| Some(mask))
    }

    fn plan(&self, x: &Array) -> Result<Plan> {
        let named: usize = self.0.iter().map(Item::axes).sum();
        let Some(unnamed) = x.rank().checked_sub(named) else {
            return Err(index_error(format!(
                "there are {named} indices for an array of {} axes",
                x.rank()
            )));
        };
        if self.0.iter().filter(|item| matches!(item, Item::Ellipsis)).count() > 1 {
            return Err(index_error("an index may have only one `...`".into()));
        }
        let has_arrays = self.0.iter().any(|item| matches!(item, Item::Indices(_) | Item::Mask(_)));
        let (mut plan, mut axis, mut indexing_items) = (Plan::default(), 0, Vec::new());
        for (number, item) in self.0.iter().enumerate() {
            let whole = |count| vec![Index::from(..); count];
            let (parts, indices) = match item {
                // Beside an array, an integer counts as one, which decides where the axes go.
                Item::Position(position) if has_arrays => {
                    (whole(1), vec![Array::scalar(*position)?])
                }
                Item::Position(position) => (vec![(*position).into()], Vec::new()),
                Item::Range(range) => (vec![range.clone()], Vec::new()),
                Item::NewAxis => (vec![NewAxis.into()], Vec::new()),
                Item::Ellipsis => (whole(unnamed), Vec::new()),
                Item::Indices(indices) => (whole(1), vec![indices.clone()]),
                Item::Mask(mask) if mask.rank() == 0 => {
                    (vec![NewAxis.into()], vec![mask.flatnonzero()?])
                }
                Item::Mask(mask) => {
                    (whole(mask.rank()), check_mask(x, mask, axis).and_then(|()| mask.nonzero())?)
                }
            };
            axis += if matches!(item, Item::Ellipsis) { unnamed } else { item.axes() };
            indexing_items.extend((!indices.is_empty()).then_some(number));
            plan.order.extend((plan.slice.len()..).take(indices.len()));
            plan.slice.extend(parts);
            plan.indices.extend(indices);
        }
        if has_arrays {
            let are_adjacent = indexing_items.windows(2).all(|pair| pair[1] == pair[0] + 1);
            plan.place = if are_adjacent { plan.order[0] } else { 0 };
            let others =
                (0..plan.slice.len() + x.rank() - axis).filter(|axis| !plan.order.contains(axis));
            plan.order.extend(Vec::from_iter(others));
            plan.indices =
                broadcast_arrays(&plan.indices).map_err(|error| index_error(error.to_string()))?;
        }
        Ok(plan)
    }
}

impl Plan {
    /// The transposition from what `take_at` gives to the result.
    fn arrangement(&self) -> Vec<usize> {
        let leading = self.indices[0].rank();
        let mut axes = Vec::from_iter(0..leading + self.order.len() - self.indices.len());
        axes[..leading + self.place].rotate_left(leading);
        axes
    }
}

fn inverse(permutation: &[usize]) -> Vec<usize> {
    let mut positions = Vec::from_iter(0..permutation.len());
    positions.sort_by_key(|&position| permutation[position]);
    positions
}

fn check_mask(x: &Array, mask: &Array, first_axis: usize) -> Result<()> {
    const NEED: &str = "a mask must have the extents of the axes that it indexes";
    let own = x.dims();
    for (axis, extent) in (first_axis..).zip(mask.dims()) {
        if !own.get(axis).map_or(Ok(false), |own| own.require_equal(extent, NEED))? {
            return Err(index_error(format!(
                "{NEED}; given {:?} at axis {first_axis} of {own:?}",
                mask.dims()
            )));
        }
    }
    Ok(())
}

fn index_error(message: String) -> Error {
    Error::custom(PyIndexError::new_err(message))
}
