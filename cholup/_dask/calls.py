"""The two public calls, and their checks, which read shapes and dtypes but compute nothing."""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import Array as GraphArray
from dask.base import is_dask_collection, tokenize
from dask.delayed import Delayed

from .._checks.arguments import check_factors, check_mask, check_weight
from .._checks.conversion import as_array, working_dtype
from .._checks.labels import match_columns
from .._checks.samples import check_rows_shape
from .._core.arrays import FLOAT64, Array, Shape, on_gpu
from .._factors.triangle import check_lower
from .._models.covariance import StreamingCovariance
from .._models.inputs import check_targets
from .._models.least_squares import RecursiveLeastSquares
from . import parts
from .graph import Plan, is_lazy


def _checked(name: str, value: Any, allow_complex: bool = False) -> Any:
    """A Dask array of known shape, or else a NumPy array, of numbers."""
    if on_gpu(value._meta if is_lazy(value) else value):
        raise TypeError(f"{name} is on a GPU, but cholup.dask works on the host: pass NumPy data")
    if is_lazy(value):
        as_array(name, np.empty(0, value.dtype), allow_complex)
        if any(math.isnan(size) for size in value.shape):
            raise ValueError(f"{name} has chunks of unknown size: call {name}.compute_chunk_sizes() first")
        return value
    if is_dask_collection(value):
        raise TypeError(
            f"{name} is a lazy {type(value).__name__}, not a Dask array, and would be computed whole: "
            "pass .data of an xarray, .to_dask_array(lengths=True) of a frame, or dask.array.from_delayed()"
        )
    return as_array(name, value, allow_complex)


def _stand_in(array: Any, dtype: Any = FLOAT64) -> Array:
    """An array of the same shape that takes no memory, for the checks that the eager calls use."""
    return np.broadcast_to(np.zeros((), dtype), array.shape)


def _check_rows(batch: Shape, dim: int, dtype: np.dtype[Any], X: Any, weight: Any, mask: Any) -> tuple[Any, Any, Any]:
    if da.Array is not GraphArray:
        raise NotImplementedError(
            "cholup.dask does not work with Dask's array.query-planning: "
            "call dask.config.set({'array.query-planning': False}) before dask.array is first imported"
        )
    if not is_dask_collection(X):
        raise TypeError(
            f"X must be a Dask array, but is a {type(X).__name__}: "
            "wrap it with dask.array.from_array, or call the update_many that is not lazy"
        )
    X, weight = _checked("X", X, dtype.kind == "c"), _checked("weight", weight)
    shape = check_rows_shape(X, batch, dim)
    check_weight(_stand_in(weight), shape, FLOAT64)
    if mask is not None:
        mask = _checked("mask", mask)
        check_mask(_stand_in(mask, bool) if is_lazy(mask) else mask, shape)
    if not is_lazy(weight) and not is_lazy(mask):
        parts.refuse_negative(weight, mask)
    return X, weight, mask


def _check_targets(y: Any, shape: Shape, own: Shape, dtype: np.dtype[Any]) -> Any:
    if y is None:
        raise TypeError("y is missing, and a RecursiveLeastSquares needs it")
    check_targets(y := _checked("y", y, dtype.kind == "c"), shape, own)
    return y


def update_many(L: Any, X: Any, *, weight: Any = 1.0, mask: Any = None) -> Any:
    """Return, as a Dask array, the Cholesky factors of ``L Lᵀ + Σⱼ weightⱼ·Xⱼ Xⱼᵀ``. Nothing is computed yet.

    Parameters
    ----------
    L : array_like or Dask array, shape (..., d, d)
        Lower triangular; it may be singular, or zero.
    X : Dask array, shape (..., k, d)
        Chunked in any way over the batch and the rows. Batch axes of size 1 broadcast.
    weight : scalar, array_like or Dask array, shape (..., k)
        Not negative in any row in use.
    mask : scalar, array_like or Dask array, shape (..., k), optional
        Rows where it is zero are skipped. An item with no row in use keeps its bits.

    Returns
    -------
    Dask array, shape (..., d, d)
        In `X`'s batch chunks, which are independent. Computing one in which an item fails raises `FactorError`,
        which names that chunk's failed items by their places in the whole batch.

    Examples
    --------
    >>> import cholup.dask, dask.array as da
    >>> cholup.dask.update_many([[3.0]], da.ones((16, 1), chunks=4)).compute().round(12)
    array([[5.]])
    """
    if is_dask_collection(L) or on_gpu(L):
        L = _checked("L", L, allow_complex=True)
        dtype = check_factors(_stand_in(L, working_dtype(L))).dtype
    else:
        L = check_factors(L)
        check_lower(L, None, waits=True, has_flag=False)
        dtype = L.dtype
    batch, dim = L.shape[:-2], L.shape[-1]
    X, weight, mask = _check_rows(batch, dim, dtype, X, weight, mask)
    plan = Plan(parts.FactorReducer(dim, dtype), batch, {"L": L}, [X], weight, mask)
    name = f"cholup-update-many-{plan.token}"
    outputs = {
        (name, *index, 0, 0): (partial(parts.chunk_of_factors, batch, place), total)
        for index, place, total in plan.totals()
    }
    return da.Array(plan.graph(name, outputs), name, (*plan.chunks, (dim,), (dim,)), dtype=dtype)


