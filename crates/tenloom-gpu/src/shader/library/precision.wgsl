const FRACTION_f32 = 23u;

const FRACTION_f64 = 52u;

const BIAS_f32 = 127;

const BIAS_f64 = 1023;

// Masks for the sign, for the exponent and its last place, and for the lower half of the digits.
const SIGN_f32 = 0x80000000u;

const SIGN_f64 = 0x8000000000000000lu;

const INFINITY_f32 = 0x7f800000u;

const INFINITY_f64 = 0x7ff0000000000000lu;

const UNIT_f32 = 0x800000u;

const UNIT_f64 = 0x10000000000000lu;

const LOW_HALF_f32 = 0xfffu;

const LOW_HALF_f64 = 0x7fffffflu;

// Beyond this, the exponential times any number is 0 or infinite.
const EXP_LIMIT_f32 = 250.0;

const EXP_LIMIT_f64 = 2000.0;

// From here on, erf rounds to 1.
const FLAT_ERF_f32 = 4.0;

const FLAT_ERF_f64 = 6.0;

// Sums of ever smaller parts. All but the last end in zeros, so that their multiples are exact.
const LN_2_f32 = vec2<f32>(0.693145751953125, 1.4286068203094173e-6);

const LN_2_f64 = vec2<f64>(6.93147180369123816490e-1, 1.90821492927058770002e-10);

const HALF_PI_f32 = vec3<f32>(1.5706787109375, 0.00011761486530303955, 9.920935796805404e-10);

const HALF_PI_f64 = vec3<f64>(1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21);

// Those parts of π/2 serve up to so many quarter turns, if more than so much of each is left.
const MOST_TURNS_f32 = 1000.0;

const MOST_TURNS_f64 = 1000000.0;

const CANCELLED_f32 = 1e-7;

const CANCELLED_f64 = 1e-17;

// The base-2¹⁴ places of 2/π that the closest of all numbers to a multiple of π/2 needs.
const ANGLE_DIGITS_f32 = 7;

const ANGLE_DIGITS_f64 = 13;

// What rounding takes from the number.
const HALF_PI_LOW_f32 = -4.3711390001862426e-8;

const HALF_PI_LOW_f64 = 6.123233995736766e-17;

const TWO_THIRDS_f32 = vec2<f32>(2.0 / 3.0, -1.9868214925130207e-8);

const TWO_THIRDS_f64 = vec2<f64>(2.0 / 3.0, 3.700743415417188e-17);
