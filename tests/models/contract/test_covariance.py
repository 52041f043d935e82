"""`StreamingCovariance` against NumPy and SciPy."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from support import builders
from support.checks import assert_matrix, assert_same_bits, assert_scalars, assert_status, assert_vectors
from support.models import covariance

from cholup import FactorError, Status


def gaussian(rng, batch, count, dim, dtype=np.float64):
    noise = rng.standard_normal((*builders.batch_shape(batch), count, dim))
    return (noise @ builders.factors(rng, batch, dim).mT + 1).astype(dtype)


@pytest.mark.parametrize("forgetting", [1.0, 0.9])
def test_matches_numpy_with_both_kinds_of_weight(backend, dtype, rng, forgetting):
    X, weight, fade = gaussian(rng, (), 30, 4, dtype), rng.integers(0, 4, 30), forgetting ** np.arange(30.0)[::-1]
    model = covariance(backend, 4, forgetting=forgetting, ridge=0.5, dtype=dtype)
    for x, w in zip(X, weight.tolist(), strict=True):
        model.update(x, weight=w)
    assert_scalars(model.count, weight @ fade, steps=30)
    assert_vectors(model.mean, np.average(X, axis=0, weights=weight * fade), steps=30)
    for ddof in [0, 1, 2]:
        expected = np.cov(X.T, ddof=ddof, fweights=weight, aweights=fade) + 0.5 * np.eye(4)
        assert_matrix(model.covariance(ddof), expected, dtype, steps=30)
    assert_same_bits(model.covariance(), model.covariance(ddof=1))
    assert_same_bits(model.covariance(), model.covariance().T)


@pytest.mark.parametrize("settings", [{}, {"ridge": 0.5}, {"window": 25}, {"forgetting": 0.95, "ridge": 0.1}], ids=str)
def test_distances_match_scipy(backend, dtype, rng, settings):
    X, x = gaussian(rng, 3, 40, 4, dtype), rng.standard_normal((5, 1, 4)).astype(dtype)
    model = covariance(backend, 4, 3, dtype=dtype, **settings)
    model.update_many(X)
    distance, density = model.mahalanobis(x), model.logpdf(x)
    assert distance.shape == density.shape == (5, 3) and distance.dtype == density.dtype == dtype
    for item, kept in enumerate(X[:, -settings.get("window", 40) :]):
        fade = settings.get("forgetting", 1.0) ** np.arange(len(kept))[::-1]
        mean = np.average(kept, axis=0, weights=fade)
        normal = multivariate_normal(mean, np.cov(kept.T, aweights=fade) + settings.get("ridge", 0) * np.eye(4))
        assert_scalars(density[:, item], normal.logpdf(x[:, 0]), steps=40)
        assert_scalars(distance[:, item], 2 * (normal.logpdf(mean) - normal.logpdf(x[:, 0])), steps=40)
    assert_scalars(model.mahalanobis(x[0, 0]), distance[0])


def test_too_few_samples(backend):
    model = covariance(backend, 1, 5, ridge=1.0)
    model.update(np.full((5, 1), 3.0), weight=[1, 0, 0.5, 1, 2], mask=[0, 1, 1, 1, 1])
    np.testing.assert_array_equal(model.count, [0, 0, 0.5, 1, 2])
    np.testing.assert_array_equal(model.mean[:, 0], [np.nan, np.nan, 3, 3, 3])
    np.testing.assert_array_equal(model.covariance(0)[:, 0, 0], [np.nan, np.nan, 1, 1, 1])
    np.testing.assert_array_equal(model.covariance()[:, 0, 0], [np.nan] * 4 + [1])
    np.testing.assert_array_equal(np.isnan(model.sample(rng=0)[:, 0]), [True] * 4 + [False])
    assert_status(model.logpdf([0.0], return_status=True)[1], [Status.SINGULAR] * 4 + [Status.OK])


@pytest.mark.parametrize("query", ["mahalanobis", "logpdf"])
@pytest.mark.parametrize("by_row", [False, True])
def test_singular_items_fail_alone(backend, dtype, rng, query, by_row):
    X, mask = gaussian(rng, 7, 20, 3, dtype), np.ones((7, 20), bool)
    X[1, :, 2] = X[1, :, 0] / 3 - X[1, :, 1]
    X[2, :, 1] = 0.1
    mask[3], mask[4, 3:] = False, False
    X[5] *= [1e-12, 1, 1e12]
    model, x = covariance(backend, 3, 7, dtype=dtype), X[:, 0].copy()
    if by_row:
        for step in range(20):
            model.update(X[:, step], mask=mask[:, step])
    else:
        model.update_many(X, mask=mask)
    x[6, 0] = np.nan
    expected = [Status.OK] + [Status.SINGULAR] * 4 + [Status.OK, Status.NOT_FINITE]
    result, status = getattr(model, query)(x, return_status=True)
    assert_status(status, expected)
    np.testing.assert_array_equal(np.isnan(result), status != 0)
    with pytest.raises(FactorError) as caught:
        getattr(model, query)(x)
    assert_status(backend.host(caught.value.status), expected)
    assert_same_bits(backend.host(caught.value.result), result)


def test_an_offset_neither_hides_nor_fakes_collinearity(backend, dtype, rng):
    X = rng.integers(-9, 10, (3, 30, 3)).astype(float)
    X[:2, :, 2] = X[:2, :, 0] - X[:2, :, 1]
    X += np.array([[2000, 0, 300], [1e7, 1e6, 0], [1e7, 1e6, 0]])[:, None]
    model = covariance(backend, 3, 3, dtype=dtype)
    for step in range(30):
        model.update(X[:, step])
    assert_status(model.logpdf(X[:, 0], return_status=True)[1], [Status.SINGULAR, Status.SINGULAR, Status.OK])


@pytest.mark.parametrize("window", [None, 20])
def test_a_constant_has_exactly_no_variance(backend, rng, window):
    model, values = covariance(backend, 1, 30, window=window), rng.standard_normal((30, 1))
    model.update_many(np.repeat(values[:, None], 23, axis=1), weight=rng.uniform(1, 2, (30, 23)))
    assert_same_bits(model.mean, values)
    assert not model.covariance().any()


def test_a_ridge_makes_constant_data_usable(backend, dtype):
    model = covariance(backend, 2, ridge=4.0, forgetting=0.5, dtype=dtype)
    model.update_many(np.tile([0.1, 7.0], (3000, 1)))
    assert_matrix(model.covariance(), 4 * np.eye(2), dtype)
    assert_scalars(model.mahalanobis([0.1, 13.0]), 9)


@pytest.mark.parametrize("window", [None, 3, 4])
def test_four_huge_values(backend, window):
    by_row, by_block = (covariance(backend, 1, window=window) for _ in range(2))
    for _ in range(4):
        by_row.update([1e308])
    by_block.update_many([[1e308]] * 4)
    if window is None:
        by_block.merge(by_row)
    for model in (by_row, by_block):
        assert (model.mean.item(), model.covariance().item()) == (1e308, 0)


def test_an_offset_stays_out_of_a_float32_covariance(backend, rng):
    X = rng.integers(-8, 8, (60, 2)) + 2.0**22
    model, later = (covariance(backend, 2, dtype=np.float32) for _ in range(2))
    for x in X[:20]:
        model.update(x)
    model.update_many(X[20:40])
    later.update_many(X[40:])
    model.merge(later)
    assert_matrix(model.covariance(), np.cov(X.T), np.float32, steps=60)


def test_comes_through_a_gap_that_fades_everything(backend, dtype, rng):
    model, X = covariance(backend, 2, forgetting=0.5, dtype=dtype), gaussian(rng, (), 9, 2, dtype)
    model.update_many(X[:4])
    model.update_many(np.zeros((5000, 2)), weight=0.0)
    model.update_many(X[4:])
    assert_matrix(model.covariance(), np.cov(X[4:].T, aweights=0.5 ** np.arange(5)[::-1]), dtype, steps=9)


def test_samples_follow_the_gaussian(backend, dtype, rng):
    model, draws = covariance(backend, 3, 2, ridge=0.5, dtype=dtype), 4000
    model.update_many(gaussian(rng, 2, 6, 3) @ (1 + np.eye(3)))
    assert [model.sample(size).shape for size in (None, 0, 4, (4, 5))] == [(2, 3), (0, 2, 3), (4, 2, 3), (4, 5, 2, 3)]
    samples = model.sample(draws, rng=1)
    assert samples.dtype == dtype
    assert_same_bits(model.sample(draws, rng=1), samples)
    white = np.linalg.solve(np.linalg.cholesky(model.covariance()), (samples - model.mean)[..., None]).reshape(draws, 6)
    # Six standard errors; the blocks off the diagonal show that items are independent.
    assert np.abs(white.mean(axis=0)).max() < 6 / np.sqrt(draws)
    assert np.abs(white.T @ white / draws - np.eye(6)).max() < 6 * np.sqrt(2 / draws)
