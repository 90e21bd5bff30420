//! Sums of products in one pass: the inner loops of dot and matrix-vector products.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use tenloom_tensor::DType;

use crate::isa::vectorized;
use crate::math::{Number, by_number};

/// The loops for one dtype. Their pointers must lead to valid elements of it, and `sums` must be
/// apart from the factors.
#[derive(Clone, Copy, Debug)]
pub(super) struct Products {
    /// Writes the sum of `len` products.
    pub dot: unsafe fn(factors: [*const u8; 2], len: usize, sum: *mut u8),
    /// Adds a product to each of `len` sums.
    pub accumulate: unsafe fn(factors: [*const u8; 2], len: usize, sums: *mut u8),
    /// The same, where the first factor is one element.
    pub accumulate_scaled: unsafe fn(factors: [*const u8; 2], len: usize, sums: *mut u8),
}

impl Products {
    pub(super) fn of(dtype: DType) -> Option<Self> {
        by_number!(dtype, T => Some(Self { dot: dot::<T>, accumulate: accumulate::<T, false>, accumulate_scaled: accumulate::<T, true> }), _ => None)
    }
}

unsafe fn dot<T: Number>([x, y]: [*const u8; 2], len: usize, sum: *mut u8) {
    const LANES: usize = 16;
    // SAFETY: see `Products`.
    let (x, y, sum) = unsafe {
        (
            from_raw_parts(x.cast::<T>(), len),
            from_raw_parts(y.cast::<T>(), len),
            &mut *sum.cast::<T>(),
        )
    };
    vectorized(
        #[inline(always)]
        || {
            let ((x, x_rest), (y, y_rest), mut sums) =
                (x.as_chunks::<LANES>(), y.as_chunks::<LANES>(), [T::default(); LANES]);
            for (x, y) in x.iter().zip(y) {
                sums = std::array::from_fn(|lane| sums[lane].plus(x[lane].times(y[lane])));
            }
            let rest =
                x_rest.iter().zip(y_rest).fold(T::default(), |sum, (x, &y)| sum.plus(x.times(y)));
            *sum = sums.into_iter().fold(rest, T::plus);
        },
    );
}

unsafe fn accumulate<T: Number, const IS_SCALED: bool>(
    [x, y]: [*const u8; 2],
    len: usize,
    sums: *mut u8,
) {
    // SAFETY: see `Products`.
    let (x, y, sums) = unsafe {
        let x = from_raw_parts(x.cast::<T>(), if IS_SCALED { 1 } else { len });
        (x, from_raw_parts(y.cast::<T>(), len), from_raw_parts_mut(sums.cast::<T>(), len))
    };
    vectorized(
        #[inline(always)]
        || {
            let (scale, pairs) = (x[0], sums.iter_mut().zip(y));
            if IS_SCALED {
                pairs.for_each(|(sum, &y)| *sum = sum.plus(scale.times(y)));
            } else {
                pairs.zip(x).for_each(|((sum, &y), x)| *sum = sum.plus(x.times(y)));
            }
        },
    );
}
