//! Algorithms on one finite matrix. All but [`single`] are in double precision.

mod band;
mod divide;
pub(crate) mod eigen;
pub(crate) mod elimination;
pub(crate) mod exponential;
pub(crate) mod hermitian;
mod inverse_iteration;
mod jacobi;
mod lanes;
mod parts;
pub(crate) mod qr;
mod reduction;
mod reflections;
pub(crate) mod roots;
pub(crate) mod schur;
pub(crate) mod single;
mod small;
pub(crate) mod svd;

use std::ops::{Add, Div, Mul, Neg, Sub};

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::matmul::matmul;
use faer::traits::{ComplexField, Conjugate};
use faer::{Accum, Mat, MatMut, MatRef, Par, c32, c64};
use tenloom_ops::linalg::{Defect, PIVOT_SHARE};
use tenloom_tensor::Element;

pub(crate) type Result<T, E = Defect> = std::result::Result<T, E>;

/// `f64` or its complex numbers.
pub(crate) trait Field:
    ComplexField<Real = f64>
    + Element
    + lanes::Lanes
    + From<f64>
    + Into<c64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Neg<Output = Self>
    + Mul<Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
{
    /// The same kind of number in single precision.
    type Single: Element + ComplexField<Real = f32>;

    fn from_single(x: Self::Single) -> Self;

    fn to_single(self) -> Self::Single;

    fn conjugate(self) -> Self;

    fn modulus(self) -> f64;

    /// The same number, or its real part if this type is real.
    fn from_complex(z: c64) -> Self;

    /// See [`eigen::eig`]. The vectors have any length, and the values any order.
    fn eigenpairs(a: MatRef<'_, Self>, threads: Par) -> Result<eigen::Pairs>;

    fn real_part(self) -> f64 {
        self.into().re
    }

    fn squared(self) -> f64 {
        (self * self.conjugate()).real_part()
    }

    /// The larger of the two parts, which cannot overflow.
    fn size(self) -> f64 {
        let z: c64 = self.into();
        z.re.abs().max(z.im.abs())
    }

    fn is_a_number(self) -> bool {
        self.into().is_finite()
    }

    /// Of modulus 1, also for zero.
    fn phase(self) -> Self {
        match self.size() {
            0.0 => 1.0.into(),
            size => self / size / (self / size).modulus(),
        }
    }
}

impl Field for f64 {
    type Single = f32;

    fn from_single(x: f32) -> Self {
        x.into()
    }

    fn to_single(self) -> f32 {
        self as f32
    }

    fn conjugate(self) -> Self {
        self
    }

    fn modulus(self) -> f64 {
        self.abs()
    }

    fn from_complex(z: c64) -> Self {
        z.re
    }

    fn eigenpairs(a: MatRef<'_, Self>, threads: Par) -> Result<eigen::Pairs> {
        eigen::of_real(a, threads)
    }
}

impl Field for c64 {
    type Single = c32;

    fn from_single(z: c32) -> Self {
        Self::new(z.re.into(), z.im.into())
    }

    fn to_single(self) -> c32 {
        c32::new(self.re as f32, self.im as f32)
    }

    fn conjugate(self) -> Self {
        self.conj()
    }

    fn modulus(self) -> f64 {
        self.norm()
    }

    fn from_complex(z: c64) -> Self {
        z
    }

    fn eigenpairs(a: MatRef<'_, Self>, threads: Par) -> Result<eigen::Pairs> {
        eigen::of_complex(a, threads)
    }
}

pub(crate) fn zeros<T: ComplexField>(rows: usize, columns: usize) -> Result<Mat<T>> {
    let mut matrix = Mat::new();
    matrix.try_reserve(rows, columns).map_err(|_| Defect::OutOfMemory)?;
    matrix.resize_with(rows, columns, |_, _| T::zero_impl());
    Ok(matrix)
}

pub(crate) fn identity<T: ComplexField>(rows: usize, columns: usize) -> Result<Mat<T>> {
    let mut matrix = zeros(rows, columns)?;
    (0..rows.min(columns)).for_each(|i| matrix[(i, i)] = T::one_impl());
    Ok(matrix)
}

pub(crate) fn copy<T: ComplexField>(
    a: MatRef<'_, impl Conjugate<Canonical = T>>,
) -> Result<Mat<T>> {
    let mut matrix = zeros(a.nrows(), a.ncols())?;
    assign(matrix.as_mut(), a);
    Ok(matrix)
}

/// In tiles where it transposes, so that both sides use whole cache lines.
fn assign<T: ComplexField>(mut to: MatMut<'_, T>, from: MatRef<'_, impl Conjugate<Canonical = T>>) {
    const TILE: usize = 16;
    let (m, n) = from.shape();
    if m * n <= 1 << 12 || (to.row_stride() == 1) == (from.row_stride() == 1) {
        return to.copy_from(from);
    }
    for (i, j) in (0..m).step_by(TILE).flat_map(|i| (0..n).step_by(TILE).map(move |j| (i, j))) {
        let (rows, columns) = (i..m.min(i + TILE), j..n.min(j + TILE));
        to.as_mut().get_mut(rows.clone(), columns.clone()).copy_from(from.get(rows, columns));
    }
}

pub(crate) fn product<T: ComplexField>(
    a: MatRef<'_, impl Conjugate<Canonical = T>>,
    b: MatRef<'_, impl Conjugate<Canonical = T>>,
    threads: Par,
) -> Result<Mat<T>> {
    let mut result = zeros(a.nrows(), b.ncols())?;
    matmul(result.as_mut(), Accum::Replace, a, b, T::one_impl(), threads);
    Ok(result)
}

fn as_complex<T: Field>(a: MatRef<'_, T>) -> Mat<c64> {
    Mat::from_fn(a.nrows(), a.ncols(), |i, j| a[(i, j)].into())
}

/// In four sums, which the compiler can keep in a vector.
#[inline(always)]
fn squared_length<T: Field>(x: &[T]) -> f64 {
    let (quads, rest) = x.as_chunks::<4>();
    let sums =
        quads.iter().fold([0.0; 4], |sums, x| std::array::from_fn(|i| sums[i] + x[i].squared()));
    rest.iter().map(|x| x.squared()).chain(sums).sum()
}

/// A real matrix as the corner of an identity matrix of this shape.
fn embedded<T: Field>(x: Mat<f64>, [height, width]: [usize; 2]) -> Result<Mat<T>> {
    let mut whole = identity(height, width)?;
    faer::zip!(whole.get_mut(..x.nrows(), ..x.ncols()), &x)
        .for_each(|faer::unzip!(to, x)| *to = T::from(*x));
    Ok(whole)
}

/// Some columns of a matrix, in this order.
fn chosen_columns<T: Field>(x: MatRef<'_, T>, columns: &[usize]) -> Result<Mat<T>> {
    let mut chosen = zeros(x.nrows(), columns.len())?;
    columns.iter().enumerate().for_each(|(to, &from)| chosen.col_mut(to).copy_from(x.col(from)));
    Ok(chosen)
}

/// The positions of some values, in the ascending order of a key.
fn order_by(values: &[f64], key: impl Fn(f64) -> f64) -> Vec<usize> {
    let mut order = Vec::from_iter(0..values.len());
    order.sort_by(|&i, &j| {
        key(values[i]).total_cmp(&key(values[j])).then(values[i].total_cmp(&values[j]))
    });
    order
}

pub(crate) fn scale<T: Field>(a: &mut Mat<T>, factor: f64) {
    (0..a.ncols()).for_each(|j| a.col_as_slice_mut(j).iter_mut().for_each(|x| *x = *x * factor));
}

pub(crate) fn is_finite<T: Field>(a: &Mat<T>) -> bool {
    (0..a.ncols()).all(|j| a.col_as_slice(j).iter().fold(true, |all, x| all & x.is_a_number()))
}

/// A power of two near `size`, by which dividing is exact.
pub(crate) fn unit_for(size: f64) -> f64 {
    let exponent = (size.to_bits() >> 52).clamp(23, 2023);
    if size == 0.0 { 1.0 } else { f64::from_bits(exponent << 52) }
}

/// A copy whose largest element is near 1, so that no square overflows, and the unit that it is in.
fn normalised<T: Field>(a: MatRef<'_, T>) -> Result<(Mat<T>, f64)> {
    let (mut matrix, unit) = (copy(a)?, unit_for(a.norm_max()));
    scale(&mut matrix, unit.recip());
    Ok((matrix, unit))
}

/// Visits the positions of a lower triangle, in tiles that keep their mirror images in the cache too.
#[inline(always)]
fn for_mirrored_pairs(n: usize, mut visit: impl FnMut(usize, usize)) {
    const TILE: usize = 16;
    for first_column in (0..n).step_by(TILE) {
        for first_row in (first_column..n).step_by(TILE) {
            for j in first_column..n.min(first_column + TILE) {
                (first_row.max(j)..n.min(first_row + TILE)).for_each(|i| visit(i, j));
            }
        }
    }
}

/// `(A + Aᴴ) / 2`, in place.
pub(crate) fn make_hermitian<T: Field>(a: &mut Mat<T>) {
    for_mirrored_pairs(a.nrows(), |i, j| {
        let mean = a[(i, j)] * 0.5 + a[(j, i)].conjugate() * 0.5;
        (a[(j, i)], a[(i, j)]) = (mean.conjugate(), mean);
    });
}

fn with_workspace<R>(size: StackReq, work: impl FnOnce(&mut MemStack) -> R) -> Result<R> {
    let mut memory = MemBuffer::try_new(size).map_err(|_| Defect::OutOfMemory)?;
    Ok(work(MemStack::new(&mut memory)))
}

/// Makes a vector's [pivot](PIVOT_SHARE) real and positive, and gives the factor that does so.
fn fix_phase<T: Field>(vector: &mut [T]) -> T {
    let least = vector.iter().fold(0.0, |peak, x| x.squared().max(peak)) * PIVOT_SHARE.powi(2);
    let Some(pivot) = vector.iter().position(|x| x.squared() >= least) else { return 1.0.into() };
    let factor = vector[pivot].phase().conjugate();
    multiply(vector, factor);
    vector[pivot] = vector[pivot].real_part().into();
    factor
}

fn multiply<T: Field>(vector: &mut [T], factor: T) {
    vector.iter_mut().for_each(|x| *x *= factor);
}

fn as_diagonal<T: Field>(values: &mut [T]) -> faer::diag::DiagMut<'_, T> {
    let len = values.len();
    MatMut::from_column_major_slice_mut(values, len, 1).col_mut(0).as_diagonal_mut()
}

/// A column that no structured matrix is likely to annihilate.
fn probe<T: Field>(len: usize) -> Mat<T> {
    Mat::from_fn(len, 1, |i, _| T::from((i as f64 * 0.754_877_666_246_692_7 + 0.25) % 1.0 - 0.5))
}
