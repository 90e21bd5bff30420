//! The loops that reduce tiles.

use tenloom_ops::ReduceOp;
use tenloom_tensor::{Complex32, Complex64, DType, Element};

use crate::simd::isa::{run_inlined, vectorized, widest};
use crate::simd::loops::{element, run_plainly};
use crate::simd::math::Number;

/// One tile, or two whose products are reduced.
pub(crate) type Factors = [*const u8; 2];

/// The loops of one reduction in one dtype. The factors must be as for a [`Run`](crate::simd::loops::Run), and
/// `totals` apart from them and writable.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reducer {
    /// Reduces each of `len` elements into a total of its own.
    pub columns: unsafe fn(Factors, totals: *mut u8, len: usize),
    /// Reduces each of `count` rows of `len` elements into a total of its own.
    pub rows: unsafe fn(Factors, totals: *mut u8, count: usize, len: usize),
}

/// `$read` gives element `$i` of `$factors`, and `$join` combines two. Rows are summed in `$lanes`
/// chains at once, which hides the latency of an operation.
macro_rules! reducer {
    ($dispatch:ident, $T:ty, $lanes:literal, $join:expr, |$factors:ident, $i:ident| $read:expr) => {
        Reducer {
            columns: |$factors, totals, len| {
                // SAFETY: see `Reducer`.
                run_inlined!($dispatch, move || unsafe {
                    for $i in 0..len {
                        let total = $join(element::<$T>(totals, $i), $read);
                        totals.cast::<$T>().add($i).write(total);
                    }
                })
            },
            rows: |$factors, totals, count, len| {
                // SAFETY: see `Reducer`.
                run_inlined!($dispatch, move || unsafe {
                    reduce_rows::<$T, $lanes>(
                        #[inline(always)]
                        |$i| $read,
                        $join,
                        totals,
                        count,
                        len,
                    )
                })
            },
        }
    };
    ($dispatch:ident, $T:ty, $lanes:literal, $join:expr) => {
        reducer!($dispatch, $T, $lanes, $join, |factors, i| element::<$T>(factors[0], i))
    };
}

impl Reducer {
    /// Products of floats have [loops of their own](super::products).
    pub(crate) fn of(op: ReduceOp, dtype: DType) -> Option<Self> {
        macro_rules! of_number {
            ($T:ty, $sums:ident $lanes:literal, $extremes:ident $few:literal) => {
                match op {
                    ReduceOp::Sum => reducer!($sums, $T, $lanes, <$T>::plus),
                    ReduceOp::Max => reducer!($extremes, $T, $few, <$T>::larger),
                    ReduceOp::Min => reducer!($extremes, $T, $few, <$T>::smaller),
                    _ => return None,
                }
            };
        }
        Some(match (dtype, op) {
            (DType::Bool, ReduceOp::Max) => {
                reducer!(run_plainly, bool, 0, |x: bool, y: bool| x | y)
            }
            (DType::Bool, ReduceOp::Min) => {
                reducer!(run_plainly, bool, 0, |x: bool, y: bool| x & y)
            }
            (DType::I64 | DType::U64, ReduceOp::Product) => {
                reducer!(run_plainly, u64, 8, u64::times)
            }
            (DType::I64, _) => of_number!(i64, vectorized 0, vectorized 0),
            (DType::U64, _) => of_number!(u64, vectorized 0, vectorized 0),
            (DType::F32, _) => of_number!(f32, widest 64, widest 64),
            (DType::F64, _) => of_number!(f64, widest 32, widest 32),
            (DType::Complex32, _) => of_number!(Complex32, vectorized 16, run_plainly 0),
            (DType::Complex64, _) => of_number!(Complex64, vectorized 8, run_plainly 0),
            _ => return None,
        })
    }

    /// The sum of the products of two tiles.
    pub(crate) fn of_products(dtype: DType) -> Option<Self> {
        macro_rules! products {
            ($dispatch:ident, $T:ty, $lanes:literal) => {
                reducer!($dispatch, $T, $lanes, <$T>::plus, |factors, i| {
                    element::<$T>(factors[0], i) * element::<$T>(factors[1], i)
                })
            };
        }
        match dtype {
            DType::F32 => Some(products!(widest, f32, 64)),
            DType::F64 => Some(products!(widest, f64, 32)),
            DType::Complex32 => Some(products!(vectorized, Complex32, 16)),
            DType::Complex64 => Some(products!(vectorized, Complex64, 8)),
            _ => None,
        }
    }

