"""Checks the samples of one call against the factors that they go to."""

from typing import Any

import numpy as np

from .._core.arrays import Array, Shape, namespace, on_gpu
from .._core.jobs import Rows, Samples
from .arguments import check_decay, check_mask, check_weight, fits
from .conversion import as_array, as_floats


def _shape_error(x: Array, batch: Shape, dim: int) -> ValueError:
    message = f"x has shape {x.shape}, but must have shape {(*batch, dim)}, one vector for each factor"
    if x.ndim == len(batch) + 2 and x.shape[-1] == dim:
        return ValueError(f"{message}. For several vectors a factor, call update_many")
    if x.ndim == 1 and batch and x.shape == (dim,):
        return ValueError(f"{message}. To give every factor this vector, pass x[{'None, ' * len(batch)}:]")
    if x.ndim == 2 and len(batch) == 1 and x.shape[-1] == dim:
        return ValueError(f"{message}. To send samples to factors of your choice, pass index=")
    return ValueError(f"{message} (batch axes of size 1 broadcast)")


def _check_index(value: Any, batch: Shape) -> Array:
    index = as_array("index", value)
    if isinstance(value, list | tuple) and any(isinstance(entry, bool | np.bool_) for entry in value):
        index = index.astype(bool)  # NumPy would read bools among integers as 0 and 1
    if index.dtype.kind not in "iu" and (index.size or index.dtype.kind == "b"):
        hint = ": to choose factors by True and False, pass mask=" if index.dtype.kind == "b" else ""
        raise TypeError(f"index must hold integers, but has dtype {index.dtype}{hint}")
    if len(batch) != 1:
        raise ValueError(f"index needs a batch with one axis, but the batch has shape {batch}")
    if index.ndim > 1:
        raise ValueError(f"index must be a scalar or have shape (n,), but has shape {index.shape}")
    return index


def _sort_by_item(index: Array, mask: Array | None, size: int) -> tuple[Array, Array]:
    """The samples in use and their items, sorted by item and then by sample."""
    count = index.size
    order = np.arange(count) if mask is None else np.flatnonzero(np.broadcast_to(mask, index.shape))
    items = index.reshape(-1) if mask is None else index.reshape(-1)[order]
    if not items.size:
        return order, order
    lowest, highest = (int(items[0]),) * 2 if items.size == 1 else (int(items.min()), int(items.max()))
    if lowest < -size or highest >= size:
        raise IndexError(f"index {highest if highest >= size else lowest} is out of range for a batch of {size}")
    items = items.astype(np.intp)
    if lowest < 0:
        items %= size
    if items.size == 1:
        return order, items
    # Sorting item and sample as one key is several times faster than a stable argsort.
    bits = count.bit_length()
    if bits + size.bit_length() >= 8 * items.itemsize:
        ranks = np.argsort(items, kind="stable")
        return order[ranks], items[ranks]
    keys = items << bits | order
    keys.sort()
    return keys & (1 << bits) - 1, keys >> bits


def _items_on_gpu(index: Array, size: int, xp: Any) -> Array:
    """Every sample's item, for the launcher to sort. Out of range becomes -1, for the kernel to report."""
    if not on_gpu(index):
        index = xp.full((), max(-size - 1, min(int(index), size)), np.int64)
    items = index.reshape(-1).astype(np.int64)
    valid = (items >= (0 if index.dtype.kind == "u" else -size)) & (items < size)
    wrapped: Array = xp.where(valid, xp.where(items < 0, items + size, items), -1)
    return wrapped


def check_samples(
    batch: Shape, dim: int, dtype: np.dtype[Any], x: Any, weight: Any, decay: Any, mask: Any, index: Any
) -> Samples:
    x, given_mask = as_floats("x", x, dtype), mask
    if index is None:
        shape = batch
        if x.shape != (*batch, dim) and not (x.shape[-1:] == (dim,) and fits(x.shape[:-1], batch)):
            raise _shape_error(x, batch, dim)
    else:
        index = _check_index(index, batch)
        shape = index.shape
        if x.shape != (*shape, dim):
            raise ValueError(f"x has shape {x.shape}, but must have shape {(*shape, dim)}, one vector for each index")
    weight, fade, mask = (
        check_weight(weight, shape, dtype),
        check_decay(decay, shape, dtype),
        check_mask(mask, shape, namespace(x)),
    )
    if index is None:
        return Samples(x, weight, fade, mask, shape)
    if on_gpu(x):
        if not on_gpu(index) and not on_gpu(given_mask):
            _sort_by_item(index, check_mask(given_mask, shape), batch[0])  # the host can check the range
        return Samples(x, weight, fade, mask, shape, items=_items_on_gpu(index, batch[0], namespace(x)))
    return Samples(x, weight, fade, None, shape, *_sort_by_item(index, mask, batch[0]))


def check_rows(batch: Shape, dim: int, dtype: np.dtype[Any], X: Any, weight: Any, decay: Any, mask: Any) -> Rows:
    X = as_floats("X", X, dtype)
    if X.ndim != len(batch) + 2 or X.shape[-1] != dim or not fits(X.shape[:-2], batch):
        expected = ", ".join(map(str, (*batch, "k", dim)))
        one_each = X.shape[-1:] == (dim,) and fits(X.shape[:-1], batch)
        hint = ". For one vector a factor, call update" if one_each else " (batch axes of size 1 broadcast)"
        if X.ndim == len(batch) + 2 and X.shape[-2] == dim != X.shape[-1]:
            hint = ". If the vectors are its columns, pass X.mT"
        raise ValueError(f"X has shape {X.shape}, but must have shape ({expected}), k rows for each factor{hint}")
    shape = (*batch, X.shape[-2])
    return Rows(
        X,
        check_weight(weight, shape, dtype),
        check_decay(decay, batch, dtype),
        check_mask(mask, shape, namespace(X)),
        batch,
    )
