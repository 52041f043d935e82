"""What a filter holds for its items, and how that is moved, copied and saved."""

import math
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np

from .._checks.arguments import check_batch, check_room, check_size
from .._core.arrays import FLOAT32, FLOAT64, Array, Shape
from .._core.summaries import Layout
from .._factors.holder import Holder
from .._saving.state import Settings
from .inputs import for_kernel, on_host


def _checked(settings: Settings) -> Settings:
    try:
        dtype = np.dtype(settings["dtype"])
    except TypeError:
        dtype = None
    if dtype is None or dtype not in (FLOAT32, FLOAT64):
        raise TypeError(f"dtype must be float32 or float64, but is {settings['dtype'] if dtype is None else dtype}")
    n, m = check_size("states", settings["states"]), check_size("observed", settings["observed"])
    if not n:
        raise ValueError("F has no rows, but a filter needs at least one state")
    check_room(batch := check_batch(settings["batch"]), n)
    return {"states": n, "observed": m, "batch": batch, "dtype": dtype.name}


class FilterItems(Holder):
    """A mean and a lower factor for each item of the flat batch, and the four matrices.

    A matrix that is shared has two axes and is never written to. Any other has the whole batch's in front.
    """

    _PRIVATE = Holder._PRIVATE | {"_settings", "_batch", "_dtype", "_mean", "_factor", "_matrices", "_views"}
    _HOST_ONLY = True

    def _start(self, settings: Settings, device: str = "cpu") -> None:
        Holder.__init__(self)
        self._settings = settings = _checked(settings)
        self._batch: Shape = settings["batch"]
        self._dtype: np.dtype[Any] = np.dtype(settings["dtype"])
        size, n = math.prod(self._batch), settings["states"]
        self._mean: Array = np.zeros((size, n))
        self._factor: Array = np.zeros((size, n, n))
        self._matrices: dict[str, Array] = {}
        self._views: dict[str, Any] = dict.fromkeys(("F", "H", "Q", "R", "offset"))  # of those, for the kernel

    def _keep(self, name: str, matrix: Array) -> None:
        """Store a copy of a matrix that has none of the batch's axes, or all, perhaps of size 1."""
        own = matrix.shape[-2:]
        front = matrix.shape[:-2]
        shared = math.prod(front) == 1 and front != self._batch  # a batch of one keeps its axes, as any other does
        kept = matrix.reshape(own) if shared else np.broadcast_to(matrix, self._batch + own)
        self._set(name, np.array(kept, order="C"))

    def _set(self, name: str, matrix: Array) -> None:
        self._matrices[name], self._views[name] = matrix, for_kernel(matrix, 2, len(self._batch))

    def _in_batch(self, flat: Array) -> Array:
        return flat.reshape(self._batch + flat.shape[1:])

    @property
    def device(self) -> str:
        """Where the filter is: always "cpu"."""
        return "cpu"

    @property
    def _anchor(self) -> Array:
        return self._mean

    def _own_settings(self) -> Settings:
        return self._settings

    def _working(self, **arguments: Any) -> AbstractContextManager[Any]:
        for name, value in arguments.items():
            on_host(name, value)
        return self._lock

    def _assign(self, items: Array | None, source: Self, source_items: Array | None, name: str) -> None:
        where, chosen = (slice(None) if index is None else index for index in (items, source_items))
        mean, size = source._mean[chosen], len(self._mean)
        if size and not len(mean):
            return
        matrices, writes = {}, [(self._mean, mean), (self._factor, source._factor[chosen])]
        for key, theirs in source._matrices.items():
            theirs = theirs if theirs.ndim == 2 else theirs[chosen]
            own = self._matrices.get(key) if len(mean) < size else None
            if own is None and (theirs.ndim == 2 or not self._batch):
                own = theirs.reshape(theirs.shape[-2:])
            elif own is None:
                own = np.empty((size, *theirs.shape[-2:]))
            elif own.ndim == 2 and theirs is not own and np.count_nonzero(theirs != own):
                own = np.repeat(own[None], size, axis=0)
            matrices[key] = own
            if own.ndim > 2:
                writes.append((own, theirs))

        def write() -> None:
            for key, matrix in matrices.items():
                self._set(key, matrix)
            for target, values in writes:
                target[where] = values

        try:
            write()
        except BaseException:  # Ctrl-C must not leave an item with another's mean and its own factor
            write()
            raise

    # ---- The saved state. Its settings also list the shared matrices.

    @classmethod
    def _layout(cls, settings: Settings, version: int) -> Layout:
        settings = _checked(settings)
        n, m = settings["states"], settings["observed"]
        shapes = {"mean": (n,), "triangles": (n * (n + 1) // 2,), "F": (n, n), "H": (m, n), "Q": (n, n), "R": (m, m)}
        return {name: (shape, FLOAT64) for name, shape in shapes.items()}

    @classmethod
    def _shared_entries(cls, settings: Settings) -> set[str]:
        return set(settings["shared"]) & set("FHQR")

    def _snapshot(self) -> tuple[Settings, dict[str, Array]]:
        columns, rows = np.triu_indices(self._settings["states"])
        triangles = np.ascontiguousarray(self._factor[:, rows, columns])
        arrays = {"mean": self._in_batch(self._mean.copy()), "triangles": self._in_batch(triangles)}
        shared = [name for name, matrix in self._matrices.items() if matrix.ndim == 2]
        return self._settings | {"shared": shared}, arrays | {name: M.copy() for name, M in self._matrices.items()}

    def _restore(self, settings: Settings, arrays: dict[str, Array], device: str) -> None:
        self._start(settings)
        columns, rows = np.triu_indices(self._settings["states"])
        self._in_batch(self._mean)[...] = arrays["mean"]
        self._in_batch(self._factor)[..., rows, columns] = arrays["triangles"]
        for name in "FHQR":
            self._keep(name, arrays[name])
