"""A tensor compiler and runtime.

`einsum` replaces NumPy's. `Array` follows the Python array API standard, and `jit`, `grad` and `vmap` transform
functions of it:

>>> import tenloom
>>> energy = tenloom.jit(tenloom.value_and_grad(lambda x: tenloom.einsum("i,i->", x, x)))
>>> energy(tenloom.asarray([1.0, 2.0]))
(Array(5.), Array([2., 4.]))
"""

from importlib import import_module as _import_module
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._core import *  # noqa: F403
from ._core import __version__ as __version__
from ._dtypes import *  # noqa: F403
from ._einsum import *  # noqa: F403
from ._info import __array_namespace_info__ as __array_namespace_info__
from ._jax import from_jax as from_jax
from ._numpy_names import *  # noqa: F403
from ._transforms import *  # noqa: F403

# isort: split
from . import _autoray, _in_place
from . import fft as fft
from . import linalg as linalg
from . import solve as solve
from . import symmetric as symmetric

__array_api_version__ = "2025.12"
newaxis = None

_in_place.install()
_autoray.register_once_imported()

if _TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> _ModuleType:
        # It imports PyTorch, which is slow and may be missing.
        if name == "torch":
            return _import_module(".torch", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
