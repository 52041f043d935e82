"""A model's records on the host: the arrays, and the calls into their kernels."""

import math
from typing import Any, Self

import numpy as np

from .._core.arrays import FLOAT64, Array, Shape
from .._core.packed import by_item, interleaved, set_by_item, split
from .._core.summaries import INT8, Design, Feed
from . import loader, stretches


class HostSummaries:
    """See `Summaries`. Each change is one kernel call, which leaves every item whole wherever a signal stops it."""

    xp: Any = np

    def __init__(self, design: Design, size: int, *, blank: bool = True) -> None:
        self.design, self.size, kernels = design, size, loader.active.models_for(design.dtype)
        self._spans, length, layout = {}, 0, design.layout()
        for name, shape in design.fields().items():
            self._spans[name] = slice(length, length := length + math.prod(shape) * layout[name][1].itemsize // 8)
        self.anchor = interleaved(size, length, kernels.bank_lanes(size, design.width), FLOAT64)
        self._window = {name: np.zeros((size, *shape), dtype) for name, (shape, dtype) in design.lap().items()}
        if design.window:
            self._window["suffixes"] = np.zeros((size, design.slots, length))
        starts = {name: span.start for name, span in self._spans.items()}
        self.engine = kernels.Engine(design, size, self.anchor, starts, self._window, design.ridges(), design.probe())
        self._readings = {dtype: design.readings(dtype) for dtype in {FLOAT64, design.dtype}}
        if blank:
            self.put(None, None)

    def export(self) -> dict[str, Array]:
        arrays = {name: by_item(self.anchor[:, span], self.size) for name, span in self._spans.items()}
        if self.design.window:
            arrays |= {f"suffix_{name}": self._window["suffixes"][..., at].copy() for name, at in self._spans.items()}
            arrays |= {name: self._window[name].copy() for name in self.design.lap()}
        layout = self.design.layout()
        return {name: arrays[name].view(dtype).reshape(self.size, *shape) for name, (shape, dtype) in layout.items()}

    def load(self, arrays: dict[str, Array]) -> None:
        """Only for summaries that are new."""
        for name, span in self._spans.items():
            set_by_item(self.anchor[:, span], split(arrays[name]).reshape(self.size, span.stop - span.start))
            if self.design.window:
                suffixes = self._window["suffixes"][..., span]
                suffixes[...] = split(arrays[f"suffix_{name}"]).reshape(suffixes.shape)
        for name in self.design.lap():
            self._window[name][...] = arrays[name]

    def take(self, items: Array | None) -> Self:
        taken = type(self)(self.design, self.size if items is None else items.size, blank=False)
        taken.engine.put(taken.size, None, self.engine, items)
        return taken

    def put(self, items: Array | None, source: Self | None, source_items: Array | None = None) -> None:
        self.engine.put(
            self.size if items is None else items.size, items, None if source is None else source.engine, source_items
        )

    def advance(
        self, feed: Feed, first: int, stop: int, status: Array, path: dict[str, Array] | None = None,
        min_samples: int = 0, whole: bool = False,
    ) -> None:  # fmt: skip
        self.engine.advance(feed.shape, first, stop, *feed[1:], status, path, min_samples, whole)

    def step(self, feed: Feed) -> Array:
        status = np.zeros(feed.shape, INT8)
        self.engine.advance(feed.shape, 0, 1, *feed[1:], status, None, 0, False)
        return status

    def add_block(self, feed: Feed) -> Array:
        status, rows, most = np.zeros(feed.shape, INT8), feed.x.shape[-2], self.engine.longest_block()
        if not self.design.window and stretches.pay(self, rows):
            stretches.add_block(self, feed, status)
        elif rows <= most:
            self.advance(feed, 0, rows, status, whole=True)
        else:  # Ctrl-C has to be heard in the middle of an item, so the work is done on a copy
            work = self.take(None)
            for first in range(0, rows, most):
                work.advance(feed, first, min(first + most, rows), status, whole=True)
            items = np.flatnonzero(status != stretches.NOT_FINITE)
            self.engine.put(len(items), items, work.engine, items)
        return status

    def scan(self, feed: Feed, path: dict[str, Array], min_samples: int, status: Array) -> None:
        """Learn the rows one by one, and fill `path` and `status`, which have an entry for each."""
        rows = 1 if feed.items is not None else feed.x.shape[-2]
        if stretches.pay(self, rows):
            stretches.scan(self, feed, path, min_samples, status)
        else:
            self.advance(feed, 0, rows, status, path, min_samples)

    def merge(self, later: Self) -> Array:
        status = np.zeros(self.size, INT8)
        self.engine.merge(later.engine, status)
        return status

    def read(
        self, names: tuple[str, ...], shape: Shape, items: Array | None, dtype: np.dtype[Any], ddof: float = 1.0,
        x: Array | None = None,
    ) -> dict[str, Array]:  # fmt: skip
        layout, found = self._readings[dtype], {}
        for name in names:
            own, kind = layout[name]
            found[name] = np.empty(shape + own, kind)
        self.engine.read(shape, items, x, found, ddof)
        return found
