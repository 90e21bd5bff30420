//! The matrix product on processors without a tuned microkernel, and for integers.

use std::slice::from_raw_parts;

use matrixmultiply::CGemmOption::Standard;
use tenloom_tensor::{Complex32, Complex64, DType};

use super::kernel::{Block, Kernel};
use super::pack::pack;
use super::semiring::{self, Wrapping};
use crate::simd::Plain;
use crate::simd::math::Number;

/// How many columns are multiplied at a time.
const STRIP: usize = 128;

pub(super) fn kernel(dtype: DType) -> Option<&'static Kernel> {
    match dtype {
        DType::I64 | DType::U64 => Some(&const { semiring::kernel::<Wrapping, false>() }),
        DType::F32 => Some(&const { kernel_of::<f32>() }),
        DType::F64 => Some(&const { kernel_of::<f64>() }),
        DType::Complex32 => Some(&const { kernel_of::<Complex32>() }),
        DType::Complex64 => Some(&const { kernel_of::<Complex64>() }),
        _ => None,
    }
}

/// Panels of one line make a packed block an ordinary matrix.
const fn kernel_of<T: Gemm>() -> Kernel {
    Kernel {
        size: size_of::<T>(),
        lanes: 1,
        column_block_bytes: 256 << 10,
        reads_in_place: false,
        panel_rows: 1,
        panel_columns: 1,
        pack_rows: pack::<T, Plain, 1>,
        pack_columns: pack::<T, Plain, 1>,
        multiply: multiply::<T>,
    }
}

unsafe fn multiply<T: Gemm>(block: &Block<'_>) {
    let ((a, b), depth) = (block.factors.packed(), block.depth);
    // SAFETY: each packed block holds `depth` elements per line.
    let (a, b) = unsafe {
        let a = from_raw_parts(a.cast::<T>(), block.rows.len() * depth);
        (a, from_raw_parts(b.cast::<T>(), block.columns.len() * depth))
    };
    let mut products = Vec::new();
    for (columns, b) in block.columns.chunks(STRIP).zip(b.chunks(STRIP * depth)) {
        products.resize(block.rows.len() * columns.len(), T::default());
        T::gemm(depth, a, b, &mut products);
        for (&row, products) in block.rows.iter().zip(products.chunks(columns.len())) {
            for (&column, &product) in columns.iter().zip(products) {
                // SAFETY: the block gives this element to us alone.
                unsafe { block.store_one(row + column, product, T::plus, T::times) };
            }
        }
    }
}

trait Gemm: Number {
    /// Sets the row-major `products` to `a·bᵀ`, where each row of `a` and `b` has `depth` elements.
    fn gemm(depth: usize, a: &[Self], b: &[Self], products: &mut [Self]);
}

macro_rules! gemm {
    ($($Type:ty => $function:ident($($option:expr),*), $one:expr, $zero:expr;)+) => {$(
        impl Gemm for $Type {
            fn gemm(depth: usize, a: &[Self], b: &[Self], products: &mut [Self]) {
                let (rows, columns) = (a.len() / depth, b.len() / depth);
                assert_eq!(products.len(), rows * columns);
                // SAFETY: the strides describe the three slices exactly, and a complex number is
                // laid out as the pair of reals that `matrixmultiply` takes.
                unsafe {
                    matrixmultiply::$function(
                        $($option,)* rows, depth, columns,
                        $one, a.as_ptr().cast(), depth as isize, 1,
                        b.as_ptr().cast(), 1, depth as isize,
                        $zero, products.as_mut_ptr().cast(), columns as isize, 1,
                    );
                }
            }
        }
    )+};
}

gemm! {
    f32 => sgemm(), 1.0, 0.0;
    f64 => dgemm(), 1.0, 0.0;
    Complex32 => cgemm(Standard, Standard), [1.0, 0.0], [0.0; 2];
    Complex64 => zgemm(Standard, Standard), [1.0, 0.0], [0.0; 2];
}
