"""Tracks that come and go, and files and pickles of them."""

import copy
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kalman import RECORDS, assert_same_paths, observations, random_filter, state_of

import cholup
from cholup import KalmanFilter


def tracks(count, R=1.0, mean=0.0):
    return KalmanFilter([[1, 1], [0, 1]], [[1, 0]], 0.5, R, count, mean=mean, covariance=2)


def test_items_take_their_matrices_with_them(rng):
    kf, Y = random_filter(rng, 3, 2, (5,), shared=False), observations(rng, 5, 4, 2)
    joined, target = cholup.concatenate([kf.take([3, 0]), kf.take([]), kf.take(-1)]), random_filter(rng, 3, 2, (3,))
    target.put([2, 0], kf.take([4, 3]))
    target.put(1, kf.take(0))
    expected = {name: values[[3, 0, 4]] for name, values in kf.copy().scan(Y, record=RECORDS).items()}
    for moved in joined, target:
        assert_array_equal(moved.Q, kf.Q[[3, 0, 4]])
        assert_same_paths(moved.scan(Y[[3, 0, 4]], record=RECORDS), expected)


def test_shared_matrices_stay_shared():
    kf = cholup.concatenate([tracks(0, R=7), tracks(2), tracks((), mean=5)]).take([2, 0, 1])
    kf.put([1], tracks(1, mean=3))
    assert (kf.F.shape, kf.R.shape, kf.take([]).R.shape, kf.mean[:, 0].tolist()) == ((2, 2), (1, 1), (1, 1), [5, 3, 0])
    earlier = kf.take([0, 1])
    kf.put(2, tracks((), R=4))
    assert (kf.F.shape, kf.R.ravel().tolist(), earlier.R.tolist()) == ((2, 2), [1, 1, 4], [[1]])
    kf.put([1, 2, 0], kf)
    assert (kf.R.ravel().tolist(), kf.mean[:, 0].tolist()) == ([4, 1, 1], [0, 5, 3])


def test_a_filter_with_no_items_works():
    kf = tracks(2, R=[[[1]], [[2]]]).take([])
    kf.predict()
    kf.update(np.empty((0, 1)))
    kf.update([[1.0]], index=[-1], mask=[0])
    assert kf.mahalanobis(np.ones((4, 1, 1))).shape == (4, 0)
    assert kf.smooth(np.empty((0, 3, 1)), record="mean")["mean"].shape == (0, 3, 2)
    assert cholup.concatenate([kf, kf, tracks(2)]).R.shape == (1, 1)


def test_only_alike_filters_exchange_items(rng):
    with pytest.raises(ValueError, match="observed=2, but must have observed=1"):
        tracks(2).put(0, random_filter(rng, 2, 2))
    with pytest.raises(TypeError, match="must be a KalmanFilter"):
        cholup.concatenate([tracks(2), cholup.CholeskyBank(2)])


def through_a_file(kf, path):
    kf.save(path)
    return cholup.load(path)


WAYS = {
    "file": through_a_file,
    "pickle": lambda kf, _: pickle.loads(pickle.dumps(kf)),
    "deepcopy": lambda kf, _: copy.deepcopy(kf),
    "copy": lambda kf, _: kf.copy(),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("batch", "shared"), [((), True), ((3,), True), ((2, 3), False), ((1,), False), ((0,), False)])
def test_a_restored_filter_continues_to_the_bit(rng, dtype, tmp_path, way, batch, shared):
    kf, Y = random_filter(rng, 3, 2, batch, shared, dtype=dtype), observations(rng, *batch, 4, 2)
    kf.scan(Y, record=())
    restored = WAYS[way](kf, tmp_path / "filter.npz")
    assert (type(restored), restored.batch, restored.dtype) == (KalmanFilter, batch, dtype)
    assert restored.Q.shape == kf.Q.shape
    assert_same_paths(restored.scan(Y, record=RECORDS), kf.scan(Y, record=RECORDS))
    assert_array_equal(state_of(restored), state_of(kf))


def test_the_entries_of_a_file(tmp_path):
    tracks(3, R=[[[1]], [[2]], [[3]]]).save(path := tmp_path / "filter.npz")
    with np.load(path) as file:
        entries = dict(file)
    settings = json.loads(entries["settings"].item())
    assert settings == {"states": 2, "observed": 1, "batch": [3], "dtype": "float64", "shared": ["F", "H", "Q"]}
    assert [entries[name].shape for name in ("mean", "triangles", "F", "R")] == [(3, 2), (3, 3), (2, 2), (3, 1, 1)]
    for changed in {"shared": []}, {"shared": None}, {"states": 3}, {"dtype": "int8"}:
        np.savez(path, **entries | {"settings": json.dumps(settings | changed)})
        with pytest.raises(ValueError, match="damaged"):
            cholup.load(path)


class Named(KalmanFilter):
    pass


def test_a_subclass_keeps_its_attributes():
    kf = Named([[1]], [[1]], 1, 1, 2, mean=0, covariance=1)
    kf.names = ["a", "b"]
    for twin in kf.take([0]), pickle.loads(pickle.dumps(kf)), kf.copy():
        assert (type(twin), twin.names) == (Named, ["a", "b"])
