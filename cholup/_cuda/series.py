"""Many steps of a rule on a GPU: matrix products for recorded activity, and a loop of steps for linear neurons."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core.arrays import FLOAT64, Array, Shape, namespace, transposed
from .._core.jobs import Form, Step
from .._core.status import Status
from . import rules

_STEPS = 64  # in one product: few enough for the products of 1 + c to stay in range
_PANELS = 8  # of rows, so that the temporaries are smaller than the weights


def _at(part: Any, batch: Shape, steps: slice | int) -> Any:
    """These steps of a vector or mask, which may be the same for all."""
    if part is None or not part.ndim:
        return part
    if part.shape[len(batch)] == 1:
        steps = 0 if isinstance(steps, int) else slice(None)
    return part[(slice(None),) * len(batch) + (steps,)]


def _blocks(series: Step, batch: Shape) -> Iterator[tuple[Step, Shape]]:
    """Runs of steps, each as a single step of a batch that has an axis for them."""
    count = series.pre.shape[len(batch)]
    rate, beta = (
        value[(slice(None),) * len(batch) + (None,)] if getattr(value, "ndim", 0) else value  # type: ignore[index]
        for value in (series.rate, series.beta)
    )
    for first in range(0, count, _STEPS):
        steps = slice(first, first + _STEPS)
        pre, post, other, mask = (_at(part, batch, steps) for part in (*series[1:4], series.mask))
        yield Step(series.form, pre, post, other, rate, beta, mask, series.bounds), (*batch, min(_STEPS, count - first))


def learn_series(series: Step, weights: Array, outputs: Array | None) -> Array:
    xp, batch = namespace(weights), weights.shape[:-2]
    status: Array = xp.zeros(batch, np.int8)
    for block, shape in _blocks(series, batch):
        if block.post is None:
            block = block._replace(post=xp.zeros((*[1] * len(shape), weights.shape[-2]), weights.dtype))
        status = xp.maximum(status, rules.row_terms(block, shape, *weights.shape[-2:])[0].max(axis=-1))
    if outputs is not None:
        return status | _run_loop(series, weights, outputs, status == 0)
    diverged = xp.zeros(batch, bool)
    for block, shape in _blocks(series, batch):
        diverged |= _add_block(block, shape, weights, status == 0)
    return status | diverged * np.int8(Status.BAD_FACTOR)  # type: ignore[no-any-return]


def _add_block(block: Step, shape: Shape, weights: Array, accepted: Array) -> Array:
    """W ← diag(Π (1 + c))·W + Σₜ (Π after t of (1 + c))·uₜ vₜᵀ. Returns which items overflowed."""
    xp, rows = namespace(weights), weights.shape[-2]
    _, u, c, _ = rules.row_terms(block, shape, *weights.shape[-2:])
    used = xp.broadcast_to(accepted[..., None] & (True if block.mask is None else block.mask != 0), shape)[..., None]
    u, keep = xp.where(used, u, 0), xp.ones((*shape[:-1], rows))
    if c is not None:
        factors = xp.concatenate([1 + xp.where(used, c, 0).astype(FLOAT64), keep[..., None, :]], axis=-2)
        products = xp.cumprod(factors[..., ::-1, :], axis=-2)[..., ::-1, :]
        u, keep = u * products[..., 1:, :], products[..., 0, :]
    u, changed = transposed(u.astype(weights.dtype)), used.any(axis=-2, keepdims=True)
    diverged, most = xp.zeros(shape[:-1], bool), max(1, -(-rows // _PANELS))
    for group, (start, stop) in enumerate(itertools.pairwise([0, rows] if block.bounds is None else block.bounds)):
        pre = xp.where(used, block.pre if block.bounds is None else block.pre[..., group, :], 0).astype(weights.dtype)
        for first in range(start, stop, most):
            panel = slice(first, min(first + most, stop))
            old = weights[..., panel, :]
            new = (old * keep[..., panel, None] + u[..., panel, :] @ pre).astype(weights.dtype)
            diverged |= (changed & xp.isfinite(old) & ~xp.isfinite(new)).any(axis=(-2, -1))
            xp.copyto(old, new, where=changed)
    return diverged  # type: ignore[no-any-return]


def _run_loop(series: Step, weights: Array, outputs: Array, accepted: Array) -> Array:
    xp, batch = namespace(weights), weights.shape[:-2]
    theta, diverged, ever = _at(series.other, batch, 0), xp.zeros(batch, bool), xp.zeros(batch, bool)
    share = series.beta[..., None] if getattr(series.beta, "ndim", 0) else series.beta  # type: ignore[index]
    for step in range(outputs.shape[-2]):
        pre, target, mask = (_at(part, batch, step) for part in (series.pre, series.post, series.mask))
        post, used = (weights @ pre[..., None])[..., 0], accepted & (True if mask is None else mask != 0)
        outputs[..., step, :] = post = post if target is None else post - target
        single = Step(series.form, pre, post, theta, series.rate, series.beta, used, None)
        diverged |= rules.learn(single, weights, weights, True) != 0
        ever |= used
        if series.form is Form.BCM:
            xp.copyto(theta, theta + share * (post * post - theta), where=used[..., None])
    if theta is not None:
        diverged |= ever & ~xp.isfinite(theta).all(axis=-1)
    return diverged * np.int8(Status.BAD_FACTOR)  # type: ignore[no-any-return]
