"""Moving items, and querying a few of many. Only `concatenate` should take longer in a larger batch."""

import numpy as np

import cholup

from .common import Timed, factors, vectors

DIM, CHOSEN = 16, 50
SETTINGS = {"ridge": {}, "held ridge": {"forgetting": 0.99}, "window": {"window": 32}}


class Arms(Timed):
    param_names = ("settings", "batch")
    params = (list(SETTINGS), [200, 20000])

    def setup(self, settings: str, batch: int) -> None:
        self.limit_threads()
        self.arms = cholup.RecursiveLeastSquares(DIM, batch, ridge=1.0, **SETTINGS[settings])
        self.arms.update(vectors(batch, DIM), np.ones(batch))
        self.index = np.random.default_rng(1).choice(batch, CHOSEN, replace=False)
        self.x, self.y, self.few = vectors(CHOSEN, DIM, "float64"), np.ones(CHOSEN), self.arms.take(self.index)

    def time_update_and_predict(self, *_: object) -> None:
        self.arms.update(self.x, self.y, index=self.index)
        self.arms.predict(self.x, return_std=True, index=self.index)

    def time_take(self, *_: object) -> None:
        self.arms.take(self.index)

    def time_put(self, *_: object) -> None:
        self.arms.put(self.index, self.few)

    def time_reset(self, *_: object) -> None:
        self.arms.reset(index=self.index)

    def time_concatenate(self, *_: object) -> None:
        cholup.concatenate([self.arms, self.few])


class Bank(Timed):
    param_names = ("batch",)
    params = ([200, 20000],)

    def setup(self, batch: int) -> None:
        self.limit_threads()
        self.bank, self.z = cholup.CholeskyBank.from_factors(factors(batch, DIM)), vectors(CHOSEN, DIM)
        self.index = np.random.default_rng(1).choice(batch, CHOSEN, replace=False)

    def time_solve_by_index(self, *_: object) -> None:
        self.bank.solve_vec(self.z, index=self.index)

    def time_color_by_index(self, *_: object) -> None:
        self.bank.color(self.z, index=self.index)


class Color(Timed):
    param_names = ("shape", "adjoint")
    params = ([(16384, 8), (256, 64), (1, 1024)], [False, True])

    def setup(self, shape: tuple[int, int], adjoint: bool) -> None:
        self.limit_threads()
        self.L, self.z = factors(*shape), vectors(*shape)

    def time_color(self, shape: tuple[int, int], adjoint: bool) -> None:
        cholup.color(self.L, self.z, adjoint=adjoint)
