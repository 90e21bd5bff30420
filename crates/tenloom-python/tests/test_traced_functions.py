"""The standard's suite runs each function eagerly. These are compiled, batched and differentiated, beside JAX's."""

import jax
import numpy as np
import pytest
import tenloom as tl
from numpy.testing import assert_allclose

jax.config.update("jax_enable_x64", True)

ROWS = [
    "xp.square(x) + xp.reciprocal(x) + xp.log2(abs(x)) + xp.log10(abs(x)) + xp.trunc(x)",
    "xp.hypot(x, x[0]) + xp.logaddexp(x, 2 * x[1]) + xp.copysign(x, x[::-1])",
    "xp.clip(x, min=-0.2) + xp.clip(x, max=0.3)",
    "xp.diff(x, n=2, axis=0, prepend=x[:1])",
    "xp.cumulative_prod(x, axis=1, include_initial=True)",
    "xp.var(x, axis=0, correction=0.5)",
    "xp.roll(x, (1, -4), axis=(0, 1))",
    "xp.tile(xp.repeat(x, 2, axis=0), (2, 1, 3))",
    "xp.stack(xp.meshgrid(*xp.unstack(x)[:2]))",
    "x[xp.asarray([3, 0, 3]), xp.asarray([1, 1, -1])]",
    "xp.vecdot(x * 1j + 1, x[0]).imag",
    "xp.linalg.cross(x, x[::-1])",
    "xp.linalg.outer(x[0], x[:, 1])",
    "xp.linalg.matrix_power(x[:3], -3) + xp.linalg.matrix_power(x[1:], 0)",
    "xp.linalg.pinv(x, rtol=1e-3) * xp.linalg.matrix_rank(x)",
    "xp.stack([xp.linalg.vector_norm(x, axis=0, ord=p) for p in (1, 2, 3.5, -2, np.inf, -np.inf)])",
    "xp.stack([xp.linalg.matrix_norm(x, ord=p) for p in (1, 2, -1, -2, np.inf, -np.inf, 'fro', 'nuc')])",
    "abs(xp.linalg.qr(x.T, mode='complete').R)",
    "xp.fft.hfft(x * (1 + 2j), n=5, norm='ortho')",
    "abs(xp.fft.fftshift(xp.fft.ihfft(x, axis=0), axes=0)) * xp.fft.fftfreq(3, 0.5)",
]


@pytest.mark.parametrize("row", ROWS)
def test_values_and_gradients_are_jaxs(rng, row):
    def results(lib, xp):
        def loss(x):
            y = eval(row, {"xp": xp, "np": np, "x": x})
            return xp.sum(y * xp.sin(xp.reshape(xp.arange(1.0 * y.size), y.shape) + 1)), y

        return lib.jit(lib.vmap(lib.grad(loss, has_aux=True)))(batch)

    batch = rng.normal(size=(2, 4, 3))
    for found, expected in zip(results(tl, tl), results(jax, jax.numpy)):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12, strict=True)


def test_sizes_that_depend_on_values():
    summary = tl.jit(lambda x: (x[x > 1], tl.unique_counts(x), tl.nonzero(x), tl.repeat(x, x)))
    for x in (np.array([3, 0, 3, 1]), np.array([0, 0])):
        expected = x[x > 1], np.unique_counts(x), np.nonzero(x), np.repeat(x, x)
        assert [it.tolist() for it in jax.tree.leaves(summary(x))] == [it.tolist() for it in jax.tree.leaves(expected)]
