"""Queries with many vectors for an item, in every arrangement of the axes, against dense NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.models import covariance, regression

SHAPES = [((), (1100,)), ((), (2, 3)), ((11,), (19, 1)), ((11,), (3, 11)), ((11,), (0, 1)), ((2, 1, 5), (3, 1, 7, 5))]


@pytest.mark.parametrize(("batch", "vectors"), SHAPES, ids=str)
@pytest.mark.parametrize("settings", [{}, {"window": 12, "ridge": 0.5}], ids=str)
def test_many_vectors(backend, rng, batch, vectors, settings):
    X, y, x = (rng.standard_normal(shape) for shape in [(*batch, 12, 4), (*batch, 12), (*vectors, 4)])
    gaussian, line = covariance(backend, 4, batch, **settings), regression(backend, 4, batch, **settings)
    gaussian.update_many(X)
    line.update_many(X, y)
    ridge, centred = settings.get("ridge", 0) * np.eye(4), X - X.mean(axis=-2, keepdims=True)
    gaps, spread, inverse = x - X.mean(axis=-2), centred.mT @ centred / 11 + ridge, np.linalg.inv(X.mT @ X + ridge)
    distance = np.einsum("...i,...ij,...j->...", gaps, np.linalg.inv(spread), gaps)
    assert_allclose(gaussian.mahalanobis(x), distance, strict=True)
    assert_allclose(gaussian.logpdf(x), -(distance + np.linalg.slogdet(2 * np.pi * spread)[1]) / 2, strict=True)
    forecast, std = line.predict(x, True)
    assert_allclose(forecast, np.einsum("...i,...ij,...kj,...k->...", x, inverse, X, y), strict=True)
    assert_allclose(std, np.einsum("...i,...ij,...j->...", x, inverse, x) ** 0.5, strict=True)


@pytest.mark.parametrize("dim", [33, 60])
@pytest.mark.parametrize("settings", [{}, {"forgetting": 0.99, "ridge": 0.5}], ids=str)
def test_a_block_on_one_wide_item(backend, rng, dim, settings):
    X, weight = rng.standard_normal((300, dim)) + 1e3, rng.integers(0, 3, 300)
    faded = settings.get("forgetting", 1.0) ** np.arange(300.0)[::-1]
    gaussian, ridge = covariance(backend, dim, **settings), settings.get("ridge", 0) * np.eye(dim)
    gaussian.update_many(X, weight=weight)
    expected = np.cov(X.T, fweights=weight, aweights=faded) + ridge
    assert_allclose(gaussian.covariance(), expected, atol=1e-11)
    line, X = regression(backend, dim, ridge_fades=True, **settings), X - 1e3
    line.update_many(X, X[:, 0] ** 2, weight=weight)
    weighted = X.T * (weight * faded)
    expected = np.linalg.solve(weighted @ X + ridge * faded[0] * line.forgetting, weighted @ X[:, 0] ** 2)
    assert_allclose(line.coef, expected, atol=1e-12)
    X[250, 3] = np.nan
    assert line.update_many(X, X[:, 0], return_status=True) == 2
    assert_allclose(line.coef, expected, atol=1e-12)
