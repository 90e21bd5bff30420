"""The ops of ../src/sweep.rs, as NumPy, PyTorch and JAX spell them."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

Op = Callable[..., Any]

ALONG_ROWS = "sum prod max min mean var std argmax argmin cumsum cumprod sort argsort flip any all"


def shared(xp: ModuleType) -> dict[str, Op]:
    """What all three spell alike. Any other op is the function of its name."""
    return {
        **{name: lambda x, name=name: getattr(xp, name)(x, 1) for name in ALONG_ROWS.split()},
        "sum-0": lambda x: x.sum(0),
        "sum-all": lambda x: x.sum(),
        "max-0": lambda x: xp.amax(x, 0),
        "max-all": lambda x: x.max(),
        "argmax-0": lambda x: x.argmax(0),
        "argmax-all": lambda x: x.argmax(),
        "var-0": lambda x: x.var(0),
        "cumsum-0": lambda x: x.cumsum(0),
        "cumsum-all": lambda x: x.ravel().cumsum(0),
        "sort-0": lambda x: xp.sort(x, 0),
        "sort-all": lambda x: xp.sort(x.ravel()),
        "argsort": lambda x: xp.argsort(x, 1, stable=True),
        "argsort-all": lambda x: xp.argsort(x.ravel(), stable=True),
        "lexsort": lambda x, y: xp.lexsort((y, x)),
        "count": lambda x: x.sum(),
        "norm": lambda x: xp.linalg.vector_norm(x, axis=1),
        "sum_of_squares": lambda x: xp.einsum("ij,ij->i", x, x),
        "add-scalar": lambda x: x + 2.5,
        "add-row": xp.add,
        "add-transposed": lambda x, y: x + y.T,
        "square": lambda x: x**2,
        "rsqrt": lambda x: 1 / xp.sqrt(x),
        "logistic": lambda x: 1 / (1 + xp.exp(-x)),
        "complex": lambda x, y: x + 1j * y,
        "invert": lambda x: ~x,
        "left_shift": lambda x, y: x << y,
        "right_shift": lambda x, y: x >> y,
        "equal": lambda x, y: x == y,
        "int-multiply": xp.multiply,
        "int-divide": xp.floor_divide,
        "int-remainder": xp.remainder,
        "int-pow": xp.pow,
        **{
            f"complex-{name}": getattr(xp, name)
            for name in ["multiply", "divide", "abs", "exp", "log", "sqrt", "sin", "pow"]
        },
        "to-int": lambda x: xp.asarray(x, dtype=xp.int32),
        "to-float": lambda x: xp.asarray(x, dtype=xp.float32),
        "to-half": lambda x: xp.asarray(x, dtype=xp.float16),
        "clip": lambda x: xp.clip(x, 0.7, 1.2),
        "select": xp.where,
        "extract": lambda x, mask: x[mask],
        "embed_diagonal": xp.diag,
        "take": lambda x, at: xp.take(x, at, 0),
        "take-1": lambda x, at: xp.take(x, at, 1),
        "take_along_axis": lambda x, at: xp.take_along_axis(x, at, 1),
        "concatenate": lambda *xs: xp.concatenate(xs, 1),
        "stack": lambda *xs: xp.stack(xs, 2),
        "pad": lambda x: xp.pad(x, (1, 2)),
        "transposed-copy": lambda x: x.T.ravel(),
        "slice": lambda x: x[1:-1, None, ::2],
        "transpose": lambda x: x.T,
        "matrix-times-vector": xp.matmul,
        "vector-times-matrix": xp.matmul,
        "full_like": lambda x: xp.full_like(x, 2.5),
        "eye": lambda x: xp.eye(len(x), dtype=xp.float64),
        "arange": lambda x: xp.arange(len(x) ** 2),
        "linspace": lambda x: xp.linspace(0, 1, len(x) ** 2, dtype=xp.float64),
    }


def with_slice(copy: Any, row: Any) -> Any:
    copy[1::2] = row
    return copy


def for_numpy(np: ModuleType) -> dict[str, Op | None]:
    def add_at(x: Any, at: Any, y: Any) -> Any:
        x = x.copy()
        np.add.at(x, at, y)
        return x

    random = np.random.default_rng(1)
    return {
        **dict.fromkeys(["erf", "logsumexp", "softmax"]),
        "cummax": lambda x: np.maximum.accumulate(x, 1),
        "cummin": lambda x: np.minimum.accumulate(x, 1),
        "put": add_at,
        "put_along_axis": lambda x, at, y: add_at(x, (np.arange(len(x))[:, None], at), y),
        "with_slice": lambda x, row: with_slice(x.copy(), row),
        "uniform": lambda x: random.random(x.shape, x.dtype),
        "normal": lambda x: random.standard_normal(x.shape, x.dtype),
    }


def for_torch(torch: ModuleType) -> dict[str, Op | None]:
    return {
        **dict.fromkeys(["cbrt", "lexsort"]),
        "rsqrt": torch.rsqrt,
        "logistic": torch.sigmoid,
        "complex": torch.complex,
        "conj": torch.conj_physical,
        "max": lambda x: x.amax(1),
        "min": lambda x: x.amin(1),
        "var": lambda x: x.var(1, correction=0),
        "var-0": lambda x: x.var(0, correction=0),
        "std": lambda x: x.std(1, correction=0),
        "logsumexp": lambda x: x.logsumexp(1),
        "softmax": lambda x: x.softmax(1),
        "cummax": lambda x: x.cummax(1).values,
        "cummin": lambda x: x.cummin(1).values,
        "sort": lambda x: x.sort(1).values,
        "sort-0": lambda x: x.sort(0).values,
        "sort-all": lambda x: x.ravel().sort().values,
        "argsort": lambda x: x.argsort(dim=1, stable=True),
        "flip": lambda x: x.flip(1),
        "flatnonzero": lambda x: x.ravel().nonzero()[:, 0],
        "take": lambda x, at: x.index_select(0, at),
        "take-1": lambda x, at: x.index_select(1, at),
        "take_along_axis": lambda x, at: x.gather(1, at),
        "put": lambda x, at, y: x.index_add(0, at, y),
        "put_along_axis": lambda x, at, y: x.scatter_add(1, at, y),
        "with_slice": lambda x, row: with_slice(x.clone(), row),
        "pad": lambda x: torch.nn.functional.pad(x, (1, 2, 1, 2)),
        "uniform": torch.rand_like,
        "normal": torch.randn_like,
    }


def for_jax(jnp: ModuleType) -> dict[str, Op | None]:
    import jax

    def key(x: Any) -> Any:
        return jax.random.key(x[0, 0].astype(int))

    return {
        **dict.fromkeys(["extract", "flatnonzero"]),
        "rsqrt": jax.lax.rsqrt,
        "erf": jax.lax.erf,
        "complex": jax.lax.complex,
        "logsumexp": lambda x: jax.nn.logsumexp(x, 1),
        "softmax": jax.nn.softmax,
        "cummax": lambda x: jax.lax.cummax(x, 1),
        "cummin": lambda x: jax.lax.cummin(x, 1),
        "put": lambda x, at, y: x.at[at].add(y),
        "put_along_axis": lambda x, at, y: x.at[jnp.arange(len(x))[:, None], at].add(y),
        "with_slice": lambda x, row: x.at[1::2].set(row),
        "uniform": lambda x: jax.random.uniform(key(x), x.shape, x.dtype),
        "normal": lambda x: jax.random.normal(key(x), x.shape, x.dtype),
    }


def spelled(xp: ModuleType, name: str) -> Op | None:
    """The op of this name, or `None` if the library lacks it."""
    own = {"numpy": for_numpy, "torch": for_torch, "jax.numpy": for_jax}[xp.__name__](xp)
    ops = {**shared(xp), **own}
    return ops[name] if name in ops else getattr(xp, name)
