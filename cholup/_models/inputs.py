"""Checks the samples of a model's calls. On the host nothing is cast or expanded, since the kernels read any dtype."""

from typing import Any

import numpy as np

from .._checks.arguments import check_mask, check_per_item, fits
from .._checks.conversion import as_array
from .._checks.samples import check_range, check_rows_shape, check_samples_shape, items_on_gpu
from .._checks.times import check_times
from .._core.arrays import Array, Scalars, Shape, namespace, on_gpu, to_host
from .._core.status import Status
from .._core.summaries import Design, Feed

_MASK_PIECE = 1 << 13


def check_targets(y: Any, shape: Shape, own: Shape) -> None:
    if y.shape[len(shape) :] != own or not fits(y.shape[: len(shape)], shape):
        hint = "; for several targets, make the model with targets=" if not own and y.ndim > len(shape) else ""
        raise ValueError(f"y has shape {y.shape}, but must have shape {(*shape, *own)}{hint}")


def _check_mask(value: Any, shape: Shape, xp: Any) -> Array | None:
    if value is None or xp is not np:
        return check_mask(value, shape, xp)
    mask = as_array("mask", value)
    check_per_item("mask", mask, shape)
    if mask.dtype.kind == "f":  # in pieces, so that the scratch does not grow with the rows
        for piece in np.nditer(mask, ("external_loop", "buffered", "zerosize_ok"), buffersize=_MASK_PIECE):
            check_mask(piece, np.shape(piece))
    return mask


def _per_sample(name: str, value: Any, shape: Shape) -> Scalars:
    if type(value) is float:
        return value
    array = as_array(name, value)
    check_per_item(name, array, shape)
    return array if array.ndim or on_gpu(array) else float(array)


def _first_in_use(values: Scalars, wrong: Any, mask: Array | None) -> float | None:
    if on_gpu(mask):  # then `values` is a number
        return float(values) if mask.any() else None  # type: ignore[union-attr]
    wrong = np.asarray(wrong if mask is None else wrong & (mask != 0))
    return float(np.broadcast_to(values, wrong.shape)[wrong][0]) if wrong.any() else None


def _check_weight(value: Any, shape: Shape, mask: Array | None) -> Scalars:
    weight = _per_sample("weight", value, shape)
    if on_gpu(weight) or not (weight if type(weight) is float else np.fmin.reduce(weight, axis=None, initial=0)) < 0:
        return weight
    if (found := _first_in_use(weight, weight < 0, mask)) is not None:
        raise ValueError(f"weight must not be negative, but holds {found}: to drop old samples, use window=")
    return weight


def _check_forgetting(value: Any, shape: Shape, mask: Array | None, design: Design) -> Scalars | None:
    if value is None:
        return None
    if design.forgetting == 1:
        raise ValueError("forgetting= needs a model that forgets: make it with a forgetting under 1, and no window")
    forgetting = _per_sample("forgetting", value, shape)
    if on_gpu(forgetting) or (np.min(forgetting, initial=0) >= 0 and np.max(forgetting, initial=1) <= 1):
        return forgetting
    if (found := _first_in_use(forgetting, np.logical_not((forgetting >= 0) & (forgetting <= 1)), mask)) is not None:
        raise ValueError(f"forgetting must be in [0, 1], but holds {found}; 1.0 forgets nothing, as suits a first row")
    return forgetting


def _check_times(value: Any, forgetting: Any, shape: Shape, design: Design) -> Array:
    if not design.halflife:
        raise ValueError("times= needs a model with a half-life: make it with halflife=")
    if forgetting is not None:
        raise ValueError("forgetting= and the model's halflife exclude each other: pass times= alone")
    if value is None:
        raise TypeError("times is missing, and the model has a halflife: pass each sample's time as times=")
    times = check_times(value, design.dated)
    check_per_item("times", times, shape)
    return times


def check_feed(
    design: Design, batch: Shape, call: str, x: Any, y: Any, weight: Any, forgetting: Any, times: Any, mask: Any,
    index: Any,
) -> Feed:  # fmt: skip
    """The arguments of the `call`, which is "update", "update_many" or "scan"."""
    name, given_mask = "x" if call == "update" else "X", mask
    x = as_array(name, x, design.dtype.kind == "c")
    if call == "update" or index is not None:
        shape, index = check_samples_shape(x, batch, design.dim, index, name)
        samples = shape
        if call == "scan" and not shape:
            raise ValueError("index must have an entry for each row of X, shape (T,), but is a scalar")
    else:
        shape, samples = batch, check_rows_shape(x, batch, design.dim)
    if design.regression:
        check_targets(y := as_array("y", y, design.dtype.kind == "c"), samples, design.targets)
    mask = _check_mask(mask, samples, namespace(x))
    weight = _check_weight(weight, samples, mask)
    if design.halflife or times is not None:
        forgetting = _check_times(times, forgetting, samples, design)
    else:
        forgetting = _check_forgetting(forgetting, samples, mask, design)
    if index is not None:
        # A skipped sample needs an item too if it takes a step in a window, or is reported on.
        needed = None if design.window or call == "scan" else given_mask
        if call == "scan" or not (on_gpu(index) or on_gpu(needed)):
            check_range(index, batch[0], None if needed is None else as_array("mask", needed))
        if on_gpu(x):
            index = items_on_gpu(index, batch[0], namespace(x))
    return Feed(shape, x, y, weight, forgetting, mask, index)


def teaches(feed: Feed, design: Design, call: str, status: Array) -> bool:
    """Whether the call that gave this status learned from some row: one in use, of positive weight, not rejected."""
    status = to_host(status)
    taken = np.asarray(status == Status.OK.value)
    if design.window:  # which keeps a sample that overflows
        taken |= status == Status.BAD_FACTOR.value
    if call == "update_many":
        taken = np.broadcast_to(taken[..., None], (*taken.shape, feed.x.shape[-2]))
    used = True if feed.mask is None else to_host(feed.mask) != 0
    return bool((taken & used & (to_host(feed.weight) > 0)).any())
