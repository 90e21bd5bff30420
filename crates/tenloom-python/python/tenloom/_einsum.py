"""Einsum with the options of NumPy and opt_einsum, and the search for its order."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._core import Array, astype

__all__ = ["Order", "einsum", "optimizer", "search_order"]

Path = list[tuple[int, ...]]
Objective = Literal["time", "cost", "size"]

_LETTERS = ascii_uppercase + ascii_lowercase
# From here on there are 42,000 letters in a row.
_FIRST_IDEOGRAPH = 0x20000


class Order(NamedTuple):
    """An order of contraction. Give it to `einsum` as `optimize`."""

    path: Path
    """The positions of the operands of each step, as opt_einsum counts them."""
    sliced: list[str]
    """The labels that are summed one value at a time."""
    log2_cost: float
    """The logarithm of the number of multiplications."""
    log2_size: float
    """The logarithm of the number of elements in the largest intermediate."""


def einsum(
    subscripts: Any,
    /,
    *operands: Any,
    out: np.ndarray | Array | None = None,
    dtype: DTypeLike | None = None,
    order: Literal["K", "A", "C", "F"] = "K",
    casting: Literal["no", "equiv", "safe", "same_kind", "unsafe"] = "safe",
    optimize: Any = True,
    memory_limit: float | Literal["max_input"] | None = None,
    backend: str = "auto",
    use_blas: bool = True,
) -> Any:
    """A sum of products, as `numpy.einsum` and `opt_einsum.contract` compute it.

    The operands follow the subscripts, or alternate with lists of their labels. The result is a NumPy array unless an
    operand is tenloom's, or the first is PyTorch's. NumPy arrays are read in place, whatever their strides.

    tenloom chooses the order of contraction, unless `optimize` is a path, an `Order`, or an optimiser or a tree of
    opt_einsum or cotengra. `memory_limit` bounds the number of elements in an intermediate, by slicing.
    `backend` and `use_blas` are opt_einsum's, and have no effect.
    """
    if not isinstance(subscripts, str):
        subscripts, operands = _spelled(subscripts, operands)
    if operands and hasattr(operands[0], "__torch_function__") and dtype is out is None:
        from . import torch

        return torch.einsum(subscripts, *operands, optimize=optimize, memory_limit=memory_limit)
    if dtype is not None or out is not None or casting != "safe":
        operands = _cast(operands, dtype, out, casting)
    if optimize is True and memory_limit is None:
        result = _native.einsum(subscripts, operands)
    else:
        result = _ordered(subscripts, operands, optimize, memory_limit)
    if out is not None:
        return _store(result, out, casting)
    if order != "K" and isinstance(result, np.ndarray):
        is_fortran = order == "A" and all(np.asarray(x).flags.f_contiguous for x in operands)
        return np.asarray(result, order="F" if is_fortran else order)
    return result


def search_order(
    subscripts: Any,
    /,
    *operands: Any,
    time: float | None = None,
    max_size: float | None = None,
    seed: int = 0,
    objective: Objective = "time",
) -> Order:
    """Searches for the order of an `einsum`, for `time` seconds if that is given.

    Tuples of integers can stand for the operands, as their shapes. Labels are sliced until no intermediate has more
    than `max_size` elements.
    """
    if not isinstance(subscripts, str):
        subscripts, operands = _spelled(subscripts, operands)
    shapes = [x if isinstance(x, tuple) else np.shape(x) for x in operands]
    limit = None if max_size is None else int(max_size)
    path, sliced, log2_cost, log2_size = _native.search(subscripts, shapes, time, limit, seed, objective)
    return Order([tuple(step) for step in path], sliced, log2_cost, log2_size)


def optimizer(*, time: float | None = None, seed: int = 0, objective: Objective = "time") -> Callable[..., Path]:
    """`search_order` as the `optimize` argument of opt_einsum, cotengra and quimb."""
    from ._optimizer import Optimizer

    return Optimizer(time, seed, objective)


def _subscripts(terms: Sequence[Collection[Hashable]], output: Collection[Hashable] | None) -> str:
    """Spells labels of any type as letters, in their own order where that decides the output's."""
    labels: list[Any] = list(dict.fromkeys(x for term in (*terms, output or ()) for x in term if x is not Ellipsis))
    if all(isinstance(label, int | np.integer) and 0 <= label < len(_LETTERS) for label in labels):
        letters = {label: _LETTERS[label] for label in labels}
    else:
        ordered = labels if output is not None else sorted(labels)
        letters = {x: _LETTERS[i] if i < len(_LETTERS) else chr(_FIRST_IDEOGRAPH + i) for i, x in enumerate(ordered)}

    def spell(term: Iterable[Hashable]) -> str:
        return "".join("..." if label is Ellipsis else letters[label] for label in term)

    return ",".join(map(spell, terms)) + ("" if output is None else "->" + spell(output))


