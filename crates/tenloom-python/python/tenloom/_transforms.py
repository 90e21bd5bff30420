"""Transforms of functions of trees, with JAX's names and arguments.

A tree is an array, a symmetric tensor, a number, a string or `None`, or tuples, lists and dicts of trees.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache, partial, update_wrapper, wraps
from typing import Any, overload

from . import _native
from ._core import Device

__all__ = ["checkpoint", "grad", "hessian", "jacobian", "jit", "jvp", "value_and_grad", "vjp", "vmap"]

Function = Callable[..., Any]
Positions = int | Sequence[int]


@overload
def jit(fun: Function, /, *, device: Device | str | None = None) -> _native.Jit: ...
@overload
def jit(
    fun: Function,
    /,
    *,
    static_argnums: Positions = (),
    static_argnames: Sequence[str] = (),
    device: Device | str | None = None,
) -> Function: ...
@overload
def jit(
    *, static_argnums: Positions = (), static_argnames: Sequence[str] = (), device: Device | str | None = None
) -> Callable[[Function], Function]: ...
def jit(
    fun: Function | None = None,
    /,
    *,
    static_argnums: Positions = (),
    static_argnames: Sequence[str] = (),
    device: Device | str | None = None,
) -> Function:
    """Compiles a function.

    It is traced once for all sizes, and again for another structure, dtype or rank of its arguments, or if it has read
    a `shape` that changes. Arrays that it captures become constants. Static arguments reach it as they are: they must
    be hashable, and each new value traces it again. Without them, the result has a method `explain`.
    """
    if fun is None:
        return partial(jit, static_argnums=static_argnums, static_argnames=static_argnames, device=device)
    if not callable(fun):
        raise TypeError(f"jit: a function is needed, not an object of type {type(fun).__name__}")
    if static_argnums == () and not static_argnames:
        return update_wrapper(_native.Jit(fun, device), fun, updated=())
    is_static = _static_keys(fun, _tuple(static_argnums), _tuple(static_argnames)).__contains__

    @lru_cache(maxsize=64)
    def compiled(static: tuple[tuple[int | str, Hashable, Any], ...]) -> Function:
        return _native.Jit(lambda traced: _call(fun, traced | {key: value for key, _, value in static}), device)

    @wraps(fun)
    def call(*args: Any, **kwargs: Any) -> Any:
        given: dict[int | str, Any] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
        static: Any = tuple((key, _distinction(x), x) for key, x in given.items() if is_static(key))
        return compiled(static)({key: x for key, x in given.items() if not is_static(key)})

    return call


def value_and_grad(fun: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A function that gives the value of a real scalar function, and its gradient by the arguments at `argnums`.

    With `has_aux`, `fun` and the value are pairs `(scalar, tree)`. Complex gradients point uphill, as in PyTorch.
    """

    @wraps(fun)
    def call(*args: Any, **kwargs: Any) -> Any:
        chosen, x = _of_chosen(fun, argnums, args, kwargs)
        value, gradient = _native.value_and_grad(chosen if has_aux else lambda x: (chosen(x), None), x)
        return value if has_aux else value[0], gradient

    return call


