// Functions for the steps around a factorisation. They take f64 or c64.

// Of modulus 1, also for zero.
template <class T> __device__ T phase(T x) {
    const f64 size = largest_part(x);
    return size == 0 ? cast<T>(1) : x / size / op::abs(x / size);
}

// x / y, for any finite y but zero.
template <class T> __device__ T over(T x, T y) { return x * op::conj(phase(y)) / op::abs(y); }

// Zero if the gap is zero or infinite.
template <class T> __device__ T over_gap(T x, T gap) { return op::is_finite(gap) && !(gap == T{}) ? over(x, gap) : T{}; }

template <class T> __device__ T without_imag(T x) { return cast<T>(op::real(x)); }

template <class T> __device__ bool is_normal(T x) { return op::is_finite(x) && largest_part(x) >= 0x1p-1022; }

// A power of two near `size`, by which dividing is exact.
__device__ f64 unit_for(f64 size) { return size > 0 ? scalbn(1.0, op::clamp(-1000, ilogb(size), 1000)) : 1.0; }

// The line that ends at `place` after the swaps, which count lines from 1 as LAPACK's do.
__device__ i64 origin(const i64* swaps, i64 count, i64 place) {
    for (i64 k = count - 1; k >= 0; k--) place = place == k ? swaps[k] - 1 : place == swaps[k] - 1 ? k : place;
    return place;
}
