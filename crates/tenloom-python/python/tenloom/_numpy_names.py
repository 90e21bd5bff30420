"""NumPy's names for some of the standard's functions. Packages such as quimb look functions up by them."""

from ._core import acos as arccos
from ._core import acosh as arccosh
from ._core import asarray as array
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
    "power",
]
