"""Functions that `jax.export` lowers once for all sizes, and that then run at several."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax

jax.config.update("jax_enable_x64", True)
random = np.random.default_rng(0)
SIZES = [dict(b=1, n=2), dict(b=3, n=5), dict(b=4, n=8)]


def rearranging(x, y):
    moved = x.reshape(-1, 2).mean(0), y[1:], jnp.arange(y.shape[0]), jnp.pad(x, 1), x[::2], x[::-1, 1::3], x.T.ravel()
    picked = x[:, jnp.array([0, 1])], x.at[0].set(1), lax.dynamic_slice(x, (0, x[0].argmax()), (x.shape[0], 1))
    return moved, picked, jnp.concatenate([x, x]), jnp.eye(y.shape[0]) @ y, jnp.roll(x, 1, 1)


def reducing(x, y):
    scores = jax.nn.softmax(x @ x.T / x.shape[1] + jnp.tril(jnp.outer(y, y)))
    ordered = jnp.sort(x), x.argmax(0), lax.top_k(x, 2), jnp.cumsum(x, 1), lax.cummax(x, 0, reverse=True)
    return scores, ordered, x.var(1), lax.scan(lambda c, r: (c + r, c), x[0], x), jax.grad(lambda z: (z @ x).max())(y)


def images(x, w):
    pooled = lax.reduce_window(x, -np.inf, lax.max, (1, 2, 1), (1, 2, 1), "SAME")
    gram = x @ x.mT + jnp.eye(3)
    solved = jnp.linalg.inv(gram), jnp.linalg.cholesky(gram), jnp.linalg.eigvalsh(gram), jnp.linalg.qr(gram)
    noise = jax.random.normal(jax.random.key(0), x.shape)
    return lax.conv(x, w, (2,), "SAME"), pooled, solved, jnp.fft.fft(x, axis=1), noise


cases = {"rearranging": (rearranging, "b, 2*n", "b"), "reducing": (reducing, "b, n + 2", "b")}
cases["images"] = images, "b, 3, n", "2, 3, 3"


def write():
    for name, (f, *shapes) in cases.items():
        scope = export.SymbolicScope()
        types = [jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), np.float64) for shape in shapes]
        open(f"{name}.mlir", "w", encoding="utf-8").write(export.export(jax.jit(f))(*types).mlir_module())
        for number, sizes in enumerate(SIZES):
            np.savez(f"{name}.{number}.npz", *(random.normal(size=eval(shape, {}, sizes)) for shape in shapes))
    np.savez("odd.npz", np.ones((2, 5)), np.ones(2))


def compare():
    for name, (f, *_) in cases.items():
        for number in range(len(SIZES)):
            expected = jax.tree.leaves(jax.jit(f)(*np.load(f"{name}.{number}.npz").values()))
            for ours, theirs in zip(np.load(f"{name}.{number}.out.npz").values(), expected, strict=True):
                np.testing.assert_allclose(ours, np.asarray(theirs), 1e-10, 1e-13, err_msg=name, strict=True)
