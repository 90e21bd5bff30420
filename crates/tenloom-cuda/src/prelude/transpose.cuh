// A copy that changes the fastest axis. A square tile goes through shared memory, so that both sides use whole lines.
// The rows are the axes that are fastest in the source, and the columns those that are fastest in the target.
template <class Body> __device__ void transpose(const Body& body) {
    using Index = typename Body::Index;
    using Element = typename Body::Element;
    constexpr int SIDE = Body::SIDE, STEP = THREADS / SIDE, N = SIDE / STEP;
    // The odd width spreads a column over the banks.
    __shared__ Element tile[SIDE][SIDE + 1];
    __shared__ Index rows[2][SIDE], columns[2][SIDE];

    const int thread = threadIdx.x, x = thread % SIDE, y = thread / SIDE;
    const u32 stack = blockIdx.x / u32(body.row_tiles);
    const Index first_row = Index(blockIdx.x % u32(body.row_tiles)) * SIDE;
    const Index first_column = Index(stack % u32(body.column_tiles)) * SIDE;
    if (y == 0) {
        const auto row = body.rows.find(first_row + x, body.batch.find(stack / u32(body.column_tiles)));
        rows[0][x] = row.at[0][0], rows[1][x] = row.at[0][1];
    } else if (y == 1) {
        const auto column = body.columns.find(first_column + x);
        columns[0][x] = column.at[0][0], columns[1][x] = column.at[0][1];
    }
    __syncthreads();

    // Past its end, a table repeats its last offset, so every load is in range.
    Element elements[N];
    #pragma unroll
    for (int n = 0; n < N; n++) elements[n] = body.source[rows[0][x] + columns[0][y + n * STEP]];
    #pragma unroll
    for (int n = 0; n < N; n++) tile[y + n * STEP][x] = elements[n];
    __syncthreads();

    if (first_column + x >= body.columns.count) return;
    #pragma unroll
    for (int n = 0; n < N; n++) {
        const int row = y + n * STEP;
        const Index at = rows[1][row] + columns[1][x];
        if (first_row + row < body.rows.count) body.target[at] = tile[x][row];
    }
}
