//! What can go wrong with charges and legs.

use tenloom_array::{Error, ErrorKind, Result, call_as};
use tenloom_ops::linalg::Defect;

use crate::{Charge, Leg};

/// The cause that [`ErrorKind::Custom`] holds when a function of this crate refuses charges or legs.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{function}: {problem}")]
#[non_exhaustive]
pub struct SymmetryError {
    /// The function that was called.
    pub function: &'static str,
    /// What was wrong.
    pub problem: Problem,
}

/// What is wrong with some charges or legs.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Problem {
    #[error("charges of {} and of {} cannot be combined", .0[0], .0[1])]
    Groups([String; 2]),

    #[error("{0} has no parity; a number of fermions needs an even modulus")]
    NoParity(String),

    #[error("the charge {0} is too large; its numbers may be up to 2^48 in modulus")]
    LargeCharge(Charge),

    #[error("the charge {0} is given twice; give it once, with the sum of its sizes")]
    RepeatedCharge(Charge),

    /// `places` say in words where the two legs are.
    #[error("{} is {}, but {} is {}; they need {need}", places[0], legs[0], places[1], legs[1])]
    Legs { places: Box<[String; 2]>, legs: [Leg; 2], need: &'static str },

    #[error("the tensors have {} and {} legs", .0[0], .0[1])]
    Ranks([usize; 2]),

    #[error("an operator must have as many legs on each side, but has {} and {}", .0[0], .0[1])]
    NotSquare([usize; 2]),

    #[error("the total charge is {found}, but must be {needed}")]
    TotalCharge { found: Charge, needed: Charge },

    #[error(
        "label {label} stands {count} time(s) with the output; it must stand twice, since a sum over one leg or a diagonal \
         does not conserve charge"
    )]
    Label { label: String, count: usize },

    #[error("leg {axis} is {leg}, which was not made by fusing")]
    NotFused { axis: usize, leg: Leg },

    #[error("{what} must have the shape {needed:?}, not {found:?}")]
    Shape { what: &'static str, found: Vec<usize>, needed: Vec<usize> },

    #[error("the matrix of the sector of charge {charge} {defect}")]
    Matrix { charge: Charge, defect: Defect },

    #[error("{kept} values of charge {charge} are to be kept, but there are only {count}")]
    TooFewValues { charge: Charge, kept: usize, count: usize },

    #[error(
        "the new leg depends on the values, which a trace does not know; instead of limits, give an earlier left factor to keep its ranks"
    )]
    UnknownValues,

    #[error("there would be more than {most} {what}")]
    Limit { what: &'static str, most: usize },

    #[error("the legs are in version {0} of the format, and this release reads version 1")]
    Version(i64),

    #[error("the numbers that describe the legs are damaged")]
    Damaged,
}

impl From<Problem> for ErrorKind {
    fn from(problem: Problem) -> Self {
        Self::Custom(problem.into())
    }
}

/// Runs the body of a public function, whose name opens any error.
#[track_caller]
pub(crate) fn call<T>(function: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    call_as(function, body).map_err(|error| match error.kind() {
        ErrorKind::Custom(cause) if let Some(problem) = cause.downcast_ref::<Problem>() => {
            Error::custom(SymmetryError { function, problem: problem.clone() })
        }
        _ => error,
    })
}

pub(crate) fn at_most(count: usize, most: usize, what: &'static str) -> Result<(), Problem> {
    if count <= most { Ok(()) } else { Err(Problem::Limit { what, most }) }
}
