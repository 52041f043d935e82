"""Cuts a call's arrays alike, and lays out a tree of merges for each batch chunk."""

import itertools
from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import dask.array as da
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from .._core.arrays import Shape
from . import parts

Chunks = tuple[tuple[int, ...], ...]
Key = tuple[Any, ...]

# Fewer merge tasks than a binary tree has, while few parts wait in memory at each level.
_FAN_IN = 4


def is_lazy(value: Any) -> bool:
    return isinstance(value, da.Array)


def _chunks_along(axis: int, size: int, arrays: list[Any]) -> tuple[int, ...]:
    """The chunks of the first Dask array that is not broadcast along this axis, without empty ones."""
    for array in arrays:
        if is_lazy(array) and array.ndim > axis and array.shape[axis] == size:
            return tuple(length for length in array.chunks[axis] if length) or (0,)
    return (size,)


def _cut(array: Any, leading: Chunks) -> Any:
    """`array` with these chunks on its leading axes. Broadcast axes and the remaining ones are in one piece."""
    if array is None:
        return None
    if leading and not array.ndim and not is_lazy(array):  # one weight or mask for all rows
        return float(array)
    chunks = tuple(
        leading[axis] if axis < len(leading) and size == sum(leading[axis]) else (size,)
        for axis, size in enumerate(array.shape)
    )
    if not is_lazy(array):
        return da.from_array(array, chunks)
    return array.rechunk(chunks) if array.size else da.zeros(array.shape, dtype=array.dtype, chunks=chunks)


def _block(array: Any, index: tuple[int, ...]) -> Any:
    """The key of the block at `index` on the leading axes. A constant stands for itself."""
    if not is_lazy(array):
        return array
    padded = index + (0,) * array.ndim
    return (array.name, *(i if count > 1 else 0 for i, count in zip(padded, array.numblocks, strict=False)))


class Plan:
    """The tasks that take `start` through the rows in `data`, whose first array is X."""

    def __init__(
        self, reducer: parts.Reducer, batch: Shape, start: dict[str, Any], data: list[Any], weight: Any, mask: Any
    ) -> None:
        rows = [*data, weight, mask]
        self.chunks = tuple(_chunks_along(axis, size, rows + list(start.values())) for axis, size in enumerate(batch))
        self._row_chunks = _chunks_along(len(batch), data[0].shape[-2], data)
        self._reducer = reducer
        self._start = {name: _cut(array, self.chunks) for name, array in start.items()}
        self._rows = [_cut(array, (*self.chunks, self._row_chunks)) for array in (weight, mask, *data)]
        self.token = tokenize(repr(reducer), self._start, self._rows)
        self._tasks: dict[Any, Any] = {}

    def _add(self, step: str, index: tuple[int, ...], *task: Any) -> Key:
        key = (f"cholup-{step}-{self.token}", *index)
        self._tasks[key] = task
        return key

    def _reduce(self, index: tuple[int, ...], batch: Shape) -> Key:
        summarise, merge = partial(parts.summarise, self._reducer, batch), partial(reduce, self._reducer.merge)
        level = [
            self._add("rows", (*index, row), summarise, *(_block(array, (*index, row)) for array in self._rows))
            for row in range(len(self._row_chunks))
        ]
        depth = 0
        while len(level) > 1:
            level = [
                self._add("merge", (*index, depth, first), merge, level[first : first + _FAN_IN])
                for first in range(0, len(level), _FAN_IN)
            ]
            depth += 1
        # The start comes in last and once, so that an item which failed anywhere is left as it was.
        start = partial(parts.start, self._reducer, list(self._start), batch)
        blocks = (_block(array, index) for array in self._start.values())
        return self._add("total", (*index, 0), self._reducer.merge, (start, *blocks), level[0])

    def totals(self) -> Iterator[tuple[tuple[int, ...], parts.Place, Key]]:
        """For each batch chunk: its index, its place in the batch, and the key of its finished part."""
        bounds = [list(itertools.accumulate(lengths, initial=0)) for lengths in self.chunks]
        for index in itertools.product(*(range(len(lengths)) for lengths in self.chunks)):
            place = tuple(slice(edges[i], edges[i + 1]) for edges, i in zip(bounds, index, strict=True))
            yield index, place, self._reduce(index, tuple(axis.stop - axis.start for axis in place))

    def graph(self, name: str, outputs: dict[Any, Any]) -> Any:
        """The graph that ends in `outputs`, which are tasks on the `totals`."""
        inputs = [array for array in (*self._start.values(), *self._rows) if is_lazy(array)]
        return HighLevelGraph.from_collections(name, self._tasks | outputs, dependencies=inputs)
