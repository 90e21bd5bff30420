"""Running JAX's functions through StableHLO."""

import re
from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import Any

import numpy as np

from . import _native
from ._core import Array, astype


def from_jax(fun: Callable[..., Any]) -> Callable[..., Any]:
    """A JAX function that runs on tenloom, also under `jit`, `grad` and `vmap`.

    It takes and gives the same trees, with tenloom's arrays in the result. JAX traces it once for each structure, shape
    and dtype of the arguments, and narrows 64-bit arguments to 32 bits unless `jax_enable_x64` is set. Derivatives
    follow its `stop_gradient` and its custom rules.
    """
    import jax

    def is_key(x: Any) -> bool:
        return isinstance(x, jax.Array) and jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)

    def outline(x: Any) -> tuple[tuple[int | None, ...], Any, bool]:
        if type(x) in (bool, int, float, complex):
            return (), jax.dtypes.canonicalize_dtype(type(x)), not isinstance(x, bool)
        if not hasattr(x, "dtype"):
            raise TypeError(f"from_jax: an argument must be an array or a number, not of type {type(x).__name__}")
        dtype = x.dtype if is_key(x) else jax.dtypes.canonicalize_dtype(x.dtype)
        return x.shape, dtype, getattr(x, "weak_type", False)

    @lru_cache(maxsize=64)
    def compiled(structure: Any, outlines: tuple[Any, ...]) -> tuple[Callable[..., Any], Any]:
        types = [jax.ShapeDtypeStruct(shape, dtype, weak_type=is_weak) for shape, dtype, is_weak in outlines]
        args, kwargs = structure.unflatten(types)
        traced = jax.jit(fun, keep_unused=True).trace(*args, **kwargs)
        lowered = traced.lower(lowering_platforms=("cpu",))
        program = _native.Program(lowered.as_text())
        run = _native.Jit(lambda *inputs: program.run(inputs), None)
        # StableHLO records neither of these, so JAX must differentiate such a function itself.
        if not re.search(r"\b(stop_gradient|custom_[a-z_]+)\b", str(traced.jaxpr)):
            return run, lowered.out_tree
        rule = from_jax(partial(pull_back, structure, types))
        return lambda *inputs: _native.custom_vjp(lambda x: run(*x), rule, inputs), lowered.out_tree

    def pull_back(structure: Any, types: list[Any], inputs: Any, cotangents: Any) -> tuple[Any, ...]:
        def restored(x: Any, of: Any) -> Any:
            if jax.dtypes.issubdtype(of.dtype, jax.dtypes.prng_key):
                return jax.random.wrap_key_data(x, dtype=of.dtype)
            return x

        def flat(*leaves: Any) -> tuple[Any, ...]:
            args, kwargs = structure.unflatten(map(restored, leaves, types))
            return tuple(jax.tree.leaves(fun(*args, **kwargs)))

        def is_float(x: Any) -> bool:
            return jax.numpy.issubdtype(x.dtype, jax.numpy.inexact)

        # JAX's complex cotangents are the conjugates of tenloom's, and those of its integers have a dtype of their own.
        results, pullback = jax.vjp(flat, *inputs)
        found = pullback(
            tuple(
                given.conj().astype(y.dtype) if is_float(y) else np.zeros(y.shape, jax.dtypes.float0)
                for y, given in zip(results, cotangents)
            )
        )
        return tuple(cotangent.conj() if is_float(x) else x for x, cotangent in zip(inputs, found))

    def converted(x: Any, dtype: Any) -> Any:
        if is_key(x):
            return jax.random.key_data(x)
        return astype(x, dtype) if isinstance(x, Array) else np.asarray(x, dtype)

    @wraps(fun)
    def call(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten((args, kwargs))
        outlines = tuple(map(outline, leaves))
        run, results = compiled(structure, outlines)
        return results.unflatten(run(*(converted(x, dtype) for x, (_, dtype, _) in zip(leaves, outlines))))

    return call
