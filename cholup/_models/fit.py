"""Solves a least-squares summary for its coefficients."""

import functools
from typing import Any

import numpy as np

from .._core.arrays import Array, Scalars
from .rank import Spectrum, automatic_rcond, doubtful_items
from .summaries import Summary
from .working_bank import WorkingBank


class Fit:
    """The solution at one moment: `coef` (n, t, d), `rank` (n,), and `bank`, whose leading block factors G."""

    def __init__(self, summary: Summary, ridge: float, rcond: float | None, coef: Array, solved: bool) -> None:
        """`coef` is the room for the coefficients. If `solved`, it holds the result of substitution already."""
        self.summary, self.dim, xp = summary, summary.design.dim, summary.xp
        self.bank, strength = self._with_ridge(ridge)
        self.coef = coef
        if not solved:
            self.bank.regress(coef)
        if not (self.dim and summary.size):
            return
        if ridge:  # no eigenvalue is below the ridge, and none above the trace: that settles most batches at no cost
            loosest = automatic_rcond(summary, largest=True) if rcond is None else rcond
            if strength > self.dim * loosest**2 * (summary.numbers["trace"].max() + ridge) + self._floor:
                return
        tolerance = automatic_rcond(summary) if rcond is None else xp.full(summary.size, rcond)
        doubtful = doubtful_items(self.bank, self.dim, tolerance)
        if len(doubtful):
            self._solve_by_spectrum(doubtful, tolerance[doubtful])

    @functools.cached_property
    def rank(self) -> Array:
        full: Array = self.summary.xp.full(self.summary.size, self.dim)
        return full

    @property
    def _floor(self) -> float:
        limits = np.finfo(self.bank.dtype)
        return float(limits.tiny / limits.eps)

    def _with_ridge(self, ridge: float) -> tuple[WorkingBank, Scalars]:
        """The factor of G, and the least ridge that any item has left."""
        summary, design = self.summary, self.summary.design
        if design.ridge:
            fade = (
                design.forgetting ** summary.numbers["steps"].max() if summary.size and design.forgetting < 1 else 1.0
            )
            return summary.banks["ridged"], ridge * fade
        if not ridge:
            return summary.bank, 0.0
        bank = summary.bank.copy()
        bank.add_to_diagonal(summary.xp.full(1, ridge**0.5), self.dim)
        return bank, ridge

    def _solve_by_spectrum(self, items: Array, tolerance: Array) -> None:
        xp, factors = self.summary.xp, self.bank.dense(items)
        spectrum = Spectrum.of(factors[:, : self.dim, : self.dim], tolerance)
        self.rank[items] = rank = spectrum.kept.sum(axis=1)
        shortest = spectrum.shortest_solution(factors[:, self.dim :, : self.dim], tolerance)
        keep = (rank == self.dim) | spectrum.broken  # substitution is the more accurate, and shows NaN
        self.coef[items] = xp.where(keep[:, None, None], self.coef[items], shortest)

    def residuals(self) -> Array:
        """A vector as long as X β − y for each target, from the factor that has no ridge."""
        xp, factors = self.summary.xp, self.summary.bank.factors()
        misfit = self.coef @ factors[:, : self.dim, : self.dim] - factors[:, self.dim :, : self.dim]
        if self.bank is self.summary.bank:  # then a full-rank misfit is only the solve's rounding
            misfit *= (self.rank < self.dim)[:, None, None]
        residuals: Array = xp.concatenate([misfit, factors[:, self.dim :, self.dim :]], axis=-1)
        return residuals

    def whiten(self, x: Any, batch: tuple[int, ...], adjoint: bool = False) -> Array:
        """L⁻¹ x or L⁻ᵀ x, where G = L Lᵀ, for x that broadcasts with `batch`. NaN where G is deficient."""
        solved = self.bank.reshaped(batch).solve_leading(x, forward=not adjoint, backward=adjoint)
        result: Array = self.summary.xp.where((self.rank == self.dim).reshape(*batch, 1), solved, np.nan)
        return result
