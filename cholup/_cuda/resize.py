"""Inserting and deleting variables, by array operations around the launcher's kernels. `result` comes as zeros."""

import math
from typing import Any

import numpy as np

from .._core.arrays import Array, namespace, transposed
from .._core.jobs import Rows
from .._core.packed import diagonals
from .._core.status import Status


def _copy_around(launcher: Any, source: Array, target: Array, p: int) -> None:
    """Copy the triangle but for the larger one's extra variables from `p` on, and turn earlier pivots positive."""
    extra = target.shape[-1] - source.shape[-1]
    source_rest, target_rest = p + max(-extra, 0), p + max(extra, 0)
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


def _change(launcher: Any, rest: Array, columns: Array, weight: float) -> Array:
    rows = Rows(transposed(columns), weight, 1.0, None, rest.shape[:-2])
    one = columns.shape[-1] == 1
    status: Array = launcher.update(rest, rows.only_row()) if one else launcher.update_many(rest, rows)
    return status


def _solve_each(launcher: Any, factors: Array, vectors: Array, squared: bool) -> tuple[Array, Array]:
    """L⁻¹ for each item's vectors (..., k, d)."""
    shape = *factors.shape[:-2], vectors.shape[-2]
    first = namespace(vectors).moveaxis(vectors, -2, 0)
    solved, status = launcher.solve(
        factors, first, (shape[-1], *shape[:-1]), forward=True, backward=False, squared=squared
    )
    return namespace(vectors).moveaxis(solved, 0, len(shape) - 1), status


def _have_margins(launcher: Any, trailing: Array, scales: Array, dim: int) -> Array:
    """Whether 1 / (A⁻¹)ⱼⱼ Aⱼⱼ, the share that the others leave of each new variable, is above its rounding."""
    units = namespace(scales).eye(scales.shape[-1], trailing.shape[-1], dtype=scales.dtype) * scales[..., None]
    least = float(np.finfo(scales.dtype).eps) * (4 + 2 * math.sqrt(dim))  # as in update.cu
    enough: Array = namespace(scales).all(_solve_each(launcher, trailing, units, True)[0] * least < 1, axis=-1)
    return enough


def insert(launcher: Any, factors: Array, result: Array, p: int, columns: Array) -> Array:
    xp, stop = namespace(factors), p + columns.shape[-2]
    _copy_around(launcher, factors, result, p)
    intact = _all_finite(result, (-2, -1))
    # L₁₁ L₂₁ᵀ = A₁₂. A new column is what the earlier ones leave of A's, over its pivot. L₃₃ gives up L₃₂ L₃₂ᵀ.
    result[..., p:stop, :p], solved = _solve_each(launcher, result[..., :p, :p], columns[..., :p], False)
    with np.errstate(all="ignore"):
        for j in range(p, stop):
            left = columns[..., j - p, j:] - (result[..., j:, :j] @ result[..., j, :j, None])[..., 0]
            pivot = xp.sqrt(left[..., :1])
            result[..., j : j + 1, j], result[..., j + 1 :, j] = pivot, left[..., 1:] / pivot
        removed = _change(launcher, result[..., stop:, stop:], result[..., stop:, p:stop], -1.0)
        block = columns[..., p:stop]
        scales = xp.sqrt(xp.abs(diagonals(block)))
        tolerance = math.sqrt(np.finfo(block.dtype).eps) * scales[..., None] * scales[..., None, :]
        lopsided = (xp.abs(block - transposed(block)) > tolerance).any(axis=(-2, -1))
        definite = _have_margins(launcher, result[..., p:, p:], scales, result.shape[-1]) & (removed == 0)
    status = xp.where(definite, Status.OK.value, Status.NOT_POSITIVE_DEFINITE.value)
    status = xp.where((solved == Status.SINGULAR.value).any(axis=0), Status.SINGULAR.value, status)
    status = xp.where(intact & (removed != Status.BAD_FACTOR.value), status, Status.BAD_FACTOR.value)
    status = xp.where(lopsided, Status.NOT_SYMMETRIC.value, status)
    return xp.where(_all_finite(columns, (-2, -1)), status, Status.NOT_FINITE.value).astype(np.int8)  # type: ignore[no-any-return]


def delete(launcher: Any, factors: Array, result: Array, p: int) -> Array:
    stop = p + factors.shape[-1] - result.shape[-1]
    _copy_around(launcher, factors, result, p)
    added = _change(launcher, result[..., p:, p:], factors[..., stop:, p:stop], 1.0)
    fine = _all_finite(result[..., :p], (-2, -1)) & (added == 0)
    return namespace(factors).where(fine, Status.OK.value, Status.BAD_FACTOR.value).astype(np.int8)  # type: ignore[no-any-return]
