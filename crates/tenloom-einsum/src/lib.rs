//! Index notation, contraction trees and order search. It sees sizes, never data.
//!
//! Find an order for a matrix chain that ends in a vector:
//!
//! ```
//! use tenloom_einsum::{EinsumOptions, Network};
//!
//! let shapes: [&[usize]; 3] = [&[128, 128], &[128, 128], &[128]];
//! let tree = Network::new("ij,jk,k->i".parse()?, shapes)?.search(EinsumOptions::default())?;
//!
//! assert_eq!(tree.path().steps(), [[1, 2], [0, 1]]);
//! assert_eq!(tree.log2_cost(), 15.0);
//! # Ok::<(), tenloom_einsum::Error>(())
//! ```
//!
//! [`Subscripts`] is what the user wrote. The operands' ranks turn it into an [`Equation`], with
//! one numbered label per axis, and their shapes turn that into a [`ContractionTree`]. A [`Network`] takes
//! both steps at once. A tree is saved as a [`Path`].

#![forbid(unsafe_code)]

mod equation;
mod error;
mod json;
mod network;
mod options;
mod parse;
mod path;
mod search;
mod slices;
mod subscripts;
mod tree;

pub use equation::Equation;
pub use error::{Error, Result};
pub use network::Network;
pub use options::{EinsumOptions, Objective, Part};
pub use path::Path;
pub use search::SearchProgress;
pub use slices::{Cut, SliceLoop};
pub use subscripts::{IntegerLabel, Label, Subscripts};
pub use tree::{ContractionTree, Step, Steps};
