"""A model's records on the host: the arrays, and the calls into their kernels."""

import math
from typing import Any, Self

import numpy as np

from .._core.arrays import FLOAT64, Array
from .._core.packed import Packed, by_item, interleaved, set_by_item, split
from .._core.summaries import Design, Feed
from .._core.tolerances import TOLERANCES
from . import loader

_WIDEST_ACROSS = 200  # a wider group takes too long to solve between two looks for Ctrl-C, if it is rank deficient
_TOLERANCES = TOLERANCES._asdict()


class HostRecords:
    """Each change is one kernel call, which leaves every item whole wherever a signal stops it."""

    xp: Any = np

    def __init__(self, design: Design, size: int, *, blank: bool = True) -> None:
        self.design, self.size, kernels = design, size, loader.active.models_for(design.dtype)
        self._spans, length, layout = {}, 0, design.layout()
        for name, shape in design.fields().items():
            self._spans[name] = slice(length, length := length + math.prod(shape) * layout[name][1].itemsize // 8)
        self.lanes = kernels.bank_lanes(size, design.width) if design.width <= _WIDEST_ACROSS else 1
        self.anchor = interleaved(size, length, self.lanes, FLOAT64)
        self._window = {name: np.zeros((size, *shape), dtype) for name, (shape, dtype) in design.lap().items()}
        if design.window:
            self._window["suffixes"] = np.zeros((size, design.slots, length))
        starts = {name: span.start for name, span in self._spans.items()}
        self.engine = kernels.Engine(design, size, self.anchor, starts, self._window, _TOLERANCES)
        self.readings = {dtype: design.readings(dtype) for dtype in {FLOAT64, design.dtype}}
        if blank:
            self.put(None, None)

    def field(self, name: str) -> Array:
        """A copy, with a row of floats for each item."""
        return by_item(self.anchor[:, self._spans[name]], self.size)

    def export(self) -> dict[str, Array]:
        arrays = {name: self.field(name) for name in self._spans}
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

    def triangles(self) -> list[Packed]:
        """Views of those of a single item."""
        design, spans = self.design, (self._spans[name] for name in ("triangles", "ridged") if name in self._spans)
        kernels = loader.active.kernels_for(design.wide)
        return [Packed(self.anchor[:, span], design.width, (), design.wide, kernels) for span in spans]

    def advance(
        self, feed: Feed, first: int, stop: int, status: Array, path: dict[str, Array] | None = None,
        min_samples: int = 0, whole: bool = False, collected: tuple[Array, Array] | None = None,
    ) -> None:  # fmt: skip
        self.engine.advance(feed.shape, first, stop, *feed[1:], status, path, min_samples, whole, collected)
