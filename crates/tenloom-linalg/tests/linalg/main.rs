//! Factorisations and transforms against their definitions, finite differences and PyTorch's derivatives.

mod defects;
mod factors;
mod fixtures;
mod fourier;
mod oracles;
mod repeated;
mod transforms;
mod truncation;
