"""The shapes and kinds of data that a filter takes, and what it refuses."""

import sys
import types

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.kalman import RECORDS, assert_same_paths, covariances, matrices, observations, random_filter, state_of

import cholup
from cholup import KalmanFilter

PLAIN = {"F": np.eye(2), "H": [[1, 0]], "Q": 1, "R": 1, "batch": 3, "mean": 0, "covariance": 1}


@pytest.mark.parametrize(
    ("changed", "error", "message"),
    [
        ({"Q": [1, 2]}, ValueError, r"Q has shape \(2,\).*\(2, 2\).*\(3, 2, 2\).*np.diag"),
        ({"Q": [[1]]}, ValueError, r"Q has shape \(1, 1\).*\(2, 2\)"),
        ({"R": np.ones(3)}, ValueError, r"R has shape \(3,\).*\(3, 1, 1\)"),
        ({"F": 1}, ValueError, "F has shape.*matrix"),
        ({"F": np.ones((2, 3))}, ValueError, r"F has shape \(2, 3\)"),
        ({"F": np.ones((4, 2, 2))}, ValueError, r"F has shape.*\(3, 2, 2\)"),
        ({"H": [1, 0]}, ValueError, "H has shape.*atleast_2d"),
        ({"H": [[1], [0]]}, ValueError, "H has shape"),
        ({"mean": [0]}, ValueError, r"mean has shape \(1,\).*\(3, 2\)"),
        ({"mean": [0, np.nan]}, ValueError, r"mean\[1\] is nan"),
        ({"F": [[1, np.inf], [0, 1]]}, ValueError, r"F\[0, 1\] is inf"),
        ({"covariance": np.inf}, ValueError, "covariance.*1e12"),
        ({"covariance": [[1, 0], [0.5, 1]]}, ValueError, "covariance.*not symmetric.*factor"),
        ({"R": [[[1]], [[-1]], [[1]]]}, ValueError, r"R\[1\] is not positive"),
        ({"Q": 1j}, TypeError, "Q is complex"),
        ({"Q": None}, TypeError, "Q must hold"),
        ({"dtype": complex}, TypeError, "float32 or float64"),
    ],
)
def test_the_constructor_refuses(changed, error, message):
    with pytest.raises(error, match=message):
        KalmanFilter(**PLAIN | changed)


Y1, SERIES = np.ones((3, 1)), np.ones((3, 5, 1))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda kf: kf.update(np.ones(3)), ValueError, r"y has shape \(3,\).*\(3, 1\).*expand_dims"),
        (lambda kf: kf.update(SERIES), ValueError, "call scan"),
        (lambda kf: kf.update(Y1[:2]), ValueError, "index="),
        (lambda kf: kf.update(np.ones((3, 2)), H=np.eye(2)), ValueError, "H has 2 rows.*R"),
        (lambda kf: kf.update(Y1, R=np.eye(2)), ValueError, "R has shape"),
        (lambda kf: kf.update(Y1[:2], index=[0, 1], R=np.ones((3, 1, 1))), ValueError, r"R has.*\(2, 1, 1\)"),
        (lambda kf: kf.update(Y1, index=[0, -1, 1]), IndexError, "negative"),
        (lambda kf: kf.update(Y1, index=[0, 3, 1]), IndexError, "out of range"),
        (lambda kf: kf.update(Y1, index=[True, False, True]), TypeError, "flatnonzero"),
        (lambda kf: kf.update(Y1, mask=[1, 0.5, 1]), ValueError, "mask holds 0.5"),
        (lambda kf: kf.update(pd.DataFrame(Y1), mask=pd.Series([1, 0, 1], [2, 1, 0])), ValueError, "row labels"),
        (lambda kf: kf.update(pd.DataFrame(Y1), index=pd.Series([1, 0, 1], [2, 1, 0])), ValueError, "row labels"),
        (lambda kf: kf.update(Y1, return_status=1), TypeError, "return_status"),
        (lambda kf: kf.predict(offset=1.0), ValueError, r"offset has shape \(\).*\(2,\)"),
        (lambda kf: kf.predict(mask=[1, 0]), ValueError, "mask has shape"),
        (lambda kf: kf.mahalanobis(np.ones((4, 1))), ValueError, r"y\[:, None\]"),
        (lambda kf: kf.scan(SERIES[..., 0], record="mean"), ValueError, r"Y has shape \(3, 5\).*\(3, T, 1\)"),
        (lambda kf: kf.scan(np.ones((5, 3)), record="mean"), ValueError, "columns are the series"),
        (lambda kf: kf.scan(SERIES, record="mean", F=np.ones((5, 2, 2))), ValueError, r"\(3, 5, 2, 2\).*F\[None, :\]"),
        (lambda kf: kf.smooth(SERIES, record="mean", Q=np.ones((3, 2, 2))), ValueError, r"Q\[:, None\]"),
        (lambda kf: kf.scan(SERIES, record="state"), ValueError, "record holds 'state'.*'mean'"),
        (lambda kf: kf.fit(SERIES, learn="F"), ValueError, "learn holds 'F'"),
        (lambda kf: kf.fit(SERIES, learn=()), ValueError, "learn is empty"),
        (lambda kf: kf.fit(SERIES, pooled="yes"), TypeError, "pooled"),
    ],
)
def test_a_call_refuses_before_anything_changes(call, error, message):
    kf = KalmanFilter(**PLAIN | {"R": [[[1]], [[2]], [[3]]]})
    before = state_of(kf)
    with pytest.raises(error, match=message):
        call(kf)
    assert_array_equal(state_of(kf), before)


