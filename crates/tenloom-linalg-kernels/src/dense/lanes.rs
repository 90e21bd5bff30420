//! Real and complex numbers in the processor's vectors.

use faer::c64;
use pulp::{Simd, WithSimd};

/// A number of which several fit a vector.
pub(crate) trait Lanes: Copy {
    type Vector<S: Simd>: Copy;

    /// The slice must fill whole vectors.
    fn vectors<S: Simd>(all: &[Self]) -> &[Self::Vector<S>];

    fn vectors_mut<S: Simd>(all: &mut [Self]) -> &mut [Self::Vector<S>];

    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;

    /// `a · b + c`.
    fn mul_add<S: Simd>(simd: S, operands: [Self::Vector<S>; 3]) -> Self::Vector<S>;

    /// `conj(a) · b + c`.
    fn conj_mul_add<S: Simd>(simd: S, operands: [Self::Vector<S>; 3]) -> Self::Vector<S>;

    fn total<S: Simd>(simd: S, vector: Self::Vector<S>) -> Self;
}

macro_rules! lanes {
    ($T:ty, $Vector:ident, $view:ident, $view_mut:ident, $splat:ident, $mul_add:ident, $conj_mul_add:ident, $total:ident) => {
        impl Lanes for $T {
            type Vector<S: Simd> = S::$Vector;

            #[inline(always)]
            fn vectors<S: Simd>(all: &[Self]) -> &[S::$Vector] {
                S::$view(all).0
            }

            #[inline(always)]
            fn vectors_mut<S: Simd>(all: &mut [Self]) -> &mut [S::$Vector] {
                S::$view_mut(all).0
            }

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$Vector {
                simd.$splat(self)
            }

            #[inline(always)]
            fn mul_add<S: Simd>(simd: S, [a, b, c]: [S::$Vector; 3]) -> S::$Vector {
                simd.$mul_add(a, b, c)
            }

            #[inline(always)]
            fn conj_mul_add<S: Simd>(simd: S, [a, b, c]: [S::$Vector; 3]) -> S::$Vector {
                simd.$conj_mul_add(a, b, c)
            }

            #[inline(always)]
            fn total<S: Simd>(simd: S, vector: S::$Vector) -> Self {
                simd.$total(vector)
            }
        }
    };
}
lanes!(
    f64,
    f64s,
    as_simd_f64s,
    as_mut_simd_f64s,
    splat_f64s,
    mul_add_e_f64s,
    mul_add_e_f64s,
    reduce_sum_f64s
);
lanes!(
    c64,
    c64s,
    as_simd_c64s,
    as_mut_simd_c64s,
    splat_c64s,
    mul_add_e_c64s,
    conj_mul_add_e_c64s,
    reduce_sum_c64s
);

/// Runs a loop with the widest vectors that have four real numbers at most.
pub(super) fn dispatch<W: WithSimd>(work: W) -> W::Output {
    #[cfg(target_arch = "x86_64")]
    return match pulp::x86::V3::try_new() {
        Some(simd) => Simd::vectorize(simd, work),
        None => work.with_simd(pulp::Scalar),
    };
    #[cfg(not(target_arch = "x86_64"))]
    pulp::Arch::new().dispatch(work)
}

/// Runs `work`, which the compiler inlines, with the processor's vector instructions.
#[inline(always)]
pub(super) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}
