// Multiplies slabs with ordinary arithmetic. The threads form a square, and each keeps a rectangle of sums in registers.

template <class T> __device__ T multiply_add(T x, T y, T sum) {
    if constexpr (IS_COMPLEX<T>) return {fma(-x.im, y.im, fma(x.re, y.re, sum.re)), fma(x.im, y.re, fma(x.re, y.im, sum.im))};
    else if constexpr (IS_FLOAT<T>) return fma(x, y, sum);
    else return op::add(sum, op::mul(x, y));
}

template <class T, int TILE_ROWS, int TILE_COLUMNS, int SLAB_DEPTH> struct PlainCore {
    static constexpr int ROWS = TILE_ROWS, COLUMNS = TILE_COLUMNS, DEPTH = SLAB_DEPTH;
    static constexpr int SQUARE = 16, HEIGHT = ROWS / SQUARE, WIDTH = COLUMNS / SQUARE;

    // A thread's lines come in runs, each of which it loads as one vector.
    template <int SIDE> struct Slab {
        static constexpr int LONGEST = sizeof(T) > 4 ? 16 / sizeof(T) : 4, RUN = SIDE / SQUARE < LONGEST ? SIDE / SQUARE : LONGEST;
        struct alignas(RUN * sizeof(T)) Run { T at[RUN]; };
        // The spare run spreads a line over the banks.
        Run runs[DEPTH][SIDE / RUN + 1];

        __device__ T& at(int line, int k) { return runs[k][u32(line) / RUN].at[u32(line) % RUN]; }
        static __device__ int line(int place, int n) { return (n / RUN * SQUARE + place) * RUN + n % RUN; }

        __device__ void read(int k, int place, T (&own)[SIDE / SQUARE]) const {
            #pragma unroll
            for (int first = 0; first < SIDE / SQUARE; first += RUN) {
                const Run run = runs[k][first / RUN * SQUARE + place];
                #pragma unroll
                for (int n = 0; n < RUN; n++) own[first + n] = run.at[n];
            }
        }
    };

    T sums[HEIGHT][WIDTH];

    static __device__ int row(int i) { return Slab<ROWS>::line(threadIdx.x / SQUARE, i); }
    static __device__ int column(int j) { return Slab<COLUMNS>::line(threadIdx.x % SQUARE, j); }
    __device__ T sum(int i, int j) const { return sums[i][j]; }

    __device__ void multiply(const Slab<ROWS>& left, const Slab<COLUMNS>& right) {
        #pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            T x[HEIGHT], y[WIDTH];
            left.read(k, threadIdx.x / SQUARE, x), right.read(k, threadIdx.x % SQUARE, y);
            #pragma unroll
            for (int i = 0; i < HEIGHT; i++) {
                #pragma unroll
                for (int j = 0; j < WIDTH; j++) sums[i][j] = multiply_add(x[i], y[j], sums[i][j]);
            }
        }
    }
};
