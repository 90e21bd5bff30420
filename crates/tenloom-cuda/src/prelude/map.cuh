// Runs a body at each index. Neighbouring threads take neighbouring indices.
template <class Body> __device__ void map(const Body& body) {
    using Index = typename Body::Index;
    const Index first = Index(blockIdx.x) * Body::UNROLL * THREADS + int(threadIdx.x), end = body.results.count;
    if (first >= end) return;
    Index start[Body::VIEWS] = {};
    const Points<Body, Body::UNROLL> points(body, body.results, start, first, THREADS, end);
    #pragma unroll
    for (int n = 0; n < Body::UNROLL; n++)
        if (first + n * THREADS < end) body.store(points.at[n], points.values[n]);
}
