//! Elementary functions without branches, so that loops of them vectorise.
//!
//! Each reduces its argument to a short interval, on which a polynomial is good to a small fraction
//! of a unit in the last place. The coefficients, lowest first, are weighted minimax fits that were
//! rounded one at a time. A function that also gives a `bool` says by it whether the value is accurate.

use tenloom_tensor::Complex64;

/// What differs between `f32` and `f64`.
struct Constants<T: 'static> {
    /// Sums of ever smaller parts.
    ln_2: [T; 2],
    half_pi: [T; 3],
    /// Beyond these, the exponential is 0 or infinite.
    exp_range: [T; 2],
    /// Up to here, three parts of π/2 are enough.
    largest_angle: T,
    /// From here on, the function rounds to 1.
    flat_tanh: T,
    flat_erf: T,
    /// `(exp(r) - 1 - r) / r²` for `|r| ≤ ln(2)/2`.
    exp: &'static [T],
    /// `(2·atanh(s) - 2s) / s³` in `s²`, for `|s| ≤ 3 - 2√2`.
    atanh: &'static [T],
    /// `(sin(r) - r) / r³` and `(cos(r) - 1 + r²/2) / r⁴` in `r²`, for `|r| ≤ 0.8`.
    sin: &'static [T],
    cos: &'static [T],
    /// `erf(x) / x - 1` in `x²`, for `|x| ≤ 1`.
    erf: &'static [T],
    /// `log(1 - erf(x))` in `x - 1`, from 1 to `flat_erf`.
    log_erfc: &'static [T],
}

#[rustfmt::skip]
const SINGLE: Constants<f32> = Constants {
    ln_2: [std::f32::consts::LN_2, -1.9046542e-9],
    half_pi: [std::f32::consts::FRAC_PI_2, -4.371139e-8, -1.7151245e-15],
    exp_range: [-104.0, 89.0],
    largest_angle: 1e5,
    flat_tanh: 10.0,
    flat_erf: 4.0,
    exp: &[0.49999997, 0.16666543, 0.04166749, 0.008366539, 0.0013865791],
    atanh: &[0.66666776, 0.3997758, 0.29870942],
    sin: &[-0.16666654, 0.008332098, -0.00019506017],
    cos: &[0.041666646, -0.0013887291, 2.4428642e-5],
    erf: &[0.12837917, -0.3761263, 0.11283618, -0.026855126, 0.0051907334, -0.00080307503, 7.920303e-5],
    log_erfc: &[-1.8496056, -2.6389635, -0.84316087, -0.041316815, 0.009556706, -0.0015645587, 0.00011341783],
};

#[rustfmt::skip]
const DOUBLE: Constants<f64> = Constants {
    ln_2: [std::f64::consts::LN_2, 2.3190468138462996e-17],
    half_pi: [std::f64::consts::FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33],
    exp_range: [-746.0, 710.0],
    largest_angle: 1e9,
    flat_tanh: 20.0,
    flat_erf: 6.0,
    exp: &[
        0.5, 0.16666666666666677, 0.04166666666666661, 0.008333333333321459, 0.0013888888888923606,
        0.0001984126988649982, 2.4801587238320934e-5, 2.7557243873891585e-6, 2.755735190920715e-7,
        2.5109143873083954e-8, 2.088988967329514e-9,
    ],
    atanh: &[
        0.6666666666666735, 0.39999999999410724, 0.28571428743169514, 0.22222198499141685,
        0.181835679602071, 0.15313961382432892, 0.14796814683721132,
    ],
    sin: &[
        -0.16666666666666624, 0.008333333333320323, -0.0001984126982806326, 2.7557313067568155e-6,
        -2.5050657947056047e-8, 1.5890874957927618e-10,
    ],
    cos: &[
        0.04166666666666658, -0.0013888888888870887, 2.480158728742896e-5, -2.755731375069047e-7,
        2.087564046430304e-9, -1.1355313716934115e-11,
    ],
    erf: &[
        0.1283791670955126, -0.3761263890318388, 0.11283791670959031, -0.02686617064567389,
        0.005223977629616609, -0.0008548327218966016, 0.00012055338826238986, -1.4925763160365235e-5,
        1.6463474166543934e-6, -1.6374654745359807e-7, 1.4812996270774351e-8, -1.193069849008667e-9,
        6.85070212435735e-11,
    ],
    log_erfc: &[
        -1.8496055099332482, -2.6389675142347824, -0.8431072563591847, -0.04156109802861383,
        0.010033825209303158, -0.0019779013748169854, 0.00023731698902772325, 2.62949889241689e-5,
        -2.7196666489367136e-5, 9.668482797683701e-6, -2.129266257759423e-6, 2.0298830517088354e-7,
        5.892534434367469e-8, -3.372250443050406e-8, 8.603093633174394e-9, -1.3333671196765857e-9,
        1.2076291646613324e-10, -4.930147377272416e-12,
    ],
};

