"""A model's records on the host: picks the way through the kernels for each call."""

import math

import numpy as np

from .._core.arrays import FLOAT64, Array, Shape, cast
from .._core.summaries import INT8, Feed
from . import blocks, stretches
from .records import HostRecords

_WIDEST_COVARIANCE = 32  # dim up to which the kernel beats BLAS


class HostSummaries(HostRecords):
    """See `Summaries`."""

    def step(self, feed: Feed) -> Array:
        status = np.zeros(feed.shape, INT8)
        self.engine.advance(feed.shape, 0, 1, *feed[1:], status, None, 0, False, None)
        return status

    def add_block(self, feed: Feed) -> Array:
        status, rows = np.zeros(feed.shape, INT8), feed.x.shape[-2]
        if not self.design.window and stretches.are_worthwhile(self, rows) and stretches.are_independent(self, feed):
            blocks.add_by_item(self, feed, status, stretches.add_series)
        elif blocks.reflections_are_worthwhile(self, rows):
            blocks.add_by_item(self, feed, status, blocks.reflect)
        else:
            blocks.rotate(self, feed, status)
        return status

    def scan(self, feed: Feed, path: dict[str, Array], min_samples: int, status: Array) -> None:
        rows = 1 if feed.items is not None else feed.x.shape[-2]
        if stretches.are_worthwhile(self, rows) and stretches.are_independent(self, feed):
            before = self.take(None)  # a few narrow items
            try:
                stretches.scan(self, feed, path, min_samples, status)
            except MemoryError:  # each wave allocates
                self.put(None, before)
                raise
        else:
            self.advance(feed, 0, rows, status, path, min_samples)

    def merge(self, later: HostRecords) -> Array:
        status = np.zeros(self.size, INT8)
        self.engine.merge(later.engine, status)
        return status

    def read(
        self, names: tuple[str, ...], shape: Shape, items: Array | None, dtype: np.dtype[np.generic], ddof: float = 1.0,
        x: Array | None = None,
    ) -> dict[str, Array]:  # fmt: skip
        layout, found = self.readings[dtype], {}
        if x is not None and (own := x.shape[:-1]) != shape and own != (1,) * len(shape):
            return self._read_vectors(names, shape, items, dtype, ddof, x)
        if names == ("covariance",) and self.design.dim > _WIDEST_COVARIANCE:
            scatter = self.read(("scatter",), shape, items, FLOAT64, ddof)["scatter"]
            return {"covariance": cast(self.design.covariance_from(scatter), layout["covariance"][1])}
        for name in names:
            own, kind = layout[name]
            found[name] = np.empty(shape + own, kind)
        self.engine.read(shape, items, x, 1, found, ddof)
        return found

    def _read_vectors(
        self, names: tuple[str, ...], shape: Shape, items: Array | None, dtype: np.dtype[np.generic], ddof: float,
        x: Array,
    ) -> dict[str, Array]:  # fmt: skip
        """Each axis runs over the items, or over the vectors of one. The kernel takes the latter as one, and last."""
        shape = (1,) * (x.ndim - 1 - len(shape)) + shape
        shared = [axis for axis, size in enumerate(shape) if size == 1]
        others = [axis for axis, size in enumerate(shape) if size != 1]
        sizes, kept = [x.shape[axis] for axis in shared], tuple([shape[axis] for axis in others])
        layout, vectors, count = self.readings[dtype], math.prod(sizes), len(others)
        x = x.transpose(*others, *shared, -1)
        x = x.reshape(*x.shape[:count], vectors, x.shape[-1])
        places = sorted(range(len(shape)), key=(shared + others).__getitem__)
        found, outputs = {}, {}
        for name in names:
            own, kind = layout[name]
            array = np.empty((vectors, *kept, *own), kind)
            outputs[name] = array.transpose(*range(1, count + 1), 0, *range(count + 1, array.ndim))
            array = array.reshape((*sizes, *kept, *own))
            found[name] = array.transpose((*places, *range(len(shape), array.ndim)))
        self.engine.read(kept, items, x, vectors, outputs, ddof)
        return {name: np.asarray(array, order="C") for name, array in found.items()}
