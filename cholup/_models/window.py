"""The last w steps of each item, with nothing ever subtracted, so a sample that has left leaves no trace.

Steps come in laps of w. `recent` summarises the lap so far. When a lap ends, its suffixes that start at every
`spacing`-th step are summarised. The window is then a few raw samples, one such suffix, and `recent`.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .._core.arrays import FLOAT64, Array, cast
from .._core.indivisible import indivisible
from .._core.status import Status
from .._saving.state import Layout
from .inputs import Observations
from .summaries import Design, Summary

_INT64 = np.dtype(np.int64)


def _spacing(design: Design, length: int) -> int:
    return min(length, max(16, design.width))


def _suffix_count(design: Design, length: int) -> int:
    """Suffix j starts at step (j + 1)·spacing, so the last is empty."""
    return -(-length // _spacing(design, length))


class Window:
    def __init__(self, kind: type[Summary], design: Design, size: int, length: int) -> None:
        self.length, self.spacing, self.slots = length, _spacing(design, length), _suffix_count(design, length)
        self.recent, self.suffixes = kind(design, size), kind(design, size * self.slots)
        self.xp = self.recent.xp
        self.lap: dict[str, Array] = {
            name: self.xp.zeros((size, *shape), dtype) for name, (shape, dtype) in self._lap(design, length).items()
        }

    @staticmethod
    def _lap(design: Design, length: int) -> Layout:
        # A skipped sample is zeros, with weight zero. `position` is the next step's place in the lap.
        return {
            "samples": ((length, design.width), design.dtype),
            "weights": ((length,), FLOAT64),
            "position": ((), _INT64),
        }

    @classmethod
    def layout(cls, kind: type[Summary], design: Design, length: int) -> Layout:
        own, slots = kind.layout(design), _suffix_count(design, length)
        suffixes = {f"suffix_{name}": ((slots, *shape), dtype) for name, (shape, dtype) in own.items()}
        return own | suffixes | cls._lap(design, length)

    def state(self) -> dict[str, Array]:
        size = self.recent.size
        suffixes = {f"suffix_{k}": v.reshape(size, self.slots, *v.shape[1:]) for k, v in self.suffixes.state().items()}
        return self.recent.state() | suffixes | {name: array.copy() for name, array in self.lap.items()}

    def set_state(self, state: dict[str, Array]) -> None:
        if ((state["position"] < 0) | (state["position"] >= self.length)).any():
            raise ValueError("a position lies outside the window")
        self.recent.set_state(state)
        suffixes = {name: state[f"suffix_{name}"] for name in self.recent.layout(self.recent.design)}
        self.suffixes.set_state({k: v.reshape(self.suffixes.size, *v.shape[2:]) for k, v in suffixes.items()})
        for name, array in self.lap.items():
            array[...] = state[name]

    def reset(self, items: Array) -> None:
        self.recent.reset(items)
        self.suffixes.reset((items[:, None] * self.slots + self.xp.arange(self.slots)).reshape(-1))
        for array in self.lap.values():
            array[items] = 0

    def stepping(self, count: int) -> AbstractContextManager[None]:
        """Guards `add` or `reset` of `count` items. Any step may end a lap."""
        width = self.recent.design.width
        elements = 3 * width * width + (4 * width + 8) * (self.spacing + 2) + 4 * self.slots
        return indivisible(self.xp, 0, count * elements * 8)

    def undoing(self, rows: int) -> AbstractContextManager[None]:
        """A window is too large to copy, so `add_block` stops between two rows instead."""
        return nullcontext()

    def add(self, sample: Observations, items: Array | None = None) -> Array:
        xp, status = self.xp, self.recent.add(sample, items)
        # A sample that overflows the summary has to take its step too, or the lap that holds the damage never ends.
        overflowed = status == Status.BAD_FACTOR.value
        if overflowed.any():
            self.recent.spoil(xp.flatnonzero(overflowed) if items is None else items[overflowed])
        stepping = xp.flatnonzero((status == 0) | overflowed)
        values, weight, mask = sample.select(stepping)
        if mask is not None:
            values, weight = xp.where(mask[:, None] != 0, values, 0), xp.where(mask != 0, weight, 0.0)
        items = stepping if items is None else items[stepping]
        position = self.lap["position"][items]
        self.lap["samples"][items, position], self.lap["weights"][items, position] = values, weight
        self.lap["position"][items] = (position + 1) % self.length
        finished = items[position + 1 == self.length]
        if len(finished):
            self._end_lap(finished)
        return status

    def _end_lap(self, items: Array) -> None:
        suffix = type(self.recent)(self.recent.design, len(items))
        for slot in range(self.slots - 2, -1, -1):
            steps = slice((slot + 1) * self.spacing, (slot + 2) * self.spacing)
            suffix.spoil(self.xp.flatnonzero(suffix.add_block(self._block(items, steps))))
            self.suffixes.set_state(suffix.state(), items * self.slots + slot)
        self.recent.reset(items)

    def _block(self, items: Any, steps: Any, wanted: Any = True) -> Observations:
        weights = self.lap["weights"][items, steps]
        return Observations(self.lap["samples"][items, steps], weights, (weights != 0) & wanted)

    def add_block(self, block: Observations) -> Array:
        xp, (values, weight, mask) = self.xp, block
        finite = xp.isfinite(values).all(axis=2) & xp.isfinite(cast(xp.asarray(weight), values.dtype))
        failed = (~finite if mask is None else ~finite & (mask != 0)).any(axis=1)
        status: Array = failed * np.int8(Status.NOT_FINITE)
        if mask is not None and mask.dtype.kind == "f":
            status = xp.where(xp.isnan(mask).any(axis=1), Status.INVALID_ARGUMENT.value, status).astype(np.int8)
        items, rows = xp.flatnonzero(status == 0), values.shape[1]
        for row in range(max(0, rows - self.length), rows):  # the earlier ones would only leave again
            with self.stepping(len(items)):
                status[items] = xp.maximum(status[items], self.add(block.select((items, row)), items))
        return status

    def total(self) -> Summary:
        """A new summary of what is in the window."""
        xp, position = self.xp, self.lap["position"]
        items, slot = xp.arange(self.recent.size), position // self.spacing
        total = self.suffixes.take(items * self.slots + slot)
        steps = (slot * self.spacing)[:, None] + xp.arange(self.spacing)
        wanted = (steps >= position[:, None]) & (steps < self.length)
        status = total.add_block(self._block(items[:, None], xp.minimum(steps, self.length - 1), wanted))
        overflowed = xp.flatnonzero((status | total.merge(self.recent) != 0) | total.bank.spoiled())
        if len(overflowed):
            total.spoil(overflowed)
            for name in total.numbers.keys() - {"count", "steps", "freshness"}:
                total.numbers[name][overflowed] = np.nan
            total.numbers["count"][overflowed] = self.lap["weights"][overflowed].sum(axis=1)
        return total
