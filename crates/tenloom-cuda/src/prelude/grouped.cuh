// Copies or multiplies many blocks. Each thread looks up one element of the result in a table, which the host's
// `BlockTable` describes.
template <class Body> __device__ void grouped(const Body& body) {
    const i64 index = i64(blockIdx.x) * THREADS + int(threadIdx.x), item = index / body.elements;
    if (item >= body.batch.count) return;
    i64 within = index - item * body.elements, block = 0;
    for (i64 candidates = body.blocks; candidates > 1; candidates -= candidates / 2) {
        const i64 middle = block + candidates / 2 * body.width;
        if (body.table[middle][0] <= within) block = middle;
    }
    within -= body.table[block][0];
    i64 at[3] = {body.table[block][1], body.table[block][2], body.table[block][3]};
    for (i64 axis = block + 2; axis < block + body.width; axis++) {
        const i64 rest = within / body.table[axis][0], steps = within - rest * body.table[axis][0];
        #pragma unroll
        for (int view = 0; view < 3; view++) at[view] += steps * body.table[axis][view + 1];
        within = rest;
    }

    const auto first = body.batch.find(typename Body::Index(item));
    const auto& sum = body.table[block + 1];
    auto value = body.term(first.at[0], at[0], at[1]);
    for (i64 k = 1; k < sum[0]; k++) value = op::add(value, body.term(first.at[0], at[0] + k * sum[1], at[1] + k * sum[2]));
    body.store(first.at[0], at[2], sum[3] ? op::neg(value) : value);
}
