// Runs a body at each index. Neighbouring threads take neighbouring indices.
template <class Body> __device__ void map(const Body& body) {
    using Index = typename Body::Index;
    constexpr int N = Body::UNROLL;
    const Index first = Index(blockIdx.x) * N * THREADS + int(threadIdx.x), end = body.results.count;
    Index start[Body::VIEWS] = {};
    if (first + (N - 1) * THREADS < end) {
        Points<Body, N>(body, body.results, start, first, THREADS).store(body);
    } else if constexpr (N > 1) {
        #pragma unroll 1
        for (Index index = first; index < end; index += THREADS) Points<Body, 1>(body, body.results, start, index, 0).store(body);
    }
}
