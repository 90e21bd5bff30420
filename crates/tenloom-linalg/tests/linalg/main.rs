//! Factorisations and transforms against their definitions, finite differences and PyTorch's derivatives.

mod defects;
mod factors;
mod fixtures;
mod fourier;
mod leading;
mod oracles;
mod range;
mod rebuilding;
mod repeated;
mod schur;
mod single;
mod subspaces;
mod threads;
mod transforms;
mod truncation;
