"""Adding a variable to a factored matrix, and removing one."""

from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import check_flag, check_integer, check_lower_factors, fits
from .._checks.conversion import as_floats
from .._checks.output import zeros_like_factors
from .._core.arrays import Array, conjugated, namespace, on_gpu, transposed
from .._core.status import Status, conclude
from .._devices import launcher_for, together
from .solves import whiten
from .updates import downdate, update


def _check_position(position: Any, size: int) -> int:
    """A position among `size` variables, from the end if negative."""
    place = check_integer("position", position)
    if not -size <= place < size:
        raise IndexError(f"position {place} is out of range for {size} variables")
    return place % size


def _copy_around(source: Array, target: Array, position: int, source_rest: int, target_rest: int) -> None:
    """Copy the triangle, with the variables from `source_rest` on moved to `target_rest`."""
    launcher_for(source).copy(source[..., :position, :position], target[..., :position, :position])
    target[..., target_rest:, :position] = source[..., source_rest:, :position]
    launcher_for(source).copy(source[..., source_rest:, source_rest:], target[..., target_rest:, target_rest:])


def _make_diagonal_positive(columns: Array) -> None:
    """Take the sign or phase of its pivot out of each of the first columns of a lower triangle."""
    pivots = columns.diagonal(axis1=-2, axis2=-1)
    negative = pivots.real < 0
    if pivots.dtype.kind == "c" and pivots.imag.any():
        with np.errstate(all="ignore"):
            sizes, k = np.abs(pivots), np.arange(pivots.shape[-1])
            phases = np.where(sizes == 0, 1, pivots.real / sizes - 1j * (pivots.imag / sizes))
            columns *= (phases / np.abs(phases))[..., None, :]  # a subnormal size has too few digits to divide by
        columns[..., k, k] = sizes
        columns += 0.0
    elif on_gpu(negative) or negative.any():
        columns *= namespace(columns).where(negative, -1, 1).astype(columns.dtype)[..., None, :]
        columns += 0.0  # no negative zeros above the diagonal


def _all_finite(array: Array, axes: tuple[int, ...]) -> Array:
    finite: Array = namespace(array).isfinite(array).all(axis=axes)
    return finite


@overload
def insert(
    L: ArrayLike, position: int, column: ArrayLike, *, lower: bool = ..., return_status: Literal[False] = ...
) -> Array: ...
@overload
def insert(
    L: ArrayLike, position: int, column: ArrayLike, *, lower: bool = ..., return_status: Literal[True]
) -> tuple[Array, Array]: ...
@overload
def insert(
    L: ArrayLike, position: int, column: ArrayLike, *, lower: bool = ..., return_status: bool
) -> Array | tuple[Array, Array]: ...
def insert(L: ArrayLike, position: int, column: ArrayLike, *, lower: bool = True, return_status: bool = False) -> Any:
    """Return the factors of ``A = L Lᵀ`` with one more row and column, in O(d²) each.

    Parameters
    ----------
    L : array_like, shape (..., d, d)
    position : int
        Where the new variable stands in the result. -1 is the last place, as is `d`.
    column : array_like, shape (..., d+1)
        The new column of `A`, with its diagonal entry at `position`. That entry's imaginary part is ignored.
    lower : bool
        False if `L` and the result are upper triangular.
    return_status : bool
        Return each item's `Status` as well, instead of raising if some failed.

    Returns
    -------
    ndarray, shape (..., d+1, d+1)
        NaN for an item that failed: the larger matrix has to be positive definite.

    Examples
    --------
    >>> import cholup
    >>> cholup.insert([[2.0]], 1, [2.0, 10.0])
    array([[2., 0.],
           [1., 3.]])
    """
    with together(L=L, column=column):
        factors, return_status = check_lower_factors(L, lower), check_flag("return_status", return_status)
        batch, size = factors.shape[:-2], factors.shape[-1] + 1
        p, new = _check_position(position, size), as_floats("column", column, factors.dtype)
        if new.shape[-1:] != (size,) or not fits(new.shape[:-1], batch):
            raise ValueError(
                f"column has shape {new.shape}, but must have shape {(*batch, size)}: each new row, diagonal included"
            )
        xp, new = namespace(factors), conjugated(new, not lower)
        result = zeros_like_factors(factors, size)
        _copy_around(factors, result, p, p, p + 1)
        intact = _all_finite(result, (-2, -1))
        _make_diagonal_positive(result[..., :p])
        # L₁₁ l = a₁,  pivot² = a₂ − lᴴl,  below = (a₃ − L₃₁ l) / pivot,  and L₃₃ gives up below·belowᴴ.
        row, solved = whiten(result[..., :p, :p], new[..., :p], return_status=True)
        with np.errstate(all="ignore"):
            pivot = xp.sqrt(new[..., p].real - (conjugated(row) * row).real.sum(axis=-1))
            below = (new[..., p + 1 :] - (result[..., p + 1 :, :p] @ row[..., None])[..., 0]) / pivot[..., None]
        result[..., p, :p], result[..., p, p], result[..., p + 1 :, p] = conjugated(row), pivot, below
        rest = result[..., p + 1 :, p + 1 :]
        _, removed = downdate(rest, below, out=rest, return_status=True)
        status = xp.where((pivot > 0) & (removed == 0), Status.OK.value, Status.NOT_POSITIVE_DEFINITE.value)
        status = xp.where(solved == Status.SINGULAR.value, Status.SINGULAR.value, status)
        status = xp.where(intact & (removed != Status.BAD_FACTOR.value), status, Status.BAD_FACTOR.value)
        finite = (
            _all_finite(new[..., :p], (-1,)) & xp.isfinite(new[..., p].real) & _all_finite(new[..., p + 1 :], (-1,))
        )
        status = xp.where(finite, status, Status.NOT_FINITE.value).astype(np.int8)
        xp.copyto(result, np.nan, where=(status != 0)[..., None, None])
        return conclude(result if lower else transposed(result), status, return_status)


def delete(L: ArrayLike, position: int, *, lower: bool = True) -> Array:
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
        factors = check_lower_factors(L, lower)
        p = _check_position(position, factors.shape[-1])
        xp = namespace(factors)
        result = zeros_like_factors(factors, factors.shape[-1] - 1)
        _copy_around(factors, result, p, p + 1, p)
        _make_diagonal_positive(result[..., :p])
        # The later variables take over what they shared with the deleted one.
        rest = result[..., p:, p:]
        _, added = update(rest, factors[..., p + 1 :, p], out=rest, return_status=True)
        status = xp.where(
            _all_finite(result[..., :p], (-2, -1)) & (added == 0), Status.OK.value, Status.BAD_FACTOR.value
        )
        xp.copyto(result, np.nan, where=(status != 0)[..., None, None])
        deleted: Array = conclude(result if lower else transposed(result), status.astype(np.int8), None)
    return deleted
