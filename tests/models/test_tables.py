"""Tables are numbers, matched by position but for known column labels."""

import collections
import copy
import pickle
import warnings
from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.checks import assert_same_bits, assert_vectors

import cholup
import cholup.dask
from cholup import CholeskyBank, FactorError, RecursiveLeastSquares, StreamingCovariance

VALUES, DECIMALS = [1, 2, None, 4], [Decimal(1), Decimal(2), None, Decimal(4)]
PANDAS_TYPES = ["Int64", "UInt8", "Float32", "Float64", "int64[pyarrow]", "float[pyarrow]", object]
COLUMNS = {
    **{f"pandas {kind}": pd.Series(VALUES, dtype=kind) for kind in PANDAS_TYPES},
    "pandas NA among objects": pd.Series([1, 2.0, pd.NA, 4], dtype=object),
    "pandas sparse": pd.Series([1, 2, np.nan, 4], dtype="Sparse[float]"),
    "pandas categories": pd.Series(VALUES, dtype="category"),
    "pandas decimal": pd.Series(DECIMALS),
    "pandas Arrow decimal": pd.Series(DECIMALS, dtype=pd.ArrowDtype(pa.decimal128(5, 2))),
    "pandas Arrow null": pd.Series([None] * 4, dtype=pd.ArrowDtype(pa.null())),
    "pandas boolean": pd.Series([True, False, None, True], dtype="boolean"),
    "pandas Arrow boolean": pd.Series([True, False, None, True], dtype="bool[pyarrow]"),
    **{f"polars {kind}": pl.Series(VALUES, dtype=kind) for kind in [pl.Int64, pl.Int8, pl.Int128, pl.Float32]},
    "polars decimal": pl.Series(DECIMALS),
    "polars boolean": pl.Series([True, False, None, True]),
}
TEXTS, DATES = ["1", "2", "3", "4"], np.arange(4).astype("M8[D]")
NOT_NUMBERS = {
    **{f"pandas {kind}": pd.Series(TEXTS, dtype=kind) for kind in [object, "string", "string[pyarrow]", "category"]},
    "pandas dates": pd.Series(DATES),
    "pandas zoned dates": pd.Series(DATES).dt.tz_localize("UTC"),
    "pandas Arrow dates": pd.Series(DATES.tolist(), dtype="date32[pyarrow]"),
    "pandas durations": pd.Series(DATES - DATES[0]),
    "pandas missing dates": pd.Series([pd.NaT] * 4),
    "pandas complex": pd.Series([1j] * 4),
    "polars text": pl.Series(TEXTS),
    "polars dates": pl.Series(DATES),
    "polars categories": pl.Series(TEXTS, dtype=pl.Categorical),
}


def framed(column, *others):
    library = pd if isinstance(column, pd.Series) else pl
    return library.DataFrame({f"x{n}": each for n, each in enumerate([*others, column])})


def plain(name):
    values = [1, 0, np.nan, 1] if "boolean" in name else [1, 2, np.nan, 4]
    return np.full(4, np.nan) if "null" in name else np.array(values)


