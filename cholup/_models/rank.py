"""Numerical rank, judged with every variable scaled to unit size, so that units do not matter."""

from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array, Scalars, cast, namespace, transposed
from .summaries import Summary
from .working_bank import WorkingBank

# The start vector has less than this along the smallest singular direction for about one matrix in a million.
_LEAST_COMPONENT = 1e-6
_MOST_ITERATIONS = 4
_EPS = float(np.finfo(np.float64).eps)


def automatic_rcond(summary: Summary, largest: bool = False) -> Array:
    """The size of the rounding errors in a factor: they add up like a random walk over the samples remembered."""
    design, xp, steps = summary.design, summary.xp, summary.numbers["steps"]
    if largest:
        steps = steps.max()
    if design.forgetting < 1:
        steps = xp.minimum(steps, 1 / (1 - design.forgetting))
    rcond: Array = (xp.sqrt(steps) + design.dim) * (2 * float(np.finfo(design.dtype).eps))
    return rcond


def doubtful_items(bank: WorkingBank, dim: int, rcond: Array, offsets: Array | None = None) -> Array:
    """The items whose leading `dim` variables may be deficient, in O(d²), by inverse iteration.

    `offsets` (n, dim) add to the variables' sizes, where rounding was relative to more than the factor holds.
    """
    xp, limits = bank.xp, np.finfo(bank.dtype)
    # Items go innermost, as NumPy is slow along a short axis. Separate allocations would page-fault on every call.
    sizes, vector = transposed(xp.empty((2, dim, len(rcond)), bank.dtype))
    bank.row_squares(out=sizes)
    healthy = (sizes > limits.tiny / limits.eps).all(axis=1)
    xp.sqrt(sizes, out=sizes)
    if offsets is not None:
        sizes += offsets
    start = xp.sin(xp.square(xp.arange(1.0, dim + 1)))  # no pattern that data are likely to share
    xp.multiply(sizes, cast(start, bank.dtype), out=vector)
    # A step multiplies the part along a singular value σ by 1 / σ². None exceeds √dim, so if one is deficient, then
    # `limit / σ²` is at least 1, and that part of `limit · vector` never shrinks.
    limit, cleared = rcond**2 * dim, xp.zeros(len(rcond), bool)
    for step in range(_MOST_ITERATIONS):
        if step:
            vector *= sizes * cast(limit, bank.dtype)[:, None]
        xp.multiply(sizes, bank.solve_leading(vector, forward=True, backward=True), out=vector)
        length = limit * xp.sqrt(xp.einsum("nd,nd->n", vector, vector))
        cleared |= length < _LEAST_COMPONENT
        if not (healthy & ~cleared & (length < 0.01)).any():  # one step does, but for large factors in float32
            break
    doubtful: Array = xp.flatnonzero(~(healthy & cleared))
    return doubtful


class Spectrum(NamedTuple):
    """Factors as ``sizes[:, :, None] · left · values · rightᵀ``, with `kept` for the values that count."""

    sizes: Array
    left: Array
    values: Array
    right: Array
    kept: Array
    broken: Array

    @classmethod
    def of(cls, factors: Array, rcond: Array, offsets: Scalars = 0.0) -> "Spectrum":
        xp, limits = namespace(factors), np.finfo(factors.dtype)
        broken = ~xp.isfinite(factors).all(axis=(1, 2))
        scaled = xp.where(broken[:, None, None], 0, factors).astype(np.float64)
        sizes = norms(scaled)
        present = sizes > limits.tiny / limits.eps  # what has faded further has lost its digits
        sizes = xp.where(present, sizes + offsets, 1.0)
        left, values, right = xp.linalg.svd(scaled * present[..., None] / sizes[..., None])
        kept = values > rcond[:, None] * xp.maximum(values[:, :1], 1.0)
        return cls(sizes, left, values, transposed(right), kept, broken)

    def shortest_solution(self, targets: Array, rcond: Array) -> Array:
        """The least β, in the caller's units, that minimises |Lᵀ β − z|, for z (n, t, d)."""
        xp = namespace(targets)
        weights = xp.where(self.kept, 1 / self.values, 0.0)
        solution: Array = (targets @ self.right * weights[:, None]) @ transposed(self.left) / self.sizes[:, None]
        # That is the shortest after scaling, and huge in variables whose units are small. Projecting it would bury the
        # others in rounding errors, so first move along the null space until those variables are zero.
        noise = xp.maximum(rcond * self.values[:, 0] * weights.max(axis=1), 4 * weights.shape[1] * _EPS)
        pivots, basis = self._null_space(xp.minimum(noise, np.finfo(targets.dtype).eps ** 0.5))
        items = xp.arange(len(basis))
        for k in range(basis.shape[1]):
            solution -= solution[items, :, pivots[:, k]][..., None] * basis[:, k, None]
        gram = basis @ transposed(basis) + xp.eye(basis.shape[1]) * ~xp.any(basis, axis=2)[..., None]
        return solution - transposed(xp.linalg.solve(gram, basis @ transposed(solution))) @ basis  # type: ignore[no-any-return]

    def _null_space(self, noise: Array) -> tuple[Array, Array]:
        """Pivots (n, m) and a basis (n, m, d) in the caller's units, padded with zero vectors.

        A vector is 1 at its pivot, 0 at earlier ones, and nowhere larger. Entries below `noise` are dropped: they would
        tie unrelated variables to the null space, and count for much if their units are small.
        """
        xp, dim, nullity = namespace(noise), self.kept.shape[1], (~self.kept).sum(axis=1)
        count, items = int(nullity.max()), xp.arange(len(noise))
        null = (self.left * ~self.kept[:, None])[..., dim - count :]
        pivots, basis = xp.zeros((len(items), count), np.intp), xp.zeros((len(items), count, dim))
        for k in range(count):
            lengths = xp.sqrt(xp.einsum("ndm,ndm->nd", null, null))
            live = (lengths > noise[:, None]) & (k < nullity)[:, None]
            pivots[:, k] = pivot = (lengths * live / self.sizes).argmax(axis=1)
            direction = xp.where(live[items, pivot, None], null[items, pivot] / lengths[items, pivot, None], 0.0)
            vector = xp.einsum("ndm,nm->nd", null, direction)
            null -= vector[..., None] * direction[:, None]
            null[items, pivot] = 0
            used, vector = live & (xp.abs(vector) > noise[:, None]), vector / self.sizes
            basis[:, k] = xp.where(used, vector / vector[items, pivot, None], 0.0)
        return pivots, basis


def norms(vectors: Any) -> Array:
    """Lengths along the last axis, safe from overflow and underflow of the squares."""
    xp = namespace(vectors)
    scale = xp.maximum(xp.abs(vectors).sum(axis=-1), np.finfo(vectors.dtype).tiny)
    lengths: Array = scale * xp.sqrt(xp.square(vectors / scale[..., None]).sum(axis=-1))
    return lengths
