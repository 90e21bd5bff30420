fn neg_$T(x: $T) -> $T { return $T(0) - x; }

fn abs_$T(x: $T) -> $T { return select(x, neg_$T(x), x < $T(0)); }

fn sign_$T(x: $T) -> $T { return $T(x > $T(0)) - $T(x < $T(0)); }

fn not_$T(x: $T) -> $T { return ~x; }

fn add_$T(x: $T, y: $T) -> $T { return x + y; }

fn sub_$T(x: $T, y: $T) -> $T { return x - y; }

fn mul_$T(x: $T, y: $T) -> $T { return x * y; }

// Of magnitudes, since drivers differ on negative operands.
fn div_$T(x: $T, y: $T) -> $T {
    let size = bitcast<$T>(bitcast<$U>(abs_$T(x)) / bitcast<$U>(abs_$T(y)));
    return select(select(size, neg_$T(size), (x ^ y) < $T(0)), ~$T(0), y == $T(0));
}

fn rem_$T(x: $T, y: $T) -> $T { return x - div_$T(x, y) * y; }

fn pow_$T(x: $T, y: $T) -> $T {
    var power = $T(1);
    var square = x;
    for (var rest = bitcast<$U>(abs_$T(y)); rest != $U(0); rest >>= 1u) {
        power *= select($T(1), square, (rest & $U(1)) != $U(0));
        square *= square;
    }
    return select(power, $T(0), (y < $T(0)) & (abs_$T(x) != $T(1)));
}

fn maximum_$T(x: $T, y: $T) -> $T { return select(x, y, x < y); }

fn minimum_$T(x: $T, y: $T) -> $T { return select(x, y, y < x); }

// WGSL takes the amount modulo the width.
fn shift_left_$T(x: $T, y: $T) -> $T {
    return select($T(0), x << u32(y), bitcast<$U>(y) < $U($BITS));
}

fn shift_right_logical_$T(x: $T, y: $T) -> $T {
    return select($T(0), bitcast<$T>(bitcast<$U>(x) >> u32(y)), bitcast<$U>(y) < $U($BITS));
}

fn shift_right_arithmetic_$T(x: $T, y: $T) -> $T {
    return bitcast<$T>(bitcast<$I>(x) >> select($BITSu - 1u, u32(y), bitcast<$U>(y) < $U($BITS)));
}

fn is_nan_$T(x: $T) -> bool { return false; }

fn equal_$T(x: $T, y: $T) -> bool { return x == y; }

fn less_$T(x: $T, y: $T) -> bool { return x < y; }

// An index, cut to a range beyond every extent, so that adding to it cannot wrap.
fn position_$T(x: $T) -> i32 {
    let size = bitcast<$U>(abs_$T(x));
    let cut = select(i32(size), 1 << 30u, size > $U(1 << 30u));
    return select(cut, -cut, x < $T(0));
}

// As odd_from_f64.
fn odd_from_$T(x: $T) -> f32 {
    let size = bitcast<$U>(abs_$T(x));
    let dropped = max(exponent_f32(f32(size)) - 23, 0);
    let kept = size >> u32(dropped);
    let odd = f32(u32(kept) | u32((kept << u32(dropped)) != size)) * power_of_two_f32(dropped);
    return select(odd, -odd, x < $T(0));
}
