"""`RecursiveLeastSquares` on known cases, on deficient data, and for its uncertainty."""

import numpy as np
import pytest
from support.checks import assert_same_bits, assert_scalars, assert_vectors
from support.models import assert_coef, assert_same_readings, readings, regression


def test_known_collinear_start(backend, dtype):
    model = regression(backend, 2, dtype=dtype)
    model.update([1, 1], 1)
    model.update([1, 1], 3)
    assert model.rank == 1
    assert_vectors(model.coef, [1, 1])
    assert_scalars(model.rss, 2)
    model.update([1, 2], 5)
    assert model.rank == 2
    assert_vectors(model.coef, [-1, 3])


def test_known_gap_under_forgetting(backend, dtype):
    """Item i has seen i more rows of zeros than item 0, so together they pass through every length of gap."""
    model = regression(backend, 1, 100, forgetting=0.5, dtype=dtype)
    model.update([[1.0]], [7.0])
    model.update_many(np.zeros((1, 100, 1)), np.zeros((1, 100)), mask=np.tri(100, k=-1))
    for _ in range(50):
        coef = model.coef
        assert np.isfinite(coef).all()
        assert_scalars(coef, 7.0 * model.rank[:, None], steps=100)
        model.update_many(np.zeros((1, 100, 1)), np.zeros((1, 100)))
    model.update([[1.0]], [2.0])
    assert_scalars(model.coef, np.full((100, 1), 2))


def test_known_held_ridge(backend, dtype):
    model = regression(backend, 2, forgetting=0.5, ridge=1.0, dtype=dtype)
    model.update_many(np.tile([1.0, 0.0], (2990, 1)), np.full(2990, 2.0))
    for _ in range(10):
        model.update([1.0, 0.0], 2.0)
    assert_vectors(model.coef, [4 / 3, 0])
    assert_scalars(model.predict([0.0, 1.0], return_std=True)[1], 1)


def test_known_masked_row_beside_an_empty_item(backend, dtype):
    X, y = np.array([[[1.0, t] for t in range(1, 5)]]), np.array([[3, 5, np.nan, 9]])
    model = regression(backend, 2, 2, dtype=dtype)
    model.update_many(X, y, mask=[[1, 1, 0, 1], [0, 0, 0, 0]])
    assert_vectors(model.coef, [[1, 2], [0, 0]], steps=3)
    assert (model.count.tolist(), model.rank.tolist(), model.rss[1]) == ([3, 0], [2, 0], 0)


def test_a_fading_ridge_is_classical_rls(backend, rng):
    model, P, coef = regression(backend, 3, forgetting=0.9, ridge=2.0, ridge_fades=True), np.eye(3) / 2, np.zeros(3)
    for x, y in zip(rng.standard_normal((20, 3)), rng.standard_normal(20).tolist(), strict=True):
        gain = P @ x / (0.9 + x @ P @ x)
        coef, P = coef + gain * (y - x @ coef), (P - np.outer(gain, x @ P)) / 0.9
        model.update(x, y)
        assert_vectors(model.coef, coef, steps=20)
        assert_scalars(model.predict(x, return_std=True)[1], np.sqrt(x @ P @ x), steps=20)


def deficient(rng, dtype):
    """Designs of 4 columns and their ranks. Small integers keep the dependencies exact."""
    X = rng.integers(-9, 10, (8, 12, 4)).astype(dtype)
    X[1, :, 1] = X[1, :, 0]
    X[2, :, 0] = 0
    X[3, :, 3] = X[3, :, 0] - 3 * X[3, :, 2]
    X[4] = X[4, :, :1] * [1, -2, 3, 5]
    X[5, 2:] = 0
    X[6] = 0
    X[7, :, :3], X[7, :, 3] = np.eye(3)[np.arange(12) % 3], 1
    return X, [4, 3, 3, 3, 1, 2, 0, 3]


