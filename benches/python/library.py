"""Everyday functions of JAX's library, under their names there. ../src/imported.rs has their operands' shapes.

Operands come with values between ½ and 1½. No result depends on a choice that LAPACK leaves open, such as an
eigenvector's sign.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import jax.scipy.linalg as sl
from imported import key, positions
from jax import Array, lax, nn, random
from jax.numpy import linalg as la
from jax.scipy import fft, signal, special, stats
from jax.scipy.sparse.linalg import cg


def centred(x: Array) -> Array:
    """Values between -2 and 2."""
    return (x - 1) * 4


def regular(x: Array) -> Array:
    """Matrices whose condition number is below 10."""
    return (x - 1) / x.shape[-1] ** 0.5 + jnp.eye(x.shape[-1])


def definite(x: Array) -> Array:
    return (regular(x) + regular(x).mT) / 2


def floats(*results: Array) -> tuple[Array, ...]:
    """The harness joins results, and takes its tolerance from their common dtype."""
    return tuple(x.astype(jnp.float32) for x in results)


def eigh(x: Array) -> tuple[Array, ...]:
    values, vectors = la.eigh(definite(x))
    return values, (vectors * jnp.log(values)) @ vectors.T


def svd(x: Array) -> tuple[Array, ...]:
    u, s, vh = la.svd(centred(x), full_matrices=False)
    return s, u @ vh


def hessenberg(x: Array) -> Array:
    """A small element below the result's diagonal would magnify rounding errors, and the ones prevent that."""
    return sl.hessenberg(regular(x) + jnp.eye(len(x), k=-1))


def tridiagonal(x: Array) -> tuple[Array, ...]:
    return tuple(lax.linalg.tridiagonal(definite(x))[1:3])


def convolution(images: Array, filters: Array) -> Array:
    return lax.conv_general_dilated(images, centred(filters), (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))


def max_pool(images: Array) -> Array:
    return lax.reduce_window(images, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -(nn.log_softmax(centred(logits)) * nn.one_hot(positions(labels, logits.shape[1]), logits.shape[1])).sum()


def recurrence(decays: Array, x: Array) -> Array:
    return lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (decays - 0.5, x))[1]


def recurrent_layer(inputs: Array, weights: Array) -> Array:
    return lax.scan(lambda h, x: (jnp.tanh(h @ (weights - 1) / 8 + x - 1),) * 2, inputs[0], inputs)[1]


FUNCTIONS: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    "jnp.argsort": lambda x: jnp.argsort(x).astype(x.dtype),
    "jnp.median": lambda x: jnp.median(x, axis=1),
    "jnp.unique": lambda x: floats(*jnp.unique(positions(x, 1000), return_counts=True, size=1000)),
    "jnp.nonzero": lambda x: floats(*jnp.nonzero(x > 1.4, size=20_000)),
    "jnp.argmax": lambda x: floats(x.argmax(0), x.argmax(1)),
    "jnp.nanstd": lambda x: jnp.nanstd(jnp.where(x > 1.4, jnp.nan, x), axis=0),
    "jnp.corrcoef": jnp.corrcoef,
    "jnp.gradient": lambda x: tuple(jnp.gradient(x)),
    "jnp.pad": lambda x: jnp.pad(x, 16, "reflect"),
    "jnp.roll": lambda x: jnp.roll(x, (5, -7), (0, 1)),
    "jnp.kron": jnp.kron,
    "jnp.cross": jnp.cross,
    "jnp.polyval": lambda coefficients, x: jnp.polyval(coefficients, x - 0.5),
    "jnp.take_along_axis": lambda x, places: jnp.take_along_axis(x, positions(places, x.shape[1]), 1),
    "jnp.convolve": lambda x, taps: jnp.convolve(x, taps, "same"),
    "fft.fft": lambda x, y: jnp.fft.fft(lax.complex(centred(x), centred(y))),
    "fft.rfft2": lambda x: jnp.fft.rfft2(centred(x)),
    "fft.dct": lambda x: fft.dct(centred(x), norm="ortho"),
    "signal.fftconvolve": lambda x, kernel: signal.fftconvolve(x, kernel, "same"),
    "signal.convolve2d": lambda x, kernel: signal.convolve2d(x, kernel, "same"),
    "signal.welch": lambda x: signal.welch(x)[1],
    "image.resize": lambda x: jax.image.resize(x, (224, 224, 3), "bilinear"),
    "linalg.qr": lambda x: tuple(la.qr(centred(x))),
    "linalg.qr-batch": lambda x: tuple(la.qr(regular(x))),
    "linalg.lstsq": lambda x, b: la.lstsq(centred(x), centred(b))[0],
    "linalg.solve": lambda x, b: la.solve(regular(x), b),
    "linalg.inv-batch": lambda x: la.inv(regular(x)),
    "linalg.slogdet": lambda x: tuple(la.slogdet(2 * regular(x))),
    "linalg.cho_solve": lambda x, b: sl.cho_solve(sl.cho_factor(definite(x)), b),
    "linalg.eigh": eigh,
    "linalg.eigvals": lambda x: jnp.sort(abs(la.eigvals(regular(x)))),
    "linalg.svd": svd,
    "linalg.expm": lambda x: sl.expm(regular(x)),
    "linalg.hessenberg": hessenberg,
    "linalg.tridiagonal": tridiagonal,
    "linalg.cg": lambda x, b: cg(definite(x), b, tol=0, maxiter=10)[0],
    "special.gammaln": lambda x: special.gammaln(9 * x),
    "special.ndtri": lambda x: special.ndtri(x * 0.9 - 0.4),
    "special.logsumexp": lambda x: special.logsumexp(centred(x), 1),
    "stats.norm.logcdf": lambda x: stats.norm.logcdf(centred(x)),
    "nn.softplus": lambda x: nn.softplus(centred(x)),
    "nn.standardize": nn.standardize,
    "nn.dot_product_attention": lambda *qkv: nn.dot_product_attention(*map(centred, qkv), is_causal=True),
    "nn.log_softmax-grad": jax.grad(cross_entropy),
    "lax.conv": convolution,
    "lax.conv_transpose": lambda images, filters: lax.conv_transpose(images, centred(filters), (2, 2), "SAME"),
    "lax.reduce_window": max_pool,
    "lax.reduce_window-grad": jax.grad(lambda images: (max_pool(images) ** 2).sum()),
    "lax.associative_scan": recurrence,
    "lax.scan": recurrent_layer,
    "random.bernoulli": lambda x: x * random.bernoulli(key(x[0]), 0.9, x.shape),
    "random.categorical": lambda x: random.categorical(key(x[0]), centred(x)).astype(x.dtype),
    "random.permutation": lambda x: random.permutation(key(x), x),
    "random.gamma": lambda x: random.gamma(key(x), 2 * x),
}
