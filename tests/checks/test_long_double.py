"""Mixed frames, where long double is wider than double and where it is not."""

import numpy as np
import pandas as pd
import pytest
from support.checks import assert_same_bits

import cholup
from cholup._checks.tables import from_table


@pytest.mark.parametrize("kind", [bool, "boolean", "Int64", "Float32", "float[pyarrow]", "Sparse[float32]"])
def test_a_mixed_frame_does_not_become_objects_where_long_double_is_double(kind, monkeypatch):
    frame = pd.DataFrame({"x": [0.1, 2.0], "flag": pd.Series([1, 0]).astype(kind)})
    monkeypatch.setattr(np, "longdouble", np.float64)
    assert_same_bits(from_table("X", frame), np.array([[0.1, 1], [2, 0]]))


@pytest.mark.skipif(np.dtype(np.longdouble).itemsize == 8, reason="long double is double")
def test_a_wider_column_is_refused_rather_than_rounded():
    frame = pd.DataFrame({"x": np.ones(2, np.longdouble), "count": [1, 2]})
    with pytest.raises(TypeError, match=r"X .*float64"):
        cholup.update_many(np.eye(2), frame)
