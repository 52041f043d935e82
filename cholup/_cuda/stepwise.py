"""`scan` as a loop of steps and queries, for a device that has no kernel for it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.jobs import rounds
from .._core.summaries import Feed, Summaries

Report = Callable[[str, Array | None, Array], Array]


def _steps(feed: Feed, xp: Any) -> Iterator[tuple[Any, Feed]]:
    """Each step's place in the results, and its samples. With an index, a step is the next row of every item."""
    if feed.items is not None:
        for rows, items in rounds(feed.items):
            parts = (_pick(part, feed.shape, rows, xp) for part in feed[1:-1])
            yield rows, Feed(items.shape, *parts, items)  # type: ignore[call-arg]
        return
    for row in range(feed.x.shape[-2]):
        place = (*[slice(None)] * len(feed.shape), row)
        yield place, Feed(feed.shape, *(_pick(part, (*feed.shape, feed.x.shape[-2]), place, xp) for part in feed[1:]))


def _pick(part: Any, shape: tuple[int, ...], place: Any, xp: Any) -> Any:
    return xp.broadcast_to(part, (*shape, *part.shape[len(shape) :]))[place] if getattr(part, "ndim", 0) else part


def scan_by_steps(
    summaries: Summaries,
    report: Report,
    before: tuple[str, ...],
    feed: Feed,
    path: dict[str, Array],
    min_samples: int,
    status: Array,
) -> None:
    def record(place: Any, step: Feed, early: bool) -> None:
        for name in path:
            if (name in before) == early:
                value = report(name, step.items, step.x)
                if min_samples and name not in ("rank", "count", "n_samples"):
                    enough = report("n_samples", step.items, step.x) >= min_samples
                    value = summaries.xp.where(enough[(..., *[None] * (value.ndim - enough.ndim))], value, np.nan)
                path[name][place] = value

    for place, step in _steps(feed, summaries.xp):
        record(place, step, True)
        status[place] = summaries.step(step)
        record(place, step, False)
