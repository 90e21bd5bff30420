// A contraction as a batch of matrix products whose rows, columns and depth are each a group of axes.
//
// A block makes one tile of the result. It copies slabs of both factors to shared memory through tables of offsets, so
// any strides will do. Its core multiplies one pair of slabs while the next is on its way from memory.

// The depths whose offsets are worked out together. The table holds two such chunks.
constexpr int CHUNK = 64;

// A thread's share of one factor's slab, on its way through registers: one depth, of lines that are STEP apart.
template <class Stored, int SIDE, int DEPTH> struct Loader {
    static constexpr int STEP = THREADS / DEPTH, N = SIDE / STEP;
    int line, k;
    Stored held[N];

    // Neighbouring threads load along the side or along the depth, whichever is nearer in memory.
    __device__ Loader(bool is_along_side) {
        line = is_along_side ? threadIdx.x % STEP : threadIdx.x / DEPTH;
        k = is_along_side ? threadIdx.x / STEP : threadIdx.x % DEPTH;
    }

    // Past its end, a table repeats its last offset, so every load is in range.
    template <class Index, class Read> __device__ void fetch(const Index* lines, const Index* depths, Read read) {
        #pragma unroll
        for (int n = 0; n < N; n++) held[n] = read(lines[line + n * STEP] + depths[k]);
    }

    // From depth `left` on, the slab gets zeros.
    template <class Slab, class Convert> __device__ void stash(Slab& slab, int left, Convert convert) const {
        using Element = decltype(convert(held[0]));
        #pragma unroll
        for (int n = 0; n < N; n++) slab.at(line + n * STEP, k) = k < left ? convert(held[n]) : Element{};
    }
};

// `rows` has the offset of each row of the tile, and `columns` that of each of the thread's own columns.
template <bool ACCUMULATES, class Core, class T, class Index>
__device__ void store_sums(const Core& core, T* result, const Index* rows, const Index (&columns)[Core::WIDTH], int rows_left, int columns_left) {
    #pragma unroll
    for (int i = 0; i < Core::HEIGHT; i++) {
        if (Core::row(i) >= rows_left) continue;
        T* line = result + rows[Core::row(i)];
        #pragma unroll
        for (int j = 0; j < Core::WIDTH; j++)
            if (Core::column(j) < columns_left) line[columns[j]] = ACCUMULATES ? op::add(line[columns[j]], core.sum(i, j)) : core.sum(i, j);
    }
}

template <class Body> __device__ void product(const Body& body) {
    using Index = typename Body::Index;
    using Core = typename Body::Core;
    constexpr int ROWS = Core::ROWS, COLUMNS = Core::COLUMNS, DEPTH = Core::DEPTH;
    __shared__ typename Core::template Slab<ROWS> left_slabs[2];
    __shared__ typename Core::template Slab<COLUMNS> right_slabs[2];
    // Offsets in the first factor and the result; in the second factor and the result; and in both factors.
    __shared__ Index rows[2][ROWS], columns[2][COLUMNS], depths[2][2 * CHUNK];
    // How much of the tile is within the result. Here it takes no registers while the core runs.
    __shared__ int rows_left, columns_left;

    const int thread = threadIdx.x;
    u32 rest = blockIdx.x;
    const auto digit = [&](Index base) { const u32 value = rest % u32(base); rest /= u32(base); return Index(value); };
    const Index first_column = digit(body.column_tiles) * COLUMNS, first_row = digit(body.row_tiles) * ROWS;
    const Index matrix = digit(body.batch.count), part = rest, first_depth = body.start + part * body.share;
    const int length = least(body.share, body.depth.count - first_depth);

    const auto find_depths = [&](int from) {
        if (thread >= CHUNK) return;
        const auto depth = body.depth.find(first_depth + from + thread);
        depths[0][(from + thread) % (2 * CHUNK)] = depth.at[0][0], depths[1][(from + thread) % (2 * CHUNK)] = depth.at[0][1];
    };
    if (thread < ROWS) {
        const auto row = body.rows.find(first_row + thread, body.batch.find(matrix));
        rows[0][thread] = row.at[0][0], rows[1][thread] = row.at[0][2] + part * body.part_stride;
    } else if (thread < ROWS + COLUMNS) {
        const auto column = body.columns.find(first_column + thread - ROWS);
        columns[0][thread - ROWS] = column.at[0][1] + body.batch.find(matrix).at[0][1], columns[1][thread - ROWS] = column.at[0][2];
    }
    if (thread == 0) {
        rows_left = least<Index>(ROWS, body.rows.count - first_row);
        columns_left = least<Index>(COLUMNS, body.columns.count - first_column);
    }
    find_depths(0);
    __syncthreads();

    using Left = decltype(body.read_left(0));
    using Right = decltype(body.read_right(0));
    Loader<Left, ROWS, DEPTH> left(body.is_left_along_side);
    Loader<Right, COLUMNS, DEPTH> right(body.is_right_along_side);
    Core core{};
    // Each turn asks for a slab, and multiplies the one before while that arrives.
    #pragma unroll 1
    for (int next = 0, side = 0; next < length + DEPTH; next += DEPTH, side ^= 1) {
        if (next < length) {
            left.fetch(rows[0], depths[0] + next % (2 * CHUNK), [&](Index at) { return body.read_left(at); });
            right.fetch(columns[0], depths[1] + next % (2 * CHUNK), [&](Index at) { return body.read_right(at); });
        }
        if (next % CHUNK == 0 && next + CHUNK < length) find_depths(next + CHUNK);
        if (next > 0) core.multiply(left_slabs[side ^ 1], right_slabs[side ^ 1]);
        if (next >= length) break;
        left.stash(left_slabs[side], length - next, [&](Left x) { return body.convert_left(x); });
        right.stash(right_slabs[side], length - next, [&](Right x) { return body.convert_right(x); });
        __syncthreads();
    }

    Index offsets[Core::WIDTH];
    #pragma unroll
    for (int j = 0; j < Core::WIDTH; j++) offsets[j] = columns[1][Core::column(j)];
    if (body.start == 0) store_sums<false>(core, body.result, rows[1], offsets, rows_left, columns_left);
    else store_sums<true>(core, body.result, rows[1], offsets, rows_left, columns_left);
}
