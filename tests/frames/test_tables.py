"""A table as users hold it gives the result of a clean one, or a message that names the cause."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.processes import run_python

from cholup._frames.columns import Ranks
from cholup._frames.ordering import arrange
from cholup.frames import rolling_ols

LIBRARIES = {
    "pandas": lambda table: table,
    "pandas on Arrow": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda table: pl.from_arrow(pa.table(table)),
    "Arrow": lambda table: pa.concat_tables([pa.table(table)[:7], pa.table(table)[7:]]),
}
NEW_YORK = "America/New_York"


@pytest.fixture(params=LIBRARIES)
def held(request):
    return LIBRARIES[request.param]


@pytest.fixture
def clean(rng):
    """Three groups, in order, over the days around a clock change."""
    dates = np.tile(np.datetime64("2024-03-01", "s") + np.arange(20) * np.timedelta64(1, "D"), 3)
    values = {"y": rng.integers(-999, 999, 60) / 100, "x": rng.permutation(60) * 1.0}
    return pd.DataFrame({"id": np.repeat([0, 1, 2], 20), "date": dates} | values)


def fit(table, **settings):
    usual = {"y": "y", "x": "x", "by": "id", "time": "date", "window": "5D", "record": ["coef", "n_samples"]}
    result = rolling_ols(table, **usual | settings)
    assert type(result) is type(table)
    return np.column_stack([np.asarray(result[name]) for name in ["coef_intercept", "coef_x", "n_samples"]])


FORMS = {
    "text keys": ("id", lambda id: id.map({0: "b", 1: "", 2: "a"})),
    "categorical keys": ("id", lambda id: pd.Categorical(id.astype(str), ["9", "2", "0", "1"])),
    "keys beyond a float's digits": ("id", lambda id: id.astype("UInt64") + (2**63 - 1)),
    "keys far apart": ("id", lambda id: (id - 1) * (2**63 - 1)),
    "float keys": ("id", lambda id: id - 1.5),
    "dates as keys": ("id", lambda id: pd.to_datetime(id, unit="D")),
    "dates": ("date", lambda date: date.dt.date),
    "nanoseconds": ("date", lambda date: date.dt.as_unit("ns") + pd.Timedelta(1)),
    "before 1970": ("date", lambda date: date.dt.as_unit("ms") - pd.Timedelta(days=19_790)),
    "zoned dates": ("date", lambda date: date.dt.tz_localize(NEW_YORK)),
    "zoned instants": ("date", lambda date: date.dt.tz_localize("UTC").dt.tz_convert(NEW_YORK)),
    "categorical dates": ("date", lambda date: pd.Categorical(date, date.unique()[::-1])),
    "durations": ("date", lambda date: date - date[9]),
    "nullable": ("x", lambda x: x.astype("Int16")),
    "float32": ("x", lambda x: x.astype("float32")),
    "decimal": ("y", lambda y: y.map(lambda value: Decimal(f"{value:.2f}"))),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_and_order_gives_the_clean_result(form, clean, held, rng):
    (name, convert), rows = FORMS[form], rng.permutation(60)
    table = clean.assign(**{name: convert(clean[name])}).iloc[rows].reset_index(drop=True)
    given = held(table.copy())
    assert_allclose(fit(given), fit(clean)[rows], rtol=1e-12)
    assert given.equals(held(table))


@pytest.mark.parametrize("form", FORMS)
def test_missing_entries(form, clean, held):
    (name, convert), present = FORMS[form], clean.index % 7 != 3
    column = pd.Series(convert(clean[name]))
    result = fit(
        held(clean.assign(**{name: (column.astype("Int64") if column.dtype == "i8" else column).where(present)}))
    )
    assert_allclose(result[present], fit(clean[present]), rtol=1e-12)
    assert np.isnan(result[~present, :2]).all() == (result[~present, 2] == 0).all() == (name in ("id", "date"))


def test_several_keys_and_boolean_columns(clean, held):
    table = clean.assign(first=clean["id"] == 0, last=np.where(clean["id"] == 2, "yes", "no"))
    assert_array_equal(fit(held(table), by=["first", "last"]), fit(clean))
    flag = (clean["x"] % 2 == 0).astype("boolean").where(clean.index != 5)
    assert_array_equal(fit(held(clean.assign(x=flag))), fit(clean.assign(x=flag.astype(float))))


def test_rows_are_counted_in_order_of_any_time_or_of_the_table(clean, held, rng):
    expected, rows = fit(clean), rng.permutation(60)
    for time in clean["date"], clean.index % 20 - 9, (clean.index % 20 - 9) / 7:
        table = clean.assign(date=time).iloc[rows].reset_index(drop=True)
        assert_allclose(fit(held(table), window=5), expected[rows], rtol=1e-11)
    rows = clean["date"].argsort(kind="stable")
    assert_allclose(fit(held(clean.iloc[rows]), time=None, window=5), expected[rows], rtol=1e-11)


def test_pandas_indexes_and_labels(clean):
    expected = fit(clean)
    for table in clean.set_axis([7] * 60), clean.set_index(["id", "date"]), clean.set_index("date", drop=False):
        assert_array_equal(fit(table), expected)
        pd.testing.assert_index_equal(rolling_ols(table, "y", "x").index, table.index)
    assert_array_equal(fit(clean.assign(date=clean["date"].dt.to_period("D"))), expected)
    numbered = rolling_ols(clean.set_axis(range(4), axis=1), 2, 3, by=0, time=1, window="5D")
    assert_array_equal(numbered[["coef_intercept", "coef_3"]], expected[:, :2])


def test_rarer_forms_of_one_library(clean):
    expected, text = fit(clean), pl.col("id").cast(pl.String).cast(pl.Categorical)
    assert_array_equal(fit(pl.from_pandas(clean).with_columns(text)), expected)
    views = pl.from_pandas(clean).with_columns(text).to_arrow(compat_level=pl.CompatLevel.newest())
    assert_array_equal(fit(views), expected)
    assert_array_equal(fit(clean.assign(date=clean["date"].dt.tz_localize(f"dateutil/{NEW_YORK}"))), expected)
    assert_array_equal(fit(clean.assign(a=1, b=2).rename(columns={"b": "a"})), expected)
    with pytest.raises(ValueError, match="'x' 2 times"):
        fit(clean.assign(a=1).rename(columns={"a": "x"}))


def test_ways_to_write_a_window(clean, held):
    for window in "4d 1ns", "120h", "4.5 days", datetime.timedelta(5), np.timedelta64(5, "D"), pd.Timedelta("4D1ns"):
        assert_array_equal(fit(held(clean.assign(date=clean["date"].dt.date)), window=window), fit(clean))
    for window in 10**30, "99999999W":
        assert_array_equal(fit(held(clean), window=window), fit(clean, window=None))


def test_tables_with_nothing_to_fit(clean, held):
    assert fit(held(clean[:0])).shape == fit(held(clean[:0]), window=5).shape == (0, 3)
    assert_array_equal(fit(held(clean[:1])), [[np.nan, np.nan, 1]])
    for name in "id", "date", "y":
        assert_array_equal(fit(held(clean.assign(**{name: None}))), [[np.nan, np.nan, 0]] * 60)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda t: t.assign(date=t["date"].astype(str)), TypeError, "'date'.*text: convert"),
        (lambda t: t.assign(date=t.index), TypeError, "'date'.*numbers.*count rows"),
        (lambda t: t.assign(x=t["x"].astype(str)), TypeError, "'x'"),
        (lambda t: t.assign(x=t["date"]), TypeError, "'x'"),
        (lambda t: t.assign(y=t["y"].where(t.index != 4, -np.inf)), ValueError, "'y'.*infinity.*row 4"),
        (lambda t: t.rename(columns={"date": "dates"}), ValueError, "time names 'date'.*mean 'dates'"),
    ],
)
def test_bad_columns(change, error, message, clean, held):
    with pytest.raises(error, match=message):
        fit(held(change(clean)))


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"window": 10, "min_samples": 20}, ValueError, "min_samples is 20.*10 rows"),
        ({"min_samples": 6}, ValueError, "min_samples is 6.*no window"),
        ({"window": 10, "by": None}, ValueError, "'date' occur twice, in rows 0 and 20"),
        ({"window": None, "halflife": 10, "by": None}, ValueError, "twice.*halflife counts rows"),
        ({"halflife": 3}, ValueError, "exclude"),
        ({"time": None}, ValueError, "time="),
        ({"window": "3m"}, ValueError, "no fixed length"),
        ({"window": np.timedelta64(1, "M")}, ValueError, "no fixed length"),
        ({"window": "0D"}, ValueError, "positive"),
        ({"window": 2.5}, TypeError, "whole number"),
        ({"weight": "y"}, ValueError, "'y' .weight. is negative"),
        ({"ridge": -1}, ValueError, "ridge"),
        ({"record": "beta"}, ValueError, "record.*'coef'"),
        ({"x": ["x", "x"]}, ValueError, "twice"),
        ({"x": "intercept"}, ValueError, "rename"),
        ({"y": np.ones(60)}, TypeError, "name of one column"),
        ({"y": pl.col("y")}, TypeError, "name of one column"),
        ({"x": [pl.col("x")]}, TypeError, "name of one column"),
        ({"x": pd.DataFrame({"x": np.ones(60)})}, TypeError, "x must be names.*DataFrame"),
        ({"by": pd.Series(["a", "a"])}, TypeError, "by must be names.*Series"),
    ],
)
def test_bad_arguments(settings, error, message, clean):
    with pytest.raises(error, match=message):
        fit(clean, **settings)


@pytest.mark.parametrize("names", [pd.Index(["x"]), np.array(["x"]), {"x": 0}.keys()])
def test_names_in_any_sequence(names, clean):
    assert_array_equal(fit(clean, x=names), fit(clean))


def test_what_is_no_table_in_memory(clean):
    with pytest.raises(TypeError, match="collect"):
        fit(pl.from_pandas(clean).lazy())
    with pytest.raises(TypeError, match=r"DataFrame.*ndarray"):
        fit(clean.to_numpy())


@pytest.mark.parametrize("bits", [1, 20, 55, 63])
def test_the_order_is_lexsort(bits, rng):
    columns = [rng.choice(rng.integers(-(2**bits), 2**bits, 9), 500) for _ in range(3)]
    *keys, time = (Ranks(column, np.zeros(500, bool)) for column in columns)
    order, bounds = arrange(500, keys, time)
    assert_array_equal(order, np.lexsort(columns[::-1]))
    assert_array_equal(np.diff(bounds), np.unique(columns[:2], axis=1, return_counts=True)[1])


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("stray", [0, 1])
def test_a_large_panel_is_ordered_as_by_lexsort(ties, stray, rng):
    cells = rng.choice(90_000, 40_000, replace=ties)
    key, time = cells // 300, cells % 300 * 86_400
    time[1] += stray
    order, _ = arrange(len(key), [Ranks(key, key < 0)], Ranks(time, key < 0))
    assert_array_equal(order, np.lexsort([time, key]))


def test_without_narwhals_the_error_names_the_extra(tmp_path):
    code = """
        sys.modules["narwhals"] = None
        try:
            import cholup.frames
        except ModuleNotFoundError as error:
            print(error)
    """
    assert "pip install 'cholup[frames]'" in run_python(code, tmp_path)