/// `(2·atanh(s) - 2s - 2s³/3) / s⁵` in `s²`, with the digits that a large power needs.
#[rustfmt::skip]
const ATANH_TAIL: &[f64] = &[
    0.3999999999999998, 0.2857142857144383, 0.22222222217793433, 0.18181818843506004,
    0.15384558461317363, 0.13336263303650756, 0.11675803200231384, 0.11981582320725877,
];

pub(crate) trait Elementary: Copy {
    fn polynomial(self, coefficients: &[Self]) -> Self;
    /// `exp(self + low)`, where `low` is below the last place of `self`.
    fn exp_of_sum(self, low: Option<Self>) -> Self;
    /// The `e` and `f` in `self = 2^e · (1 + f)`, where `1 + f` lies between √½ and √2.
    fn split(self) -> (Self, Self);

    #[inline(always)]
    fn fast_exp(self) -> Self {
        self.exp_of_sum(None)
    }

    fn fast_expm1(self) -> (Self, bool);
    fn fast_log(self) -> Self;
    fn fast_log1p(self) -> (Self, bool);
    /// Good for a moderate angle.
    fn fast_sin_cos(self) -> (Self, Self);
    fn is_moderate_angle(self) -> bool;
    fn fast_tanh(self) -> Self;
    fn fast_erf(self) -> Self;
    fn logistic_by(self, exp: impl Fn(Self) -> Self) -> Self;
}

