"""Files of format 3 open, and continue like objects that were made here by the same calls."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.paths import FIXTURES

import cholup

ROWS = (np.arange(2 * 6 * 3) ** 3 % 101 / 32 - 1.5).reshape(2, 6, 3)
START = np.datetime64("2024-03-31T00:59:59.999999999")


def feed_regression(model, lap):
    """It ends with a sample of no weight, so its fading is pending."""
    for step in range(6):
        table = pd.DataFrame(ROWS[:, step], columns=["a", "b", "y"])
        model.update(table[["b", "a"] if lap else ["a", "b"]], table[["y"]], weight=(5 - step) / 2)
    return model.coef, model.count, model.factors()


def feed_gaussian(model, lap):
    model.update_many(ROWS, times=START + (100 * lap + np.arange(12).reshape(2, 6) ** 2 // 2).astype("m8[ns]"))
    return model.mean, model.count, model.covariance(), (model.time - START).astype(np.int64)


def feed_bank(bank, lap):
    """The last pivot is tiny, and counts only because it was given."""
    bank.update(ROWS[:, lap, :2], mask=[True, False])
    return bank.factors(), bank.logdet()


def feed_filter(tracker, lap):
    tracker.scan(ROWS[..., lap : lap + 1], record="mean")
    return tracker.mean, tracker.covariance()


SAVED = {
    "pending": (lambda: cholup.RecursiveLeastSquares(2, 2, targets=1, forgetting=0.9, ridge=0.5), feed_regression),
    "halflife": (lambda: cholup.StreamingCovariance(3, 2, halflife=np.timedelta64(50, "ns")), feed_gaussian),
    "bank": (lambda: cholup.CholeskyBank.from_factors([[[2, 0], [1, 1e-20]]] * 2), feed_bank),
    "kalman": (
        lambda: cholup.KalmanFilter(
            [[1, 1], [0, 1]], [[1, 0]], np.eye(2), [[[1]], [[2]]], 2, mean=[0, 0], covariance=np.eye(2)
        ),
        feed_filter,
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_it_opens_and_continues(cpu_backend, name):
    """Each was saved after lap 0."""
    make, feed = SAVED[name]
    saved, fresh = cholup.load(FIXTURES / f"{name}_format_3.npz"), make()
    feed(fresh, 0)
    assert saved.__getstate__()["settings"] == fresh.__getstate__()["settings"]
    for actual, expected in zip(feed(saved, 1), feed(fresh, 1), strict=True):
        assert np.isfinite(actual).all()
        assert_allclose(actual, expected, rtol=1e-12)