def fit(
    model: StreamingCovariance | RecursiveLeastSquares, X: Any, y: Any = None, *, weight: Any = 1.0, mask: Any = None
) -> Any:
    """Return, as a Delayed, a copy of `model` that has also seen the rows, in order. Nothing is computed yet.

    Parameters
    ----------
    model : StreamingCovariance or RecursiveLeastSquares
        On the CPU, and without a window or a half-life. It is copied now, and never changed.
    X : Dask array, shape (..., k, d)
        Chunked in any way over the batch and the rows. Batch axes of size 1 broadcast.
    y : array_like or Dask array, shape (..., k) or (..., k, targets)
        For a `RecursiveLeastSquares` only.
    weight, mask
        As in `update_many`.

    Returns
    -------
    Delayed
        If items fail, computing it raises `FactorError`, with the status of the whole batch. The error's `result`
        is the model, in which those items have seen none of the rows.

    Examples
    --------
    >>> import cholup.dask, dask.array as da
    >>> X = da.arange(9, chunks=2)[:, None]
    >>> cholup.dask.fit(cholup.StreamingCovariance(1), X).compute().mean.round(12)
    array([4.])
    """
    if not isinstance(model, StreamingCovariance | RecursiveLeastSquares):
        hint = ": compute it first" if is_dask_collection(model) else ": for factors, call cholup.dask.update_many"
        raise TypeError(
            f"model must be a StreamingCovariance or a RecursiveLeastSquares, but is a {type(model).__name__}{hint}"
        )
    if model.device != "cpu":
        raise TypeError("model is on a GPU, but cholup.dask works on the host: make or load it with device='cpu'")
    settings, arrays = model._state()
    if settings["window"] is not None:
        raise ValueError(
            "model has a window, and windows cannot merge: pass the last rows to the model's own update_many instead"
        )
    if model.halflife is not None:
        raise ValueError(
            "model has a halflife, and fit takes no times: give each chunk to a model's own update_many, and merge "
            "those in any order"
        )
    X, weight, mask = _check_rows(model.batch, model.dim, model.dtype, X, weight, mask)
    target_labels = settings["target_labels"]
    if model._design.targets and not is_dask_collection(y):
        y, target_labels = match_columns("y", y, target_labels)
    if isinstance(model, RecursiveLeastSquares):
        reducer = parts.ModelReducer(RecursiveLeastSquares, settings)
        data = [X, _check_targets(y, (*model.batch, X.shape[-2]), model._design.targets, model.dtype)]
    elif y is None:
        reducer, data = parts.ModelReducer(StreamingCovariance, settings), [X]
    else:
        raise TypeError("y must be None for a StreamingCovariance, which has no targets")
    plan = Plan(reducer, model.batch, arrays, data, weight, mask)
    _, places, totals = map(list, zip(*plan.totals(), strict=True))
    nothing = {name: np.empty((0, *array.shape[len(model.batch) :])) for name, array in arrays.items()}
    shell = model._from_state(settings | {"batch": (0,)}, nothing)._with_attributes_of(model)
    name = f"cholup-fit-{tokenize(plan.token, repr(type(model)), target_labels, shell._own_attributes())}"
    finish = partial(parts.whole_model, shell, settings, target_labels, arrays["n_samples"].sum(), places)
    return Delayed(name, plan.graph(name, {name: (finish, totals)}))
