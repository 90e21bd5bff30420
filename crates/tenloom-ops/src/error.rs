use std::fmt;

use tenloom_tensor::DType;

use crate::{DTypeSet, DimError, Guard, ValueType};

/// Why an op does not apply to its operands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    op: String,
    operands: Vec<ValueType>,
    problem: Problem,
}

impl OpError {
    pub(crate) fn new(op: &str, operands: &[&ValueType], problem: Problem) -> Self {
        let operands = operands.iter().map(|&operand| operand.clone()).collect();
        Self(Box::new(Details { op: op.into(), operands, problem }))
    }

    /// The name of the op.
    pub fn op(&self) -> &str {
        &self.0.op
    }

    /// The types of its operands.
    pub fn operands(&self) -> &[ValueType] {
        &self.0.operands
    }

    /// What is wrong with them.
    pub fn problem(&self) -> &Problem {
        &self.0.problem
    }
}

impl fmt::Display for OpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OPERANDS_SHOWN: usize = 8;
        write!(f, "{}: {}", self.op(), self.problem())?;
        for (i, operand) in self.operands().iter().enumerate().take(OPERANDS_SHOWN) {
            write!(f, "{}{operand}", if i == 0 { "; given " } else { ", " })?;
        }
        f.write_str(if self.operands().len() > OPERANDS_SHOWN { ", ..." } else { "" })
    }
}

impl std::error::Error for OpError {}

/// What a shape rule found wrong. Operands count from 0.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Problem {
    #[error("takes {needed} operand(s), not {found}")]
    OperandCount { needed: usize, found: usize },

    #[error("takes {accepted}, not {found}")]
    Unsupported { accepted: DTypeSet, found: DType },

    #[error("operand {operand} must be {needed}, not {found}")]
    DType { operand: usize, needed: DType, found: DType },

    #[error("operand {operand} must have rank {needed}, not {found}")]
    Rank { operand: usize, needed: usize, found: usize },

    #[error("{axes:?} must be distinct axes below {rank}")]
    Axes { axes: Vec<usize>, rank: usize },

    #[error("{need}, but {guard} is false")]
    Size { need: &'static str, guard: Guard },

    #[error(transparent)]
    Dim(#[from] DimError),

    /// A need that has no sizes to show.
    #[error("{0}")]
    Invalid(&'static str),

    /// Anything else, such as an extension's own reason.
    #[error("{0}")]
    Other(String),
}
