"""Checks the samples of a model's update, and flattens their batch axes."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._checks.arguments import check_mask, check_weight
from .._checks.conversion import as_array
from .._core.arrays import FLOAT64, Array, Scalars, Shape, cast, namespace, on_gpu


class Observations(NamedTuple):
    """One sample an item, `values` (n, width), or a block of them, (n, k, width). The others lack the last axis."""

    values: Array
    weight: Scalars  # float64
    mask: Array | None  # on a GPU it may be floats, with NaN for what the host would have refused

    def select(self, key: Any) -> "Observations":
        return Observations(*(part if part is None or isinstance(part, float) else part[key] for part in self))  # type: ignore[arg-type]


def is_exactly(value: Any, shape: Shape, dtype: np.dtype[Any]) -> bool:
    """Whether `value` is a host array, or a NumPy scalar, that needs no conversion or broadcasting."""
    return (type(value) is np.ndarray or type(value) is dtype.type) and value.shape == shape and value.dtype == dtype


def flattened(array: Array, shape: Shape, batch_axes: int) -> Array:
    """`array` broadcast to `shape`, with the batch axes as one."""
    if array.shape != shape:
        array = namespace(array).broadcast_to(array, shape)
    return array.reshape(math.prod(shape[:batch_axes]), *shape[batch_axes:])


def observe(values: Array, weight: Any, mask: Any, shape: Shape, batch_axes: int) -> Observations:
    """`shape` is that of the samples: the batch's or the index's, and then k for blocks."""
    xp = namespace(values)
    weights, use = check_weight(weight, shape, FLOAT64), check_mask(mask, shape, xp)
    if isinstance(weights, float):
        if weights < 0 and (use is None or use.any()):
            raise _negative_weight(weights)
    elif on_gpu(weights):
        use = xp.where((weights < 0) & (True if use is None else use != 0), 2, 1 if use is None else use)
    else:
        negative = (weights < 0) & (True if use is None else use)
        if negative.any():
            raise _negative_weight(np.broadcast_to(weights, negative.shape)[negative][0])
    if use is not None and use.dtype.kind != "b":
        use = xp.where(use > 1, np.nan, use)
    return Observations(
        flattened(values, (*shape, values.shape[-1]), batch_axes),
        weights if isinstance(weights, float) else flattened(weights, shape, batch_axes),
        None if use is None else flattened(use, shape, batch_axes),
    )


def _negative_weight(weight: float) -> ValueError:
    return ValueError(f"weight must not be negative, but holds {weight}: to drop old samples, use window=")


def with_targets(x: Array, y: Any, shape: Shape, targets: int | None, rows: Array | None) -> Array:
    """The rows [x y], in `rows` if given. `shape` is that of the samples; its axes of size 1 broadcast."""
    xp, own = namespace(x), () if targets is None else (targets,)
    values = cast(as_array("y", y), x.dtype)
    sample_axes = values.shape[: len(shape)]
    if (
        values.ndim != len(shape) + len(own)
        or values.shape[len(shape) :] != own
        or any(n not in (1, m) for n, m in zip(sample_axes, shape, strict=True))
    ):
        hint = "; for several targets, make the model with targets=" if not own and values.ndim > len(shape) else ""
        raise ValueError(f"y has shape {values.shape}, but must have shape {(*shape, *own)}{hint}")
    dim = x.shape[-1]
    if rows is None:
        rows = xp.empty((*shape, dim + (1 if targets is None else targets)), x.dtype)
    rows[..., :dim] = x
    rows[..., dim if targets is None else slice(dim, None)] = values if on_gpu(values) or xp is np else float(values)
    return rows


def rounds(order: Array, items: Array) -> Iterator[tuple[Array, Array]]:
    """Split samples sorted by item into rounds, (samples, their items), in each of which no item comes twice."""
    if len(items) < 2:
        yield from [(order, items)] * len(items)
        return
    xp = namespace(items)
    starts = xp.ones(len(items), bool)
    starts[1:] = items[1:] != items[:-1]
    positions = xp.flatnonzero(starts)
    ends = xp.concatenate([positions[1:], xp.full(1, len(items))])
    while len(positions):
        yield order[positions], items[positions]
        unfinished = positions + 1 < ends
        positions, ends = positions[unfinished] + 1, ends[unfinished]
