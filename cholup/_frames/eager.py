"""Fits a table that is in memory."""

from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._checks.times import DAY
from .._core.arrays import Array
from .._cpu.rolling import roll
from .columns import Column
from .ordering import arrange
from .request import PER_COEFFICIENT, Request


def fit_table(frame: Any, request: Request, whole: bool = True) -> Any:
    """A native table of the results. Only the `whole` table can show that no window reaches `min_samples`."""
    y, x = Column(frame, "y", request.y).numbers(), [Column(frame, "x", name).numbers() for name in request.x]
    weight = None if request.weight is None else _weights(Column(frame, "weight", request.weight))
    keys = [Column(frame, "by", name).keys() for name in request.by]
    clock = None if request.time is None else Column(frame, "time", request.time)
    time = None if clock is None else clock.times()
    order, bounds = arrange(len(frame), keys, time)

    times, window, halflife = None, request.window, request.halflife
    if clock is not None and time is not None:
        times = time.values.take(order)
        if request.timed:
            if time.tick is None:
                raise TypeError(
                    f"{request.memory} is a length of time, but {clock.label} holds numbers of no known unit: "
                    f"convert it to datetimes, or pass a number as {request.memory} to count rows"
                )
            if clock.zoned:
                times = _dates_where_midnight(times, clock.wall_clock().take(order), bounds, DAY // time.tick)
            # Ages are whole ticks, so one is under the window exactly if it is under the window rounded up.
            window, halflife = window and -(-window // time.tick), halflife and halflife / time.tick
        elif request.memory:
            _check_distinct(times, order, bounds, request)
            times = None
    if window and len(order):
        if window > (len(order) if times is None else int(times.max()) - int(times.min())):
            window = None  # no row ever leaves it
        elif times is not None and whole:
            _check_reachable(times, bounds, window, request.min_samples)

    fit = partial(
        roll,
        x,
        y,
        weight,
        order,
        bounds,
        times,
        window=window if len(order) else None,
        halflife=halflife,
        ridge=request.ridge,
        min_samples=min(request.min_samples, len(order) + 1),
    )
    results = fit(intercept=request.intercept, record=request.record)
    if "r2" in results and not request.intercept and not request.ridge:
        # As in statsmodels, r2 is about the mean wherever x spans a constant: just where an added intercept is open.
        centred = fit(intercept=True, record=["coef", "r2"])
        np.copyto(results["r2"], centred["r2"], where=np.isnan(centred["coef"][0]))
    columns: dict[str, Array] = {}
    for name in request.record:
        if name in PER_COEFFICIENT:
            columns |= {f"{name}_{term}": row for term, row in zip(request.terms, results[name], strict=True)}
        else:
            columns[name] = results[name]
    if (index := nw.maybe_get_index(frame)) is not None:
        return nw.get_native_namespace(frame).DataFrame(columns, index=index.copy(), copy=False)
    return nw.from_dict(columns, backend=frame.implementation).to_native()


def _weights(column: Column) -> Array:
    weight = column.numbers()
    if (negative := weight < 0).any():
        raise ValueError(
            f"{column.label} is negative, first in row {negative.argmax()}: "
            "replace that with a missing value to leave the row out"
        )
    return weight


def _dates_where_midnight(instants: Array, local: Array, bounds: Array, day: int) -> Array:
    """A group whose times are all local midnights holds dates, and a clock change does not alter its days."""
    if not len(instants):
        return instants
    dated = np.logical_and.reduceat(local % day == 0, bounds[:-1])
    return np.where(np.repeat(dated, np.diff(bounds)), local, instants)


def _check_distinct(times: Array, order: Array, bounds: Array, request: Request) -> None:
    tied = times[1:] == times[:-1]
    tied[bounds[1:-1] - 1] = False
    if tied.any():
        first, names = tied.argmax(), " and ".join(map(repr, [*request.by, request.time]))
        raise ValueError(
            f"the same {names} occur twice, in rows {order[first]} and {order[first + 1]}, but {request.memory} counts "
            f"rows and their order is open: drop the duplicates, name the groups with by=, or give {request.memory} "
            "as a time such as '30D'"
        )


def _check_reachable(times: Array, bounds: Array, window: int, fewest: int) -> None:
    """Refuse a window that is too short everywhere, though some group has the rows."""
    sizes = np.diff(bounds)
    if fewest < 2 or fewest > sizes.max():
        return
    group, back = np.repeat(np.arange(len(sizes)), sizes), fewest - 1
    spans = (times[back:] - times[:-back]).view(np.uint64)
    if not ((spans < window) & (group[back:] == group[:-back])).any():
        raise ValueError(
            f"min_samples is {fewest}, which no window of this table can reach: "
            "lower min_samples, or lengthen the window"
        )
