"""The functions of ../src/families.rs. Each takes a library's namespace and the operands."""

from types import ModuleType
from typing import Any

Array = Any

PARAMETERS = {"layer_norm_loss": 3, "cross_entropy": 1, "coulomb_forces": 1, "field_energy": 1, "rosenbrock": 1}


def is_torch(xp: ModuleType) -> bool:
    return xp.__name__ == "torch"


def standardised(xp: ModuleType, x: Array, axes: tuple[int, ...]) -> Array:
    centred = x - x.mean(axes, keepdims=True)
    return centred * (1 / xp.sqrt((centred * centred).mean(axes, keepdims=True) + 1e-5))


def row_logsumexp(xp: ModuleType, x: Array) -> Array:
    if is_torch(xp):
        return xp.logsumexp(x, -1, keepdim=True)
    import jax

    return jax.nn.logsumexp(x, -1, keepdims=True)


def squared_distances(x: Array, y: Array) -> Array:
    return ((x[:, None] - y) ** 2).sum(-1)


def rms_norm(xp: ModuleType, x: Array, gain: Array) -> Array:
    if is_torch(xp):
        return xp.nn.functional.rms_norm(x, gain.shape, gain, 1e-6)
    return x * (1 / xp.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)) * gain


def group_norm(xp: ModuleType, x: Array) -> Array:
    return xp.nn.functional.layer_norm(x, x.shape[2:]) if is_torch(xp) else standardised(xp, x, (2, 3, 4))


def column_norm(xp: ModuleType, x: Array) -> Array:
    return standardised(xp, x, (0,))


def log_softmax(xp: ModuleType, x: Array) -> Array:
    return xp.log_softmax(x, -1) if is_torch(xp) else x - row_logsumexp(xp, x)


def softmax_64(xp: ModuleType, x: Array) -> Array:
    if is_torch(xp):
        return xp.softmax(x, -1)
    import jax

    return jax.nn.softmax(x)


def stencil_3d(xp: ModuleType, x: Array) -> Array:
    first = x[:-2, 1:-1, 1:-1] + x[2:, 1:-1, 1:-1]
    second = x[1:-1, :-2, 1:-1] + x[1:-1, 2:, 1:-1]
    third = x[1:-1, 1:-1, :-2] + x[1:-1, 1:-1, 2:]
    return x[1:-1, 1:-1, 1:-1] * 0.4 + (first + second + third) * 0.1


def periodic(xp: ModuleType, x: Array) -> Array:
    around = xp.roll(x, 1, 0) + xp.roll(x, 1, 1) + xp.roll(x, -1, 0) + xp.roll(x, -1, 1)
    return x + 0.1 * (around - 3 * x - x**3)


def diffusion(xp: ModuleType, x: Array) -> Array:
    flux = xp.exp(x)
    return flux[2:, 1:-1] + flux[:-2, 1:-1] + flux[1:-1, 2:] * flux[1:-1, :-2]


def coulomb(xp: ModuleType, position: Array, charge: Array) -> Array:
    return (charge[:, None] * charge / xp.sqrt(squared_distances(position, position) + 1e-2)).sum()


coulomb_forces = coulomb


def kernel_sum(xp: ModuleType, x: Array, y: Array, weights: Array) -> Array:
    return (xp.exp(-squared_distances(x, y)) * weights).sum(1)


def nearest(xp: ModuleType, x: Array, y: Array) -> Array:
    return xp.amin(squared_distances(x, y), 1)


def swiglu(xp: ModuleType, x: Array, y: Array) -> Array:
    return (xp.nn.functional.silu(x) if is_torch(xp) else x / (1 + xp.exp(-x))) * y


def adam(xp: ModuleType, x: Array, mean: Array, square: Array, gradient: Array) -> Array:
    mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient * gradient
    return x - 1e-3 * mean / (xp.sqrt(square) + 1e-8)


def polynomial(xp: ModuleType, x: Array) -> Array:
    total = x
    for k in range(1, 13):
        total = total * x + 1 / k
    return total


def layer_norm_loss(xp: ModuleType, x: Array, gain: Array, bias: Array, weights: Array) -> Array:
    return (xp.tanh(standardised(xp, x, (1,)) * gain + bias) * weights).sum()


def cross_entropy(xp: ModuleType, scores: Array, labels: Array) -> Array:
    return ((row_logsumexp(xp, scores) - scores) * labels).sum()


def field_energy(xp: ModuleType, x: Array) -> Array:
    return ((x[1:] - x[:-1]) ** 2).sum() + ((x[:, 1:] - x[:, :-1]) ** 2).sum() + ((x**2 - 1) ** 2).sum()


def rosenbrock(xp: ModuleType, x: Array) -> Array:
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def smoothing(xp: ModuleType, x: Array) -> Array:
    import jax

    return jax.lax.scan(lambda mean, x: (0.9 * mean + 0.1 * x,) * 2, x[0], x)[1]


def pendulum(xp: ModuleType, q: Array, p: Array) -> Array:
    import jax

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        p = state[1] - xp.sin(state[0]) * 1e-4
        return (state[0] + p * 1e-4, p), None

    q, p = jax.lax.scan(step, (q, p), length=100_000)[0]
    return q * q + p * p


def kalman(xp: ModuleType, x: Array) -> Array:
    import jax

    def step(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        mean, variance = state
        gain = (variance + 0.01) / (variance + 0.51)
        mean = xp.where(x > 0.6, mean + gain * (x - mean), mean)
        return (mean, gain * 0.5), mean

    return jax.lax.scan(step, (x[0], x[1]), x)[1]


ONLY_JAX = {smoothing, pendulum, kalman}
