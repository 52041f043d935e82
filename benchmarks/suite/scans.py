"""A result for every row, and the single step that a loop in Python would take instead."""

import tracemalloc
from typing import Any

import numpy as np

import cholup

from .common import Timed, vectors

SHAPES = [(128, 2000, 5), (64, 2000, 16), (1, 200_000, 5), (1, 2000, 100)]  # batch, rows, dim
MEMORIES: dict[str, dict[str, Any]] = {"all": {}, "forgetting": {"forgetting": 0.99}, "window": {"window": 250}}


def streams(batch: int, rows: int, dim: int) -> tuple[Any, Any]:
    values = vectors(batch * rows, dim + 1, "float64").reshape(batch, rows, dim + 1)
    return values[..., :dim].copy(), values[..., dim].copy()


class Scan(Timed):
    param_names = ("shape", "memory")
    params = (SHAPES, list(MEMORIES))

    def setup(self, shape: tuple[int, int, int], memory: str) -> None:
        self.limit_threads()
        self.X, self.y = streams(*shape)
        self.fit = cholup.RecursiveLeastSquares(shape[2], shape[0], **MEMORIES[memory])
        self.gaussian = cholup.StreamingCovariance(shape[2], shape[0], **MEMORIES[memory])

    def time_coef(self, *_: object) -> None:
        self.fit.scan(self.X, self.y, record="coef")

    def time_forecast(self, *_: object) -> None:
        self.fit.scan(self.X, self.y, record="forecast")

    def time_mahalanobis(self, *_: object) -> None:
        self.gaussian.scan(self.X, record="mahalanobis")

    def time_update_many(self, *_: object) -> None:
        self.fit.update_many(self.X, self.y)


class Rows(Timed):
    """Ten times the rows should take ten times as long, and no more scratch."""

    param_names = ("rows", "memory")
    params = ([20_000, 200_000], list(MEMORIES))

    def setup(self, rows: int, memory: str) -> None:
        self.limit_threads()
        self.samples, self.model = streams(1, rows, 5), cholup.RecursiveLeastSquares(5, 1, **MEMORIES[memory])

    def time_coef(self, *_: object) -> None:
        self.model.scan(*self.samples, record="coef")

    def track_scratch(self, *_: object) -> int:
        tracemalloc.start()
        path, status = self.model.scan(*self.samples, record="coef", return_status=True)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak - path["coef"].nbytes - status.nbytes

    track_scratch.unit = "bytes"  # type: ignore[attr-defined]


class SkewedIndex(Timed):
    def setup(self) -> None:
        self.limit_threads()
        (self.X,), (self.y,) = streams(1, 20_000, 8)
        self.index = np.random.default_rng(0).zipf(1.3, 20_000) % 1000
        self.model = cholup.RecursiveLeastSquares(8, 1000, ridge=1.0)

    def time_update(self) -> None:
        self.model.update(self.X, self.y, index=self.index)

    def time_scan(self) -> None:
        self.model.scan(self.X, self.y, index=self.index, record="forecast")


class SingleStep(Timed):
    """One item with no batch axis, where the cost of a call matters more than the arithmetic."""

    param_names = ("dim",)
    params = ([8, 32],)

    def setup(self, dim: int) -> None:
        self.limit_threads()
        (X,), (y,) = streams(1, 100, dim)
        self.samples = list(zip(X, y, strict=True))
        self.fit = cholup.RecursiveLeastSquares(dim, forgetting=0.99)
        self.gaussian = cholup.StreamingCovariance(dim, forgetting=0.99)
        self.fit.update_many(X, y)
        self.gaussian.update_many(X)

    def time_100_predictions_and_updates(self, _: int) -> None:
        for x, y in self.samples:
            self.fit.predict(x)
            self.fit.update(x, y)

    def time_100_scores_and_updates(self, _: int) -> None:
        for x, _y in self.samples:
            self.gaussian.mahalanobis(x)
            self.gaussian.update(x)
