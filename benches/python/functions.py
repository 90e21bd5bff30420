"""The functions of ../src/functions.rs and ../src/losses.rs. Each takes a library's namespace and the operands."""

import math


def gelu(xp, x, bias):
    x = x + bias
    if xp.__name__ == "torch":
        return xp.nn.functional.gelu(x, approximate="tanh")
    return 0.5 * x * (1 + xp.tanh((x + 0.044715 * x**3) * math.sqrt(2 / math.pi)))


def softmax(xp, x):
    if xp.__name__ == "torch":
        return xp.softmax(x, -1)
    weights = xp.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def layer_norm(xp, x, gain, bias):
    if xp.__name__ == "torch":
        return xp.nn.functional.layer_norm(x, gain.shape, gain, bias)
    centred = x - x.mean(-1, keepdims=True)
    variance = (centred * centred).mean(-1, keepdims=True)
    return centred * (1 / xp.sqrt(variance + 1e-5)) * gain + bias


def logsumexp(xp, x):
    if xp.__name__ == "torch":
        return xp.logsumexp(x, 0)
    peak = x.max(0)
    return xp.log(xp.exp(x - peak).sum(0)) + peak


def gravity(xp, position, mass):
    apart = position[None] - position[:, None]
    squares = (apart * apart).sum(-1) + 1e-3
    pull = mass / (squares * xp.sqrt(squares))
    return (apart * pull[..., None]).sum(1)


def stencil(xp, x):
    return x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1]


def phase(xp, z, w):
    return z * xp.exp(1j * w.real) + w.conj()


def attention(xp, q, k, v):
    if xp.__name__ == "torch":
        # The fused kernel needs an axis for the heads.
        return xp.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]
    return softmax(xp, q @ k.swapaxes(1, 2) / 8) @ v


def erf(xp, x):
    if xp.__name__ == "torch":
        return x * (xp.erf(x * 0.7) + 1)
    import jax

    return x * (jax.lax.erf(x * 0.7) + 1)


def power(xp, x, y):
    return x**y + xp.log(x) * xp.cos(y)


def masked(xp, x, limit):
    return converted(xp.where(x > limit, converted(x * 9, xp.int32) + 1, 0), xp.float32)


def transposed(xp, x):
    return (x + x.T) * 0.5


def padded(xp, x):
    return stencil(xp, xp.nn.functional.pad(x, [1] * 4) if xp.__name__ == "torch" else xp.pad(x, 1))


def unit_vectors(xp, x):
    return x / xp.sqrt((x * x).sum(-1, keepdims=True))


short_softmax = softmax


def batch_norm(xp, x):
    if xp.__name__ == "torch":
        bias = xp.full([x.shape[1]], 4.0)
        return xp.nn.functional.batch_norm(x, None, None, xp.ones_like(bias), bias, training=True, eps=1e-30)
    centred = x - x.mean((0, 2, 3), keepdims=True)
    return centred / xp.sqrt((centred * centred).mean((0, 2, 3), keepdims=True)) + 4


def modulus(xp, z, w):
    return abs(z / w)


def layer(xp, x, weights, bias):
    return gelu(xp, x @ weights, bias)


def cumsum(xp, x):
    return x.cumsum(1).cumsum(0)


def sort(xp, x):
    return xp.sort(x, 1).values if xp.__name__ == "torch" else xp.sort(x, 1)


def gather(xp, table, x):
    at = positions(xp, x, len(table))
    return table.index_select(0, at) if xp.__name__ == "torch" else table[at]


def scatter(xp, totals, x):
    at = positions(xp, x, len(totals))
    return totals.index_add(0, at, x) if xp.__name__ == "torch" else totals.at[at].add(x)


def oscillator(xp, q, p):
    def step(_, state):
        p = state[1] - xp.sin(state[0]) * 1e-3
        return state[0] + p * 1e-3, p

    if xp.__name__ == "torch":
        for turn in range(10_000):
            q, p = step(turn, (q, p))
    else:
        import jax

        q, p = jax.lax.fori_loop(0, 10_000, step, (q, p))
    return q * q + p * p


def small_call(xp, x, y):
    return x * y + xp.sin(x)


PARAMETERS = {"mlp": 6, "mixture": 3, "lennard_jones": 1, "network": 200}


def mlp(xp, w0, b0, w1, b1, w2, b2, inputs, labels):
    from jax.nn import log_softmax

    scores = xp.tanh(xp.tanh(inputs @ w0 + b0) @ w1 + b1) @ w2 + b2
    return -(log_softmax(scores) * labels).sum(1).mean()


def mixture(xp, weights, means, factors, points):
    from jax.nn import logsumexp

    whitened = xp.einsum("kij,nkj->nki", xp.tril(factors), points[:, None] - means)
    terms = weights + xp.log(xp.einsum("kii->ki", factors)).sum(1) - 0.5 * (whitened * whitened).sum(2)
    return logsumexp(terms, 1).mean() - logsumexp(weights)


def lennard_jones(xp, position):
    apart, numbers = position[None] - position[:, None], xp.arange(len(position))
    is_pair = numbers[:, None] < numbers
    attraction = xp.where(is_pair, (apart * apart).sum(-1), 1) ** -3
    return xp.where(is_pair, 4 * (attraction * attraction - attraction), 0).sum()


def network(xp, *tensors):
    labelled = []
    for number, tensor in enumerate(tensors):
        site, state = 3 * (number // 2), 1 + number % 2
        labelled += [tensor, [site, site + state, site + 3 + state]]
    return xp.einsum(*labelled, [], optimize=[(last - 1, last) for last in range(len(tensors) - 1, 0, -1)])


def positions(xp, x, count):
    return converted((x - 0.5) * (count - 1), xp.int64)


def converted(x, dtype):
    return x.astype(dtype) if hasattr(x, "astype") else x.to(dtype)
