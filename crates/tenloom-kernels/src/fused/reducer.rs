//! The precompiled loops that reduce tiles.

use num_complex::Complex;
use tenloom_ops::ReduceOp;
use tenloom_tensor::{Complex32, Complex64, DType, Element};

use crate::codegen::ROW_BYTES;
use crate::simd::isa::{run_inlined, vectorized, widest, with_fma};
use crate::simd::loops::{element, run_plainly};
use crate::simd::math::Number;

/// One tile, or two whose products are reduced.
pub(crate) type Factors = [*const u8; 2];

/// Reduces each of `count` rows of `len` terms into a total of its own. A row's own total starts as `identity`.
pub(crate) type Rows =
    unsafe fn(Factors, totals: *mut u8, count: usize, len: usize, identity: *const u8);

/// The loops of one reduction in one dtype. The factors must be as for a [`Run`](crate::simd::loops::Run), and
/// `totals` apart from them and writable.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reducer {
    /// Reduces each of `len` terms into a total of its own.
    pub columns: unsafe fn(Factors, totals: *mut u8, len: usize),
    /// Takes a row's terms one after another.
    pub short_rows: Rows,
    /// Takes them in the lanes that [`ROW_BYTES`] describes.
    pub rows: Rows,
}

/// `$step` gives a `$total` with term `$i` of `$factors`, and `$join` combines two totals.
macro_rules! reducer {
    ($dispatch:ident, $T:ty, $join:expr, |$total:ident, $factors:ident, $i:ident| $step:expr) => {
        Reducer {
            columns: |$factors, totals, len| {
                // SAFETY: see `Reducer`.
                run_inlined!($dispatch, move || unsafe {
                    for $i in 0..len {
                        let $total = element::<$T>(totals, $i);
                        totals.cast::<$T>().add($i).write($step);
                    }
                })
            },
            short_rows: reducer!(@rows $dispatch, $T, 1, $join, |$total, $factors, $i| $step),
            rows: reducer!(@rows $dispatch, $T, { ROW_BYTES / size_of::<$T>() }, $join, |$total, $factors, $i| $step),
        }
    };
    (@rows $dispatch:ident, $T:ty, $lanes:tt, $join:expr, |$total:ident, $factors:ident, $i:ident| $step:expr) => {
        |$factors, totals, count, len, identity| {
            // SAFETY: see `Reducer`.
            run_inlined!($dispatch, move || unsafe {
                let identity = element(identity, 0);
                reduce_rows::<$T, $lanes>(#[inline(always)] |$total, $i| $step, $join, identity, totals, [count, len])
            })
        }
    };
    ($dispatch:ident, $T:ty, $join:expr) => {
        reducer!($dispatch, $T, $join, |total, factors, i| $join(total, element::<$T>(factors[0], i)))
    };
    // Where the order makes no difference, the compiler chooses its own lanes.
    (in any order: $dispatch:ident, $T:ty, $join:expr) => {{
        let in_turn = reducer!($dispatch, $T, $join);
        Reducer { rows: in_turn.short_rows, ..in_turn }
    }};
}

impl Reducer {
    /// Products of floats have [loops of their own](super::products).
    pub(crate) fn of(op: ReduceOp, dtype: DType) -> Option<Self> {
        macro_rules! of_number {
            ($T:ty, [$($sums:tt)+], [$($extremes:tt)+]) => {
                match op {
                    ReduceOp::Sum => reducer!($($sums)+, $T, <$T>::plus),
                    ReduceOp::Max => reducer!($($extremes)+, $T, <$T>::larger),
                    ReduceOp::Min => reducer!($($extremes)+, $T, <$T>::smaller),
                    _ => return None,
                }
            };
        }
        Some(match (dtype, op) {
            (DType::Bool, ReduceOp::Max) => {
                reducer!(in any order: vectorized, bool, |x: bool, y: bool| x | y)
            }
            (DType::Bool, ReduceOp::Min) => {
                reducer!(in any order: vectorized, bool, |x: bool, y: bool| x & y)
            }
            (DType::I64 | DType::U64, ReduceOp::Product) => {
                reducer!(in any order: run_plainly, u64, u64::times)
            }
            (DType::I64, _) => {
                of_number!(i64, [in any order: vectorized], [in any order: vectorized])
            }
            (DType::U64, _) => {
                of_number!(u64, [in any order: vectorized], [in any order: vectorized])
            }
            (DType::F32, _) => of_number!(f32, [widest], [vectorized]),
            (DType::F64, _) => of_number!(f64, [widest], [vectorized]),
            (DType::Complex32, _) => {
                of_number!(Complex32, [vectorized], [in any order: run_plainly])
            }
            (DType::Complex64, _) => {
                of_number!(Complex64, [vectorized], [in any order: run_plainly])
            }
            _ => return None,
        })
    }

    /// The sum of the products of two tiles of floats, or of the squared moduli of a complex tile. Each product is
    /// added with one rounding where the processor can.
    pub(crate) fn of_products(dtype: DType) -> Option<Self> {
        macro_rules! products {
            ($T:ty, $dispatch:ident, $add_product:expr) => {
                if dtype == <$T>::DTYPE {
                    reducer!($dispatch, $T, <$T>::plus, |total, factors, i| {
                        $add_product(
                            element::<$T>(factors[0], i),
                            element::<$T>(factors[1], i),
                            total,
                        )
                    })
                } else {
                    reducer!($dispatch, $T, <$T>::plus, |total, factors, i| {
                        let Complex { re, im } = element::<Complex<$T>>(factors[0], i);
                        $add_product(im, im, $add_product(re, re, total))
                    })
                }
            };
        }
        #[inline(always)]
        fn fused(work: impl FnOnce()) {
            _ = with_fma(work);
        }
        Some(match (dtype.real(), with_fma(|| ()).is_ok()) {
            (DType::F32, true) => products!(f32, fused, f32::mul_add),
            (DType::F64, true) => products!(f64, fused, f64::mul_add),
            (DType::F32, false) => {
                products!(f32, run_plainly, |x: f32, y: f32, total: f32| x * y + total)
            }
            (DType::F64, false) => {
                products!(f64, run_plainly, |x: f64, y: f64, total: f64| x * y + total)
            }
            _ => return None,
        })
    }
}

/// # Safety
///
/// There must be `count` totals.
#[inline(always)]
unsafe fn reduce_rows<T: Element, const LANES: usize>(
    step: impl Fn(T, usize) -> T,
    join: impl Fn(T, T) -> T,
    identity: T,
    totals: *mut u8,
    [count, len]: [usize; 2],
) {
    for row in 0..count {
        let (mut lanes, mut next, end) = ([identity; LANES], row * len, (row + 1) * len);
        while next + LANES <= end {
            for (lane, total) in lanes.iter_mut().enumerate() {
                *total = step(*total, next + lane);
            }
            next += LANES;
        }
        if LANES > 1 {
            // Seen through, what follows would make the compiler narrow the loop above.
            lanes = std::hint::black_box(lanes);
            for (total, i) in lanes.iter_mut().zip(next..end) {
                *total = step(*total, i);
            }
        }
        for half in [16, 8, 4, 2, 1] {
            for lane in 0..if half < LANES { half } else { 0 } {
                lanes[lane] = join(lanes[lane], lanes[lane + half]);
            }
        }
        // SAFETY: passed on to the caller.
        unsafe { totals.cast::<T>().add(row).write(join(element(totals, row), lanes[0])) };
    }
}
