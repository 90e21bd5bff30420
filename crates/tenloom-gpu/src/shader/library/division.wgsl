// A device may multiply by the reciprocal, which leaves the range for a divisor near either end of it.
fn div_f32(x: f32, y: f32) -> f32 {
    let exponent = size_bits_f32(y) >> FRACTION_f32;
    let factor = select(select(1.0, 0x1p32f, exponent < 8u), 0x1p-8f, exponent > 246u);
    return opaque_f32(mul_f32(x, factor) / mul_f32(y, factor));
}

fn positive_root_f32(x: f32) -> f32 { return opaque_f32(sqrt(x)); }

// Vulkan asks only f32's precision of an f64 division or root. So both start from f32, and take Newton's steps.
fn div_f64(x: f64, y: f64) -> f64 {
    let a = mantissa_f64(x);
    let b = mantissa_f64(y);
    var reciprocal = f64(1.0 / f32(b));
    reciprocal += reciprocal * sub_f64(1.0, b * reciprocal);
    reciprocal += reciprocal * sub_f64(1.0, b * reciprocal);
    let quotient = mul_f64(a, reciprocal);
    let product = exact_product_f64(quotient, b);
    let correction = mul_f64(sub_f64(sub_f64(a, product.x), product.y), reciprocal);
    var size = scale_sum_f64(quotient, correction, exponent_f64(x) - exponent_f64(y));
    let vanishes = is_zero_f64(x) | is_infinite_f64(y);
    let explodes = is_zero_f64(y) | is_infinite_f64(x);
    size = select(select(size, f64(0), vanishes), infinity_f64(), explodes);
    let quotient_bits = bitcast<u64>(size) | ((bitcast<u64>(x) ^ bitcast<u64>(y)) & SIGN_f64);
    return select(bitcast<f64>(quotient_bits), nan_f64(), is_nan_f64(x) | is_nan_f64(y) | (vanishes & explodes));
}

// (high + low)·2ⁿ for a sum from ½ to 2. A subnormal result is rounded once too, by an addition of the least normal number.
fn scale_sum_f64(high: f64, low: f64, n: i32) -> f64 {
    let least_normal = power_of_two_f64(clamp(1 - BIAS_f64 - n, -2, 60));
    let shift = select(f64(0), least_normal, high < least_normal);
    let sum = exact_sum_f64(shift, high);
    return scale_f64(sub_f64(add_f64(sum.x, add_f64(sum.y, low)), shift), n);
}

fn positive_root_f64(x: f64) -> f64 {
    let exponent = exponent_f64(x);
    let a = mantissa_f64(x) * f64(1 + (exponent & 1));
    var reciprocal = f64(inverseSqrt(f32(a)));
    reciprocal += 0.5 * reciprocal * sub_f64(1.0, a * reciprocal * reciprocal);
    reciprocal += 0.5 * reciprocal * sub_f64(1.0, a * reciprocal * reciprocal);
    let root = mul_f64(a, reciprocal);
    let square = exact_product_f64(root, root);
    let correction = mul_f64(sub_f64(sub_f64(a, square.x), square.y), 0.5 * reciprocal);
    return mul_f64(add_f64(root, correction), power_of_two_f64(exponent >> 1u));
}
