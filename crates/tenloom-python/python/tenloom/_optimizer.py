"""The order search as an optimiser of other packages."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import log2
from typing import Any

from ._einsum import Objective, Path, _subscripts, search_order

try:
    # opt_einsum takes anything else for a path.
    from opt_einsum.paths import PathOptimizer
except ImportError:
    PathOptimizer = object


@dataclass(frozen=True)
class Optimizer(PathOptimizer):
    """See `tenloom.optimizer`."""

    time: float | None
    seed: int
    objective: Objective

    def __call__(
        self,
        inputs: Sequence[Collection[Hashable]],
        output: Collection[Hashable],
        size_dict: Mapping[Any, int],
        memory_limit: int | None = None,
    ) -> Path:
        shapes = [tuple(size_dict[label] for label in term) for term in inputs]
        order = search_order(
            _subscripts(inputs, output), *shapes, time=self.time, seed=self.seed, objective=self.objective
        )
        if memory_limit is not None and order.log2_size > log2(memory_limit) + 1e-9:
            raise MemoryError(
                f"the order has an intermediate of 2^{order.log2_size:.1f} elements, and a path cannot slice it to "
                f"{memory_limit}; `tenloom.einsum` can"
            )
        return order.path
