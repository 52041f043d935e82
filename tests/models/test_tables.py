"""Tables are numbers, with NaN for what is missing."""

import collections
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.checks import assert_same_bits, assert_vectors

import cholup
from cholup import CholeskyBank, RecursiveLeastSquares, StreamingCovariance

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
    **{f"Arrow {kind}": pa.array(VALUES).cast(kind) for kind in ["int8", "uint64", "float16", "float32", "float64"]},
    "Arrow decimal": pa.array(DECIMALS),
    "Arrow boolean": pa.array([True, False, None, True]),
    "Arrow null": pa.nulls(4),
    "Arrow chunks": pa.chunked_array([VALUES[:2], VALUES[2:]]),
    "Arrow dictionary": pa.array(VALUES).dictionary_encode(),
    "Arrow dictionary in chunks": pa.chunked_array([VALUES[:2], VALUES[2:]]).dictionary_encode(),
    "Arrow dictionary that holds the gap": pa.array(VALUES).dictionary_encode("encode"),
    "pandas Arrow dictionary": pd.Series(pd.arrays.ArrowExtensionArray(pa.array(VALUES).dictionary_encode())),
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
    "Arrow text": pa.array(TEXTS),
    "Arrow dictionary of text": pa.array(TEXTS).dictionary_encode(),
    "Arrow dates": pa.array(DATES),
}


def framed(column, *others):
    table = (
        pd.DataFrame if isinstance(column, pd.Series) else pl.DataFrame if isinstance(column, pl.Series) else pa.table
    )
    return table({f"x{n}": each for n, each in enumerate([*others, column])})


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


def test_arrow_decimals_are_rounded_correctly(rng):
    digits = [Decimal(int(n)).scaleb(-17) for n in rng.integers(10**18, size=200)]
    model = StreamingCovariance(200)
    model.update(pa.array(digits))
    assert model.mean.tolist() == list(map(float, digits))


def test_arrow_indices_scalars_and_record_batches():
    model, table = StreamingCovariance(1, 2), pa.table({"x": pa.chunked_array([[1, None], [3]]), "key": [1, 0, 1]})
    status = model.update(table.select(["x"]), index=table["key"], return_status=True)
    assert status.tolist() == [0, cholup.Status.NOT_FINITE, 0]
    status = model.update([1], weight=table["x"][1], index=table["key"][1], return_status=True)
    assert status == cholup.Status.NOT_FINITE
    model.update(pa.record_batch({"x": [7]}), index=[0])
    assert model.mean.tolist() == [[7], [2]]


@pytest.mark.parametrize("name", ["toarray", "columns", "column_names", "requires_grad"])
def test_a_column_may_have_any_name(name):
    model, frame = StreamingCovariance(2), pd.DataFrame({name: [True], "x": [2.0]})
    model.update_many(frame)
    model.update(frame.iloc[0])
    assert model.mean.tolist() == [1, 2] and model.labels == (name, "x")


def test_a_list_of_tables_keeps_their_nulls():
    tables = [pa.table({"x": pa.array(values).dictionary_encode()}) for values in ([1, 2], [1, None])]
    assert StreamingCovariance(1, 2).update_many(tables, return_status=True).tolist() == [0, cholup.Status.NOT_FINITE]
