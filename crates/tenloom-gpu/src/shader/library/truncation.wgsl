// Saturates, and gives 0 for NaN. WGSL's own conversion stops short of the largest integer.
fn $T_from_$F(x: $F) -> $T {
    let is_signed = ~$T(0) < $T(0);
    let largest = bitcast<$T>(~$U(zero) >> u32(is_signed));
    let size = bitcast<$T>($U(abs_$F(x)));
    let is_beyond = abs_$F(x) >= power_of_two_$F($BITS - i32(is_signed));
    var whole = select(size, largest, is_beyond);
    if has_sign_$F(x) {
        whole = select($T(0), select($T(0) - size, ~largest, is_beyond), is_signed);
    }
    return select(whole, $T(0), is_nan_$F(x));
}
