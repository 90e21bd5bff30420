//! Means and norms, which may be representable although the sums behind them are not.
//!
//! A sum is first taken as it stands, so ordinary data costs nothing extra. Where that overflows, or squares
//! underflow, it is taken again with every term scaled by a power of two.

use tenloom_tensor::{DType, Scalar};

use crate::isa::vectorized;

/// A function of the sum of some floats or complex numbers, or of the sum of their squared magnitudes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Statistic {
    Mean,
    MeanOfSquares,
    RootMeanSquare,
    Norm,
}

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

impl Statistic {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            Self::MeanOfSquares => "mean_of_squares",
            Self::RootMeanSquare => "root_mean_square",
            Self::Norm => "norm",
        }
    }

    pub(crate) fn sums_squares(self) -> bool {
        self != Self::Mean
    }

    pub(crate) fn of_no_elements(self) -> Scalar {
        Scalar::Real(if self == Self::Norm { 0.0 } else { f64::NAN })
    }
}

/// Defines a function that turns sums of `count` terms into results. Scaled sums replace only the results that
/// need them.
macro_rules! finish {
    ($name:ident, $T:ty, $dtype:expr) => {
        pub(crate) fn $name(
            statistic: Statistic,
            sums: &[$T],
            count: usize,
            scaling: Scaling,
            results: &mut [$T],
        ) -> Retries {
            let (count, unit) = (count as $T, scaling.factor($dtype).recip() as $T);
            // Below this, the rounding of subnormal squares shows in the root.
            let least = match statistic {
                Statistic::Mean | Statistic::MeanOfSquares => <$T>::NEG_INFINITY,
                Statistic::RootMeanSquare => <$T>::MIN_POSITIVE.sqrt(),
                Statistic::Norm => (<$T>::MIN_POSITIVE * count).sqrt(),
            };
            let (mut retries, pairs) = (Retries::default(), results.iter_mut().zip(sums));
            if scaling != Scaling::None {
                let is_due =
                    |x: $T| if scaling == Scaling::Down { !x.is_finite() } else { x < least };
                for (result, &sum) in pairs.filter(|(result, _)| is_due(**result)) {
                    *result = match statistic {
                        Statistic::Mean => sum / count * unit,
                        Statistic::MeanOfSquares => sum / count * unit * unit,
                        Statistic::RootMeanSquare => (sum / count).sqrt() * unit,
                        Statistic::Norm => sum.sqrt() * unit,
                    };
                }
                return retries;
            }
            vectorized(
                #[inline(always)]
                || {
                    let (mut down, mut up) = (0_u32, 0_u32);
                    for (result, &sum) in pairs {
                        *result = match statistic {
                            Statistic::Mean | Statistic::MeanOfSquares => sum / count,
                            Statistic::RootMeanSquare => (sum / count).sqrt(),
                            Statistic::Norm => sum.sqrt(),
                        };
                        down |= u32::from(!result.is_finite());
                        up |= u32::from(*result < least);
                    }
                    retries = Retries { down: down != 0, up: up != 0 };
                },
            );
            retries
        }
    };
}
finish!(finish_f32, f32, DType::F32);
finish!(finish_f64, f64, DType::F64);
