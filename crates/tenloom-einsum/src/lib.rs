//! Index notation, contraction trees and order search. It sees sizes, never data.
//!
//! Find an order for a matrix chain that ends in a vector:
//!
//! ```
//! use tenloom_einsum::{ContractionTree, Subscripts};
//!
//! let subscripts: Subscripts = "ij,jk,k->i".parse()?;
//! let equation = subscripts.resolve(&[2, 2, 1])?;
//! let tree = ContractionTree::greedy(&equation, &[&[100, 100], &[100, 50], &[50]])?;
//!
//! assert_eq!(tree.path().steps(), [[1, 2], [0, 1]]);
//! assert_eq!(tree.cost(), 100.0 * 50.0 + 100.0 * 100.0);
//! # Ok::<(), tenloom_einsum::Error>(())
//! ```
//!
//! [`Subscripts`] is what the user wrote. The operands' ranks turn it into an [`Equation`], with
//! one numbered label per axis, and their shapes turn that into a [`ContractionTree`].

#![forbid(unsafe_code)]

mod equation;
mod error;
mod greedy;
mod parse;
mod path;
mod subscripts;
mod tree;

pub use equation::Equation;
pub use error::{Error, Result};
pub use path::Path;
pub use subscripts::{Label, Subscripts};
pub use tree::{ContractionTree, Step};
