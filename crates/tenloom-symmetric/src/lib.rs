//! Tensors with conserved charges, which store only the blocks that their symmetry allows.
//!
//! A [`Leg`] gives each index of an axis a [`Charge`]. A [`SymmetricTensor`] is a [tree](tenloom_array::Tree) of one array,
//! so `jit`, `grad`, `vmap` and the solvers take it as it is:
//!
//! ```
//! use tenloom_array::{Array, grad};
//! use tenloom_symmetric::{Direction, Leg, SymmetricTensor, U1, einsum};
//!
//! // Two spins whose Sᶻ add up to zero have two amplitudes of the four.
//! let spin = Leg::new(Direction::Out, [(U1(1), 1), (U1(-1), 1)])?;
//! let amplitudes = Array::from_vec([2, 2], vec![0.0, 0.6, 0.8, 0.0])?;
//! let state = SymmetricTensor::from_dense([&spin, &spin], U1(0), &amplitudes)?;
//!
//! let purity = |state: SymmetricTensor| {
//!     let density = einsum("ab,cb->ac", [&state, &state.conj()?])?;
//!     einsum("ab,ba->", [&density, &density])?.to_dense()
//! };
//! let gradient = grad(purity)(state)?.to_dense()?;
//! assert!((gradient - 4.0 * amplitudes.pow(3)?).norm(..)?.item::<f64>()? < 1e-14);
//! # Ok::<(), tenloom_array::Error>(())
//! ```

#![forbid(unsafe_code)]

mod arithmetic;
mod axes;
mod cache;
mod charge;
mod copies;
mod dense;
mod display;
mod einsum;
mod encoding;
mod error;
mod factors;
mod flows;
mod leg;
mod matrices;
mod order;
mod placement;
mod plan;
mod product;
mod sides;
mod signs;
mod structure;
mod tensor;
mod truncation;

pub use charge::{Charge, Fermionic, ToCharge, U1, Z};
pub use einsum::einsum;
pub use error::{Problem, SymmetryError};
pub use factors::{Eigen, Qr, Split, Svd, expm, split, split_eigh, split_qr, split_svd};
pub use leg::{Direction, Leg, Sector};
pub use tensor::SymmetricTensor;
pub use truncation::Keep;
