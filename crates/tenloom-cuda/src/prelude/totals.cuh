// Partial results of reductions. Each has the total `of` one term, that of `none`, a way to `join` a later one, and a `result`.

enum class Join { add, mul, maximum, minimum };

template <class T> __device__ T lowest() {
    if constexpr (IS_COMPLEX<T>) return {lowest<decltype(T::re)>(), lowest<decltype(T::re)>()};
    else if constexpr (IS_FLOAT<T>) return -infinity<T>();
    else if constexpr (SAME<T, bool>) return false;
    else return SMALLEST<T>;
}

template <class T> __device__ T highest() {
    if constexpr (IS_COMPLEX<T> || IS_FLOAT<T>) return -lowest<T>();
    else return op::bit_not(lowest<T>());
}

template <class T, Join JOIN> struct Plain {
    T value;
    static __device__ Plain of(T x) { return {x}; }
    static __device__ Plain none() {
        return {JOIN == Join::maximum ? lowest<T>() : JOIN == Join::minimum ? highest<T>() : cast<T>(JOIN == Join::mul)};
    }
    __device__ Plain join(Plain other) const {
        if constexpr (JOIN == Join::add) return {op::add(value, other.value)};
        else if constexpr (JOIN == Join::mul) return {op::mul(value, other.value)};
        else if constexpr (JOIN == Join::maximum) return {op::maximum(value, other.value)};
        else return {op::minimum(value, other.value)};
    }
    __device__ T result() const { return value; }
};

// A sum of floats whose huge terms are kept apart and scaled down, so that no partial sum overflows.
template <class T> struct RangedSum {
    using Real = decltype(op::real(T{}));
    static constexpr Real SCALE = 0x1p64, LARGE = sizeof(Real) == 4 ? 0x1p63 : 0x1p959;
    T ordinary, huge;
    // Adding -0 changes no number.
    static __device__ RangedSum of(T x) {
        return {each_part(x, [](Real part) { return fabs(part) > LARGE ? -Real(0) : part; }),
                each_part(x, [](Real part) { return fabs(part) > LARGE ? part / SCALE : -Real(0); })};
    }
    static __device__ RangedSum none() { return {}; }
    __device__ RangedSum join(RangedSum other) const { return {ordinary + other.ordinary, huge + other.huge}; }
    __device__ T result() const { return ordinary + huge * SCALE; }
    __device__ T mean(i64 count) const { return ordinary / Real(count) + huge / Real(count) * SCALE; }
};

// A product of floats as a mantissa and an exponent, so that it leaves the range only if its result does.
template <class T> struct RangedProduct {
    T mantissa;
    i64 exponent;
    static __device__ RangedProduct of(T x, i64 exponent = 0) {
        const int shift = x == T{} || !op::is_finite(x) ? 0 : ilogb(largest_part(x));
        return {times_power_of_two(x, -shift), exponent + shift};
    }
    static __device__ RangedProduct none() { return {cast<T>(1), 0}; }
    __device__ RangedProduct join(RangedProduct other) const { return of(mantissa * other.mantissa, exponent + other.exponent); }
    __device__ T result() const { return times_power_of_two(mantissa, int(op::clamp(-4096ll, exponent, 4096ll))); }
};

// A sum of squared magnitudes in three classes of size, so that none overflows or underflows (Blue, 1978).
template <class Real> struct Squares {
    static constexpr int STEP = sizeof(Real) == 4 ? 87 : 600;
    static constexpr Real SCALE = sizeof(Real) == 4 ? 0x1p87 : 0x1p600, BOUND = sizeof(Real) == 4 ? 0x1p40 : 0x1p400;
    Real tiny, ordinary, huge;
    template <class T> static __device__ Squares of(T x) {
        const bool is_tiny = largest_part(x) < 1 / BOUND, is_huge = largest_part(x) > BOUND;
        const Real square = squared(x * (is_tiny ? SCALE : is_huge ? 1 / SCALE : Real(1)));
        const bool is_ordinary = (!is_tiny && !is_huge) || is_nan(square);
        return {is_tiny ? square : 0, is_ordinary ? square : 0, is_huge ? square : 0};
    }
    static __device__ Squares none() { return {}; }
    __device__ Squares join(Squares other) const { return {tiny + other.tiny, ordinary + other.ordinary, huge + other.huge}; }
    // The whole is `sum` times four to the `exponent`.
    __device__ Real sum() const {
        return huge != 0 ? huge + ordinary / SCALE / SCALE : ordinary != 0 ? ordinary + tiny / SCALE / SCALE : tiny;
    }
    __device__ int exponent() const { return huge != 0 ? STEP : ordinary != 0 ? 0 : -STEP; }
    __device__ Real result() const { return root_mean_square(1); }
    __device__ Real root_mean_square(i64 count) const { return scalbn(sqrt(sum() / Real(count)), exponent()); }
    __device__ Real mean_of_squares(i64 count) const { return scalbn(sum() / Real(count), 2 * exponent()); }
};

// The position of the first NaN, or else of the first extreme.
template <class T, Join JOIN> struct Extreme {
    T value;
    i64 position;
    static __device__ Extreme of(T x, i64 position) { return {x, position}; }
    static __device__ Extreme none() { return {Plain<T, JOIN>::none().value, LARGEST<i64>}; }
    static __device__ bool beats(T x, T y) {
        return (is_nan(x) && !is_nan(y)) || (JOIN == Join::maximum ? op::less(y, x) : op::less(x, y));
    }
    __device__ Extreme join(Extreme other) const {
        const bool loses = beats(other.value, value) || (!beats(value, other.value) && other.position < position);
        return {loses ? other.value : value, loses ? other.position : position};
    }
    __device__ i64 result() const { return position; }
};

// A running total that starts afresh where its sorted key changes.
template <class Total> struct Keyed {
    i64 key;
    Total total;
    __device__ Keyed join(Keyed other) const { return {other.key, key == other.key ? total.join(other.total) : other.total}; }
};

template <class First, class Rest> struct Both {
    First first;
    Rest rest;
    static __device__ Both none() { return {First::none(), Rest::none()}; }
    __device__ Both join(Both other) const { return {first.join(other.first), rest.join(other.rest)}; }
};

// Joins the totals of `lanes` threads that are `spacing` apart, both powers of two. Lane 0 gets the result.
// All threads of the block must call this.
template <class Total> __device__ Total join_lanes(Total total, int lane, int lanes, int spacing) {
    __shared__ Total tree[THREADS];
    int half = lanes / 2;
    for (; half > 0 && half * spacing >= WARP; half /= 2) {
        if (lane >= half && lane < 2 * half) tree[threadIdx.x] = total;
        __syncthreads();
        if (lane < half) total = total.join(tree[threadIdx.x + half * spacing]);
    }
    // The next call may write to the tree.
    if (half != lanes / 2) __syncthreads();
    for (; half > 0; half /= 2) {
        u32 words[(sizeof(Total) + 3) / 4] = {};
        memcpy(words, &total, sizeof total);
        #pragma unroll
        for (u32& word : words) word = __shfl_xor_sync(~0u, word, half * spacing);
        Total other;
        memcpy(&other, words, sizeof other);
        total = total.join(other);
    }
    return total;
}

template <class First, class Rest>
__device__ Both<First, Rest> join_lanes(Both<First, Rest> total, int lane, int lanes, int spacing) {
    return {join_lanes(total.first, lane, lanes, spacing), join_lanes(total.rest, lane, lanes, spacing)};
}
