"""Complex models, which live on the CPU, against NumPy and SciPy. A *row* is ``x``, or ``[x y]`` for a regression."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from support.checks import assert_same_bits
from support.models import MERGING_VARIANTS, VARIANTS, assert_same_readings, complex_normal

import cholup
from cholup import RecursiveLeastSquares, Status, StreamingCovariance

DIM = 3
SETTINGS = VARIANTS | {
    "covariance-reliability": (StreamingCovariance, {"weighting": "reliability"}),
    "regression-reliability": (RecursiveLeastSquares, {"weighting": "reliability", "targets": 2}),
    "regression-ridge-vector": (RecursiveLeastSquares, {"ridge": [0.0, 0.5, 2.0]}),
    "regression-forgetting": (RecursiveLeastSquares, {"forgetting": 0.9}),
    "regression-plain-window": (RecursiveLeastSquares, {"window": 19}),
}
# The state is in double precision, so a complex64 result is one rounding from the truth.
TOLERANCE = {"f": 2e-7, "d": 1e-11}
every_variant = pytest.mark.parametrize("name", SETTINGS)
both_kinds = pytest.mark.parametrize("name", ["covariance", "regression"])
pytestmark = pytest.mark.usefixtures("cpu_backend")


@pytest.fixture(params=["complex64", "complex128"])
def dtype(request):
    return np.dtype(request.param)


def make(name, batch=(), dtype=complex, dim=DIM):
    kind, settings = SETTINGS[name]
    return kind(dim, batch, dtype=dtype, **settings)


def fits(model):
    return isinstance(model, RecursiveLeastSquares)


def draw(rng, model, *shape):
    """Rows with a complex mean and complex correlations."""
    rows = complex_normal(rng, *shape, model.dim + ((model.targets or 1) if fits(model) else 0))
    return (rows + 0.5j * np.roll(rows, 1, axis=-1) + (0.3 - 0.4j)).astype(model.dtype)


def split(model, rows):
    if not fits(model):
        return (rows,)
    return rows[..., : model.dim], rows[..., model.dim :] if model.targets else rows[..., model.dim]


def assert_close(actual, expected, dtype, name=""):
    """Relative to the largest entry. Real quantities come as real arrays."""
    assert np.iscomplexobj(actual) == np.iscomplexobj(expected), name
    bound = TOLERANCE[np.dtype(dtype).char.lower()] * np.abs(expected).max()
    assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False, err_msg=name)


def circular_logpdf(x, mean, covariance):
    """By way of the real Gaussian of twice the size."""
    stacked = np.block([[covariance.real, -covariance.imag], [covariance.imag, covariance.real]]) / 2
    return scipy.stats.multivariate_normal.logpdf(np.r_[(x - mean).real, (x - mean).imag], cov=stacked)


def expected(model, rows, x, weight=1.0, mask=True, forgetting=None):
    """All that one item should say after these rows, and about the vector ``x``."""
    rows, x, start = rows.astype(complex), x.astype(complex), -(model.window or len(rows))
    each = (weight, mask, model.forgetting if forgetting is None else forgetting)
    weight, mask, forgetting = (np.broadcast_to(values, len(rows))[start:] for values in each)
    rows, weight, forgetting = rows[start:][mask], weight[mask], forgetting[mask]
    fade = np.r_[np.cumprod(forgetting[:0:-1])[::-1], 1]
    faded, reliable = weight * fade, model.weighting == "reliability"
    found = {"count": faded.sum()}
    if not fits(model):
        divisor = faded.sum() - faded @ (faded if reliable else fade) / faded.sum()
        mean = np.average(rows, axis=0, weights=faded)
        C = np.cov(rows.T, aweights=faded, ddof=0) * faded.sum() / divisor + model.ridge * np.eye(model.dim)
        distance = np.vdot(x - mean, np.linalg.solve(C, x - mean)).real
        found |= {"mean": mean, "covariance": C, "factors": np.linalg.cholesky(C), "mahalanobis": distance}
        return found | {"logpdf": circular_logpdf(x, mean, C)}
    ridge = np.asarray(model.ridge) * (forgetting.prod() if model.ridge_fades else 1)
    weighted = np.sqrt(faded)[:, None] * rows
    X, y = split(model, np.vstack([weighted, np.sqrt(ridge)[..., None] * np.eye(model.dim, rows.shape[1])]))
    coef, G = np.linalg.lstsq(X, y)[0], X.conj().T @ X
    rss, inverse = (np.abs(X @ coef - y)[: len(rows)] ** 2).sum(axis=0), np.linalg.inv(G)
    found |= {"coef": coef.T, "rank": model.dim, "rss": rss, "factors": np.linalg.cholesky(G), "forecast": x @ coef}
    if model.forgetting == 1:
        noise = rss / ((len(rows) if reliable else faded.sum()) - model.dim)
        found["stderr"] = np.sqrt(np.multiply.outer(noise, inverse.diagonal().real))
    return found | {"forecast_std": np.sqrt((x @ inverse @ x.conj()).real)}


def said(model, x):
    found = {"count": model.count, "factors": model.factors()}
    if not fits(model):
        found |= {"mean": model.mean, "covariance": model.covariance()}
        return found | {"mahalanobis": model.mahalanobis(x), "logpdf": model.logpdf(x)}
    found |= {"coef": model.coef, "rank": model.rank, "rss": model.rss}
    found |= dict(zip(["forecast", "forecast_std"], model.predict(x, return_std=True), strict=True))
    return found | ({"stderr": model.stderr} if model.forgetting == 1 else {})


def check(rng, model, rows, **keywords):
    """With one query for each item, and with one that is broadcast, which takes another path."""
    x = draw(rng, model)[: model.dim]
    answers = [said(model, np.tile(x, (*model.batch, 1))), said(model, x.tolist())]
    for item in np.ndindex(model.batch):
        truth = expected(model, rows[item], x, **{key: value[item] for key, value in keywords.items()})
        for answer in answers:
            assert answer.keys() == truth.keys()
            for name, value in answer.items():
                assert name in ("count", "rank") or value.real.dtype == np.finfo(model.dtype).dtype, name
                assert_close(value[item], truth[name], model.dtype, name)


def extras(rng, model, *shape):
    keywords = {"weight": rng.uniform(0.5, 2, shape), "mask": rng.random(shape) < 0.9}
    return keywords | ({"forgetting": rng.uniform(0.85, 1, shape)} if model.forgetting < 1 else {})


def recordable(model):
    if not fits(model):
        return ["mahalanobis", "logpdf", "mean", "covariance", "count"]
    return ["forecast", "forecast_std", "coef", "rss", "rank", "count"] + ["stderr"] * (model.forgetting == 1)


def check_path(model, path, rows, steps, **keywords):
    for step in steps:
        before, after = (
            expected(model, rows[:stop], rows[step, : model.dim], **{k: v[:stop] for k, v in keywords.items()})
            for stop in (step, step + 1)
        )
        for place, name in enumerate(recordable(model)):
            assert_close(path[name][step], (before if place < 2 else after)[name], model.dtype, f"{name} at {step}")


@every_variant
@pytest.mark.parametrize("call", ["update", "index", "update_many", "scan"])
def test_every_setting_and_query(rng, dtype, name, call):
    model, count = make(name, 9, dtype), 45
    rows, keywords = draw(rng, model, 9, count), extras(rng, model, 9, count)
    if call == "update_many":
        model.update_many(*split(model, rows), **keywords)
    elif call == "scan":
        path = model.scan(*split(model, rows), record=recordable(model), **keywords)
        for item in (0, 8):
            own = {key: value[item] for key, value in keywords.items()}
            check_path(model, {key: value[item] for key, value in path.items()}, rows[item], [12, 19, 44], **own)
    else:
        for step in range(count):
            index = rng.permutation(9) if call == "index" else None
            place = (slice(None) if index is None else index, step)
            model.update(*split(model, rows[place]), index=index, **{k: v[place] for k, v in keywords.items()})
    check(rng, model, rows, **keywords)


@every_variant
def test_one_long_series(rng, dtype, name):
    model, count = make(name, (), dtype), 5000
    rows, keywords = draw(rng, model, count), extras(rng, model, count)
    path = model.scan(*split(model, rows), record=recordable(model), **keywords)
    check_path(model, path, rows, [15, 1024, 2501, count - 1], **keywords)
    check(rng, model, rows, **keywords)
    model = make(name, (), dtype)
    model.update_many(*split(model, rows), **keywords)
    check(rng, model, rows, **keywords)


@pytest.mark.parametrize("name", ["covariance", "covariance-forgetting", "regression-ridge", "regression-held-ridge"])
def test_one_wide_item(rng, dtype, name):
    model = make(name, (), dtype, dim=37)
    rows = draw(rng, model, 130)
    model.update_many(*split(model, rows[:100]))
    for row in rows[100:110]:
        model.update(*split(model, row))
    path = model.scan(*split(model, rows[110:]), record=recordable(model))
    check_path(model, {key: [None] * 110 + list(value) for key, value in path.items()}, rows, [110, 129])
    check(rng, model, rows)


@pytest.mark.parametrize("name", MERGING_VARIANTS)
def test_merge(rng, dtype, name):
    early, late = make(name, 5, dtype), make(name, 5, dtype)
    rows = draw(rng, early, 5, 30)
    rows[:, 12:] += 1j
    early.update_many(*split(early, rows[:, :12]))
    late.update_many(*split(late, rows[:, 12:]))
    early.merge(late)
    check(rng, early, rows)


@pytest.mark.parametrize("name", VARIANTS)
def test_moving_items(rng, name):
    model = make(name, 11)
    rows = draw(rng, model, 11, 30)
    model.update_many(*split(model, rows[:, :25]))
    model.put([0, 10], model.take([9, 2]))
    rows[[0, 10]] = rows[[9, 2]]
    model, rows = cholup.concatenate([model.take([10, 3]), model]), np.concatenate([rows[[10, 3]], rows])
    model.update_many(*split(model, rows[:, 25:]))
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


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("bad", [complex(np.nan, 1), complex(1, np.nan), complex(1, np.inf)])
def test_either_part_can_fail_an_item(rng, dtype, name, bad):
    model = make(name, 3, dtype)
    rows = draw(rng, model, 3, 12)
    model.update_many(*split(model, rows))
    before = said(model, np.ones(DIM))
    rows[0, 0, 0] = rows[2, 0, -1] = bad
    failed = [Status.NOT_FINITE, 0, Status.NOT_FINITE]
    assert_array_equal(model.update(*split(model, rows[:, 0]), return_status=True), failed)
    assert_array_equal(model.update_many(*split(model, rows), return_status=True), failed)
    assert_array_equal(model.scan(*split(model, rows[:, :1]), record="count", return_status=True)[1][:, 0], failed)
    assert_same_readings(said(model, np.ones(DIM)), before, [0, 2])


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


@pytest.mark.parametrize("name", ["covariance-forgetting", "regression-forgetting"])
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
