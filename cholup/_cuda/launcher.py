"""Hands checked arguments to the CUDA kernels. It runs with their device current, and never waits for it."""

import math
import sys
from typing import Any

import numpy as np

from .._core.arrays import Array, Shape, namespace
from .._core.jobs import Form, Rows, Samples, Step
from .._core.packed import Factors, Packed, batch_and_dim
from . import operands, resize, runtime
from .runtime import PLAIN, Variant
from .teams import WARP, ceil_div, plan

_LARGEST_SOLO = 64  # beyond this dim, a block of threads has enough to share
_ENOUGH_THREADS = 1 << 14  # to give each multiprocessor a few warps
_SWEEP_ROWS = 4  # as in update.cu
_STRAND = 32  # weights for each thread of a rule
_MERGE_WAYS = 8  # more would save launches, but add a search for each entry


def allocate(dim: int, batch: Shape, dtype: np.dtype[Any]) -> Packed:
    """Zero triangles on the current device. Small ones are interleaved by warps, so that accesses coalesce."""
    items = math.prod(batch)
    lanes = WARP if items >= WARP and dim <= _LARGEST_SOLO else 1
    data = runtime.require_device().zeros((ceil_div(items, lanes), dim * (dim + 1) // 2, lanes), dtype)
    return Packed(data, dim, batch, dtype, None)


def _launch_flat(name: str, dtype: np.dtype[Any], size: int, *arguments: Any, variant: Variant = PLAIN) -> None:
    runtime.launch(name, dtype, variant, ceil_div(size, runtime.MAX_THREADS), runtime.MAX_THREADS, arguments)


def copy(source: Factors, target: Factors) -> None:
    batch, dim = batch_and_dim(source)
    count = math.prod(batch)
    stacks = *operands.stack(source), *operands.stack(target)
    _launch_flat("copy_triangles", source.dtype, count * dim * dim, *stacks, count, dim)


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
        _launch_flat("merge_runs", dtype, count, items, order, *merged, count, width, _MERGE_WAYS)
        (items, order), width = merged, width * _MERGE_WAYS
    return order, items


def update(factors: Factors, samples: Samples) -> Array:
    x, weight, fade, mask, shape, order, items = samples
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


def solve(
    factors: Factors, b: Array, shape: Shape, *, forward: bool, backward: bool, squared: bool
) -> tuple[Array, Array]:
    xp, (batch, dim) = namespace(b), batch_and_dim(factors)
    out, status = xp.empty(shape if squared else (*shape, dim), b.dtype), xp.zeros(shape, np.int8)
    items, item_of = math.prod(batch), None
    if status.size != items:
        item_of = xp.arange(items, dtype=np.int64).reshape((1,) * (len(shape) - len(batch)) + batch)
    inputs = *operands.array(item_of, shape), *operands.array(b, shape)
    # With many right-hand sides a factor, a thread takes each and reads the factor through the cache.
    solo = status.size >= WARP * items and (dim <= _LARGEST_SOLO or status.size >= _ENOUGH_THREADS)
    teams = plan(factors, status.size, vectors=1, solo=solo)
    rounding = factors.rounding if isinstance(factors, Packed) else 0.0
    teams.launch("solve", factors, status.size, *inputs, out, forward, backward, squared, rounding, status)
    return out, status


def multiply(factors: Factors, z: Array, shape: Shape, adjoint: bool) -> Array:
    xp, (batch, dim) = namespace(z), batch_and_dim(factors)
    dense = xp.zeros((*batch, dim, dim), z.dtype)
    copy(factors, dense)
    out: Array = xp.einsum("...ji,...j->...i" if adjoint else "...ij,...j->...i", dense, z)
    xp.copyto(out, np.nan, where=~xp.isfinite(out).all(axis=-1, keepdims=True))
    return out


def row_terms(step: Step, batch: Shape, rows: int, columns: int) -> tuple[Array, Array, Array | None, Array | None]:
    """The status, u and c, which are unset for items that are skipped, and each row's group."""
    xp, dtype = namespace(step.pre), step.pre.dtype
    status, u = xp.zeros(batch, np.int8), xp.empty((*batch, rows), dtype)
    c = xp.empty((*batch, rows), dtype) if step.form in (Form.OJA, Form.VOJA) else None
    groups, group_of = 1, None
    if step.bounds is not None:
        groups = len(step.bounds) - 1
        group_of = xp.asarray(np.repeat(np.arange(groups, dtype=np.int64), np.diff(step.bounds)))
    span = max(1, rows, groups, groups * columns)
    vectors = *operands.array(step.pre, batch), *operands.array(step.post, batch), *operands.array(step.other, batch)
    rates = *operands.scalars(step.rate, batch), *operands.scalars(step.beta, batch), *operands.array(step.mask, batch)
    results = group_of, u, c, status, status.size, rows, groups, columns, span
    _launch_flat("prepare_rule", dtype, status.size * span, np.int32(step.form), *vectors, *rates, *results)
    return status, u, c, group_of


def learn_series(series: Step, weights: Array, outputs: Array | None) -> Array:
    from .series import learn_series  # which is array code around this module

    return learn_series(series, weights, outputs)


def insert(factors: Array, result: Array, position: int, column: Array) -> Array:
    return resize.insert(sys.modules[__name__], factors, result, position, column)


def delete(factors: Array, result: Array, position: int) -> Array:
    return resize.delete(sys.modules[__name__], factors, result, position)


def learn(step: Step, source: Array, target: Array, adds: bool) -> Array:
    dtype, batch, (rows, columns) = target.dtype, target.shape[:-2], target.shape[-2:]
    status, u, c, group_of = row_terms(step, batch, rows, columns)
    pre, mask = operands.array(step.pre, batch), operands.array(step.mask, batch)
    by_columns = rows > 1 and (columns == 1 or abs(target.strides[-2]) < abs(target.strides[-1]))
    lines, length = (columns, rows) if by_columns else (rows, columns)
    apart = min(lines, max(ceil_div(lines, _STRAND), ceil_div(WARP, max(1, length))))
    matrices = *operands.array(source, batch), *operands.array(target, batch), *pre, *mask, group_of, u, c
    layout = adds, status, status.size, rows, columns, apart
    variant = Variant(by_columns=by_columns, decays=c is not None, grouped=group_of is not None)
    _launch_flat("apply_rule", dtype, status.size * apart * length, *matrices, *layout, variant=variant)
    return status
