//! Factorisations, solvers and Fourier transforms of arrays.
//!
//! A matrix is an array's last two axes, and any others are a batch. Everything here runs eagerly and
//! under `jit`, `grad` and `vmap`, also where values repeat or a truncation's rank depends on the data:
//!
//! ```
//! use tenloom_array::{Array, jit, value_and_grad};
//! use tenloom_linalg::{Truncation, truncated_svd};
//!
//! let entropy = jit(value_and_grad(|state: Array| {
//!     let weights = truncated_svd(&state, Truncation::default().cutoff(1e-8))?.s.pow(2)?;
//!     Ok(-(&weights * weights.log()?).sum(..)?)
//! }));
//! let bell_pair = Array::from_vec([3], vec![0.5, 0.5, 0.0])?.sqrt()?.embed_diagonal()?;
//! let (value, gradient) = entropy.call(bell_pair)?;
//! assert!((value.item::<f64>()? - 2_f64.ln()).abs() < 1e-14);
//! assert!(gradient.isfinite()?.all(..)?.item::<bool>()?);
//! # Ok::<(), tenloom_array::Error>(())
//! ```

#![forbid(unsafe_code)]

mod block_diagonal;
mod eigen;
mod elimination;
mod exponential;
mod fourier;
mod functions;
mod hermitian;
mod matrix;
mod norm;
mod qr;
mod schur;
mod split;
mod svd;
mod truncated;
mod truncation;

pub use block_diagonal::{BlockDiagonal, BlockSpectrum, KeptBlocks};
pub use eigen::{Eigen, eig, eigh, eigh_with, eigvalsh, eigvalsh_with, generalized_eigh};
pub use elimination::{
    LogDet, Lu, cholesky, cholesky_with, det, inv, lu, matrix_power, slogdet, solve,
    solve_triangular,
};
pub use exponential::{expm, logm, sqrtm};
pub use fourier::{
    FftOptions, Normalization, fft, fft_with, fftfreq, fftshift, hfft, ifft, ifft_with, ifftshift,
    ihfft, irfft, irfft_with, rfft, rfft_with, rfftfreq,
};
pub use functions::{
    LeastSquares, Polar, hermitian_function, hermitian_function_with, low_rank, lstsq, lstsq_with,
    matrix_rank, matrix_rank_with, null_space, null_space_with, pinv, pinv_above, pinv_with, polar,
};
pub use hermitian::Hermitian;
pub use norm::{Norm, matrix_norm, vector_norm};
pub use qr::{Lq, PivotedQr, Qr, full_qr, lq, pivoted_qr, qr};
pub use schur::{Schur, schur};
pub use split::{Absorb, Split, split, split_eigh, split_qr, split_svd};
pub use svd::{Svd, full_svd, svd, svdvals};
/// A resolver for saved programs of linear algebra, whose ops are all built in.
pub use tenloom_ops::BuiltInOnly as LinalgOps;
pub use tenloom_ops::linalg::{Defect, MatrixError, Triangular};
pub use truncated::{
    TruncatedEigen, TruncatedSvd, truncated_eigh, truncated_eigh_with, truncated_svd,
};
pub use truncation::{Truncation, Weight};
