//! Running several sums, differences, products and quotients on values that stay in registers.
//!
//! A loop of one such operation is bound by its stores. A register chain instead loads as many elements as the
//! registers hold, applies all its links to them, and stores only what is read again.

// Each function is sound by the contract of `RegisterChain::run`.
#![allow(unsafe_op_in_unsafe_fn)]

use smallvec::SmallVec;
use tenloom_ops::BinaryOp;
use tenloom_tensor::DType;

use super::code::Slot;
use crate::simd::prefetch;

/// How many bytes ahead of its use an operand is prefetched.
const FETCHED_AHEAD: usize = 2048;

/// What is done to the held values `x`, with the elements `y` of a slot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ChainOp {
    Load,
    Store,
    /// Hints that the slot's later elements are about to be used.
    Fetch,
    /// `x * x`. It has no use for the slot.
    Square,
    Add,
    Mul,
    AbsorbingMul,
    /// `x * y`, but zero where `x` is, and where `y` is.
    MulAbsorbedByHeld,
    MulAbsorbedBySlot,
    /// `x - y` and `y - x`.
    Sub,
    SubFrom,
    /// `x / y` and `y / x`.
    Div,
    DivInto,
}

impl ChainOp {
    /// The actions of a function whose first operand is held, or whose second is.
    pub(super) fn of(op: BinaryOp) -> Option<[Self; 2]> {
        Some(match op {
            BinaryOp::Add => [Self::Add; 2],
            BinaryOp::Mul => [Self::Mul; 2],
            BinaryOp::AbsorbingMul => [Self::AbsorbingMul; 2],
            BinaryOp::LeftAbsorbingMul => [Self::MulAbsorbedByHeld, Self::MulAbsorbedBySlot],
            BinaryOp::Sub => [Self::Sub, Self::SubFrom],
            BinaryOp::Div => [Self::Div, Self::DivInto],
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Link {
    pub action: ChainOp,
    pub slot: Slot,
    /// The slot has one element for the whole tile.
    pub is_uniform: bool,
}

type Run = unsafe fn(&[Link], &[*mut u8], usize);

#[derive(Clone, Debug)]
pub(super) struct RegisterChain {
    pub dtype: DType,
    pub links: SmallVec<[Link; 4]>,
    run: Run,
}

impl RegisterChain {
    /// `None` if there are no registers for the dtype.
    pub(super) fn new(dtype: DType) -> Option<Self> {
        let runs = registers::runs()?;
        let run = runs[[DType::F32, DType::F64].iter().position(|&known| known == dtype)?];
        Some(Self { dtype, links: SmallVec::new(), run })
    }

    /// Makes the register chain fetch a slot's elements ahead of its first use of them.
    pub(super) fn fetch(&mut self, slot: Slot) {
        if let Some(first) = self.links.iter().position(|link| link.slot == slot) {
            self.links.insert(first, Link { action: ChainOp::Fetch, slot, is_uniform: false });
        }
    }

    /// # Safety
    ///
    /// Each link's slot must lead to `len` elements, or to one if it is uniform. Slots that are stored to
    /// must be writable, and may overlap others only index for index.
    #[inline]
    pub(super) unsafe fn run(&self, slots: &[*mut u8], len: usize) {
        (self.run)(&self.links, slots, len);
    }
}

/// A register, or a single float. The methods need a processor that has it.
trait Lanes: Copy {
    type Real: Lanes<Real = Self::Real>;

    unsafe fn splat(value: Self::Real) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    unsafe fn div(self, other: Self) -> Self;
    /// `self`, but zero where `other` is.
    unsafe fn cleared_by(self, other: Self) -> Self;
}

macro_rules! lanes {
    ($Lanes:ty: $Real:ty, $splat:path, $add:path, $sub:path, $mul:path, $div:path, |$x:ident, $y:ident| $cleared:expr) => {
        impl Lanes for $Lanes {
            type Real = $Real;

            #[inline(always)]
            unsafe fn splat(value: $Real) -> Self {
                $splat(value)
            }

            #[inline(always)]
            unsafe fn cleared_by(self, $y: Self) -> Self {
                let $x = self;
                $cleared
            }

            lanes!(add $add, sub $sub, mul $mul, div $div);
        }
    };
    ($($method:ident $function:path),+) => {$(
        #[inline(always)]
        unsafe fn $method(self, other: Self) -> Self {
            $function(self, other)
        }
    )+};
}

mod scalars {
    use std::convert::identity;
    use std::ops::{Add, Div, Mul, Sub};

    use super::Lanes;

    lanes!(f32: f32, identity, Add::add, Sub::sub, Mul::mul, Div::div, |x, y| if y == 0.0 { 0.0 } else { x });
    lanes!(f64: f64, identity, Add::add, Sub::sub, Mul::mul, Div::div, |x, y| if y == 0.0 { 0.0 } else { x });
}

#[cfg(target_arch = "x86_64")]
mod registers {
    use std::arch::x86_64::*;

    use super::{Lanes, Link, Run, run_all};
    use crate::InstructionSet;

    lanes!(__m256: f32, _mm256_set1_ps, _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_div_ps, |x, y| {
        _mm256_andnot_ps(_mm256_cmp_ps::<_CMP_EQ_OQ>(y, Self::splat(0.0)), x)
    });
    lanes!(__m256d: f64, _mm256_set1_pd, _mm256_add_pd, _mm256_sub_pd, _mm256_mul_pd, _mm256_div_pd, |x, y| {
        _mm256_andnot_pd(_mm256_cmp_pd::<_CMP_EQ_OQ>(y, Self::splat(0.0)), x)
    });
    lanes!(__m512: f32, _mm512_set1_ps, _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_div_ps, |x, y| {
        _mm512_maskz_mov_ps(_mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(y, Self::splat(0.0)), x)
    });
    lanes!(__m512d: f64, _mm512_set1_pd, _mm512_add_pd, _mm512_sub_pd, _mm512_mul_pd, _mm512_div_pd, |x, y| {
        _mm512_maskz_mov_pd(_mm512_cmp_pd_mask::<_CMP_NEQ_UQ>(y, Self::splat(0.0)), x)
    });

    pub(super) fn runs() -> Option<[Run; 2]> {
        #[target_feature(enable = "avx2")]
        unsafe fn with_avx2<V: Lanes>(links: &[Link], slots: &[*mut u8], len: usize) {
            run_all::<V, 12>(links, slots, len);
        }
        #[target_feature(enable = "avx512f")]
        unsafe fn with_avx512<V: Lanes>(links: &[Link], slots: &[*mut u8], len: usize) {
            run_all::<V, 16>(links, slots, len);
        }
        match InstructionSet::best() {
            InstructionSet::Avx2 => Some([with_avx2::<__m256>, with_avx2::<__m256d>]),
            InstructionSet::Avx512 => Some([with_avx512::<__m512>, with_avx512::<__m512d>]),
            _ => None,
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod registers {
    use std::arch::aarch64::*;

    use super::{Lanes, Run, run_all};

    lanes!(float32x4_t: f32, vdupq_n_f32, vaddq_f32, vsubq_f32, vmulq_f32, vdivq_f32, |x, y| {
        vbslq_f32(vceqzq_f32(y), Self::splat(0.0), x)
    });
    lanes!(float64x2_t: f64, vdupq_n_f64, vaddq_f64, vsubq_f64, vmulq_f64, vdivq_f64, |x, y| {
        vbslq_f64(vceqzq_f64(y), Self::splat(0.0), x)
    });

    pub(super) fn runs() -> Option<[Run; 2]> {
        Some([run_all::<float32x4_t, 16>, run_all::<float64x2_t, 16>])
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod registers {
    pub(super) fn runs() -> Option<[super::Run; 2]> {
        Some([super::run_all::<f32, 8>, super::run_all::<f64, 8>])
    }
}

#[inline(always)]
unsafe fn run_all<V: Lanes, const N: usize>(links: &[Link], slots: &[*mut u8], len: usize) {
    let (mut at, end) = (0, len * size_of::<V::Real>());
    run_while_they_fit::<V, N>(links, slots, &mut at, end);
    run_while_they_fit::<V, 4>(links, slots, &mut at, end);
    run_while_they_fit::<V, 1>(links, slots, &mut at, end);
    run_while_they_fit::<V::Real, 1>(links, slots, &mut at, end);
}

/// Holds `N` registers at a time. The positions are in bytes.
#[inline(always)]
unsafe fn run_while_they_fit<V: Lanes, const N: usize>(
    links: &[Link],
    slots: &[*mut u8],
    at: &mut usize,
    end: usize,
) {
    while *at + size_of::<[V; N]>() <= end {
        let mut held: [V; N] = std::mem::zeroed();
        for link in links {
            let (one, many) = (slots[link.slot], slots[link.slot].wrapping_add(*at).cast::<V>());
            macro_rules! each {
                (|$x:pat_param, $y:ident| $value:expr) => {
                    if link.is_uniform {
                        let $y = V::splat(one.cast::<V::Real>().read());
                        for x in &mut held {
                            let $x = *x;
                            *x = $value;
                        }
                    } else {
                        for (i, x) in held.iter_mut().enumerate() {
                            let ($x, $y) = (*x, many.add(i).read_unaligned());
                            *x = $value;
                        }
                    }
                };
            }
            match link.action {
                ChainOp::Load => each!(|_, y| y),
                ChainOp::Add => each!(|x, y| x.add(y)),
                ChainOp::Mul => each!(|x, y| x.mul(y)),
                ChainOp::AbsorbingMul => each!(|x, y| x.mul(y).cleared_by(x).cleared_by(y)),
                ChainOp::MulAbsorbedByHeld => each!(|x, y| x.mul(y).cleared_by(x)),
                ChainOp::MulAbsorbedBySlot => each!(|x, y| x.mul(y).cleared_by(y)),
                ChainOp::Sub => each!(|x, y| x.sub(y)),
                ChainOp::SubFrom => each!(|x, y| y.sub(x)),
                ChainOp::Div => each!(|x, y| x.div(y)),
                ChainOp::DivInto => each!(|x, y| y.div(x)),
                ChainOp::Square => {
                    for x in &mut held {
                        *x = x.mul(*x);
                    }
                }
                ChainOp::Fetch => {
                    for line in 0..size_of::<[V; N]>() / 64 {
                        prefetch(many.cast::<u8>().wrapping_add(FETCHED_AHEAD + 64 * line));
                    }
                }
                ChainOp::Store => {
                    for (i, x) in held.iter().enumerate() {
                        many.add(i).write_unaligned(*x);
                    }
                }
            }
        }
        *at += size_of::<[V; N]>();
    }
}
