"""A bank's storage: lower triangles alone, column after column, with neighbouring items interleaved."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .arrays import Array, namespace


@dataclass(frozen=True, slots=True)
class Packed:
    """Element `e` of item `n` is `data[n // lanes, e, n % lanes]`. Lanes past the last item mean nothing."""

    data: Array
    dim: int
    batch: tuple[int, ...]
    kernels: Any  # the CPU kernels that chose the layout

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    def diagonal_positions(self) -> Array:
        k = namespace(self.data).arange(self.dim)
        positions: Array = k * self.dim - k * (k - 1) // 2
        return positions

    def places(self, items: Array) -> tuple[Any, ...]:
        """The index into `data` that picks these flat positions of the batch, as (n, d(d+1)/2)."""
        return items // self.data.shape[2], slice(None), items % self.data.shape[2]

    def by_item(self, data: Array) -> Array:
        """A new array (*batch, n) from one shaped like `self.data`, with any n elements an item."""
        groups, size, lanes = data.shape
        items = data.transpose(0, 2, 1).copy().reshape(groups * lanes, size)
        return items[: math.prod(self.batch)].reshape(*self.batch, size)

    def triangles(self) -> Array:
        return self.by_item(self.data)

    def set_triangles(self, triangles: Array) -> None:
        _, size, lanes = self.data.shape
        items = namespace(self.data).asarray(triangles, self.dtype).reshape(math.prod(self.batch), size)
        whole, rest = divmod(len(items), lanes)
        self.data[:whole] = items[: whole * lanes].reshape(whole, lanes, size).transpose(0, 2, 1)
        self.data[whole:, :, :rest] = items[whole * lanes :].T

    def set_to_identity(self, scale: float, items: Array | None = None) -> None:
        """Make the given flat positions of the batch, or all of them, `scale·I`."""
        triangle = namespace(self.data).zeros(self.data.shape[1], self.dtype)
        triangle[self.diagonal_positions()] = scale
        if items is None:
            self.data[...] = triangle[:, None]
        else:
            self.data[self.places(items)] = triangle


Factors: TypeAlias = Array | Packed
"""What the kernels work on: a bank's storage, or an array (..., d, d) whose lower triangles count."""


def storage(factors: Factors) -> Array:
    return factors.data if isinstance(factors, Packed) else factors


def batch_and_dim(factors: Factors) -> tuple[tuple[int, ...], int]:
    return (factors.batch, factors.dim) if isinstance(factors, Packed) else (factors.shape[:-2], factors.shape[-1])


def diagonals(factors: Factors) -> Array:
    """The pivots, shape (..., d)."""
    if isinstance(factors, Packed):
        return factors.by_item(factors.data[:, factors.diagonal_positions()])
    return factors.diagonal(axis1=-2, axis2=-1)
