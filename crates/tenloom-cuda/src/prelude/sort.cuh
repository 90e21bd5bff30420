// A stable merge sort of each row of keys, which carry a payload. Each key finds its own place, by a search in the run
// beside its own. NaN is the largest key.

template <class Key> __device__ bool precedes(Key x, Key y, bool descends) {
    const Key low = descends ? y : x, high = descends ? x : y;
    return op::less(low, high) || (is_nan(high) && !is_nan(low));
}

// Where the key at `place` goes when pairs of sorted runs of this width are joined.
template <class Key, class Index>
__device__ Index merged_place(const Key* row, Index length, Index place, Index width, bool descends) {
    const Key key = row[place];
    const bool is_first = (place & width) == 0;
    const Index start = least((place & -width) ^ width, length);
    Index low = start, high = least(start + width, length);
    while (low < high) {
        const Index middle = (low + high) / 2;
        // Of equal keys, those of the first run go first.
        if (is_first ? precedes(row[middle], key, descends) : !precedes(key, row[middle], descends)) low = middle + 1;
        else high = middle;
    }
    return (place & ~width) + low - start;
}

// Sorts runs of `width` keys in place, by way of shared memory. A block takes TILE keys, of several runs if they are short.
template <class Body> __device__ void sort_runs(const Body& body) {
    constexpr int N = Body::TILE / THREADS;
    __shared__ typename Body::Key tile[Body::TILE];
    const int width = body.width;
    const i64 runs_per_row = (body.length + width - 1) / width;

    typename Body::Key keys[N];
    i64 payloads[N], starts[N];
    int places[N], lengths[N];
    const auto own_run = [&](int n) { return tile + ((n * THREADS + threadIdx.x) & -width); };
    #pragma unroll
    for (int n = 0; n < N; n++) {
        const i64 slot = i64(blockIdx.x) * Body::TILE + n * THREADS + threadIdx.x, run = slot / width;
        const i64 column = run % runs_per_row * width;
        starts[n] = run / runs_per_row * body.length + column, places[n] = slot % width;
        lengths[n] = starts[n] < body.count ? least<i64>(width, body.length - column) : 0;
        if (places[n] < lengths[n]) keys[n] = body.keys[starts[n] + places[n]], payloads[n] = body.payloads[starts[n] + places[n]];
    }
    for (int sorted = 1; sorted < width; sorted *= 2) {
        #pragma unroll
        for (int n = 0; n < N; n++)
            if (places[n] < lengths[n]) own_run(n)[places[n]] = keys[n];
        __syncthreads();
        #pragma unroll
        for (int n = 0; n < N; n++)
            if (places[n] < lengths[n]) places[n] = merged_place(own_run(n), lengths[n], places[n], sorted, body.descends);
        __syncthreads();
    }
    #pragma unroll
    for (int n = 0; n < N; n++)
        if (places[n] < lengths[n]) body.keys[starts[n] + places[n]] = keys[n], body.payloads[starts[n] + places[n]] = payloads[n];
}

// Joins pairs of sorted runs of `width` keys.
template <class Body> __device__ void merge_runs(const Body& body) {
    const i64 at = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (at >= body.count) return;
    const i64 row = at - at % body.length;
    const i64 place = row + merged_place(body.keys + row, body.length, at - row, body.width, body.descends);
    body.merged_keys[place] = body.keys[at], body.merged_payloads[place] = body.payloads[at];
}
