"""What only complex models have: conjugates and two parts. The other files cover them like real ones.

A *row* is ``x``, or ``[x y]`` for a regression.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from support import builders, reference
from support.checks import assert_same_bits
from support.models import VARIANTS, assert_same_readings
from support.scans import split

from cholup import RecursiveLeastSquares, Status

DIM = 3
# The state is in double precision, so a complex64 result is one rounding from the truth.
TOLERANCE = {"f": 2e-7, "d": 1e-11}
both_kinds = pytest.mark.parametrize("name", ["covariance", "regression"])
pytestmark = pytest.mark.usefixtures("cpu_backend")


@pytest.fixture(params=["complex64", "complex128"])
def dtype(request):
    return np.dtype(request.param)


def complex_normal(rng, *shape):
    return np.sqrt(2) * builders.normal(rng, shape, complex)


def make(name, batch=(), dtype=complex, dim=DIM):
    kind, settings = VARIANTS[name]
    return kind(dim, batch, dtype=dtype, **settings)


def fits(model):
    return isinstance(model, RecursiveLeastSquares)


def draw(rng, model, *shape):
    """Rows with a complex mean and complex correlations."""
    rows = complex_normal(rng, *shape, model.dim + ((model.targets or 1) if fits(model) else 0))
    return (rows + 0.5j * np.roll(rows, 1, axis=-1) + (0.3 - 0.4j)).astype(model.dtype)


def assert_close(actual, expected, dtype, name=""):
    """Relative to the largest entry. Real quantities come as real arrays."""
    assert np.iscomplexobj(actual) == np.iscomplexobj(expected), name
    bound = TOLERANCE[np.dtype(dtype).char.lower()] * np.abs(expected).max()
    assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False, err_msg=name)


def expected(model, rows, x):
    """All that one item with the default settings should say after these rows, and about the vector ``x``."""
    rows, x = rows.astype(complex), x.astype(complex)
    if not fits(model):
        mean, C = rows.mean(axis=0), np.cov(rows.T)
        distance = np.vdot(x - mean, np.linalg.solve(C, x - mean)).real
        found = {"mean": mean, "covariance": C, "factors": np.linalg.cholesky(C), "mahalanobis": distance}
        return found | {"logpdf": reference.logpdf(x, mean, C)}
    X, y = split(model, rows)
    (coef, (rss,), *_), G = np.linalg.lstsq(X, y), X.conj().T @ X
    found, inverse = {"coef": coef, "rss": rss, "factors": np.linalg.cholesky(G)}, np.linalg.inv(G)
    found["stderr"] = np.sqrt(rss / (len(rows) - model.dim) * inverse.diagonal().real)
    return found | {"forecast": x @ coef, "forecast_std": np.sqrt((x @ inverse @ x.conj()).real)}


def said(model, x):
    found = {"factors": model.factors()}
    if not fits(model):
        found |= {"mean": model.mean, "covariance": model.covariance()}
        return found | {"mahalanobis": model.mahalanobis(x), "logpdf": model.logpdf(x)}
    found |= {"coef": model.coef, "rss": model.rss, "stderr": model.stderr}
    return found | dict(zip(["forecast", "forecast_std"], model.predict(x, return_std=True), strict=True))


def check(rng, model, rows):
    """With one query for each item, and with one that is broadcast, which takes another path."""
    x = draw(rng, model)[: model.dim]
    answers = [said(model, np.tile(x, (*model.batch, 1))), said(model, x.tolist())]
    for item in np.ndindex(model.batch):
        truth = expected(model, rows[item], x)
        for answer in answers:
            assert answer.keys() == truth.keys()
            for name, value in answer.items():
                assert value.real.dtype == np.finfo(model.dtype).dtype, name
                assert_close(value[item], truth[name], model.dtype, name)


@both_kinds
@pytest.mark.parametrize(("batch", "dim"), [((9,), 3), ((), 37)])
def test_every_query_conjugates_as_numpy_and_scipy_do(rng, dtype, name, batch, dim):
    """Against those alone, so that a conjugate that is misplaced in the shared references too cannot hide."""
    model = make(name, batch, dtype, dim)
    rows = draw(rng, model, *batch, 130)
    model.update_many(*split(model, rows))
    check(rng, model, rows)


@pytest.mark.parametrize("name", ["covariance", "regression", "regression-ridge"])
def test_draws_are_circular(rng, dtype, name):
    model = make(name, (), dtype)
    model.update_many(*split(model, draw(rng, model, 20)))
    draws, L = model.sample(20_000, rng), model.factors()
    assert draws.dtype == dtype
    white = (draws - model.coef) @ L.conj() if fits(model) else (draws - model.mean) @ np.linalg.inv(L).T
    white = white.reshape(len(draws), -1)
    assert_allclose(white.conj().T @ white / len(white), np.eye(white.shape[1]), atol=0.04)
    assert_allclose(white.T @ white / len(white), 0, atol=0.04)


@pytest.mark.parametrize("settings", [{}, {"window": 50}, {"rcond": 1e-5}], ids=str)
@pytest.mark.parametrize("batch", [(), (9,)], ids=str)
@pytest.mark.parametrize(("dim", "rank", "count"), [(2, 1, 20), (5, 2, 2), (6, 4, 30), (21, 9, 40)])
def test_the_shortest_solution(rng, dtype, settings, batch, dim, rank, count):
    free, mixing = (np.round(4 * complex_normal(rng, *batch, *shape)) for shape in [(count, rank), (rank, dim)])
    X, y = free @ mixing, np.round(4 * complex_normal(rng, *batch, count, 2))  # whole numbers, so exactly collinear
    model = RecursiveLeastSquares(dim, batch, targets=2, dtype=dtype, **settings)
    path = model.scan(X, y, record="coef")
    inverse = np.linalg.pinv(X, rtol=1e-10)
    assert_array_equal(model.rank, np.linalg.matrix_rank(X))
    assert_close(model.coef, (inverse @ y).mT, dtype)
    assert_close(path["coef"][..., -1, :, :], (inverse @ y).mT, dtype)
    if count > rank:
        assert_close(model.rss, (np.abs(X @ inverse @ y - y) ** 2).sum(axis=-2), dtype)
    inside = X[..., 0, :] + 2j * X[..., 1, :]
    spread = np.linalg.norm(inside[..., None, :] @ inverse, axis=(-2, -1))
    assert_close(model.predict(inside, return_std=True)[1], spread, dtype)
    both = model.predict(np.stack([inside, inside.conj()]), return_std=True)[1]
    assert_close(both[0], spread, dtype)
    assert np.isnan(both[1]).all()


@pytest.mark.parametrize("factor", [1j, 0.3 - 0.7j])
def test_a_column_that_is_a_rounded_complex_multiple_of_another(rng, dtype, factor):
    rows = complex_normal(rng, 200, 4).astype(dtype)
    rows[:, 1] = factor * rows[:, 0]
    model = RecursiveLeastSquares(3, dtype=dtype)
    model.update_many(*split(model, rows))
    assert model.rank == 2
    assert_close(model.coef, np.linalg.lstsq(*split(model, rows.astype(complex)), rcond=1e-5)[0], dtype)
    assert np.isnan(model.stderr).tolist() == [True, True, False]


@pytest.mark.parametrize("call", ["update", "scan"])
def test_a_tone_through_a_delay_line_under_forgetting(rng, dtype, call):
    """Noise teaches all the taps, and a tone then keeps up only its own direction."""
    taps, tone = complex_normal(rng, 4), np.exp(2j * np.pi * (np.arange(3000) * 7 % 64) / 64)
    X = sliding_window_view(np.r_[complex_normal(rng, 50), tone].astype(dtype), 4)
    y, model = (X @ taps).astype(dtype), RecursiveLeastSquares(4, forgetting=0.9, dtype=dtype)
    if call == "scan":
        forecast = model.scan(X, y, record="forecast")["forecast"]
    else:
        forecast = np.array([(model.predict(x), model.update(x, each))[0] for x, each in zip(X, y, strict=True)])
    assert_allclose(forecast[10:], y[10:], rtol=0, atol=100 * np.finfo(dtype).eps)
    assert model.rank == 1
    assert_close(model.coef, X[-1].conj() * y[-1] / 4, dtype)


@both_kinds
def test_a_part_that_complex64_cannot_hold_is_not_finite(name):
    model = make(name, 2, np.complex64, dim=1)
    status = model.update(*split(model, np.array([[1e300j], [1j]]).repeat(1 + fits(model), 1)), return_status=True)
    assert_array_equal(status, [Status.NOT_FINITE, 0])


@pytest.mark.parametrize("batch", [(), (9,)], ids=str)
@pytest.mark.parametrize("sign", [1, -1])
@both_kinds
def test_parts_whose_squares_are_out_of_range(rng, dtype, name, sign, batch):
    model, plain = make(name, batch, dtype), make(name, batch, dtype)
    rows, scale = draw(rng, model, *batch, 20), 2.0 ** (sign * (80 if dtype == np.complex64 else 600))
    plain.update_many(*split(model, rows))
    model.update_many(*split(model, scale * rows))
    x = rows[..., 0, :DIM]
    assert_close(model.factors() / scale, plain.factors(), dtype)
    if fits(model):
        assert_close(model.coef, plain.coef, dtype)
        assert_close(model.stderr, plain.stderr, dtype)
        assert_close(model.predict(scale * x, True)[1], plain.predict(x, True)[1], dtype)
    else:
        assert_close(model.mahalanobis(scale * x), plain.mahalanobis(x), dtype)


@both_kinds
@pytest.mark.parametrize("given", ["?", "i2", "f2", "f4", "f8", ">f8", "c8", "c16", ">c8", ">c16"])
def test_samples_of_any_dtype(rng, dtype, name, given):
    model, twin = make(name, 2, dtype), make(name, 2, dtype)
    rows = np.round(2 * draw(rng, model, 2, 30))
    rows = (rows if "c" in given else rows.real).astype(given)
    for each, data in [(model, rows), (twin, rows.astype(dtype))]:
        each.update_many(*split(each, data[:, :20]))
        each.update(*split(each, data[:, 20]))
        each.scan(*split(each, data[:, 21:]), record="count")
    assert_same_readings(said(model, rows[:, 0, :DIM]), said(twin, rows[:, 0, :DIM].astype(dtype)))


@pytest.mark.parametrize("number", [complex, np.complex64, np.complex128, float, np.float32, int])
def test_y_may_be_a_number(dtype, number):
    y, model = number(2 + 3j if "complex" in number.__name__ else 2), RecursiveLeastSquares(1, dtype=dtype)
    model.update(np.array([1j]), y)
    model.update([1j], y)
    assert_close(model.coef, [-1j * y], dtype)


@both_kinds
def test_frames(rng, dtype, name):
    model = make(name, (), dtype)
    rows = draw(rng, model, 20)
    rows[:, 1] = np.round(3 * rows[:, 1].real)
    frame = pd.DataFrame({"a": rows[:, 0], "b": pd.array(rows[:, 1].real, "Int64"), "c": rows[:, 2]})
    y = [pd.Series(rows[:, -1])] * fits(model)
    model.update_many(frame[:10], *[each[:10] for each in y])
    model.update_many(frame[10:][["c", "a", "b"]], *[each[10:] for each in y])
    check(rng, model, rows)


@pytest.mark.parametrize("name", ["covariance-forgetting", "regression-held-ridge"])
def test_what_must_be_real(rng, name):
    model, real = make(name, 2), make(name, 2, float)
    rows = draw(rng, model, 2)
    for keyword in ("weight", "forgetting"):
        for value in (1 + 0j, np.ones(2, complex)):
            with pytest.raises(TypeError, match=f"{keyword}.*complex"):
                model.update(*split(model, rows), **{keyword: value})
    for keyword in ("ridge", "forgetting"):
        with pytest.raises(TypeError, match=keyword):
            type(model)(DIM, dtype=complex, **{keyword: 1 + 0j})
    for call in (real.update, real.predict if fits(real) else real.logpdf):
        with pytest.raises(TypeError, match="complex"):
            call(*split(real, rows)[: 2 if call == real.update else 1])
    with pytest.raises(TypeError, match="complex"):
        RecursiveLeastSquares(1).update(np.ones(1), 1j)
    with pytest.raises((TypeError, ValueError), match="dtype"):
        real.merge(make(name, 2))
    assert_same_bits(model.count + real.count, np.zeros(2))