@pytest.mark.parametrize("others", [[], [[1] * 4], [[True] * 4, [0.1] * 4]], ids=["alone", "mixed", "more mixed"])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_frame_is_numbers_with_nan_for_what_is_missing(name, others):
    frame, X = framed(COLUMNS[name], *others), np.column_stack([*others, plain(name)])
    dim, mask = X.shape[1], np.isfinite(plain(name))

    def results(rows):
        model, bank = RecursiveLeastSquares(dim, ridge=1), CholeskyBank(dim)
        model.update_many(rows, [3, 5, 7, 9], mask=mask)
        bank.update_many(rows, mask=mask)
        L, status = cholup.update(np.tile(np.eye(dim), (4, 1, 1)), rows, return_status=True)
        return model.coef, np.isnan(model.predict(rows)), bank.factors(), L, status

    for actual, expected in zip(results(frame), results(X), strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_is_numbers_too(name):
    column, values = COLUMNS[name], plain(name)
    models = [RecursiveLeastSquares(1, 4) for _ in range(2)]
    for model, given in zip(models, [column, values], strict=True):
        status = model.update(np.ones((4, 1)), given, weight=given, return_status=True)
        assert (status == np.isnan(values) * cholup.Status.NOT_FINITE).all()
        with pytest.raises(ValueError, match="mask holds NaN"):
            model.update(np.ones((4, 1)), values, mask=given)
    assert_same_bits(models[0].coef, models[1].coef)


def test_a_line_through_a_nullable_frame():
    model, X = RecursiveLeastSquares(2), pd.DataFrame({"one": 1, "x": VALUES}, dtype="Int64")
    model.update_many(X, [3, 5, 7, 9], mask=X.x.notna())
    assert_vectors(model.coef, np.array([1.0, 2.0]), steps=100)


def test_entries_taken_from_a_table_and_a_table_without_rows():
    model = RecursiveLeastSquares(2)
    for x, y in [([1, pd.NA], 3), ([1, 2], pd.NA)]:
        assert model.update(x, y, return_status=True) == cholup.Status.NOT_FINITE
    model.update_many(pd.DataFrame(columns=["a", "b"]), pd.Series([]))
    assert model.count == 0


@pytest.mark.parametrize("name", NOT_NUMBERS)
def test_text_and_dates_are_refused(name):
    column = NOT_NUMBERS[name]
    for call in [
        lambda: StreamingCovariance(1).update_many(framed(column)),
        lambda: StreamingCovariance(2).update_many(framed(column, [1.0] * 4)),
        lambda: CholeskyBank(2).update_many(framed(column, [1] * 4)),
        lambda: RecursiveLeastSquares(1).update_many(np.ones((4, 1)), column),
    ]:
        with pytest.raises(TypeError, match=r"^[Xy] "):
            call()


@pytest.mark.parametrize("container", [list, collections.deque, collections.UserList])
def test_masked_entries_are_refused_in_any_sequence(container):
    rows = container([np.ma.array([1.0, 2.0]), np.ma.array([3.0, 4.0], mask=[0, 1])])
    for holder in (StreamingCovariance(2), CholeskyBank(2)):
        with pytest.raises(TypeError, match="masked entries"):
            holder.update_many(rows)


@pytest.mark.parametrize("batch", [1, 19])
@pytest.mark.parametrize("kind", [order + code for code in "?bBhHiIqQefd" for order in "<>"])
def test_every_dtype_is_read_as_if_cast(cpu_backend, rng, dtype, kind, batch):
    kind = np.dtype(kind)
    top = 2 if kind.kind == "b" else 1000 if kind.kind == "f" else np.iinfo(kind).max / 1.01
    rows = rng.uniform(-top * (kind.kind in "if"), top, (batch, 6, 3)).astype(kind)
    weight, mask = rng.uniform(0, top, (batch, 6)).astype(kind), (rng.random((batch, 6)) < 0.8).astype(kind)
    given, cast = (RecursiveLeastSquares(2, batch, dtype=dtype) for _ in range(2))
    for model, data, w, use in [
        (given, rows, weight, mask),
        (cast, rows.astype(dtype), weight.astype(float), mask > 0),
    ]:
        model.update_many(data[..., :2], data[..., 2], weight=w, mask=use)
        model.update(data[:, 0, :2], data[:, 0, 2], weight=w[:, 0], mask=use[:, 0])
    assert_same_bits(given.coef, cast.coef)
    assert_same_bits(given.predict(rows[:, 0, :2]), cast.predict(rows[:, 0, :2].astype(dtype)))


def fitted(library=pd, order="ab"):
    model = RecursiveLeastSquares(2)
    model.update_many(library.DataFrame({"a": [1, 0], "b": [0, 1]})[list(order)], [1, 10])
    return model


def knows_its_labels(model):
    by_name, by_position = model.predict(pd.DataFrame({"b": [0], "a": [2]})), model.predict([[0, 2]])
    return (by_name != by_position).all()


@pytest.mark.parametrize("second", [pd, pl])
@pytest.mark.parametrize("first", [pd, pl])
def test_known_columns_are_matched_by_name(first, second):
    model, swapped = fitted(first), second.DataFrame({"b": [0], "a": [2]})
    model.update_many(swapped, [2])
    assert model.predict(swapped) == pytest.approx(2)
    assert model.scan(swapped, [2], record="forecast")["forecast"] == pytest.approx(2)
    assert model.predict(second.DataFrame({"b": [0], "c": [2]})) == pytest.approx(20)

    gaussian = StreamingCovariance(2, ridge=1)
    gaussian.update_many(first.DataFrame({"a": [1, 3], "b": [0, 0]}))
    assert gaussian.mahalanobis(swapped) == 0


@pytest.mark.parametrize("columns", [[0, 1], ["a", 1], pd.MultiIndex.from_tuples(["aa", "ab"])], ids=str)
def test_only_strings_are_labels(columns):
    model, frame = RecursiveLeastSquares(2), pd.DataFrame(np.eye(2), columns=columns)
    model.update_many(frame, [1, 10])
    assert model.predict(frame.iloc[:, ::-1]) == pytest.approx([10, 1])


def test_a_row_with_an_entry_called_columns():
    model, row = StreamingCovariance(2), pd.Series({"rows": 1.0, "columns": 2.0})
    model.update(row)
    assert model.mean.tolist() == [1, 2]


def test_a_frame_that_teaches_nothing_leaves_no_labels():
    model, swapped = RecursiveLeastSquares(2), pd.DataFrame({"b": [0.0, 1.0], "a": [2.0, 1.0]})
    model.update_many(swapped[:0], [])
    model.update_many(swapped, [1, 2], mask=False)
    with pytest.raises(FactorError):
        model.update_many(swapped, [1, np.nan])
    with pytest.raises(ValueError, match="weight"):
        model.update_many(swapped, [1, 2], weight=-1)
    model.update_many(pd.DataFrame({"a": [1, 0], "b": [0, 1]}), [1, 10])
    assert model.coef == pytest.approx([1, 10]) and knows_its_labels(model)


def test_labels_last_until_a_bare_reset(tmp_path):
    model, adopter = fitted(), RecursiveLeastSquares(2)
    model.save(tmp_path / "model")
    adopter.merge(model)
    lazy = cholup.dask.fit(model, da.eye(2, chunks=1), np.array([1, 10])).compute(scheduler="sync")
    twins = model.copy(), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), cholup.load(tmp_path / "model")
    assert all(map(knows_its_labels, [adopter, lazy, *twins]))
    for mask, known in [(True, True), (None, False)]:
        model.reset(mask)
        model.update_many(np.eye(2), [1, 10])
        assert knows_its_labels(model) == known


