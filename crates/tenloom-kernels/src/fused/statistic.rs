//! Means and norms, which may be representable although the sums behind them are not.
//!
//! A sum is first taken as it stands, so ordinary data costs nothing extra. Where that overflows, or squares
//! underflow, it is taken again with every term scaled by a power of two.

use std::mem::MaybeUninit;
use std::ops::{Div, Mul};

use tenloom_ops::ReduceOp;
use tenloom_tensor::DType;

use crate::simd::isa::{run_inlined, vectorized};

/// What the terms of a sum are multiplied by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scaling {
    None,
    Down,
    Up,
}

/// Whether some results need their sums again, scaled down or up.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Retries {
    pub down: bool,
    pub up: bool,
}

impl Scaling {
    /// The factor brings every float that needs it to where its square is normal, with room for a long sum.
    pub(crate) fn factor(self, dtype: DType) -> f64 {
        let exponent = if dtype.real() == DType::F32 { 90 } else { 600 };
        match self {
            Self::None => 1.0,
            Self::Down => 2_f64.powi(-exponent),
            Self::Up => 2_f64.powi(exponent),
        }
    }
}

pub(super) fn takes_root(statistic: ReduceOp) -> bool {
    matches!(statistic, ReduceOp::RootMeanSquare | ReduceOp::Norm)
}

/// The floats that statistics are summed in.
pub(crate) trait Float: Copy + PartialOrd + Mul<Output = Self> + Div<Output = Self> {
    const DTYPE: DType;
    const ZERO: Self;
    const LEAST_NORMAL: Self;
    const LEAST_SUBNORMAL: Self;

    fn from_f64(x: f64) -> Self;
    fn sqrt(self) -> Self;
    fn is_finite(self) -> bool;
}

macro_rules! float {
    ($($T:ty: $dtype:ident),+) => {$(
        impl Float for $T {
            const DTYPE: DType = DType::$dtype;
            const ZERO: Self = 0.0;
            const LEAST_NORMAL: Self = Self::MIN_POSITIVE;
            const LEAST_SUBNORMAL: Self = Self::from_bits(1);

            fn from_f64(x: f64) -> Self {
                x as Self
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                self.sqrt()
            }

            #[inline(always)]
            fn is_finite(self) -> bool {
                self.is_finite()
            }
        }
    )+};
}
float!(f32: F32, f64: F64);

/// How a loop's sums become a statistic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Summary {
    pub statistic: ReduceOp,
    /// The number of terms in each sum.
    pub count: usize,
    /// Whether the sums pass through [`mark_underflow`], so that one which is zero has only zeros for terms.
    pub trusts_zeros: bool,
}

impl Summary {
    /// Writes the result of each sum.
    pub(crate) fn finish<T: Float>(self, sums: &[T], results: &mut [MaybeUninit<T>]) -> Retries {
        /// Returns whether every sum was finite and not tiny. The test hides behind the division or the root.
        #[inline(always)]
        fn each<T: Float>(
            sums: &[T],
            results: &mut [MaybeUninit<T>],
            is_tiny: impl Fn(T) -> bool,
            result_of: impl Fn(T) -> T,
        ) -> bool {
            let mut is_sound = true;
            for (result, &sum) in results.iter_mut().zip(sums) {
                result.write(result_of(sum));
                is_sound &= sum.is_finite() & !is_tiny(sum);
            }
            is_sound
        }
        let count = T::from_f64(self.count as f64);
        // Below this, the rounding of subnormal squares shows in the root.
        let least = T::LEAST_NORMAL * count;
        let floor = if self.trusts_zeros { T::LEAST_SUBNORMAL } else { T::ZERO };
        let is_tiny = move |sum: T| (sum < least) & (sum >= floor);
        let is_sound = &mut true;
        run_inlined!(vectorized, || {
            *is_sound = match self.statistic {
                ReduceOp::Mean | ReduceOp::MeanOfSquares => {
                    each(sums, results, |_| false, move |sum| sum / count)
                }
                ReduceOp::RootMeanSquare => {
                    each(sums, results, is_tiny, move |sum| (sum / count).sqrt())
                }
                _ => each(sums, results, is_tiny, T::sqrt),
            }
        });
        if *is_sound {
            return Retries::default();
        }
        Retries {
            down: sums.iter().any(|sum| !sum.is_finite()),
            up: takes_root(self.statistic) && sums.iter().copied().any(is_tiny),
        }
    }

    /// Replaces the results that have overflowed, or underflowed, by those of scaled sums.
    pub(crate) fn correct<T: Float>(self, sums: &[T], scaling: Scaling, results: &mut [T]) {
        let count = T::from_f64(self.count as f64);
        let unit = T::from_f64(scaling.factor(T::DTYPE).recip());
        let result_of = |sum: T, unit: T| match self.statistic {
            ReduceOp::Mean => sum / count * unit,
            ReduceOp::MeanOfSquares => sum / count * unit * unit,
            ReduceOp::RootMeanSquare => (sum / count).sqrt() * unit,
            _ => sum.sqrt() * unit,
        };
        let least = result_of(T::LEAST_NORMAL * count, T::from_f64(1.0));
        for (result, &sum) in results.iter_mut().zip(sums) {
            let has_underflowed = takes_root(self.statistic) && *result <= least;
            let is_due =
                if scaling == Scaling::Down { !result.is_finite() } else { has_underflowed };
            if is_due {
                *result = result_of(sum, unit);
            }
        }
    }
}

/// Makes each sum of squares that is zero the least float instead, unless its row of `terms` is all zeros.
pub(crate) fn mark_underflow<T: Float>(terms: &[T], sums: &mut [T]) {
    const CHUNK: usize = 32;
    run_inlined!(vectorized, move || {
        // Counting is vectorised where `any` is not.
        let has_zero = |sums: &[T]| sums.iter().filter(|&&sum| sum == T::ZERO).count() > 0;
        if !has_zero(sums) {
            return;
        }
        let row = terms.len() / sums.len();
        for (sums, terms) in sums.chunks_mut(CHUNK).zip(terms.chunks(CHUNK * row)) {
            if has_zero(sums) {
                for (sum, terms) in sums.iter_mut().zip(terms.chunks(row)) {
                    if *sum == T::ZERO && terms.iter().any(|&x| x != T::ZERO) {
                        *sum = T::LEAST_SUBNORMAL;
                    }
                }
            }
        }
    });
}
