"""Fills the lanes and threads with stretches of one long series, each of which is an item of a scratch batch.

Without a window, every stretch is summed up on its own, and merging those sums gives the state at the start of each.
With one, that state is the rows just before. The cuts follow from the shapes alone, never from the thread count.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import Array
from .._core.status import Status
from .._core.summaries import INT8, Design, Feed
from . import loader

if TYPE_CHECKING:
    from .summaries import HostSummaries

NOT_FINITE = Status.NOT_FINITE.value
_FEWEST, _MOST = 8, 64  # stretches at a time: a group of the widest lanes, and enough for eight threads
_LONGEST = 1000  # rows, so that the second pass finds them in a cache
_WIDEST = 64  # beyond this, one item's own rows fill the vectors
_WINDOW_BYTES = 1 << 22  # of all the stretches' samples


def _shortest(design: Design) -> int:
    """Rows that make up for the merge, or for reading the window again."""
    return max(64, 16 * design.width, design.window)


def _most(design: Design) -> int:
    return min(_MOST, _WINDOW_BYTES // (8 * max(1, design.window * design.width)))


def _count(design: Design, rows: int) -> int:
    """How many stretches the next wave makes of these rows."""
    if count := min(_most(design), rows // _shortest(design)) // _FEWEST * _FEWEST:
        return count
    # A window needs no merge, and reading it again costs less than reporting, so shorter ones still beat one lane.
    return _FEWEST if design.window and rows >= _FEWEST * max(64, design.window // 2) else 0


def pay(summaries: HostSummaries, rows: int) -> bool:
    design = summaries.design
    if design.width > _WIDEST or _most(design) < _FEWEST or not _count(design, max(0, rows - design.window)):
        return False
    return 0 < 2 * summaries.size <= loader.active.models.bank_lanes(_MOST, design.width)


def _waves(design: Design, first: int, rows: int) -> Iterator[tuple[int, int, int]]:
    """The first row, the number of stretches and their length. The last wave is the few rows left, with no stretch."""
    while count := _count(design, rows - first):
        length = min(max(_LONGEST, _shortest(design)), (rows - first) // count)
        yield first, count, length
        first += count * length
    yield first, 0, rows - first


def _series(feed: Feed, place: tuple[int, ...]) -> Feed:
    """One item's rows."""

    def own(part: Any) -> Any:
        if not getattr(part, "ndim", 0):
            return part
        rows = part[tuple(min(i, n - 1) for i, n in zip(place, part.shape, strict=False))]
        return np.broadcast_to(rows, (feed.x.shape[-2], *rows.shape[1:]))

    return Feed((), *map(own, feed[1:]))


def _cut(part: Any, first: int, count: int, length: int) -> Any:
    if not getattr(part, "ndim", 0):
        return part
    return part[first : first + count * length].reshape(count, length, *part.shape[1:])


def _stretched(series: Feed, first: int, count: int, length: int) -> Feed:
    return Feed((count,), *(_cut(part, first, count, length) for part in series[1:]))


def _windows_before(series: Feed, window: int, first: int, count: int, length: int) -> Feed:
    """The rows just before each stretch. They overlap if the stretches are shorter than the window."""

    def own(part: Any) -> Any:
        if not getattr(part, "ndim", 0):
            return part
        windows = np.lib.stride_tricks.sliding_window_view(part[first - window :], window, axis=0)
        return np.moveaxis(windows[: count * length : length], -1, 1)

    return Feed((count,), *map(own, series[1:]))


def _starts(carry: HostSummaries, feed: Feed, whole: bool) -> tuple[HostSummaries, int]:
    """The state at the start of each stretch, and the worst status. `carry` moves on to the end of the last."""
    starts, status, chained = type(carry)(carry.design, *feed.shape), np.zeros(feed.shape, INT8), np.zeros((), INT8)
    starts.advance(feed, 0, feed.x.shape[1], status, whole=whole)
    starts.engine.chain(carry.engine, chained)
    return starts, NOT_FINITE if whole and NOT_FINITE in status else max(int(status.max()), int(chained))


def add_block(summaries: HostSummaries, feed: Feed, status: Array) -> None:
    for item, place in enumerate(np.ndindex(feed.shape)):
        series, items, own = _series(feed, place), np.array([item]), status[(*place, ...)]
        carry = summaries.take(items)
        for first, count, length in _waves(carry.design, 0, len(series.x)):
            if count:
                own[...] = _starts(carry, _stretched(series, first, count, length), True)[1]
            else:
                carry.advance(series, first, first + length, own, whole=True)
            if own == NOT_FINITE:
                break
        else:
            summaries.put(items, carry)


def _scan_wave(
    carry: HostSummaries, series: Feed, path: dict[str, Array], min_samples: int, status: Array, *wave: int
) -> HostSummaries | None:
    """The state after the wave, or None if a failure makes the stretches depend on each other."""
    (_, count, length), window, feed = wave, carry.design.window, _stretched(series, *wave)
    if window:  # a failed row takes no step, so the window would reach further back
        starts, failed = type(carry)(carry.design, count), np.zeros(count, INT8)
        starts.advance(_windows_before(series, window, *wave), 0, window, failed)
        if failed.any():
            return None
    else:
        carry = carry.take(None)
        starts, worst = _starts(carry, feed, False)
        if worst == Status.BAD_FACTOR:
            return None
    starts.advance(feed, 0, length, _cut(status, *wave), {k: _cut(v, *wave) for k, v in path.items()}, min_samples)
    return starts.take(np.array([count - 1])) if window else carry


def scan(summaries: HostSummaries, feed: Feed, path: dict[str, Array], min_samples: int, status: Array) -> None:
    window = summaries.design.window
    for item, place in enumerate(np.ndindex(feed.shape)):
        series, items, own = _series(feed, place), np.array([item]), {k: v[place] for k, v in path.items()}
        carry = summaries.take(items)
        carry.advance(series, 0, window, status[place], own, min_samples)
        for first, count, length in _waves(carry.design, window, len(series.x)):
            if count and (after := _scan_wave(carry, series, own, min_samples, status[place], first, count, length)):
                carry = after
            else:
                carry.advance(series, first, first + max(count, 1) * length, status[place], own, min_samples)
            summaries.put(items, carry)
