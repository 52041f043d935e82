"""A bad track gets a status, and the others do not notice."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.kalman import RECORDS, assert_same_paths, matrices, observations, random_filter, state_of

from cholup import FactorError, KalmanFilter, Status

pytestmark = pytest.mark.usefixtures("cpu_backend")
FAULTS = [
    ("y", (0,), np.inf, Status.NOT_FINITE),
    ("H", (0, 1), np.nan, Status.NOT_FINITE),
    ("R", (0, 0), np.inf, Status.NOT_FINITE),
    ("R", (0, 1), 9.0, Status.NOT_SYMMETRIC),
    ("R", (1, 1), -1.0, Status.NOT_POSITIVE_DEFINITE),
    ("F", (2, 1), np.inf, Status.NOT_FINITE),
    ("offset", (2,), np.nan, Status.NOT_FINITE),
    ("Q", (1, 1), np.nan, Status.NOT_FINITE),
    ("Q", (2, 0), 9.0, Status.NOT_SYMMETRIC),
    ("Q", (0, 0), -1.0, Status.NOT_POSITIVE_DEFINITE),
]


def arguments(rng, *front):
    return matrices(rng, 3, 2, front) | {"offset": rng.random((*front, 3)), "y": rng.standard_normal((*front, 2))}


@pytest.mark.parametrize(("name", "place", "value", "code"), FAULTS)
def test_a_failed_step_keeps_its_item(rng, name, place, value, code):
    kf, given = random_filter(rng, 3, 2, (19,)), arguments(rng, 19)
    call, names = (KalmanFilter.update, "yHR") if name in "yHR" else (KalmanFilter.predict, ("F", "Q", "offset"))
    clean, given = kf.copy(), {key: given[key] for key in names}
    call(clean, **given)
    expected, given[name][(5, *place)] = state_of(clean), value
    expected[5] = state_of(kf)[5]
    with pytest.raises(FactorError, match=rf"1 of 19 items failed. {code.name} at item 5: [^.]*\b{name}\b"):
        call(kf, **given)
    assert_array_equal(state_of(kf), expected)
    if name in "yHR":
        distances, status = kf.mahalanobis(**given, return_status=True)
        assert status.tolist() == [0] * 5 + [code] + [0] * 13
        assert_array_equal(distances[5], 0 if name == "y" else np.nan)  # an infinity counts as missing
        assert (np.delete(distances, 5) > 0).all()


@pytest.mark.parametrize(("name", "place", "value", "code"), FAULTS)
@pytest.mark.parametrize("call", [KalmanFilter.scan, KalmanFilter.smooth])
def test_a_failed_row_skips_its_half_step(rng, call, name, place, value, code):
    kf, given = random_filter(rng, 3, 2, (19,)), arguments(rng, 19, 6)
    idle = {key: array.copy() for key, array in given.items()}
    for key, nothing in ({"y": np.nan} if name in "yHR" else {"F": np.eye(3), "Q": 0, "offset": 0}).items():
        idle[key][5, 2] = nothing
    given[name][(5, 2, *place)], record = value, ("mean", "covariance")
    expected = call(kf.copy(), idle.pop("y"), record=record, **idle)
    path, status = call(kf, given.pop("y"), record=record, return_status=True, **given)
    assert (np.argwhere(status).tolist(), status[5, 2]) == ([[5, 2]], code)
    assert_same_paths(path, expected, 1e-12)
    assert_array_equal(np.delete(path["mean"], 5, 0), np.delete(expected["mean"], 5, 0))


def test_a_bad_shared_matrix_fails_all(rng):
    kf = random_filter(rng, 3, 2, (3,))
    before = state_of(kf)
    assert kf.predict(Q=-1, return_status=True).tolist() == [Status.NOT_POSITIVE_DEFINITE] * 3
    assert kf.update(np.ones((3, 2)), R=np.nan, index=[0, 1, 0], return_status=True).tolist() == [Status.NOT_FINITE] * 3
    assert_array_equal(state_of(kf), before)


def test_a_component_with_no_variance_is_passed_over():
    kf = KalmanFilter(np.eye(2), np.eye(2), 0, np.diag([0, 1]), 2, mean=[3, 0], covariance=np.diag([0, 1]))
    with pytest.raises(FactorError, match=r"SINGULAR at item 1: .*contradicts"):
        kf.update([[3, 2], [4, 2]])
    assert_allclose(kf.mean[0], [3, 1])
    assert kf.mean[1, 0] == 3


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
def test_an_exact_sensor_may_repeat_itself(rng, unit):
    H, x = rng.standard_normal((20, 1, 3)), rng.standard_normal((20, 3, 1)) * unit
    kf = KalmanFilter(np.eye(3), np.concatenate([H, 3 * H], 1), 0, 0, 20, mean=0, covariance=unit**2)
    path = kf.scan(np.repeat((kf.H @ x).mT, 3, axis=1), record="mean")
    assert_allclose(path["mean"], np.repeat(H @ x * H / (H @ H.mT), 3, axis=1), atol=1e-12 * unit)


@pytest.mark.parametrize("call", [KalmanFilter.scan, KalmanFilter.smooth])
def test_one_track_overflows(rng, call):
    kf, Y = random_filter(rng, 3, 2, (19,)), observations(rng, 19, 6, 2)
    expected, F, Y[4] = call(kf.copy(), Y, record=RECORDS), np.tile(kf.F, (19, 1, 1, 1)), np.nan
    F[4] *= 1e200
    path, status = call(kf, Y, record=RECORDS, F=F, return_status=True)
    assert np.flatnonzero(status.any(axis=1)).tolist() == [4]
    assert status[4, -1] == Status.BAD_FACTOR
    assert_same_paths(*({name: np.delete(p[name], 4, 0) for name in RECORDS} for p in (path, expected)), 1e-13)
