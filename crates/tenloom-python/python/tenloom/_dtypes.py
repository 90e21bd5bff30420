"""The dtypes, which are NumPy's, and the standard's functions of them. tenloom promotes as NumPy 2 does."""

import builtins
from typing import Any, NamedTuple

import numpy as np
from numpy import broadcast_shapes, isdtype
from numpy.typing import DTypeLike

from ._core import Array

__all__ = [
    "bool",
    "broadcast_shapes",
    "can_cast",
    "complex64",
    "complex128",
    "finfo",
    "float16",
    "float32",
    "float64",
    "iinfo",
    "int8",
    "int16",
    "int32",
    "int64",
    "isdtype",
    "result_type",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

bool = np.dtype("bool")
int8, int16, int32, int64 = map(np.dtype, ["int8", "int16", "int32", "int64"])
uint8, uint16, uint32, uint64 = map(np.dtype, ["uint8", "uint16", "uint32", "uint64"])
float16, float32, float64 = map(np.dtype, ["float16", "float32", "float64"])
complex64, complex128 = map(np.dtype, ["complex64", "complex128"])


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: np.dtype


def _dtype_of(x: Any) -> Any:
    return x.dtype if isinstance(x, Array | np.ndarray) else x


def can_cast(from_: Array | DTypeLike, to: DTypeLike, /) -> builtins.bool:
    """Whether `to` holds every value of another dtype."""
    return np.can_cast(_dtype_of(from_), to)


def result_type(*arrays_and_dtypes: Array | DTypeLike | complex) -> np.dtype:
    """The dtype in which some arrays, dtypes and numbers meet."""
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


def finfo(type: Array | DTypeLike, /) -> FloatInfo:
    """The limits of a floating-point dtype."""
    info = np.finfo(_dtype_of(type))
    return FloatInfo(info.bits, float(info.eps), float(info.max), float(info.min), float(info.tiny), info.dtype)


def iinfo(type: Array | DTypeLike, /) -> np.iinfo:
    """The limits of an integer dtype."""
    return np.iinfo(_dtype_of(type))
