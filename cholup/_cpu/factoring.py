"""Factors stacks of matrices: small ones in the kernels, and large ones one by one with NumPy's BLAS and LAPACK."""

from typing import Any, Literal

import numpy as np

from .._core.arrays import Array
from .._core.status import Status
from . import loader

_PANEL_COLUMNS = 96


def _blank(dtype: np.dtype[Any]) -> complex:
    return complex(np.nan, np.nan) if dtype.kind == "c" else np.nan


def _by_panels(matrix: Array, order: Literal["C", "F"]) -> Array:
    """The lower factor, a few columns at a time: NumPy would make two to four copies of a whole matrix."""
    dim, kernels = len(matrix), loader.active.kernels_for(matrix.dtype)
    if dim <= 4 * _PANEL_COLUMNS:  # where the panels would save little
        return np.linalg.cholesky(matrix)
    factor = np.zeros(matrix.shape, matrix.dtype, order)
    for start in range(0, dim, _PANEL_COLUMNS):
        stop = min(start + _PANEL_COLUMNS, dim)
        panel = factor[start:, :start] @ factor[start:stop, :start].conj().T
        np.subtract(matrix[start:, start:stop], panel, out=panel)
        corner, below = np.linalg.cholesky(panel[: stop - start]), panel[stop - start :]
        factor[start:stop, start:stop] = corner
        # Rows of L₂₁ = A₂₁ L₁₁⁻ᴴ. One that overflows is NaN, and so is its pivot later.
        status = np.zeros(len(below), np.int8)
        kernels.solve(corner.conj(), below, factor[stop:, start:stop], status, True, False, None)
    return factor


def _definite(matrix: Array, order: Literal["C", "F"], margin: float) -> Array | None:
    try:
        factor = _by_panels(matrix, order)
    except np.linalg.LinAlgError:
        return None
    return factor if (factor.diagonal().real / np.sqrt(matrix.diagonal().real) > margin**0.5).all() else None


def _semidefinite(matrix: Array, negligible: float, tolerated: float) -> Array | None:
    """The lower factor. NumPy has no pivoted Cholesky, so eigenvectors give the columns, and QR folds them."""
    sizes = np.sqrt(np.maximum(matrix.diagonal().real, 0))
    if matrix[sizes == 0].any():
        return None
    units = np.where(sizes > 0, sizes, 1)
    scaled = matrix / units
    scaled /= units[:, None]
    if not np.isfinite(scaled).all():
        return None
    values, vectors = np.linalg.eigh(scaled)
    del scaled
    if values[0] < -tolerated:
        return None
    kept = values > max(negligible, -values[0])
    columns = np.asarray(np.linalg.qr((vectors[:, kept] * np.sqrt(values[kept])).T, mode="r")).T
    factor = np.zeros(matrix.shape, matrix.dtype)
    factor[:, : columns.shape[1]] = columns * np.where(columns.diagonal().real < 0, -sizes[:, None], sizes[:, None])
    return factor


def _large(matrix: Array, lower: bool, semidefinite: bool, tolerances: tuple[float, float, float]) -> Array | None:
    matrix = matrix if lower else matrix.T  # Rᵀ is the lower factor of Aᵀ
    with np.errstate(all="ignore"):
        factor = _definite(matrix, "C" if lower else "F", tolerances[0])
        if factor is None and semidefinite:
            factor = _semidefinite(matrix, *tolerances[1:])
    return factor if lower or factor is None else factor.T


def cholesky(
    matrices: Array, out: Array | None, mask: Array | None, lower: bool, semidefinite: bool, blanks: bool
) -> tuple[Array, Array]:
    """The factors and the status. With `blanks`, an item that is skipped or fails becomes NaN."""
    kernels, batch, dim = loader.active.kernels_for(matrices.dtype), matrices.shape[:-2], matrices.shape[-1]
    status = np.zeros(batch, np.int8)
    in_lanes = kernels.factors_in_lanes(status.size, dim)
    if out is None and (in_lanes or status.size > 1):  # or else LAPACK's result will do
        out = np.empty(matrices.shape, matrices.dtype)
    if in_lanes and out is not None:
        source, target = (matrices, out) if lower else (matrices.mT, out.mT)  # Rᵀ is the lower factor of Aᵀ
        kernels.cholesky(source, target, mask, status, semidefinite, blanks)
        return out, status
    kernels.screen_matrices(matrices, mask, status)
    used, tolerances = None if mask is None else np.broadcast_to(mask, batch), kernels.factoring_tolerances(dim)
    for place in np.ndindex(batch):
        factor = None
        if not status[place] and (used is None or used[place]):
            factor = _large(matrices[place], lower, semidefinite, tolerances)
            status[place] = Status.NOT_POSITIVE_DEFINITE if factor is None else Status.OK
        if out is None and factor is not None:
            return np.ascontiguousarray(factor).reshape(matrices.shape), status
        if out is not None and (blanks or factor is not None):
            out[place] = _blank(matrices.dtype) if factor is None else factor
    return np.full(matrices.shape, _blank(matrices.dtype), matrices.dtype) if out is None else out, status
