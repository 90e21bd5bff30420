//! What an extension says of itself if it is a spectral decomposition, such as an SVD.
//!
//! Where values coincide, a change of the matrix couples them, and the tangent of a vector of values cannot say
//! so. Before a function is differentiated, each product of such an op's vectors with a function of its values
//! therefore becomes a product with that function of the matrix `diag(values) + coupling`.

use crate::{Op, Term};

/// Which of an op's results make up `left · diag(values) · right`. Axes before theirs are a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decomposition {
    /// A vector.
    pub values: usize,
    /// A matrix with a column for each value.
    pub left: Option<usize>,
    /// A matrix with a row for each value.
    pub right: Option<usize>,
    /// Whether the op knows which values the next slice of its results keeps.
    pub expects_cut: bool,
}

/// What a function does with a decomposition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// Whether it would give the same for any other basis in which `diag(values)` is written.
    pub is_invariant: bool,
    /// What becomes of the vectors.
    pub vectors: VectorUsage,
}

/// What a function does with the axis that counts a decomposition's vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VectorUsage {
    /// At most it contracts the axis between two vectors of one side, as in `u · uᴴ`.
    OneSided,
    /// It also contracts the axis between the two sides, as in `u · vh`.
    Rebuilt,
    /// It does something else, or the axis leaves the function.
    Unknown,
}

/// A decomposition that is ready to be differentiated.
#[derive(Clone, Debug)]
pub struct Coupled<'a> {
    /// The op's results.
    pub results: Vec<Term<'a>>,
    /// The values as they enter products with the vectors.
    pub factors: Term<'a>,
    /// A matrix of zeros, whose tangent is what a change adds beside the diagonal of values.
    pub coupling: Term<'a>,
    /// Whether each pair of values is so close that only the coupling resolves a derivative between them.
    pub are_repeated: Term<'a>,
    /// Multiplies two matrices, and takes no time if one is all zeros.
    pub product: Op,
}
