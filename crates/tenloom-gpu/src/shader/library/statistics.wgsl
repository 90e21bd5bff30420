// Sums that stay in range. A scaled sum is a pair: a float, and the power of two that it is to be multiplied by,
// less that of the smallest class. Each term is scaled as one of a few classes of size, so most sums never rescale.

fn class_bound_$F() -> i32 { return select(400, 40, $BITS == 32); }

fn class_step_$F() -> i32 { return select(600, 87, $BITS == 32); }

// 0 for a tiny magnitude or a zero, 1 for an ordinary one or NaN, and 2 for a huge one.
fn size_class_$F(size: $F) -> i32 {
    let bound = scale_$F($F(1), class_bound_$F());
    return 1 + i32(less_$F(bound, size)) - i32(less_$F(size, $F(1) / bound));
}

fn scaled_term_$F(x: $F) -> $C {
    if size_class_$F(abs_$F(x)) < 2 { return $C(x, 0); }
    return $C(scale_$F(x, -class_step_$F()), $F(class_step_$F()));
}

fn scaled_square_$C(z: $C) -> $C {
    let size = size_class_$F(maximum_$F(abs_$F(z.x), abs_$F(z.y)));
    var w = z;
    if size != 1 {
        let shift = (1 - size) * class_step_$F();
        w = $C(scale_$F(z.x, shift), scale_$F(z.y, shift));
    }
    return $C(add_$F(mul_$F(w.x, w.x), mul_$F(w.y, w.y)), $F(2 * size * class_step_$F()));
}

fn add_scaled_$C(a: $C, b: $C) -> $C {
    if a.y == b.y { return $C(add_$F(a.x, b.x), a.y); }
    let top = max(a.y, b.y);
    return $C(add_$F(scale_$F(a.x, i32(a.y - top)), scale_$F(b.x, i32(b.y - top))), top);
}

fn mean_$C(sum: $C, count: $F) -> $F {
    return scale_$F(div_$F(sum.x, count), i32(sum.y));
}

fn mean_of_squares_$C(sum: $C, count: $F) -> $F {
    return scale_$F(div_$F(sum.x, count), i32(sum.y) - 2 * class_step_$F());
}

fn root_mean_square_$C(sum: $C, count: $F) -> $F {
    return scale_$F(sqrt_$F(div_$F(sum.x, count)), i32(sum.y) / 2 - class_step_$F());
}

fn norm_$C(sum: $C, count: $F) -> $F {
    return scale_$F(sqrt_$F(sum.x), i32(sum.y) / 2 - class_step_$F());
}
