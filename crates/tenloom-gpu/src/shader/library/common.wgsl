alias truth = u32;

alias c32 = vec2<f32>;

alias c64 = vec2<f64>;

fn add_truth(x: truth, y: truth) -> truth { return x | y; }

fn mul_truth(x: truth, y: truth) -> truth { return x & y; }

fn not_truth(x: truth) -> truth { return x ^ 1u; }

fn maximum_truth(x: truth, y: truth) -> truth { return x | y; }

fn minimum_truth(x: truth, y: truth) -> truth { return x & y; }

fn is_nan_truth(x: truth) -> bool { return false; }

fn equal_truth(x: truth, y: truth) -> bool { return x == y; }

fn less_truth(x: truth, y: truth) -> bool { return x < y; }

// The 16-bit floats are held as the f32 of the same value.
fn round_to_f16(x: f32) -> f32 {
    let shift = power_of_two_f32(clamp(exponent_f32(x), -14, 15) + 13);
    let nearest = opaque_f32(abs_f32(x) + shift) - shift;
    let size = select(nearest, infinity_f32(), abs_f32(x) >= 65520.0);
    return select(with_sign_f32(size, x), x, is_nan_f32(x));
}

fn round_to_bf16(x: f32) -> f32 {
    let bits = bitcast<u32>(x);
    let nearest = select(bits + 0x7fffu + ((bits >> 16u) & 1u), bits | 0x400000u, is_nan_f32(x));
    return bitcast<f32>(nearest & 0xffff0000u);
}

fn f16_to_bits(x: f32) -> u32 {
    let bits = bitcast<u32>(abs_f32(x));
    var size = (bits >> 13u) - (112u << 10u);
    if !is_finite_f32(x) {
        size = (bits >> 13u) & 0x7fffu;
    } else if bits < (113u << 23u) {
        size = u32(abs_f32(x) * 16777216.0);
    }
    return size | ((bitcast<u32>(x) >> 31u) << 15u);
}

fn f16_from_bits(bits: u32) -> f32 {
    let size = bits & 0x7fffu;
    var wide = (size + select(112u << 10u, 224u << 10u, size >= 0x7c00u)) << 13u;
    if size < 0x400u {
        wide = bitcast<u32>(f32(size) * power_of_two_f32(-24));
    }
    return bitcast<f32>(wide | ((bits >> 15u) << 31u));
}

// The neighbouring f32 with an odd last bit, unless it is exact. Rounding that again is as rounding once.
fn odd_from_f64(x: f64) -> f32 {
    let nearest = opaque_f32(f32(x));
    let size = f64(abs_f32(nearest));
    let is_inexact = !is_nan_f64(x) & (size != abs_f64(x));
    return bitcast<f32>((bitcast<u32>(nearest) - u32(is_inexact & (size > abs_f64(x)))) | u32(is_inexact));
}

fn parameter(number: u32) -> u32 { return p[number / 4u][number % 4u]; }

// Fourteen bits of 2/π, from this many places after its point.
fn two_over_pi(place: i32) -> i32 {
    // Its point is after the first three words of TWO_OVER_PI, which is the second parameter.
    let at = u32(place + 32 * 4);
    let joined = (parameter(at / 32u) << (at % 32u)) | (parameter(at / 32u + 1u) >> 1u >> (31u - at % 32u));
    return i32(joined >> 18u);
}

const LN_2 = 0.6931471805599453;

const HALF_PI = 1.5707963267948966;
