//! The register-tiled kernel, compiled for each instruction set and dtype.

use tenloom_tensor::{Complex32, Complex64, DType};

use super::kernel::{Block, Kernel};
use super::pack::{self, PackSource};
use super::register_tile::{self, Microkernel};
use crate::InstructionSet;
use crate::simd::{self, Vector};

pub(super) fn kernel(isa: InstructionSet, dtype: DType) -> Option<&'static Kernel> {
    match isa {
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx2 => avx2::kernel(dtype),
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512 => avx512::kernel(dtype),
        #[cfg(target_arch = "aarch64")]
        InstructionSet::Neon => neon::kernel(dtype),
        #[cfg(feature = "emulation")]
        InstructionSet::EmulatedAvx512 => emulated::kernel(dtype),
        _ => None,
    }
}

/// The tile has `$reals` × `$vectors` accumulators, which leaves registers for one step's operands.
macro_rules! kernels {
    (
        $module:ident $([$features:literal])?: $Single:ty, $Double:ty, $Transposer:ty,
        tile $reals:literal x $vectors:literal, block $block:expr
    ) => {
        mod $module {
            use super::*;

            pub(super) fn kernel(dtype: DType) -> Option<&'static Kernel> {
                match dtype {
                    DType::F32 => Some(kernels!(@one f32, $Single, $reals, $vectors, $block)),
                    DType::F64 => Some(kernels!(@one f64, $Double, $reals, $vectors, $block)),
                    DType::Complex32 => Some(kernels!(@one Complex32, $Single, $reals, $vectors, $block)),
                    DType::Complex64 => Some(kernels!(@one Complex64, $Double, $reals, $vectors, $block)),
                    _ => None,
                }
            }

            $(#[target_feature(enable = $features)])?
            unsafe fn pack<T: Copy, const WIDTH: usize>(source: &PackSource<'_>, packed: *mut u8) {
                // SAFETY: passed on to the caller.
                unsafe { pack::pack::<T, $Transposer, WIDTH>(source, packed) }
            }

            $(#[target_feature(enable = $features)])?
            unsafe fn multiply<V: Vector, const PARTS: usize>(block: &Block<'_>) {
                // SAFETY: passed on to the caller.
                unsafe { Microkernel::<V, PARTS, $reals, $vectors>::multiply(block, store_ragged::<V, PARTS>) }
            }

            #[inline(never)]
            $(#[target_feature(enable = $features)])?
            unsafe fn store_ragged<V: Vector, const PARTS: usize>(tile: &register_tile::Ragged<'_, V>) {
                // SAFETY: passed on to the caller.
                unsafe { tile.store::<PARTS>() }
            }
        }
    };
    (@one $T:ty, $Vector:ty, $reals:literal, $vectors:literal, $block:expr) => {{
        const PARTS: usize = size_of::<$T>() / size_of::<<$Vector as Vector>::Real>();
        const LANES: usize = size_of::<$Vector>() / size_of::<$T>();
        &Kernel {
            size: size_of::<$T>(),
            lanes: LANES,
            panel_rows: $reals / PARTS,
            panel_columns: $vectors * LANES,
            column_block_bytes: $block,
            reads_in_place: true,
            pack_rows: pack::<$T, { $reals / PARTS }>,
            pack_columns: pack::<$T, { $vectors * LANES }>,
            multiply: multiply::<$Vector, PARTS>,
        }
    }};
}

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::{float32x4_t, float64x2_t};
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m256, __m256d, __m512, __m512d};

#[cfg(target_arch = "x86_64")]
kernels!(avx2 ["avx2,fma"]: __m256, __m256d, simd::Avx2, tile 6 x 2, block 256 << 10);
#[cfg(target_arch = "x86_64")]
kernels!(avx512 ["avx512f"]: __m512, __m512d, simd::Avx2, tile 8 x 3, block 512 << 10);
#[cfg(target_arch = "aarch64")]
kernels!(neon: float32x4_t, float64x2_t, simd::Neon, tile 8 x 3, block 256 << 10);
#[cfg(feature = "emulation")]
kernels!(emulated: simd::Emulated<f32, 16>, simd::Emulated<f64, 8>, simd::Plain, tile 8 x 3, block 512 << 10);
