"""Factoring stacks of matrices, in lanes and through LAPACK."""

import cholup

from .common import DTYPES, Timed, factors


class Cholesky(Timed):
    param_names = ("shape", "dtype")
    params = ([(1, 4), (1, 32), (4096, 4), (4096, 16), (256, 64), (1, 1000)], DTYPES)

    def setup(self, shape: tuple[int, int], dtype: str) -> None:
        self.limit_threads()
        L = factors(*shape, dtype)
        half = L[..., : shape[1] // 2]
        self.definite, self.singular = L @ L.mT, half @ half.mT

    def time_definite(self, *_: object) -> None:
        cholup.cholesky(self.definite)

    def time_semidefinite(self, *_: object) -> None:
        cholup.cholesky(self.singular, semidefinite=True)
