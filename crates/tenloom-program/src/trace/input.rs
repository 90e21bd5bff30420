//! Declarations of what a program or sub-program takes.

use tenloom_ops::{DimExpr, ValueType};
use tenloom_tensor::{DType, MAX_RANK, Tensor};

use crate::sizes::check_input;
use crate::{Error, Result};

/// An input of a program. Each axis has a fixed extent, or is a symbol.
#[derive(Clone, Debug)]
pub struct Input {
    dtype: DType,
    rank: usize,
    /// The axes beyond these may have any extent.
    shape: Vec<Option<usize>>,
    pub(super) example: Option<Vec<usize>>,
    pub(super) default: Option<Tensor>,
}

impl Input {
    /// An input of exactly this shape.
    pub fn fixed(dtype: DType, shape: impl IntoIterator<Item = usize>) -> Self {
        Self::partial(dtype, shape.into_iter().map(Some))
    }

    /// An input whose axes given as `None` may have any extent.
    pub fn partial(dtype: DType, shape: impl IntoIterator<Item = Option<usize>>) -> Self {
        let shape = Vec::from_iter(shape);
        Self { dtype, rank: shape.len(), shape, example: None, default: None }
    }

    /// An input of any shape with this many axes.
    pub fn of_rank(dtype: DType, rank: usize) -> Self {
        Self { rank, ..Self::partial(dtype, []) }
    }

    /// Gives the shape of the call that the trace is made for. An op that would fail at that shape
    /// is then refused at once, and [`TraceContext::example`](crate::TraceContext::example) works.
    pub fn with_example(self, shape: &[usize]) -> Self {
        Self { example: Some(shape.into()), ..self }
    }

    /// Gives the tensor that stands in when a call leaves this input out.
    pub fn with_default(self, tensor: Tensor) -> Self {
        Self { default: Some(tensor), ..self }
    }

    /// The type of input number `number`, once its example and default are found to fit.
    pub(super) fn value_type(&self, number: usize) -> Result<ValueType> {
        let input = u32::try_from(number).map_err(|_| Error::TooLarge)?;
        check_rank(self.rank)?;
        let extent = |axis: usize| {
            let fixed = self.shape.get(axis).copied().flatten();
            fixed.map_or(DimExpr::input(input, axis as u32), DimExpr::from)
        };
        let value_type = ValueType::new(self.dtype, (0..self.rank).map(extent));
        if let Some(error) = value_type.shape().iter().find_map(DimExpr::error) {
            return Err(error.into());
        }
        let example = self.example.iter().map(|shape| (self.dtype, &shape[..]));
        let default = self.default.iter().map(|tensor| (tensor.dtype(), tensor.shape()));
        example.chain(default).try_for_each(|given| check_input(number, &value_type, given))?;
        Ok(value_type)
    }
}

pub(super) fn check_rank(rank: usize) -> Result<()> {
    if rank <= MAX_RANK { Ok(()) } else { Err(tenloom_tensor::Error::TooManyAxes { rank }.into()) }
}

/// An input of a sub-program.
#[derive(Clone, Debug)]
pub struct Parameter {
    pub(super) dtype: DType,
    pub(super) shape: Vec<Option<DimExpr>>,
}

impl Parameter {
    /// A parameter whose axes given as `None` may have another extent each time that the
    /// sub-program runs. Each of those gets a run-time symbol of its own.
    pub fn new(dtype: DType, shape: impl IntoIterator<Item = Option<DimExpr>>) -> Self {
        Self { dtype, shape: shape.into_iter().collect() }
    }
}

impl From<&ValueType> for Parameter {
    fn from(value_type: &ValueType) -> Self {
        Self::new(value_type.dtype(), value_type.shape().iter().cloned().map(Some))
    }
}
