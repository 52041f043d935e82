"""Hands checked arguments to the CUDA kernels. It runs with their device current, and never waits for it."""

import math
import sys
from typing import Any

import numpy as np

from .._core.arrays import Array, Shape, namespace
from .._core.jobs import Rows, Samples
from .._core.packed import Factors, Packed, batch_and_dim, chosen_items, storage
from . import operands, resize, runtime
from .rules import learn as learn
from .series import learn_series as learn_series
from .teams import WARP, ceil_div, launch_flat, plan

_LARGEST_SOLO = 64  # beyond this dim, a block of threads has enough to share
_ENOUGH_THREADS = 1 << 14  # to give each multiprocessor a few warps
_SWEEP_ROWS = 4  # as in update.cu
_MERGE_WAYS = 8  # more would save launches, but add a search for each entry


def allocate(dim: int, batch: Shape, dtype: np.dtype[Any]) -> Packed:
    """Zero triangles on the current device. Small ones are interleaved by warps, so that accesses coalesce."""
    items = math.prod(batch)
    lanes = WARP if items >= WARP and dim <= _LARGEST_SOLO else 1
    data = runtime.require_device().zeros((ceil_div(items, lanes), dim * (dim + 1) // 2, lanes), dtype)
    return Packed(data, dim, batch, dtype, None)


def copy(source: Factors, target: Factors) -> None:
    batch, dim = batch_and_dim(source)
    count = math.prod(batch)
    stacks = *operands.stack(source), *operands.stack(target)
    launch_flat("copy_triangles", source.dtype, count * dim * dim, *stacks, count, dim)


def _sample_operands(x: Array, weight: Any, fade: Any, mask: Array | None, shape: Shape) -> tuple[Any, ...]:
    return (
        *operands.array(x, shape),
        *operands.scalars(weight, shape),
        *operands.scalars(fade, shape),
        *operands.array(mask, shape),
    )


def _sort(items: Array, dtype: np.dtype[Any]) -> tuple[Array | None, Array]:
    """The samples and their items, sorted by item and then by sample. None stands for the order that they have."""
    xp, count, order, width = namespace(items), items.size, None, 1
    while width < count:
        merged = xp.empty(count, np.int64), xp.empty(count, np.int64)
        launch_flat("merge_runs", dtype, count, items, order, *merged, count, width, _MERGE_WAYS)
        (items, order), width = merged, width * _MERGE_WAYS
    return order, items


def update(factors: Factors, samples: Samples) -> Array:
    x, weight, fade, mask, shape, items = samples
    order = None
    if items is not None:
        order, items = _sort(items, x.dtype)
    status: Array = namespace(x).zeros(shape, np.int8)
    inputs = _sample_operands(x, weight, fade, mask, shape)
    teams = plan(factors, status.size, vectors=1)
    teams.launch("update", factors, status.size, *inputs, order, items, status)
    return status


def update_many(factors: Factors, rows: Rows) -> Array:
    X, weight, fade, mask, batch = rows
    status: Array = namespace(X).zeros(batch, np.int8)
    may_remove = not isinstance(weight, float) or weight < 0  # looking at an array would mean waiting
    teams = plan(factors, status.size, _SWEEP_ROWS, may_remove)
    dim = X.shape[-1]
    spare = teams.scratch(X, dim * (dim + 1) // 2) if may_remove and not teams.staged else None
    inputs = _sample_operands(X, weight, fade, mask, batch)
    teams.launch("update_many", factors, status.size, *inputs, X.shape[-2], spare, status)
    return status


def _item_of(factors: Factors, shape: Shape) -> Array | None:
    """The stored item for each position of `shape`, ready to broadcast. None stands for the position itself."""
    batch, items = batch_and_dim(factors)[0], chosen_items(factors)
    if items is None:
        if math.prod(shape) == math.prod(batch):
            return None
        items = namespace(storage(factors)).arange(math.prod(batch), dtype=np.int64)
    return items.reshape((1,) * (len(shape) - len(batch)) + batch)


def solve(
    factors: Factors, b: Array, shape: Shape, *, forward: bool, backward: bool, squared: bool
) -> tuple[Array, Array]:
    xp, (batch, dim) = namespace(b), batch_and_dim(factors)
    out, status = xp.empty(shape if squared else (*shape, dim), b.dtype), xp.zeros(shape, np.int8)
    items = math.prod(batch)
    inputs = *operands.array(_item_of(factors, shape), shape), *operands.array(b, shape)
    # With many right-hand sides a factor, a thread takes each and reads the factor through the cache.
    solo = status.size >= WARP * items and (dim <= _LARGEST_SOLO or status.size >= _ENOUGH_THREADS)
    teams = plan(factors, status.size, vectors=1, solo=solo)
    rounding = factors.rounding if isinstance(factors, Packed) else 0.0
    teams.launch("solve", factors, status.size, *inputs, out, forward, backward, squared, rounding, status)
    return out, status


def multiply(factors: Factors, z: Array, shape: Shape, adjoint: bool) -> Array:
    xp, count, dim = namespace(z), math.prod(shape), z.shape[-1]
    out: Array = xp.empty((*shape, dim), z.dtype)
    inputs = *operands.stack(factors), *operands.array(_item_of(factors, shape), shape), *operands.array(z, shape)
    launch_flat("multiply", z.dtype, count * dim, *inputs, out, adjoint, count, dim)
    xp.copyto(out, np.nan, where=~xp.isfinite(out).all(axis=-1, keepdims=True))
    return out


def insert(factors: Array, result: Array, position: int, columns: Array) -> Array:
    return resize.insert(sys.modules[__name__], factors, result, position, columns)


def delete(factors: Array, result: Array, position: int) -> Array:
    return resize.delete(sys.modules[__name__], factors, result, position)
