from collections.abc import Callable
from typing import Any, Literal, TypedDict, Unpack

from numpy.typing import ArrayLike

from ._results import Solution

class _Options(TypedDict, total=False):
    tolerance: float
    absolute_tolerance: float
    max_iterations: int
    basis_size: int
    history: int
    max_step: float
    unconverged: Literal["fail", "return"]

def eigsh(
    operator: Callable[..., Any],
    guess: Any,
    k: int = 1,
    which: Literal["smallest", "largest", "largest_modulus"] = "smallest",
    *,
    near_guess: bool = False,
    **options: Unpack[_Options],
) -> Solution: ...
def eigs(
    operator: Callable[..., Any],
    guess: Any,
    k: int = 1,
    which: Literal["smallest", "largest", "largest_modulus"] = "largest_modulus",
    **options: Unpack[_Options],
) -> Solution: ...
def svds(operator: Callable[..., Any], guess: Any, k: int = 1, **options: Unpack[_Options]) -> Solution: ...
def cg(
    operator: Callable[..., Any],
    b: Any,
    *,
    guess: Any = None,
    preconditioner: Callable[..., Any] | None = None,
    **options: Unpack[_Options],
) -> Solution: ...
def gmres(
    operator: Callable[..., Any],
    b: Any,
    *,
    guess: Any = None,
    preconditioner: Callable[..., Any] | None = None,
    **options: Unpack[_Options],
) -> Solution: ...
def expm_multiply(operator: Callable[..., Any], time: ArrayLike, x: Any, **options: Unpack[_Options]) -> Solution: ...
def fixed_point(f: Callable[..., Any], guess: Any, **options: Unpack[_Options]) -> Solution: ...
def minimize(f: Callable[..., Any], guess: Any, **options: Unpack[_Options]) -> Solution: ...
def odeint(f: Callable[..., Any], y0: Any, times: ArrayLike, **options: Unpack[_Options]) -> Solution: ...
