"""Models refuse bad settings and arguments by name, before anything changes."""

import numpy as np
import pytest
from support.checks import assert_status
from support.models import Tracked, assert_same_readings, covariance, regression

from cholup import CholeskyBank, RecursiveLeastSquares, Status

some_variants = pytest.mark.parametrize("variant", ["covariance", "regression-window"])


@pytest.mark.parametrize("make", [covariance, regression])
def test_settings(backend, make):
    for name, values in {
        "dim": [-1],
        "batch": [-1, (2, -1)],
        "forgetting": [0, -0.5, 1.01, np.nan, np.inf],
        "ridge": [-1e-9, np.nan, np.inf],
        "window": [0, -1],
    }.items():
        for value in values:
            with pytest.raises(ValueError, match=name):
                make(backend, **{"dim": 2, name: value})
    for name, value in [("dim", 2.0), ("window", 2.5), ("window", True), ("ridge", 1j), ("dtype", np.int64)]:
        with pytest.raises(TypeError, match=name):
            make(backend, **{"dim": 2, name: value})
    with pytest.raises(ValueError, match="window and forgetting"):
        make(backend, 2, window=5, forgetting=0.9)


def test_regression_settings(backend):
    for name, value in [("targets", -1), ("rcond", -1e-9), ("rcond", 1.0), ("rcond", np.nan)]:
        with pytest.raises(ValueError, match=name):
            regression(backend, 2, **{name: value})
    for name, value in [("targets", 1.5), ("ridge_fades", 1)]:
        with pytest.raises(TypeError, match=name):
            regression(backend, 2, **{name: value})
    with pytest.raises(ValueError, match="forgetting"):
        _ = regression(backend, 2, forgetting=0.9).stderr


@some_variants
def test_arguments(backend, rng, variant):
    tracked = Tracked.variant(backend, variant, 2, 3).feed(rng, 5)
    model, before = tracked.model, tracked.readings()
    one, block = tracked.split(tracked.rows(rng, 3)), tracked.split(tracked.rows(rng, 3, 4))
    query = model.predict if tracked.fits else model.logpdf
    for error, message, call in [
        (ValueError, "update_many", lambda: model.update(*block)),
        (ValueError, r"update\b", lambda: model.update_many(*one)),
        (ValueError, "x", lambda: model.update(np.ones((3, 5)), *one[1:])),
        (ValueError, "x", lambda: model.update(np.ones(2), *one[1:])),
        (ValueError, "x", lambda: query(np.ones((3, 5)))),
        (ValueError, "x", lambda: query(np.ones((4, 2)))),
        (ValueError, "weight", lambda: model.update(*one, weight=-1.0)),
        (ValueError, "weight", lambda: model.update_many(*block, weight=-1.0)),
        (ValueError, "weight", lambda: model.update(*one, weight=np.ones(4))),
        (ValueError, "weight", lambda: model.update_many(*block, weight=np.ones(4))),
        (ValueError, "mask", lambda: model.update(*one, mask=np.ones((3, 1)))),
        (ValueError, "mask", lambda: model.reset(np.ones(4))),
        (ValueError, "mask", lambda: model.reset([1, np.nan, 0])),
        (ValueError, "size", lambda: model.sample(-1)),
        (TypeError, "index", lambda: model.update(*one, index=[True, False, True])),
        (TypeError, "complex", lambda: model.update(one[0] + 1j, *one[1:])),
        (TypeError, "return_status", lambda: model.update(*one, return_status=1)),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert_same_readings(tracked.readings(), before)


@some_variants
@pytest.mark.parametrize(
    ("name", "values", "error"),
    [("weight", [1, -1, 1], ValueError), ("mask", [1, np.nan, 1], ValueError), ("index", [0, 3, 2], IndexError)],
)
def test_bad_values_in_arrays(backend, rng, variant, name, values, error):
    """The host refuses the call; a GPU cannot without waiting, and fails the item."""
    tracked = Tracked.variant(backend, variant, 2, 3).feed(rng, 19)
    before, sample = tracked.readings(), tracked.split(tracked.rows(rng, 3))
    if backend.device == "cpu":
        with pytest.raises(error, match=name):
            tracked.model.update(*sample, **{name: values})
    else:
        status = tracked.model.update(*sample, **{name: values}, return_status=True)
        assert_status(status, [Status.OK, Status.INVALID_ARGUMENT, Status.OK])
    assert_same_readings(tracked.readings(), before, ... if backend.device == "cpu" else 1)


@pytest.mark.parametrize("variant", ["covariance", "regression"])
def test_a_skipped_sample_may_hold_anything(backend, rng, variant):
    tracked = Tracked.variant(backend, variant, 2, 3)
    tracked.update(tracked.rows(rng, 3), weight=[1, -1, 2], mask=[1, 0, 1], index=[0, 99, 0])
    assert tracked.model.count.tolist() == [3, 0, 0]


@pytest.mark.parametrize(
    ("targets", "shape"), [(None, ()), (None, (3, 1)), (None, (4,)), (1, (3,)), (3, (3,)), (2, (3, 1)), (2, (2,))]
)
def test_y_has_all_its_axes(backend, targets, shape):
    model = regression(backend, 2, 3, targets=targets)
    with pytest.raises(ValueError, match="y has shape"):
        model.update(np.ones((3, 2)), np.ones(shape))
    assert not model.count.any()


@pytest.mark.parametrize("make", [covariance, regression])
def test_merge_needs_equal_settings(backend, make):
    model, different = make(backend, 2, 3), [{"dim": 3}, {"batch": 1}, {"batch": (3, 1)}, {"dtype": np.float32}]
    different += [{"forgetting": 0.9}, {"ridge": 1.0}, {"window": 4}]
    if make is regression:
        different += [{"targets": 1}, {"ridge_fades": True}, {"rcond": 1e-3}]
    for settings in different:
        with pytest.raises(ValueError, match="other"):
            model.merge(make(backend, **{"dim": 2, "batch": 3} | settings))
    for other in [CholeskyBank(2, 3), (regression if make is covariance else covariance)(backend, 2, 3), None]:
        with pytest.raises(TypeError, match="other"):
            model.merge(other)
    with pytest.raises(ValueError, match="window"):
        make(backend, 2, window=4).merge(make(backend, 2, window=4))


def test_a_deficient_regression_with_no_targets_has_a_rank(backend):
    model = RecursiveLeastSquares(2, targets=0, device=backend.device)
    model.update(backend.array(np.ones(2)), backend.array(np.ones(0)))
    assert (int(model.rank), model.coef.shape) == (1, (0, 2))
