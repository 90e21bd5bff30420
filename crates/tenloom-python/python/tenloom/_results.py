"""The named tuples that the native functions return."""

from typing import Any, NamedTuple

from ._core import Array


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


class TruncatedSVDResult(NamedTuple):
    U: Any
    S: Array
    Vh: Any
    discarded_weight: Array


class Split(NamedTuple):
    left: Any
    right: Any
    values: Array
    discarded_weight: Array


class Solution(NamedTuple):
    result: Any
    iterations: Array
    residual: Array
    converged: Array


class Eigenpairs(NamedTuple):
    values: Array
    vectors: tuple[Any, ...]


class SingularTriplets(NamedTuple):
    left: tuple[Any, ...]
    values: Array
    right: tuple[Any, ...]


class Minimum(NamedTuple):
    point: Any
    value: Array
