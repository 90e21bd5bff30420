//! NumPy's functions, each a short composition of ops.

pub(crate) mod arithmetic;
mod comparison;
pub(crate) mod convolution;
pub(crate) mod creation;
mod dispersion;
mod elementary;
mod indexing;
pub(crate) mod joining;
pub(crate) mod ncon;
pub(crate) mod networks;
pub(crate) mod padding;
pub(crate) mod pooling;
pub(crate) mod products;
mod random;
mod reduction;
pub(crate) mod repeating;
mod scatter;
pub(crate) mod searching;
pub(crate) mod sets;
pub(crate) mod slicing;
pub(crate) mod sorting;
mod special;
pub(crate) mod statistics;
mod structure;
pub(crate) mod windows;
