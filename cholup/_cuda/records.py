"""The models' records on a GPU: array code around the update kernels, with the CPU kernels' formulas.

Nothing here waits for the device.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from .._core.arrays import FLOAT64, Array, transposed
from .._core.jobs import Rows
from .._core.packed import Packed
from .._core.status import Status
from .._core.summaries import Design
from . import launcher, runtime

TINY = float(np.finfo(FLOAT64).tiny)
Numbers = dict[str, Array]


class Block(NamedTuple):
    """k finite rows [x y] for each item, (n, k, width), in float64. The others are (n, k)."""

    values: Array  # zero in a row that is not used
    weight: Array  # likewise
    forgetting: Array  # 1 in such a row
    used: Array


def _or_one(total: Array) -> Array:
    """A total weight to divide by. Where it is zero, so are its parts."""
    divisor: Array = total + (total == 0)
    return divisor


class Records:
    """Where a method takes `items`, they are distinct, and None means all."""

    def __init__(self, design: Design, size: int) -> None:
        self.design, self.size, self.xp = design, size, runtime.require_device()
        fields = design.fields()
        self.triangles: dict[str, Packed] = {
            name: launcher.allocate(design.width, (size,), FLOAT64)
            for name in ("triangles", "ridged")
            if name in fields
        }
        self.numbers = {k: self.xp.zeros((size, *shape)) for k, shape in fields.items() if k not in self.triangles}
        for name in ("decay", "fade", "pending"):
            self.numbers[name].fill(1)
        if design.ridged:
            ridged = self.triangles["ridged"]
            ridged.data[:, ridged.diagonal_positions()[: design.dim]] = self.xp.asarray(design.ridges()[:, None] ** 0.5)

    def state(self, items: Array | None = None) -> Numbers:
        triangles = {name: packed.triangles(items) for name, packed in self.triangles.items()}
        return triangles | {k: array.copy() if items is None else array[items] for k, array in self.numbers.items()}

    def set_state(self, state: Numbers, items: Array | None = None) -> None:
        for name, packed in self.triangles.items():
            packed.set_triangles(state[name], items)
        for name, array in self.numbers.items():
            array[... if items is None else items] = state[name]

    def take(self, items: Array | None = None) -> Self:
        taken = type(self)(self.design, self.size if items is None else len(items))
        taken.set_state(self.state(items))
        return taken

    def dense(self, name: str = "triangles") -> Array:
        factors: Array = self.xp.zeros((self.size, self.design.width, self.design.width))
        launcher.copy(self.triangles[name], factors)
        return factors

    def spoil(self, chosen: Array) -> None:
        """Make the chosen items NaN, so that whatever they are merged into is too."""
        for packed in self.triangles.values():
            _fill(packed, chosen, np.nan)
        if not self.design.regression:
            self.xp.copyto(self.numbers["mean"], np.nan, where=chosen[:, None])

    def add(self, block: Block) -> Array:
        """Take each item's rows in order. Returns the status."""
        xp, (values, weight, forgetting, used) = self.xp, block
        # Rows with no weight only fade the rest. After the last one that does more, that fading is pending.
        active = used & ((weight > 0) | (forgetting == 0))
        idle = xp.cumsum(active[:, ::-1], axis=1)[:, ::-1] == 0
        pending, forgetting = xp.where(idle, forgetting, 1.0).prod(axis=1), xp.where(idle, 1.0, forgetting)
        # The products from each row on, and their roots, which have twice the range.
        later_ones = xp.concatenate([forgetting, xp.ones((self.size, 1))], axis=1)[:, ::-1]
        decays, fades = (xp.cumprod(factors, axis=1)[:, ::-1] for factors in (later_ones, xp.sqrt(later_ones)))
        ages, amplitudes = decays[:, 1:], fades[:, 1:]
        weights = weight * ages
        later = {
            "count": weights.sum(axis=1),
            "n_samples": (weight > 0).sum(axis=1),
            "steps": used.sum(axis=1),
            "roundings": (active * ages).sum(axis=1),
            "decay": decays[:, 0],
            "fade": fades[:, 0],
            "fractional": (weights * (weight % 1 != 0)).sum(axis=1),
            "inherited": xp.zeros(self.size),
            "pending": pending,
        }
        if self.design.regression:
            later["presence"] = (weights[..., None] * (values[..., : self.design.dim] != 0)).sum(axis=1)
        else:
            shares = weights / _or_one(later["count"])[:, None]
            earlier = xp.concatenate([xp.zeros((self.size, 1)), xp.cumsum(weights[:, :-1], axis=1)], axis=1)
            later["freedom"] = (shares * (2 * earlier + (not self.design.reliability) * ages * (weight - 1))).sum(
                axis=1
            )
            later["mean"] = values[xp.arange(self.size), weights.argmax(axis=1)]  # so that a constant gives exact zeros
            values = xp.where(weight[..., None] > 0, values - later["mean"][:, None], 0.0)
            later["mean_low"] = xp.einsum("nk,nkd->nd", shares, values)
            values = values - later["mean_low"][:, None]
        return self._pool(later, values * (xp.sqrt(weight) * amplitudes)[..., None])

    def merge(self, later: Self) -> Array:
        return self._pool(later.numbers, transposed(later.dense()))

    def _pool(self, later: Numbers, rows: Array) -> Array:
        """Add later data, given their numbers, and rows whose outer products add up to their matrix."""
        xp, old = self.xp, self.numbers
        changed = (later["steps"] > 0) & ((later["count"] != 0) | (later["fade"] == 0))
        forgetting, fade = later["decay"] * old["pending"], later["fade"] * xp.sqrt(old["pending"])
        steps, pending = old["steps"] + later["steps"], xp.where(changed, 1.0, forgetting) * later["pending"]
        before = xp.where((old["count"] * forgetting < TINY) & (fade < 1), 0.0, old["count"] * forgetting)
        new = {"n_samples": old["n_samples"] + later["n_samples"]}
        new |= {name: old[name] * forgetting + later[name] for name in ("roundings", "fractional")}
        new |= {"count": before + later["count"], "decay": old["decay"] * forgetting, "fade": old["fade"] * fade}
        new["inherited"] = xp.maximum(old["inherited"] * fade, later["inherited"])
        if self.design.regression:
            new["presence"] = old["presence"] * forgetting[:, None] + later["presence"]
        else:
            rows = xp.concatenate([rows, self._move_mean(new, later, before, forgetting)[:, None]], axis=1)
        # Everything is allocated before anything changes.
        overflowed, gone = changed & ~xp.isfinite(rows).all(axis=(1, 2)), changed & (fade < TINY)
        job = Rows(rows, 1.0, xp.maximum(fade, TINY), changed[:, None], (self.size,))
        for packed in self.triangles.values():
            if self.design.forgetting < 1:  # a fade too deep for the kernel would leave a trace of large values
                _fill(packed, gone, 0.0)
            status = launcher.update_many(packed, job)
        for name, values in new.items():
            xp.copyto(old[name], values, where=changed if values.ndim == 1 else changed[:, None])
        old["steps"], old["pending"] = steps, pending
        overflowed |= (status != 0) | ~xp.isfinite(old["count"])
        self.spoil(overflowed)
        return overflowed * np.int8(Status.BAD_FACTOR)  # type: ignore[no-any-return]

    def _move_mean(self, new: Numbers, later: Numbers, before: Array, forgetting: Array) -> Array:
        """Chan's formula. Adds the mean and the divisor to `new`, and returns the row that the scatter gains."""
        xp, old, total = self.xp, self.numbers, new["count"]
        share, rest = later["count"] / _or_one(total), xp.where(total == 0, 1.0, before / _or_one(total))
        new["freedom"] = rest * old["freedom"] * forgetting + share * (later["freedom"] + 2 * before)
        gap, heavier = (later["mean"] - old["mean"]) + (later["mean_low"] - old["mean_low"]), (share > rest)[:, None]
        base = xp.where(heavier, later["mean"], old["mean"])
        change = xp.where(heavier, later["mean_low"] - rest[:, None] * gap, old["mean_low"] + share[:, None] * gap)
        new["mean"] = base + change
        new["mean_low"] = change - (new["mean"] - base)
        row: Array = gap * xp.sqrt(xp.where(share > rest, before * share, later["count"] * rest))[:, None]
        return row


def _fill(packed: Packed, chosen: Array, value: Any) -> None:
    xp, (groups, _, lanes) = runtime.import_cupy(), packed.data.shape
    padded = xp.zeros(groups * lanes, bool)
    padded[: len(chosen)] = chosen
    xp.copyto(packed.data, value, where=padded.reshape(groups, 1, lanes))
