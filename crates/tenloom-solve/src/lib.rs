//! Iterative solvers for problems that are given as functions: eigenvalues, linear systems, exponentials, fixed points,
//! minima and differential equations.
//!
//! The unknown is any [tree](tenloom_array::Tree) of real or complex arrays. Each solver runs eagerly and under `jit`,
//! `vmap` and both modes of derivative, which reach the arrays that its function captures:
//!
//! ```
//! use tenloom_array::{Array, grad};
//! use tenloom_solve::{Options, fixed_point};
//!
//! // Kepler's equation, and how its root depends on the eccentricity.
//! let anomaly = |eccentricity: Array| {
//!     let step = |angle: Array| Ok(&eccentricity * angle.sin()? + 1.0);
//!     Ok(fixed_point(step, Array::scalar(1.0)?, Options::default())?.result)
//! };
//! let angle: f64 = anomaly(Array::scalar(0.5)?)?.item()?;
//! let derivative: f64 = grad(anomaly)(Array::scalar(0.5)?)?.item()?;
//! assert!((derivative - angle.sin() / (1.0 - 0.5 * angle.cos())).abs() < 1e-9);
//! # Ok::<(), tenloom_array::Error>(())
//! ```

#![forbid(unsafe_code)]

mod arnoldi;
mod eigen;
mod exponential;
mod fixed_point;
mod implicit;
mod linear;
mod minimize;
mod ode;
mod options;
mod singular;
mod solution;
mod space;
pub mod tree;
mod vectors;

pub use eigen::{Eigenpairs, Wanted, eigs, eigsh};
pub use exponential::expm_multiply;
pub use fixed_point::fixed_point;
pub use linear::{Hints, cg, cg_with, gmres, gmres_with};
pub use minimize::{Adam, AdamState, Method, Minimum, Progress, minimize, minimize_with};
pub use ode::odeint;
pub use options::{Options, Unconverged};
pub use singular::{SingularTriplets, svds};
pub use solution::Solution;
