"""What the streaming models have in common."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import (
    check_batch,
    check_dtype,
    check_flag,
    check_mask,
    check_number,
    check_size,
    check_vectors,
)
from .._checks.samples import check_rows, check_samples
from .._core.arrays import FLOAT64, Array, Shape, cast, on_gpu
from .._core.status import Status, conclude
from .._devices import launcher_named, together
from .._saving.state import Layout, Saveable, Settings
from .inputs import Observations, is_exactly, observe, rounds
from .summaries import Design, Summary
from .window import Window

_BOOL = np.dtype(bool)


class Model(Saveable):
    """Checks settings and samples, and passes the samples on to a summary, or to a window of summaries."""

    _SUMMARY: ClassVar[type[Summary]]

    def __init__(self, settings: Settings, device: str) -> None:
        super().__init__()
        launcher_named(device)
        self._settings = settings = self._checked(settings)
        design, size = self._design(settings, device), math.prod(self.batch)
        window = settings["window"]
        self._data = self._SUMMARY(design, size) if window is None else Window(self._SUMMARY, design, size, window)
        self._own = self._data.recent if isinstance(self._data, Window) else self._data
        self._xp = self._own.xp
        self._cache: dict[str, Any] = {}  # what queries have worked out since the last change

    @classmethod
    def _checked(cls, settings: Settings) -> Settings:
        dtype = check_dtype(settings["dtype"])
        forgetting = check_number("forgetting", settings["forgetting"], FLOAT64)
        if not 0 < forgetting <= 1 or cast(np.array(forgetting**0.5), dtype) < np.finfo(dtype).tiny:
            raise ValueError(f"forgetting must be in (0, 1], but is {forgetting}; 1.0 forgets nothing")
        ridge = check_number("ridge", settings["ridge"], dtype)
        if ridge < 0:
            raise ValueError(f"ridge must not be negative, but is {ridge}")
        window = None if settings["window"] is None else check_size("window", settings["window"])
        if window == 0:
            raise ValueError("window must be at least 1, or None to keep every sample")
        if window and forgetting < 1:
            raise ValueError("window and forgetting < 1 exclude each other: choose one way to drop old samples")
        shape = {"dim": check_size("dim", settings["dim"]), "batch": check_batch(settings["batch"])}
        return shape | {"forgetting": forgetting, "ridge": ridge, "window": window, "dtype": dtype.name}

    @classmethod
    def _design(cls, settings: Settings, device: str) -> Design:
        return Design(settings["dim"], settings["dim"], settings["forgetting"], np.dtype(settings["dtype"]), device)

    @property
    def dim(self) -> int:
        """The length of a sample's `x`."""
        return self._own.design.dim

    @property
    def batch(self) -> Shape:
        """The shape of the batch."""
        batch: Shape = self._settings["batch"]
        return batch

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32 or float64."""
        return self._own.design.dtype

    @property
    def device(self) -> str:
        """Where the model is."""
        return self._own.design.device

    @property
    def count(self) -> Array:
        """The faded sum of the samples' weights, in float64."""
        with self._working():
            return self._shaped(self._summary().numbers["count"].copy())

    def __repr__(self) -> str:
        defaults = {"forgetting": 1.0, "ridge": 0.0, "ridge_fades": False}
        shown = {name: value for name, value in self._settings.items() if value != defaults.get(name) and name != "dim"}
        keywords = "".join(f", {name}={value!r}" for name, value in (shown | {"device": self.device}).items())
        return f"{type(self).__name__}({self.dim}{keywords})"

    @contextlib.contextmanager
    def _working(self, **arguments: Any) -> Iterator[None]:
        """Take turns, on the model's device. Masked and failed items pass through the arithmetic, so it is quiet."""
        place = together(**{"the model": self._own.numbers["count"]}, **arguments)
        with self._lock, place, np.errstate(all="ignore"):
            yield

    def _summary(self) -> Summary:
        if not isinstance(self._data, Window):
            return self._data
        if "window" not in self._cache:
            self._cache["window"] = self._data.total()
        summary: Summary = self._cache["window"]
        return summary

    def _shaped(self, flat: Array) -> Array:
        shaped = flat.reshape((*self.batch, *flat.shape[1:]))
        return shaped if shaped.ndim else shaped[()]

    def _check_queries(self, x: Any) -> Array:
        return check_vectors("x", x, self.batch, self.dim, self.dtype)[0]

    def _standard_normal(self, size: Any, rng: Any, *own: int) -> Array:
        shape = (*(() if size is None else check_batch(size, "size")), *self.batch, *own)
        if self._xp is not np and isinstance(rng, np.random.Generator):
            raise TypeError("rng is a NumPy generator, but the model is on the GPU: pass a seed or a CuPy generator")
        try:
            generator = self._xp.random.default_rng(rng)
        except (TypeError, ValueError) as error:
            raise type(error)(f"rng must be a generator, a seed that is not negative, or None: {error}") from None
        draws: Array = generator.standard_normal(shape, dtype=self.dtype)
        return draws

    def _rows(self, x: Array, y: Any, shape: Shape) -> Array:
        """What the summary takes for each sample."""
        return x

    def _try_step(self, x: Any, y: Any, weight: Any, mask: Any) -> Array | None:
        """The short path for ordinary arguments: the status, or None if they need the checks."""
        own, batch, design = self._own, self.batch, self._own.design
        if not (
            self._data is own
            and self._xp is np
            and type(weight) is float
            and weight >= 0
            and is_exactly(x, (*batch, design.dim), design.dtype)
            and (mask is None or is_exactly(mask, batch, _BOOL))
        ):
            return None
        with self._lock:
            status = self._step(x.reshape(own.size, design.dim), y, weight, None if mask is None else mask.reshape(-1))
        return None if status is None else status.reshape(batch)

    def _step(self, x: Array, y: Any, weight: float, mask: Array | None) -> Array | None:
        """The rest of that path, for a flat batch. `y` is as it came."""
        self._cache.clear()
        return self._own.step(x, weight, mask)

    def _update(self, x: Any, y: Any, weight: Any, mask: Any, index: Any, return_status: Any) -> Any:
        return_status = check_flag("return_status", return_status)
        if index is None and (status := self._try_step(x, y, weight, mask)) is not None:
            return conclude(None, status, return_status)
        with self._working(x=x, y=y, weight=weight, mask=mask, index=index):
            # In a window a skipped sample takes a step too, so it needs an item.
            counted = mask if index is not None and self._data is self._own else None
            samples = check_samples(self.batch, self.dim, self.dtype, x, 1.0, 1.0, counted, index)
            shape = samples.shape
            observations = observe(self._rows(samples.x, y, shape), weight, mask, shape, len(shape))
            self._cache.clear()
            if index is None:
                with self._data.stepping(self._own.size):
                    status = self._data.add(observations)
                return conclude(None, status.reshape(shape), return_status)
            return conclude(None, self._add_indexed(observations, samples).reshape(shape), return_status, "sample")

    def _add_indexed(self, observations: Observations, samples: Any) -> Array:
        xp, order, items = self._xp, samples.order, samples.items
        status: Array = xp.zeros(len(observations.values), np.int8)
        if on_gpu(items):  # there, what is out of range comes marked instead of refused
            order = xp.argsort(items)  # CuPy's is stable
            items = items[order]
            strays, mask = order[items < 0], observations.mask
            status[strays] = Status.INVALID_ARGUMENT.value * (1 if mask is None else mask[strays] != 0)
            order, items = order[items >= 0], items[items >= 0]
        for chosen, targets in rounds(order, items):
            with self._data.stepping(len(targets)):
                status[chosen] = self._data.add(observations.select(chosen), targets)
        return status

    def _update_many(self, X: Any, y: Any, weight: Any, mask: Any, return_status: Any) -> Any:
        return_status = check_flag("return_status", return_status)
        with self._working(X=X, y=y, weight=weight, mask=mask):
            X = check_rows(self.batch, self.dim, self.dtype, X, 1.0, 1.0, None).X
            shape = (*self.batch, X.shape[-2])
            observations = observe(self._rows(X, y, shape), weight, mask, shape, len(self.batch))
            self._cache.clear()
            with self._data.undoing(X.shape[-2]):
                status = self._data.add_block(observations)
            return conclude(None, status.reshape(self.batch), return_status)

    def merge(self, other: Self) -> None:
        """Take in all that `other` has seen, as if it had come after this model's data. The ridge counts once."""
        if type(other) is not type(self):
            raise TypeError(f"other must be a {type(self).__name__}, but is a {type(other).__name__}")
        if isinstance(self._data, Window):
            raise ValueError("models with a window cannot merge: feed the later samples to this model instead")
        if other._settings != self._settings:
            raise ValueError(f"other must have this model's settings, {self!r}, but is {other!r}")
        with other._working():  # a snapshot, so that two models that merge each other cannot deadlock
            later = other._own.take()
        with self._working(other=later.numbers["count"]):
            self._cache.clear()
            with self._data.undoing(self.dim):
                status = self._data.merge(later)
            status[status == Status.NOT_FINITE.value] = Status.BAD_FACTOR.value
            conclude(None, status.reshape(self.batch), None)

    def reset(self, mask: ArrayLike | None = None) -> None:
        """Make every item, or those where `mask` is not zero, forget its data."""
        with self._working(mask=mask):
            chosen = check_mask(True if mask is None else mask, self.batch, self._xp, wait=True)
            self._cache.clear()
            items = self._xp.flatnonzero(self._xp.broadcast_to(chosen, self.batch))
            with self._data.stepping(len(items)):
                self._data.reset(items)

    @classmethod
    def _layout(cls, settings: Settings) -> Layout:
        design, window = cls._design(cls._checked(settings), "cpu"), settings["window"]
        return cls._SUMMARY.layout(design) if window is None else Window.layout(cls._SUMMARY, design, window)

    def _snapshot(self) -> tuple[Settings, dict[str, Array]]:
        return dict(self._settings), {k: v.reshape((*self.batch, *v.shape[1:])) for k, v in self._data.state().items()}

    def _restore(self, settings: Settings, arrays: dict[str, Array], device: str) -> None:
        Model.__init__(self, settings, device)
        size, axes = self._own.size, len(self.batch)
        self._data.set_state({k: self._xp.asarray(v).reshape(size, *v.shape[axes:]) for k, v in arrays.items()})