@pytest.mark.parametrize("window", [None, 12])
def test_deficient_items_get_the_shortest_solution(backend, dtype, rng, window):
    (X, ranks), y = deficient(rng, dtype), rng.standard_normal((8, 12, 2)).astype(dtype)
    model = regression(backend, 4, 8, targets=2, window=window, dtype=dtype)
    for step in range(12):
        model.update(X[:, step], y[:, step])
    X, y = X.astype(np.float64), y.astype(np.float64)
    assert model.rank.tolist() == ranks
    for item, coef in enumerate(model.coef):
        assert_coef(coef, X[item], y[item], steps=12)
    assert_scalars(model.rss, np.square(X @ np.linalg.pinv(X, 1e-11) @ y - y).sum(axis=1), steps=12)
    assert np.isfinite(model.sample(rng=0)[0]).all() and np.isnan(model.sample(rng=0)[1:]).all()

    # What lies in the data's row space has the pseudo-inverse's uncertainty, and all else has none.
    inverse = np.linalg.pinv(X, 1e-11)
    for vectors in (np.eye(4)[:, None], np.ones((1, 1, 4)), X.swapaxes(0, 1), X[None, :, 0]):
        parts = np.einsum("mnd,ndk->mnk", np.broadcast_to(vectors, (len(vectors), 8, 4)), inverse)
        inside = np.abs(np.einsum("mnk,nkd->mnd", parts, X) - vectors).max(axis=-1) < 1e-9
        for given in (vectors, vectors[0]):
            prediction, std = model.predict(given, return_std=True)
            part = ... if given is vectors else 0
            assert np.isfinite(prediction).all()
            np.testing.assert_array_equal(np.isfinite(std), inside[part])
            assert_scalars(std[inside[part]], np.linalg.norm(parts, axis=-1)[part][inside[part]], steps=12 * 16)
    spreads = model.predict(np.eye(4)[:, None], return_std=True)[1].T
    expected = np.sqrt(model.rss / (12 - model.rank[:, None]))[..., None] * spreads[:, None]
    np.testing.assert_array_equal(np.isnan(model.stderr), np.isnan(expected))
    assert_scalars(np.nan_to_num(model.stderr), np.nan_to_num(expected), steps=4)


@pytest.mark.parametrize("ridge", [0.0, 1e-7])
def test_a_healthy_item_does_not_depend_on_its_neighbours(backend, rng, ridge):
    (X, _), y = deficient(rng, np.float64), rng.standard_normal((8, 12))
    mixed, healthy = (regression(backend, 4, 8, ridge=ridge) for _ in range(2))
    mixed.update_many(X, y)
    healthy.update_many(X[:1], y[:1])
    assert_same_readings(readings(mixed), readings(healthy), 0)


def test_units_change_neither_rank_nor_fit(backend, dtype, rng):
    (X, ranks), y = deficient(rng, dtype), rng.standard_normal((8, 12)).astype(dtype)
    units = 2.0 ** np.array([-30, 30, 0, 12])
    model = regression(backend, 4, 8, dtype=dtype)
    model.update_many(X * units, y)
    assert model.rank.tolist() == ranks
    assert_coef((model.coef[0] * units).astype(dtype), X[0].astype(np.float64), y[0], steps=12)
    X = X.astype(np.float64)
    best = (X @ np.linalg.pinv(X, 1e-11) @ y[..., None])[..., 0]
    fitted = model.predict((X * units).swapaxes(0, 1)).T
    assert_vectors(fitted, best, steps=12 * 16)


@pytest.mark.parametrize("units", [(1, 2**20, 1), (2**-20, 1, 2**20), (2**20, 2**20, 2**-20), (2**-20, 2**-20, 2**20)])
def test_the_shortest_solution_is_in_the_callers_units(backend, dtype, rng, units):
    """Two columns are one variable in two units, so they share its coefficient in proportion to their sizes."""
    Z, y, units = rng.integers(-9, 10, (12, 2)).astype(float), rng.integers(-9, 10, 12), np.array(units, float)
    y = y + Z @ [2, 3]
    model = regression(backend, 3, dtype=dtype)
    model.update_many(Z[:, [0, 0, 1]] * units, y)
    shared, own = np.linalg.lstsq(Z, y)[0]
    assert model.rank == 2
    assert_vectors(model.coef[:2], shared * units[:2] / (units[:2] @ units[:2]), steps=12)
    assert_scalars(model.coef[2], own / units[2], steps=12)


def test_collinearity_is_still_seen_after_many_rows(backend, dtype, rng):
    X = rng.standard_normal((20, 200, 3))
    X[..., 2] = 0.3 * X[..., 0] - X[..., 1] / 7
    model = regression(backend, 3, 20, dtype=dtype)
    for step in range(200):
        model.update(X[:, step], X[:, step, 0])
    assert (model.rank == 2).all()


