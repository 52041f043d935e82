"""Puts a table's rows in order of group and time."""

import math
from collections.abc import Iterator

import numpy as np

from .._core.arrays import Array
from .columns import Ranks

MOST_CELLS_A_ROW = 8  # a sparser grid takes more time and memory than sorting


def arrange(rows: int, keys: list[Ranks], time: Ranks | None) -> tuple[Array, Array]:
    """The rows that have every key and a time, in order, and where in that order each group starts and ends."""
    columns = keys if time is None else [*keys, time]
    gaps = [column.missing for column in columns if column.missing.any()]
    if gaps:
        kept = np.flatnonzero(~np.logical_or.reduce(gaps))
        order = kept[_stable_order(len(kept), [column.values[kept] for column in columns])]
    else:
        order = _stable_order(rows, [column.values for column in columns])
    edges = np.zeros(len(order) + 1, bool)
    edges[[0, -1]] = True
    for key in keys:
        values = key.values.take(order)
        edges[1:-1] |= values[1:] != values[:-1]
    return order, np.flatnonzero(edges)


def _stable_order(rows: int, columns: list[Array]) -> Array:
    """As `np.lexsort(columns[::-1])`, in a small part of its time."""
    if rows < 2 or not columns:
        return np.arange(rows)
    steps = [_steps(column) for column in columns]
    sizes = [int(column.max()) + 1 for column in steps]
    cells = math.prod(sizes)
    if cells <= MOST_CELLS_A_ROW * rows:  # a panel fills much of its grid of keys and dates, and needs no comparisons
        cell = steps[0]
        for column, size in zip(steps[1:], sizes[1:], strict=True):
            cell = cell * np.uint64(size)
            cell += column
        if cells <= 2**16:
            return cell.astype(np.uint16).argsort(kind="stable")
        grid = np.full(cells, -1, np.min_scalar_type(-rows))
        grid[cell.view(np.int64)] = np.arange(rows, dtype=grid.dtype)
        if len(order := grid[grid >= 0]) == rows:  # or else some rows share a cell
            return order.astype(np.intp)
    return _radix_order(rows, steps, sizes)


def _steps(column: Array) -> Array:
    """Each value's distance from the least, in a unit that divides them all if a sample shows one, such as a day."""
    offsets: Array = (column - column.min()).view(np.uint64)
    unit = np.gcd.reduce(offsets[:: len(offsets) // 256 + 1])
    if unit > 1 and np.array_equal((steps := offsets // unit) * unit, offsets):
        offsets = steps
    return offsets


def _radix_order(rows: int, steps: list[Array], sizes: list[int]) -> Array:
    """A radix sort whose digits are so wide that one pass is usual.

    NumPy sorts values faster than indices, so each row's position rides in the low bits of its digit. That also makes
    a pass stable.
    """
    order = positions = np.arange(rows)
    low_bits = (rows - 1).bit_length()
    for digit in _digits(steps[::-1], sizes[::-1], low_bits):
        packed = digit if order is positions else digit.take(order)
        packed |= positions.view(np.uint64)
        packed.sort()
        packed &= np.uint64(2**low_bits - 1)
        order = packed.view(np.int64) if order is positions else order.take(packed.view(np.int64))
    return order


def _digits(steps: list[Array], sizes: list[int], low_bits: int) -> Iterator[Array]:
    """The columns' bits, least significant first, in words that leave their `low_bits` free."""
    word, filled = None, low_bits
    for column, size in zip(steps, sizes, strict=True):
        start, stop = 0, (size - 1).bit_length()
        while start < stop:
            part = column >> np.uint64(start)
            part <<= np.uint64(filled)  # what does not fit drops off the top, and starts the next word
            word = part if word is None else np.bitwise_or(word, part, out=word)
            taken = min(stop - start, 64 - filled)
            start, filled = start + taken, filled + taken
            if filled == 64:
                yield word
                word, filled = None, low_bits
    if word is not None:
        yield word
