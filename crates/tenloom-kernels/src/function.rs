//! The functions that kernels apply to elements.

use std::fmt;

use tenloom_tensor::{Complex32, Complex64, DType, Layout, Tensor};

use crate::loops::{Loop, MAX_INPUTS, Tiles, tile_loop, widened};
use crate::math::elementary::{self, Elementary};
use crate::math::{Number, complex, integer};

/// A function of one to three elements, with the meaning that StableHLO gives it.
///
/// Integers wrap, `x / 0` is all ones and `x % 0` is `x`. Booleans add as `or` and multiply as
/// `and`. Complex numbers order by real part, then imaginary part.
///
/// The project's manual, under "The compiler", bounds the error of each transcendental function.
#[derive(Clone, Copy)]
pub struct Function {
    name: &'static str,
    /// The loop for exactly this dtype, if one is compiled.
    exact: fn(DType) -> Option<Loop>,
}

impl Function {
    pub(crate) fn name(&self) -> &'static str {
        self.name
    }

    /// Computes the function at once, with no plan. Gives `None` unless the inputs are small, row-major,
    /// of one shape, and of a dtype that the function has a loop of its own for.
    #[inline]
    pub fn apply_directly(&self, inputs: &[&Tensor]) -> Option<Tensor> {
        let (body, tiles, layout) = self.direct_loop(inputs)?;
        let mut output = Tensor::zeros_in(body.output, layout.clone()).ok()?;
        // SAFETY: each tensor is that many consecutive elements of the loop's dtype, and the output is new.
        unsafe { (body.run)(tiles, output.as_mut_ptr().ok()?, layout.len()) };
        Some(output)
    }

    /// As [`Self::apply_directly`], into a tensor that is like the result and shares its memory with no
    /// other. Says whether it did.
    #[inline]
    pub fn apply_directly_into(&self, inputs: &[&Tensor], output: &mut Tensor) -> bool {
        let Some((body, tiles, layout)) = self.direct_loop(inputs) else { return false };
        let fits = output.dtype() == body.output && output.layout().is_like(layout);
        // SAFETY: as above, and no input can have the output's memory.
        fits && output.as_mut_ptr().map(|to| unsafe { (body.run)(tiles, to, layout.len()) }).is_ok()
    }

    #[inline(always)]
    fn direct_loop<'a>(&self, inputs: &[&'a Tensor]) -> Option<(Loop, Tiles, &'a Layout)> {
        const MOST_ELEMENTS: usize = 1024;
        let last = inputs.last()?;
        let (layout, body) = (last.layout(), (self.exact)(last.dtype())?);
        let is_plain =
            layout.offset() == 0 && layout.is_row_major() && layout.convention().is_none();
        if !is_plain || layout.len() > MOST_ELEMENTS || inputs.len() != body.inputs.len() {
            return None;
        }
        let mut tiles = [std::ptr::null(); MAX_INPUTS];
        for ((tile, input), &dtype) in tiles.iter_mut().zip(inputs).zip(body.inputs) {
            if input.dtype() != dtype || !input.layout().is_like(layout) {
                return None;
            }
            *tile = input.as_ptr().ok()?;
        }
        Some((body, tiles, layout))
    }

    /// About how many additions it costs.
    pub(crate) fn cost(&self) -> usize {
        match self.name {
            "div" | "sqrt" | "rsqrt" | "reciprocal" | "exp" | "expm1" | "log" | "sin" | "cos" => 8,
            "log1p" | "tanh" | "logistic" | "erf" => 12,
            "pow" | "tan" | "atan2" | "cbrt" | "rem" => 50,
            _ => 1,
        }
    }

    /// The loop for `dtype`, or else for the narrowest wider dtype that has one.
    pub(crate) fn loop_for(&self, dtype: DType) -> Option<Loop> {
        let widest = if dtype == DType::Complex32 { DType::Complex64 } else { widened(dtype) };
        (self.exact)(dtype).or_else(|| (self.exact)(widest))
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Each row gives some element types and the function on them, where `T` is the element type.
macro_rules! functions {
    ($($(#[$doc:meta])* $CONSTANT:ident $name:literal { $([$($Type:ty),+] $closure:tt)+ })*) => {
        impl Function {$(
            #[doc = concat!("`", $name, "`.")]
            $(#[$doc])*
            pub const $CONSTANT: Function = Function {
                name: $name,
                exact: {
                    // As a closure, its loops would be compiled again by each crate that names the constant.
                    #[inline(never)]
                    fn exact(dtype: DType) -> Option<Loop> {
                        $($(if dtype == <$Type as tenloom_tensor::Element>::DTYPE {
                            type T = $Type;
                            return Some(tile_loop! $closure);
                        })+)+
                        None
                    }
                    exact
                },
            };
        )*}
    };
}

type C32 = Complex32;
type C64 = Complex64;
type Real<T> = <T as Number>::Real;

functions! {
    /// With an output of another dtype, this converts.
    IDENTITY "identity" { [bool, i64, u64, f32, f64, C32, C64] (simd |x: T| -> T { x }) }
    NEG "neg" {
        [i64, u64] (simd |x: T| -> T { x.wrapping_neg() })
        [f32, f64] (wide |x: T| -> T { -x })
        [C32, C64] (simd |x: T| -> T { -x })
    }
    ABS "abs" {
        [i64] (simd |x: T| -> T { x.wrapping_abs() })
        [u64] (simd |x: T| -> T { x })
        [f32, f64] (wide |x: T| -> T { x.abs() })
        [C64] (approximate |z: T| -> f64 { complex::moderate_abs(z) } else { z.re.hypot(z.im) })
    }
    ABS_SQUARED "abs_squared" {
        [i64, u64, f32, f64] (simd |x: T| -> T { x.times(x) })
        [C32, C64] (simd |z: T| -> Real<T> { z.norm_sqr() })
    }
    /// Zeros and NaN are returned as they are; a complex number is divided by its modulus.
    SIGN "sign" {
        [i64] (simd |x: T| -> T { x.signum() })
        [u64] (simd |x: T| -> T { x.min(1) })
        [f32, f64] (simd |x: T| -> T { if x == 0.0 { x } else { x.signum() } })
        [C64] (scalar |z: T| -> T { complex::sign(z) })
    }
    CONJ "conj" { [C32, C64] (simd |z: T| -> T { z.conj() }) }
    REAL "real" { [C32, C64] (simd |z: T| -> Real<T> { z.re }) }
    IMAG "imag" { [C32, C64] (simd |z: T| -> Real<T> { z.im }) }
    /// NaN stays NaN.
    RELU "relu" { [i64, u64, f32, f64] (simd |x: T| -> T { x.larger(T::default()) }) }
    RECIPROCAL "reciprocal" { [f32, f64] (simd |x: T| -> T { x.recip() }) [C64] (scalar |z: T| -> T { complex::div(T::ONE, z) }) }
    EXP "exp" {
        [f32, f64] (approximate |x: T| -> T { (x.fast_exp(), true) } else { x.exp() })
        [C64] (approximate |z: T| -> T { elementary::complex_exp(z) } else { complex::exp(z) })
    }
    EXPM1 "expm1" {
        [f32, f64] (approximate |x: T| -> T { x.fast_expm1() } else { x.exp_m1() })
        [C64] (scalar |z: T| -> T { complex::expm1(z) })
    }
    LOG "log" {
        [f32, f64] (approximate |x: T| -> T { (x.fast_log(), true) } else { x.ln() })
        [C64] (scalar |z: T| -> T { complex::log(z) })
    }
    LOG1P "log1p" {
        [f32, f64] (approximate |x: T| -> T { x.fast_log1p() } else { x.ln_1p() })
        [C64] (scalar |z: T| -> T { complex::log1p(z) })
    }
    SIN "sin" {
        [f32, f64] (approximate |x: T| -> T { (x.fast_sin_cos().0, x.is_moderate_angle()) } else { x.sin() })
        [C64] (scalar |z: T| -> T { complex::sin(z) })
    }
    COS "cos" {
        [f32, f64] (approximate |x: T| -> T { (x.fast_sin_cos().1, x.is_moderate_angle()) } else { x.cos() })
        [C64] (scalar |z: T| -> T { complex::cos(z) })
    }
    TAN "tan" { [f32, f64] (scalar |x: T| -> T { x.tan() }) [C64] (scalar |z: T| -> T { complex::tan(z) }) }
    TANH "tanh" {
        [f32, f64] (approximate |x: T| -> T { (x.fast_tanh(), true) } else { x.tanh() })
        [C64] (scalar |z: T| -> T { complex::tanh(z) })
    }
    LOGISTIC "logistic" {
        [f32, f64] (approximate |x: T| -> T { (x.logistic_by(T::fast_exp), true) } else { x.logistic_by(T::exp) })
        [C64] (scalar |z: T| -> T { complex::logistic(z) })
    }
    SQRT "sqrt" { [f32, f64] (simd |x: T| -> T { x.sqrt() }) [C64] (scalar |z: T| -> T { complex::sqrt(z) }) }
    RSQRT "rsqrt" {
        [f32, f64] (simd |x: T| -> T { x.sqrt().recip() })
        [C64] (scalar |z: T| -> T { complex::div(T::ONE, complex::sqrt(z)) })
    }
    CBRT "cbrt" { [f32, f64] (scalar |x: T| -> T { x.cbrt() }) [C64] (scalar |z: T| -> T { complex::cbrt(z) }) }
    ERF "erf" {
        [f32, f64] (approximate |x: T| -> T { (x.fast_erf(), true) } else { libm::Libm::<T>::erf(x) })
    }
    FLOOR "floor" { [f32, f64] (simd |x: T| -> T { x.floor() }) }
    CEIL "ceil" { [f32, f64] (simd |x: T| -> T { x.ceil() }) }
    ROUND_TIES_EVEN "round_ties_even" { [f32, f64] (simd |x: T| -> T { x.round_ties_even() }) }
    ROUND_TIES_AWAY "round_ties_away" { [f32, f64] (simd |x: T| -> T { x.round() }) }
    IS_FINITE "is_finite" { [f32, f64, C64] (simd |x: T| -> bool { x.is_finite() }) }
    NOT "not" { [bool, i64, u64] (simd |x: T| -> T { !x }) }

    ADD "add" {
        [i32] (simd |x: T, y: T| -> T { x.wrapping_add(y) })
        [i64, u64, C32, C64] (simd |x: T, y: T| -> T { x.plus(y) })
        [f32, f64] (hot |x: T, y: T| -> T { x.plus(y) })
    }
    SUB "sub" {
        [i32, i64, u64] (simd |x: T, y: T| -> T { x.wrapping_sub(y) })
        [C32, C64] (simd |x: T, y: T| -> T { x - y })
        [f32, f64] (hot |x: T, y: T| -> T { x - y })
    }
    MUL "mul" {
        [i32, i64, u64] (simd |x: T, y: T| -> T { x.wrapping_mul(y) })
        [f32, f64] (hot |x: T, y: T| -> T { x.times(y) })
        [C32, C64] (wide |x: T, y: T| -> T { x * y })
    }
    /// The product, but zero if either factor is.
    ABSORBING_MUL "absorbing_mul" {
        [f32, f64] (wide |x: T, y: T| -> T { if (x == 0.0) | (y == 0.0) { 0.0 } else { x * y } })
        [C32, C64] (simd |x: T, y: T| -> T { if (x == T::ZERO) | (y == T::ZERO) { T::ZERO } else { x * y } })
    }
    /// The product, but zero if the first factor is.
    LEFT_ABSORBING_MUL "left_absorbing_mul" {
        [f32, f64] (wide |x: T, y: T| -> T { if x == 0.0 { 0.0 } else { x * y } })
        [C32, C64] (simd |x: T, y: T| -> T { if x == T::ZERO { T::ZERO } else { x * y } })
    }
    DIV "div" {
        [i64, u64] (scalar |x: T, y: T| -> T { if y == 0 { !0 } else { x.wrapping_div(y) } })
        [f32, f64] (hot |x: T, y: T| -> T { x / y })
        [C64] (approximate |x: T, y: T| -> T { complex::moderate_div(x, y) } else { complex::div(x, y) })
    }
    /// The remainder has the sign of the dividend.
    REM "rem" {
        [i64, u64] (scalar |x: T, y: T| -> T { if y == 0 { x } else { x.wrapping_rem(y) } })
        [f32, f64] (scalar |x: T, y: T| -> T { x % y })
    }
    POW "pow" {
        [i64] (scalar |x: T, y: T| -> T { integer::signed_pow(x, y) })
        [u64] (scalar |x: T, y: T| -> T { integer::pow(x, y) })
        [f32] (approximate |x: T, y: T| -> T { elementary::single_pow(x, y) } else { x.powf(y) })
        [f64] (approximate |x: T, y: T| -> T { elementary::double_pow(x, y) } else { x.powf(y) })
        [C64] (scalar |x: T, y: T| -> T { complex::pow(x, y) })
    }
    ATAN2 "atan2" {
        [f32, f64] (scalar |y: T, x: T| -> T { y.atan2(x) })
        [C64] (scalar |y: T, x: T| -> T { complex::atan2(y, x) })
    }
    /// NaN wins over any number.
    MAXIMUM "maximum" {
        [bool] (simd |x: T, y: T| -> T { x | y })
        [i64, u64] (simd |x: T, y: T| -> T { x.larger(y) })
        [f32, f64] (hot |x: T, y: T| -> T { x.larger(y) })
        [C32, C64] (scalar |x: T, y: T| -> T { x.larger(y) })
    }
    /// NaN wins over any number.
    MINIMUM "minimum" {
        [bool] (simd |x: T, y: T| -> T { x & y })
        [i64, u64] (simd |x: T, y: T| -> T { x.smaller(y) })
        [f32, f64] (hot |x: T, y: T| -> T { x.smaller(y) })
        [C32, C64] (scalar |x: T, y: T| -> T { x.smaller(y) })
    }
    /// From the real and the imaginary part.
    COMPLEX "complex" {
        [f32] (simd |re: T, im: T| -> C32 { C32::new(re, im) })
        [f64] (simd |re: T, im: T| -> C64 { C64::new(re, im) })
    }
    AND "and" { [bool, i64, u64] (simd |x: T, y: T| -> T { x & y }) }
    OR "or" { [bool, i64, u64] (simd |x: T, y: T| -> T { x | y }) }
    XOR "xor" { [bool, i64, u64] (simd |x: T, y: T| -> T { x ^ y }) }
    /// A negative amount, or one past the width, shifts everything out.
    SHIFT_LEFT "shift_left" { [i64, u64] (simd |x: T, by: T| -> T { x.unbounded_shl(integer::shift(by as _)) }) }
    /// Signed integers shift arithmetically and unsigned ones logically, by amounts as for
    /// [`Self::SHIFT_LEFT`].
    SHIFT_RIGHT "shift_right" { [i64, u64] (simd |x: T, by: T| -> T { x.unbounded_shr(integer::shift(by as _)) }) }
    EQUAL "equal" { [i64, u64, f32, f64, C64] (simd |x: T, y: T| -> bool { x == y }) }
    NOT_EQUAL "not_equal" { [i64, u64, f32, f64, C64] (simd |x: T, y: T| -> bool { x != y }) }
    LESS "less" {
        [i64, u64, f32, f64] (simd |x: T, y: T| -> bool { x < y })
        [C64] (scalar |x: T, y: T| -> bool { complex::less(x, y) })
    }
    LESS_EQUAL "less_equal" {
        [i64, u64, f32, f64] (simd |x: T, y: T| -> bool { x <= y })
        [C64] (scalar |x: T, y: T| -> bool { complex::less(x, y) || x == y })
    }

    /// Of a mask, the value where it is true, and the value where it is false.
    SELECT "select" {
        [i32, i64, u64, f32, f64, C32, C64] (simd |mask: bool, x: T, y: T| -> T { if mask { x } else { y } })
    }
    /// Of the lower bound, the value and the upper bound.
    CLAMP "clamp" {
        [i64, u64, f32, f64, C64] (simd |low: T, x: T, high: T| -> T { x.larger(low).smaller(high) })
    }
}