def _spelled(first: Any, rest: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The subscripts and the operands, from bytes and operands or from the interleaved form."""
    if isinstance(first, bytes):
        return first.decode(), rest
    arguments = (first, *rest)
    if len(arguments) < 2:
        raise ValueError("einsum: give subscripts and operands, or each operand followed by its labels")
    output = list(arguments[-1]) if len(arguments) % 2 else None
    return _subscripts([list(term) for term in arguments[1::2]], output), arguments[:-1:2]


def _cast(operands: Iterable[Any], dtype: DTypeLike | None, out: Any, casting: Any) -> tuple[Any, ...]:
    """As in NumPy, the sum is taken in `dtype`, or else in one that holds the dtype of `out` too."""
    arrays: list[Any] = [x if isinstance(x, Array) else np.asarray(x) for x in operands]
    wanted = np.result_type(*(x.dtype for x in [*arrays, out] if x is not None)) if dtype is None else np.dtype(dtype)
    for position, x in enumerate(arrays):
        if not np.can_cast(x.dtype, wanted, casting):
            raise TypeError(f"einsum: operand {position} is {x.dtype}, which casting={casting!r} cannot make {wanted}")
    return tuple(astype(x, wanted) if isinstance(x, Array) else x.astype(wanted, copy=False) for x in arrays)


def _ordered(subscripts: str, operands: Sequence[Any], optimize: Any, limit: Any) -> Any:
    if limit == "max_input":
        limit = max(map(np.size, operands))
    max_size = None if limit is None else int(limit)
    if max_size == 0:
        raise ValueError("einsum: memory_limit must be at least 1")
    path, sliced = None, []
    if isinstance(optimize, Order):
        path, sliced = optimize.path, optimize.sliced
    elif hasattr(optimize, "get_path"):
        path, sliced = optimize.get_path(), _sliced_in(optimize, subscripts)
    elif callable(optimize):
        path = optimize(*_native.network(subscripts, [np.shape(x) for x in operands]), max_size)
    elif isinstance(optimize, list | tuple):
        # NumPy's lists start with a word, and `("greedy", 1000)` is a strategy with a memory limit.
        match optimize:
            case ["einsum_path", *steps]:
                path = steps
            case [str(), limit]:
                max_size = int(limit)
            case _:
                path = list(optimize)
    elif not isinstance(optimize, str | bool | None):
        raise TypeError(f"einsum: optimize must be a bool, a name, a path or an optimiser, not {optimize!r}")
    return _native.einsum_along(subscripts, operands, path, sliced, None if max_size == -1 else max_size)


def _sliced_in(tree: Any, subscripts: str) -> list[str]:
    """What the subscripts call the labels that a tree of cotengra slices. It has names of its own for them."""
    terms = subscripts.partition("->")[0].replace(" ", "").split(",")
    names = {theirs: ours for pair in zip(tree.inputs, terms) for theirs, ours in zip(*pair)}
    return [names[label] for label in tree.sliced_inds]


def _store(result: Any, out: np.ndarray | Array, casting: Any) -> np.ndarray | Array:
    if out.shape != result.shape:
        raise ValueError(f"einsum: the result has the shape {result.shape}, but out has {out.shape}")
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"einsum: the result is {result.dtype}, which casting={casting!r} cannot make {out.dtype}")
    out[...] = result
    return out
