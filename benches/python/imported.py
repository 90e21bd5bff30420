"""Functions of JAX's library, which tenloom runs from their StableHLO. They have JAX's default of 32 bits."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.ode import odeint as integrate
from jax.scipy.ndimage import map_coordinates as interpolate


def positions(x: Array, count: int) -> Array:
    """Positions below `count`, from values between ½ and 1½."""
    return ((x - 0.5) * (count - 1)).astype(jnp.int32)


def key(x: Array) -> Array:
    return jax.random.key(positions(x[0], 1000))


def top_k(x: Array) -> Array:
    values, indices = jax.lax.top_k(x, 10)
    return values + indices


def exact_gelu(x: Array) -> Array:
    return jax.nn.gelu((x - 1) * 6, approximate=False)


def random_normal(x: Array) -> Array:
    return jax.random.normal(key(x), (1 << 20,))


def random_uniform(x: Array) -> Array:
    return jax.random.uniform(key(x), (1 << 20,))


def scalar_scan(x: Array) -> Array:
    return jax.lax.scan(lambda mean, x: (0.9 * mean + 0.1 * x,) * 2, x[0], x)[1]


def searchsorted(steps: Array, x: Array) -> Array:
    return jnp.searchsorted(jnp.arange(len(steps)) + steps * 0.5, (x - 0.5) * len(steps)).astype(x.dtype)


def odeint(start: Array) -> Array:
    def slope(y: Array, _: Array) -> Array:
        return jnp.stack([y[1], -jnp.sin(y[0]) - 0.1 * y[1]])

    return integrate(slope, start, jnp.linspace(0, 10, 200), rtol=1e-6, atol=1e-6)


def map_coordinates(image: Array, x: Array) -> Array:
    return interpolate(image, list((x - 0.5) * (len(image) - 1)), order=1)


def segment_sum(x: Array, segments: Array) -> Array:
    return jax.ops.segment_sum(x, positions(segments, 1000), 1000)


def gather_gradient(table: Array, x: Array) -> Array:
    return jax.grad(lambda table: (table[positions(x, len(table))] ** 2).sum())(table)


def interp(x: Array, values: Array) -> Array:
    return jnp.interp(x, jnp.linspace(0.5, 1.5, len(values)), values)


def histogram(x: Array) -> Array:
    return jnp.bincount(positions(x, 256), length=256).astype(x.dtype)
