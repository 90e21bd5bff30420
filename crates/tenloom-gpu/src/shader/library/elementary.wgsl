// x + low = n·ln(2) + r. Gives n and exp(r) - 1.
fn reduce_exp_$F(x: $F, low: $F) -> vec2<$F> {
    let cut = clamp(x, -EXP_LIMIT_$F, EXP_LIMIT_$F);
    let n = round_ties_even_$F(cut * (1.0 / LN_2));
    let exact = sub_$F(cut, n * LN_2_$F.x);
    let rest = sub_$F(low, n * LN_2_$F.y);
    let r = add_$F(exact, rest);
    return vec2(n, select(add_$F(exact, r * r * exp_series_$F(r) + rest), x, is_nan_$F(x)));
}

// factor·exp(x), which may be finite although exp(x) is not.
fn times_exp_$F(factor: $F, x: $F) -> $F {
    let parts = reduce_exp_$F(x, 0.0);
    return scale_$F(mul_$F(factor, add_$F(1.0, parts.y)), i32(parts.x));
}

fn exp_$F(x: $F) -> $F { return times_exp_$F(1.0, x); }

fn expm1_$F(x: $F) -> $F {
    let parts = reduce_exp_$F(x, 0.0);
    let n = clamp(i32(parts.x), -100, 100);
    let scale = power_of_two_$F(n);
    let value = add_$F(scale * parts.y, sub_$F(scale, 1.0));
    return with_sign_$F(scale_$F(value, max(i32(parts.x) - 100, 0)), x);
}

// |x| = 2^e·(1 + f), with 1 + f between √½ and √2. Gives e and f.
fn split_$F(x: $F) -> vec2<$F> {
    let m = mantissa_$F(x);
    let is_high = m > 1.4142135623730951;
    return vec2($F(exponent_$F(x) + i32(is_high)), sub_$F(select(m, 0.5 * m, is_high), 1.0));
}

// log(x) + small.
fn log_plus_$F(x: $F, small: $F) -> $F {
    let parts = split_$F(x);
    let f = parts.y;
    let s = div_$F(f, 2.0 + f);
    let half_square = 0.5 * f * f;
    let tail = s * s * (2.0 / 3.0 + s * s * atanh_series_$F(s * s)) + half_square;
    let rest = sub_$F(s * tail + (parts.x * LN_2_$F.y + small), half_square);
    var value = select(x, add_$F(parts.x * LN_2_$F.x, add_$F(f, rest)), is_finite_$F(x));
    value = select(value, nan_$F(), has_sign_$F(x));
    return select(value, neg_$F(infinity_$F()), is_zero_$F(x));
}

fn log_$F(x: $F) -> $F { return log_plus_$F(x, 0.0); }

fn log1p_$F(x: $F) -> $F {
    let sum = add_$F(1.0, x);
    return with_sign_$F(log_plus_$F(sum, div_$F(sub_$F(x, sub_$F(sum, 1.0)), sum)), x);
}

fn tanh_$F(x: $F) -> $F {
    let grown = expm1_$F(2.0 * minimum_$F(abs_$F(x), 20.0));
    return with_sign_$F(div_$F(grown, grown + 2.0), x);
}

fn logistic_$F(x: $F) -> $F {
    let decay = exp_$F(neg_$F(abs_$F(x)));
    return div_$F(select($F(1), decay, has_sign_$F(x)), 1.0 + decay);
}

fn erf_$F(x: $F) -> $F {
    let a = minimum_$F(abs_$F(x), FLAT_ERF_$F);
    let near = add_$F(a * erf_series_$F(a * a), a);
    let far = neg_$F(expm1_$F(log_erfc_series_$F(sub_$F(a, 1.0))));
    return with_sign_$F(select(near, far, a >= 1.0), x);
}

fn cbrt_$F(x: $F) -> $F {
    let third = (exponent_$F(x) + 3000) / 3 - 1000;
    let m = mantissa_$F(x) * power_of_two_$F(exponent_$F(x) - 3 * third);
    let guess = exp_$F(log_$F(m) / 3.0);
    let square = exact_product_$F(guess, guess);
    let cube = exact_product_$F(square.x, guess);
    let excess = sub_$F(cube.x, m) + (cube.y + square.y * guess);
    let root = sub_$F(guess, excess / (3.0 * square.x)) * power_of_two_$F(third);
    return select(x, with_sign_$F(root, x), is_finite_$F(x) & !is_zero_$F(x));
}

// log|x| as a sum of two parts, for a power to multiply.
fn long_log_$F(x: $F) -> vec2<$F> {
    let parts = split_$F(x);
    let below = exact_sum_$F(2.0, parts.y);
    let s = div_$F(parts.y, below.x);
    let back = exact_product_$F(s, below.x);
    let s_low = (sub_$F(sub_$F(parts.y, back.x), back.y) - s * below.y) / below.x;
    let square = exact_product_$F(s, s);
    let cube = exact_product_$F(square.x, s);
    let third = exact_product_$F(cube.x, TWO_THIRDS_$F.x);
    let series = exact_sum_$F(2.0 * s, third.x);
    let sum = exact_sum_$F(parts.x * LN_2_$F.x, series.x);
    let scaled = exact_sum_$F(sum.x, parts.x * LN_2_$F.y);
    let lows = (square.y * s + cube.y) * TWO_THIRDS_$F.x + third.y + series.y + sum.y + scaled.y
        + 2.0 * s_low * (1.0 + square.x * (1.0 + square.x));
    return exact_sum_$F(scaled.x, cube.x * (square.x * atanh_series_$F(square.x) + TWO_THIRDS_$F.y) + lows);
}

