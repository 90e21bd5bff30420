"""tenloom's einsum for PyTorch's tensors on the CPU, as a part of autograd."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from . import _einsum
from ._transforms import jit, jvp, vjp, vmap

__all__ = ["einsum"]

# A function from arrays to a tuple of arrays.
Function = Callable[..., tuple[Any, ...]]


def einsum(subscripts: Any, /, *operands: Any, optimize: Any = True, memory_limit: Any = None) -> Any:
    """As `torch.einsum`, with the options of `tenloom.einsum`. It has derivatives of every order, in both modes."""
    if not isinstance(subscripts, str):
        subscripts, operands = _einsum._spelled(subscripts, operands)
    elif len(operands) == 1 and isinstance(operands[0], list | tuple):
        operands = tuple(operands[0])
    # NumPy has no bfloat16, and tenloom would add it up in float32 too.
    tensors = [x.float() if x.dtype == torch.bfloat16 else x for x in map(torch.as_tensor, operands)]
    contraction = _contraction if isinstance(optimize, bool | str) else _contraction.__wrapped__
    (result,) = _Applied.apply(contraction(subscripts, optimize, memory_limit), *tensors)
    return result.bfloat16() if all(getattr(x, "dtype", None) == torch.bfloat16 for x in operands) else result


@lru_cache(maxsize=256)
def _contraction(subscripts: str, optimize: Any, memory_limit: Any) -> Function:
    return lambda *arrays: (_einsum.einsum(subscripts, *arrays, optimize=optimize, memory_limit=memory_limit),)


def _of_some(function: Function, arguments: tuple[Any, ...], positions: tuple[int, ...]) -> Function:
    return lambda *some: function(*(dict(enumerate(arguments)) | dict(zip(positions, some))).values())


@lru_cache(maxsize=256)
def _pulled_back(function: Function, count: int, positions: tuple[int, ...]) -> Function:
    """From `count` arguments and the results' cotangents to the cotangents of the arguments at some positions."""

    def pull_back(*given: Any) -> tuple[Any, ...]:
        _, pullback = vjp(_of_some(function, given[:count], positions), *(given[i] for i in positions))
        return pullback(given[count:])

    return jit(pull_back)


@lru_cache(maxsize=256)
def _pushed_forward(function: Function, count: int, positions: tuple[int, ...]) -> Function:
    """From `count` arguments and the tangents of those at some positions to the results' tangents."""

    def push_forward(*given: Any) -> tuple[Any, ...]:
        return jvp(_of_some(function, given[:count], positions), [given[i] for i in positions], given[count:])[1]

    return jit(push_forward)


class _Applied(torch.autograd.Function):
    """A function of tenloom's. Its derivatives are such functions too, so they have derivatives in turn."""

    @staticmethod
    def forward(function: Function, *tensors: Any) -> tuple[Any, ...]:
        results = function(*(x.detach().resolve_conj().resolve_neg().numpy() for x in tensors))
        return tuple(torch.from_numpy(np.require(np.asarray(x), requirements="W")) for x in results)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.function, *tensors = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        tensors = ctx.saved_tensors
        positions = tuple(i for i, is_needed in enumerate(ctx.needs_input_grad[1:]) if is_needed)
        found = _Applied.apply(_pulled_back(ctx.function, len(tensors), positions), *tensors, *cotangents)
        return None, *map(dict(zip(positions, found)).get, range(len(tensors)))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        tensors = ctx.saved_tensors
        given = {i: tangent for i, tangent in enumerate(tangents) if tangent is not None}
        return _Applied.apply(_pushed_forward(ctx.function, len(tensors), tuple(given)), *tensors, *given.values())

    @staticmethod
    def vmap(_: Any, axes: tuple[int | None, ...], function: Function, *tensors: Any) -> tuple[tuple[Any, ...], int]:
        return _Applied.apply(vmap(function, axes[1:]), *tensors), 0
