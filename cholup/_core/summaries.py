"""What a model remembers of its data, and what each back end does with that."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from .arrays import COMPLEX128, FLOAT64, Array, Scalars, Shape, gram, namespace, real_dtype

Layout = dict[str, tuple[Shape, np.dtype[Any]]]
"""The shape for one item, and the dtype, of each of several arrays."""

INT64, INT8 = np.dtype(np.int64), np.dtype(np.int8)
_NUMBERS = {"mean", "mean_low", "triangles", "ridged", "forecast", "draw", "coef", "covariance", "scatter", "factor"}
"""The fields and readings that are complex in a complex model."""
OF_A_VECTOR = frozenset({"forecast", "forecast_std", "mahalanobis", "logpdf", "status", "draw"})
"""The readings that need one. A scan takes them before it learns the row."""


class Flaw(enum.IntEnum):
    """Why a Gaussian has no density."""

    NONE = 0
    TOO_FEW = 1  # its divisor is not positive
    FLAT = 2  # its covariance is singular
    BROKEN = 3  # its state is not finite


class Design(NamedTuple):
    """A model's settings, as the back ends take them."""

    dim: int
    dtype: np.dtype[Any]  # of samples and results; the state is always in double precision
    forgetting: float
    ridge: float | tuple[float, ...]
    window: int  # 0 for none
    reliability: bool
    regression: bool = False
    targets: Shape = (0,)  # the axes of y
    ridged: bool = False  # a second triangle starts from the ridge, and follows the data
    rcond: float = -1.0  # negative for automatic
    halflife: float = 0.0  # 0 for none
    dated: bool = False  # its times are datetimes, and the half-life is in nanoseconds

    @property
    def forgets(self) -> bool:
        return self.forgetting < 1 or self.halflife > 0

    @property
    def width(self) -> int:
        """The length of a row [x y]."""
        return self.dim + (self.targets[0] if self.targets else 1)

    @property
    def wide(self) -> np.dtype[Any]:
        """The type of the state's means, triangles and samples."""
        return COMPLEX128 if self.dtype.kind == "c" else FLOAT64

    @property
    def spacing(self) -> int:
        """The steps between a window's suffixes."""
        return min(self.window, max(16, self.width))

    @property
    def slots(self) -> int:
        """Suffix j starts at step (j + 1)·spacing, so the last is empty."""
        return self.window and -(-self.window // self.spacing)

    def ridges(self) -> Array:
        return np.full(self.dim, self.ridge)

    def probe(self) -> Array:
        """Numbers with no pattern that data are likely to share. Any `dim` in a row start an inverse iteration."""
        probe: Array = np.sin(np.arange(1.0, 2 * self.dim + 1) ** 2)
        return probe

    def covariance_from(self, scatter: Array) -> Array:
        with np.errstate(all="ignore"):
            covariance: Array = gram(scatter) + self.ridge * namespace(scatter).eye(self.dim)
        return covariance

    def fields(self) -> dict[str, Shape]:
        """The parts of a record, in the kernels' order. docs/files.md says what each holds."""
        numbers = "count", "n_samples", "steps", "roundings", "decay", "fade", "fractional", "inherited", "pending"
        vector, triangle = (self.dim,), (self.width * (self.width + 1) // 2,)
        own: dict[str, Shape]
        own = {"presence": vector} if self.regression else {"freedom": (), "mean": vector, "mean_low": vector}
        own |= {"time": (), "time_low": ()} if self.halflife else {}
        triangles = ["triangles", "ridged"] if self.ridged else ["triangles"]
        return dict.fromkeys(numbers, ()) | own | dict.fromkeys(triangles, triangle)

    def lap(self) -> Layout:
        """A window's raw steps. A skipped sample is zeros, with weight zero; `position` is the next step's place."""
        lap: Layout = {"samples": ((self.window, self.width), self.wide), "weights": ((self.window,), FLOAT64)}
        return lap | {"position": ((), INT64)} if self.window else {}

    def layout(self) -> Layout:
        own: Layout = {
            name: (shape, self.wide if name in _NUMBERS else FLOAT64) for name, shape in self.fields().items()
        }
        suffixes = {f"suffix_{name}": ((self.slots, *shape), dtype) for name, (shape, dtype) in own.items()}
        return own | suffixes | self.lap() if self.window else own

    def readings(self, dtype: np.dtype[Any]) -> Layout:
        """All that can be read of an item, with results in the precision of `dtype`."""
        vector, square = (self.dim,), (self.dim, self.dim)
        shapes: dict[str, Shape] = dict.fromkeys(["forecast_std", "mahalanobis", "logpdf"], ())
        shapes |= dict.fromkeys(["forecast", "rss", "noise"], self.targets)  # noise is the residuals' deviation
        shapes |= dict.fromkeys(["coef", "stderr"], (*self.targets, self.dim))
        shapes |= {"mean": vector, "draw": shapes["coef"] if self.regression else vector}
        # The last two are lower factors: of the covariance without its ridge, and of the covariance or G.
        shapes |= dict.fromkeys(["covariance", "scatter", "factor"], square)
        fixed: dict[str, np.dtype[Any]] = {
            "count": FLOAT64,
            "n_samples": INT64,
            "rank": INT64,
            "flaw": INT8,
            "status": INT8,
        }
        real = real_dtype(dtype)
        number = np.result_type(real, 1j) if self.dtype.kind == "c" else real
        own = {name: (shape, number if name in _NUMBERS else real) for name, shape in shapes.items()}
        return own | {name: ((), kind) for name, kind in fixed.items()}


class Feed(NamedTuple):
    """Checked samples, in any dtype. Their leading axes broadcast to `shape`; a block's row axis follows."""

    shape: Shape  # the batch's, or the index's
    x: Array
    y: Scalars | None
    weight: Scalars
    forgetting: Scalars | None  # with a half-life, the times that it follows from, as `check_times` gives them
    mask: Array | None
    items: Array | None = None  # each sample's, if there is an index

    def mapped(self, shape: Shape, change: Callable[[Array], Array]) -> "Feed":
        """With those of its parts changed that have axes."""
        parts: list[Any] = [change(part) if getattr(part, "ndim", 0) else part for part in self[1:]]  # type: ignore[arg-type]
        return Feed(shape, *parts)

    def of_item(self, place: tuple[int, ...]) -> "Feed":
        """One item's rows of a block on the host."""

        def own(part: Array) -> Array:
            rows = part[tuple(min(i, n - 1) for i, n in zip(place, part.shape, strict=False))]
            return np.broadcast_to(rows, (self.x.shape[-2], *rows.shape[1:]))

        return self.mapped((), own)


class Summaries(Protocol):
    """The records of a flat batch. `items` are positions in it, as intp, and None means all of them.

    A call that is interrupted leaves each item whole.
    """

    design: Design
    size: int
    xp: Any

    @property
    def anchor(self) -> Array:
        """One of its arrays, which tells the device."""

    def export(self) -> dict[str, Array]:
        """Copies of the arrays in the design's layout."""

    def load(self, arrays: dict[str, Array]) -> None: ...
    def take(self, items: Array | None) -> Self: ...
    def put(self, items: Array | None, source: Self | None, source_items: Array | None = None) -> None:
        """Replace distinct items by those of `source`, or by empty ones."""

    def step(self, feed: Feed) -> Array:
        """Learn one sample for each item, or for each entry of the index. Returns the status."""

    def add_block(self, feed: Feed) -> Array:
        """Learn each item's rows, or none of them if one is bad."""

    def scan(self, feed: Feed, path: dict[str, Array], min_samples: int, status: Array) -> None:
        """Learn the rows one by one, and fill `path` and `status`, which have an entry for each."""

    def merge(self, later: Self) -> Array: ...
    def read(
        self, names: tuple[str, ...], shape: Shape, items: Array | None, dtype: np.dtype[Any], ddof: float = 1.0,
        x: Array | None = None,
    ) -> dict[str, Array]:  # fmt: skip
        """New arrays, with the items in `shape`.

        Either all the readings are `OF_A_VECTOR` or none is. Then `x` has all of the items' axes, perhaps with more in
        front, and the results broadcast over both. For "draw" it is white noise, with all targets' in a row.
        """
