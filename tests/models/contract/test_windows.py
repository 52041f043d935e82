"""A window holds each item's last steps, and nothing of the steps before."""

import numpy as np
import pytest
from support.checks import assert_scalars
from support.models import Tracked, covariance, regression

from cholup import RecursiveLeastSquares, Status, StreamingCovariance

both_kinds = pytest.mark.parametrize("kind", [StreamingCovariance, RecursiveLeastSquares])


def test_known_coefficients(backend, dtype):
    model, seen = regression(backend, 1, window=3, dtype=dtype), []
    for y in [1.0, 2.0, 4.0, 8.0, 16.0]:
        model.update([1.0], y)
        seen.append(model.coef[0])
    assert_scalars(np.array(seen), [1, 3 / 2, 7 / 3, 14 / 3, 28 / 3])


@pytest.mark.parametrize(("values", "variance"), [([1e9, 1, 2, 3], 1), ([0.1, 7, 0.3, 0.3, 0.3], 0)])
def test_known_variances(backend, dtype, values, variance):
    by_row, by_block = (covariance(backend, 1, window=3, dtype=dtype) for _ in range(2))
    for value in values:
        by_row.update([value])
    by_block.update_many([[value] for value in values])
    for model in (by_row, by_block):
        assert_scalars(model.covariance(), [[variance]])


@both_kinds
@pytest.mark.parametrize(("window", "dim"), [(1, 2), (2, 2), (16, 2), (17, 2), (33, 2), (41, 19)])
def test_at_every_step(backend, rng, kind, window, dim):
    tracked = Tracked(backend, kind, dim, window=window).feed(rng, window - 1)
    for _ in range(window + 3):
        tracked.update(tracked.rows(rng), weight=int(rng.integers(1, 4)), mask=bool(rng.random() < 0.9))
        tracked.check()


@both_kinds
@pytest.mark.parametrize("window", [3, 35])
def test_items_out_of_step(backend, rng, kind, window):
    """Skipped samples take a step, failed ones and items that are not named do not."""
    tracked = Tracked(backend, kind, 2, 5, window=window)
    for _ in range(5):
        rows, index = tracked.rows(rng, 30), rng.choice(5, 30, p=[0.4, 0.3, 0.2, 0.1, 0])
        bad, mask = rng.random(30) < 0.2, rng.random(30) < 0.8
        rows[bad, -1] = np.nan
        status = tracked.update(rows, index=index, mask=mask, return_status=True)
        np.testing.assert_array_equal(status, Status.NOT_FINITE * (bad & mask))
        tracked.update(tracked.rows(rng, 5), mask=rng.random(5) < 0.7)
        tracked.update_many(tracked.rows(rng, 5, 4), mask=rng.random((5, 4)) < 0.7)
        tracked.check()


@both_kinds
@pytest.mark.parametrize("window", [6, 20])
def test_an_outlier_leaves_no_trace(backend, dtype, rng, kind, window):
    """Item i meets its outlier at step i, so one has just lost it at every place in the window."""
    tracked = Tracked(backend, kind, 2, window, window=window, dtype=dtype)
    for step in range(2 * window):
        rows = tracked.rows(rng, window)
        rows[np.arange(window) == step] *= np.finfo(dtype).max ** 0.4
        tracked.update(rows)
        if step >= window:
            tracked.check([(step - window,)])


@both_kinds
def test_skipped_steps_empty_the_window(backend, rng, kind):
    tracked = Tracked(backend, kind, 2, window=4).feed(rng, 6)
    for left in [3, 2, 1, 0, 0]:
        tracked.update(tracked.rows(rng), mask=False)
        assert tracked.model.count == left
        tracked.check()


@both_kinds
def test_a_block_longer_than_the_window(backend, rng, kind):
    tracked = Tracked(backend, kind, 2, 3, window=18).feed(rng, 5)
    rows = tracked.rows(rng, 3, 100)
    rows[:, 81] = 1e100
    tracked.update_many(rows, mask=rng.random((3, 100)) < 0.8)
    tracked.check()
    tracked.feed(rng, 3).check()


def test_the_rank_falls_when_a_direction_leaves(backend, dtype):
    model = regression(backend, 2, window=3, dtype=dtype)
    model.update([1e3, -3e3], 1e7)
    for scale, rank in [(0.1, 2), (0.7, 2), (0.3, 1)]:
        model.update([scale, 2 * scale], 5 * scale)
        assert model.rank == rank
    assert_scalars(model.coef, [1, 2], steps=3)


def test_a_ridge_never_leaves_the_window(backend):
    model = regression(backend, 1, window=2, ridge=2.0, ridge_fades=True)
    for _ in range(7):
        model.update([1.0], 3.0)
    assert_scalars(model.coef, [1.5])


@pytest.mark.parametrize("window", [3, 40])
@pytest.mark.parametrize("start", [0, 2, 37])
def test_values_that_overflow_the_factor_leave_like_any_others(backend, dtype, window, start):
    huge = 0.999 * float(np.finfo(dtype).max)
    values = np.array([*range(start), huge, huge, *range(2 * window + 1)], dtype)
    gaussian, fit = (make(backend, 1, window=window, dtype=dtype) for make in (covariance, regression))
    for step, value in enumerate(values):
        statuses = gaussian.update(value[None], return_status=True), fit.update([1.0], value, return_status=True)
        held = values[: step + 1][-window:]
        assert gaussian.count == fit.count == len(held)
        if held.max() < 1e9:
            assert statuses == (Status.OK, Status.OK) or values[step - window] > 1e9
        for mean in (gaussian.mean[0], fit.coef[0]):  # right, or plainly NaN while the large values are there
            if held.max() < 1e9 or not np.isnan(mean):
                assert_scalars(mean, (held.astype(np.float64) / len(held)).sum(), steps=window**2)


def test_a_window_that_overflows_only_when_queried_gives_nan(backend):
    model = covariance(backend, 1, window=3)
    for value in [1, 2, 1.7e308, -1.7e308]:
        model.update([value])
    assert model.count == 3
    assert np.isnan(model.mean).all()
    assert np.isnan(model.covariance()).all()
