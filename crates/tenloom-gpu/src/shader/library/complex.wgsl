fn complex_$F(x: $F, y: $F) -> $C { return $C(x, y); }

fn real_$C(z: $C) -> $F { return z.x; }

fn imag_$C(z: $C) -> $F { return z.y; }

fn neg_$C(z: $C) -> $C { return $C(neg_$F(z.x), neg_$F(z.y)); }

fn conj_$C(z: $C) -> $C { return $C(z.x, neg_$F(z.y)); }

fn times_i_$C(z: $C) -> $C { return $C(neg_$F(z.y), z.x); }

fn over_i_$C(z: $C) -> $C { return $C(z.y, neg_$F(z.x)); }

fn is_nan_$C(z: $C) -> bool { return is_nan_$F(z.x) | is_nan_$F(z.y); }

fn is_infinite_$C(z: $C) -> bool { return is_infinite_$F(z.x) | is_infinite_$F(z.y); }

fn is_finite_$C(z: $C) -> bool { return is_finite_$F(z.x) & is_finite_$F(z.y); }

fn is_zero_$C(z: $C) -> bool { return is_zero_$F(z.x) & is_zero_$F(z.y); }

fn equal_$C(x: $C, y: $C) -> bool { return equal_$F(x.x, y.x) & equal_$F(x.y, y.y); }

fn less_$C(x: $C, y: $C) -> bool {
    return !is_nan_$C(x) & !is_nan_$C(y) & ((x.x < y.x) | ((x.x == y.x) & (x.y < y.y)));
}

fn maximum_$C(x: $C, y: $C) -> $C { return select(x, y, !is_nan_$C(x) & (is_nan_$C(y) | less_$C(x, y))); }

fn minimum_$C(x: $C, y: $C) -> $C { return select(x, y, !is_nan_$C(x) & (is_nan_$C(y) | less_$C(y, x))); }

fn add_$C(x: $C, y: $C) -> $C { return $C(add_$F(x.x, y.x), add_$F(x.y, y.y)); }

fn sub_$C(x: $C, y: $C) -> $C { return $C(sub_$F(x.x, y.x), sub_$F(x.y, y.y)); }

fn mul_$C(x: $C, y: $C) -> $C {
    return $C(sub_$F(mul_$F(x.x, y.x), mul_$F(x.y, y.y)), add_$F(mul_$F(x.x, y.y), mul_$F(x.y, y.x)));
}

fn absorbing_mul_$C(x: $C, y: $C) -> $C { return select(mul_$C(x, y), $C(), is_zero_$C(x) | is_zero_$C(y)); }

fn left_absorbing_mul_$C(x: $C, y: $C) -> $C { return select(mul_$C(x, y), $C(), is_zero_$C(x)); }

fn times_$C(z: $C, x: $F) -> $C { return $C(mul_$F(z.x, x), mul_$F(z.y, x)); }

fn over_$C(z: $C, x: $F) -> $C { return $C(div_$F(z.x, x), div_$F(z.y, x)); }

fn largest_part_$C(z: $C) -> $F { return maximum_$F(abs_$F(z.x), abs_$F(z.y)); }

fn exponent_$C(z: $C) -> i32 { return exponent_$F(largest_part_$C(z)); }

fn scale_$C(z: $C, n: i32) -> $C { return $C(scale_$F(z.x, n), scale_$F(z.y, n)); }

// The number over two to its exponent.
fn mantissa_$C(z: $C) -> $C { return scale_$C(z, -exponent_$C(z)); }

// Of an infinite number: ±1 for each infinite part, and ±0 for the other.
fn direction_$C(z: $C) -> $C {
    return $C(with_sign_$F($F(u32(is_infinite_$F(z.x))), z.x), with_sign_$F($F(u32(is_infinite_$F(z.y))), z.y));
}

// For a number whose square neither overflows nor underflows.
fn modulus_$C(z: $C) -> $F { return sqrt_$F(add_$F(z.x * z.x, z.y * z.y)); }

fn abs_$C(z: $C) -> $F {
    return select(scale_$F(modulus_$C(mantissa_$C(z)), exponent_$C(z)), infinity_$F(), is_infinite_$C(z));
}

fn sign_$C(z: $C) -> $C {
    let near_one = select(mantissa_$C(z), direction_$C(z), is_infinite_$C(z) & !is_nan_$C(z));
    return select(over_$C(near_one, modulus_$C(near_one)), z, is_zero_$C(z));
}

// a·b + c·d, right to the last digits even where the products cancel.
fn two_products_$F(a: $F, b: $F, c: $F, d: $F) -> $F {
    let first = exact_product_$F(a, b);
    let second = exact_product_$F(c, d);
    let sum = exact_sum_$F(first.x, second.x);
    let error = sum.y + (first.y + second.y);
    return select(add_$F(sum.x, error), sum.x, is_zero_$F(error));
}