macro_rules! elementary {
    ($T:ident, $Bits:ty, $Signed:ty, $C:ident) => {
        const _: () = {
            use std::$T::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LOG2_E};

            const FRACTION_BITS: u32 = $T::MANTISSA_DIGITS - 1;
            const ONE: $Bits = (1.0 as $T).to_bits();
            /// Adding this rounds a small number to an integer, which the sum's low bits then hold.
            const SHIFT: $T = 1.5 * (1_u64 << FRACTION_BITS) as $T;

            /// `x = n·ln(2) + r`. Gives `n + SHIFT` and `exp(r) - 1`.
            #[inline(always)]
            fn reduce(x: $T, low: Option<$T>) -> ($T, $T) {
                let shifted = x.mul_add(LOG2_E, SHIFT);
                let n = shifted - SHIFT;
                let exact = n.mul_add(-$C.ln_2[0], x);
                let Some(low) = low else {
                    let r = n.mul_add(-$C.ln_2[1], exact);
                    return (shifted, (r * r).mul_add(r.polynomial($C.exp), r));
                };
                let rest = n.mul_add(-$C.ln_2[1], low);
                let r = exact + rest;
                (shifted, exact + (r * r).mul_add(r.polynomial($C.exp), rest))
            }

            /// Two to the power in the low bits of `bits`.
            #[inline(always)]
            fn power_of_two(bits: $Bits) -> $T {
                $T::from_bits((bits << FRACTION_BITS).wrapping_add(ONE))
            }

            /// NaN stays NaN.
            #[inline(always)]
            fn at_most(x: $T, limit: $T) -> $T {
                if limit < x { limit } else { x }
            }

            /// `log(2^e · (1 + f)) + correction`.
            #[inline(always)]
            fn log_of_parts((e, f): ($T, $T), correction: $T) -> $T {
                let (s, half_square) = (f / (2.0 + f), 0.5 * f * f);
                let tail = (s * s).mul_add((s * s).polynomial($C.atanh), half_square);
                let small = s.mul_add(tail, e.mul_add($C.ln_2[1], correction)) - half_square;
                e.mul_add($C.ln_2[0], f + small)
            }

            impl Elementary for $T {
                #[inline(always)]
                fn polynomial(self, coefficients: &[$T]) -> $T {
                    let mut degree = coefficients.len() - 1;
                    let mut sum = coefficients[degree];
                    while degree > 0 {
                        degree -= 1;
                        sum = sum.mul_add(self, coefficients[degree]);
                    }
                    sum
                }

                #[inline(always)]
                fn exp_of_sum(self, low: Option<$T>) -> $T {
                    let (shifted, excess) = reduce(at_most(self, $C.exp_range[1]), low);
                    // Two factors reach the subnormals and infinity. Underflow is slow, so a result
                    // that is sure to be 0 does not go through it.
                    let (n, mantissa) = match self < $C.exp_range[0] {
                        true => (0, 0.0),
                        false => (shifted.to_bits(), 1.0 + excess),
                    };
                    mantissa * power_of_two(n >> 1) * power_of_two(n - (n >> 1))
                }

                #[inline(always)]
                fn split(self) -> ($T, $T) {
                    let low = FRAC_1_SQRT_2.to_bits();
                    let e = (self.to_bits().wrapping_sub(low) as $Signed >> FRACTION_BITS) as $Bits;
                    let mantissa = $T::from_bits(self.to_bits().wrapping_sub(e << FRACTION_BITS));
                    ($T::from_bits(SHIFT.to_bits().wrapping_add(e)) - SHIFT, mantissa - 1.0)
                }

                #[inline(always)]
                fn fast_expm1(self) -> ($T, bool) {
                    let (shifted, excess) = reduce(-at_most(-self, 2.0 * $C.flat_tanh), None);
                    let scale = power_of_two(shifted.to_bits());
                    let value = scale.mul_add(excess, scale - 1.0).copysign(self);
                    (value, self < $C.exp_range[1] - 1.0)
                }

                #[inline(always)]
                fn fast_log(self) -> $T {
                    // A subnormal number over the smallest normal one, without slow arithmetic.
                    let scaled = $T::from_bits(self.to_bits() | ONE) - 1.0;
                    let is_subnormal = self < $T::MIN_POSITIVE;
                    let (e, f) = if is_subnormal { scaled } else { self }.split();
                    let e = if is_subnormal { e + ($T::MIN_EXP - 1) as $T } else { e };
                    match () {
                        () if self > 0.0 && self < $T::INFINITY => log_of_parts((e, f), 0.0),
                        () if self == 0.0 => $T::NEG_INFINITY,
                        () if self < 0.0 => $T::NAN,
                        () => self,
                    }
                }

                #[inline(always)]
                fn fast_log1p(self) -> ($T, bool) {
                    let sum = 1.0 + self;
                    let value = log_of_parts(sum.split(), (self - (sum - 1.0)) / sum);
                    (value.copysign(self), (self > -1.0) & (self < $T::INFINITY))
                }

                #[inline(always)]
                fn fast_sin_cos(self) -> ($T, $T) {
                    let shifted = self.abs().mul_add(FRAC_2_PI, SHIFT);
                    let (n, [a, b, c]) = (shifted - SHIFT, $C.half_pi);
                    let r = n.mul_add(-c, n.mul_add(-b, n.mul_add(-a, self.abs())));
                    let z = r * r;
                    let sin = (r * z).mul_add(z.polynomial($C.sin), r);
                    let cos = z.mul_add(z.mul_add(z.polynomial($C.cos), -0.5), 1.0);
                    let quadrant = shifted.to_bits();
                    let (sin, cos) = if quadrant & 1 == 1 { (cos, sin) } else { (sin, cos) };
                    let sign_bit = 1 << (<$Bits>::BITS - 1);
                    let flip = |x: $T, bits: $Bits| $T::from_bits(x.to_bits() ^ bits & sign_bit);
                    let half_turns = |quadrant: $Bits| quadrant << (<$Bits>::BITS - 2);
                    (
                        flip(sin, half_turns(quadrant) ^ self.to_bits()),
                        flip(cos, half_turns(quadrant.wrapping_add(1))),
                    )
                }

                #[inline(always)]
                fn is_moderate_angle(self) -> bool {
                    self.abs() <= $C.largest_angle
                }

                #[inline(always)]
                fn fast_tanh(self) -> $T {
                    let (shifted, excess) = reduce(2.0 * at_most(self.abs(), $C.flat_tanh), None);
                    let scale = power_of_two(shifted.to_bits());
                    let grown = scale.mul_add(excess, scale - 1.0);
                    (grown / (grown + 2.0)).copysign(self)
                }

                #[inline(always)]
                fn fast_erf(self) -> $T {
                    let x = at_most(self.abs(), $C.flat_erf);
                    let near = x.mul_add((x * x).polynomial($C.erf), x);
                    let (shifted, excess) = reduce((x - 1.0).polynomial($C.log_erfc), None);
                    let scale = power_of_two(shifted.to_bits());
                    let far = (-scale).mul_add(excess, 1.0 - scale);
                    if x >= 1.0 { far } else { near }.copysign(self)
                }

                #[inline(always)]
                fn logistic_by(self, exp: impl Fn($T) -> $T) -> $T {
                    let decay = exp(-self.abs());
                    (if self < 0.0 { decay } else { 1.0 }) / (1.0 + decay)
                }
            }
        };
    };
}

