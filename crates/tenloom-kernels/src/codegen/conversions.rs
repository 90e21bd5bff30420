//! Conversions between dtypes, on symbols. They follow [`Primitive::from_scalar`](tenloom_tensor::Primitive).

use tenloom_tensor::{DType, Kind, Scalar};

use super::assembler::{Op, Shift, Signedness, Width};
use super::elements::constant;
use super::graph::Id;
use super::symbol::{Parts, Recorded, Symbol, Traced};
use crate::simd::math::real::to_small_integer;
use crate::simd::math::value::{Integer, Mask, Ordered, Real, Rounding, Value, always};

type Bool = Symbol<bool>;
type U32 = Symbol<u32>;
type U64 = Symbol<u64>;
type F32 = Symbol<f32>;
type F64 = Symbol<f64>;

/// `None` if only the precompiled loop can do it.
pub(super) fn convert([re, im]: Parts, from: DType, to: DType) -> Option<Recorded> {
    let exact = |parts| Some(Recorded(parts, Bool::of(true)));
    let zero = constant(Scalar::Int(0), to);
    match (from.kind(), to.kind()) {
        (Kind::Bool, _) => {
            exact([0, 1].map(|part| re.select(constant(Scalar::Int(1), to)[part], zero[part])))
        }
        (Kind::Float | Kind::Complex, Kind::Bool) => {
            let is_zero = |x: Id| x.with(Op::IsEqual, x.like(0));
            exact([is_zero(re).with(Op::And, is_zero(im)).not(); 2])
        }
        (_, Kind::Bool) => exact([re.with(Op::IntIsEqual, re.like(0)).not(); 2]),
        (_, Kind::Complex) => {
            let (re, is_accurate) = convert_number(re, from.real(), to.real())?;
            let im = if from.kind() == Kind::Complex {
                convert_number(im, from.real(), to.real())?.0
            } else {
                zero[1]
            };
            Some(Recorded([re, im], is_accurate))
        }
        _ => convert_number(re, from.real(), to)
            .map(|(x, is_accurate)| Recorded([x; 2], is_accurate)),
    }
}

fn convert_number(x: Id, from: DType, to: DType) -> Option<(Id, Bool)> {
    fn erased<T: Traced>((value, is_accurate): (T, Bool)) -> (Id, Bool) {
        (value.parts()[0], is_accurate)
    }
    Some(match (from, to) {
        _ if from == to => (x, Bool::of(true)),
        (DType::F32, DType::F64) => erased(always(F32::new(x).to_double())),
        (DType::F64, DType::F32) => erased(always(F32::from_double(F64::new(x)))),
        (DType::BF16, DType::F32) => (x.shift_by(Shift::Left, 16), Bool::of(true)),
        (DType::F16, DType::F32) => erased(always(U32::new(x).map::<f32>(Op::FromHalf))),
        (DType::F32, DType::BF16) => erased(always(to_brain_half(F32::new(x)))),
        (DType::F32, DType::F16) => erased(always(F32::new(x).map::<u32>(Op::ToHalf))),
        (DType::F64, DType::F16 | DType::BF16) => {
            convert_number(rounded_to_odd(F64::new(x)).0, DType::F32, to)?
        }
        (DType::F16 | DType::BF16, _) | (_, DType::F16 | DType::BF16) => return None,
        (DType::F32, _) if fits_i32(to) => erased(always(saturated(F32::new(x), to))),
        (DType::F64, _) if fits_i32(to) => erased(always(saturated(F64::new(x), to))),
        (DType::F32, _) => moderate_integer(F32::new(x).to_double(), to),
        (DType::F64, _) => moderate_integer(F64::new(x), to),
        (_, DType::F32 | DType::F64) if fits_i32(from) => {
            (Id::apply(Op::ToFloat, Width::of(to.size()), &[x]), Bool::of(true))
        }
        (DType::U32, DType::F32) => {
            let [high, low] = [x.shift_by(Shift::Logical, 16), x.with(Op::And, x.like(0xffff))];
            let [high, low]: [F32; 2] = [high, low].map(|half| U32::new(half).map(Op::ToFloat));
            erased(always(high.mul_add(F32::of(65536.0), low)))
        }
        (_, DType::F64) => erased(always(from_long(x, from))),
        (_, DType::F32) => {
            // A number that `f64` does not hold exactly would be rounded twice.
            let double = from_long(x, from);
            erased((F32::from_double(double), double.abs().less(F64::of((1_u64 << 53) as f64))))
        }
        _ => (wrapped(x.resized(Width::of(to.size()), signedness(from)), to), Bool::of(true)),
    })
}

