"""Inserting and deleting a variable, by array operations around the launcher's kernels. `result` comes as zeros."""

import math
from typing import Any

import numpy as np

from .._core.arrays import Array, namespace
from .._core.jobs import Samples
from .._core.packed import diagonals
from .._core.status import Status


def _copy_around(launcher: Any, source: Array, target: Array, p: int) -> None:
    """Copy the triangle but for variable `p` of the larger one, and turn the pivots before it positive."""
    source_rest, target_rest = (p, p + 1) if source.shape[-1] < target.shape[-1] else (p + 1, p)
    launcher.copy(source[..., :p, :p], target[..., :p, :p])
    target[..., target_rest:, :p] = source[..., source_rest:, :p]
    launcher.copy(source[..., source_rest:, source_rest:], target[..., target_rest:, target_rest:])
    columns = target[..., :p]
    columns *= (
        namespace(columns).where(columns.diagonal(axis1=-2, axis2=-1) < 0, -1, 1).astype(columns.dtype)[..., None, :]
    )
    columns += 0.0  # no negative zeros above the diagonal


def _all_finite(array: Array, axes: tuple[int, ...]) -> Array:
    finite: Array = namespace(array).isfinite(array).all(axis=axes)
    return finite


def _has_margin(factors: Array, result: Array, p: int, diagonal: Array) -> Array:
    """Whether 1 − p·p, the ratio of the determinants over the new diagonal entry, is above its rounding."""
    xp, old, new = namespace(factors), diagonals(factors), diagonals(result)
    least = float(np.finfo(result.dtype).eps) * (4 + 2 * math.sqrt(result.shape[-1]))  # as in update.cu
    with np.errstate(all="ignore"):
        later = xp.log(xp.abs(new[..., p + 1 :] / old[..., p:])).sum(axis=-1)
        enough: Array = 2 * (xp.log(new[..., p] / xp.sqrt(diagonal)) + later) > math.log(least)
    return enough


def insert(launcher: Any, factors: Array, result: Array, p: int, column: Array) -> Array:
    xp, batch = namespace(factors), factors.shape[:-2]
    _copy_around(launcher, factors, result, p)
    intact = _all_finite(result, (-2, -1))
    # L₁₁ l = a₁,  pivot² = a₂ − l·l,  below = (a₃ − L₃₁ l) / pivot,  and L₃₃ gives up below·belowᵀ.
    row, solved = launcher.solve(
        result[..., :p, :p], column[..., :p], batch, forward=True, backward=False, squared=False
    )
    with np.errstate(all="ignore"):
        pivot = xp.sqrt(column[..., p] - (row * row).sum(axis=-1))
        below = (column[..., p + 1 :] - (result[..., p + 1 :, :p] @ row[..., None])[..., 0]) / pivot[..., None]
    result[..., p, :p], result[..., p, p], result[..., p + 1 :, p] = row, pivot, below
    removed = launcher.update(result[..., p + 1 :, p + 1 :], Samples(below, -1.0, 1.0, None, batch))
    definite = _has_margin(factors, result, p, column[..., p]) & (removed == 0)
    status = xp.where(definite, Status.OK.value, Status.NOT_POSITIVE_DEFINITE.value)
    status = xp.where(solved == Status.SINGULAR.value, Status.SINGULAR.value, status)
    status = xp.where(intact & (removed != Status.BAD_FACTOR.value), status, Status.BAD_FACTOR.value)
    return xp.where(_all_finite(column, (-1,)), status, Status.NOT_FINITE.value).astype(np.int8)  # type: ignore[no-any-return]


def delete(launcher: Any, factors: Array, result: Array, p: int) -> Array:
    _copy_around(launcher, factors, result, p)
    added = launcher.update(result[..., p:, p:], Samples(factors[..., p + 1 :, p], 1.0, 1.0, None, factors.shape[:-2]))
    fine = _all_finite(result[..., :p], (-2, -1)) & (added == 0)
    return namespace(factors).where(fine, Status.OK.value, Status.BAD_FACTOR.value).astype(np.int8)  # type: ignore[no-any-return]
