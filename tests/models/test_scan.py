"""The CPU's `scan` against a direct calculation, by each way into its kernel."""

from itertools import pairwise

import numpy as np
import pytest
from support import scans
from support.scans import MAIN, SETTINGS, Series, awkward, check_scan, draw, make, records, split

from cholup import RecursiveLeastSquares, Status


@pytest.mark.parametrize("name", SETTINGS)
def test_lanes_that_failures_put_out_of_phase(cpu_backend, any_dtype, rng, name):
    model = make(name, 11, dtype=any_dtype)
    rows, keywords = awkward(rng, model, 11, 30)
    check_scan(model, rows, min_samples=2 * (any_dtype.char in "fF"), items=[(1,), (7,), (10,)], **keywords)


@pytest.mark.parametrize("name", SETTINGS)
def test_a_skewed_index(cpu_backend, rng, name):
    model, index = make(name, 13), np.minimum(rng.geometric(0.3, 80), 12) * 5 % 13
    rows, keywords = awkward(rng, model, 80)
    check_scan(model, rows, index=index, **keywords)


@pytest.mark.parametrize("name", SETTINGS)
def test_each_name_alone(cpu_backend, rng, name):
    """What is recorded decides how much the kernel solves, and when."""
    rows = draw(rng, make(name), 9, 20)
    paths = [make(name, 9).scan(*split(make(name), rows), record=record) for record in records(make(name))]
    Series(make(name), rows[5]).check({record: values[5] for path in paths for record, values in path.items()})


@pytest.mark.parametrize("name", MAIN)
def test_a_stream_cut_anywhere(cpu_backend, rng, name):
    rows, keywords = awkward(rng, make(name), 5, 18)
    series = Series(make(name), rows[3], **{key: value[3] for key, value in keywords.items()})
    for cuts in [*([0, cut, 18] for cut in range(0, 19, 2)), range(19)]:
        model, paths = make(name, 5), []
        for first, stop in pairwise(cuts):
            own = {key: value[:, first:stop] for key, value in keywords.items()}
            given = split(model, rows[:, first:stop])
            paths.append(model.scan(*given, record=records(model), min_samples=3, return_status=True, **own)[0])
            scans.queries(model)  # what it remembers must not outlive the next row
        series.check({key: np.concatenate([path[key][3] for path in paths]) for key in paths[0]}, min_samples=3)


@pytest.mark.parametrize("name", ["gaussian-ridge-reliability", "fit", "fit-held-ridge", "fit-window"])
@pytest.mark.parametrize(("dim", "dtype"), [(40, "f8"), (100, "f8"), (37, "c16")])
def test_one_wide_item(cpu_backend, rng, name, dim, dtype):
    settings = {"window": dim + 15} if "window" in name else {} if name == "fit" else {"forgetting": 0.99}
    model, count = make(name, dim=dim, dtype=dtype, **settings), 2 * dim + 40
    rows = draw(rng, model, count)
    rows[[3, dim + 20], -1] = np.nan
    check_scan(model, rows, mask=rng.random(count) < 0.95, at=[3, dim + 19, count - 1])


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize(("failures", "dtype"), [(0, "f8"), (0.001, "f8"), (0.1, "f8"), (0.001, "c16")])
def test_one_long_series(cpu_backend, rng, name, failures, dtype):
    """It is cut into stretches. The items of a full batch are not, and vouch for the rows between those checked."""
    model, count = make(name, dtype=dtype), 1900
    rows, keywords = awkward(rng, model, count, failures=failures)
    keywords["mask"][600:780] = False  # longer than a stretch
    at = [*range(0, count, 157), 779, 780, count - 1]
    path, _ = check_scan(model, rows, min_samples=5, at=at, **keywords)
    batched, shared = make(name, 5, dtype=dtype), {key: value[None] for key, value in keywords.items()}
    uncut, _ = batched.scan(*split(model, rows[None]), record=path, min_samples=5, return_status=True, **shared)
    for key, values in path.items():
        np.testing.assert_allclose(values, uncut[key][0], rtol=1e-7, atol=1e-10, err_msg=key)


