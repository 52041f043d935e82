"""Adding and removing variables. The earlier they stand, the more of the factor has to be recomputed."""

import cholup

from .common import Timed, factors


class Resize(Timed):
    param_names = ("shape", "where")
    params = ([(1, 16), (4096, 16), (1, 1000)], ["first", "middle", "last"])

    def setup(self, shape: tuple[int, int], where: str) -> None:
        self.limit_threads()
        batch, dim = shape
        self.position = {"first": 0, "middle": dim // 2, "last": dim - 1}[where]
        self.larger = factors(batch, dim, "float64")
        self.smaller = cholup.delete(self.larger, self.position)
        self.column = (self.larger @ self.larger[:, self.position, :, None])[..., 0]

    def time_insert(self, *_: object) -> None:
        cholup.insert(self.smaller, self.position, self.column)

    def time_delete(self, *_: object) -> None:
        cholup.delete(self.larger, self.position)


class ResizeBlock(Timed):
    param_names = ("shape", "where")
    params = ([(4096, 16, 4), (1, 1000, 32)], ["first", "middle", "last"])

    def setup(self, shape: tuple[int, int, int], where: str) -> None:
        self.limit_threads()
        batch, dim, count = shape
        start = {"first": 0, "middle": dim // 2, "last": dim - count}[where]
        self.block, self.larger = slice(start, start + count), factors(batch, dim, "float64")
        self.smaller = cholup.delete(self.larger, self.block)
        self.rows = self.larger[:, self.block] @ self.larger.mT

    def time_insert_many(self, *_: object) -> None:
        cholup.insert_many(self.smaller, self.block.start, self.rows)

    def time_delete(self, *_: object) -> None:
        cholup.delete(self.larger, self.block)
