"""Adding a variable to a factored matrix, and removing one."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import check_flag, check_integer, fits
from .._checks.conversion import as_floats
from .._checks.output import zeros_like_factors
from .._core.arrays import Array, conjugated, namespace, on_gpu, transposed
from .._core.returns import returns_array
from .._core.status import any_failed, conclude
from .._devices import launcher_for, together
from .triangle import check_lower_factors


def _check_position(position: Any, size: int) -> int:
    """A position among `size` variables, from the end if negative."""
    place = check_integer("position", position)
    if not -size <= place < size:
        raise IndexError(f"position {place} is out of range for {size} variables")
    return place % size


def _conclude(result: Array, status: Array, lower: bool, return_status: bool | None) -> Any:
    result = result if lower else transposed(result)
    if on_gpu(status) or any_failed(status):
        namespace(result).copyto(result, np.nan, where=(status != 0)[..., None, None])
    elif not return_status:
        return result
    return conclude(result, status, return_status)


@returns_array
def insert(
    L: ArrayLike, position: int, column: ArrayLike, *, lower: bool | None = None, return_status: bool = False
) -> Any:
    """Return the factors of ``A = L Lᵀ`` with one more row and column, in O(d²) each.

    Parameters
    ----------
    L : array_like, shape (..., d, d)
    position : int
        Where the new variable stands in the result. -1 is the last place, as is `d`.
    column : array_like, shape (..., d+1)
        The new column of `A`, with its diagonal entry at `position`. That entry's imaginary part is ignored.
    lower : bool, optional
        False if `L` and the result are upper triangular. The default is that of `update`.
    return_status : bool
        Return each item's `Status` as well, instead of raising if some failed.

    Returns
    -------
    ndarray, shape (..., d+1, d+1)
        NaN for an item that failed: the larger matrix has to be positive definite, by more than rounding.

    Examples
    --------
    >>> import cholup
    >>> cholup.insert([[2.0]], 1, [2.0, 10.0])
    array([[2., 0.],
           [1., 3.]])
    """
    with together(L=L, column=column):
        return_status = check_flag("return_status", return_status)
        factors, lower = check_lower_factors(L, lower, not return_status)
        batch, size = factors.shape[:-2], factors.shape[-1] + 1
        p, new = _check_position(position, size), as_floats("column", column, factors.dtype)
        if new.shape[-1:] != (size,) or not fits(new.shape[:-1], batch):
            raise ValueError(
                f"column has shape {new.shape}, but must have shape {(*batch, size)}: each new row, diagonal included"
            )
        result = zeros_like_factors(factors, size)
        status = launcher_for(factors).insert(factors, result, p, conjugated(new, not lower))
        return _conclude(result, status, lower, return_status)


def delete(L: ArrayLike, position: int, *, lower: bool | None = None) -> Array:
    """Return the factors of ``A = L Lᵀ`` without the row and column at `position`, shape (..., d-1, d-1).

    A negative `position` counts from the end. Singular factors are welcome.

    Raises
    ------
    FactorError
        If what is kept of a factor is not finite. That item's result is NaN.

    Examples
    --------
    >>> import cholup
    >>> cholup.delete([[1.0, 0.0], [3.0, 4.0]], 0)
    array([[5.]])
    """
    with together(L=L):
        factors, lower = check_lower_factors(L, lower, True)
        p = _check_position(position, factors.shape[-1])
        result = zeros_like_factors(factors, factors.shape[-1] - 1)
        deleted: Array = _conclude(result, launcher_for(factors).delete(factors, result, p), lower, None)
    return deleted
