//! The loops that multiply tiles of floats into [`Scaled`] totals.
//!
//! A loop multiplies in another order than the elements have, so a plain partial product could overflow
//! or underflow although the whole product is an ordinary number.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use tenloom_tensor::DType;

use crate::simd::isa::{run_inlined, vectorized, widest};
use crate::simd::math::totals::{Inexact, Scaled, Total, by_inexact};

/// A row is multiplied in this many chains at once.
const LANES: usize = 16;

/// Some [`Scaled`] totals, with the mantissas apart from the exponents so that loops over them vectorise.
#[derive(Clone, Copy)]
pub(super) struct Totals {
    pub mantissas: *mut u8,
    pub exponents: *mut i64,
}

impl Totals {
    /// # Safety
    ///
    /// There must be `len` totals of type `T` that are set, and that nothing else uses meanwhile.
    unsafe fn parts<'a, T>(self, len: usize) -> (&'a mut [T], &'a mut [i64]) {
        let Self { mantissas, exponents } = self;
        // SAFETY: passed on to the caller.
        unsafe { (from_raw_parts_mut(mantissas.cast(), len), from_raw_parts_mut(exponents, len)) }
    }
}

/// The loops for one dtype. Each needs as many totals as it is told, which are set, aligned and apart
/// from its other arguments. A tile has elements of that dtype.
#[derive(Clone, Copy, Debug)]
pub(super) struct Products {
    /// Multiplies each of `len` totals by an element.
    pub columns: unsafe fn(tile: *const u8, Totals, len: usize),
    /// Multiplies each of `count` totals by a row of `len` elements.
    pub rows: unsafe fn(tile: *const u8, Totals, count: usize, len: usize),
    /// Replaces the mantissas by the values of the totals.
    pub finish: unsafe fn(Totals, len: usize),
}

impl Products {
    pub(super) fn of(dtype: DType) -> Option<Self> {
        by_inexact!(dtype, T => {
            Some(Self { columns: columns::<T>, rows: rows::<T>, finish: finish::<T> })
        }, _ => None)
    }

    /// Multiplies each of `len` totals by one of `others`. Both are as for the loops.
    pub(super) unsafe fn merge(self, others: Totals, totals: Totals, len: usize) {
        // SAFETY: passed on to the caller. The other mantissas are a tile.
        unsafe {
            (0..len).for_each(|i| *totals.exponents.add(i) += *others.exponents.add(i));
            (self.columns)(others.mantissas, totals, len);
        }
    }
}

unsafe fn columns<T: Inexact>(tile: *const u8, totals: Totals, len: usize) {
    // SAFETY: see `Products`.
    let ((mantissas, exponents), tile) =
        unsafe { (totals.parts::<T>(len), from_raw_parts(tile.cast::<T>(), len)) };
    run_inlined!(widest, || {
        let stays_exact = |(&x, &y): (&T, &T)| {
            x.times(y).is_in_range() | (x == T::default()) | (y == T::default())
        };
        // A wide flag vectorises better than a `bool`.
        let pairs = mantissas.iter().zip(tile);
        if pairs.fold(0, |any, pair| any | u32::from(!stays_exact(pair))) == 0 {
            return mantissas.iter_mut().zip(tile).for_each(|(x, &y)| *x = x.times(y));
        }
        for ((mantissa, exponent), &x) in mantissas.iter_mut().zip(exponents).zip(tile) {
            let total = Scaled { mantissa: *mantissa, exponent: *exponent }.join(x);
            (*mantissa, *exponent) = (total.mantissa, total.exponent);
        }
    });
}

unsafe fn rows<T: Inexact>(tile: *const u8, totals: Totals, count: usize, len: usize) {
    // SAFETY: see `Products`.
    let ((mantissas, exponents), tile) =
        unsafe { (totals.parts::<T>(count), from_raw_parts(tile.cast::<T>(), count * len)) };
    run_inlined!(vectorized, || {
        let totals = mantissas.iter_mut().zip(exponents);
        for ((mantissa, exponent), row) in totals.zip(tile.chunks_exact(len)) {
            let join = |total: Scaled<T>, &x: &T| total.join(x);
            let (groups, rest) = row.as_chunks();
            let mut total = Scaled { mantissa: *mantissa, exponent: *exponent };
            total = match plain_products(groups) {
                Some(lanes) => rest.iter().fold(lanes.iter().fold(total, join), join),
                None => row.iter().fold(total, join),
            };
            (*mantissa, *exponent) = (total.mantissa, total.exponent);
        }
    });
}

/// The product along each lane, unless one left the range on the way or there is nothing to multiply.
#[inline(always)]
fn plain_products<T: Inexact>(groups: &[[T; LANES]]) -> Option<[T; LANES]> {
    let (&(mut products), rest) = groups.split_first().filter(|(_, rest)| !rest.is_empty())?;
    let mut least = [T::LARGEST; LANES];
    for group in rest {
        for lane in 0..LANES {
            products[lane] = products[lane].times(group[lane]);
            let magnitude = products[lane].magnitude();
            least[lane] = if magnitude < least[lane] { magnitude } else { least[lane] };
        }
    }
    // An overflow lasts to the end, so only underflow had to be watched.
    let (products, least) = std::hint::black_box((products, least));
    let is_exact = |lane: usize| least[lane] >= T::LEAST_NORMAL && products[lane].is_in_range();
    (0..LANES).all(is_exact).then_some(products)
}

unsafe fn finish<T: Inexact>(totals: Totals, len: usize) {
    // SAFETY: see `Products`.
    let (mantissas, exponents) = unsafe { totals.parts::<T>(len) };
    for (mantissa, &mut exponent) in mantissas.iter_mut().zip(exponents) {
        *mantissa = Scaled { mantissa: *mantissa, exponent }.value();
    }
}