def test_gpu_arrays_are_refused(monkeypatch):
    kf, cupy = KalmanFilter(**PLAIN), types.SimpleNamespace(ndarray=type("ndarray", (), {}))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    for name, call in {
        "Q": lambda array: KalmanFilter(**PLAIN | {"Q": array}),
        "y": kf.logpdf,
        "Y": kf.fit,
        "H": lambda array: kf.update(Y1, H=array),
        "mask": lambda array: kf.predict(mask=array),
        "index": kf.take,
    }.items():
        with pytest.raises(TypeError, match=f"{name} is on the GPU.*CPU only"):
            call(cupy.ndarray())


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def nullable(Y):
    return pd.DataFrame(Y, columns=["a", "b"]).astype("Int64")


def masked(Y):
    return np.ma.array(np.nan_to_num(Y, nan=99).astype(int), mask=np.isnan(Y))


KINDS = {
    "lists": np.ndarray.tolist,
    "float32": lambda Y: Y.astype(np.float32),
    "float16": lambda Y: Y.astype(np.float16),
    "swapped": lambda Y: Y.astype(Y.dtype.newbyteorder()),
    "unaligned": unaligned,
    "reversed": lambda Y: np.asfortranarray(Y[::-1])[::-1],
    "masked": masked,
    "masked rows": lambda Y: list(masked(Y)),
    "masked entries": lambda Y: [list(row) for row in masked(Y)],
    "pandas": nullable,
    "polars": lambda Y: pl.from_pandas(nullable(Y)),
    "arrow": lambda Y: pa.Table.from_pandas(nullable(Y)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_observations_as_users_hold_them(rng, kind):
    kf, tracks, Y = random_filter(rng, 3, 2), random_filter(rng, 3, 2, (9,)), np.round(5 * observations(rng, 9, 2))
    assert_same_paths(kf.smooth(KINDS[kind](Y), record=RECORDS), kf.smooth(Y, record=RECORDS))
    assert_array_equal(tracks.logpdf(KINDS[kind](Y)), tracks.logpdf(Y))
    twin = tracks.copy()
    tracks.update(KINDS[kind](Y))
    twin.update(Y)
    assert_array_equal(state_of(tracks), state_of(twin))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int32, np.int64])
def test_whole_observations(rng, dtype):
    kf, Y = random_filter(rng, 3, 2), rng.integers(2, size=(9, 2))
    assert_same_paths(kf.smooth(Y.astype(dtype), record=RECORDS), kf.smooth(Y * 1.0, record=RECORDS))


@pytest.mark.parametrize("kind", ["lists", "swapped", "unaligned", "reversed"])
def test_matrices_as_users_hold_them(rng, kind):
    kf, Y, given = random_filter(rng, 3, 2), observations(rng, 5, 2), matrices(rng, 3, 2, (5,))
    converted = {name: KINDS[kind](matrix) for name, matrix in given.items()}
    assert_same_paths(kf.smooth(Y, record=RECORDS, **converted), kf.smooth(Y, record=RECORDS, **given))


