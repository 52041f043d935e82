"""Adding variables to a factored matrix, and removing them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import check_flag, check_integer, fits
from .._checks.conversion import as_floats
from .._checks.output import zeros_like_factors
from .._core.arrays import Array, conjugated, namespace, on_gpu, to_host, transposed
from .._core.returns import returns_array
from .._core.status import any_failed, conclude
from .._devices import launcher_for, together
from .triangle import check_lower_factors


def _check_position(position: Any, size: int, count: int = 1) -> int:
    """Where `count` variables in a row start among `size`, from the end if negative."""
    place = check_integer("position", position)
    start = place + size if place < 0 else place
    if not 0 <= start <= size - count:
        hint = f": the {count} new ones start there, so {size - count} or {-count} appends them" if count > 1 else ""
        raise IndexError(f"position {place} is out of range for {size} variables{hint}")
    return start


def _check_positions(position: Any, size: int) -> Sequence[int]:
    """One position, a slice or a sequence of them, in rising order."""
    if isinstance(position, slice):
        try:
            chosen = range(size)[position]
        except (TypeError, ValueError):
            raise TypeError(f"position is {position}, but a slice needs integers, and a step that is not 0") from None
        return chosen if chosen.step > 0 else chosen[::-1]
    if type(position) is int:
        return [_check_position(position, size)]
    given = position if isinstance(position, list | tuple) else np.asarray(to_host(position)).tolist()
    wanted = "an integer, a slice or a flat sequence of integers (for a mask, pass np.flatnonzero(mask))"
    entries = given if isinstance(given, list | tuple) else [given]
    places = sorted(_check_position(check_integer("position", entry, wanted), size) for entry in entries)
    for place, following in pairwise(places):
        if place == following:
            raise ValueError(f"position names variable {place} more than once")
    return places


def _side_by_side(factors: Array, places: Sequence[int]) -> Array:
    """The factors with those variables moved up to the first of them.

    The others' rows stay triangular, and their products give the same matrix. The moved rows mean nothing.
    """
    xp, first, stop = namespace(factors), places[0], places[0] + len(places)
    order = xp.asarray(np.insert(np.delete(np.arange(factors.shape[-1]), places), first, places))
    moved: Array = factors[..., order[:, None], order]
    xp.copyto(moved[..., stop:, first:stop], 0, where=order[stop:, None] < order[first:stop])
    return moved


def _conclude(result: Array, status: Array, lower: bool, return_status: bool | None) -> Any:
    result = result if lower else transposed(result)
    if on_gpu(status) or any_failed(status):
        namespace(result).copyto(result, np.nan, where=(status != 0)[..., None, None])
    elif not return_status:
        return result
    return conclude(result, status, return_status)


def _insert(factors: Array, p: int, columns: Array, lower: bool, return_status: bool) -> Any:
    """`columns` (..., k, d+k) are the new ones of the matrix whose lower factors these are."""
    count, size = columns.shape[-2:]
    result = zeros_like_factors(factors, size)
    status = launcher_for(factors).insert(factors, result, p if count else size, columns)
    return _conclude(result, status, lower, return_status)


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
        if new.dtype.kind == "c":
            new = new.copy() if lower else new.conj()
            new.imag[..., p] = 0
        return _insert(factors, p, new[..., None, :], lower, return_status)


@returns_array
def insert_many(
    L: ArrayLike, position: int, rows: ArrayLike, *, lower: bool | None = None, return_status: bool = False
) -> Any:
    """Return the factors of ``A = L Lᵀ`` with `k` more rows and columns, in O(k (d+k)²) each.

    Parameters
    ----------
    L : array_like, shape (..., d, d)
    position : int
        Where the first new variable stands in the result. Both `d` and `-k` append.
    rows : array_like, shape (..., k, d+k)
        Rows ``position : position + k`` of the larger matrix. The block where they meet their own columns has to be
        symmetric, or Hermitian.
    lower, return_status
        As in `insert`.

    Returns
    -------
    ndarray, shape (..., d+k, d+k)
        NaN for an item that failed.

    Examples
    --------
    >>> import cholup
    >>> cholup.insert_many([[2.0]], 1, [[2.0, 10.0, 3.0], [0.0, 3.0, 5.0]])
    array([[2., 0., 0.],
           [1., 3., 0.],
           [0., 1., 2.]])
    """
    with together(L=L, rows=rows):
        return_status = check_flag("return_status", return_status)
        factors, lower = check_lower_factors(L, lower, not return_status)
        batch, dim, new = factors.shape[:-2], factors.shape[-1], as_floats("rows", rows, factors.dtype)
        if new.ndim < 2 or new.shape[-1] != dim + new.shape[-2] or not fits(new.shape[:-2], batch):
            wanted = ", ".join([*map(str, batch), "k", f"{dim} + k"])
            raise ValueError(
                f"rows has shape {new.shape}, but must have shape ({wanted}): the k new rows of the larger matrix, "
                "with their own block. For one row, there is insert"
            )
        p = _check_position(position, new.shape[-1], new.shape[-2])
        return _insert(factors, p, conjugated(new, lower), lower, return_status)


def delete(L: ArrayLike, position: int | slice | Sequence[int] | Array, *, lower: bool | None = None) -> Array:
    """Return the factors of ``A = L Lᵀ`` without the `k` rows and columns at `position`, shape (..., d-k, d-k).

    `position` is an integer, a slice, or a sequence of distinct integers in any order. Negative ones count from the
    end. Singular factors are welcome.

    Raises
    ------
    FactorError
        If what is kept of a factor is not finite. That item's result is NaN.

    Examples
    --------
    >>> import cholup
    >>> cholup.delete([[1.0, 0.0], [3.0, 4.0]], 0)
    array([[5.]])
    >>> cholup.delete([[1.0, 0.0, 0.0], [3.0, 4.0, 0.0], [1.0, 1.0, 1.0]], [0, -1])
    array([[5.]])
    """
    with together(L=L):
        factors, lower = check_lower_factors(L, lower, True)
        dim = factors.shape[-1]
        places = _check_positions(position, dim)
        result, first = zeros_like_factors(factors, dim - len(places)), places[0] if places else dim
        if places and places[-1] - first >= len(places):
            factors = _side_by_side(factors, places)
        deleted: Array = _conclude(result, launcher_for(factors).delete(factors, result, first), lower, None)
    return deleted
