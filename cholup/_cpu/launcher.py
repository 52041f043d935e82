"""Hands checked arguments to the compiled kernels of their dtype."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import COMPLEX64, COMPLEX128, FLOAT64, Array, Shape, real_dtype
from .._core.jobs import Rows, Samples, Step
from .._core.packed import Factors, Packed, chosen_items, interleaved
from .._core.summaries import Design
from . import loader

if TYPE_CHECKING:
    from .kernels import FactorKernels


def _kernels(*stacks: Factors) -> FactorKernels:
    # A bank's layout belongs to the kernels that chose it.
    for stack in stacks:
        if isinstance(stack, Packed):
            return stack.kernels  # type: ignore[no-any-return]
    return loader.active.kernels_for(stacks[0].dtype)


def allocate(dim: int, batch: tuple[int, ...], dtype: np.dtype[Any]) -> Packed:
    """Zero triangles, in the layout that is fastest for this shape."""
    kernels, items = loader.active.kernels_for(dtype), math.prod(batch)
    elements = dim * (dim + 1) // (1 if dtype.kind == "c" else 2)
    data = interleaved(items, elements, kernels.bank_lanes(items, dim), real_dtype(dtype))
    return Packed(data, dim, batch, dtype, kernels)


def empty_factors(source: Array) -> Array:
    """New memory in the source's memory order, placed for a quick pass from it."""
    return _kernels(source).empty_like_matrices(source)


def copy(source: Factors, target: Factors) -> None:
    _kernels(source, target).copy(source, target)


def update(factors: Factors, samples: Samples, source: Array | None = None) -> Array:
    """In place, or from a `source` that is apart from `factors`, which are then written whole."""
    status = np.zeros(samples.shape, np.int8)
    x, weight, fade, mask, _, items = samples
    _kernels(factors).update(factors if source is None else source, factors, x, weight, fade, mask, status, items)
    return status


def update_many(factors: Factors, rows: Rows, source: Array | None = None) -> Array:
    X, weight, fade, mask, batch = rows
    if X.shape[-2] == 1:  # a rotation is cheaper than a reflection
        return update(factors, rows.only_row(), source)
    status = np.zeros(batch, np.int8)
    lowest = weight if isinstance(weight, float) else np.fmin.reduce(weight, axis=None, initial=0)
    _kernels(factors).update_many(factors, X, weight, fade, mask, status, bool(lowest < 0), source)
    return status


def solve(
    factors: Factors, b: Array, shape: tuple[int, ...], *, forward: bool, backward: bool, squared: bool
) -> tuple[Array, Array]:
    out, status = np.empty(shape if squared else (*shape, b.shape[-1]), b.dtype), np.zeros(shape, np.int8)
    _kernels(factors).solve(factors, b, out, status, forward, backward, chosen_items(factors))
    return out.real.copy() if squared and out.dtype.kind == "c" else out, status


def solve_into(factors: Factors, b: Array, out: Array) -> Array:
    """Write A⁻¹ b to vectors with any strides, and return their status."""
    status = np.zeros(out.shape[:-1], np.int8)
    _kernels(factors).solve(factors, b, out, status, True, True, chosen_items(factors))
    return status


def multiply(factors: Factors, z: Array, shape: tuple[int, ...], adjoint: bool) -> Array:
    out = np.empty((*shape, z.shape[-1]), z.dtype)
    _kernels(factors).multiply(factors, z, out, np.zeros(shape, np.int8), adjoint, chosen_items(factors))
    return out


def insert(factors: Array, result: Array, position: int, columns: Array) -> Array:
    return _kernels(factors).insert(factors, result, position, columns)


def delete(factors: Array, result: Array, position: int) -> Array:
    return _kernels(factors).delete(factors, result, position)


def derivative(point: tuple[Array, ...], parts: tuple[Array, ...], result: Array, backwards: bool) -> None:
    loader.active.gradients().derivative(point, parts, result, backwards)


def learn(step: Step, source: Array, target: Array, adds: bool) -> Array:
    status = np.zeros(target.shape[:-2], np.int8)
    loader.active.kernels[target.dtype].learn_rule(step.form, adds, source, target, *step[1:], status, True)
    return status


def bound_learn(step: Step, source: Array, target: Array, adds: bool) -> Callable[[], Array | None]:
    """`learn` for arrays that stay where they are, at the least cost. The call gives the status if any item failed."""
    status = np.zeros(target.shape[:-2], np.int8)
    kernel, clean = loader.active.kernels[target.dtype].learn_rule, bytes(status.size)
    call = partial(kernel, step.form, adds, source, target, *step[1:], status, True)

    def run() -> Array | None:
        call()
        if status.tobytes() == clean:
            return None
        failed = status.copy()
        status.fill(0)
        return failed

    return run


def learn_series(series: Step, weights: Array, outputs: Array | None) -> Array:
    status = np.zeros(weights.shape[:-2], np.int8)
    loader.active.kernels[weights.dtype].learn_series(series.form, weights, *series[1:], outputs, status)
    return status


def learn_least_squares(bank: Packed, weights: Array, step: Step, target: Array | None = None) -> Array:
    learn, target = loader.active.kernels[weights.dtype].learn_rule, weights if target is None else target
    return bank.kernels.learn_least_squares(bank, weights, target, step.pre, step.post, step.mask, learn)  # type: ignore[no-any-return]


# The short path, which takes arguments as the caller gave them. Each call returns None if they need the checks.


def plain_update(
    factors: Any, out: Any, x: Any, weight: Any, decay: Any, mask: Any, lower: Any, sign: int = 1, many: bool = False
) -> tuple[Any, Array] | None:
    """The result and the status. A bank's `Packed` is its own `out`."""
    kernels: FactorKernels | None
    if type(factors) is np.ndarray:
        kernels = loader.active.kernels.get(factors.dtype)
        if kernels is None and factors.dtype in (COMPLEX64, COMPLEX128):
            kernels = loader.active.kernels_for(factors.dtype)
    else:
        kernels = factors.kernels if type(factors) is Packed else None
    return None if kernels is None else kernels.plain_update(factors, out, x, weight, decay, mask, lower, sign, many)


def plain_rule(
    rule: Any, weights: Any, out: Any, pre: Any, post: Any, other: Any, rates: dict[str, Any], beta: Any, mask: Any
) -> tuple[Array, Array] | None:
    kernels = loader.active.kernels.get(weights.dtype) if type(weights) is np.ndarray else None
    return None if kernels is None else kernels.plain_rule(rule, weights, out, pre, post, other, rates, beta, mask)


def plain_feed(
    design: Design, batch: Shape, x: Any, y: Any, weight: Any, forgetting: Any, mask: Any, index: Any
) -> tuple[Any, ...] | None:
    """The fields of a model's `Feed`."""
    return loader.active.kernels[FLOAT64].plain_feed(design, batch, x, y, weight, forgetting, mask, index)
