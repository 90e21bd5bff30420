// Kernels for the matrices that the libraries do not serve. All are dense and column-major, unless a kernel says otherwise.

// The best of all threads' candidates, for every thread.
__device__ Extreme<f64, Join::maximum> best_of_block(Extreme<f64, Join::maximum> own) {
    __shared__ Extreme<f64, Join::maximum> best;
    own = join_lanes(own, threadIdx.x, THREADS, 1);
    if (threadIdx.x == 0) best = own;
    __syncthreads();
    return best;
}

// As LAPACK measures a pivot.
__device__ f64 pivot_size(f64 x) { return fabs(x); }
__device__ f64 pivot_size(c64 z) { return fabs(z.re) + fabs(z.im); }

template <class T> __device__ void exchange(T& x, T& y) {
    const T old = x;
    x = y, y = old;
}

// A block makes the LU factors of one matrix, if it is `wanted`. With complete pivoting, the matrix must be square.
template <class Body> __device__ void eliminate(const Body& body) {
    using Largest = Extreme<f64, Join::maximum>;
    const i64 matrix = blockIdx.x, thread = threadIdx.x, m = body.rows, n = body.columns, steps = least(m, n);
    if (!body.wanted[matrix]) return;
    const auto a = body.packed + matrix * m * n;
    for (i64 at = thread; at < m * n; at += THREADS) a[at] = body.source[matrix * m * n + at];
    __syncthreads();

    for (i64 k = 0; k < steps; k++) {
        Largest own = Largest::none();
        for (i64 at = k * m + thread; at < (body.is_complete ? n : k + 1) * m; at += THREADS)
            if (at % m >= k) own = own.join({pivot_size(a[at]), at});
        const i64 best = best_of_block(own).position, row = best % m, column = best / m;
        if (thread == 0) body.row_swaps[matrix * steps + k] = row + 1, body.column_swaps[matrix * steps + k] = column + 1;
        for (i64 i = thread; i < m; i += THREADS) exchange(a[i + k * m], a[i + column * m]);
        __syncthreads();
        for (i64 j = thread; j < n; j += THREADS) exchange(a[k + j * m], a[row + j * m]);
        __syncthreads();

        const auto pivot = a[k + k * m];
        if (largest_part(pivot) == 0) continue;
        for (i64 i = k + 1 + thread; i < m; i += THREADS) a[i + k * m] = over(a[i + k * m], pivot);
        __syncthreads();
        for (i64 at = (k + 1) * m + thread; at < m * n; at += THREADS)
            if (at % m > k) a[at] = a[at] - a[at % m + k * m] * a[k + at / m * m];
        __syncthreads();
    }
}

// A thread replaces one column of the right-hand sides by its solution.
template <class Body> __device__ void substitute(const Body& body) {
    const i64 column = i64(blockIdx.x) * THREADS + threadIdx.x, n = body.rows;
    if (column >= body.count) return;
    const auto a = body.triangles + column / body.columns * n * n;
    const auto x = body.solutions + column * n;
    for (i64 step = 0; step < n; step++) {
        const i64 i = body.is_lower ? step : n - 1 - step, first = body.is_lower ? 0 : i + 1;
        auto rest = x[i];
        for (i64 j = first; j < first + step; j++) rest = rest - a[i + j * n] * x[j];
        x[i] = body.is_unit ? rest : over(rest, a[i + i * n]);
    }
}

// A block finds the turn at which pivoting takes each column of a row-major matrix, by Gram-Schmidt, which overwrites it.
// A column that is never taken gets the number of columns.
template <class Body> __device__ void choose_columns(const Body& body) {
    using Largest = Extreme<f64, Join::maximum>;
    const i64 m = body.rows, n = body.columns;
    const auto a = body.remainders + blockIdx.x * m * n;
    const auto turns = body.turns + blockIdx.x * n;
    for (i64 j = threadIdx.x; j < n; j += THREADS) turns[j] = n;

    for (i64 turn = 0; turn < least(m, n); turn++) {
        Largest own = Largest::none();
        for (i64 j = threadIdx.x; j < n; j += THREADS) {
            if (turns[j] != n) continue;
            auto length = Squares<f64>::none();
            for (i64 i = 0; i < m; i++) length = length.join(length.of(a[i * n + j]));
            own = own.join({length.result(), j});
        }
        const Largest best = best_of_block(own);
        if (!is_normal(best.value)) return;
        for (i64 j = threadIdx.x; j < n; j += THREADS) {
            if (j == best.position) turns[j] = turn;
            if (turns[j] != n) continue;
            const auto unit = [&](i64 i) { return a[i * n + best.position] / best.value; };
            decltype(unit(0)) overlap{};
            for (i64 i = 0; i < m; i++) overlap = overlap + op::conj(unit(i)) * a[i * n + j];
            for (i64 i = 0; i < m; i++) a[i * n + j] = a[i * n + j] - unit(i) * overlap;
        }
    }
}