def grad(fun: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """As `value_and_grad`, for the gradient alone or, with `has_aux`, for `(gradient, tree)`."""
    both = value_and_grad(fun, argnums, has_aux)

    @wraps(fun)
    def call(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return call


def jacobian(fun: Function, argnums: Positions = 0) -> Function:
    """A function that gives the derivatives of each array of the result by each of the chosen arguments.

    The result's tree has a tree like the arguments' for each of its arrays. The axes of the result come first.
    """
    return wraps(fun)(lambda *args, **kwargs: _native.jacobian(*_of_chosen(fun, argnums, args, kwargs)))


def hessian(fun: Function, argnums: Positions = 0) -> Function:
    """A function that gives the second derivatives of a scalar: the `jacobian` of its gradient."""
    return jacobian(grad(fun, argnums), argnums)


def jvp(fun: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`fun(*primals)`, and its derivative along the tangents."""
    return _native.jvp(lambda args: fun(*args), tuple(primals), tuple(tangents))


def vjp(fun: Function, *primals: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`fun(*primals)`, and a function from a cotangent of that to the cotangents of the primals."""
    return _native.vjp(lambda args: fun(*args), primals)


def checkpoint(fun: Function) -> Function:
    """The same function, whose intermediate arrays a gradient computes again instead of keeping them."""
    return wraps(fun)(lambda *args, **kwargs: _native.checkpoint(lambda x: fun(*x[0], **x[1]), (args, kwargs)))


def vmap(fun: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """The function for a batch of examples.

    `in_axes` is the axis of the examples in all arguments, or a tuple with one for each, where `None` marks what they
    share. It may go on into the arguments' trees. `out_axes` is the same for the result. Keywords have them in axis 0.

    A result whose length depends on values, such as `x[x > 0]`, is padded with zeros to the longest.
    """

    @wraps(fun)
    def call(*args: Any, **kwargs: Any) -> Any:
        batches: list[Any] = []
        axes, given = (in_axes, 0), (args, kwargs)
        _map_axes(axes, given, "in_axes", lambda x, axis: batches.append(_native.move_axes(x, axis, 0)))

        def of_example(rows: list[Any]) -> Any:
            remaining: Iterator[Any] = iter(rows)
            args, kwargs = _map_axes(axes, given, "in_axes", lambda *_: next(remaining))
            return fun(*args, **kwargs)

        results = _native.vmap(of_example, batches)
        return _map_axes(out_axes, results, "out_axes", lambda x, axis: _native.move_axes(x, 0, axis))

    return call


def _map_axes(axes: Any, tree: Any, option: str, change: Callable[[Any, int], Any]) -> Any:
    """Changes each part of a tree for which `axes` has a number."""
    if isinstance(axes, int):
        return change(tree, axes)
    if axes is None and (option == "in_axes" or tree is None):
        return tree
    if isinstance(axes, dict) and isinstance(tree, dict) and axes.keys() == tree.keys():
        return {key: _map_axes(axes[key], x, option, change) for key, x in tree.items()}
    if isinstance(axes, tuple | list) and isinstance(tree, tuple | list) and len(axes) == len(tree):
        parts = [_map_axes(axis, x, option, change) for axis, x in zip(axes, tree)]
        return getattr(tree, "_make", type(tree))(parts)
    length = f" of length {len(tree)}" if isinstance(tree, tuple | list | dict) else ""
    raise ValueError(f"vmap: {option} has {axes!r} for an object of type {type(tree).__name__}{length}")


def _of_chosen(
    fun: Function, argnums: Positions, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Function, Any]:
    """The function of only some positional arguments, and their values."""
    if not all(-len(args) <= i < len(args) for i in _tuple(argnums)):
        raise TypeError(f"argnums is {argnums}, but there are {len(args)} positional arguments")
    positions = [i % len(args) for i in _tuple(argnums)]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums names an argument twice: {argnums}")

    def chosen(x: Any) -> Any:
        changed = dict(zip(positions, [x] if isinstance(argnums, int) else x))
        return fun(*(changed.get(i, same) for i, same in enumerate(args)), **kwargs)

    return chosen, args[argnums] if isinstance(argnums, int) else tuple(args[i] for i in positions)


def _static_keys(fun: Function, numbers: tuple[int, ...], names: tuple[str, ...]) -> set[int | str]:
    """Each static argument by its position and by its name, since a call may give it either way."""
    from inspect import Parameter, signature

    parameters = signature(fun).parameters.values()
    positional = [it.name for it in parameters if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD)]
    kinds = {it.kind for it in parameters}
    unknown = set(names) - {it.name for it in parameters}
    if unknown and Parameter.VAR_KEYWORD not in kinds:
        raise ValueError(f"jit: static_argnames has {sorted(unknown)}, which the function does not take")
    if min(numbers, default=0) < 0 and Parameter.VAR_POSITIONAL in kinds:
        raise ValueError("jit: static_argnums cannot count from the end of a function that takes *args")
    keys: set[Any] = {*(i if i >= 0 else i + len(positional) for i in numbers), *names}
    return keys.union(*(pair for pair in enumerate(positional) if not keys.isdisjoint(pair)))


def _distinction(value: object) -> tuple[type, Hashable]:
    """Tells apart equal values that need two programs, such as 1 and 1.0, or 0.0 and -0.0."""
    if isinstance(value, tuple | frozenset):
        return type(value), tuple(map(_distinction, value))
    return type(value), repr(value) if isinstance(value, float | complex) else None


def _call(fun: Function, given: dict[int | str, Any]) -> Any:
    keywords = {key: x for key, x in given.items() if isinstance(key, str)}
    return fun(*(given[i] for i in range(len(given) - len(keywords))), **keywords)


def _tuple(items: Any) -> tuple[Any, ...]:
    return (items,) if isinstance(items, int | str) else tuple(items)
