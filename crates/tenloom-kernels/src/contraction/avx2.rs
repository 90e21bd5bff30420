//! The microkernels for AVX2 with FMA.

use std::arch::x86_64::*;

use tenloom_tensor::{Complex32, Complex64, DType};

use super::kernel::{Block, Kernel};
use super::pack::{self, Source};
use super::register_tile::{self, REALS, VECTORS, Vector};

pub(super) fn kernel(dtype: DType) -> Option<&'static Kernel> {
    macro_rules! kernel {
        ($T:ty, $Vector:ty) => {{
            const PARTS: usize = size_of::<$T>() / size_of::<<$Vector as Vector>::Real>();
            const COLUMNS: usize = VECTORS * size_of::<$Vector>() / size_of::<$T>();
            Some(&Kernel {
                size: size_of::<$T>(),
                panel_rows: REALS / PARTS,
                panel_columns: COLUMNS,
                pack_rows: pack::<$T, { REALS / PARTS }>,
                pack_columns: pack::<$T, COLUMNS>,
                multiply: multiply::<$Vector, PARTS>,
            })
        }};
    }
    match dtype {
        DType::F32 => kernel!(f32, __m256),
        DType::F64 => kernel!(f64, __m256d),
        DType::Complex32 => kernel!(Complex32, __m256),
        DType::Complex64 => kernel!(Complex64, __m256d),
        _ => None,
    }
}

#[target_feature(enable = "avx2,fma")]
unsafe fn pack<T: Copy + Default, const WIDTH: usize>(source: &Source<'_>, packed: *mut u8) {
    // SAFETY: passed on to the caller.
    unsafe { pack::pack::<T, WIDTH>(source, packed) }
}

#[target_feature(enable = "avx2,fma")]
unsafe fn multiply<V: Vector, const PARTS: usize>(block: &Block<'_>) {
    // SAFETY: passed on to the caller.
    unsafe { register_tile::multiply::<V, PARTS>(block) }
}

macro_rules! vector {
    ($Vector:ty, $Real:ty, $zero:ident, $splat:ident, $add:ident, $mul_add:ident, $add_sub:ident, $swap_parts:expr) => {
        // Each method is one or two instructions, sound by the contract of `Vector`.
        #[allow(unsafe_op_in_unsafe_fn)]
        impl Vector for $Vector {
            type Real = $Real;

            #[inline(always)]
            unsafe fn zero() -> Self {
                $zero()
            }

            #[inline(always)]
            unsafe fn splat(from: *const $Real) -> Self {
                $splat(from.read())
            }

            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                $add(self, other)
            }

            #[inline(always)]
            unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
                $mul_add(self, factor, addend)
            }

            #[inline(always)]
            unsafe fn add_times_i(self, other: Self) -> Self {
                $add_sub(self, $swap_parts(other))
            }

            #[inline(always)]
            unsafe fn prefetch(address: *const u8) {
                _mm_prefetch::<_MM_HINT_T0>(address.cast());
            }
        }
    };
}

vector!(
    __m256,
    f32,
    _mm256_setzero_ps,
    _mm256_set1_ps,
    _mm256_add_ps,
    _mm256_fmadd_ps,
    _mm256_addsub_ps,
    _mm256_permute_ps::<0b10_11_00_01>
);
vector!(
    __m256d,
    f64,
    _mm256_setzero_pd,
    _mm256_set1_pd,
    _mm256_add_pd,
    _mm256_fmadd_pd,
    _mm256_addsub_pd,
    _mm256_permute_pd::<0b0101>
);
