"""What the streaming models have in common."""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import (
    check_batch,
    check_device_holds,
    check_dtype,
    check_flag,
    check_number,
    check_room,
    check_size,
    check_vectors,
)
from .._checks.labels import ColumnLabels, Labels, check_row_order, match_columns
from .._checks.names import check_names
from .._checks.samples import check_chosen, check_items
from .._checks.times import Halflife, as_dates, check_halflife, in_units_of_time
from .._core.arrays import FLOAT64, Array, Shape, real_dtype, to_host
from .._core.locks import both_locks
from .._core.status import conclude
from .._core.summaries import INT8, Design, Feed, Layout
from .._cpu.launcher import plain_feed
from .._cpu.records import HostRecords
from .._devices import summaries_on, together
from .._factors.holder import Holder
from .._saving.state import Settings
from . import formats
from .inputs import check_feed, teaches

_DEFAULTS = {"forgetting": 1.0, "ridge": 0.0, "ridge_fades": False, "weighting": "frequency"}


class Model(Holder):
    """Checks settings, samples and queries, and passes them on to its device's summaries."""

    _PRIVATE = Holder._PRIVATE | {"_settings", "_design", "_batch", "_summaries", "_xp", "_kinds", "_column_labels"}
    _RECORDS: ClassVar[tuple[str, ...]]
    """What `scan` can record."""

    def __init__(self, settings: Settings, device: str) -> None:
        super().__init__()
        self._settings = settings = self._checked(settings)
        self._design, self._batch = self._design_for(settings), settings["batch"]
        check_device_holds(device, self._design.dtype)
        if self._design.halflife and isinstance(device, str) and device == "cuda":
            raise TypeError("a model with a halflife works on the CPU only: pass device='cpu'")
        self._kinds = "fdFD" if self._design.dtype.kind == "c" else "fd"  # of queries that need no checks
        self._summaries = summaries_on(device, self._design, math.prod(self._batch))
        self._xp = self._summaries.xp
        self._column_labels = ColumnLabels()

    @classmethod
    def _checked(cls, settings: Settings) -> Settings:
        dtype, dim = check_dtype(settings["dtype"]), check_size("dim", settings["dim"])
        forgetting = check_number("forgetting", settings["forgetting"], FLOAT64)
        if not 0 < forgetting <= 1:
            raise ValueError(f"forgetting must be in (0, 1], but is {forgetting}; 1.0 forgets nothing")
        window = None if settings["window"] is None else check_size("window", settings["window"])
        if window == 0:
            raise ValueError("window must be at least 1, or None to keep every sample")
        if window and forgetting < 1:
            raise ValueError("window and forgetting < 1 exclude each other: choose one way to drop old samples")
        halflife = check_halflife(settings.get("halflife"))
        if halflife is not None and (window or forgetting < 1):
            other = "window" if window else "forgetting < 1"
            raise ValueError(f"halflife and {other} exclude each other: choose one way to drop old samples")
        weighting = settings.get("weighting", "frequency")
        if not isinstance(weighting, str) or weighting not in ("frequency", "reliability"):
            raise ValueError(f"weighting must be 'frequency' or 'reliability', but is {weighting!r}")
        batch, ridge = check_batch(settings["batch"]), cls._checked_ridge(settings["ridge"], dim, dtype)
        check_room(batch, dim, window=window)
        shared = {"dim": dim, "batch": batch, "forgetting": forgetting, "ridge": ridge, "window": window}
        return shared | {"halflife": halflife, "weighting": str(weighting), "dtype": dtype.name}

    @classmethod
    def _checked_ridge(cls, value: Any, dim: int, dtype: np.dtype[Any]) -> float | tuple[float, ...]:
        ridge = check_number("ridge", value, dtype)
        if ridge < 0:
            raise ValueError(f"ridge must not be negative, but is {ridge}")
        return ridge

    @classmethod
    def _design_for(cls, settings: Settings) -> Design:
        dtype, reliability = np.dtype(settings["dtype"]), settings["weighting"] == "reliability"
        window, halflife = settings["window"] or 0, settings["halflife"]
        design = Design(settings["dim"], dtype, settings["forgetting"], settings["ridge"], window, reliability)
        return design._replace(halflife=in_units_of_time(halflife), dated=isinstance(halflife, np.timedelta64))

    @property
    def dim(self) -> int:
        """The length of a sample's `x`."""
        return self._design.dim

    @property
    def batch(self) -> Shape:
        """The shape of the batch."""
        batch: Shape = self._batch
        return batch

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of samples and results. The state is kept in double precision."""
        return self._design.dtype

    @property
    def device(self) -> str:
        """Where the model is."""
        return "cpu" if self._xp is np else "cuda"

    @property
    def forgetting(self) -> float:
        """What each sample multiplies its item's older weights by."""
        return self._design.forgetting

    @property
    def halflife(self) -> Halflife:
        """The age at which a sample has half its weight: a float, a `numpy.timedelta64`, or None."""
        halflife: Halflife = self._settings["halflife"]
        return halflife

    @property
    def time(self) -> Array | None:
        """Each item's latest sample's: float64, or datetime64 in UTC; NaN or NaT if empty. None with no `halflife`."""
        if not self._design.halflife:
            return None
        with self._lock:
            records = cast(HostRecords, self._summaries)
            steps, high, low = (records.field(name).reshape(self._batch) for name in ("steps", "time", "time_low"))
        high = np.where(steps > 0, high, np.nan)
        return unwrapped(as_dates(high, low) if self._design.dated else high)

    @property
    def ridge(self) -> Any:
        """A float, or a read-only array with a value for each coefficient."""
        ridge = self._design.ridge
        return np.broadcast_to(ridge, self.dim) if isinstance(ridge, tuple) else ridge

    @property
    def window(self) -> int | None:
        """How many steps each item keeps."""
        return self._design.window or None

    @property
    def weighting(self) -> str:
        """Whether weights are a "frequency" or a "reliability"."""
        return str(self._settings["weighting"])

    @property
    def labels(self) -> Labels:
        """The column labels of the first labelled `x` that was learned, by which later tables are matched; or None."""
        return self._column_labels.labels

    @property
    def target_labels(self) -> Labels:
        """Likewise of `y`, in a regression with `targets`."""
        return self._column_labels.target_labels

    @property
    def count(self) -> Array:
        """The faded sum of the samples' weights, in float64."""
        return self._reading("count")

    @property
    def n_samples(self) -> Array:
        """How many samples of positive weight there have been, unfaded, or are in the window; int64."""
        return self._reading("n_samples")

    def __repr__(self) -> str:
        shown = {
            name: value for name, value in self._settings.items() if value != _DEFAULTS.get(name) and name != "dim"
        }
        keywords = "".join(f", {name}={value!r}" for name, value in (shown | {"device": self.device}).items())
        return f"{type(self).__name__}({self.dim}{keywords})"

    @contextlib.contextmanager
    def _working(self, **arguments: Any) -> Iterator[None]:
        """Check that the arguments go together, and take turns, on the model's device.

        Undefined items pass through the arithmetic, so it is quiet.
        """
        if type(samples := arguments.get(name := "X" if "X" in arguments else "x")) is not np.ndarray:
            check_row_order(name, samples, arguments)
        place = together(**{"the model": self._summaries.anchor}, **arguments)
        with self._lock, place, np.errstate(all="ignore"):
            yield

    # ---- Queries. `items` are those that an index names, or None for the whole batch.

    def _read(self, items: Array | None, *names: str, ddof: float = 1.0, x: Array | None = None) -> Any:
        """The readings in turn."""
        return self._summaries.read(names, self._shape_of(items), items, self._design.dtype, ddof, x).values()

    def _reading(self, name: str, ddof: float = 1.0) -> Array:
        with self._lock if self._xp is np else self._working():
            return unwrapped(self._summaries.read((name,), self._batch, None, self._design.dtype, ddof)[name])

    def _shape_of(self, items: Array | None) -> Shape:
        return self._batch if items is None else items.shape

    def _items(self, index: Any) -> Array | None:
        return None if index is None else check_items(index, self._batch, self._xp)

    def _read_at(self, names: tuple[str, ...], x: Any, index: Any, ddof: float = 1.0) -> Any:
        """Readings that need a vector. An array with one for each item, or one for all, needs no checks."""
        design = self._design
        if self._xp is np and type(x) is np.ndarray and (index is None or type(index) is np.ndarray):
            shape = self._batch if index is None else index.shape
            if x.dtype.char in self._kinds and (x.shape == (*shape, design.dim) or x.shape == (design.dim,)):
                x = x if x.ndim > len(shape) else x[(None,) * len(shape)]
                with self._lock:
                    return self._summaries.read(names, shape, self._items(index), design.dtype, ddof, x).values()
        with self._working(x=x, index=index):
            items, x = self._items(index), match_columns("x", x, self._column_labels.labels)[0]
            x = check_vectors("x", x, self._shape_of(items), design.dim, design.dtype)[0]
            return self._read(items, *names, ddof=ddof, x=x)

    def _standard_normal(self, size: Any, rng: Any, items: Array | None, *own: int) -> Array:
        shape = (*(() if size is None else check_batch(size, "size")), *self._shape_of(items), *own)
        if self._xp is not np and isinstance(rng, np.random.Generator):
            raise TypeError("rng is a NumPy generator, but the model is on the GPU: pass a seed or a CuPy generator")
        try:
            generator = self._xp.random.default_rng(rng)
        except (TypeError, ValueError) as error:
            raise type(error)(f"rng must be a generator, a seed that is not negative, or None: {error}") from None
        if self.dtype.kind == "c":  # circular, with unit variance
            parts: Array = generator.standard_normal((*shape, 2), dtype=real_dtype(self.dtype)) * math.sqrt(0.5)
            return parts.view(self.dtype)[..., 0]
        draws: Array = generator.standard_normal(shape, dtype=self.dtype)
        return draws

    # ---- Changes

    def _learn(self, call: str, run: Callable[[Feed], Array], x: Any, arguments: dict[str, Any]) -> Array:
        """Check the samples, and return the status of `run` on them. Their labels stay if any is learned."""
        design, known, y = self._design, self._column_labels, arguments["y"]
        if type(x) is np.ndarray and (type(y) is np.ndarray or not design.targets):
            return run(check_feed(design, self._batch, call, x, **arguments))
        x, labels = match_columns("x" if call == "update" else "X", x, known.labels)
        y, target_labels = match_columns("y", y, known.target_labels) if design.targets else (y, None)
        feed = check_feed(design, self._batch, call, x, **arguments | {"y": y})
        if (labels, target_labels) == known:
            return run(feed)
        self._column_labels = ColumnLabels(labels, target_labels)  # first, since an interrupt leaves rows learned
        status = run(feed)
        if not teaches(feed, design, call, status):
            self._column_labels = known
        return status

    def _update(
        self, x: Any, y: Any, weight: Any, forgetting: Any, times: Any, mask: Any, index: Any, return_status: Any
    ) -> Any:
        plain = self._xp is np and type(return_status) is bool and times is None and not self._design.halflife
        if plain and (fields := plain_feed(self._design, self._batch, x, y, weight, forgetting, mask, index)):
            with self._lock:
                status = self._summaries.step(Feed(*fields))
            return conclude(None, status, return_status, "item" if index is None else "sample")
        return_status = check_flag("return_status", return_status)
        arguments = {"y": y, "weight": weight, "forgetting": forgetting, "times": times, "mask": mask, "index": index}
        with self._working(x=x, **arguments):
            status = self._learn("update", self._summaries.step, x, arguments)
            return conclude(None, status, return_status, "item" if index is None else "sample")

    def _update_many(self, X: Any, return_status: Any, **arguments: Any) -> Any:
        return_status = check_flag("return_status", return_status)
        with self._working(X=X, **arguments):
            status = self._learn("update_many", self._summaries.add_block, X, arguments | {"index": None})
            return conclude(None, status, return_status)

    def _check_record(self, record: Any) -> tuple[str, ...]:
        return check_names("record", record, self._RECORDS, self)

    def _scan(self, X: Any, record: Any, min_samples: Any, return_status: Any, **arguments: Any) -> Any:
        return_status, names = check_flag("return_status", return_status), self._check_record(record)
        min_samples = check_size("min_samples", min_samples)
        path: dict[str, Array] = {}
        with self._working(X=X, **arguments):
            status = self._learn("scan", partial(self._record, names, min_samples, path), X, arguments)
            return conclude(path, status, return_status, "row")

    def _record(self, names: tuple[str, ...], min_samples: int, path: dict[str, Array], feed: Feed) -> Array:
        """Learn the rows, put an array for each name into `path`, and return the rows' status."""
        layout = self._design.readings(self.dtype)
        shape = feed.shape if feed.items is not None else (*feed.shape, feed.x.shape[-2])
        path |= {name: self._xp.empty(shape + layout[name][0], layout[name][1]) for name in names}
        status: Array = self._xp.zeros(shape, INT8)
        self._summaries.scan(feed, path, min_samples, status)
        return status

    def merge(self, other: Self) -> None:
        """Take in all that `other` has seen, as if it had come after this model's data. The ridge counts once.

        With a `halflife`, the samples' times decide, and either model may be the later one.
        """
        if type(other) is type(self) and self._design.window:
            raise ValueError("models with a window cannot merge: feed the later samples to this model instead")
        self._check_alike(other, "other")
        with both_locks(self, other), self._working(other=other._anchor):
            self._column_labels = self._column_labels.joined(other._column_labels, "other")
            conclude(None, self._summaries.merge(other._summaries).reshape(self._batch), None)

    def reset(self, mask: ArrayLike | None = None, *, index: ArrayLike | None = None) -> None:
        """Make every item forget its data, or those where `mask` is not zero, or those that `index` names.

        Only a call with neither also forgets the column labels.
        """
        with self._working(mask=mask, index=index):
            items = check_chosen(mask, index, self._batch, self._xp)
            self._summaries.put(items, None)
            if items is None:
                self._column_labels = ColumnLabels()

    @property
    def _anchor(self) -> Array:
        return self._summaries.anchor

    def _own_settings(self) -> Settings:
        return self._settings

    def _start(self, settings: Settings, device: str) -> None:
        Model.__init__(self, settings, device)

    def _assign(self, items: Array | None, source: Self, source_items: Array | None, name: str) -> None:
        self._column_labels = self._column_labels.joined(source._column_labels, name)
        self._summaries.put(items, source._summaries, source_items)

    # ---- The saved state. Its settings hold the labels too.

    @classmethod
    def _layout(cls, settings: Settings, version: int) -> Layout:
        design = cls._design_for(cls._checked(formats.from_saved(settings)))
        return formats.layout(design, version)

    def _snapshot(self) -> tuple[Settings, dict[str, Array]]:
        arrays = {
            name: array.reshape((*self._batch, *array.shape[1:])) for name, array in self._summaries.export().items()
        }
        return formats.to_saved(self._settings) | self._column_labels._asdict(), arrays

    def _restore(self, settings: Settings, arrays: dict[str, Array], device: str) -> None:
        self._start(formats.from_saved(settings), device)
        self._column_labels = ColumnLabels.from_saved(settings)
        size, axes = self._summaries.size, len(self._batch)
        arrays = {name: array.reshape(size, *array.shape[axes:]) for name, array in arrays.items()}
        if self._design.window and not set(to_host(arrays["position"]) // self._design.window) <= {0}:
            raise ValueError("a position lies outside the window")
        self._summaries.load(formats.upgraded(self._design, arrays))


def unwrapped(result: Array) -> Array:
    """A result with no axes as a scalar, where the array library has those."""
    return result if result.ndim else result[()]
