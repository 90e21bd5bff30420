//! The registers of AVX2 and AVX-512.

// Each method is a few instructions, sound by the contract of its trait.
#![allow(unsafe_op_in_unsafe_fn)]

use std::arch::x86_64::*;
use std::ops::Range;

use super::{Plain, Transposer, Vector};

macro_rules! vector {
    (
        $Vector:ty: $Real:ty, $zero:ident, $splat:ident, $add:ident, $mul_add:ident;
        register $class:ident of $feature:literal;
        add_times_i($x:ident, $y:ident) $add_times_i:block
        mask($lanes:ident) -> $Mask:ty $make_mask:block
        load($from:ident, $mask:ident) $load:block
        store($to:ident) $store:block
    ) => {
        impl Vector for $Vector {
            type Real = $Real;
            type Mask = $Mask;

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
            unsafe fn add_times_i(self, $y: Self) -> Self {
                let $x = self;
                $add_times_i
            }

            #[inline]
            #[target_feature(enable = $feature)]
            unsafe fn pinned(mut self) -> Self {
                std::arch::asm!("/* {} */", inout($class) self, options(nostack, preserves_flags));
                self
            }

            #[inline(always)]
            unsafe fn mask($lanes: Range<usize>) -> $Mask $make_mask

            #[inline(always)]
            unsafe fn load_masked($from: *const u8, $mask: $Mask) -> Self $load

            #[inline(always)]
            unsafe fn store_masked(self, $to: *mut u8, $mask: $Mask) {
                let $x = self;
                $store
            }
        }
    };
}

vector! {
    __m256: f32, _mm256_setzero_ps, _mm256_set1_ps, _mm256_add_ps, _mm256_fmadd_ps;
    register ymm_reg of "avx";
    add_times_i(x, y) { _mm256_addsub_ps(x, _mm256_permute_ps::<0b10_11_00_01>(y)) }
    mask(lanes) -> __m256i { words(lanes.start, lanes.end) }
    load(from, mask) { _mm256_maskload_ps(from.cast(), mask) }
    store(to) { _mm256_maskstore_ps(to.cast(), mask, x) }
}

vector! {
    __m256d: f64, _mm256_setzero_pd, _mm256_set1_pd, _mm256_add_pd, _mm256_fmadd_pd;
    register ymm_reg of "avx";
    add_times_i(x, y) { _mm256_addsub_pd(x, _mm256_permute_pd::<0b0101>(y)) }
    mask(lanes) -> __m256i { words(2 * lanes.start, 2 * lanes.end) }
    load(from, mask) { _mm256_maskload_pd(from.cast(), mask) }
    store(to) { _mm256_maskstore_pd(to.cast(), mask, x) }
}

vector! {
    __m512: f32, _mm512_setzero_ps, _mm512_set1_ps, _mm512_add_ps, _mm512_fmadd_ps;
    register zmm_reg of "avx512f";
    add_times_i(x, y) { _mm512_fmaddsub_ps(x, _mm512_set1_ps(1.0), _mm512_permute_ps::<0b10_11_00_01>(y)) }
    mask(lanes) -> __mmask16 { bits(lanes) as __mmask16 }
    load(from, mask) { _mm512_maskz_loadu_ps(mask, from.cast()) }
    store(to) { _mm512_mask_storeu_ps(to.cast(), mask, x) }
}

vector! {
    __m512d: f64, _mm512_setzero_pd, _mm512_set1_pd, _mm512_add_pd, _mm512_fmadd_pd;
    register zmm_reg of "avx512f";
    add_times_i(x, y) { _mm512_fmaddsub_pd(x, _mm512_set1_pd(1.0), _mm512_permute_pd::<0b0101_0101>(y)) }
    mask(lanes) -> __mmask8 { bits(lanes) as __mmask8 }
    load(from, mask) { _mm512_maskz_loadu_pd(mask, from.cast()) }
    store(to) { _mm512_mask_storeu_pd(to.cast(), mask, x) }
}

#[inline(always)]
fn bits(lanes: Range<usize>) -> u32 {
    (1 << lanes.end) - (1 << lanes.start)
}

/// All ones in the 32-bit words from `start` to `end`.
#[inline(always)]
unsafe fn words(start: usize, end: usize) -> __m256i {
    let positions = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    let before_start = _mm256_cmpgt_epi32(_mm256_set1_epi32(start as i32), positions);
    _mm256_andnot_si256(before_start, _mm256_cmpgt_epi32(_mm256_set1_epi32(end as i32), positions))
}

/// Transposes squares of 32-byte runs. Loading two halves at a time leaves only shuffles within
/// 16-byte lanes, which are the cheap ones.
pub(crate) struct Avx2;

impl Transposer for Avx2 {
    /// Only whole cache lines go past the cache.
    #[inline(always)]
    unsafe fn stream(from: *const u8, to: *mut u8, bytes: usize) {
        let head = (to.addr().wrapping_neg() % 64).min(bytes);
        let tail = bytes - (bytes - head) % 64;
        for at in (head..tail).step_by(32) {
            _mm256_stream_si256(to.add(at).cast(), _mm256_loadu_si256(from.add(at).cast()));
        }
        for edge in [0..head, tail..bytes].into_iter().filter(|edge| !edge.is_empty()) {
            from.add(edge.start).copy_to_nonoverlapping(to.add(edge.start), edge.len());
        }
    }

    #[inline(always)]
    fn finish_streaming() {
        // SAFETY: every x86-64 processor has the instruction.
        unsafe { _mm_sfence() }
    }

    #[inline(always)]
    fn side(size: usize) -> usize {
        if size == 4 || size == 8 { 32 / size } else { Plain::side(size) }
    }

    #[inline(always)]
    unsafe fn transpose<T: Copy>(from: impl Fn(usize) -> *const u8, to: impl Fn(usize) -> *mut u8) {
        match size_of::<T>() {
            4 => {
                for half in 0..2 {
                    let mut rows = [_mm256_setzero_ps(); 4];
                    for (i, row) in rows.iter_mut().enumerate() {
                        let (high, low) = (from(i + 4).add(16 * half), from(i).add(16 * half));
                        *row = _mm256_loadu2_m128(high.cast(), low.cast());
                    }
                    let [a, b, c, d] = rows;
                    let lows = [_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d)];
                    let highs = [_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)];
                    for (j, [x, y]) in [(4 * half, lows), (4 * half + 2, highs)] {
                        _mm256_storeu_ps(to(j).cast(), _mm256_shuffle_ps::<0b01_00_01_00>(x, y));
                        let upper = _mm256_shuffle_ps::<0b11_10_11_10>(x, y);
                        _mm256_storeu_ps(to(j + 1).cast(), upper);
                    }
                }
            }
            8 => {
                for half in 0..2 {
                    let at = 16 * half;
                    let x = _mm256_loadu2_m128d(from(2).add(at).cast(), from(0).add(at).cast());
                    let y = _mm256_loadu2_m128d(from(3).add(at).cast(), from(1).add(at).cast());
                    _mm256_storeu_pd(to(2 * half).cast(), _mm256_unpacklo_pd(x, y));
                    _mm256_storeu_pd(to(2 * half + 1).cast(), _mm256_unpackhi_pd(x, y));
                }
            }
            _ => Plain::transpose::<T>(from, to),
        }
    }
}
