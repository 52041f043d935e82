"""Spells arrays out as the parameters that the kernels' ARRAY, SCALARS and STACK macros declare."""

from typing import Any

import numpy as np

from .._core.arrays import Array, Scalars, Shape, namespace
from .._core.packed import Factors, Packed


def _walk(array: Array, batch: Shape) -> tuple[Array | None, int]:
    """One stride that walks the batch in C order, or else a table of every position's offset."""
    axes = [(size, 0 if array.shape[n] == 1 else array.strides[n]) for n, size in enumerate(batch) if size != 1]
    if all(axes[n][1] == axes[n + 1][0] * axes[n + 1][1] for n in range(len(axes) - 1)):
        return None, axes[-1][1] if axes else 0
    xp = namespace(array)
    table = xp.zeros((), np.int64)
    for size, stride in axes:
        table = table[..., None] + xp.arange(size, dtype=np.int64) * stride
    return table, 0


def array(value: Array | None, batch: Shape) -> tuple[Any, ...]:
    """ARRAY: the first axis after the batch gives `row`, and the last `step`. Axes of size 1 broadcast."""
    if value is None or not value.ndim:
        return value, None, 0, 0, 0
    own = [0 if value.shape[n] == 1 else value.strides[n] for n in range(len(batch), value.ndim)] or [0]
    return value, *_walk(value, batch), own[0], own[-1]


def scalars(value: Scalars, batch: Shape) -> tuple[Any, ...]:
    return (*array(None, batch), value) if isinstance(value, float) else (*array(value, batch), 0.0)


def stack(factors: Factors) -> tuple[Any, ...]:
    if not isinstance(factors, Packed):
        return *array(factors, factors.shape[:-2]), 0, 0
    _, size, lanes = factors.data.shape
    down = lanes * factors.dtype.itemsize
    return factors.data, None, size * down, down, factors.dim * down, down, lanes.bit_length() - 1
