"""Models that forget by time, against sums that are weighted directly."""

import datetime
import pickle
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cholup
from cholup import RecursiveLeastSquares, Status, StreamingCovariance

HALFLIFE = 40.0


def stream(items, rows, dim, dtype=float):
    rng = np.random.default_rng(rows)
    X = rng.standard_normal((items, rows, dim)).astype(dtype)
    X += 1j * rng.standard_normal(X.shape) if dtype is complex else 0
    y, weight = X.sum(-1) + rng.standard_normal((items, rows)), rng.choice([0, 0.5, 1, 2], (items, rows))
    return X, y, weight, rng.choice([0, 0.25, 1.5], (items, rows)).cumsum(1) - 20, rng.random((items, rows)) < 0.8


def assert_fit(model, X, y, weight, times, used):
    for i in range(len(X)):
        t, x = times[i][used[i]], X[i][used[i]]
        w = weight[i][used[i]] * 0.5 ** ((t.max() - t) / HALFLIFE)
        assert model.time[i] == t.max()
        assert_allclose(model.count[i], w.sum(), rtol=1e-12)
        if isinstance(model, StreamingCovariance):
            assert_allclose(model.mean[i], w @ x / w.sum(), atol=1e-12)
            assert_allclose(model.covariance()[i], np.cov(x.T, aweights=w), atol=1e-11)
        else:
            ridge = model.ridge * (0.5 ** (np.ptp(t) / HALFLIFE) if model.ridge_fades else 1)
            G = (x.conj().T * w) @ x + ridge * np.eye(model.dim)
            assert_allclose(model.coef[i], np.linalg.solve(G, (x.conj().T * w) @ y[i][used[i]]), atol=1e-10)


def make(kind, dim, items, **settings):
    if kind == "gaussian":
        return StreamingCovariance(dim, items, halflife=HALFLIFE, weighting="reliability", **settings)
    ridge = 0.0 if kind == "plain" else 3.0
    return RecursiveLeastSquares(dim, items, halflife=HALFLIFE, ridge=ridge, ridge_fades=kind == "fading", **settings)


def data(model, X, y):
    return (X,) if isinstance(model, StreamingCovariance) else (X, y)


kinds = pytest.mark.parametrize("kind", ["gaussian", "plain", "held", "fading"])


@kinds
@pytest.mark.parametrize("items, rows, dim", [(11, 40, 3), (1, 3000, 2), (2, 200, 50)])
def test_every_call_weighs_by_age(cpu_backend, kind, items, rows, dim):
    X, y, weight, times, used = whole = stream(items, rows, dim)
    block, scanned, indexed, scanned_by_index = models = [make(kind, dim, items) for _ in range(4)]
    given = {"weight": weight, "times": np.where(used, times, np.nan), "mask": used}
    block.update_many(*data(block, X, y), **given)
    scanned.scan(*data(block, X, y), record="count", **given)
    long = {name: value.T.ravel() for name, value in given.items()} | {"index": np.tile(np.arange(items), rows)}
    samples = data(block, X.swapaxes(0, 1).reshape(-1, dim), y.T.ravel())
    indexed.update(*samples, **long)
    scanned_by_index.scan(*samples, record="count", **long)
    models.append(make(kind, dim, items))
    for row in range(min(rows, 200)):
        models[-1].update(*data(block, X[:, row], y[:, row]), **{name: value[:, row] for name, value in given.items()})
    models[-1].update_many(*data(block, X[:, 200:], y[:, 200:]), **{k: v[:, 200:] for k, v in given.items()})
    for model in models:
        assert_fit(model, *whole)


@kinds
@pytest.mark.parametrize("items, dtype", [(1, float), (11, float), (9, complex)])
def test_merging_goes_by_time(cpu_backend, kind, items, dtype):
    X, y, weight, times, used = whole = stream(items, 60, 3, dtype)
    for share in np.arange(60) < 25, np.arange(60) % 3 == 0, weight > 0, np.zeros(60, bool):
        for own in share, ~share:
            first, second = (make(kind, 3, items, dtype=dtype) for _ in range(2))
            first.update_many(*data(first, X, y), weight=weight, times=times, mask=used & own)
            second.update_many(*data(first, X, y), weight=weight, times=times, mask=used & ~own)
            first.merge(second)
            assert_fit(first, *whole)


def test_the_time_of_rows_with_no_y_still_passes(cpu_backend):
    X, y, _, times, used = stream(3, 50, 2)
    y, masked, failing = np.where(used, y, np.nan), make("plain", 2, 3), make("plain", 2, 3)
    masked.update_many(X, y, times=times, mask=np.isfinite(y))
    status = failing.scan(X, y, times=times, record="coef", return_status=True)[1]
    assert_array_equal(status, ~used * Status.NOT_FINITE)
    for model in masked, failing:
        assert_fit(model, X, y, np.ones_like(times), times, used)


