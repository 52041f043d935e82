"""What is determined is reported, and what is not says why."""

import numpy as np
import pytest
from support.checks import assert_scalars
from support.models import covariance, regression

from cholup import CholeskyBank, FactorError, Status


@pytest.mark.parametrize("ddof", [0, 1, 2.5])
def test_ddof(backend, rng, ddof):
    model, X = covariance(backend, 1, ridge=0.25), rng.standard_normal((6, 1))
    model.update_many(X)
    variance, unit = X.var(ddof=ddof) + 0.25, X.var(ddof=1) + 0.25
    distance = (3 - X.mean()) ** 2 / variance
    for x in (np.array([3.0]), np.full((2, 1), 3.0)):
        assert_scalars(model.mahalanobis(x, ddof=ddof).ravel()[0], distance, steps=6)
        assert_scalars(model.logpdf(x, ddof=ddof).ravel()[0], -(distance + np.log(2 * np.pi * variance)) / 2, steps=6)
    draws = [model.sample(3, 0, ddof=each) - X.mean() for each in (ddof, 1)]
    assert draws[0] == pytest.approx(draws[1] * np.sqrt(variance / unit))


CAUSES = ["empty", "second sample", "no positive divisor", "no more samples than", "constant or depends"]


@pytest.mark.parametrize(
    ("rows", "weight", "ridge", "cause"),
    [
        (np.zeros((0, 2)), 1.0, 1, "empty"),
        ([[1, 2]], 1.0, 1, "second sample"),
        ([[1, 2], [3, 1], [0, 0], [5, 5]], 0.25, 1, "no positive divisor"),
        ([[1, 2], [3, 1]], 1.0, 0, "no more samples than"),
        ([[1, 2], [3, 2], [4, 2]], 1.0, 0, "constant or depends"),
    ],
)
def test_singular_names_its_cause(backend, dtype, rows, weight, ridge, cause):
    model = covariance(backend, 2, ridge=ridge, dtype=dtype)
    model.update_many(np.array(rows, dtype), weight=weight)
    for query in (model.mahalanobis, model.logpdf):
        with pytest.raises(FactorError) as caught:
            query([0.0, 0.0])
        assert [each for each in CAUSES if each in str(caught.value)] == [cause]
        assert backend.host(caught.value.status) == Status.SINGULAR
    if cause in CAUSES[1:3]:
        assert np.isfinite(model.mahalanobis([0.0, 0.0], ddof=0))


@pytest.mark.parametrize("batch", [(), (19,)])
def test_a_deficient_fit_reports_what_is_determined(backend, rng, dtype, batch):
    group, x, y = np.arange(12) % 2, *rng.standard_normal((2, 12)).astype(dtype)
    X = np.column_stack([np.ones(12), group, 1 - group, x, np.zeros(12)])
    model = regression(backend, 5, batch, dtype=dtype)
    model.update_many(np.broadcast_to(X, (*batch, 12, 5)).copy(), np.broadcast_to(y, (*batch, 12)).copy())
    inverse, rss = np.linalg.inv(X[:, 1:4].T @ X[:, 1:4]), np.linalg.lstsq(X[:, 1:4], y)[1][0]
    assert (model.rank == 3).all() and (np.isfinite(model.stderr) == [False, False, False, True, False]).all()
    assert_scalars(model.stderr[..., 3], np.full(batch, np.sqrt(inverse[2, 2] * rss / 9)), steps=12)
    queries = np.array([[1, 1, 0, 0, 0], [1, 0, 0, 0, 0], [1, 1, 0, 0, 1]], dtype).reshape(3, *[1] * len(batch), 5)
    inside, *outside = model.predict(queries, return_std=True)[1]
    assert_scalars(np.asarray(inside), np.full(batch, np.sqrt(inverse[0, 0])), steps=12)
    assert np.isnan(outside).all() and np.isnan(model.sample(rng=0)).all()


@pytest.mark.parametrize("settings", [{}, {"window": 3}, {"forgetting": 0.5, "ridge": 1.0}], ids=str)
@pytest.mark.parametrize(("dim", "targets"), [(0, 2), (2, 0), (0, 0)])
def test_no_features_or_no_targets(backend, rng, dim, targets, settings):
    X, y = rng.standard_normal((2, 3, dim)), rng.standard_normal((2, 3, targets))
    model, gaussian = regression(backend, dim, 2, targets=targets, **settings), covariance(backend, 0, 2, **settings)
    model.update_many(X[:, :2], y[:, :2])
    model.update(X[:, 2], y[:, 2])
    gaussian.update_many(X[..., :0])
    assert model.coef.shape == model.copy().sample(rng=0).shape == (2, targets, dim) and (model.rank == dim).all()
    assert [part.shape for part in model.predict(X[:, 0], return_std=True)] == [(2, targets), (2,)]
    assert model.rss == pytest.approx(settings.get("forgetting", 1) ** np.array([2, 1, 0]) @ y**2)
    assert "forgetting" in settings or model.stderr.shape == (2, targets, dim)
    assert gaussian.covariance().shape == (2, 0, 0) and (gaussian.logpdf(X[:, 0, :0]) == 0).all()


@pytest.mark.parametrize("mask", [2, 0, np.int8(1), [2]], ids=repr)
def test_reset_refuses_an_integer_before_it_acts(backend, mask):
    model = covariance(backend, 1, 3)
    model.update(np.ones((3, 1)))
    for reset in (model.reset, CholeskyBank(1, 3, device=backend.device).reset):
        with pytest.raises(ValueError, match="index="):
            reset(backend.array(mask) if isinstance(mask, list) else mask)
    assert model.count.tolist() == [1, 1, 1]
    model.reset([0, 2, 0])
    covariance(backend, 1, 1).reset(2)
    assert model.count.tolist() == [1, 0, 1]
