"""NumPy's names and short formulas over the standard's functions. Packages such as quimb look functions up by them."""

from numpy.typing import ArrayLike, DTypeLike

from . import _core
from ._core import abs as absolute
from ._core import acos as arccos
from ._core import acosh as arccosh
from ._core import asin as arcsin
from ._core import asinh as arcsinh
from ._core import atan as arctan
from ._core import atan2 as arctan2
from ._core import atanh as arctanh
from ._core import concat as concatenate
from ._core import conj as conjugate
from ._core import cumulative_prod as cumprod
from ._core import cumulative_sum as cumsum
from ._core import pow as power

__all__ = [
    "absolute",
    "allclose",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "array",
    "concatenate",
    "conjugate",
    "cumprod",
    "cumsum",
    "dot",
    "identity",
    "isclose",
    "outer",
    "power",
]


def array(object: ArrayLike, dtype: DTypeLike | None = None, *, copy: bool | None = True) -> _core.Array:
    """As `asarray`, but a copy by default."""
    return _core.asarray(object, dtype, copy=copy)


def identity(n: int, dtype: DTypeLike | None = None) -> _core.Array:
    """The identity matrix."""
    return _core.eye(n, dtype=dtype)


def isclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8) -> _core.Array:
    """Where `a` is within `atol + rtol * abs(b)` of `b`."""
    wide = _core.multiply(b, 1.0)
    return (absolute(a - wide) <= atol + rtol * absolute(wide)) & _core.isfinite(wide) | _core.equal(a, b)


def allclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol).all())


def dot(a: ArrayLike, b: ArrayLike) -> _core.Array:
    """The sum of products over the last axis of `a`, and the last but one or the only axis of `b`."""
    a, b = _core.asarray(a), _core.asarray(b)
    return _core.tensordot(a, b, ([-1], [-min(b.ndim, 2)])) if a.ndim and b.ndim else a * b


def outer(a: ArrayLike, b: ArrayLike) -> _core.Array:
    """The product of each element of `a` with each of `b`, as a matrix."""
    return _core.ravel(a)[:, None] * _core.ravel(b)
