"""Inputs that are steady, silent or collinear, and weights that are tiny or cancel."""

import numpy as np
import pytest
from support import awkward
from support.models import covariance, regression

from cholup import FactorError, Status

BATCHES = pytest.mark.parametrize("batch", [(), (9,)], ids=["alone", "in-a-batch"])
WAYS = pytest.mark.parametrize("way", ["update", "update_many", "scan"])
LONGEST = {"dummies-float32", "years", "many-years"}


def learn(model, way, *data, **keywords):
    """Every item gets the same rows."""
    lead = (None,) * len(model.batch)
    if way == "update":
        for i in range(len(data[0])):
            model.update(*(part[*lead, i, ...] for part in data), **{k: part[i] for k, part in keywords.items()})
    else:
        more = {"record": "count"} if way == "scan" else {}
        getattr(model, way)(*(part[lead] for part in data), **{k: part[lead] for k, part in keywords.items()}, **more)
    return model


@BATCHES
@pytest.mark.parametrize("name", [name for name in awkward.CASES if name not in LONGEST])
def test_blocks_of_a_long_stream(backend, name, batch):
    awkward.learn(backend, awkward.build(name), "update_many", batch)


def test_float32_tells_a_year_from_a_collinear_column(backend):
    awkward.learn(backend, awkward.build("years"), "update_many")
    awkward.learn(backend, awkward.build("dummies-float32"), "update_many")


@BATCHES
@WAYS
def test_a_light_outlier_leaves_the_mean_alone(backend, way, batch):
    awkward.learn(backend, awkward.light_outlier(), way, batch)


@BATCHES
@WAYS
def test_what_a_window_still_determines_is_reported(backend, way, batch, dtype):
    X, y = np.array([[1, 1]] + [[1, 0]] * 4, dtype), np.array([9, 1, 2, 3, 4], dtype)
    model, close = learn(regression(backend, 2, batch, window=4, dtype=dtype), way, X, y), 8 * np.finfo(dtype).eps
    np.testing.assert_allclose(model.stderr, np.broadcast_to([np.sqrt(5 / 12), np.nan], (*batch, 2)), rtol=close)
    np.testing.assert_allclose(model.predict(X[1], return_std=True)[1], 0.5, rtol=close)
    assert np.isnan(model.predict(X[0], return_std=True)[1]).all()


@BATCHES
@WAYS
@pytest.mark.parametrize("weight", [np.float32([0.2, 0.3, 0.5]), np.full(56, 1 / 56)], ids=["float32", "fifty-sixths"])
def test_weights_that_add_up_to_one_leave_no_divisor(backend, way, batch, weight):
    x = np.resize([1.0, 2, 4], len(weight))
    model = learn(covariance(backend, 1, batch), way, x[:, None], weight=weight)
    assert np.isnan(model.covariance()).all()
    np.testing.assert_allclose(model.covariance(ddof=0), np.cov(x, aweights=weight, ddof=0), rtol=1e-14)
    assert (model.mahalanobis(x[:1], return_status=True)[1] == Status.SINGULAR).all()
    with pytest.raises(FactorError, match="ddof=0"):
        model.mahalanobis(x[:1])


@BATCHES
def test_a_ridge_determines_a_silent_variable_beside_a_collinear_pair(backend, batch):
    X = np.array([[1.0, 1, 0]] * 4)
    model = learn(regression(backend, 3, batch, ridge=[0, 0, 0.25]), "update_many", X, np.arange(4.0))
    assert (model.rank == 2).all()
    np.testing.assert_allclose(model.coef, np.broadcast_to([0.75, 0.75, 0], (*batch, 3)), rtol=1e-14)
    np.testing.assert_allclose(model.predict(np.array([0.0, 0, 1]), return_std=True)[1], 2, rtol=1e-14)


@BATCHES
@WAYS
@pytest.mark.parametrize("ridge", [0.0, [0, 1e-3, 0]], ids=["no-ridge", "held-ridge"])
@pytest.mark.parametrize("rows", [300, 500, 700, 3000])
def test_a_silent_variable_after_a_collinear_pair_is_right_or_given_up(backend, rng, way, batch, ridge, rows):
    X = rng.standard_normal((rows + 30, 3)) * [0, 1, 1] + [1, 0, 0]
    X[10:, 2], X[10:-20, 1] = 0, 0.7
    y = X @ [1, 2, 3] + rng.standard_normal(len(X))
    model, lead = regression(backend, 3, batch, forgetting=0.9, ridge=ridge), (None,) * len(batch)
    learn(model, way if backend.device == "cpu" else "update_many", X, y)

    # The silent variable adds exact zeros to the normal equations, so elimination keeps its digits.
    weighted = X.T * 0.9 ** np.arange(len(X))[::-1]
    gram, moment = weighted @ X + np.eye(3) * ridge, weighted @ y
    others = np.linalg.solve(gram[:2, :2], moment[:2])
    silent = (moment[2] - gram[2, :2] @ others) / gram[2, 2]
    full = np.asarray(model.rank) == 3
    assert full.all() or rows > 300
    np.testing.assert_allclose(model.coef[..., 2], full * silent, rtol=1e-4)

    model.update(np.array([1.0, 0, 1])[lead], np.array(4.0)[lead])
    assert np.all(model.rank == 3)