@pytest.mark.parametrize("items, rows, dim", [(9, 20, 2), (3, 60, 50), (3, 200_000, 1)])
def test_a_bad_time_rejects_its_block(cpu_backend, items, rows, dim):
    model, times = make("gaussian", dim, items), np.tile(np.arange(1.0, rows + 1), (items, 1))
    model.update(np.ones((items, dim)), times=0)
    times[0, 5], times[0, -1], times[1, -2] = 2, np.nan, np.inf
    status = model.update_many(np.zeros((items, rows, dim)), times=times, return_status=True)
    assert_array_equal(status[:3], [Status.OUT_OF_ORDER, Status.NOT_FINITE, Status.OK])
    assert_array_equal([model.time[:3], model.n_samples[:3]], [[0, 0, rows], [1, 1, rows + 1]])


@kinds
@pytest.mark.parametrize("late", [None, 0, 1000])
def test_a_long_series_is_scanned_as_its_pieces_are(cpu_backend, kind, late):
    X, y, weight, times, used = (part[0] for part in stream(1, 2400, 2))
    used[300:700], weight[1200:1700], X[50], times[60] = False, 0, np.nan, np.nan
    if late is not None:
        times[late], used[late] = -100, True
    whole, pieces, name = make(kind, 2, ()), make(kind, 2, ()), "mean" if kind == "gaussian" else "coef"

    def scan(model, rows):
        given = {"weight": weight[rows], "times": times[rows], "mask": used[rows], "min_samples": 5}
        path, status = model.scan(*data(model, X[rows], y[rows]), record=[name, "count"], return_status=True, **given)
        return np.column_stack([path[name], path["count"], status])

    for model in whole, pieces:
        model.update(*data(model, X[0], y[0]), times=-50)
    expected = np.concatenate([scan(pieces, slice(first, first + 200)) for first in range(0, 2400, 200)])
    assert_allclose(scan(whole, slice(None)), expected, rtol=1e-10, atol=1e-12)
    assert np.count_nonzero(expected[:, -1] == Status.OUT_OF_ORDER) == (late is not None) and whole.time == pieces.time


def test_a_bad_time_fails_only_its_row(cpu_backend):
    model, rows = StreamingCovariance(1, halflife=1), [[1], [9], [9], [np.nan], [1], [1]]
    path, status = model.scan(rows, times=[5, 4, np.nan, 99, 5, 6], record="count", return_status=True)
    assert_array_equal([status, path["count"]], [[0, 8, 2, 2, 0, 0], [1, 1, 1, 1, 2, 2]])
    with pytest.raises(cholup.FactorError, match=r"OUT_OF_ORDER.*sort by time"):
        model.update([1.0], times=0)
    model.update([0.0], weight=0, times=1e6)
    assert (model.time, model.count, model.mean) == (1e6, 0, 1)


TICKS = [1_711_846_799_999_999_999, None, 1_711_846_800_000_000_001]  # the clocks change between them
DATES = pd.DatetimeIndex(np.array(TICKS, "M8[ns]"), tz="UTC").tz_convert("Europe/Berlin")
ARROW = pa.array(DATES)
COLUMNS = [DATES, pd.Series(DATES), list(DATES), DATES.to_numpy("M8[ns]"), ARROW, pa.chunked_array([ARROW])]
COLUMNS += [pl.Series(ARROW), pd.Series(ARROW, dtype=pd.ArrowDtype(ARROW.type)), pd.Series(DATES).astype("category")]
INTEGERS = [TICKS, pd.Series(TICKS, dtype="Int64"), pl.Series(TICKS), pa.array(TICKS), [TICKS[0], np.nan, TICKS[2]]]


@pytest.mark.parametrize("halflife, columns", [(pd.Timedelta(2, "ns"), COLUMNS), (2, INTEGERS)])
def test_times_are_exact(halflife, columns):
    for times in columns:
        model = StreamingCovariance(1, halflife=halflife)
        path, status = model.scan(np.ones((3, 1)), times=times, record="count", return_status=True)
        assert_array_equal([status, path["count"]], [[0, 2, 0], [1, 1, 1.5]])
        assert model.time == (float(TICKS[2]) if columns is INTEGERS else np.datetime64(TICKS[2], "ns"))


