"""The bank that models hold, with the access to single items that they need."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from .._checks.arguments import check_vectors
from .._core.arrays import Array, Shape, namespace
from .._core.locks import Lockable
from .._cpu import launcher as cpu
from .._factors.bank import CholeskyBank


class WorkingBank(CholeskyBank):
    """`items` are flat positions in the batch. The model that owns the bank holds the lock and the device."""

    @property
    def xp(self) -> Any:
        return namespace(self._packed.data)

    def triangles(self, items: Array | None = None) -> Array:
        """A copy of the packed triangles, shape (n, d(d+1)/2)."""
        return self._packed.triangles() if items is None else self._packed.data[self._packed.places(items)]

    def set_triangles(self, triangles: Array, items: Array | None = None) -> None:
        if items is None:
            self._packed.set_triangles(triangles)
        else:
            self._packed.data[self._packed.places(items)] = triangles

    def clear(self, chosen: Array) -> None:
        """Zero the factors where `chosen`, shape (n,), is true. Unlike `reset`, it never waits for a GPU."""
        groups, _, lanes = self._packed.data.shape
        padded = self.xp.zeros(groups * lanes, bool)
        padded[: len(chosen)] = chosen
        self.xp.copyto(self._packed.data, 0, where=padded.reshape(groups, 1, lanes))

    def spoiled(self) -> Array:
        """Which items start with NaN."""
        found: Array = self.xp.isnan(self._packed.by_item(self._packed.data[:, :1])).any(axis=1)
        return found

    def dense(self, items: Array) -> Array:
        """The items' factors, shape (n, d, d)."""
        chosen = WorkingBank(self.dim, len(items), dtype=self.dtype, device=self.device)
        chosen.set_triangles(self.triangles(items))
        return chosen.factors()

    def reshaped(self, batch: Shape) -> Self:
        """The same factors, not a copy, with another batch shape."""
        view = type(self).__new__(type(self))
        Lockable.__init__(view)
        view._init, view._launcher = self._init, self._launcher
        view._packed = dataclasses.replace(self._packed, batch=batch)
        return view

    def add_to_diagonal(self, roots: Array, dim: int) -> None:
        """Add roots² to the first `dim` diagonal entries of each item's matrix. `roots` is (n,) or (1,)."""
        self.update_many(roots[:, None, None] * self.xp.eye(dim, self.dim, dtype=self.dtype), return_status=True)

    def row_squares(self, out: Array) -> None:
        """Put the first d diagonal entries of the matrices in `out`, shape (n, d). They may overflow or underflow."""
        if self.xp is np:
            cpu.row_squares(self._packed, out)
            return
        data, start = self._packed.data, 0
        sums = self.xp.zeros((len(data), self.dim, data.shape[2]), self.dtype)
        for k in range(self.dim):
            sums[:, k:] += self.xp.square(data[:, start : start + self.dim - k])
            start += self.dim - k
        out[...] = self._packed.by_item(sums[:, : out.shape[1]])

    def solve_leading(self, x: Array, *, forward: bool, backward: bool) -> Array:
        """Apply L⁻¹ and then L⁻ᵀ as asked, where L is the leading block of x's size. NaN where that fails."""
        dim = x.shape[-1]
        x, shape = check_vectors("x", x, self.batch, dim, self.dtype)
        if self.xp is np or dim == self.dim:  # only the CPU's kernel can stop at the leading block
            return self._launcher.solve(self._packed, x, shape, forward=forward, backward=backward, squared=False)[0]
        with self._trailing_identity(dim):
            for adjoint in [False] * forward + [True] * backward:
                padded = self.xp.zeros((*x.shape[:-1], self.dim), self.dtype)
                padded[..., :dim] = x
                x = self.whiten(padded, adjoint=adjoint, return_status=True)[0][..., :dim]
        return x

    def regress(self, coef: Array) -> None:
        """For factors [[L, 0], [Z, ·]], put Z L⁻¹ in `coef`, shape (n, t, d). NaN where a solve fails."""
        if self.xp is np:
            cpu.regress(self._packed, coef)
            return
        # With the factor [[L, 0], [Z, I]], solving its transpose for (0, −eⱼ) gives (L⁻ᵀ Zⱼ, −eⱼ).
        dim = coef.shape[-1]
        sides = -self.xp.eye(self.dim - dim, self.dim, dim, dtype=self.dtype)
        with self._trailing_identity(dim):
            solved = self.whiten(sides[:, None], adjoint=True, return_status=True)[0]
        coef[...] = solved.swapaxes(0, 1)[..., :dim]

    @contextlib.contextmanager
    def _trailing_identity(self, dim: int) -> Iterator[None]:
        """Make the block after the first `dim` variables the identity for a while, so that solves pass through it."""
        size = self.dim - dim
        trailing = self._packed.data[:, self._packed.data.shape[1] - size * (size + 1) // 2 :]
        saved = trailing.copy()
        try:
            trailing[...] = 0
            for k in range(size):
                trailing[:, k * size - k * (k - 1) // 2] = 1
            yield
        finally:
            trailing[...] = saved


def smallest_decay(dtype: np.dtype[Any]) -> float:
    """About the least that a bank accepts."""
    return max(4 * float(np.finfo(dtype).tiny) ** 2, 5e-324)