def test_merge_refuses_another_order():
    model = fitted()
    with pytest.raises(ValueError, match="order"):
        model.merge(fitted(order="ba"))
    assert model.count == 2


@pytest.mark.parametrize("name", ["y", "weight", "mask"])
@pytest.mark.parametrize("index", [[0, 1, 2], ["a", "a", "b"], [np.nan, 1, 2], DATES[:3]], ids=str)
def test_rows_in_another_order_warn_before_any_change(name, index):
    X, y = pd.DataFrame({"one": 1, "x": [1, 2, 3]}, index), pd.Series([3, 5, 7], index)
    model, bank, swapped = RecursiveLeastSquares(2), CholeskyBank(2), {name: y.iloc[::-1]}
    with pytest.raises(UserWarning, match=rf"{name}.reindex\(X.index\).*{name}.to_numpy"):
        model.update_many(X, **{"y": y} | swapped)
    assert model.count == 0
    with pytest.warns(UserWarning) as caught:
        model.update_many(X, **{"y": y} | swapped)
        if name != "y":
            bank.update_many(X, **swapped)
            cholup.update(np.zeros((3, 2, 2)), X, **swapped)
    assert [each.filename for each in caught] == [__file__] * (1 if name == "y" else 3)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([0, 1, 2], [5, 6, 7]),
        ([0, 0, 1], [0, 1, 1]),
        ([0, 1, 2], pd.Index([0, 1, 2], dtype="Int64")),
        (pd.DatetimeIndex(DATES[:3], tz="UTC"), pd.DatetimeIndex(DATES[:3], tz="UTC").tz_convert("+01:00")),
    ],
)
def test_other_row_labels_do_not_warn(first, second):
    with warnings.catch_warnings(action="error"):
        RecursiveLeastSquares(1).update_many(pd.DataFrame({"x": [1, 2, 3]}, first), pd.Series([3, 5, 7], second))


def test_a_row_with_the_labels_in_another_order_gets_a_warning():
    model, frame = RecursiveLeastSquares(2), pd.DataFrame({"a": [1.0, 0.0], "b": [0.0, 1.0]})
    model.update_many(frame, [1.0, 10.0])
    row = pd.Series({"b": 0.0, "a": 2.0})
    with pytest.raises(UserWarning, match=r"x\[\['a', 'b'\]\].*x.to_numpy"):
        model.update(row, 2.0)
    assert model.count == 2
    with pytest.warns(UserWarning) as caught:
        assert model.predict(row) == pytest.approx(20)
    assert [each.filename for each in caught] == [__file__]
    assert model.predict(row[["a", "b"]]) == model.predict(pd.Series([2.0, 0.0])) == pytest.approx(2)
