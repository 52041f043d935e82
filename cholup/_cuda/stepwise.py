"""`scan` as a loop of steps and queries, for a device that has no kernel for it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core.arrays import Array, cast
from .._core.jobs import rounds
from .._core.summaries import OF_A_VECTOR, Feed, Summaries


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


def scan_by_steps(summaries: Summaries, feed: Feed, path: dict[str, Array], min_samples: int, status: Array) -> None:
    dtype = summaries.design.dtype

    def record(place: Any, step: Feed, x: Array | None) -> None:
        if not (names := tuple(name for name in path if (name in OF_A_VECTOR) == (x is not None))):
            return
        if min_samples:
            enough = summaries.read(("n_samples",), step.shape, step.items, dtype)["n_samples"] >= min_samples
        for name, value in summaries.read(names, step.shape, step.items, dtype, x=x).items():
            if min_samples and name not in ("rank", "count", "n_samples"):
                value = summaries.xp.where(enough[(..., *[None] * (value.ndim - enough.ndim))], value, np.nan)
            path[name][place] = value

    for place, step in _steps(feed, summaries.xp):
        record(place, step, cast(step.x, dtype))
        status[place] = summaries.step(step)
        record(place, step, None)