def test_entries_whose_squares_leave_the_range(backend, dtype, rng):
    X, y = rng.integers(-9, 10, (12, 3)).astype(float), rng.integers(-9, 10, 12).astype(float)
    scale = 2.0 ** (np.array([-1, 1]) * (83 if dtype == np.float32 else 664))
    model = regression(backend, 3, 2, dtype=dtype)
    model.update_many(scale[:, None, None] * X, scale[:, None] * y)
    assert model.rank.tolist() == [3, 3]
    for coef in model.coef:
        assert_coef(coef, X, y, steps=12)
    expected = np.sqrt(np.diag(np.linalg.inv(X.T @ X)) * np.linalg.lstsq(X, y)[1] / 9)
    assert_vectors(model.stderr, [expected] * 2, steps=12)


@pytest.mark.parametrize(("rcond", "rank"), [(None, 2), (0.0, 2), (1e-7, 2), (1e-5, 1)])
@pytest.mark.parametrize("ridge", [0.0, 1e-20])
def test_rcond_applies_to_equilibrated_columns(backend, rcond, rank, ridge):
    model = regression(backend, 2, rcond=rcond, ridge=ridge)
    model.update_many(np.array([[1, 1 + 1e-6], [1, 1 - 1e-6]]) * [1, 1e9], [1.0, 1.0])
    assert model.rank == rank


@pytest.mark.parametrize("settings", [{}, {"ridge": 2.0}, {"ridge": 2.0, "window": 30}], ids=str)
@pytest.mark.parametrize("own", [(), (1,), (2,)])
def test_predictions_and_their_uncertainty(backend, dtype, rng, settings, own):
    X, y, x = (rng.standard_normal(shape).astype(dtype) for shape in [(4, 30, 3), (4, 30, *own), (5, 1, 3)])
    model = regression(backend, 3, 4, targets=own[0] if own else None, dtype=dtype, **settings)
    model.update_many(X, y, weight=2.0)
    X, y = X.astype(np.float64), y.reshape(4, 30, -1)
    inverse = np.linalg.inv(2 * X.mT @ X + settings.get("ridge", 0) * np.eye(3))
    coef = inverse @ (2 * X.mT @ y)
    rss = 2 * np.square(X @ coef - y).sum(axis=1)
    stderr = np.sqrt(np.diagonal(inverse, axis1=1, axis2=2)[:, None] * rss[..., None] / (60 - 3))
    assert_scalars(model.rss, rss.reshape(4, *own), steps=30)
    assert_scalars(model.stderr, stderr.reshape(4, *own, 3), steps=30)
    prediction, std = model.predict(x, return_std=True)
    assert prediction.dtype == std.dtype == model.stderr.dtype == dtype
    assert_vectors(prediction.T, np.einsum("md,ndt->mnt", x[:, 0], coef).reshape(5, 4, *own).T, steps=30)
    assert_scalars(std, np.sqrt(np.einsum("mi,nij,mj->mn", x[:, 0], inverse, x[:, 0])), steps=30)
    assert_same_bits(model.predict(x), prediction)


def test_stderr_needs_more_samples_than_coefficients(backend):
    model = regression(backend, 2)
    model.update_many(np.eye(2), [1.0, 2.0])
    assert model.rank == 2 and np.isnan(model.stderr).all()


def test_samples_follow_the_posterior(backend, dtype, rng):
    X, draws = rng.standard_normal((2, 6, 3)) @ (1 + np.eye(3)), 4000
    model = regression(backend, 3, 2, targets=2, ridge=0.5, dtype=dtype)
    model.update_many(X, 10 * rng.standard_normal((2, 6, 2)))
    assert [model.sample(size).shape for size in (None, 0, (4, 5))] == [(2, 2, 3), (0, 2, 2, 3), (4, 5, 2, 2, 3)]
    samples = model.sample(draws, rng=1)
    assert samples.dtype == dtype
    assert_same_bits(model.sample(draws, rng=1), samples)
    white = ((samples - model.coef) @ np.linalg.cholesky(X.mT @ X + 0.5 * np.eye(3))).reshape(draws, 12)
    # Six standard errors; the blocks off the diagonal show that items and targets are independent.
    assert np.abs(white.mean(axis=0)).max() < 6 / np.sqrt(draws)
    assert np.abs(white.T @ white / draws - np.eye(12)).max() < 6 * np.sqrt(2 / draws)
