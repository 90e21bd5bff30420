// Complex functions, with the branch cuts and the special values of C99's Annex G. They are the CPU's, in double precision.

namespace op {

constexpr f64 LARGEST_EXPONENT = 709;

// The sign of a NaN depends on how it was computed, so it counts as positive.
__device__ f64 with_sign(f64 size, f64 x) { return copysign(size, x != x ? 1.0 : x); }
__device__ bool is_infinite(f64 x) { return fabs(x) == infinity<f64>(); }
__device__ bool is_infinite(c64 z) { return is_infinite(z.re) || is_infinite(z.im); }
__device__ c64 plus_one(c64 z) { return {z.re + 1, z.im}; }
__device__ c64 times_i(c64 z) { return {-z.im, z.re}; }
__device__ c64 over_i(c64 z) { return {z.im, -z.re}; }
__device__ f64 angle(c64 z) { return ::atan2(z.im, z.re); }

// Of an infinite number: ±1 for each infinite part, and ±0 for the other.
__device__ c64 direction(c64 z) { return {with_sign(is_infinite(z.re), z.re), with_sign(is_infinite(z.im), z.im)}; }

__device__ int exponent(c64 z) { return is_finite(z) && !(z == c64{}) ? ilogb(largest_part(z)) : 0; }
__device__ c64 mantissa(c64 z) { return times_power_of_two(z, -exponent(z)); }

__device__ c64 sign(c64 z) {
    const c64 near_one = is_infinite(z) && !is_nan(z) ? direction(z) : mantissa(z);
    return z == c64{} ? z : near_one / abs(near_one);
}

// Smith's algorithm, which is exact for a real divisor.
__device__ c64 moderate_div(c64 x, c64 y) {
    if (fabs(y.re) < fabs(y.im)) x = over_i(x), y = over_i(y);
    const f64 ratio = y.im / y.re;
    return c64{x.re + x.im * ratio, x.im - x.re * ratio} / (y.re + y.im * ratio);
}

__device__ bool is_moderate(c64 z) {
    const f64 size = fabs(z.re) + fabs(z.im);
    return size >= 1e-100 && size < 1e100;
}

__device__ c64 div(c64 x, c64 y) {
    int shift = 0;
    if (!is_moderate(x) || !is_moderate(y)) {
        if (y == c64{}) return x * with_sign(infinity<f64>(), y.re);
        if (y.im == 0 && is_finite(y.re)) return x / y.re;
        if (is_infinite(x) && is_finite(y)) return direction(x) * conj(y) * infinity<f64>();
        if (is_infinite(y) && is_finite(x)) return mantissa(x) * conj(direction(y)) * 0.0;
        shift = exponent(x) - exponent(y), x = mantissa(x), y = mantissa(y);
    }
    const c64 quotient = moderate_div(x, y);
    return shift == 0 ? quotient : times_power_of_two(quotient, shift);
}

__device__ c64 sqrt(c64 z) {
    if (is_infinite(z.im)) return {infinity<f64>(), z.im};
    if (z == c64{}) return {0, z.im};
    const int half = exponent(z) / 2;
    const c64 scaled = times_power_of_two(z, -2 * half);
    const f64 larger = scalbn(::sqrt((fabs(scaled.re) + abs(scaled)) / 2), half);
    const f64 smaller = fabs(z.im) / (2 * larger);
    return z.re >= 0 ? c64{larger, with_sign(smaller, z.im)} : c64{smaller, with_sign(larger, z.im)};
}

__device__ c64 rsqrt(c64 z) { return div(c64{1, 0}, sqrt(z)); }

__device__ c64 cbrt(c64 z) {
    // The modulus of an eighth cannot overflow.
    const f64 size = largest_part(z) > 1 ? 2 * ::cbrt(abs(z / 8.0)) : ::cbrt(abs(z));
    const f64 turn = angle(z) / 3;
    return {size * ::cos(turn), turn == 0 ? turn : size * ::sin(turn)};
}

// factor·exp(x), which may be finite although exp(x) is not.
__device__ f64 times_exp(f64 factor, f64 x) {
    const bool is_large = x > LARGEST_EXPONENT;
    const f64 power = ::exp(is_large ? x / 4 : x);
    return is_large ? factor * power * power * power * power : factor * power;
}

__device__ c64 exp(c64 z) {
    if (z.im == 0) return {::exp(z.re), z.im};
    if (is_infinite(z.re) && !is_finite(z.im)) return z.re < 0 ? c64{0, with_sign(0, z.im)} : c64{z.re, not_a_number<f64>()};
    return {times_exp(::cos(z.im), z.re), times_exp(::sin(z.im), z.re)};
}

__device__ c64 expm1(c64 z) {
    if (largest_part(z) > 1 || !is_finite(z)) return exp(z) - c64{1, 0};
    return {::expm1(z.re) * ::cos(z.im) - 2 * squared(::sin(z.im / 2)), ::exp(z.re) * ::sin(z.im)};
}

// |z|² + offset, right to the last digits even where the terms cancel.
__device__ f64 squares_plus(c64 z, f64 offset) {
    f64 sum = offset, error = 0;
    const auto add = [&](f64 term) {
        const f64 next = sum + term, absorbed = next - sum;
        error += (sum - (next - absorbed)) + (term - absorbed);
        sum = next;
    };
    const f64 xx = z.re * z.re, yy = z.im * z.im;
    add(xx), add(yy), add(fma(z.re, z.re, -xx)), add(fma(z.im, z.im, -yy));
    return sum + error;
}

__device__ bool is_near_unit_circle(c64 z) { return largest_part(z) >= 0.5 && largest_part(z) < 2; }

__device__ c64 log(c64 z) {
    if (is_near_unit_circle(z)) return {::log1p(squares_plus(z, -1)) / 2, angle(z)};
    const int shift = is_moderate(z) ? 0 : exponent(z);
    return {::log(abs(times_power_of_two(z, -shift))) + shift * 0.6931471805599453, angle(z)};
}

__device__ c64 log1p(c64 z) {
    const c64 shifted = plus_one(z);
    return is_near_unit_circle(shifted) ? c64{::log1p(squares_plus(z, 2 * z.re)) / 2, angle(shifted)} : log(shifted);
}

// cosh(x)·a and sinh(x)·b. A zero factor stays zero.
__device__ c64 hyperbolic_products(f64 x, f64 a, f64 b) {
    const c64 products = fabs(x) > LARGEST_EXPONENT
        ? c64{times_exp(a / 2, fabs(x)), times_exp(b * with_sign(0.5, x), fabs(x))}
        : c64{cosh(x) * a, sinh(x) * b};
    return {a == 0 ? a : products.re, x == 0 || b == 0 ? with_sign(0, x) * with_sign(1, b) : products.im};
}

__device__ c64 sin(c64 z) {
    if (is_infinite(z.im) && !is_finite(z.re)) return {not_a_number<f64>(), z.im};
    return hyperbolic_products(z.im, ::sin(z.re), ::cos(z.re));
}

__device__ c64 cos(c64 z) {
    if (is_infinite(z.im) && !is_finite(z.re)) return {infinity<f64>(), not_a_number<f64>()};
    return hyperbolic_products(z.im, ::cos(z.re), -::sin(z.re));
}

// Kahan's formula, from "Branch Cuts for Complex Elementary Functions".
__device__ c64 tanh(c64 z) {
    if (z.im == 0) return {::tanh(z.re), z.im};
    if (z.re == 0) return {z.re, ::tan(z.im)};
    // From here on the real part rounds to ±1.
    if (fabs(z.re) > 20 && (is_finite(z.im) || is_infinite(z.re))) {
        const f64 turn = is_finite(z.im) ? ::sin(z.im) * ::cos(z.im) : with_sign(1, z.im);
        return {with_sign(1, z.re), 4 * turn * ::exp(-2 * fabs(z.re))};
    }
    const f64 slope = ::tan(z.im), growth = sinh(z.re), secant_squared = 1 + slope * slope;
    return c64{secant_squared * cosh(z.re) * growth, slope} / (1 + secant_squared * growth * growth);
}

__device__ c64 tan(c64 z) { return over_i(tanh(times_i(z))); }

__device__ c64 logistic(c64 z) {
    const c64 decay = exp(z.re < 0 ? z : -z);
    return div(z.re < 0 ? decay : c64{1, 0}, plus_one(decay));
}

__device__ c64 pow(c64 x, c64 y) {
    if (y == c64{}) return {1, 0};
    if (x == c64{} && y.re > 0) return {};
    // Small whole powers are multiplied out, so that i² is exactly -1.
    if (y.im == 0 && ::floor(y.re) == y.re && fabs(y.re) <= 100) {
        c64 power{1, 0}, square = x;
        for (int rest = int(fabs(y.re)); rest != 0; rest >>= 1, square = square * square)
            if (rest & 1) power = power * square;
        if (is_finite(power) && largest_part(power) >= 1e-300 && largest_part(power) < 1e300)
            return y.re < 0 ? div(c64{1, 0}, power) : power;
    }
    const c64 logarithm = log(x);
    return exp(y.im == 0 ? logarithm * y.re : logarithm * y);
}

// StableHLO's definition: -i·log((x + iy) / sqrt(x² + y²)).
__device__ c64 atan2(c64 y, c64 x) {
    if (y.im == 0 && x.im == 0) return {::atan2(y.re, x.re), 0};
    return over_i(log(div(x + c64{0, 1} * y, sqrt(x * x + y * y))));
}

}  // namespace op