fn pow_$F(x: $F, y: $F) -> $F {
    let log = long_log_$F(x);
    let exponent = exact_product_$F(y, log.x);
    let is_moderate = less_$F(abs_$F(exponent.x), EXP_LIMIT_$F);
    let parts = reduce_exp_$F(exponent.x, select($F(0), exponent.y + y * log.y, is_moderate));
    var size = scale_$F(add_$F(1.0, parts.y), i32(parts.x));
    let is_extreme = is_zero_$F(x) | is_infinite_$F(x);
    size = select(size, select($F(0), infinity_$F(), is_zero_$F(x) == has_sign_$F(y)), is_extreme);
    size = select(size, $F(1), equal_$F(abs_$F(x), 1.0));
    let is_whole = equal_$F(floor_$F(y), y);
    let is_odd = is_whole & !equal_$F(floor_$F(0.5 * y), 0.5 * y);
    let is_undefined = is_nan_$F(x) | is_nan_$F(y) | (has_sign_$F(x) & !is_extreme & !is_whole);
    let value = select(select(size, with_sign_$F(size, x), is_odd), nan_$F(), is_undefined);
    return select(value, $F(1), is_zero_$F(y) | equal_$F(x, 1.0));
}

// The method of Payne and Hanek: multiplies by as many digits of 2/π as matter, in base 2¹⁴. The product's digits
// are signed, so that the fraction comes out nearest to 0. Gives what reduce_angle does.
fn reduce_any_angle_$F(x: $F) -> vec3<$F> {
    let m = digits_$F(x);
    let factor = vec4(i32(m), i32(m >> 14u), i32(m >> 28u), i32(m >> 28u >> 14u)) & vec4(0x3fff);
    var window = vec4(0);
    var sum = 0;
    var fraction = vec2<$F>();
    for (var k = ANGLE_DIGITS_$F; ; k--) {
        window = vec4(two_over_pi(exponent_$F(x) - i32(FRACTION_$F) + 14 * (k - 1)), window.xyz);
        sum += dot(factor, window);
        if k == 0 { break; }
        let carry = (sum + 0x2000) >> 14u;
        let next = exact_sum_$F($F(sum - (carry << 14u)), fraction.x);
        fraction = vec2(next.x, next.y + fraction.y) * (1.0 / 16384.0);
        sum = carry;
    }
    let r = exact_product_$F(fraction.x, HALF_PI);
    return vec3(r.x, r.y + (fraction.y * HALF_PI + fraction.x * HALF_PI_LOW_$F), $F(sum & 3));
}

// |x| = n·π/2 + r. Gives r as a sum of two parts, and n or its remainder by 4.
fn reduce_angle_$F(x: $F) -> vec3<$F> {
    let n = round_ties_even_$F(abs_$F(x) * (1.0 / HALF_PI));
    let first = exact_sum_$F(sub_$F(abs_$F(x), n * HALF_PI_$F.x), -n * HALF_PI_$F.y);
    let r = exact_sum_$F(first.x, first.y - n * HALF_PI_$F.z);
    let has_cancelled = abs_$F(r.x) < n * CANCELLED_$F;
    if is_finite_$F(x) & ((n > MOST_TURNS_$F) | has_cancelled) { return reduce_any_angle_$F(x); }
    return vec3(r, n);
}

fn sin_cos_$F(x: $F) -> vec2<$F> {
    let r = reduce_angle_$F(x);
    let z = r.x * r.x;
    let sin = add_$F(r.x, r.x * z * sin_series_$F(z) + r.y * (1.0 - 0.5 * z));
    let cos = sub_$F(1.0, 0.5 * z - (z * z * cos_series_$F(z) - r.x * r.y));
    let quadrant = u32(r.z);
    let turned = select(vec2(sin, cos), vec2(cos, sin), (quadrant & 1u) != 0u);
    let value = vec2(
        select(turned.x, neg_$F(turned.x), ((quadrant & 2u) != 0u) != has_sign_$F(x)),
        select(turned.y, neg_$F(turned.y), ((quadrant + 1u) & 2u) != 0u),
    );
    return select(vec2(nan_$F()), select(value, vec2(x, 1.0), is_zero_$F(x)), is_finite_$F(x));
}

fn sin_$F(x: $F) -> $F { return sin_cos_$F(x).x; }

fn cos_$F(x: $F) -> $F { return sin_cos_$F(x).y; }

fn tan_$F(x: $F) -> $F {
    let both = sin_cos_$F(x);
    return div_$F(both.x, both.y);
}

fn atan2_$F(y: $F, x: $F) -> $F {
    let is_steep = size_bits_$F(y) > size_bits_$F(x);
    var t = div_$F(abs_$F(select(y, x, is_steep)), abs_$F(select(x, y, is_steep)));
    t = select(select(t, $F(1), size_bits_$F(y) == size_bits_$F(x)), $F(0), is_zero_$F(y));
    let is_far = t > 0.41421356237309503;
    t = select(t, div_$F(t - 1.0, t + 1.0), is_far);
    // The angle is so many quarters of π, plus or minus atan(t).
    var angle = vec2($F(u32(is_far)), t);
    angle = select(angle, vec2(2.0 - angle.x, -angle.y), is_steep);
    angle = select(angle, vec2(4.0 - angle.x, -angle.y), has_sign_$F(x));
    let whole = exact_product_$F(0.5 * angle.x, HALF_PI);
    let sum = exact_sum_$F(whole.x, angle.y);
    let lows = angle.y * t * t * atan_series_$F(t * t) + (sum.y + whole.y + 0.5 * angle.x * HALF_PI_LOW_$F);
    return select(with_sign_$F(add_$F(sum.x, lows), y), nan_$F(), is_nan_$F(x) | is_nan_$F(y));
}
