"""Checks a filter's matrices and observations, and gives them the axes that the kernel takes."""

import contextlib
import math
from typing import Any

import numpy as np

from .._checks.arguments import fits
from .._checks.conversion import as_array, working_dtype
from .._checks.tables import LISTS
from .._core.arrays import FLOAT32, FLOAT64, Array, Shape, cast, gram, on_gpu
from .._core.status import Causes, Status, any_failed
from .._cpu import factoring

_COVARIANCES = "Q", "R", "covariance"
_FAULTS = {
    Status.NOT_FINITE: "holds NaN or infinity: for a start that says nothing, use a large number such as 1e12",
    Status.NOT_SYMMETRIC: "is not symmetric: if it is a factor L, pass L @ L.mT, and if that is noise, (A + A.mT) / 2",
    Status.NOT_POSITIVE_DEFINITE: "is not positive semidefinite: it gives some direction a negative variance",
}


def _causes(not_finite: str, noise: str) -> Causes:
    """For the failures that the kernel finds in what a call brings."""
    return {status: f"{noise} {fault}" for status, fault in _FAULTS.items()} | {
        Status.NOT_FINITE: not_finite,
        Status.SINGULAR: "an observed value contradicts a forecast that has no variance",
    }


CAUSES = {
    "update": _causes("y holds infinity, or H or R holds NaN or infinity", "R"),
    "predict": _causes("F, Q or offset holds NaN or infinity", "Q"),
    "series": _causes("Y holds infinity, or F, H, Q, R or offset holds NaN or infinity", "Q or R"),
}


def on_host(name: str, value: Any) -> Any:
    if on_gpu(value):
        raise TypeError(f"{name} is on the GPU, and a KalmanFilter works on the CPU only: pass {name}.get()")
    return value


def host_array(name: str, value: Any) -> Array:
    return as_array(name, value if type(value) is np.ndarray else on_host(name, value))


def _with_nan_in_gaps(value: Any) -> Any:
    if isinstance(value, LISTS):
        return [part if type(part) is float else np.nan if part is None else _with_nan_in_gaps(part) for part in value]
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and np.ma.is_masked(value):
        return np.where(np.ma.getmaskarray(value), np.nan, np.ma.getdata(value))
    return value


def as_observations(name: str, value: Any) -> Array:
    """In any real dtype, with NaN for what is missing."""
    return as_array(name, value if type(value) is np.ndarray else _with_nan_in_gaps(on_host(name, value)))


def _factored(matrices: Array) -> tuple[Array, Array]:
    return factoring.cholesky(matrices, None, None, lower=True, semidefinite=True, blanks=True)


def _widened(matrices: Array) -> Array:
    """float32 covariances in float64. One that is valid only up to float32's rounding is rebuilt from its factor."""
    wide = matrices.astype(FLOAT64)
    doubtful = _factored(wide)[1] != 0
    if doubtful.any():
        factors, status = _factored(matrices[doubtful])
        wide[doubtful] = np.where(status[:, None, None] == 0, gram(factors.astype(FLOAT64)), wide[doubtful])
    return wide


def _shape_error(name: str, found: Shape, own: Shape, front: Shape, timed: bool) -> ValueError:
    message = f"{name} has shape {found}, but must have shape {own}"
    if front:
        which = "each item and row" if timed else "each item"
        message += f" if it is shared, or {(*front, *own)} with one for {which} (axes of size 1 in front broadcast)"
    extra = found[: max(len(found) - len(own), 0)]
    if name in _COVARIANCES:
        message += "; a scalar is that multiple of the identity"
    if name in _COVARIANCES and found == own[:1]:
        message += f". If these are variances, pass np.diag({name})"
    elif len(found) < len(own) and np.prod(found) == np.prod(own):
        message += f". Pass np.reshape({name}, {own})"
    elif timed and extra and found[len(extra) :] == own:
        if extra == front[-1:]:
            message += f". If it varies by row alone, pass {name}[{'None, ' * (len(front) - 1)}:]"
        if extra == front[:-1]:
            message += f". If it varies by item alone, pass {name}[{':, ' * len(extra)}None]"
    return ValueError(message)


def check_matrix(name: str, value: Any, own: Shape, front: Shape, timed: bool = False) -> Array:
    """A matrix or vector in float64, with only its `own` axes, or with those of `front` too, perhaps of size 1."""
    array = host_array(name, value)
    if array.shape != own:
        if not array.ndim and name in _COVARIANCES:
            return np.diag(np.full(own[0], array, FLOAT64))
        if not array.ndim and name == "mean":
            return np.full(own, array, FLOAT64)
        if array.shape[len(front) :] != own or not fits(array.shape[: len(front)], front):
            raise _shape_error(name, array.shape, own, front, timed)
    if array.dtype != FLOAT64 and name in _COVARIANCES and working_dtype(array) == FLOAT32:
        return _widened(cast(array, FLOAT32))
    return cast(array, FLOAT64)


