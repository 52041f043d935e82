"""Solves, with many factors and with many right-hand sides."""

from functools import partial

import numpy as np

import cholup

from .common import DTYPES, STORAGES, Timed, factors, vectors


class ManyFactors(Timed):
    """1024 factors, with one vector for each."""

    param_names = ("operation", "storage", "dtype", "dim")
    params = (["solve_vec", "whiten", "inv_quad"], STORAGES, DTYPES, [4, 16, 64])

    def setup(self, operation: str, storage: str, dtype: str, dim: int) -> None:
        self.limit_threads()
        L = factors(1024, dim, dtype)
        if storage == "bank":
            self.solve = getattr(cholup.CholeskyBank.from_factors(L), operation)
        else:
            self.solve = partial(getattr(cholup, operation), L)
        self.b = vectors(1024, dim, dtype)

    def time_solve(self, *_: object) -> None:
        self.solve(self.b)


class OneFactor(Timed):
    """One float64 factor, with `sides` right-hand sides."""

    param_names = ("n", "sides", "order")
    params = ([16, 128, 1000, 1024], [1, 7, 512], ["C", "F"])

    def setup(self, n: int, sides: int, order: str) -> None:
        self.limit_threads()
        self.L = np.asarray(factors(1, n, "float64")[0], order=order)
        self.b = vectors(sides, n, "float64")

    def time_solve_vec(self, *_: object) -> None:
        cholup.solve_vec(self.L, self.b)


class Matrices(Timed):
    """A matrix of right-hand sides for each float64 factor."""

    param_names = ("shape",)
    params = ([(4096, 8, 8), (256, 32, 3), (1, 500, 100)],)

    def setup(self, shape: tuple[int, int, int]) -> None:
        self.limit_threads()
        batch, dim, columns = shape
        self.L = factors(batch, dim, "float64")
        self.B = vectors(batch * dim, columns, "float64").reshape(shape)

    def time_solve_mat(self, *_: object) -> None:
        cholup.solve_mat(self.L, self.B)


class LogDet(Timed):
    param_names = ("shape",)
    params = ([(4096, 16), (1, 1000)],)

    def setup(self, shape: tuple[int, int]) -> None:
        self.L = factors(*shape)
        self.bank = cholup.CholeskyBank.from_factors(self.L)

    def time_array(self, *_: object) -> None:
        cholup.logdet(self.L)

    def time_bank(self, *_: object) -> None:
        self.bank.logdet()
