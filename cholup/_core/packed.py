"""A bank's storage: lower triangles alone, column after column, with neighbouring items interleaved."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .arrays import Array, namespace, real_dtype

_ALIGNMENT = 64


def interleaved(items: int, elements: int, lanes: int, dtype: np.dtype[Any]) -> Array:
    """Zeros on the host, of shape (groups, elements, lanes), aligned for the widest vectors."""
    shape = -(-items // lanes), elements, lanes
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def by_item(data: Array, items: int) -> Array:
    """A new array (items, elements) from an interleaved one."""
    groups, elements, lanes = data.shape
    return data.transpose(0, 2, 1).copy().reshape(groups * lanes, elements)[:items]


def set_by_item(data: Array, values: Array) -> None:
    _, elements, lanes = data.shape
    whole, rest = divmod(len(values), lanes)
    data[:whole] = values[: whole * lanes].reshape(whole, lanes, elements).transpose(0, 2, 1)
    data[whole:, :, :rest] = values[whole * lanes :].T


def split(entries: Array) -> Array:
    """Real elements, with a complex entry's two parts side by side along the last axis."""
    return np.ascontiguousarray(entries).view(real_dtype(entries.dtype)) if entries.dtype.kind == "c" else entries


@dataclass(frozen=True, slots=True)
class Packed:
    """Element `e` of item `n` is `data[n // lanes, e, n % lanes]`. Lanes past the last item mean nothing.

    `data` is real: a complex entry is two elements in a row.
    """

    data: Array
    dim: int
    batch: tuple[int, ...]
    dtype: np.dtype[Any]
    kernels: Any  # the CPU kernels that chose the layout
    rounding: float = 0.0  # a solve takes a pivot below this share of its row's 1-norm as zero
    chosen: Array | None = None  # for `solve` and `multiply` alone: the stored items that `batch` is made of

    def joined(self, elements: Array) -> Array:
        """The entries whose parts lie along the last axis."""
        return np.ascontiguousarray(elements).view(self.dtype) if self.dtype.kind == "c" else elements

    def diagonal_positions(self) -> Array:
        k = namespace(self.data).arange(self.dim)
        positions: Array = k * self.dim - k * (k - 1) // 2
        return (2 * positions[:, None] + (0, 1)).ravel() if self.dtype.kind == "c" else positions

    def places(self, items: Array) -> tuple[Any, ...]:
        """The index into `data` that picks these flat positions of the batch, as (n, d(d+1)/2)."""
        return items // self.data.shape[2], slice(None), items % self.data.shape[2]

    def triangles(self, items: Array | None = None) -> Array:
        """A copy of all of them, (*batch, d(d+1)/2), or of those at these flat positions."""
        if items is not None:
            return self.joined(self.data[self.places(items)])
        return self.joined(by_item(self.data, math.prod(self.batch)).reshape(*self.batch, self.data.shape[1]))

    def set_triangles(self, triangles: Array, items: Array | None = None) -> None:
        triangles = split(namespace(self.data).asarray(triangles, self.dtype))
        if items is None:
            set_by_item(self.data, triangles.reshape(math.prod(self.batch), self.data.shape[1]))
        else:
            self.data[self.places(items)] = triangles

    def set_to_identity(self, scale: float, items: Array | None = None) -> None:
        """Make the given flat positions of the batch, or all of them, `scale·I`."""
        triangle = namespace(self.data).zeros(self.data.shape[1], self.data.dtype)
        triangle[self.diagonal_positions()[:: 2 if self.dtype.kind == "c" else 1]] = scale
        if items is None:
            self.data[...] = triangle[:, None]
        else:
            self.data[self.places(items)] = triangle


Factors: TypeAlias = Array | Packed
"""What the kernels work on: a bank's storage, or an array (..., d, d) whose lower triangles count."""


def storage(factors: Factors) -> Array:
    return factors.data if isinstance(factors, Packed) else factors


def chosen_items(factors: Factors) -> Array | None:
    return factors.chosen if isinstance(factors, Packed) else None


def batch_and_dim(factors: Factors) -> tuple[tuple[int, ...], int]:
    return (factors.batch, factors.dim) if isinstance(factors, Packed) else (factors.shape[:-2], factors.shape[-1])


def diagonals(factors: Factors) -> Array:
    """The pivots, shape (..., d)."""
    if isinstance(factors, Packed):
        pivots = by_item(factors.data[:, factors.diagonal_positions()], math.prod(factors.batch))
        return factors.joined(pivots).reshape(*factors.batch, factors.dim)
    return factors.diagonal(axis1=-2, axis2=-1)
