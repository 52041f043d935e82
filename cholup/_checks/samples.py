"""Checks the samples of one call against the factors that they go to."""

import math
from typing import Any

import numpy as np

from .._core.arrays import Array, Shape, namespace, on_gpu, to_host
from .._core.jobs import Rows, Samples
from .arguments import check_decay, check_mask, check_weight, fits
from .conversion import as_array, as_floats
from .labels import check_row_order


def _shape_error(x: Array, batch: Shape, dim: int) -> ValueError:
    message = f"x has shape {x.shape}, but must have shape {(*batch, dim)}, one vector for each factor"
    if x.ndim == len(batch) + 2 and x.shape[-1] == dim:
        return ValueError(f"{message}. For several vectors a factor, call update_many")
    if x.ndim == 1 and batch and x.shape == (dim,):
        return ValueError(f"{message}. To give every factor this vector, pass x[{'None, ' * len(batch)}:]")
    if x.ndim == 2 and len(batch) == 1 and x.shape[-1] == dim:
        return ValueError(f"{message}. To send samples to factors of your choice, pass index=")
    return ValueError(f"{message} (batch axes of size 1 broadcast)")


def check_index(value: Any, batch: Shape) -> Array:
    if isinstance(value, slice):
        raise TypeError(f"index must hold integers, but is {value}: pass np.arange(n)[index] for a batch of n")
    index = as_array("index", value)
    if isinstance(value, list | tuple) and any(isinstance(entry, bool | np.bool_) for entry in value):
        index = index.astype(bool)  # NumPy would read bools among integers as 0 and 1
    if index.dtype.kind not in "iu" and (index.size or index.dtype.kind == "b"):
        hint = ": pass np.flatnonzero(index), or mask= if the call has it" if index.dtype.kind == "b" else ""
        raise TypeError(f"index must hold integers, but has dtype {index.dtype}{hint}")
    if len(batch) != 1:
        raise ValueError(f"index needs a batch with one axis, but the batch has shape {batch}")
    if index.ndim > 1:
        raise ValueError(f"index must be a scalar or have shape (n,), but has shape {index.shape}")
    return index


def check_range(index: Array, size: int, mask: Array | None = None) -> int:
    """Refuse an entry in use that names no item. Only a scalar counts from the end. Returns a bound below them all."""
    if not index.size:
        return 0
    lowest, highest = (int(index.item()),) * 2 if index.size == 1 else (int(index.min()), int(index.max()))
    if (0 if index.ndim else -size) <= lowest and highest < size:
        return lowest
    if mask is not None and not (used := np.broadcast_to(mask != 0, index.shape)).all():
        return check_range(index[used], size)
    if -size <= lowest and highest < size:
        raise IndexError(
            f"index holds {lowest}, but only a scalar index may be negative, since pandas marks a missing key with -1: "
            f"drop those entries, or to count from the end, pass index % {size}"
        )
    raise IndexError(f"index {highest if highest >= size else lowest} is out of range for a batch of {size}")


def check_items(value: Any, batch: Shape, xp: Any) -> Array:
    """The items that an index names, counted from the start. On a GPU this waits for the device."""
    index = check_index(value, batch)
    negative = check_range(index, batch[0]) < 0
    items: Array = xp.asarray(index).astype(np.intp, order="C")
    if negative:
        items %= batch[0]
    return items


def check_chosen(mask: Any, index: Any, batch: Shape, xp: Any) -> Array | None:
    """The distinct items that `reset` is to empty, or None for all."""
    if index is not None:
        if mask is not None:
            raise ValueError("mask and index exclude each other: choose the items with one of them")
        return xp.asarray(np.unique(to_host(check_items(index, batch, xp))))  # type: ignore[no-any-return]
    chosen = check_mask(mask, batch, xp, wait=True)
    if chosen is None:
        return None
    if chosen.size == 1 < math.prod(batch) and as_array("mask", mask).dtype.kind in "iu":
        raise ValueError(
            f"reset takes a mask, and this integer would apply to all {math.prod(batch)} items: to reset the item with "
            "that number pass index=, or else pass a bool"
        )
    return xp.flatnonzero(xp.broadcast_to(chosen, batch))  # type: ignore[no-any-return]


