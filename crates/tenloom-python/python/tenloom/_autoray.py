"""What autoray, and so quimb, must be told about tenloom. It is too slow to import for those who do not use it."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import numpy as np

from . import linalg
from ._core import asarray


def register_once_imported() -> None:
    """Registers tenloom with autoray now if that has been imported, and else when it is."""
    if "autoray" in sys.modules:
        _register(sys.modules["autoray"])
    else:
        sys.meta_path.insert(0, _Finder())


class _Finder:
    """Finds autoray as Python would, with a loader that goes on to register tenloom."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "autoray" else None
        if spec and spec.loader:
            spec.loader.exec_module = partial(_load, spec.loader.exec_module)  # type: ignore[method-assign]
        return spec


def _load(execute: Callable[[ModuleType], None], module: ModuleType) -> None:
    execute(module)
    _register(module)


def _register(autoray: ModuleType) -> None:
    functions: dict[str, Callable[..., Any]] = {
        # The standard's SVD is the full one by default, and autoray's is the thin one.
        "linalg.svd": partial(linalg.svd, full_matrices=False),
        # Gram matrices are Hermitian only to rounding, or worse.
        "linalg.eigh": partial(linalg.eigh, UPLO="L"),
        "scipy.linalg.expm": linalg.expm,
        "scipy.linalg.solve_triangular": linalg.solve_triangular,
        "to_numpy": np.array,
        "complex": lambda real, imag: real + 1j * imag,
        "to_device": lambda x, device: asarray(x, device=device),
        "indices": lambda shape: asarray(np.indices(shape)),
        "random.default_rng": np.random.default_rng,
        "random.normal": partial(_random, "normal"),
        "random.uniform": partial(_random, "uniform"),
    }
    for name, function in functions.items():
        autoray.register_function("tenloom", name, function)


def _random(distribution: str, *args: Any, dtype: Any = None, **options: Any) -> Any:
    return asarray(getattr(np.random, distribution)(*args, **options), dtype)
