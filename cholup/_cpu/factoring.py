"""Factors stacks of matrices: small ones in the kernels, and large ones one by one in NumPy's LAPACK."""

from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.status import Status
from . import loader


def _blank(dtype: np.dtype[Any]) -> complex:
    return complex(np.nan, np.nan) if dtype.kind == "c" else np.nan


def _definite(matrix: Array, lower: bool, margin: float) -> Array | None:
    try:
        factor: Array = np.linalg.cholesky(matrix, upper=not lower)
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
    with np.errstate(all="ignore"):
        factor = _definite(matrix, lower, tolerances[0])
        if factor is None and semidefinite:
            factor = _semidefinite(matrix if lower else matrix.T, *tolerances[1:])
            return factor if lower or factor is None else factor.T
    return factor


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
            return factor.reshape(matrices.shape), status
        if out is not None and (blanks or factor is not None):
            out[place] = _blank(matrices.dtype) if factor is None else factor
    return np.full(matrices.shape, _blank(matrices.dtype), matrices.dtype) if out is None else out, status
