// WGSL lets a compiler assume that there is no NaN or infinity, and reassociate. So special values are told by
// their bits, and each rounded result goes through here, where a zero that it cannot know is added to the bits.
fn opaque_$F(x: $F) -> $F { return bitcast<$F>(bitcast<$U>(x) + $U(zero)); }

fn infinity_$F() -> $F { return bitcast<$F>(INFINITY_$F + $U(zero)); }

fn nan_$F() -> $F { return bitcast<$F>(INFINITY_$F + UNIT_$F / 2 + $U(zero)); }

fn size_bits_$F(x: $F) -> $U { return bitcast<$U>(x) & ~SIGN_$F; }

fn is_nan_$F(x: $F) -> bool { return size_bits_$F(x) > INFINITY_$F; }

fn is_infinite_$F(x: $F) -> bool { return size_bits_$F(x) == INFINITY_$F; }

fn is_finite_$F(x: $F) -> bool { return size_bits_$F(x) < INFINITY_$F; }

fn is_zero_$F(x: $F) -> bool { return size_bits_$F(x) == $U(0); }

fn has_sign_$F(x: $F) -> bool { return bitcast<$U>(x) >= SIGN_$F; }

fn abs_$F(x: $F) -> $F { return bitcast<$F>(size_bits_$F(x)); }

fn neg_$F(x: $F) -> $F { return bitcast<$F>(bitcast<$U>(x) ^ SIGN_$F); }

fn with_sign_$F(x: $F, sign: $F) -> $F {
    return bitcast<$F>(size_bits_$F(x) | (bitcast<$U>(sign) & SIGN_$F));
}

fn sign_$F(x: $F) -> $F { return select(with_sign_$F(1.0, x), x, is_zero_$F(x) | is_nan_$F(x)); }

fn add_$F(x: $F, y: $F) -> $F { return opaque_$F(x + opaque_$F(y)); }

fn sub_$F(x: $F, y: $F) -> $F { return opaque_$F(x - opaque_$F(y)); }

fn mul_$F(x: $F, y: $F) -> $F { return opaque_$F(x * opaque_$F(y)); }

fn absorbing_mul_$F(x: $F, y: $F) -> $F {
    return select(mul_$F(x, y), $F(0), is_zero_$F(x) | is_zero_$F(y));
}

fn left_absorbing_mul_$F(x: $F, y: $F) -> $F { return select(mul_$F(x, y), $F(0), is_zero_$F(x)); }

fn equal_$F(x: $F, y: $F) -> bool { return !is_nan_$F(x) & !is_nan_$F(y) & (x == y); }

fn less_$F(x: $F, y: $F) -> bool { return !is_nan_$F(x) & !is_nan_$F(y) & (x < y); }

// An integer that orders as the number does, with -0 before 0.
fn rank_$F(x: $F) -> $I { return bitcast<$I>(size_bits_$F(x)) ^ (bitcast<$I>(x) >> ($BITSu - 1u)); }

fn maximum_$F(x: $F, y: $F) -> $F {
    return select(x, y, !is_nan_$F(x) & (is_nan_$F(y) | (rank_$F(x) < rank_$F(y))));
}

fn minimum_$F(x: $F, y: $F) -> $F {
    return select(x, y, !is_nan_$F(x) & (is_nan_$F(y) | (rank_$F(y) < rank_$F(x))));
}

// From here on every number is whole.
fn is_large_$F(x: $F) -> bool { return size_bits_$F(x) >= bitcast<$U>(power_of_two_$F(i32(FRACTION_$F))); }

fn round_ties_even_$F(x: $F) -> $F {
    let shift = power_of_two_$F(i32(FRACTION_$F));
    return select(with_sign_$F(sub_$F(add_$F(abs_$F(x), shift), shift), x), x, is_large_$F(x));
}

fn floor_$F(x: $F) -> $F {
    let nearest = round_ties_even_$F(x);
    return select(nearest, nearest - 1.0, rank_$F(x) < rank_$F(nearest));
}

