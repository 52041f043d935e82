"""Rolling regressions from table to table, with the sorting and scattering."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from cholup.frames import rolling_ols

from .common import Timed

MEMORIES: dict[str, dict[str, Any]] = {
    "rows": {"window": 252},
    "days": {"window": "280D"},
    "fading": {"halflife": "90D"},
}


class Panel(Timed):
    """A thousand days of each key, shuffled, with a tenth absent. Ten times the keys should take ten times as long."""

    param_names = ("keys", "memory")
    params = ([20, 200], list(MEMORIES))

    def setup(self, keys: int, memory: str) -> None:
        self.limit_threads()
        rng = np.random.default_rng(0)
        rows = rng.permutation(1000 * keys)[: 900 * keys]
        columns = {"key": rows // 1000, "date": np.datetime64("2000-01-01") + rows % 1000}
        table = pl.DataFrame(columns | {name: rng.standard_normal(len(rows)) for name in "yabc"})
        self.fit = partial(rolling_ols, table, "y", ["a", "b", "c"], by="key", time="date", **MEMORIES[memory])

    def time_coef(self, *_: object) -> None:
        self.fit()

    def time_statistics(self, *_: object) -> None:
        self.fit(record=["coef", "t", "r2", "sigma"])
