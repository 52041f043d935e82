"""The rank rule: small known cases, and hard designs against mpmath, in any order of the columns."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import streams
from support.checks import assert_same_bits
from support.models import covariance, regression

BATCHES = pytest.mark.parametrize("batch", [(), (9,)], ids=["alone", "in-a-batch"])
EPS = np.finfo(float).eps


def fit(backend, batch, X, y, weight=None, **settings):
    """Every item learns the same rows."""
    model, lead = regression(backend, X.shape[1], batch, **settings), (None,) * len(batch)
    model.update_many(X[lead], y[lead], weight=1.0 if weight is None else weight[lead])
    return model


def last(values, batch):
    return values[-1] if batch else values


@BATCHES
def test_a_redundant_dummy_beside_unix_time(backend, batch):
    u = np.arange(20)
    X, y = np.column_stack([np.ones(20), np.eye(3)[u % 3], 1.7e9 + u]), u + u % 3.0
    for order in map(list, itertools.islice(itertools.permutations(range(5)), 0, None, 7)):
        model = fit(backend, batch, X[:, order], y)
        assert (model.rank == 4).all()
        assert_allclose(X[:, order] @ last(model.coef, batch), y, atol=1e-5)
        assert np.isfinite(last(model.stderr, batch)).tolist() == [column == 4 for column in order]


@BATCHES
def test_one_target_does_not_erase_the_trend_of_another(backend, batch):
    u = np.arange(60.0)
    X, Y = np.column_stack([np.ones(60), 1.7e9 + u]), np.column_stack([3 * u, (u - 29.5) ** 2])
    model = fit(backend, batch, X, Y, targets=2)
    assert (model.rank == 2).all() and np.isfinite(model.stderr).all()
    assert_allclose(model.coef[..., 1], np.broadcast_to([3, 0], (*batch, 2)), atol=1e-5)


@BATCHES
def test_under_forgetting_each_target_gets_what_it_would_alone(backend, batch):
    """The input has gone steady. Only the noisy target's slope is disturbed, and a twin column adds an exact tie."""
    u = np.r_[0:4, np.full(330, 0.7)]
    X, exact = np.column_stack([np.ones(len(u)), u, 2 * u]), 1 + 5 * u
    Y = np.column_stack([exact, exact + np.r_[np.zeros(4), np.tile([-0.1, 0.1], 165)]])
    both, alone = (
        fit(backend, batch, X, Y, targets=2, forgetting=0.9),
        [fit(backend, batch, X, y, forgetting=0.9) for y in Y.T],
    )
    assert [last(model.rank, batch) for model in (*alone, both)] == [2, 1, 1]
    assert_allclose(last(both.coef, batch)[0], [1, 1, 2], rtol=1e-6)
    assert_allclose(both.coef, np.stack([model.coef for model in alone], axis=-2), rtol=1e-9)
    assert_allclose(both.rss[..., 1], alone[1].rss, rtol=1e-9)


@BATCHES
@pytest.mark.parametrize("light", [1e-25, 1e-100])
def test_a_light_row_counts_in_any_column(backend, batch, light):
    for order in map(list, itertools.permutations(range(3))):
        model = fit(backend, batch, np.eye(3)[:, order], np.array([1.0, 2, 3]), np.array([1, 1, light]))
        assert_allclose(last(model.coef, batch), np.array([1, 2, 3])[order], rtol=1e-14)


@BATCHES
@pytest.mark.parametrize(("silence", "third"), [(400, 3), (700, 0)])
def test_a_silent_variable_counts_alike_in_any_column(backend, rng, batch, silence, third):
    X = rng.standard_normal((50 + silence, 3))
    X[50:, 2] = 0
    for order in map(list, itertools.permutations(range(3))):
        model = fit(backend, batch, X[:, order], X @ [1, 2, 3], forgetting=0.9)
        assert_allclose(last(model.coef, batch), np.array([1, 2, third])[order], rtol=1e-9)