@pytest.mark.parametrize("name", MAIN)
def test_two_long_series_in_several_waves(cpu_backend, rng, name):
    model, count = make(name, (1, 2), dtype=np.float32), 70_000
    rows, mask = draw(rng, model, 1, 1, count), rng.random((1, 2, count)) < 0.9
    rows[..., 66_000, 0] = np.nan
    check_scan(model, rows, mask=mask, at=[64_000, count - 1], items=[(0, 1)])


@pytest.mark.parametrize("name", ["gaussian-window", "fit-window"])
@pytest.mark.parametrize("window", [64, 150, 380])
@pytest.mark.parametrize("failing", [-40, 1000])
def test_a_window_as_long_as_a_stretch_or_longer(cpu_backend, rng, name, window, failing):
    model = make(name, window=window)
    rows = draw(rng, model, 2000)
    rows[failing, 0] = np.nan
    check_scan(model, rows, mask=rng.random(2000) < 0.9, at=[*range(0, 2000, 75), 1999])


@pytest.mark.parametrize("name", ["gaussian", "gaussian-forgetting", "gaussian-window", "fit", "fit-window"])
@pytest.mark.parametrize("places", [[700, 701], [300, 900, 1500], [1598, 1599]])
def test_overflow_in_a_long_series_is_reported_as_update_reports_it(cpu_backend, rng, name, places):
    model, stepped = make(name), make(name)
    rows = draw(rng, model, 1600)
    rows[places] = 1.5e308 * (-1) ** np.arange(len(places))[:, None]
    path, status = model.scan(*split(model, rows), record=records(model), return_status=True)
    expected = np.array([stepped.update(*split(model, row), return_status=True) for row in rows])
    # While a window holds such a row, whether a step meets it depends on where the window's laps begin.
    settled = ~np.isin(np.arange(1600), np.add.outer(places, np.arange(model.window or 0)))
    np.testing.assert_array_equal(status[settled], expected[settled])
    assert set(status) <= {Status.OK, Status.BAD_FACTOR} and not status[: places[0]].any()
    clean = places[0]
    Series(model, rows[:clean]).check({key: values[:clean] for key, values in path.items()}, at=[clean - 1])
    if model.window and places[-1] < 1590:
        Series(model, rows).check(path, at=[1599])


@pytest.mark.parametrize("name", ["fit", "fit-forgetting", "fit-window"])
@pytest.mark.parametrize("column", ["zero", "collinear"])
@pytest.mark.parametrize(("batch", "count"), [((9,), 20), ((), 1100)])
def test_deficient_rank(cpu_backend, rng, name, column, batch, count):
    model = make(name, batch)
    rows = draw(rng, model, *batch, count)
    rows[..., 2] = 0 if column == "zero" else 2 * rows[..., 0]
    check_scan(model, rows, at=range(0, count, count // 10), items=[(4,) * len(batch)])


@pytest.mark.parametrize("name", ["fit", "fit-forgetting"])
def test_groups_of_different_rank_side_by_side(cpu_backend, rng, name):
    """Several groups share the rotations, but each has its own solution."""
    model = make(name, 150)
    rows = draw(rng, model, 150, 12)
    rows[::7, :, 2], rows[3::11, :, 1] = 2 * rows[::7, :, 0], 0
    check_scan(model, rows, items=[(0,), (3,), (5,), (14,), (25,), (26,), (149,)])


@pytest.mark.parametrize("share", [1e-3, 0.2, 0.95])
def test_failed_rows_in_a_long_windowed_series_take_no_step(rng, share):
    X, y = rng.standard_normal((9000, 2)), rng.standard_normal(9000)
    y[100:][rng.random(8900) < share] = np.nan
    path, status = RecursiveLeastSquares(2, window=70).scan(X, y, record="coef", return_status=True)
    assert (status != 0).tolist() == np.isnan(y).tolist()
    for row in range(50, 9000, 37):
        kept = np.flatnonzero(np.isfinite(y[: row + 1]))[-70:]
        np.testing.assert_allclose(path["coef"][row], np.linalg.lstsq(X[kept], y[kept])[0], atol=1e-13)
