"""A stream of masked updates with every row's score, for many small factors and for one large."""

import numpy as np

import cholup

from .common import DTYPES, Timed, factors, vectors


class UpdateScan(Timed):
    param_names = ("shape", "dtype")
    params = ([(512, 50, 17), (64, 100, 65), (1, 10_000, 8), (1, 200, 500)], DTYPES)

    def setup(self, shape: tuple[int, int, int], dtype: str) -> None:
        self.limit_threads()
        batch, rows, dim = shape
        self.L, self.X = factors(batch, dim, dtype), vectors(batch * rows, dim, dtype).reshape(shape)
        self.mask = np.random.default_rng(0).random((batch, rows)) < 0.75

    def time_scan(self, *_: object) -> None:
        cholup.update_scan(self.L, self.X, mask=self.mask)