fn div_$C(x: $C, y: $C) -> $C {
    if is_zero_$C(y) { return times_$C(x, with_sign_$F(infinity_$F(), y.x)); }
    if is_zero_$F(y.y) & is_finite_$F(y.x) { return over_$C(x, y.x); }
    if is_infinite_$C(x) & is_finite_$C(y) { return times_$C(mul_$C(direction_$C(x), conj_$C(y)), infinity_$F()); }
    let a = mantissa_$C(x);
    if is_infinite_$C(y) & is_finite_$C(x) { return times_$C(mul_$C(a, conj_$C(direction_$C(y))), 0.0); }
    let b = mantissa_$C(y);
    let above = $C(two_products_$F(a.x, b.x, a.y, b.y), two_products_$F(a.y, b.x, neg_$F(a.x), b.y));
    return scale_$C(over_$C(above, two_products_$F(b.x, b.x, b.y, b.y)), exponent_$C(x) - exponent_$C(y));
}

fn sqrt_$C(z: $C) -> $C {
    if is_infinite_$F(z.y) { return $C(infinity_$F(), z.y); }
    let half = exponent_$C(z) / 2;
    let scaled = scale_$C(z, -2 * half);
    var larger = mul_$F(sqrt_$F(0.5 * (abs_$F(scaled.x) + modulus_$C(scaled))), power_of_two_$F(half));
    larger = select(larger, infinity_$F(), is_infinite_$F(z.x));
    let smaller = select(div_$F(abs_$F(z.y), 2.0 * larger), $F(0), is_zero_$C(z));
    let root = select($C(larger, smaller), $C(smaller, larger), has_sign_$F(z.x));
    return $C(root.x, with_sign_$F(root.y, z.y));
}

fn rsqrt_$C(z: $C) -> $C { return div_$C($C(1, 0), sqrt_$C(z)); }

fn cbrt_$C(z: $C) -> $C {
    // The modulus of an eighth cannot overflow.
    let thirds = i32(largest_part_$C(z) > 1.0);
    let size = cbrt_$F(abs_$C(scale_$C(z, -3 * thirds))) * power_of_two_$F(thirds);
    let turn = sin_cos_$F(div_$F(atan2_$F(z.y, z.x), 3.0));
    return $C(mul_$F(size, turn.y), select(mul_$F(size, turn.x), turn.x, is_zero_$F(turn.x)));
}

fn exp_$C(z: $C) -> $C {
    if is_infinite_$F(z.x) & !is_finite_$F(z.y) {
        return select($C(z.x, nan_$F()), $C(0, with_sign_$F(0.0, z.y)), has_sign_$F(z.x));
    }
    let turn = sin_cos_$F(z.y);
    return $C(times_exp_$F(turn.y, z.x), select(times_exp_$F(turn.x, z.x), z.y, is_zero_$F(z.y)));
}

fn expm1_$C(z: $C) -> $C {
    var value = exp_$C(z);
    value.x = sub_$F(value.x, 1.0);
    if less_$F(largest_part_$C(z), 1.0) {
        let square = z.y * z.y;
        let half_sin = 0.5 * z.y * (1.0 + 0.25 * square * sin_series_$F(0.25 * square));
        let versine = 2.0 * half_sin * half_sin;
        value.x = sub_$F(expm1_$F(z.x) * (1.0 - versine), versine);
    }
    return value;
}

// |z|² + offset, right to the last digits even where the terms cancel.
fn squares_plus_$C(z: $C, offset: $F) -> $F {
    let xx = exact_product_$F(z.x, z.x);
    let yy = exact_product_$F(z.y, z.y);
    let first = exact_sum_$F(offset, xx.x);
    let second = exact_sum_$F(first.x, yy.x);
    let third = exact_sum_$F(second.x, first.y);
    let fourth = exact_sum_$F(third.x, xx.y);
    let fifth = exact_sum_$F(fourth.x, yy.y);
    return add_$F(fifth.x, second.y + third.y + fourth.y + fifth.y);
}

// log(z), where |z|² - 1 is given for the case that z is near the unit circle.
fn log_given_$C(z: $C, excess: $F) -> $C {
    let m = mantissa_$C(z);
    let e = $F(exponent_$C(z));
    var size = add_$F(e * LN_2_$F.x, 0.5 * log_plus_$F(add_$F(m.x * m.x, m.y * m.y), 2.0 * e * LN_2_$F.y));
    size = select(size, 0.5 * log1p_$F(excess), (e == -1.0) | (e == 0.0));
    return $C(select(size, infinity_$F(), is_infinite_$C(z)), atan2_$F(z.y, z.x));
}

