// Runs a body at each index, and reduces its terms. Some lanes of a block share each result. If a result's terms
// are cut into several parts, their totals go to `partials` for another launch to reduce.
template <class Body> __device__ void reduce(const Body& body) {
    using Index = typename Body::Index;
    using Total = typename Body::Total;
    // A thread adds up blocks of this many terms, and then the blocks' totals.
    constexpr int BLOCK = 32, N = Body::UNROLL;

    const int thread = threadIdx.x, lanes = body.lanes, columns = THREADS / lanes;
    const int lane = body.is_along_terms ? thread % lanes : thread / columns;
    const int column = body.is_along_terms ? thread / lanes : thread % columns;
    const Index part = blockIdx.x % u32(body.parts), result = Index(blockIdx.x / u32(body.parts)) * columns + column;
    const bool has_result = result < body.results.count;
    const Index end = has_result ? least(body.terms.count, (part + 1) * body.share) : 0;
    const auto start = body.results.find(result);

    Total total = Total::none();
    for (Index first = part * body.share + lane; first < end;) {
        Total block = Total::none();
        #pragma unroll 1
        for (int turn = 0; turn < BLOCK / N && first < end; turn++, first += N * lanes) {
            const Points<Body, N> points(body, body.terms, start.at[0], first, lanes, end);
            #pragma unroll
            for (int n = 0; n < N; n++) {
                if (first + n * lanes >= end) break;
                body.store(points.at[n], points.values[n]);
                block = block.join(body.term(points.values[n]));
            }
        }
        total = total.join(block);
    }
    total = join_lanes(total, lane, lanes, body.is_along_terms ? 1 : columns);

    if (!has_result || lane != 0) return;
    if (body.parts == 1) body.finish(start.at[0], total);
    else body.partials[body.is_along_terms ? result * body.parts + part : part * body.results.count + result] = total;
}
