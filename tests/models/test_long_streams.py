"""The awkward streams row by row, which only the CPU is quick enough for."""

import numpy as np
import pytest
from support import awkward

import cholup

BATCHES = pytest.mark.parametrize("batch", [(), (9,)], ids=["alone", "in-a-batch"])


@BATCHES
@pytest.mark.parametrize("name", awkward.CASES)
def test_every_step_of_a_scan(cpu_backend, name, batch):
    awkward.learn(cpu_backend, awkward.build(name), "scan", batch)


@BATCHES
@pytest.mark.parametrize("name", [name for name in awkward.CASES if name != "many-years"])
def test_one_update_at_a_time(cpu_backend, name, batch):
    awkward.learn(cpu_backend, awkward.build(name), "update", batch)


@BATCHES
@pytest.mark.parametrize("name", ["dummies-float32", "many-years"])
def test_very_long_blocks(cpu_backend, name, batch):
    awkward.learn(cpu_backend, awkward.build(name), "update_many", batch)


@BATCHES
@pytest.mark.parametrize("settings", [{}, {"forgetting": 0.999}, {"window": 60}], ids=str)
@pytest.mark.parametrize("collinear_rows", [3, 20])
@pytest.mark.parametrize("light", [1e-20, 1e-30, 1e-40])
def test_a_variable_of_light_rows_behind_collinear_heavy_ones(cpu_backend, rng, settings, batch, collinear_rows, light):
    """The heavy rows fix the first two coefficients, and the light ones then fix the third, or it is given up."""
    X, y = rng.standard_normal((15 + collinear_rows, 3)), rng.standard_normal(15 + collinear_rows)
    X[5:, 2], X[5:-10, 1] = 0, 0.7 * X[5:-10, 0]
    ages = settings.get("forgetting", 1.0) ** (np.arange(len(y))[::-1] / 2)
    heavy = np.linalg.lstsq(X[5:, :2] * ages[5:, None], y[5:] * ages[5:])[0]
    third = np.linalg.lstsq(X[:5, 2:] * ages[:5, None], (y[:5] - X[:5, :2] @ heavy) * ages[:5])[0]
    model, lead = cholup.RecursiveLeastSquares(3, batch, **settings), (None,) * len(batch)
    model.update_many(X[lead], y[lead], weight=np.where(np.arange(len(y)) < 5, light, 1.0)[lead])
    expected = np.where(model.rank[..., None] == 3, np.append(heavy, third), np.append(heavy, 0))
    np.testing.assert_allclose(model.coef, expected, rtol=1e-4)
