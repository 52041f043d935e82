"""A Dask DataFrame through ``rolling_ols``, on worker processes of this machine."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support.cluster import PATIENCE, local_cluster

from cholup.frames import rolling_ols

SETTINGS = {"y": "y", "x": ["x"], "by": "id", "time": "date", "window": "20D", "record": ["coef", "t", "n_samples"]}


@pytest.fixture
def table(rng):
    rows = rng.permutation(600)[:500]
    keys = {"id": pd.Series(rows // 100).astype(str), "date": pd.to_datetime(rows % 100, unit="D", utc=True)}
    table = pd.DataFrame(keys | {"y": rng.standard_normal(500), "x": rng.standard_normal(500), "unused": "text"})
    table.loc[[3, 300], "id"] = table.loc[[4], "date"] = table.loc[[5], "y"] = None
    return table


def test_a_cluster_gives_the_result_of_pandas(table, tmp_path):
    expected = table[["id", "date"]].join(rolling_ols(table, **SETTINGS))
    lazy = rolling_ols(dd.from_pandas(table, npartitions=8), **SETTINGS)  # more partitions than groups
    with local_cluster(tmp_path, workers=2, memory_limit="1GiB") as client:
        result = client.compute(lazy).result(PATIENCE)
    assert lazy.dtypes.to_dict() == result.dtypes.to_dict()
    pd.testing.assert_frame_equal(result.sort_index(), expected, check_dtype=False, rtol=1e-10)


@pytest.mark.parametrize("index", ["id", "date"])
def test_a_key_or_time_in_the_index(index, table):
    table = table.dropna().astype({"id": "category"})
    lazy = rolling_ols(dd.from_pandas(table.set_index(index), npartitions=3, sort=False), **SETTINGS)
    result = lazy[["id", "date", "coef_x"]].compute(scheduler="sync").sort_values(["id", "date"])
    expected = rolling_ols(table.sort_values(["id", "date"]), **SETTINGS)
    np.testing.assert_allclose(result["coef_x"], expected["coef_x"], rtol=1e-10)


def test_values_are_read_only_when_computed_and_types_at_once(table):
    lazy = rolling_ols(dd.from_pandas(table.assign(x=np.inf), npartitions=2), **SETTINGS)
    with pytest.raises(ValueError, match=r"'x'.*infinity"):
        lazy.compute(scheduler="sync")
    with pytest.raises(TypeError, match=r"'date'.*text"):
        rolling_ols(dd.from_pandas(table.astype({"date": str}), npartitions=2), **SETTINGS)
    with pytest.raises(ValueError, match="needs by and time"):
        rolling_ols(dd.from_pandas(table, npartitions=2), "y", "x", by="id")
