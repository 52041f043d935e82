"""A model's records on a GPU: flattens the samples and the queries."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from .._core.arrays import FLOAT64, Array, Shape, cast, on_gpu, to_host
from .._core.indivisible import held_signals
from .._core.jobs import rounds
from .._core.status import Status
from .._core.summaries import Design, Feed
from .records import Block, Records
from .solutions import OnHost, Solution
from .stepwise import scan_by_steps
from .window import Window

_BLOCK_NUMBERS = 1 << 23  # of the rows that are cast and weighted at a time
_BLOCK_ROWS = 1 << 16  # of one item, between two looks for Ctrl-C
_QUERY_NUMBERS = 1 << 16  # of the factors that even a small query by index may gather at a time


class DeviceSummaries:
    """See `Summaries`. A change is many launches, so signal handlers wait for its end."""

    def __init__(self, design: Design, size: int, on_host: OnHost) -> None:
        self.design, self.size, self._on_host = design, size, on_host
        self._records = Records(design, size)
        self._window = Window(design, self._records) if design.window else None
        self.xp, self.anchor = self._records.xp, self._records.numbers["count"]
        self._solved: dict[float, Solution] = {}  # for the last ddof, until the next change

    def _state(self, items: Array | None) -> dict[str, Array]:
        return self._records.state(items) | (self._window.state(items) if self._window else {})

    def _set_state(self, state: dict[str, Array], items: Array | None) -> None:
        with held_signals():
            self._solved.clear()
            self._records.set_state(state, items)
            if self._window:
                self._window.set_state(state, items)

    def export(self) -> dict[str, Array]:
        state = self._state(None)
        return {name: state[name] for name in self.design.layout()}

    def load(self, arrays: dict[str, Array]) -> None:
        self._set_state({name: self.xp.asarray(array) for name, array in arrays.items()}, None)

    def take(self, items: Array | None) -> Self:
        taken = type(self)(self.design, self.size if items is None else items.size, self._on_host)
        taken._set_state(self._state(None if items is None else items.reshape(-1)), None)
        return taken

    def put(self, items: Array | None, source: Self | None, source_items: Array | None = None) -> None:
        source = source or type(self)(self.design, self.size if items is None else items.size, self._on_host)
        self._set_state(source._state(source_items), None if items is None else items.reshape(-1))

    def _block(self, feed: Feed, rows: slice | None) -> tuple[Block, Array]:
        """Some of a block's rows, or a step's one, with a flat batch, and the status of each. A bad one is unused."""
        xp, design, axes = self.xp, self.design, len(feed.shape)

        def flat(part: Any, dtype: np.dtype[Any], *own: int) -> Array:
            part = part if on_gpu(part) else xp.full((), float(part))
            if rows is None:
                part, shape = part[(slice(None),) * min(axes, part.ndim) + (None,)], (*feed.shape, 1)
            else:
                part = xp.broadcast_to(part, (*feed.shape, feed.x.shape[-2], *own))[(slice(None),) * axes + (rows,)]
                shape = part.shape[: axes + 1]
            part = xp.broadcast_to(cast(cast(part, dtype), FLOAT64), (*shape, *own))
            return part.reshape(math.prod(feed.shape), shape[-1], math.prod(own))  # type: ignore[no-any-return]

        values = flat(feed.x, design.dtype, design.dim)
        if design.regression:
            values = xp.concatenate([values, flat(feed.y, design.dtype, *design.targets)], axis=2)
        given = feed.weight, design.forgetting if feed.forgetting is None else feed.forgetting, feed.mask
        weight, forgetting, use = (flat(1 if part is None else part, FLOAT64)[..., 0] for part in given)
        values = xp.where(weight[..., None] == 0, 0.0, values)  # which may hold NaN
        status = ~(xp.isfinite(values).all(axis=2) & xp.isfinite(weight)) * np.int8(Status.NOT_FINITE)
        invalid = (use > 1) | (weight < 0) | ~((forgetting >= 0) & (forgetting <= 1))
        status = (xp.where(invalid, Status.INVALID_ARGUMENT.value, status) * (use != 0)).astype(np.int8)
        return self._only(Block(values, weight, forgetting, use != 0), status == 0), status

    def _only(self, block: Block, wanted: Array) -> Block:
        where, used = self.xp.where, block.used & wanted
        values, weight = where(used[..., None], block.values, 0.0), where(used, block.weight, 0.0)
        return Block(values, weight, where(used, block.forgetting, 1.0), used)

    @contextlib.contextmanager
    def _undoing_a_step(self, items: Array | None) -> Iterator[None]:
        """A window's step allocates between its changes, so one that runs out of memory has to be taken back."""
        if not self._window:
            yield
            return
        lap, chosen = self._window.lap, self.xp.arange(self.size) if items is None else items
        position = lap["position"][chosen]
        ending = chosen[position + 1 == self.design.window]
        recent, whole = self._records.state(items), self._window.state(ending) if len(ending) else None
        replaced = {name: lap[name][chosen, position] for name in ("samples", "weights")}
        try:
            yield
        except MemoryError as error:
            error.__traceback__ = None  # which holds the step's arrays
            self._records.set_state(recent, items)
            if whole:
                self._window.set_state(whole, ending)
            lap["position"][chosen] = position
            for name, values in replaced.items():
                lap[name][chosen, position] = values
            raise

    def _step(self, sample: Block, status: Array, items: Array | None) -> Array:
        records = self._records if items is None else self._records.take(items)
        with held_signals(), self._undoing_a_step(items):
            self._solved.clear()
            overflow = records.add(sample)
            if items is not None:
                self._records.set_state(records.state(), items)
            if self._window:  # a sample that overflows takes its step too, or the lap that holds the damage never ends
                stepping = self.xp.flatnonzero(status == 0)
                chosen = Block(*(part[stepping] for part in sample))
                self._window.keep(chosen, stepping if items is None else items[stepping])
        return status | overflow * sample.used.any(axis=1)  # type: ignore[no-any-return]

    def step(self, feed: Feed) -> Array:
        sample, statuses = self._block(feed, None)
        status = statuses[:, 0].copy()
        if feed.items is None:
            return self._step(sample, status, None).reshape(feed.shape)
        items = feed.items.reshape(-1)  # what is out of range comes as -1
        stray = (items < 0) & (sample.used[:, 0] | (status != 0) | bool(self._window))
        self.xp.copyto(status, Status.INVALID_ARGUMENT.value, where=stray)
        for samples, chosen in rounds(items):
            status[samples] = self._step(Block(*(part[samples] for part in sample)), status[samples], chosen)
        return status.reshape(feed.shape)

    def add_block(self, feed: Feed) -> Array:
        xp, rows, status = self.xp, feed.x.shape[-2], self.xp.zeros(self.size, np.int8)
        most = max(1, min(_BLOCK_ROWS, _BLOCK_NUMBERS // max(1, self.size * self.design.width)))
        pieces = [slice(first, first + most) for first in range(0, rows, most)]
        for piece in pieces:
            block, statuses = self._block(feed, piece)
            status = xp.maximum(status, statuses.max(axis=1))
        accepted, rejected = (status == 0)[:, None], status
        if self._window:  # the earlier rows would only leave again
            pieces = [slice(row, row + 1) for row in range(max(0, rows - self.design.window), rows)]
        # Several pieces go to a copy, so that Ctrl-C can be heard between them.
        work = self.take(None) if len(pieces) > 1 else self
        for piece in pieces:
            block = self._only(self._block(feed, piece)[0] if len(pieces) > 1 or self._window else block, accepted)
            status = status | work._step(block, rejected, None)
        if work is not self:
            vars(self).update(vars(work))
        return xp.where(rejected != 0, rejected, status).reshape(feed.shape)  # type: ignore[no-any-return]

    def scan(self, feed: Feed, path: dict[str, Array], min_samples: int, status: Array) -> None:
        scan_by_steps(self, feed, path, min_samples, status)

    def merge(self, later: Self) -> Array:
        with held_signals():
            self._solved.clear()
            return self._records.merge(later._records)

    def _solution(self, shape: Shape, items: Array | None, ddof: float) -> tuple[Solution, Array]:
        """That of the distinct items, and the position of each of `items` in it."""
        xp, window = self.xp, self._window
        if items is not None:
            distinct, at = map(xp.asarray, np.unique(to_host(items), return_inverse=True))
            records = window.total(distinct) if window else self._records.take(distinct)
            return Solution(records, ddof, self._on_host), at.reshape(shape)
        at = xp.arange(self.size)
        if ddof not in self._solved:
            self._solved = {ddof: Solution(window.total(at) if window else self._records, ddof, self._on_host)}
        return self._solved[ddof], at.reshape(shape)

    def read(
        self, names: tuple[str, ...], shape: Shape, items: Array | None, dtype: np.dtype[Any], ddof: float = 1.0,
        x: Array | None = None,
    ) -> dict[str, Array]:  # fmt: skip
        xp, (solution, at) = self.xp, self._solution(shape, items, ddof)
        if x is None:
            return {name: solution.read(name, dtype, at) for name in names}
        at = at.reshape((1,) * (x.ndim - 1 - at.ndim) + shape)
        x = xp.broadcast_to(x, (*np.broadcast_shapes(x.shape[:-1], shape), x.shape[-1]))
        pieces = at.size * self.design.width**2 // max(x.size, _QUERY_NUMBERS)
        if items is None or pieces < 2 or at.size < 2:
            return solution.read_at(names, dtype, at, x)
        # Each entry of an index gets a copy of its item's factor, so a long one is taken in pieces.
        axis = int(np.argmax(at.shape))
        most = max(1, at.shape[axis] // pieces)
        cuts = [(slice(None),) * axis + (slice(first, first + most),) for first in range(0, at.shape[axis], most)]
        found = [solution.read_at(names, dtype, at[cut], x[cut]) for cut in cuts]
        return {name: xp.concatenate([piece[name] for piece in found], axis=axis) for name in names}
