// What CUDA gives a kernel, for g++. Each thread is a fibre, which yields to the emulator at barriers and warp operations.

#define __device__ inline
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
// A kernel runs one block at a time, and the emulator fills all static storage with ones before each.
#define __shared__ static
#define memcpy __builtin_memcpy

#define UNARY(name) \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name, Second) \
    inline float name(float x, Second(float) y) { return __builtin_##name##f(x, y); } \
    inline double name(double x, Second(double) y) { return __builtin_##name(x, y); }
#define ALIKE(type) type
#define WHOLE(type) int
UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(sinh) UNARY(cosh) UNARY(tanh)
UNARY(sqrt) UNARY(cbrt) UNARY(erf) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(round) UNARY(fabs)
BINARY(pow, ALIKE) BINARY(atan2, ALIKE) BINARY(hypot, ALIKE) BINARY(fmod, ALIKE) BINARY(fmax, ALIKE) BINARY(fmin, ALIKE)
BINARY(copysign, ALIKE) BINARY(scalbn, WHOLE)
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline int ilogb(double x) { return __builtin_ilogb(x); }
inline bool signbit(double x) { return __builtin_signbit(x); }
inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) { return (unsigned __int128)x * y >> 64; }
inline float from_f16_bits(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short to_f16_bits(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }

namespace shim {

struct Number { unsigned x; };

// As `Thread` in fibres.rs.
struct Thread {
    Number thread, block;
    unsigned exchanges;
    const void* fibre;
    void (*yield)(const void* fibre, bool is_barrier);
};

// Its first value keeps it out of the storage that is filled.
static Thread* current = (Thread*)1;

inline void yield(bool is_barrier) {
    Thread* own = current;
    own->yield(own->fibre, is_barrier);
    current = own;
}

// Shows a value to the thread's warp, and gives those of all its lanes. Turns alternate between two tables.
template <class T> const T* exchange(const T& value) {
    static T tables[2][256];
    T* table = tables[current->exchanges++ % 2];
    table[current->thread.x] = value;
    yield(false);
    return table + current->thread.x / 32 * 32;
}

// Each lane holds PACKS packs of the rows and half as many of the columns, and COUNT numbers in each pack. Their places
// are those of the PTX manual's section "Matrix Fragments for mma".
template <int PACKS, int COUNT, class Sum, class Pack, class Unpack>
void mma(Sum* c, int sums, const Pack* a, const Pack* b, Unpack unpack) {
    constexpr int HALVES = (PACKS + 1) / 2;
    struct Lane { Sum a[PACKS][COUNT], b[HALVES][COUNT]; } own;
    for (int n = 0; n < COUNT; n++) {
        for (int pack = 0; pack < PACKS; pack++) own.a[pack][n] = unpack(a[pack], n);
        for (int pack = 0; pack < HALVES; pack++) own.b[pack][n] = unpack(b[pack], n);
    }
    const Lane* lanes = exchange(own);
    const int lane = current->thread.x % 32;
    for (int sum = 0; sum < sums; sum++) {
        const int row = lane / 4, column = lane % 4 * 2 + sum % 2;
        for (int k = 0; k < 4 * HALVES; k++)
            for (int n = 0; n < COUNT; n++)
                c[sum] = fma(lanes[4 * row + k % 4].a[k / 4 * 2 + sum / 2][n], lanes[4 * column + k % 4].b[k / 4][n], c[sum]);
    }
}

}  // namespace shim

#define threadIdx (shim::current->thread)
#define blockIdx (shim::current->block)

inline void __syncthreads() { shim::yield(true); }
inline unsigned __shfl_xor_sync(unsigned, unsigned value, int mask) { return shim::exchange(value)[threadIdx.x % 32 ^ mask]; }

inline unsigned to_tf32_bits(float x) { return (__builtin_bit_cast(unsigned, x) + (x == x ? 0x1000 : 0)) & ~0x1fffu; }

// These are templates, so that only the kernels which use them pay for compiling them.
template <class Sums> void mma_m16n8k16_f16(Sums& c, const unsigned (&a)[4], const unsigned (&b)[2]) {
    shim::mma<4, 2>(c, 4, a, b, [](unsigned pack, int n) { return from_f16_bits(pack >> 16 * n); });
}

template <class Sums> void mma_m16n8k16_bf16(Sums& c, const unsigned (&a)[4], const unsigned (&b)[2]) {
    shim::mma<4, 2>(c, 4, a, b, [](unsigned pack, int n) { return __builtin_bit_cast(float, pack >> 16 * n << 16); });
}

template <class Sums> void mma_m16n8k8_tf32(Sums& c, const unsigned (&a)[4], const unsigned (&b)[2]) {
    shim::mma<4, 1>(c, 4, a, b, [](unsigned pack, int) { return __builtin_bit_cast(float, pack); });
}

template <class Sums> void mma_m16n8k8_f64(Sums& c, const double (&a)[4], const double (&b)[2]) {
    shim::mma<4, 1>(c, 4, a, b, [](double pack, int) { return pack; });
}

template <class Sum> void mma_m8n8k4_f64(Sum& c0, Sum& c1, double a, double b) {
    double c[2] = {c0, c1};
    shim::mma<1, 1>(c, 2, &a, &b, [](double pack, int) { return pack; });
    c0 = c[0], c1 = c[1];
}

// The emulator puts this after the module, with the name of its kernel.
#define ENTRY_POINTS(kernel) \
    extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[]; \
    extern "C" __attribute__((visibility("default"))) void start_block() { __builtin_memset(__bss_start, 0xff, _end - __bss_start); } \
    extern "C" __attribute__((visibility("default"))) unsigned long parameter_bytes() { return sizeof(Body); } \
    extern "C" __attribute__((visibility("default"))) void run_thread(shim::Thread* thread, const void* parameter) { \
        Body body; \
        memcpy(&body, parameter, sizeof body); \
        shim::current = thread; \
        kernel(body); \
    }
