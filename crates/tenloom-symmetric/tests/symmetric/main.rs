//! Symmetric tensors against their dense equivalents, and fermions against their many-body matrices.

mod contraction;
mod errors;
mod factors;
mod fermions;
mod legs;
mod random;
mod schedule;
mod transforms;
