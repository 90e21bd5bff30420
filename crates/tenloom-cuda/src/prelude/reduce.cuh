// Runs a body at N indices, and gives the total of their terms. With no branch between them, their loads overlap.
template <int N, class Body, class Index>
__device__ auto total_of(const Body& body, const Index (&start)[Body::VIEWS], Index first, Index spacing) {
    const Points<Body, N> points(body, body.terms, start, first, spacing);
    points.store(body);
    auto total = body.term(points.values[0]);
    #pragma unroll
    for (int n = 1; n < N; n++) total = total.join(body.term(points.values[n]));
    return total;
}

// Runs a body at each index, and reduces its terms. Some lanes of a block share each result. If a result's terms
// are cut into several parts, their totals go to `partials` for another launch to reduce.
template <class Body> __device__ void reduce(const Body& body) {
    using Index = typename Body::Index;
    using Total = typename Body::Total;
    // A thread adds up blocks of this many terms, and then the blocks' totals.
    constexpr int BLOCK = 32, N = Body::UNROLL;

    // Both counts are powers of two. The bits of a thread's number are those of its lane and its column.
    const int lanes = body.lanes, columns = body.columns, spacing = body.is_along_terms ? 1 : columns;
    const int low = threadIdx.x & ((1 << body.low_bits) - 1), high = threadIdx.x >> body.low_bits;
    const int lane = body.is_along_terms ? low : high, column = body.is_along_terms ? high : low;
    const u32 group = body.parts == 1 ? blockIdx.x : blockIdx.x / u32(body.parts);
    const Index part = blockIdx.x - group * u32(body.parts), result = Index(group) * columns + column;
    const bool has_result = result < body.results.count;
    const Index end = has_result ? least(body.terms.count, (part + 1) * body.share) : 0;
    const auto start = body.results.find(result);

    Total total = Total::none();
    Index first = part * body.share + lane;
    while (first + (N - 1) * lanes < end) {
        Total block = Total::none();
        #pragma unroll 1
        for (int turn = 0; turn < BLOCK / N && first + (N - 1) * lanes < end; turn++, first += N * lanes)
            block = block.join(total_of<N>(body, start.at[0], first, Index(lanes)));
        total = total.join(block);
    }
    if constexpr (N > 1) {
        #pragma unroll 1
        for (; first < end; first += lanes) total = total.join(total_of<1>(body, start.at[0], first, Index(0)));
    }
    total = join_lanes(total, lane, lanes, spacing);

    if (!has_result || lane != 0) return;
    if (body.parts == 1) body.finish(start.at[0], total);
    else body.partials[body.is_along_terms ? result * body.parts + part : part * body.results.count + result] = total;
}
