"""Complex banks and arrays, with a weight for each item."""

import numpy as np

from .common import STORAGES, Timed, in_place, vectors


class Complex(Timed):
    param_names = ("shape", "storage", "dtype")
    params = ([(257, 8), (4096, 16), (16, 128)], STORAGES, ["complex64", "complex128"])

    def setup(self, shape: tuple[int, int], storage: str, dtype: str) -> None:
        self.limit_threads()
        batch, dim = shape
        real = np.finfo(np.dtype(dtype)).dtype
        self.X = vectors(batch * 8, 2 * dim, real).view(dtype).reshape(batch, 8, dim)
        self.x, self.weight = self.X[:, 0].copy(), np.linspace(0.1, 1, batch, dtype=real)
        self.update = in_place("update", storage, batch, dim, dtype)
        self.update_many = in_place("update_many", storage, batch, dim, dtype)

    def time_update(self, *_: object) -> None:
        self.update(self.x, weight=self.weight, decay=0.99)

    def time_update_many(self, *_: object) -> None:
        self.update_many(self.X)
