"""The ways to learn a block of rows, all or nothing, however Ctrl-C or a bad row cuts it short."""

from collections.abc import Callable

import numpy as np

from .._core.arrays import Array
from .._core.status import Status
from .._core.summaries import INT8, Feed
from .records import HostRecords

_NARROWEST, _FEWEST_ROWS = 48, 16  # from which reflections make up for copying an item
_ROWS_AT_A_TIME = 128


def rotate(records: HostRecords, feed: Feed, status: Array) -> None:
    rows, most = feed.x.shape[-2], records.engine.longest_block()
    if rows <= most:
        records.advance(feed, 0, rows, status, whole=True)
        return
    work = records.take(None)  # Ctrl-C has to be heard in the middle of an item
    kept = np.ones(status.shape, bool)
    for first in range(0, rows, most):
        work.advance(feed, first, min(first + most, rows), latest := status.copy(), whole=True)
        np.copyto(status, latest, where=kept)
        kept = (status != Status.NOT_FINITE.value) & (status != Status.OUT_OF_ORDER.value)
    items = np.flatnonzero(kept)
    records.put(items, work, items)


def add_by_item(records: HostRecords, feed: Feed, status: Array, add: Callable[[HostRecords, Feed], bool]) -> None:
    """`add` gives a copy of one item its rows, and says whether all went well. If not, `rotate` finds out why."""
    for item, place in enumerate(np.ndindex(feed.shape)):
        series, items = feed.of_item(place), np.array([item])
        if not add(work := records.take(items), series):
            rotate(work := records.take(items), series, status[(*place, ...)])
        records.put(items, work)


def reflections_are_worthwhile(records: HostRecords, rows: int) -> bool:
    design = records.design
    return records.lanes == 1 and not design.window and design.width >= _NARROWEST and rows >= _FEWEST_ROWS


def reflect(item: HostRecords, series: Feed) -> bool:
    """By a bank's rank-k kernel, which needs half the arithmetic. The models' kernel weighs and centres the rows."""
    design, status, count = item.design, np.zeros((), INT8), len(series.x)
    room = np.empty((min(count, _ROWS_AT_A_TIME), design.width), design.wide)
    for first in range(0, count, len(room)):
        rows, fades = room[: count - first], np.ones(min(len(room), count - first) + 1)
        item.advance(series, first, first + len(rows), status, collected=(rows, fades))
        if design.forgets:
            fades[::-1] = np.cumprod(fades[::-1])
            with np.errstate(all="ignore"):
                rows *= fades[1:, None]
        for triangle in item.triangles():
            if not status:
                triangle.kernels.update_many(triangle, rows, 1.0, fades[0].item(), None, status, False)
        if status:
            return False
    return True
