//! NumPy's functions, each a short composition of ops.

pub(crate) mod arithmetic;
mod comparison;
pub(crate) mod creation;
mod dispersion;
mod elementary;
mod indexing;
pub(crate) mod joining;
pub(crate) mod networks;
pub(crate) mod padding;
pub(crate) mod products;
mod random;
mod reduction;
mod scatter;
pub(crate) mod slicing;
pub(crate) mod sorting;
pub(crate) mod statistics;
mod structure;
