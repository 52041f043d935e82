"""Solves records on a GPU. It settles only the items that clearly have full rank, and leaves the rest to the host."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .._core.arrays import FLOAT32, FLOAT64, Array, cast, lengths, to_host
from .._core.jobs import Rows
from .._core.status import Status
from .._core.summaries import Design, Flaw, Summaries
from .._core.tolerances import TOLERANCES
from . import launcher
from .records import TINY, Records

OnHost = Callable[[Design, int], Summaries]
_EPS, _COARSE = float(np.finfo(FLOAT64).eps), float(np.finfo(FLOAT32).eps)
_ITERATIONS = 3
_FROM_THE_RECORD = {"count", "n_samples", "mean", "covariance", "scatter", "factor"}


def _solve(factors: Array, b: Array, forward: bool, backward: bool) -> Array:
    return launcher.solve(factors, b, b.shape[:-1], forward=forward, backward=backward, squared=False)[0]


class Solution:
    """Each reading is an attribute with a flat batch, and holds for the settled items. `read` adds the others."""

    def __init__(self, records: Records, ddof: float, on_host: OnHost) -> None:
        self._records, self._ddof, self._on_host = records, ddof, on_host
        self._design, self._xp, self._numbers = design, xp, numbers = records.design, records.xp, records.numbers
        self.count, self.n_samples = numbers["count"] * numbers["pending"], numbers["n_samples"]
        self.rank, steps = xp.full(records.size, design.dim), xp.maximum(numbers["roundings"], 1.0)
        self._own = TOLERANCES.walk * (steps**0.5 + design.dim**0.5)
        self._own += TOLERANCES.drift * steps
        self._ridge = xp.asarray(design.ridges())
        self._adds_ridge = bool(design.ridges().any()) and not design.ridged
        self._fading = xp.ones(records.size) if self._adds_ridge else xp.sqrt(numbers["pending"])

    def read(self, name: str, dtype: np.dtype[Any], at: Array) -> Array:
        """For the items in these positions."""
        own, kind = self._design.readings(dtype)[name]
        found: Array = getattr(self, name).reshape(self._records.size, *own)
        if name not in _FROM_THE_RECORD and self._hard:
            host, hard, places = self._hard
            values = host.read((name,), (host.size,), None, FLOAT64, self._ddof)[name]
            found[hard] = self._xp.asarray(values)[places[hard]]
        return cast(found[at.reshape(-1)], kind).reshape((*at.shape, *own))

    def read_at(self, names: tuple[str, ...], dtype: np.dtype[Any], at: Array, x: Array) -> dict[str, Array]:
        """The readings of vectors, whose axes `at` has too and broadcasts to."""
        xp, layout, shape, x = self._xp, self._design.readings(dtype), x.shape[:-1], cast(x, FLOAT64)
        size = math.prod(shape)
        found = self._of_rows(names, at, x) if self._design.regression else self._of_points(names, dtype, at, x)
        found = {name: found[name].astype(layout[name][1]).reshape(size, *layout[name][0]) for name in names}
        if names != ("forecast",) and self._hard:
            host, _, places = self._hard
            places = xp.broadcast_to(places[at], shape).reshape(-1)
            asked = xp.flatnonzero(places >= 0)
            vectors = x.reshape(size, x.shape[-1])[asked].get()
            for name, values in host.read(names, asked.shape, places[asked].get(), dtype, self._ddof, vectors).items():
                found[name][asked] = xp.asarray(values)
        return {name: array.reshape((*shape, *layout[name][0])) for name, array in found.items()}

    def _unless_rounding(self, difference: Array, rounding: Array | float, fractions: Array | float) -> Array:
        rounding = rounding + (not self._design.reliability) * _COARSE * fractions * self._numbers["fractional"]
        least = TOLERANCES.least_size if self._design.forgetting < 1 else TINY
        defined: Array = self._xp.where((difference > rounding) & (difference > least), difference, np.nan)
        return defined

    @cached_property
    def _whole_factor(self) -> Array:
        """With the ridge. A Gaussian's lacks the divisor, and a regression's `_fading`."""
        xp, design = self._xp, self._design
        factors = self._records.dense("ridged" if design.ridged else "triangles")
        if self._adds_ridge:
            rows = (xp.eye(design.dim, design.width) * xp.sqrt(self._ridge)[:, None])[None]
            if design.regression:
                factors *= xp.sqrt(self._numbers["pending"])[:, None, None]
            else:
                rows = rows * self._deviation
            launcher.update_many(factors, Rows(rows, 1.0, 1.0, None, (len(factors),)))
        return factors

    @property
    def _factor(self) -> Array:
        return self._whole_factor[:, : self._design.dim, : self._design.dim]

    @cached_property
    def factor(self) -> Array:
        scale: Array = self._fading[:, None, None] if self._design.regression else 1 / self._deviation
        factor: Array = self._factor * scale
        return factor

    # ---- A Gaussian's readings

    @property
    def mean(self) -> Array:
        mean: Array = self._xp.where(self._numbers["count"][:, None] > 0, self._numbers["mean"], np.nan)
        return mean

    @cached_property
    def _deviation(self) -> Array:
        """The root of the divisor, shape (n, 1, 1)."""
        xp, count, ddof = self._xp, self._numbers["count"], self._ddof
        first, second = ddof * self._numbers["freedom"], (1 - ddof) * count
        rounding, fractions = self._own * (abs(first) + abs(second)), 1 + 2 * abs(ddof) / xp.maximum(count, 1)
        divisor = self._unless_rounding(xp.where(count > 0, first + second, 0.0), rounding, fractions)
        return divisor[:, None, None] ** 0.5

    @cached_property
    def flaw(self) -> Array:
        flaw: Array = self._xp.isnan(self._deviation[:, 0, 0]) * np.int8(Flaw.TOO_FEW)
        return flaw

    @property
    def scatter(self) -> Array:
        return self._records.dense() / self._deviation

    @property
    def covariance(self) -> Array:
        return self._design.covariance_from(self.scatter)

    def _of_points(self, names: tuple[str, ...], dtype: np.dtype[Any], at: Array, x: Array) -> dict[str, Array]:
        xp, factors, mean = self._xp, self.factor[at], self._numbers["mean"][at]
        if "draw" in names:
            return {"draw": mean + launcher.multiply(factors, x, x.shape[:-1], False)}
        squares = xp.square(_solve(factors, x - mean - self._numbers["mean_low"][at], True, False)).sum(axis=-1)
        status = xp.where(xp.isfinite(cast(squares, dtype)), 0, Status.BAD_FACTOR.value)
        status = xp.where(xp.isnan(self._deviation[:, 0, 0])[at], Status.SINGULAR.value, status)
        status = xp.where(xp.isfinite(x).all(axis=-1), status, Status.NOT_FINITE.value)
        squares, pivots = xp.where(status == 0, squares, np.nan), factors.diagonal(axis1=-2, axis2=-1)
        logpdf = -0.5 * (squares + self._design.dim * math.log(2 * math.pi)) - xp.log(pivots).sum(axis=-1)
        return {"status": status, "mahalanobis": squares, "logpdf": logpdf}

    # ---- A regression's readings. Those of the targets have an axis for them.

    @cached_property
    def coef(self) -> Array:
        dim = self._design.dim
        return _solve(self._factor[:, None], self._whole_factor[:, dim:, :dim], False, True)

    @cached_property
    def _misfit(self) -> Array:
        dim, scatter = self._design.dim, self._records.dense()
        parts = [scatter[:, dim:, dim:]]
        if self._design.ridges().any():
            parts.append(self.coef @ scatter[:, :dim, :dim] - scatter[:, dim:, :dim])
        return lengths(self._xp.concatenate(parts, axis=2))

    @property
    def rss(self) -> Array:
        rss: Array = self._misfit * self._numbers["pending"][:, None] * self._misfit
        return rss

    @property
    def noise(self) -> Array:
        freedom = self._numbers["n_samples" if self._design.reliability else "count"] - self._design.dim
        return self._misfit / self._unless_rounding(freedom, 0.0, 3.0)[:, None] ** 0.5

    @property
    def stderr(self) -> Array:
        axes = self._xp.broadcast_to(self._xp.eye(self._design.dim), self._factor.shape)
        return self.noise[..., None] * lengths(_solve(self._factor[:, None], axes, True, False))[:, None]

    def _of_rows(self, names: tuple[str, ...], at: Array, x: Array) -> dict[str, Array]:
        design, fading = self._design, self._fading[at]
        coef = self.read("coef", FLOAT64, at).reshape(*at.shape, design.width - design.dim, design.dim)
        if "draw" in names:
            white = x.reshape(*x.shape[:-1], *coef.shape[-2:])
            spread = _solve(self._factor[at][..., None, :, :], white, False, True)
            return {"draw": coef + spread / fading[..., None, None]}
        found = {"forecast": self._xp.einsum("...d,...td->...t", x, coef)}
        if "forecast_std" in names:
            found["forecast_std"] = lengths(_solve(self._factor[at], x, True, False)) / fading
        return found

    # ---- The items that are left to the host

    def _doubtful(self) -> Array:
        """Whether the rank rule may have something to say, by inverse iteration. This waits for the device."""
        xp, design, numbers, t = self._xp, self._design, self._numbers, TOLERANCES
        sizes, single, count = lengths(self._factor), design.dtype == FLOAT32, numbers["count"]
        doubt = self._own + numbers["inherited"] + single * t.single * design.dim**0.5
        if design.regression:
            noise = self._own + xp.minimum(numbers["inherited"], _COARSE) + single * t.single_noise
            doubt += (design.forgetting < 1) * xp.sqrt(noise / t.of_fit) + max(design.rcond, 0) * design.dim**0.5
            share = numbers["presence"] / xp.maximum(count, TINY)[:, None]
            share += (self._ridge > 0) * (numbers["fade"][:, None] ** 2 if design.ridged else 1.0)
            present = ((sizes * share > 2 * t.least_size) & (share > 2 * t.silent_share)).all(axis=1)
            cleared = xp.zeros(len(sizes), bool)
        else:
            doubt += t.gaussian_margin * self._own
            present, cleared = (sizes * doubt[:, None] > t.least_size).all(axis=1), self.flaw != 0
            sizes += abs(numbers["mean"]) * (2 * _EPS * xp.sqrt(count) / doubt)[:, None]
        vector = xp.asarray(design.probe()[: design.dim])
        for _ in range(_ITERATIONS):  # the vector shrinks only along singular values above `doubt`
            vector = _solve(self._factor, vector * sizes, True, True) * sizes * doubt[:, None] ** 2
            cleared |= present & (xp.square(vector).sum(axis=1) < 1e-10)
            if not (present & ~cleared).any():
                break
        return ~cleared  # type: ignore[no-any-return]

    @cached_property
    def _hard(self) -> tuple[Summaries, Array, Array] | None:
        """A copy of the doubtful items, their positions, and every item's place in the copy, or −1."""
        xp, doubtful = self._xp, self._doubtful()
        if not len(hard := xp.flatnonzero(doubtful)):
            return None
        empty = (self.n_samples[hard] == 0) & (not self._design.ridged)  # these read alike, so one stands for all
        chosen, places = xp.concatenate([hard[empty][:1], hard[~empty]]), xp.where(doubtful, 0, -1)
        places[chosen] = xp.arange(len(chosen))
        host = self._on_host(self._design._replace(window=0), len(chosen))
        host.load({name: to_host(array) for name, array in self._records.state(chosen).items()})
        return host, hard, places
