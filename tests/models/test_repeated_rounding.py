"""Constants that are not whole repeat the same rounding error in every row, which must not pass for a direction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cholup


@pytest.mark.parametrize("rows", [10_000, 100_000])
@pytest.mark.parametrize("levels", [1, 3])
def test_redundant_dummies_in_any_units(rows, levels):
    rng = np.random.default_rng(0)
    level = rng.integers(levels, size=rows)
    X, y = np.column_stack([np.ones(rows), np.eye(levels)[level]]), level + rng.standard_normal(rows)
    units = rng.choice([0.1, 0.3, 0.7, 1.1, 9.81], (16, 1, levels + 1))
    model = cholup.RecursiveLeastSquares(levels + 1, 16)
    model.update_many(X * units, y[None])
    assert (model.rank == levels).all()
    assert_allclose(model.coef, [np.linalg.lstsq(X * own, y)[0] for own in units], atol=1e-9)
