use tenloom_ops::{RuleError, ValueType};
use tenloom_program::Provenance;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a function could not be transformed. `at` is where the op was traced.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Program(#[from] tenloom_program::Error),

    #[error(transparent)]
    Einsum(#[from] tenloom_einsum::Error),

    #[error(
        "einsum: slicing and scaling need sizes that are known before the program runs; fix them with `pad_to`"
    )]
    SlicedAtRunTime,

    /// `op` is the function that the user called, if that is known. `action` is "differentiated", "transposed" or "batched".
    #[error("{op} cannot be {action}: {source}{at}")]
    Rule { op: String, action: &'static str, source: RuleError, at: Provenance },

    #[error("a derivative rule must be linear in its tangents, but applies {op} to one{at}")]
    NotLinear { op: String, at: Provenance },

    #[error("a rule that passes its tangents through a while loop serves only its own mode{at}")]
    WhileInRule { at: Provenance },

    #[error("{op} has an external effect, and would have to run a second time{at}")]
    RepeatedEffect { op: String, at: Provenance },

    #[error("the function's result must be one float of rank 0, not {}", found.as_ref().map_or("nothing".into(), |of| of.to_string()))]
    NotScalar { found: Option<Box<ValueType>> },
}
