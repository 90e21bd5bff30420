"""The standard's inspection API."""

from typing import Any

import numpy as np

from ._core import Device


class __array_namespace_info__:
    """What this implementation of the array API standard offers."""

    def capabilities(self) -> dict[str, bool | int]:
        """Its optional features. Arrays may have more axes than NumPy can take."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        """The CPU."""
        return Device()

    def devices(self) -> tuple[Device, ...]:
        """The devices that are known without opening one. `Device` opens a GPU."""
        return (Device(),)

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, Any]:
        """The dtypes that Python's numbers get."""
        return np.__array_namespace_info__().default_dtypes()  # type: ignore[return-value]

    def dtypes(self, *, device: Device | None = None, kind: Any = None) -> dict[str, Any]:
        """The standard's dtypes of some kinds, by name."""
        return np.__array_namespace_info__().dtypes(kind=kind)  # type: ignore[return-value]
