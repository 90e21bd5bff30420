// The elementwise ops, under their own names in the namespace `op`. A 16-bit float is widened before any of them.

template <class T> __device__ Complex<T> operator-(Complex<T> z) { return {-z.re, -z.im}; }
template <class T> __device__ Complex<T> operator+(Complex<T> x, Complex<T> y) { return {x.re + y.re, x.im + y.im}; }
template <class T> __device__ Complex<T> operator-(Complex<T> x, Complex<T> y) { return {x.re - y.re, x.im - y.im}; }
template <class T> __device__ Complex<T> operator*(Complex<T> z, T x) { return {z.re * x, z.im * x}; }
template <class T> __device__ Complex<T> operator/(Complex<T> z, T x) { return {z.re / x, z.im / x}; }
template <class T> __device__ bool operator==(Complex<T> x, Complex<T> y) { return x.re == y.re && x.im == y.im; }
template <class T> __device__ Complex<T> operator*(Complex<T> x, Complex<T> y) {
    return {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
}

// An integer as one whose arithmetic wraps. Any other number stays as it is.
template <class T> __device__ auto wrapping(T x) {
    if constexpr (!IS_INTEGER<T>) return x;
    else if constexpr (sizeof(T) == 8) return u64(x);
    else return u32(x);
}

// Applies a function of real numbers to each part.
template <class T, class Function> __device__ T each_part(T x, Function function) {
    if constexpr (IS_COMPLEX<T>) return {function(x.re), function(x.im)};
    else return function(x);
}

template <class T> __device__ bool is_nan(T x) { return !(x == x); }

template <class T> __device__ auto largest_part(T x) {
    if constexpr (IS_COMPLEX<T>) return fmax(fabs(x.re), fabs(x.im));
    else return fabs(x);
}

template <class T> __device__ T times_power_of_two(T x, int exponent) {
    return each_part(x, [=](decltype(largest_part(x)) part) { return scalbn(part, exponent); });
}

// An index of any dtype, cut to a range beyond every extent, so that adding to it cannot wrap.
template <class T> __device__ i64 position(T x) {
    constexpr i64 FAR = 1ll << 62;
    if constexpr (IS_SIGNED<T>) return least<i64>(greatest<i64>(x, -FAR), FAR);
    else return least<u64>(x, FAR);
}

template <class T> __device__ i64 clamped(T x, i64 last) { return least(greatest(position(x), 0ll), last); }

namespace op {

template <class T> __device__ T neg(T x) { return T(-wrapping(x)); }
template <class T> __device__ T add(T x, T y) { return T(wrapping(x) + wrapping(y)); }
template <class T> __device__ T sub(T x, T y) { return T(wrapping(x) - wrapping(y)); }
template <class T> __device__ T mul(T x, T y) { return T(wrapping(x) * wrapping(y)); }
template <class T> __device__ T absorbing_mul(T x, T y) { return x == T{} || y == T{} ? T{} : x * y; }
template <class T> __device__ T left_absorbing_mul(T x, T y) { return x == T{} ? T{} : x * y; }
template <class T> __device__ Complex<T> complex(T re, T im) { return {re, im}; }
template <class T> __device__ T imag(Complex<T> z) { return z.im; }
template <class T> __device__ T select(bool mask, T x, T y) { return mask ? x : y; }

template <class T> __device__ auto real(T x) {
    if constexpr (IS_COMPLEX<T>) return x.re;
    else return x;
}

template <class T> __device__ T conj(T x) {
    if constexpr (IS_COMPLEX<T>) return {x.re, -x.im};
    else return x;
}

template <class T> __device__ auto abs(T x) {
    if constexpr (IS_COMPLEX<T>) return hypot(x.re, x.im);
    else if constexpr (IS_FLOAT<T>) return fabs(x);
    else return x < 0 ? neg(x) : x;
}

template <class T> __device__ T sign(T x) { return x > 0 ? T(1) : x < 0 ? T(-1) : x; }

template <class T> __device__ bool is_finite(T x) {
    if constexpr (IS_COMPLEX<T>) return is_finite(x.re) && is_finite(x.im);
    else return fabs(x) < infinity<T>();
}

template <class T> __device__ T div(T x, T y) {
    if constexpr (IS_FLOAT<T>) return x / y;
    else return y == 0 ? T(-1) : IS_SIGNED<T> && y == T(-1) ? neg(x) : T(x / y);
}

template <class T> __device__ T rem(T x, T y) {
    if constexpr (IS_FLOAT<T>) return fmod(x, y);
    else return sub(x, mul(div(x, y), y));
}

template <class T> __device__ T pow(T x, T y) {
    if constexpr (IS_FLOAT<T>) {
        return ::pow(x, y);
    } else {
        if (y < 0 && abs(x) != 1) return 0;
        T power = 1;
        for (u64 rest = y < 0 ? 0 - u64(y) : u64(y); rest != 0; rest >>= 1, x = mul(x, x))
            if (rest & 1) power = mul(power, x);
        return power;
    }
}

// Complex numbers order by their real parts, and then by their imaginary ones.
template <class T> __device__ bool less(T x, T y) {
    if constexpr (IS_COMPLEX<T>) return x == x && y == y && (x.re < y.re || (x.re == y.re && x.im < y.im));
    else return x < y;
}

template <class T> __device__ bool equal(T x, T y) { return x == y; }
template <class T> __device__ bool not_equal(T x, T y) { return !(x == y); }
template <class T> __device__ bool less_equal(T x, T y) { return less(x, y) || x == y; }
template <class T> __device__ bool greater(T x, T y) { return less(y, x); }
template <class T> __device__ bool greater_equal(T x, T y) { return less_equal(y, x); }

// As `less`, with -0 before 0.
template <class T> __device__ bool is_below(T x, T y) {
    if constexpr (IS_FLOAT<T>) return x < y || (x == y && signbit(x));
    else return less(x, y);
}

template <class T> __device__ T maximum(T x, T y) { return !is_nan(x) && (is_nan(y) || is_below(x, y)) ? y : x; }
template <class T> __device__ T minimum(T x, T y) { return !is_nan(x) && (is_nan(y) || is_below(y, x)) ? y : x; }
template <class T> __device__ T clamp(T low, T x, T high) { return minimum(maximum(x, low), high); }

// C++ reserves the names of these four.
template <class T> __device__ T bit_and(T x, T y) { return x & y; }
template <class T> __device__ T bit_or(T x, T y) { return x | y; }
template <class T> __device__ T bit_xor(T x, T y) { return x ^ y; }
template <class T> __device__ T bit_not(T x) { return x ^ T(-1); }

template <class T> __device__ T shift_left(T x, T y) { return u64(y) < BITS<T> ? T(wrapping(x) << y) : T(0); }

template <class T> __device__ T shift_right_logical(T x, T y) {
    constexpr int SPARE = BITS<decltype(wrapping(x))> - BITS<T>;
    return u64(y) < BITS<T> ? T(wrapping(x) << SPARE >> SPARE >> y) : T(0);
}

template <class T> __device__ T shift_right_arithmetic(T x, T y) {
    constexpr int SPARE = 64 - BITS<T>;
    return T(i64(u64(x) << SPARE) >> SPARE >> least<u64>(y, 63));
}

template <class T> __device__ T exp(T x) { return ::exp(x); }
template <class T> __device__ T expm1(T x) { return ::expm1(x); }
template <class T> __device__ T log(T x) { return ::log(x); }
template <class T> __device__ T log1p(T x) { return ::log1p(x); }
template <class T> __device__ T sin(T x) { return ::sin(x); }
template <class T> __device__ T cos(T x) { return ::cos(x); }
template <class T> __device__ T tan(T x) { return ::tan(x); }
template <class T> __device__ T tanh(T x) { return ::tanh(x); }
template <class T> __device__ T sqrt(T x) { return ::sqrt(x); }
template <class T> __device__ T rsqrt(T x) { return 1 / ::sqrt(x); }
template <class T> __device__ T cbrt(T x) { return ::cbrt(x); }
template <class T> __device__ T erf(T x) { return ::erf(x); }
template <class T> __device__ T atan2(T y, T x) { return ::atan2(y, x); }
template <class T> __device__ T floor(T x) { return ::floor(x); }
template <class T> __device__ T ceil(T x) { return ::ceil(x); }
template <class T> __device__ T round_ties_even(T x) { return ::rint(x); }
template <class T> __device__ T round_ties_away(T x) { return ::round(x); }

template <class T> __device__ T logistic(T x) {
    const T decay = ::exp(-fabs(x));
    return (x < 0 ? decay : T(1)) / (1 + decay);
}

}  // namespace op

template <class T> __device__ auto squared(T x) {
    if constexpr (IS_COMPLEX<T>) return x.re * x.re + x.im * x.im;
    else return op::mul(x, x);
}
