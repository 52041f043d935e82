"""Fills the lanes and threads with stretches of one long series, each of which is an item of a scratch batch.

Without a window, every stretch is summed up on its own, and merging those sums gives the state at the start of each.
With one, that state is the rows just before. The cuts follow from the shapes alone, never from the thread count.
"""

from collections.abc import Iterator
from operator import itemgetter

import numpy as np

from .._core.arrays import Array
from .._core.status import Status
from .._core.summaries import INT8, Design, Feed
from . import loader
from .records import HostRecords

_FEWEST, _MOST = 8, 64  # stretches at a time: a group of the widest lanes, and enough for eight threads
_LONGEST = 1000  # rows, so that the second pass finds them in a cache
_WIDEST = 64  # beyond this, one item's own rows fill the vectors
_WINDOW_BYTES = 1 << 22  # of all the stretches' samples
_FURTHEST_BACK = 8  # windows, in search of rows that did not fail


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


def are_worthwhile(records: HostRecords, rows: int) -> bool:
    design = records.design
    if design.width > _WIDEST or _most(design) < _FEWEST or not _count(design, max(0, rows - design.window)):
        return False
    return 0 < 2 * records.size <= loader.active.models.bank_lanes(_MOST, design.width)


def are_independent(records: HostRecords, feed: Feed) -> bool:
    """With a half-life, only if no row can be out of order, since that depends on all the rows before it."""
    if not records.design.halflife:
        return True
    steps, high, low = (records.field(name)[:, 0] for name in ("steps", "time", "time_low"))
    for start, place in zip(np.where(steps > 0, high + 1j * low, np.nan), np.ndindex(feed.shape), strict=True):
        times = np.append(start, feed.of_item(place).forgetting)  # type: ignore[arg-type]
        times = times[np.isfinite(times)]
        if (times[1:] < times[:-1]).any():  # by the real parts first
            return False
    return True


def _waves(design: Design, first: int, rows: int) -> Iterator[tuple[int, int, int]]:
    """The first row, the number of stretches and their length. The last wave is the few rows left, with no stretch."""
    while count := _count(design, rows - first):
        length = min(max(_LONGEST, _shortest(design)), (rows - first) // count)
        yield first, count, length
        first += count * length
    yield first, 0, rows - first


def _cut(part: Array, first: int, count: int, length: int) -> Array:
    return part[first : first + count * length].reshape(count, length, *part.shape[1:])


def _stretched(series: Feed, first: int, count: int, length: int) -> Feed:
    return series.mapped((count,), lambda part: _cut(part, first, count, length))


def _windows_before(carry: HostRecords, series: Feed, first: int, count: int, length: int) -> HostRecords | None:
    """The state at the start of each stretch, or None if too many rows fail. Those take no step in a window, so a
    stretch that has some before it reaches further back."""
    window, starts, begins = carry.design.window, HostRecords(carry.design, count), first + length * np.arange(count)

    def just_before(part: Array) -> Array:
        windows = np.lib.stride_tricks.sliding_window_view(part[first - window :], window, axis=0)
        return np.moveaxis(windows[: count * length : length], -1, 1)

    status, reach = np.zeros((count, window), INT8), np.full(count, window)
    starts.advance(series.mapped((count,), just_before), 0, window, status)
    failures = np.count_nonzero(status == Status.NOT_FINITE.value, axis=1)
    if window + failures[0] * _FURTHEST_BACK > first:
        starts.put(np.array([0]), carry)
        failures[0] = 0
    while len(unready := np.flatnonzero(reach - failures < window)):
        reach[unready] = window + failures[unready]
        if (reach > np.minimum(begins, _FURTHEST_BACK * window)).any():
            return None
        items = np.repeat(unready, reach[unready])
        rows = np.arange(len(items)) + np.repeat(begins[unready] - np.cumsum(reach[unready]), reach[unready])
        starts.put(unready, None)
        status = np.zeros(items.shape, INT8)
        starts.advance(series.mapped(items.shape, itemgetter(rows))._replace(items=items), 0, 1, status)
        failures[unready] = np.bincount(items[status == Status.NOT_FINITE.value], minlength=count)[unready]
    return starts


def _sums_before(carry: HostRecords, feed: Feed, whole: bool) -> tuple[HostRecords, int]:
    """The state at the start of each stretch, and the worst status. `carry` moves on to the end of the last."""
    starts, status, chained = HostRecords(carry.design, *feed.shape), np.zeros(feed.shape, INT8), np.zeros((), INT8)
    starts.advance(feed, 0, feed.x.shape[1], status, whole=whole)
    starts.engine.chain(carry.engine, chained)
    return starts, max(int(status.max()), int(chained))


def add_series(item: HostRecords, series: Feed) -> bool:
    """Returns whether all went well."""
    status = np.zeros((), INT8)
    for first, count, length in _waves(item.design, 0, len(series.x)):
        if not count:
            item.advance(series, first, first + length, status, whole=True)
        elif _sums_before(item, _stretched(series, first, count, length), True)[1]:
            return False
    return not status


def _scan_wave(
    carry: HostRecords, series: Feed, path: dict[str, Array], min_samples: int, status: Array, *wave: int
) -> HostRecords | None:
    """The state after the wave, or None if failures make the stretches depend on each other."""
    (_, count, length), window, feed = wave, carry.design.window, _stretched(series, *wave)
    if window:
        starts = _windows_before(carry, series, *wave)
    else:
        starts, worst = _sums_before(carry := carry.take(None), feed, False)
    if starts is None or (not window and worst == Status.BAD_FACTOR):
        return None
    starts.advance(feed, 0, length, _cut(status, *wave), {k: _cut(v, *wave) for k, v in path.items()}, min_samples)
    return starts.take(np.array([count - 1])) if window else carry


def scan(records: HostRecords, feed: Feed, path: dict[str, Array], min_samples: int, status: Array) -> None:
    window = records.design.window
    for item, place in enumerate(np.ndindex(feed.shape)):
        series, items, own = feed.of_item(place), np.array([item]), {k: v[place] for k, v in path.items()}
        carry = records.take(items)
        carry.advance(series, 0, window, status[place], own, min_samples)
        for first, count, length in _waves(carry.design, window, len(series.x)):
            if count and (after := _scan_wave(carry, series, own, min_samples, status[place], first, count, length)):
                carry = after
            else:
                carry.advance(series, first, first + max(count, 1) * length, status[place], own, min_samples)
            records.put(items, carry)
