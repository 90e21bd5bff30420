// Finding the offsets of an index in several views. `Index` is i32 where every count and offset allows it, and else i64.

// Division by multiplying with a reciprocal that the host has worked out (Granlund and Montgomery, 1994).
__device__ i32 quotient(i32 n, i32 magic, i32 shift) { return (__umulhi(n, magic) + u32(n)) >> shift; }
__device__ i64 quotient(i64 n, i64 magic, i64 shift) { return (__umul64hi(n, magic) + u64(n)) >> shift; }

// Up to AXES axes that one counter runs through, fastest first.
template <class Index, int VIEWS, int AXES> struct Walk {
    struct Axis { Index extent, magic, shift, strides[VIEWS]; };
    Index count, last;
    Axis axes[AXES];

    // Goes so many steps from each of N sets of offsets. The steps must be below `count`, and are used up.
    template <int N> __device__ void advance(Index (&steps)[N], Index (&at)[N][VIEWS]) const {
        #pragma unroll 1
        for (int number = 0; number < last; number++) {
            const Axis& axis = axes[number];
            #pragma unroll
            for (int n = 0; n < N; n++) {
                const Index rest = quotient(steps[n], axis.magic, axis.shift);
                move(at[n], axis, steps[n] - rest * axis.extent);
                steps[n] = rest;
            }
        }
        #pragma unroll
        for (int n = 0; n < N; n++) move(at[n], axes[last], steps[n]);
    }

    struct Offsets { Index at[1][VIEWS]; };

    // The offsets of one index, or of the last if there are fewer.
    __device__ Offsets find(Index index, Offsets from = {}) const {
        Index steps[1] = {least(index, count - 1)};
        advance(steps, from.at);
        return from;
    }

    static __device__ void move(Index (&at)[VIEWS], const Axis& axis, Index steps) {
        #pragma unroll
        for (int view = 0; view < VIEWS; view++) at[view] += steps * axis.strides[view];
    }
};

// The values of a loop's body at N indices. All loads come first, so that they are in flight together.
template <class Body, int N> struct Points {
    using Index = typename Body::Index;
    Index at[N][Body::VIEWS];
    typename Body::Values values[N];

    // The indices start at `first` and are `spacing` apart, but go no further than `last`.
    template <class Walk>
    __device__ Points(const Body& body, const Walk& walk, const Index (&from)[Body::VIEWS], Index first, Index spacing,
                      Index last = LARGEST<Index>) {
        Index steps[N];
        #pragma unroll
        for (int n = 0; n < N; n++) {
            steps[n] = least(first + n * spacing, last);
            #pragma unroll
            for (int view = 0; view < Body::VIEWS; view++) at[n][view] = from[view];
        }
        walk.advance(steps, at);
        #pragma unroll
        for (int n = 0; n < N; n++) body.load(at[n], values[n]);
        #pragma unroll
        for (int n = 0; n < N; n++) body.compute(at[n], values[n]);
    }

    __device__ void store(const Body& body) const {
        #pragma unroll
        for (int n = 0; n < N; n++) body.store(at[n], values[n]);
    }
};