def count_rows(name: str, matrix: Array, shape: str) -> int:
    """Of F or H, whose rows set the sizes that all else is held to."""
    if matrix.ndim < 2:
        hint = f": for a single row, pass np.atleast_2d({name})"
        raise ValueError(f"{name} has shape {matrix.shape}, but must be a matrix, {shape}, or a batch of them{hint}")
    return int(matrix.shape[-2])


def check_finite(name: str, array: Array) -> None:
    if not np.isfinite(array).all():
        place = ", ".join(map(str, np.argwhere(~np.isfinite(array))[0]))
        raise ValueError(f"{name} must be finite, but {name}[{place}] is {array[~np.isfinite(array)][0]}")


def check_covariance(name: str, matrices: Array) -> Array:
    """Returns the lower factors."""
    factors, status = _factored(matrices)
    if any_failed(status):
        place = tuple(np.argwhere(status)[0])
        which = f"{name}[{', '.join(map(str, place))}]" if place else "it"
        raise ValueError(f"{name} must be a covariance, but {which} {_FAULTS[Status(int(status[place]))]}")
    return factors


def check_one(name: str, matrices: Array) -> Array:
    """Returns the matrix that all items have, for a pooled fit to start from and to keep the correlations of."""
    each = matrices.reshape(math.prod(matrices.shape[:-2]), *matrices.shape[-2:])
    if np.count_nonzero(each != each[:1]):
        hint = f"fit a filter that was made with a shared {name}, such as their mean"
        raise ValueError(f"pooled=True needs one {name} to start from, but the items' differ: {hint}")
    return each[0] if len(each) else matrices


def check_observation(y: Array, shape: Shape, m: int, indexed: bool) -> Array:
    """Returns it as the kernel takes it."""
    if y.shape == (*shape, m):
        return y[..., None, :]
    if not indexed and y.shape[-1:] == (m,) and (y.ndim == 1 or fits(y.shape[:-1], shape)):
        return for_kernel(y, 1, len(shape))
    hint = ""
    if m == 1 and y.shape == shape:
        hint = ": pass np.expand_dims(y, -1)"
    elif not indexed and y.ndim == len(shape) + 2 and y.shape[-1] == m:
        hint = ". For several rows in turn, call scan"
    elif not indexed and y.ndim == 2 and len(shape) == 1 and y.shape[-1] == m:
        hint = ". To send observations to items of your choice, pass index="
    which = "entry of index" if indexed else "item"
    raise ValueError(f"y has shape {y.shape}, but must have shape {(*shape, m)}, H's rows for each {which}{hint}")


def check_candidates(y: Array, batch: Shape, m: int) -> tuple[Array, Shape]:
    """Observations with every axis of their broadcast with the batch, and the shape of that broadcast."""
    if y.shape[-1:] == (m,):
        if (front := y.ndim - 1 - len(batch)) < 0:
            y, front = y[(None,) * -front], 0
        if y.shape[front:-1] in (batch, (1,) * len(batch)):
            return y, y.shape[:front] + batch
        with contextlib.suppress(ValueError):
            return y, np.broadcast_shapes(y.shape[:-1], batch)
    hint = f": to measure every row from every item, pass y[:{', None' * len(batch)}]" if y.shape[1:] == (m,) else ""
    raise ValueError(f"y has shape {y.shape}, but must end in {m} values, and broadcast with {(*batch, m)}{hint}")


def check_series(Y: Array, batch: Shape, m: int) -> int:
    """Returns the number of rows."""
    if Y.ndim == len(batch) + 2 and Y.shape[-1] == m and fits(Y.shape[:-2], batch):
        return int(Y.shape[-2])
    hint = " (batch axes of size 1 broadcast)" if batch else ""
    if m == 1 and Y.ndim == len(batch) + 1 and fits(Y.shape[:-1], batch):
        hint = ": pass np.expand_dims(Y, -1)"
    elif m == 1 and Y.ndim == 2 and Y.shape[1:] == batch:
        hint = ": if its columns are the series, pass np.expand_dims(np.transpose(Y), -1)"
    elif batch and Y.ndim == 2 and Y.shape[-1] == m:
        hint = f": to give every item these rows, pass np.asarray(Y)[{'None, ' * len(batch)}:]"
    expected = ", ".join(map(str, (*batch, "T", m)))
    raise ValueError(f"Y has shape {Y.shape}, but must have shape ({expected}), T rows for each item{hint}")


def for_kernel(array: Array, own_axes: int, batch_axes: int) -> Array:
    """A view with every batch axis and one for the steps, of an array that has none of them, the first, or all."""
    front = array.ndim - own_axes
    if not front:
        return array[(None,) * (batch_axes + 1)]
    return array if front > batch_axes else array[(slice(None),) * front + (None,)]