fn log_$C(z: $C) -> $C { return log_given_$C(z, squares_plus_$C(z, -1.0)); }

fn log1p_$C(z: $C) -> $C { return log_given_$C($C(add_$F(1.0, z.x), z.y), squares_plus_$C(z, 2.0 * z.x)); }

// cosh(x)·a and sinh(x)·b. A zero factor stays zero, as C99 has it.
fn hyperbolic_$C(x: $F, a: $F, b: $F) -> $C {
    let grown = expm1_$F(abs_$F(x));
    let shrunk = div_$F(grown, grown + 1.0);
    let signed = mul_$F(b, with_sign_$F(1.0, x));
    var value = $C(mul_$F(1.0 + 0.5 * grown * shrunk, a), mul_$F(0.5 * (grown + shrunk), signed));
    if abs_$F(x) > 40.0 {
        value = $C(times_exp_$F(0.5 * a, abs_$F(x)), times_exp_$F(0.5 * signed, abs_$F(x)));
    }
    let nothing = mul_$F(with_sign_$F(0.0, x), with_sign_$F(1.0, b));
    return $C(select(value.x, a, is_zero_$F(a)), select(value.y, nothing, is_zero_$F(x) | is_zero_$F(b)));
}

fn sin_$C(z: $C) -> $C {
    if is_infinite_$F(z.y) & !is_finite_$F(z.x) { return $C(nan_$F(), z.y); }
    let turn = sin_cos_$F(z.x);
    return hyperbolic_$C(z.y, turn.x, turn.y);
}

fn cos_$C(z: $C) -> $C {
    if is_infinite_$F(z.y) & !is_finite_$F(z.x) { return $C(infinity_$F(), nan_$F()); }
    let turn = sin_cos_$F(z.x);
    return hyperbolic_$C(z.y, turn.y, neg_$F(turn.x));
}

fn tanh_$C(z: $C) -> $C {
    let turn = sin_cos_$F(z.y);
    if less_$F(20.0, abs_$F(z.x)) & (is_finite_$F(z.y) | is_infinite_$F(z.x)) {
        let side = select(with_sign_$F(1.0, z.y), mul_$F(turn.x, turn.y), is_finite_$F(z.y));
        return $C(with_sign_$F(1.0, z.x), times_exp_$F(4.0 * side, -2.0 * abs_$F(z.x)));
    }
    let h = hyperbolic_$C(z.x, 1.0, 1.0);
    let value = over_$C($C(mul_$F(h.x, h.y), mul_$F(turn.x, turn.y)), h.y * h.y + turn.y * turn.y);
    return $C(select(value.x, z.x, is_zero_$F(z.x)), select(value.y, z.y, is_zero_$F(z.y)));
}

fn tan_$C(z: $C) -> $C { return over_i_$C(tanh_$C(times_i_$C(z))); }

fn logistic_$C(z: $C) -> $C {
    let is_left = less_$F(z.x, 0.0);
    let decay = exp_$C(select(neg_$C(z), z, is_left));
    return div_$C(select($C(1, 0), decay, is_left), $C(add_$F(decay.x, 1.0), decay.y));
}

fn pow_$C(x: $C, y: $C) -> $C {
    if is_zero_$C(y) { return $C(1, 0); }
    if is_zero_$C(x) & less_$F(0.0, y.x) { return $C(); }
    // Small whole powers are multiplied out, so that i² is exactly -1.
    if is_zero_$F(y.y) & equal_$F(floor_$F(y.x), y.x) & (abs_$F(y.x) <= 100.0) {
        var power = $C(1, 0);
        var square = x;
        for (var rest = u32(abs_$F(y.x)); rest != 0u; rest >>= 1u) {
            power = select(power, mul_$C(power, square), (rest & 1u) != 0u);
            square = mul_$C(square, square);
        }
        if abs(exponent_$C(power)) < BIAS_$F - 20 { return select(power, div_$C($C(1, 0), power), y.x < 0.0); }
    }
    let log = log_$C(x);
    return exp_$C(select(mul_$C(log, y), times_$C(log, y.x), is_zero_$F(y.y)));
}

// StableHLO's definition: -i·log((x + iy) / sqrt(x² + y²)).
fn atan2_$C(y: $C, x: $C) -> $C {
    if is_zero_$F(y.y) & is_zero_$F(x.y) { return $C(atan2_$F(y.x, x.x), 0); }
    return over_i_$C(log_$C(div_$C(add_$C(x, times_i_$C(y)), sqrt_$C(add_$C(mul_$C(x, x), mul_$C(y, y))))));
}