fn ceil_$F(x: $F) -> $F { return neg_$F(floor_$F(neg_$F(x))); }

fn round_ties_away_$F(x: $F) -> $F {
    let below = floor_$F(abs_$F(x));
    return select(with_sign_$F(select(below, below + 1.0, sub_$F(abs_$F(x), below) >= 0.5), x), x, is_large_$F(x));
}

fn sqrt_$F(x: $F) -> $F {
    let root = select(positive_root_$F(x), nan_$F(), has_sign_$F(x));
    return select(root, x, is_zero_$F(x) | is_nan_$F(x) | (bitcast<$U>(x) == INFINITY_$F));
}

fn rsqrt_$F(x: $F) -> $F { return div_$F(1.0, sqrt_$F(x)); }

fn power_of_two_$F(n: i32) -> $F { return bitcast<$F>($U(n + BIAS_$F) << FRACTION_$F); }

// x·2ⁿ. Three factors reach from any number to any other.
fn scale_$F(x: $F, n: i32) -> $F {
    let cut = clamp(n, 6 - 3 * BIAS_$F, 3 * BIAS_$F - 6);
    let third = power_of_two_$F(cut / 3);
    return mul_$F(mul_$F(mul_$F(x, third), third), power_of_two_$F(cut - 2 * (cut / 3)));
}

fn is_subnormal_$F(x: $F) -> bool { return (size_bits_$F(x) >> FRACTION_$F) == $U(0); }

// The bits of |x|, or for a subnormal one those of the integer that it is a multiple of the least number by.
fn normal_bits_$F(x: $F) -> $U {
    return select(size_bits_$F(x), bitcast<$U>($F(size_bits_$F(x))), is_subnormal_$F(x));
}

// |x| is its mantissa, from 1 to 2, times two to its exponent.
fn exponent_$F(x: $F) -> i32 {
    let least = select(0, 1 - BIAS_$F - i32(FRACTION_$F), is_subnormal_$F(x));
    return i32(normal_bits_$F(x) >> FRACTION_$F) - BIAS_$F + least;
}

fn mantissa_$F(x: $F) -> $F {
    return bitcast<$F>((normal_bits_$F(x) & ~INFINITY_$F) | ($U(BIAS_$F) * UNIT_$F));
}

// The mantissa as an integer.
fn digits_$F(x: $F) -> $U { return (normal_bits_$F(x) & ~INFINITY_$F) | UNIT_$F; }

// Exact, by long division.
fn rem_$F(x: $F, y: $F) -> $F {
    if !is_finite_$F(x) | is_nan_$F(y) | is_zero_$F(y) { return nan_$F(); }
    if size_bits_$F(x) < size_bits_$F(y) { return x; }
    let room = $BITS - 1 - i32(FRACTION_$F);
    var rest = digits_$F(x);
    for (var gap = exponent_$F(x) - exponent_$F(y); gap >= 0; gap -= room) {
        rest = (rest << u32(min(gap, room))) % digits_$F(y);
    }
    return with_sign_$F(scale_$F($F(rest), exponent_$F(y) - i32(FRACTION_$F)), x);
}

// The rounded sum and its error.
fn exact_sum_$F(x: $F, y: $F) -> vec2<$F> {
    let sum = add_$F(x, y);
    let absorbed = sub_$F(sum, x);
    return vec2(sum, add_$F(sub_$F(x, sub_$F(sum, absorbed)), sub_$F(y, absorbed)));
}

fn halves_$F(x: $F) -> vec2<$F> {
    let high = bitcast<$F>(bitcast<$U>(x) & ~LOW_HALF_$F);
    return vec2(high, sub_$F(x, high));
}

// The rounded product and its error, by Dekker's method. WGSL's fma need not be fused.
fn exact_product_$F(x: $F, y: $F) -> vec2<$F> {
    let a = halves_$F(x);
    let b = halves_$F(y);
    let product = mul_$F(x, y);
    let error = add_$F(add_$F(sub_$F(a.x * b.x, product), a.x * b.y), a.y * b.x);
    return vec2(product, add_$F(error, a.y * b.y));
}