@pytest.mark.parametrize("year", [1500, 2024])
def test_units_and_zones_mix(year):
    model = StreamingCovariance(1, halflife=datetime.timedelta(days=1))
    assert model.halflife == datetime.timedelta(days=1) and np.isnat(model.time)
    zoned = datetime.datetime(year, 1, 3, 9, tzinfo=zoneinfo.ZoneInfo("Etc/GMT-9"))
    day = datetime.date(year, 1, 4)
    for time in np.datetime64(f"{year}-01"), datetime.datetime(year, 1, 2), zoned, day, pa.scalar(day):
        model.update([1.0], times=time)
    model.update_many([[1.0]], times=pl.Series([day]))
    assert model.count == 3.875 and model.time == np.datetime64(day)


def test_a_table_has_a_time_for_each_item_and_row():
    table = pd.DataFrame({"a": DATES[[0, 0]], "b": DATES[[0, 2]]})
    for times in table, pl.from_pandas(table), pa.table(table), [DATES[[0, 0]], DATES[[0, 2]]]:
        model = StreamingCovariance(1, 2, halflife=np.timedelta64(2, "ns"))
        model.update_many(np.ones((2, 2, 1)), times=times)
        assert_array_equal(model.count, [2, 1.5])


@pytest.mark.parametrize("halflife", [2.0, np.timedelta64(2, "ns")])
def test_items_keep_their_clocks(halflife, tmp_path):
    times = (TICKS[0] + np.array([0, 2, 4])).astype(np.int64 if isinstance(halflife, float) else "M8[ns]")
    model = StreamingCovariance(1, 3, halflife=halflife)
    model.update(np.ones((3, 1)), times=times)
    model.save(tmp_path / "model.npz")
    joined, filled = cholup.concatenate([model.take([0]), model.take([1, 2])]), model.take([2, 2, 2])
    filled.put([1, 0], model.take([1, 0]))
    for twin in model.copy(), pickle.loads(pickle.dumps(model)), cholup.load(tmp_path / "model.npz"), joined, filled:
        assert twin.halflife == halflife and "halflife" in repr(twin)
        assert_array_equal(twin.update(np.ones((3, 1)), times=times[1], return_status=True), [0, 0, 8])
        assert_array_equal(twin.count, [1.5, 2, 1])
    model.reset(index=2)
    assert_array_equal(np.isnan(model.time), [False, False, True])
    model.update([1.0], times=times[0], index=2)
    assert model.time[2] == model.time[0]


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"halflife": 0}, "positive"),
        ({"halflife": np.timedelta64("NaT", "s")}, "positive"),
        ({"halflife": np.timedelta64(1, "M")}, "no fixed length"),
        ({"halflife": datetime.timedelta(days=300_000_000)}, "too long"),
        ({"halflife": np.timedelta64(10**12, "D")}, "too long"),
        ({"halflife": "3D"}, "Timedelta"),
        ({"halflife": 1, "window": 3}, "exclude"),
        ({"halflife": 1, "forgetting": 0.9}, "exclude"),
        ({"halflife": 1, "device": "cuda"}, "CPU only"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        RecursiveLeastSquares(2, **settings)


@pytest.mark.parametrize(
    "halflife, arguments, message",
    [
        (1, {}, "times is missing"),
        (None, {"times": 1}, "make it with halflife="),
        (1, {"times": 1, "forgetting": 0.5}, "exclude"),
        (1, {"times": DATES[[0, 2]]}, "with a timedelta"),
        (pd.Timedelta("1D"), {"times": [1, 2]}, "pass datetimes"),
        (pd.Timedelta("1D"), {"times": pd.Series(["2024-01-01"] * 2)}, "text: parse it"),
        (1, {"times": [1, 2, 3]}, "times has shape"),
        (1, {"times": pd.Series([1, 2], index=[1, 0])}, "times has the row labels"),
    ],
)
def test_bad_times(halflife, arguments, message):
    model = StreamingCovariance(1, 2, halflife=halflife)
    with pytest.raises((TypeError, ValueError), match=message):
        model.update(pd.DataFrame({"a": [1.0, 2.0]}) if arguments else np.ones((2, 1)), **arguments)
    assert not model.count.any()


def test_what_a_half_life_rules_out(monkeypatch, tmp_path):
    model = RecursiveLeastSquares(1, halflife=1)
    with pytest.raises(ValueError, match="under forgetting"):
        _ = model.stderr
    for other in None, 2, np.timedelta64(1, "ns"), np.timedelta64(1, "us"):
        with pytest.raises(ValueError, match="halflife="):
            model.merge(RecursiveLeastSquares(1, halflife=other))
    model.save(tmp_path / "model.npz")
    monkeypatch.setattr("cholup._saving.state.launcher_named", lambda device: None)
    with pytest.raises(TypeError, match="halflife, which works on the CPU only"):
        cholup.load(tmp_path / "model.npz", device="cuda")
    with pytest.raises(ValueError, match="fit takes no times"):
        pytest.importorskip("cholup.dask").fit(model, np.ones((2, 1)), np.ones(2))
