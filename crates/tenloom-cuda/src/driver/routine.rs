//! The calls to cuBLAS, cuSOLVER and cuFFT.

use tenloom_ops::linalg::{FourierOp, Triangular};
use tenloom_tensor::DType;

/// A call with its sizes, none of which is 0. Each variant lists its operands.
///
/// But for a [`Gemm`], matrices are dense, column-major, and of `f64` or its complex numbers. A routine may
/// overwrite its first operand. A `status` is an `i32`, which becomes 0 unless the routine fails as LAPACK's does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Routine {
    /// Both factors, and the result.
    Gemm(Gemm),
    /// The `n` by `columns` right-hand sides, which become the solutions, and the triangle.
    Trsm { dtype: DType, form: Triangular, n: usize, columns: usize },
    /// The `m` by `n` matrix with `m ≥ n`, the singular values, `u`, `vh` and a status.
    Svd { dtype: DType, m: usize, n: usize, vectors: Vectors },
    /// The matrix, of which the lower triangle is read and which becomes the vectors; the values; and a status.
    Eigh { dtype: DType, n: usize, vectors: Vectors },
    /// The matrix, the complex values, the right vectors in the matrix's dtype, and a status. If that dtype is real,
    /// a conjugate pair has the positive imaginary part first, and its two columns are the parts of that value's vector.
    Eig { dtype: DType, n: usize },
    /// The `m` by `n` matrix, whose upper triangle becomes `r`; the thin `q`; and a status.
    Qr { dtype: DType, m: usize, n: usize },
    /// The `m` by `n` matrix, which becomes both factors; the `i64` row, counted from 1, that each step swaps with; and a status.
    Lu { dtype: DType, m: usize, n: usize },
    /// The matrix, whose lower triangle becomes its factor, and a status.
    Cholesky { dtype: DType, n: usize },
    /// Dense `rows` for transforms of `n` points, and those of the result, which is not scaled. Their parts are `real`.
    Fourier { op: FourierOp, real: DType, n: usize, rows: usize },
}

/// Which vectors a decomposition gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Vectors {
    None,
    Thin,
    Full,
}

/// What contractions do with factors of `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SinglePrecision {
    /// They use all digits.
    #[default]
    Full,
    /// They may round them to TF32.
    Tf32,
}

impl SinglePrecision {
    /// Whether tensor cores may multiply factors of this dtype.
    pub(crate) fn suits_tensor_cores(self, dtype: DType) -> bool {
        match dtype {
            DType::F32 => self == Self::Tf32,
            _ => matches!(dtype, DType::F16 | DType::BF16 | DType::F64 | DType::Complex64),
        }
    }
}

/// A batch of products of an `m` by `k` and a `k` by `n` matrix.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Gemm {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub batch: usize,
    /// Both factors, and the result, which is not transposed.
    pub operands: [GemmOperand; 3],
    /// Whether the product is added to the result's old values.
    pub accumulates: bool,
    pub single: SinglePrecision,
}

/// How the matrices of one operand lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GemmOperand {
    #[allow(missing_docs)]
    pub dtype: DType,
    /// Whether a matrix is row-major, and not column-major.
    pub is_transposed: bool,
    /// The elements from one column to the next, or from one row if it is transposed.
    pub leading: usize,
    /// The elements from one matrix to the next.
    pub stride: usize,
}
