"""A filter's results against known values, statsmodels and 120-digit arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from support.kalman import RECORDS, assert_same_paths, by_mpmath, by_statsmodels, matrices, observations, random_filter

from cholup import KalmanFilter

pytestmark = pytest.mark.usefixtures("cpu_backend")
VELOCITY, POSITIONS = ([[1, 1], [0, 1]], [[1, 0]]), np.array([[0], [1], [2.001], [3], [4.002]])


def test_the_start_is_a_covariance_at_the_first_observation():
    kf = KalmanFilter([[1]], [[1]], 1, 1, mean=0, covariance=4)
    kf.update([5])
    assert_allclose([kf.mean[0], kf.covariance()[0, 0]], [4, 0.8], rtol=1e-15)
    kf.predict(offset=[2])
    assert_allclose([kf.mean[0], kf.covariance()[0, 0]], [6, 1.8], rtol=1e-15)


def test_constant_velocity_from_a_vague_start():
    path = KalmanFilter(*VELOCITY, 0, 1e-4, mean=0, covariance=1e6).smooth(POSITIONS, record=RECORDS)
    assert_allclose(path["variance"][0], [6e-5, 1e-5], rtol=1e-6)
    assert_allclose(path["logpdf"].sum(), -6.558705, atol=1e-6)
    path = KalmanFilter(*VELOCITY, 0, 1e-8, mean=0, covariance=1e8).smooth(POSITIONS, record=RECORDS)
    assert_allclose(path["mean"][0, 1], 1.0004, rtol=1e-7)
    assert_allclose(path["logpdf"].sum(), -77.34036, atol=2e-5)


def test_two_precise_sensors_that_nearly_agree():
    delta = 2.0**-26
    kf = KalmanFilter(np.eye(2), [[1, 1], [1, 1 + delta]], 0, delta**2, mean=0, covariance=1)
    kf.update([1, 1 + delta])
    assert_allclose(kf.mean, [0.4, 0.6], rtol=1e-6)


def test_an_autoregression_observed_without_noise():
    kf = KalmanFilter([[0.5, 0.3], [1, 0]], [[1, 0]], np.diag([1, 0]), 0, mean=0, covariance=1)
    path = kf.smooth([[1], [2], [0.5], [-1]], record=RECORDS)
    assert_allclose(path["mean"][0], [1, 0.412844], atol=1e-6)
    assert_allclose(path["variance"][0], [0, 0.917431], atol=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1e12, 1e-100])
def test_results_scale_with_the_units(rng, unit):
    kf, Y = random_filter(rng, 3, 2), observations(rng, 12, 2)
    start = {"mean": kf.mean * unit, "covariance": kf.covariance() * unit**2}
    scaled = KalmanFilter(kf.F, kf.H, kf.Q * unit**2, kf.R * unit**2, **start)
    powers = {"mahalanobis": 0, "mean": 1, "forecast": 1, "covariance": 2, "forecast_covariance": 2}
    for call in KalmanFilter.smooth, KalmanFilter.scan:
        found = {name: values / unit ** powers[name] for name, values in call(scaled, Y * unit, record=powers).items()}
        assert_same_paths(found, call(kf, Y, record=powers), 1e-12)


SIZES = [(1, 1, 9), (2, 1, 17), (3, 2, 1), (4, 2, 35), (5, 7, 3), (8, 4, 9), (17, 3, 9), (33, 9, 2), (60, 5, 3)]


@pytest.mark.parametrize(("n", "m", "size"), SIZES)
@pytest.mark.parametrize("varying", ["by item and row", "by row", "by item", "never", "never, with no gaps"])
def test_against_statsmodels(rng, n, m, size, varying):
    steps, kf = 11, random_filter(rng, n, m, (size,))
    front = {"by item and row": (size, steps), "by row": (1, steps), "by item": (size, 1)}.get(varying, ())
    given = matrices(rng, n, m, front) | {"offset": rng.standard_normal((*front, n))}
    Y = observations(rng, size, steps, m, missing=0 if "no gaps" in varying else 0.25)
    if "no gaps" in varying:  # so that all have the same covariances
        kf = KalmanFilter(kf.F, kf.H, kf.Q, kf.R, size, mean=kf.mean, covariance=kf.covariance()[0])
    start = kf.mean, kf.covariance()
    paths = kf.smooth(Y, record=RECORDS, **given), kf.scan(Y, record=RECORDS, **given)
    for item in {0, size // 2, size - 1}:
        own = {name: np.broadcast_to(a, (size, steps, *a.shape[len(front) :]))[item] for name, a in given.items()}
        filtered, smoothed, end = by_statsmodels(start[0][item], start[1][item], Y[item], **own)
        for path, expected in zip(paths, (smoothed, filtered), strict=True):
            assert_same_paths({name: values[item] for name, values in path.items()}, expected, 1e-9)
        assert_allclose(kf.mean[item], end[0], atol=1e-9)
        assert_allclose(kf.covariance()[item], end[1], atol=1e-9)
    assert not np.triu(kf.factors(), 1).any()
    assert (np.diagonal(kf.factors(), 0, 1, 2) > 0).all()


STIFF = {
    "acceleration": ([[1, 1, 0.5], [0, 1, 1], [0, 0, 1]], [[1, 0, 0]], np.diag([0, 0, 1e-10]), [[1e-6]], 1e12),
    "mixed units": ([[1, 1e8], [0, 1]], np.eye(2), np.diag([1e4, 1e-14]), np.diag([1e6, 1e-12]), 1e8),
    "near twins": (np.eye(2), [[1, 1], [1, 1 + 1e-7]], 1e-12 * np.eye(2), 1e-14 * np.eye(2), 1.0),
    "fast and slow": (np.diag([1e-6, 1.3]), [[1, 1]], np.diag([1e-8, 1e-16]), [[1e-9]], 1e7),
}


@pytest.mark.parametrize("name", STIFF)
def test_stiff_models_against_mpmath(rng, name):
    *model, vague = STIFF[name]
    F, H, Q, R = (np.asarray(matrix, float) for matrix in model)
    x, Y = np.ones(len(F)) * np.sqrt(np.diag(Q)).clip(1e-6), np.empty((10, len(H)))
    for y in Y:
        y[:], x = H @ x + rng.normal(0, np.sqrt(np.diag(R))), F @ x + rng.normal(0, np.sqrt(np.diag(Q)))
    kf = KalmanFilter(F, H, Q, R, mean=0, covariance=vague)
    for call, exact in zip((kf.copy().scan, kf.smooth), by_mpmath(F, H, Q, R, vague * np.eye(len(F)), Y), strict=True):
        path = call(Y, record=exact)
        assert (abs(path["mean"] - exact["mean"]) < 1e-5 * np.sqrt(exact["variance"])).all()
        assert_allclose(path["variance"], exact["variance"], rtol=1e-5)
        assert_allclose(path["logpdf"], exact["logpdf"], atol=1e-5)


@pytest.mark.parametrize("shared", [True, False])
def test_gating_against_scipy(rng, dtype, shared):
    kf, y = random_filter(rng, 4, 3, (11,), shared, dtype=dtype), observations(rng, 9, 3)
    y[0] = np.nan
    logpdf, distance = kf.logpdf(y[:, None]), kf.mahalanobis(y[:, None])
    assert (logpdf.shape, logpdf.dtype, distance.dtype, kf.mean.dtype) == ((9, 11), dtype, dtype, dtype)
    assert not logpdf[0].any()
    assert not distance[0].any()
    forecast, spread = (kf.H @ kf.mean[..., None])[..., 0], kf.H @ kf.covariance() @ kf.H.mT + kf.R
    for row, item in np.ndindex(9, 11):
        if (seen := ~np.isnan(y[row])).any():
            normal = multivariate_normal(forecast[item, seen], spread[item][seen][:, seen])
            expected = normal.logpdf(y[row, seen]), 2 * (normal.logpdf(normal.mean) - normal.logpdf(y[row, seen]))
            assert_allclose((logpdf[row, item], distance[row, item]), expected, atol=1e3 * np.finfo(dtype).eps)


@pytest.mark.parametrize("batch", [(), (19,), (2, 3)])
def test_a_scan_is_its_steps_and_may_be_cut(rng, batch):
    kf, Y = random_filter(rng, 3, 2, batch, shared=False), observations(rng, *batch, 9, 2)
    cut, stepped, whole = kf.copy(), kf.copy(), kf.scan(Y, record=RECORDS)
    parts = [cut.scan(part, record=RECORDS) for part in np.split(Y, [1, 1, 5], axis=-2)]
    assert_same_paths({name: np.concatenate([part[name] for part in parts], len(batch)) for name in RECORDS}, whole)
    for t in range(9):
        assert_allclose(stepped.logpdf(Y[..., t, :]), whole["logpdf"][..., t], atol=1e-12)
        stepped.update(Y[..., t, :])
        assert_allclose(stepped.mean, whole["mean"][..., t, :], atol=1e-12)
        stepped.predict()
    assert np.array_equal(cut.factors(), kf.factors())
    assert_allclose(stepped.factors(), kf.factors(), atol=1e-12)


@pytest.mark.parametrize("name", RECORDS)
def test_each_record_alone_and_in_single_precision(rng, name):
    kf, Y = random_filter(np.random.default_rng(1), 3, 2, (9,)), observations(rng, 9, 6, 2)
    single = random_filter(np.random.default_rng(1), 3, 2, (9,), dtype=np.float32)
    for call in KalmanFilter.smooth, KalmanFilter.scan:
        expected = call(kf, Y, record=RECORDS)[name].astype(np.float32)
        assert_same_paths(call(single, Y, record=name), {name: expected})
