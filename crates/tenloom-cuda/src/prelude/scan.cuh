// A running reduction. A thread takes one part of a lane, of UNROLL terms. A first launch leaves each part's total in
// `partials`. Once those have been made running totals, a second launch starts each part from the one before it.
template <class Body> __device__ void scan(const Body& body) {
    using Index = typename Body::Index;
    constexpr int N = Body::UNROLL;
    const Index item = Index(blockIdx.x) * THREADS + int(threadIdx.x), lanes = body.results.count;
    if (item >= body.parts * lanes) return;
    const Index part = body.is_along_terms ? item % body.parts : item / lanes;
    const Index lane = body.is_along_terms ? item / body.parts : item % lanes;
    const Points<Body, N> points(body, body.terms, body.results.find(lane).at[0], part * N, 1, body.terms.count - 1);

    typename Body::Total totals[N];
    #pragma unroll
    for (int n = 0; n < N; n++) totals[n] = body.term(points.values[n]);
    // Sklansky's tree keeps each prefix as accurate as a pairwise sum.
    #pragma unroll
    for (int width = 1; width < N; width *= 2) {
        #pragma unroll
        for (int n = 0; n < N; n++)
            if (n & width) totals[n] = totals[n / width * width - 1].join(totals[n]);
    }

    if (body.is_first_launch) {
        body.partials[item] = totals[N - 1];
        return;
    }
    const auto earlier = part > 0 ? body.partials[item - (body.is_along_terms ? 1 : lanes)] : totals[0];
    #pragma unroll
    for (int n = 0; n < N; n++)
        if (part * N + n < body.terms.count) body.finish(points.at[n], part > 0 ? earlier.join(totals[n]) : totals[n]);
}
