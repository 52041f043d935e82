"""Solves records on a GPU. It settles only the items that clearly have full rank, and leaves the rest to the host."""

import functools

import numpy as np

from .._core.arrays import FLOAT32, FLOAT64, Array, lengths
from .._core.jobs import Rows
from . import launcher
from .records import TINY, Records

_EPS, _COARSE = float(np.finfo(FLOAT64).eps), float(np.finfo(FLOAT32).eps)
_ITERATIONS = 3


class Solution:
    """Each reading is an attribute, with a flat batch. The tolerances are those of the CPU's kernels, or stricter."""

    def __init__(self, records: Records, ddof: float) -> None:
        self._records, self._design, self._xp, self._ddof = records, records.design, records.xp, ddof
        self._numbers = numbers = records.numbers
        self.count, self.n_samples = numbers["count"], numbers["n_samples"]
        steps = self._xp.maximum(numbers["roundings"], 1.0)
        self._own = _EPS * (2 * (self._xp.sqrt(steps) + self._design.dim) + steps * (self._design.forgetting < 1) / 64)
        self.rank, self.flaw = self._xp.full(records.size, self._design.dim), self._xp.zeros(records.size, np.int8)

    @functools.cached_property
    def mean(self) -> Array:
        mean: Array = self._xp.where(self.count[:, None] > 0, self._numbers["mean"], np.nan)
        return mean

    @property
    def mean_low(self) -> Array:
        low: Array = self._numbers["mean_low"]
        return low

    def _unless_rounding(self, difference: Array, rounding: Array | float, fractions: Array | float) -> Array:
        rounding = rounding + (not self._design.reliability) * _COARSE * fractions * self._numbers["fractional"]
        least = TINY / _EPS if self._design.forgetting < 1 else TINY
        defined: Array = self._xp.where((difference > rounding) & (difference > least), difference, np.nan)
        return defined

    @functools.cached_property
    def divisor(self) -> Array:
        xp, first, second = self._xp, self._ddof * self._numbers["freedom"], (1 - self._ddof) * self.count
        rounding, fractions = (
            self._own * (abs(first) + abs(second)),
            1 + 2 * abs(self._ddof) / xp.maximum(self.count, 1),
        )
        return self._unless_rounding(xp.where(self.count > 0, first + second, 0.0), rounding, fractions)

    @functools.cached_property
    def scatter(self) -> Array:
        return self._records.dense()

    @functools.cached_property
    def _whole_factor(self) -> Array:
        xp, design = self._xp, self._design
        if design.ridged or not design.ridges().any():
            return self._records.dense("ridged") if design.ridged else self.scatter
        factors, rows = (
            self.scatter.copy(),
            xp.asarray(np.eye(design.dim, design.width) * design.ridges()[:, None] ** 0.5),
        )
        scale = xp.ones(1) if design.regression else xp.sqrt(self.divisor)
        launcher.update_many(factors, Rows(scale[:, None, None] * rows, 1.0, 1.0, None, (len(factors),)))
        return factors

    @property
    def factor(self) -> Array:
        return self._whole_factor[:, : self._design.dim, : self._design.dim]

    def _solve(self, b: Array, forward: bool) -> Array:
        return launcher.solve(self.factor, b, b.shape[:-1], forward=forward, backward=True, squared=False)[0]

    @functools.cached_property
    def coef(self) -> Array:
        dim = self._design.dim
        return self._solve(self._whole_factor[:, dim:, :dim].swapaxes(0, 1), False).swapaxes(0, 1)

    @functools.cached_property
    def _misfit(self) -> Array:
        xp, dim = self._xp, self._design.dim
        parts = self.scatter[:, dim:, dim:]
        if self._design.ridges().any():
            parts = xp.concatenate(
                [self.coef @ self.scatter[:, :dim, :dim] - self.scatter[:, dim:, :dim], parts], axis=2
            )
        return lengths(parts)

    @property
    def rss(self) -> Array:
        return self._misfit * self._misfit

    @property
    def noise(self) -> Array:
        freedom = (self.n_samples if self._design.reliability else self.count) - self._design.dim
        noise: Array = self._misfit / self._xp.sqrt(self._unless_rounding(freedom, 0.0, 3.0))[:, None]
        return noise

    @functools.cached_property
    def unsettled(self) -> Array:
        """The positions of the items that may be deficient, by inverse iteration. This waits for the device."""
        xp, design, numbers = self._xp, self._design, self._numbers
        sizes, single = abs(self.factor).sum(axis=2), design.dtype == FLOAT32
        cutoff = self._own + numbers["inherited"] + single * 2 * _COARSE * (design.dim + 1)
        if design.regression:
            noise = self._own + xp.minimum(numbers["inherited"], _COARSE) + single * _COARSE / 16
            limit = xp.maximum(cutoff**2 * design.dim, 1000 * noise) + max(design.rcond, 0) ** 2 * design.dim
            share = numbers["heard"] / xp.maximum(self.count, TINY)[:, None]
            share += xp.asarray(design.ridges() > 0) * (numbers["fade"][:, None] ** 2 if design.ridged else 1.0)
            settled = ((sizes * share > TINY / _EPS) & (share > 1e-24)).all(axis=1)
        else:
            cutoff += 31 * self._own
            limit, settled = cutoff**2 * design.dim, (sizes > TINY / _EPS).all(axis=1) & ~xp.isnan(self.divisor)
            sizes += abs(self.mean) * (2 * _EPS * xp.sqrt(self.count) / cutoff)[:, None]
        vector, cleared = xp.asarray(design.probe()), xp.zeros(len(sizes), bool)
        for _ in range(_ITERATIONS):
            vector = self._solve(vector * sizes, True) * sizes * limit[:, None]
            cleared |= xp.square(vector).sum(axis=1) < 1e-10
            if not (settled & ~cleared).any():
                break
        unsettled: Array = xp.flatnonzero(~(settled & cleared))
        return unsettled