def items_on_gpu(index: Array, size: int, xp: Any) -> Array:
    """Every sample's item, for the launcher to sort. Out of range becomes -1, for the kernel to report."""
    if not on_gpu(index):
        index = xp.full((), max(-size - 1, min(int(index), size)), np.int64)
    items = index.reshape(-1).astype(np.int64)
    valid = (items >= (0 if index.ndim or index.dtype.kind == "u" else -size)) & (items < size)
    wrapped: Array = xp.where(valid, xp.where(items < 0, items + size, items), -1)
    return wrapped


def check_samples_shape(x: Array, batch: Shape, dim: int, index: Any, name: str = "x") -> tuple[Shape, Any]:
    """The samples' shape, and the index as an array."""
    if index is None:
        if x.shape != (*batch, dim) and not (x.shape[-1:] == (dim,) and fits(x.shape[:-1], batch)):
            raise _shape_error(x, batch, dim)
        return batch, None
    index = check_index(index, batch)
    if x.shape != (*index.shape, dim):
        raise ValueError(
            f"{name} has shape {x.shape}, but must have shape {(*index.shape, dim)}, one vector for each index"
        )
    return index.shape, index


def check_samples(
    batch: Shape, dim: int, dtype: np.dtype[Any], x: Any, weight: Any, decay: Any, mask: Any, index: Any
) -> Samples:
    if type(x) is not np.ndarray:
        check_row_order("x", x, {"weight": weight, "decay": decay, "mask": mask, "index": index})
    x, given_mask = as_floats("x", x, dtype), mask
    shape, index = check_samples_shape(x, batch, dim, index)
    weight, fade, mask = (
        check_weight(weight, shape, dtype),
        check_decay(decay, shape, dtype),
        check_mask(mask, shape, namespace(x)),
    )
    if index is None:
        return Samples(x, weight, fade, mask, shape)
    if on_gpu(x):
        if not on_gpu(index) and not on_gpu(given_mask):
            check_range(index, batch[0], check_mask(given_mask, shape))
        return Samples(x, weight, fade, mask, shape, items=items_on_gpu(index, batch[0], namespace(x)))
    check_range(index, batch[0], mask)
    return Samples(x, weight, fade, mask, shape, index)


def check_rows_shape(X: Any, batch: Shape, dim: int) -> Shape:
    """The rows' shape: the batch's, and then their number."""
    if X.ndim != len(batch) + 2 or X.shape[-1] != dim or not fits(X.shape[:-2], batch):
        expected = ", ".join(map(str, (*batch, "k", dim)))
        one_each = X.shape[-1:] == (dim,) and fits(X.shape[:-1], batch)
        hint = ". For one vector a factor, call update" if one_each else " (batch axes of size 1 broadcast)"
        if X.ndim == len(batch) + 2 and X.shape[-2] == dim != X.shape[-1]:
            hint = ". If the vectors are its columns, pass X.mT"
        elif batch and X.ndim == 2 and X.shape[-1] == dim and not one_each:
            hint = f". To give them all these rows, pass X[{'None, ' * len(batch)}:]"
        raise ValueError(f"X has shape {X.shape}, but must have shape ({expected}), k rows for each factor{hint}")
    return (*batch, X.shape[-2])


def check_rows(batch: Shape, dim: int, dtype: np.dtype[Any], X: Any, weight: Any, decay: Any, mask: Any) -> Rows:
    if type(X) is not np.ndarray:
        check_row_order("X", X, {"weight": weight, "mask": mask})
    X = as_floats("X", X, dtype)
    shape = check_rows_shape(X, batch, dim)
    return Rows(
        X,
        check_weight(weight, shape, dtype),
        check_decay(decay, batch, dtype),
        check_mask(mask, shape, namespace(X)),
        batch,
    )
