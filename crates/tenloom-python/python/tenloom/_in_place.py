"""The operators such as `+=`, which PyO3 cannot let give a new object."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ._core import Array

_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"


def _in_place(name: str) -> Callable[[Array, Any], Array]:
    apply = getattr(operator, f"__{name}__")

    def method(self: Array, other: Any) -> Array:
        result = apply(self, other)
        # As NumPy's scalars and Python's numbers do, a scalar stays as it is for its other names.
        if self.ndim == 0:
            return result
        if result.dtype != self.dtype and not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"an array of {self.dtype} cannot take a result of {result.dtype} in place")
        self[...] = result
        return self

    return method


def install() -> None:
    for name in _OPERATORS.split():
        setattr(Array, f"__i{name}__", _in_place(name))