def test_a_singular_float32_covariance_is_judged_in_its_own_precision(rng):
    roots = rng.standard_normal((20, 4, 1), np.float32)
    Q = roots @ roots.mT
    kf = KalmanFilter(np.eye(4), np.eye(4), Q, 1, 20, mean=0, covariance=Q)
    kf.predict()
    kf.predict(Q=Q)
    assert_allclose(kf.covariance(), 3 * Q, rtol=1e-5)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize(
    ("index", "mask"),
    [([4, 0, 2], None), ([1, 3, 1, 1, 0], None), ([2, -1, 2, 77], [1, 0, 1, 0]), ([1, 2], False), ([], None)],
)
def test_index_takes_its_entries_in_order(cpu_backend, rng, shared, index, mask):
    kf, count = random_filter(rng, 3, 2, (5,), shared), len(index)
    singles = [kf.take(item) for item in range(5)]
    y, R, offset = observations(rng, count, 2), covariances(rng, (count,), 2), rng.standard_normal((count, 3))
    assert kf.update(y, R=R, index=index, mask=mask, return_status=True).tolist() == [0] * count
    kf.predict(offset=offset, index=index, mask=mask)
    used = np.flatnonzero(np.broadcast_to(True if mask is None else mask, count))
    for entry in used:
        singles[index[entry]].update(y[entry], R=R[entry])
    for entry in used:
        singles[index[entry]].predict(offset=offset[entry])
    assert_allclose(state_of(kf), state_of(cholup.concatenate(singles)), atol=1e-13)


def test_a_mask_and_a_scalar_index_touch_only_their_items(cpu_backend, rng):
    kf, y = random_filter(rng, 3, 2, (4,), shared=False), rng.standard_normal((4, 2))
    done, indexed, before = kf.copy(), kf.copy(), state_of(kf)
    done.update(y)
    done.predict()
    y[0] = np.inf
    kf.update(y, mask=[0, 256, 0, 1.0])
    kf.predict(mask=[False, True, False, True])
    kf.predict(mask=False)
    for item in 1, -1:
        indexed.update(y[item], index=item)
        indexed.predict(index=item)
        indexed.predict(index=item, mask=0)
    for found in kf, indexed:
        assert_array_equal(state_of(found)[::2], before[::2])
        assert_allclose(state_of(found)[1::2], state_of(done)[1::2], atol=1e-13)


@pytest.mark.parametrize("seen", [[0, 2], []])
def test_a_call_may_have_other_sensors(cpu_backend, rng, seen):
    kf, y = random_filter(rng, 4, 3, (2,)), np.full((2, 3), np.nan)
    twin, y[:, seen] = kf.copy(), 1.5
    kf.update(y[:, seen], H=kf.H[seen], R=kf.R[seen][:, seen])
    twin.update(y)
    assert_allclose(state_of(kf), state_of(twin), atol=1e-13)
    assert kf.H.shape == (3, 4)


def test_gating_broadcasts(cpu_backend, rng):
    kf, y = random_filter(rng, 3, 2, (4,), shared=False), observations(rng, 6, 2)
    table = kf.logpdf(y[:, None])
    assert_allclose(kf.logpdf(y[0]), table[0])
    assert_allclose(kf.logpdf(y[:4]), np.diag(table))
    assert_allclose(kf.logpdf(y.reshape(2, 3, 1, 2)), table.reshape(2, 3, 4))
    assert_allclose(kf.logpdf(y[:, None], index=[3, 3, 0]), table[:, [3, 3, 0]])
    assert_allclose(kf.logpdf(y, index=-1), table[:, 3])
    assert_allclose(kf.logpdf(y, index=[1]), table[:, 1])
    assert_allclose(kf.take(2).logpdf(y[5]), table[5, 2])
    start = {"mean": kf.mean[:, None], "covariance": kf.covariance()[:, None]}
    column = KalmanFilter(*(matrix[:, None] for matrix in (kf.F, kf.H, kf.Q, kf.R)), (4, 1), **start)
    assert_allclose(column.logpdf(y), table.T)
    assert kf.logpdf(y[:0, None]).shape == (0, 4)


def test_no_array_is_shared_with_the_caller(rng):
    given = matrices(rng, 2, 2) | {"mean": np.ones(2), "covariance": np.eye(2)}
    kf, F = KalmanFilter(**given), given["F"].copy()
    for array in (*given.values(), kf.mean, kf.factors()):
        array[...] = 0
    assert_array_equal(kf.F, F)
    assert_array_equal(state_of(kf), [1, 1, 1, 0, 0, 1])
    with pytest.raises(ValueError, match="read-only"):
        kf.Q[0, 0] = 2
    with pytest.raises(AttributeError):
        kf.Q = 2


def test_none_in_a_list_is_a_gap():
    kf = KalmanFilter([[1.0]], [[1.0], [1.0]], 0.0, 1.0, mean=0.0, covariance=4.0)
    assert_allclose(kf.scan([[None, 5], [None, None]], record="mean")["mean"], [[4.0], [4.0]])
