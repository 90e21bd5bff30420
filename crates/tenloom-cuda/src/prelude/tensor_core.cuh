// Multiplies slabs on tensor cores, from sm_80 on.
//
// A warp multiplies 16 rows by 8 columns at a time, over a depth of 8 packs. A pack is two 16-bit floats, or one wider
// number. With g = lane / 4 and t = lane % 4, the PTX manual gives each lane these:
//   of the rows' packs     (g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4)
//   of the columns' packs  (t, g), (t + 4, g)
//   of the sums            (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)

#ifdef __CUDACC__
#define MMA_32(NAME, SHAPE_AND_TYPES)                                                                      \
    __device__ void NAME(f32 (&c)[4], const u32 (&a)[4], const u32 (&b)[2]) {                              \
        asm volatile("mma.sync.aligned." SHAPE_AND_TYPES " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                               \
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));                           \
    }
MMA_32(mma_m16n8k16_f16, "m16n8k16.row.col.f32.f16.f16.f32")
MMA_32(mma_m16n8k16_bf16, "m16n8k16.row.col.f32.bf16.bf16.f32")
MMA_32(mma_m16n8k8_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32")

__device__ u32 to_tf32_bits(f32 x) {
    u32 bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
    return bits;
}

__device__ void mma_m8n8k4_f64(f64& c0, f64& c1, f64 a, f64 b) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};" : "+d"(c0), "+d"(c1) : "d"(a), "d"(b));
}

#if __CUDA_ARCH__ >= 900
__device__ void mma_m16n8k8_f64(f64 (&c)[4], const f64 (&a)[4], const f64 (&b)[2]) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
        : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
}
#endif
#endif

template <class T> struct alignas(sizeof(T) < 4 ? 4 : sizeof(T)) Pack {
    static constexpr int COUNT = IS_HALF<T> ? 2 : 1;
    T at[COUNT];
};

// The sums that a lane holds for one 16 by 8 fragment.
template <class T> struct Fragment {
    f32 sums[4];
    __device__ f32 sum(int n) const { return sums[n]; }
    static __device__ u32 bits(Pack<T> pack) {
        if constexpr (IS_HALF<T>) return bit_cast<u32>(pack);
        else return to_tf32_bits(pack.at[0]);
    }
    __device__ void add_product(const Pack<T> (&a)[4], const Pack<T> (&b)[2]) {
        const u32 x[4] = {bits(a[0]), bits(a[1]), bits(a[2]), bits(a[3])}, y[2] = {bits(b[0]), bits(b[1])};
        if constexpr (SAME<T, f16>) mma_m16n8k16_f16(sums, x, y);
        else if constexpr (SAME<T, bf16>) mma_m16n8k16_bf16(sums, x, y);
        else mma_m16n8k8_tf32(sums, x, y);
    }
};

template <> struct Fragment<f64> {
    f64 sums[4];
    __device__ f64 sum(int n) const { return sums[n]; }
    __device__ void add_product(const Pack<f64> (&a)[4], const Pack<f64> (&b)[2]) {
#if __CUDA_ARCH__ >= 900
        mma_m16n8k8_f64(sums, {a[0].at[0], a[1].at[0], a[2].at[0], a[3].at[0]}, {b[0].at[0], b[1].at[0]});
#else
        #pragma unroll
        for (int n = 0; n < 4; n++) mma_m8n8k4_f64(sums[n % 2 * 2], sums[n % 2 * 2 + 1], a[n].at[0], b[n / 2].at[0]);
#endif
    }
};

template <> struct Fragment<c64> {
    Fragment<f64> re, im;
    __device__ c64 sum(int n) const { return {re.sum(n), im.sum(n)}; }
    __device__ void add_product(const Pack<c64> (&a)[4], const Pack<c64> (&b)[2]) {
        Pack<f64> a_re[4], a_im[4], b_re[2], b_im[2], minus_b_im[2];
        #pragma unroll
        for (int n = 0; n < 4; n++) a_re[n] = {a[n].at[0].re}, a_im[n] = {a[n].at[0].im};
        #pragma unroll
        for (int n = 0; n < 2; n++) b_re[n] = {b[n].at[0].re}, b_im[n] = {b[n].at[0].im}, minus_b_im[n] = {-b[n].at[0].im};
        re.add_product(a_re, b_re), im.add_product(a_re, b_im);
        re.add_product(a_im, minus_b_im), im.add_product(a_im, b_re);
    }
};

template <class T, int TILE_ROWS, int TILE_COLUMNS, int SLAB_DEPTH> struct TensorCore {
    static constexpr int ROWS = TILE_ROWS, COLUMNS = TILE_COLUMNS, DEPTH = SLAB_DEPTH, PACKS = DEPTH / Pack<T>::COUNT;
    // The warps form a rectangle, which is ACROSS wide.
    static constexpr int ACROSS = ROWS > COLUMNS ? 2 : 4, WARP_ROWS = ROWS * ACROSS / (THREADS / WARP), WARP_COLUMNS = COLUMNS / ACROSS;
    static constexpr int HEIGHT = WARP_ROWS / 8, WIDTH = WARP_COLUMNS / 4;

    template <int SIDE> struct Slab {
        // The spare 32 bytes put the packs that a warp reads at once in different banks.
        Pack<T> packs[PACKS][SIDE + 32 / sizeof(Pack<T>)];
        __device__ T& at(int line, int k) { return packs[k / Pack<T>::COUNT][line].at[k % Pack<T>::COUNT]; }
    };

    Fragment<T> fragments[HEIGHT / 2][WIDTH / 2];

    static __device__ int g() { return threadIdx.x % WARP / 4; }
    static __device__ int t() { return threadIdx.x % 4; }
    static __device__ int first_column() { return threadIdx.x / WARP % ACROSS * WARP_COLUMNS; }
    static __device__ int row(int i) { return threadIdx.x / WARP / ACROSS * WARP_ROWS + 8 * i + g(); }
    static __device__ int column(int j) { return first_column() + j / 2 * 8 + 2 * t() + j % 2; }
    __device__ auto sum(int i, int j) const { return fragments[i / 2][j / 2].sum(i % 2 * 2 + j % 2); }

    __device__ void multiply(const Slab<ROWS>& left, const Slab<COLUMNS>& right) {
        #pragma unroll
        for (int first = 0; first < PACKS; first += 8) {
            const int k = first + t();
            Pack<T> b[WIDTH / 2][2];
            #pragma unroll
            for (int j = 0; j < WIDTH / 2; j++) {
                const int column = first_column() + 8 * j + g();
                b[j][0] = right.packs[k][column], b[j][1] = right.packs[k + 4][column];
            }
            #pragma unroll
            for (int i = 0; i < HEIGHT / 2; i++) {
                const int upper = row(2 * i), lower = upper + 8;
                const Pack<T> a[4] = {left.packs[k][upper], left.packs[k][lower], left.packs[k + 4][upper], left.packs[k + 4][lower]};
                #pragma unroll
                for (int j = 0; j < WIDTH / 2; j++) fragments[i][j].add_product(a, b[j]);
            }
        }
    }
};