pub(super) fn signedness(dtype: DType) -> Signedness {
    if dtype.kind() == Kind::Signed { Signedness::Signed } else { Signedness::Unsigned }
}

fn fits_i32(dtype: DType) -> bool {
    dtype.size() < 4 || dtype == DType::I32
}

/// The low bits of an integer, extended as those of a narrow dtype are.
fn wrapped(x: Id, dtype: DType) -> Id {
    let spare = 32_u32.saturating_sub(8 * dtype.size() as u32);
    let back = if dtype.kind() == Kind::Signed { Shift::Arithmetic } else { Shift::Logical };
    if spare == 0 { x } else { x.shift_by(Shift::Left, spare).shift_by(back, spare) }
}

/// The least and the greatest value of an integer dtype.
fn limits(dtype: DType) -> [f64; 2] {
    let count = 2_f64.powi(8 * dtype.size() as i32);
    if dtype.kind() == Kind::Signed {
        [-count / 2.0, count / 2.0 - 1.0]
    } else {
        [0.0, count - 1.0]
    }
}

/// To an integer dtype that [fits](fits_i32).
fn saturated<T: Copy>(x: Symbol<T>, to: DType) -> Symbol<i32>
where
    Symbol<T>: Real<Mask = Bool>,
{
    let [least, most] = limits(to);
    let inside = x.equal(x).select(x.at_least(Real::of(least)), Real::of(0.0));
    x.greater_equal(Real::of(most)).select(Integer::of(most as i64), inside.map(Op::ToInt))
}

/// To any other integer dtype. The mask is clear for NaN, and for what is huge or out of range.
fn moderate_integer(x: F64, to: DType) -> (Id, Bool) {
    let ([least, most], limit) = (limits(to), (1_u64 << 50) as f64);
    let whole = x.round_to(Rounding::TowardsZero);
    let is_inside = whole.greater_equal(F64::of(least.max(-limit)))
        & whole.less_equal(F64::of(most.min(limit)));
    (to_small_integer(whole).0.resized(Width::of(to.size()), Signedness::Signed), is_inside)
}

/// Each half of the integer becomes the low bits of a float, so only their sum is rounded.
fn from_long(x: Id, from: DType) -> F64 {
    let x = U64::new(x.resized(Width::Double, signedness(from)));
    let bias = if from.kind() == Kind::Signed { 1 << 31 } else { 0 };
    let (low_unit, high_unit) = (2_f64.powi(52), 2_f64.powi(84));
    let low = x & U64::of(0xffff_ffff) | F64::of(low_unit).to_bits();
    let high = x.shift_right_logical(U64::of(32)) ^ (U64::of(bias) | F64::of(high_unit).to_bits());
    F64::from_bits(high) - F64::of(high_unit + low_unit + bias as f64 * 2_f64.powi(32))
        + F64::from_bits(low)
}

/// The neighbouring `f32` whose last bit is set, unless the value is exact. Rounding that again is as good as once.
fn rounded_to_odd(x: F64) -> F32 {
    let nearest = F32::from_double(x);
    let (size, exact) = (nearest.to_double().abs(), x.abs());
    let below =
        size.greater(exact).select(nearest.to_bits().wrapping_sub(U32::of(1)), nearest.to_bits());
    F32::from_bits((size.greater(exact) | size.less(exact)).select(below | U32::of(1), below))
}

/// The upper half of the bits, with ties rounded to even.
fn to_brain_half(x: F32) -> U32 {
    let upper = |bits: U32| bits.shift_right_logical(U32::of(16));
    let carried =
        x.to_bits().wrapping_add(U32::of(0x7fff)).wrapping_add(upper(x.to_bits()) & U32::of(1));
    x.equal(x).select(upper(carried), upper(x.to_bits()) | U32::of(0x40))
}