    /// The sum of a tile's squared magnitudes, in totals that are real. The two factors are that tile.
    pub(crate) fn of_squares(dtype: DType) -> Option<Self> {
        macro_rules! squares {
            ($T:ty, $Real:ty, $lanes:literal) => {
                reducer!(vectorized, $Real, $lanes, <$Real>::plus, |factors, i| {
                    element::<$T>(factors[0], i).norm_sqr()
                })
            };
        }
        match dtype {
            DType::Complex32 => Some(squares!(Complex32, f32, 16)),
            DType::Complex64 => Some(squares!(Complex64, f64, 16)),
            _ => Self::of_products(dtype),
        }
    }

    /// [`Self::columns`] of products whose first factor is one element.
    pub(crate) fn scaled_columns(dtype: DType) -> Option<unsafe fn(Factors, *mut u8, usize)> {
        unsafe fn add_scaled<T: Number>([scale, tile]: Factors, totals: *mut u8, len: usize) {
            // SAFETY: see `Reducer`.
            run_inlined!(widest, move || unsafe {
                let scale = element::<T>(scale, 0);
                for i in 0..len {
                    let total = element::<T>(totals, i).plus(scale.times(element(tile, i)));
                    totals.cast::<T>().add(i).write(total);
                }
            });
        }
        match dtype {
            DType::F32 => Some(add_scaled::<f32>),
            DType::F64 => Some(add_scaled::<f64>),
            _ => None,
        }
    }
}

/// With no `LANES`, the compiler is free to reorder the reduction and does so itself.
#[inline(always)]
unsafe fn reduce_rows<T: Element, const LANES: usize>(
    read: impl Fn(usize) -> T + Copy,
    join: impl Fn(T, T) -> T + Copy,
    totals: *mut u8,
    count: usize,
    len: usize,
) {
    macro_rules! each_row {
        (|$start:ident in steps of $len:tt| $total:expr) => {
            for row in 0..count {
                let $start = row * $len;
                // SAFETY: passed on to the caller.
                unsafe { totals.cast::<T>().add(row).write(join(element(totals, row), $total)) };
            }
        };
    }
    // With a constant length, the loop over the rows is the one that vectorises.
    match len {
        2 if LANES >= 32 => each_row!(|i in steps of 2| join(read(i), read(i + 1))),
        3 if LANES >= 32 => {
            each_row!(|i in steps of 3| join(join(read(i), read(i + 1)), read(i + 2)))
        }
        8.. if LANES > 0 => {
            each_row!(|i in steps of len| reduce_row::<T, LANES>(#[inline(always)] |j| read(i + j), join, len))
        }
        _ => each_row!(|i in steps of len| {
            let mut total = read(i);
            for j in 1..len {
                total = join(total, read(i + j));
            }
            total
        }),
    }
}

/// `len` is at least 8.
#[inline(always)]
fn reduce_row<T: Copy, const LANES: usize>(
    read: impl Fn(usize) -> T + Copy,
    join: impl Fn(T, T) -> T + Copy,
    len: usize,
) -> T {
    #[inline(always)]
    fn load<T: Copy, const N: usize>(read: impl Fn(usize) -> T, start: usize) -> [T; N] {
        let mut lanes = [read(start); N];
        for (lane, value) in lanes.iter_mut().enumerate() {
            *value = read(start + lane);
        }
        lanes
    }
    #[inline(always)]
    fn absorb<T: Copy, const N: usize>(lanes: &mut [T; N], more: [T; N], join: impl Fn(T, T) -> T) {
        for lane in 0..N {
            lanes[lane] = join(lanes[lane], more[lane]);
        }
    }
    let (mut few, mut done): ([T; 8], _) = (load(read, 0), 8);
    if LANES > 8 && len >= 2 * LANES {
        let mut many: [T; LANES] = load(read, 0);
        done = LANES;
        while done + LANES <= len {
            absorb(&mut many, load(read, done), join);
            done += LANES;
        }
        // Seen through, the sums that follow would make the compiler narrow the loop above.
        let many = std::hint::black_box(many);
        few = load(|i| many[i], 0);
        for group in 1..LANES / 8 {
            absorb(&mut few, load(|i| many[i], 8 * group), join);
        }
    }
    while done + 8 <= len {
        absorb(&mut few, load(read, done), join);
        done += 8;
    }
    let few = std::hint::black_box(few);
    let mut total = join(
        join(join(few[0], few[4]), join(few[2], few[6])),
        join(join(few[1], few[5]), join(few[3], few[7])),
    );
    for i in done..len {
        total = join(total, read(i));
    }
    total
}
