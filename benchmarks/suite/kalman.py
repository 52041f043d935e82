"""Kalman filters over whole series, a frame at a time, and fitted."""

from typing import Any

import numpy as np

import cholup

from .common import Timed, vectors

SHAPES = [(1024, 200, 4, 2), (256, 200, 8, 4), (64, 200, 16, 4), (1, 20_000, 4, 2)]  # batch, rows, states, observed


def filters(batch: int, n: int, m: int) -> cholup.KalmanFilter:
    F = 0.95 * np.linalg.qr(vectors(n, n, "float64"))[0]
    return cholup.KalmanFilter(F, vectors(m, n, "float64"), 0.1, 1.0, batch, mean=0.0, covariance=1.0)


def series(batch: int, rows: int, m: int, missing: float) -> Any:
    Y = vectors(batch * rows, m, "float64").reshape(batch, rows, m)
    Y[np.random.default_rng(1).random((batch, rows)) < missing] = np.nan
    return Y


class Series(Timed):
    param_names = ("shape", "missing")
    params = (SHAPES, [0.0, 0.1])

    def setup(self, shape: tuple[int, int, int, int], missing: float) -> None:
        self.limit_threads()
        batch, rows, n, m = shape
        self.start, self.Y = filters(batch, n, m), series(batch, rows, m, missing)

    def time_scan(self, *_: object) -> None:
        self.start.copy().scan(self.Y, record="mean")

    def time_smooth(self, *_: object) -> None:
        self.start.smooth(self.Y, record=["mean", "variance"])


class Tracker(Timed):
    param_names = ("tracks",)
    params = ([1, 50, 1000],)

    def setup(self, tracks: int) -> None:
        self.limit_threads()
        self.tracks, self.detections = filters(tracks, 8, 4), vectors(tracks, 4, "float64")

    def time_frame(self, _: int) -> None:
        self.tracks.predict()
        self.tracks.mahalanobis(self.detections[:, None])
        self.tracks.update(self.detections)


class Fit(Timed):
    param_names = ("batch", "pooled")
    params = ([1, 64, 640], [False, True])

    def setup(self, batch: int, _: bool) -> None:
        self.limit_threads()
        steps, noise = vectors(2 * batch, 200, "float64").reshape(2, batch, 200, 1)
        self.Y = steps.cumsum(axis=1) + 2 * noise
        self.start = cholup.KalmanFilter([[1.0]], [[1.0]], 1.0, 1.0, batch, mean=0.0, covariance=1e9)

    def time_local_levels(self, _: int, pooled: bool) -> None:
        self.start.fit(self.Y, pooled=pooled)
