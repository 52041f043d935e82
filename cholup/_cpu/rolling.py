"""A regression at every row of a table's groups. kernels/models/pieces.pxi says how the rows are shared out."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._core.arrays import FLOAT64, Array
from .._core.summaries import Design
from .._core.tolerances import TOLERANCES
from . import loader

if TYPE_CHECKING:
    from .models import Engine, Roller

_GROUP_START, _GROUP_STOP, _OLDEST, _PIVOT, _RESUME, _STOP, _FIRST = _PIECE = range(7)
_TALLIES = 5  # elements that kernels/models/table.pxi keeps before a record's triangle
_PER_COEFFICIENT = {"coef", "stderr", "t"}


def _engine(dim: int, intercept: bool, ridge: float, fades: bool) -> "Engine":
    """One with no items, for its design. Each row brings its own fading, so any factor below 1 will do."""
    ridges = (0.0,) * intercept + (float(ridge),) * (dim - intercept)
    design = Design(dim, FLOAT64, 0.5 if fades else 1.0, ridges, 0, reliability=True, regression=True, targets=())
    sizes, kernels = {name: math.prod(shape) for name, shape in design.fields().items()}, loader.active.models
    length = sum(sizes.values()) + _TALLIES
    across = np.zeros((0, length, 2))
    return kernels.Engine(design, 0, across, {"triangles": length - sizes["triangles"]}, {}, TOLERANCES._asdict())


def _output(name: str, dim: int, rows: int, all_sorted: bool) -> Array:
    if name == "n_samples":
        return np.zeros(rows, np.int64)
    shape = (dim, rows) if name in _PER_COEFFICIENT else (rows,)
    return np.empty(shape) if all_sorted and name != "forecast" else np.full(shape, np.nan)


def _grow_tree(roller: "Roller", pieces: Array, block: int) -> int:
    """Sum up the whole blocks of the groups whose pieces have some, then their pairs, and so on. Returns the number of
    blocks in the widest node."""
    long = pieces[pieces[:, _PIVOT] < pieces[:, _RESUME]]
    if not len(long):
        return 1
    groups = long[np.unique(long[:, _GROUP_START], return_index=True)[1]]
    longest, span = (long[:, _RESUME] - long[:, _PIVOT]).max(), block
    while span <= longest:
        counts = (groups[:, _GROUP_STOP] - groups[:, _GROUP_START]) // span
        nodes = np.repeat(groups, counts, axis=0)
        places = np.arange(len(nodes)) - np.repeat(np.cumsum(counts) - counts, counts)
        nodes[:, _OLDEST] = nodes[:, _PIVOT] = nodes[:, _GROUP_START] + span * places
        nodes[:, _FIRST] = nodes[:, _STOP] = nodes[:, _PIVOT] + span
        nodes[:, _RESUME] = nodes[:, _PIVOT if span == block else _STOP]
        roller.take(nodes, span // block // 2)
        span *= 2
    return span // block // 2


def roll(
    x: Sequence[Array], y: Array, weight: Array | None, order: Array, bounds: Array, times: Array | None, *,
    window: float | None, halflife: float | None, intercept: bool, ridge: float, min_samples: int | None,
    record: Iterable[str],
) -> dict[str, Array]:  # fmt: skip
    """The statistics in `record` for each row, with the coefficients along a first axis, the intercept first.

    The columns are checked float64 arrays, in which NaN is missing. `order` lists rows by group and time, `bounds` has
    the groups' starts in it, and `times` its rows' times, as int64 or float64; None counts them. Other rows get NaN.
    """
    dim, intercept = len(x) + bool(intercept), bool(intercept)
    order, bounds = np.ascontiguousarray(order, np.intp), np.ascontiguousarray(bounds, np.intp)
    times = None if times is None else np.ascontiguousarray(times)
    if window is not None and (times is None or times.dtype != FLOAT64):
        window = math.ceil(window) if window < 2**64 else None
    outputs = {name: _output(name, dim, len(y), len(order) == len(y)) for name in record}
    engine, least = _engine(dim, intercept, ridge, halflife is not None), dim if min_samples is None else min_samples
    columns = [None] * intercept + [*x, y, weight]
    roller = loader.active.models.Roller(
        engine, columns, order, times, window, halflife or 0, intercept, least, outputs
    )
    pieces = np.empty((len(order), len(_PIECE)), np.intp)  # only those that are found take memory
    count, block = roller.cut(bounds, np.empty(len(order), np.intp), pieces)
    pieces = pieces[:count]
    # Pieces that share the lanes last as long as their longest.
    lengths = pieces[:, _PIVOT] - pieces[:, _OLDEST] + pieces[:, _STOP] - pieces[:, _RESUME]
    longest_first = np.argsort((2 * block - lengths).astype(np.min_scalar_type(2 * block)), kind="stable")
    roller.take(pieces.take(longest_first, axis=0), _grow_tree(roller, pieces, block))
    return outputs
