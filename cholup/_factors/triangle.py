"""Settles which triangle of an array holds the factors."""

import math
from typing import Any

import numpy as np

from .._checks.arguments import check_factors, check_flag
from .._core.arrays import Array, on_gpu, to_host, transposed
from .._cpu import loader

# As in layout/mistakes.pxi.
_UPPER_FACTOR, _MATRIX_ITSELF = 1, 2
_ITEMS_LOOKED_AT = 4


def _few_on_host(factors: Array) -> Array:
    """The items that the look would pick."""
    batch = factors.shape[:-2]
    places = {n * (math.prod(batch) - 1) // (_ITEMS_LOOKED_AT - 1) for n in range(_ITEMS_LOOKED_AT)}
    return np.stack([to_host(factors[tuple(map(int, np.unravel_index(place, batch)))]) for place in sorted(places)])


def _is_matrix_itself(mistakes: int) -> bool:
    return bool(mistakes & _MATRIX_ITSELF and not mistakes & _UPPER_FACTOR)


def _describe(mistakes: int, has_flag: bool) -> str:
    if _is_matrix_itself(mistakes):
        cause = "the symmetric matrix itself, not its factor: pass cholup.cholesky(L)"
    else:
        source = "scipy.linalg.cholesky" if mistakes & _UPPER_FACTOR else "scipy.linalg.cho_factor"
        fix = "lower=False" if has_flag else "np.triu(L).conj().mT"
        cause = f"an upper factor, as {source} returns by default: pass {fix}"
    otherwise = "lower=True" if has_flag else "np.tril(L)"
    return f"L looks like {cause}. If its lower triangle does hold the factor, pass {otherwise}"


def check_lower(factors: Array, lower: Any, waits: bool, has_flag: bool = True) -> bool:
    """`lower` as a bool. None means True, unless the array shows a mistake.

    One on a GPU is looked at only if the call `waits` anyway. `has_flag` says whether the call takes `lower`.
    """
    if lower is not None:
        return check_flag("lower", lower)
    if type(factors) is not np.ndarray:
        if not (waits and factors.size):
            return True
        factors = _few_on_host(factors)
    kernels = loader.active.kernels.get(factors.dtype) or loader.active.kernels_for(factors.dtype)
    if mistakes := kernels.find_mistakes(factors):
        raise ValueError(_describe(mistakes, has_flag))
    return True


def check_lower_factors(L: Any, lower: Any, waits: bool) -> tuple[Array, bool]:
    """The factors, transposed if need be so that the lower triangle counts, and `lower` as a bool.

    `Rᵀ` is the factor of A's conjugate.
    """
    factors = check_factors(L)
    return (factors, True) if check_lower(factors, lower, waits) else (transposed(factors), False)


def check_not_symmetric(factors: Array) -> None:
    """For a call that reads only the diagonal, and so takes either triangle. An array on a GPU is not looked at."""
    if not on_gpu(factors) and _is_matrix_itself(loader.active.kernels_for(factors.dtype).find_mistakes(factors)):
        raise ValueError(
            "L looks like the symmetric matrix itself, not its factor: pass cholup.cholesky(L). "
            "If its diagonal is that of the factor, pass np.tril(L)"
        )