def test_unrelated_float32_columns_do_not_hide_a_year(backend, rng):
    X = rng.random((3000, 200))
    X[:, 0], X[:, 1] = 1, rng.integers(2022, 2025, 3000)
    model = fit(backend, (), X, 2.5 * (X[:, 1] - 2023) + X[:, 2], dtype=np.float32)
    assert model.rank == 200 and model.coef[1] == pytest.approx(2.5, rel=1e-6)


@BATCHES
@pytest.mark.parametrize("way", ["update_many", "scan", "merge"])
def test_weightless_rows_fade_all_alike(backend, batch, way):
    x, lead, rows = np.array([1.0, 2, 4, 7]), (None,) * len(batch), 5000 if backend.device == "cpu" else 60
    forgetting = 0.5 ** (5000 // rows)
    X, weight = np.column_stack([np.ones(4), x]), 0.5 ** np.arange(4.0)[::-1]
    line, gaussian = regression(backend, 2, batch, forgetting=0.5), covariance(backend, 1, batch, forgetting=0.5)
    for model, data in [(line, (X, x * x)), (gaussian, (x[:, None],))]:
        idle = model.copy() if way == "merge" else model
        model.update_many(*(part[lead] for part in data))
        blanks = [np.zeros((rows, *part.shape[1:]))[lead] for part in data]
        more = {"weight": 0.0, "forgetting": forgetting} | ({"record": ()} if way == "scan" else {})
        (idle.scan if way == "scan" else idle.update_many)(*blanks, **more)
        if way == "merge":
            model.merge(idle)
        assert not model.count.any()
    assert_allclose(last(gaussian.mean, batch), np.average(x, weights=weight))
    assert_allclose(last(gaussian.covariance(), batch), np.cov(x, aweights=weight))
    assert_allclose(last(line.coef, batch), np.polyfit(x, x * x, 1, w=weight**0.5)[::-1])
    gaussian.update(np.array([3.0])[lead])
    assert (gaussian.mean == 3).all() and (gaussian.count == 1).all()


@pytest.mark.parametrize("ridge", [{}, {"ridge": 0.5}, {"ridge": 0.5, "ridge_fades": True}], ids=str)
def test_readings_include_the_fading_of_weightless_rows(backend, rng, ridge):
    X, y, weight = rng.standard_normal((12, 3)), rng.standard_normal(12), np.r_[np.ones(8), np.zeros(4)]
    model, faded = fit(backend, (), X, y, weight, forgetting=0.5, **ridge), weight * 0.5 ** np.arange(12)[::-1]
    G = X.T * faded @ X + ridge.get("ridge", 0) * (0.5**12 if "ridge_fades" in ridge else 1) * np.eye(3)
    coef, factor = np.linalg.solve(G, X.T * faded @ y), np.linalg.cholesky(G)
    assert_allclose(model.coef, coef)
    assert_allclose([model.count, model.rss], [faded.sum(), faded @ (X @ coef - y) ** 2])
    assert_allclose(model.factors(), factor)
    assert_allclose(model.predict(X[0], True)[1], np.sqrt(X[0] @ np.linalg.solve(G, X[0])))
    assert_allclose(((model.sample(4000, 0) - coef) @ factor).std(axis=0), 1, rtol=0.06)
    model.update(X[0], y[0], weight=0.0, forgetting=0.0)
    assert model.count == 0 and not model.coef.any()


def offsets(rng, n):
    start, length = 1.7e9 + np.sort(rng.integers(0, 10**4, n)), rng.integers(1, 60, n)
    return np.column_stack([np.ones(n), start, start + length, length])


def dummies(rng, n):
    first, second = np.eye(3)[np.arange(n) % 3], np.eye(2)[np.arange(n) // 3 % 2]
    return np.column_stack([np.ones(n), first, second, 2000 + rng.integers(0, 25, n)])


def polynomial(rng, n):
    powers = np.vander(rng.integers(20, 60, n), 6).astype(float)
    return np.column_stack([powers, powers[:, 1] - 40 * powers[:, 2]])


def mixed_units(rng, n):
    Z = rng.integers(-9, 10, (n, 3))
    return Z[:, [0, 0, 1, 1, 2, 0]] * 2.0 ** rng.integers(-30, 30, 6)


def few_rows(rng, n):
    return (rng.integers(-9, 10, (3, 9)) * 2.0 ** rng.integers(-10, 10, 9))[: n // 10]


@BATCHES
@pytest.mark.parametrize("design", [offsets, dummies, polynomial, mixed_units, few_rows])
@pytest.mark.parametrize("seed", range(3))
def test_hard_designs_against_high_precision(backend, batch, design, seed):
    """Every dependency is exact, so the rank is known, and so is the one shortest fit."""
    rng = np.random.default_rng(seed)
    X = design(rng, 30)
    X, y = X[:, rng.permutation(X.shape[1])], rng.integers(-99, 100, len(X)).astype(float)
    rows, model = streams.exact(X), fit(backend, batch, X, y)
    spectrum = streams.Spectrum(rows.T @ rows)
    best = spectrum.shortest(spectrum.inverse(spectrum.rank) @ (rows.T @ streams.exact(y)))
    coef, sizes, least = last(model.coef, batch), spectrum.sizes.astype(float), spectrum.values[spectrum.rank - 1]
    assert (model.rank == spectrum.rank).all()
    # The perturbation bounds of least squares, for the scaled columns.
    length, noise = np.linalg.norm(best.astype(float) * sizes), np.linalg.norm(y) / float(least)
    assert np.linalg.norm((rows @ (streams.exact(coef) - best)).astype(float)) < 50 * EPS * (length + noise)
    assert np.linalg.norm((coef - best.astype(float)) * sizes) < 50 * EPS * (length + noise) / float(least)


@pytest.mark.parametrize("rcond", [0.3, 0.02, 1e-4])
def test_rcond_truncates_the_scaled_spectrum(backend, rng, rcond):
    axes = np.linalg.qr(rng.standard_normal((8, 8)))[0]
    X, y = np.linalg.qr(rng.standard_normal((40, 8)))[0] * 4.0 ** -np.arange(8) @ axes, rng.standard_normal(40)
    X /= np.linalg.norm(X, axis=0)
    model, (coef, _, rank, _) = fit(backend, (), X, y, rcond=rcond), np.linalg.lstsq(X, y, rcond)
    assert model.rank == rank
    assert_allclose(X @ model.coef, X @ coef, atol=1e-3)


@pytest.mark.parametrize(("rows", "dim"), [(5, 70), (50, 70), (90, 70)])
@pytest.mark.parametrize("repeated", [False, True])
def test_a_wide_model_gets_the_shortest_fit(backend, rng, rows, dim, repeated):
    X, y = rng.integers(-9, 10, (rows, dim)).astype(float), rng.standard_normal(rows)
    X[:, 3], X[:, 7] = X[:, 0], 0
    X = X[np.arange(rows) % 3] if repeated else X
    model, inverse = fit(backend, (), X, y), np.linalg.pinv(X, 1e-10)
    assert model.rank == np.linalg.matrix_rank(X)
    assert_allclose(model.coef, inverse @ y, atol=1e-12)
    inside, outside = model.predict(np.stack([X[1], X[1] + 1e-6]), True)[1]
    assert inside == pytest.approx(np.linalg.norm(X[1] @ inverse)) and np.isnan(outside)


def test_a_factor_too_ill_conditioned_to_invert(backend):
    """Its inverse overflows, yet only one direction is lost."""
    X = np.eye(40, k=1) + 1e-12 * np.eye(40)
    X[:, 0] *= 1e12
    model = regression(backend, 40)
    for row in X:
        model.update(row, 1.0)
    assert model.rank == 39
    assert_allclose((X @ model.coef)[:-1], 1, rtol=1e-9)


def test_a_deficient_item_does_not_depend_on_its_neighbours(backend, rng):
    X, y = rng.integers(-9, 10, (2, 9, 12, 5)).astype(float), rng.standard_normal((1, 12))
    X[..., 1] = X[..., 3]
    X[1, 0], X[1, 1, 2:], X[1, 2, :, :3], X[1, 3, :, 1] = X[0, 0], 0, X[1, 2, :, :1], 1
    models = [regression(backend, 5, 9) for _ in X]
    for model, rows in zip(models, X, strict=True):
        model.update_many(rows, y)
    assert_same_bits(*(model.coef[0] for model in models))
