// The element types, and conversions between them.
//
// No lambda in the prelude has an `auto` parameter: before 13.2, NVRTC takes such a one for a function of the host.

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
template <class T> struct alignas(2 * sizeof(T)) Complex { T re, im; };
using c32 = Complex<f32>;
using c64 = Complex<f64>;

// An element that is only moved.
template <class Word, int COUNT> struct Words { Word words[COUNT]; };

constexpr int THREADS = 256;
[[maybe_unused]] constexpr int WARP = 32;

template <class A, class B> constexpr bool SAME = false;
template <class A> constexpr bool SAME<A, A> = true;
template <class T> constexpr bool IS_HALF = SAME<T, f16> || SAME<T, bf16>;
template <class T> constexpr bool IS_FLOAT = SAME<T, f32> || SAME<T, f64>;
template <class T> constexpr bool IS_COMPLEX = SAME<T, c32> || SAME<T, c64>;
template <class T> constexpr bool IS_SIGNED = SAME<T, i8> || SAME<T, i16> || SAME<T, i32> || SAME<T, i64>;
template <class T> constexpr bool IS_INTEGER = IS_SIGNED<T> || SAME<T, u8> || SAME<T, u16> || SAME<T, u32> || SAME<T, u64>;
template <class T> constexpr int BITS = 8 * sizeof(T);
template <class T> constexpr T LARGEST = T(~0ull >> (64 - BITS<T> + IS_SIGNED<T>));
template <class T> constexpr T SMALLEST = T(~LARGEST<T>);

template <class To, class From> __device__ To bit_cast(From x) {
    static_assert(sizeof(To) == sizeof(From));
    To y;
    memcpy(&y, &x, sizeof y);
    return y;
}

template <class T> __device__ T infinity() { return bit_cast<f32>(0x7f800000u); }
template <class T> __device__ T not_a_number() { return bit_cast<f32>(0x7fc00000u); }
template <class T> __device__ T least(T x, T y) { return y < x ? y : x; }
template <class T> __device__ T greatest(T x, T y) { return x < y ? y : x; }

#ifdef __CUDACC__
__device__ f32 from_f16_bits(u16 bits) {
    f32 x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

__device__ u16 to_f16_bits(f32 x) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
#endif

__device__ u16 to_bf16_bits(f32 x) {
    const u32 bits = bit_cast<u32>(x);
    return (x != x ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
}

// The neighbouring f32 with an odd last bit, unless it is exact. Rounding that again is as rounding once.
template <class T> __device__ f32 round_to_odd(T x) {
    if constexpr (SAME<T, f32> || sizeof(T) <= 2) {
        return x;
    } else if constexpr (SAME<T, f64>) {
        const f32 nearest = f32(x);
        if (x != x || nearest == x) return nearest;
        return bit_cast<f32>((bit_cast<u32>(nearest) - (fabs(f64(nearest)) > fabs(x))) | 1u);
    } else {
        u64 size = x < 0 ? 0 - u64(x) : u64(x);
        if (size >> 53 != 0 && (size & 0x7ff) != 0) size = (size & ~0x7ffull) | 0x800;
        return round_to_odd(x < 0 ? -f64(size) : f64(size));
    }
}

// Integers wrap, and floats round to nearest. A float becomes an integer by truncating and saturating, and NaN gives 0.
template <class To, class From> __device__ To cast(From x) {
    if constexpr (SAME<To, From>) return x;
    else if constexpr (SAME<From, f16>) return cast<To>(from_f16_bits(x.bits));
    else if constexpr (SAME<From, bf16>) return cast<To>(bit_cast<f32>(u32(x.bits) << 16));
    else if constexpr (IS_COMPLEX<From> && SAME<To, bool>) return x.re != 0 || x.im != 0;
    else if constexpr (IS_COMPLEX<From> && IS_COMPLEX<To>) return {decltype(To::re)(x.re), decltype(To::re)(x.im)};
    else if constexpr (IS_COMPLEX<From>) return cast<To>(x.re);
    else if constexpr (IS_COMPLEX<To>) return {decltype(To::re)(x), 0};
    else if constexpr (SAME<To, f16>) return {to_f16_bits(round_to_odd(x))};
    else if constexpr (SAME<To, bf16>) return {to_bf16_bits(round_to_odd(x))};
    else if constexpr (IS_FLOAT<From> && IS_INTEGER<To>)
        return x != x ? To(0) : x >= From(LARGEST<To>) ? LARGEST<To> : x <= From(SMALLEST<To>) ? SMALLEST<To> : To(x);
    else return To(x);
}
