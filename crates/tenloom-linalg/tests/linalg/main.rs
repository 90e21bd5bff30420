//! Factorisations and transforms against their definitions, finite differences and PyTorch's derivatives.

mod defects;
mod factors;
mod fixtures;
mod fourier;
mod oracles;
mod range;
mod rebuilding;
mod repeated;
mod single;
mod threads;
mod transforms;
mod truncation;