elementary!(f32, u32, i32, SINGLE);
elementary!(f64, u64, i64, DOUBLE);

#[inline(always)]
pub(crate) fn complex_exp(z: Complex64) -> (Complex64, bool) {
    let (size, (sin, cos)) = (z.re.fast_exp(), z.im.fast_sin_cos());
    (Complex64::new(size * cos, size * sin), (z.re < 709.0) & z.im.is_moderate_angle())
}

/// Gives the power of a negative base its sign. The flag is false for special cases, which need the slow way.
#[inline(always)]
fn signed_power(x: f64, y: f64, magnitude: f64) -> (f64, bool) {
    let (is_whole, is_even) = (y.trunc() == y, (0.5 * y).trunc() == 0.5 * y);
    let is_ordinary = (x.abs() >= f64::MIN_POSITIVE) & (x.abs() <= f64::MAX) & (y.abs() < 1e15);
    (if is_even { magnitude } else { magnitude.copysign(x) }, is_ordinary & ((x > 0.0) | is_whole))
}

#[inline(always)]
pub(crate) fn single_pow(x: f32, y: f32) -> (f32, bool) {
    let (x, y) = (f64::from(x), f64::from(y));
    let (e, f) = x.abs().split();
    let s = f / (2.0 + f);
    let log = e.mul_add(DOUBLE.ln_2[0], s * (s * s).mul_add((s * s).polynomial(DOUBLE.atanh), 2.0));
    let (value, is_good) = signed_power(x, y, (y * log).fast_exp());
    (value as f32, is_good)
}

/// The exponent multiplies the logarithm's error, so that is carried as a sum of two parts.
#[inline(always)]
pub(crate) fn double_pow(x: f64, y: f64) -> (f64, bool) {
    const TWO_THIRDS: [f64; 2] = [2.0 / 3.0, 3.700743415417188e-17];
    let product = |a: f64, b: f64| (a * b, a.mul_add(b, -(a * b)));
    let sum = |large: f64, small: f64| (large + small, small - (large + small - large));

    let (e, f) = x.abs().split();
    let inverse = 1.0 / (2.0 + f);
    let s = f * inverse;
    let s_low = s.mul_add(-f, s.mul_add(-2.0, f)) * inverse;
    let (square, square_low) = product(s, s);
    let (cube, cube_low) = product(square, s);
    let (third, third_low) = product(cube, TWO_THIRDS[0]);
    let (whole, whole_low) = product(e, DOUBLE.ln_2[0]);
    let (series, series_low) = sum(2.0 * s, third);
    let (log, log_low) = sum(whole, series);
    let tail = square.mul_add(square.polynomial(ATANH_TAIL), TWO_THIRDS[1]);
    let lows = square_low.mul_add(s, cube_low).mul_add(TWO_THIRDS[0], third_low)
        + (2.0 * s_low).mul_add(square.mul_add(square, 1.0 + square), series_low)
        + e.mul_add(DOUBLE.ln_2[1], whole_low + log_low);
    let (log, log_low) = sum(log, cube.mul_add(tail, lows));

    let (exponent, low) = product(y, log);
    let low = if exponent.abs() < 1e3 { y.mul_add(log_low, low) } else { 0.0 };
    signed_power(x, y, exponent.exp_of_sum(Some(low)))
}
