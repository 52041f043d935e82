"""Columns are matched by name, and labels that show data to be of other variables or rows are refused."""

import copy
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cholup
import cholup.dask
from cholup import CholeskyBank, FactorError, RecursiveLeastSquares, StreamingCovariance

TABLES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "Arrow": pa.table, "record batch": pa.record_batch}
DATES = pd.date_range("2020-01-01", periods=3)


@pytest.fixture(params=TABLES)
def table(request):
    return TABLES[request.param]


def fitted(labels="ab", table=pd.DataFrame):
    model = RecursiveLeastSquares(2)
    model.update_many(table(dict(zip(labels, [[1, 0], [0, 1]], strict=True))), [1, 10])
    return model


def with_targets(labels="uv", table=pd.DataFrame):
    model = RecursiveLeastSquares(1, targets=2)
    model.update_many([[1]], table(dict(zip(labels, [[1], [10]], strict=True))))
    return model


@pytest.mark.parametrize("first", TABLES)
def test_known_columns_are_matched_by_name(first, table):
    model, swapped = fitted(table=TABLES[first]), table({"b": [0], "a": [2]})
    model.update_many(swapped, [2])
    assert model.predict(swapped) == pytest.approx(2) and model.labels == ("a", "b") and model.target_labels is None
    assert model.scan(swapped, [2], record="forecast")["forecast"] == pytest.approx(2)

    gaussian = StreamingCovariance(2, 1, ridge=1)
    gaussian.update(TABLES[first]({"a": [1, 3], "b": [0, 0]}), index=[0, 0])
    gaussian.update(swapped)
    assert gaussian.mahalanobis(swapped) == 0 and gaussian.logpdf(swapped) == gaussian.logpdf([2, 0])


def test_other_labels_are_refused_in_every_call(table):
    model, other = StreamingCovariance(3, ridge=1), table({"a": [1], "c": [2], "d": [3]})
    model.update_many(table({"a": [1, 2], "b": [3, 4], "c": [5, 6]}))
    for call in [model.update_many, model.mahalanobis, model.logpdf, lambda X: model.scan(X, record="mean")]:
        with pytest.raises(ValueError, match=r"missing: \['b'\]; new: \['d'\].*to_numpy"):
            call(other)
    with pytest.raises(ValueError, match=r"missing: \['b'\]; new: \['d'\]"):
        model.update(pd.Series({"a": 1, "c": 2, "d": 3}))
    assert model.count == 2


@pytest.mark.parametrize("columns", [["a", "a"], ["b", 1], [1, 0], ["a"], ["a", "b", "c"]], ids=str)
def test_columns_that_cannot_be_matched_are_refused(columns):
    with pytest.raises(ValueError, match="missing"):
        fitted().predict(pd.DataFrame(np.ones((1, len(columns))), columns=columns))


@pytest.mark.parametrize("labels", [(14, 61, 22), (2, 0, 1)], ids=str)
def test_integer_labels(labels):
    model, frame = StreamingCovariance(3), pd.DataFrame([[1, 2, 3]], columns=labels)
    model.update_many(frame)
    model.update_many(frame.sort_index(axis=1))
    model.update(frame.iloc[0].sort_index())
    assert model.mean.tolist() == [1, 2, 3] and model.labels == labels and type(model.labels[0]) is int


@pytest.mark.parametrize("columns", [[0, 1], ["a", 1], ["a", "a"], pd.MultiIndex.from_tuples(["aa", "ab"])], ids=str)
def test_what_is_no_label(columns):
    model, frame = RecursiveLeastSquares(2), pd.DataFrame(np.eye(2), columns=columns)
    model.update_many(frame, [1, 10])
    assert model.labels is None and model.predict(frame.iloc[:, ::-1]) == pytest.approx([10, 1])


def test_default_labels_go_by_position():
    for x in [pd.DataFrame([[0, 2]]), pd.Series([0, 2]), pd.Series([0, 2], DATES[:2]), np.array([0, 2])]:
        assert fitted().predict(x) == pytest.approx(20)


def test_rows_as_series_alone_and_in_lists():
    rows = [pd.Series({"price": 100, "size": 1}), pd.Series({"size": 3, "price": 102})]
    single, block, stack = StreamingCovariance(2), StreamingCovariance(2), StreamingCovariance(2, 2)
    for row in rows:
        single.update(row)
    block.update_many(rows)
    stack.update_many([row.to_frame().T for row in rows])
    assert single.mean.tolist() == block.mean.tolist() == [101, 2] and stack.mean.tolist() == [[100, 1], [102, 3]]
    assert single.labels == block.labels == stack.labels == ("price", "size")


@pytest.mark.parametrize("index", [None, pd.date_range("2020-01-01", periods=7)], ids=["numbers", "dates"])
def test_lags_go_by_position(index):
    model, series = RecursiveLeastSquares(2), pd.Series([1, 1, 3, 5, 11, 21, 43], index)
    for t in range(2, 7):
        model.update(series.iloc[t - 2 : t], series.iloc[t])
    assert model.coef == pytest.approx([2, 1]) and model.labels is None


def test_targets_are_matched_by_name(table):
    model, swapped = with_targets(table=table), table({"v": [10], "u": [1]})
    model.update_many([[1]], swapped)
    model.scan([[1]], swapped, record="coef")
    model.update([1], pd.Series({"v": 10, "u": 1}))
    model = cholup.dask.fit(model, da.ones((1, 1)), swapped).compute(scheduler="sync")
    with pytest.raises(ValueError, match=r"^y .*missing: \['v'\]; new: \['w'\]"):
        model.update_many([[1]], table({"u": [1], "w": [1]}))
    assert model.coef.ravel() == pytest.approx([1, 10]) and (model.labels, model.target_labels) == (None, ("u", "v"))


@pytest.mark.parametrize("mask", [True, False])
def test_a_lazy_fit_learns_the_labels_of_targets(mask):
    lazy = cholup.dask.fit(RecursiveLeastSquares(1, targets=1), da.ones((1, 1)), pd.DataFrame({"u": [1]}), mask=mask)
    assert lazy.compute(scheduler="sync").target_labels == (("u",) if mask else None)


@pytest.mark.parametrize("window", [None, 4])
def test_a_call_that_teaches_nothing_leaves_no_labels(window):
    model = RecursiveLeastSquares(2, targets=1, window=window)
    X, y, gap = pd.DataFrame({"b": [0, 1], "a": [2, 1]}), pd.DataFrame({"u": [1, 2]}), pd.DataFrame({"u": [1, np.nan]})
    model.update_many(X[:0], y[:0])
    model.update_many(X, y, mask=False)
    model.update_many(X, gap, weight=0)
    model.update(X.iloc[0], y.iloc[0], mask=False)
    model.scan(X, gap, mask=[0, 1], record="coef", return_status=True)
    with pytest.raises(FactorError):
        model.update_many(X, gap)
    with pytest.raises(ValueError, match="weight"):
        model.update_many(X, y, weight=-1)
    assert model.labels is model.target_labels is None
    model.update_many(X, gap, weight=[1, 0])
    assert (model.labels, model.target_labels) == (("b", "a"), ("u",))


def test_labels_last_until_a_bare_reset(tmp_path):
    model, adopter = RecursiveLeastSquares(2, 1, targets=1), RecursiveLeastSquares(2, 1, targets=1)
    model.update(pd.DataFrame({7: [1], 3: [2]}), pd.DataFrame({"u": [1]}))
    model.save(tmp_path / "model")
    adopter.merge(model)
    lazy = cholup.dask.fit(model, da.ones((1, 2, 2), chunks=1), np.ones((1, 2, 1))).compute(scheduler="sync")
    twins = model.copy(), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), cholup.load(tmp_path / "model")
    model.reset(True)
    for each in [model, adopter, lazy, *twins, model.take(0), cholup.concatenate([model, adopter])]:
        assert (each.labels, each.target_labels) == ((7, 3), ("u",))
    model.reset()
    assert model.labels is model.target_labels is None


@pytest.mark.parametrize(
    ("make", "labels"), [(fitted, "ba"), (fitted, "ac"), (with_targets, "vu"), (with_targets, "uw")]
)
def test_models_with_other_labels_do_not_join(make, labels):
    model, other, batch = make(), make(labels), cholup.concatenate([make()])
    for call in [lambda: model.merge(other), lambda: batch.put(0, other), lambda: cholup.concatenate([model, other])]:
        with pytest.raises(ValueError, match="one order"):
            call()
    assert model.count == batch.count == make().count


ROW_LABELS = {
    "numbers": [0, 1, 2],
    "repeated": ["a", "a", "b"],
    "NaN": [np.nan, 1, 2],
    "dates": DATES.tz_localize("UTC"),
    "categories": pd.CategoricalIndex(list("abc")),
    "levels": pd.MultiIndex.from_arrays([list("aab"), DATES[[0, 1, 0]]]),
}


@pytest.mark.parametrize("labels", ROW_LABELS)
def test_rows_in_another_order_are_refused_before_any_change(labels):
    X = pd.DataFrame({"one": 1, "x": [1, 2, 3]}, ROW_LABELS[labels])
    y = pd.Series(1, X.index)
    model, gaussian = RecursiveLeastSquares(2, forgetting=0.5), StreamingCovariance(2, 3)
    bank, many = CholeskyBank(2), CholeskyBank(2, 3)
    for call, names in [
        (lambda **given: model.update_many(X, **{"y": y} | given), "y weight mask forgetting"),
        (lambda **given: model.scan(X, **{"y": y} | given, record="coef"), "y weight mask forgetting"),
        (lambda **given: gaussian.update(X, **given), "weight mask index"),
        (lambda **given: gaussian.scan(X, record="mean", **given), "index"),
        (lambda **given: gaussian.logpdf(X, **given), "index"),
        (lambda **given: RecursiveLeastSquares(2, 3).predict(X, **given), "index"),
        (lambda **given: bank.update_many(X, **given), "weight mask"),
        (lambda **given: many.update(X, **given), "weight mask decay index"),
        (lambda **given: cholup.update(np.zeros((3, 2, 2)), X, **given), "weight mask decay index"),
        (lambda **given: cholup.update_many(np.zeros((2, 2)), X, **given), "weight mask"),
    ]:
        for name in names.split():
            with pytest.raises(ValueError, match=rf"{name}.loc\[[xX].index\].*{name}.to_numpy"):
                call(**{name: y.iloc[::-1]})
    assert not (model.count or model.labels or gaussian.count.any() or bank.factors().any() or many.factors().any())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([0, 1, 2], [5, 6, 7]),
        ([2, 0, 1], [3, 1, 2]),
        ([1, 0, 0], [1, 1, 0]),
        ([2, 0, 1], pd.Index([2, 0, 1], dtype="Int64")),
        (DATES[::-1].tz_localize("UTC"), DATES[::-1].tz_localize("UTC").tz_convert("+01:00")),
        (DATES[::-1], [2, 1, 0]),
        (ROW_LABELS["levels"], [2, 1, 0]),
        (ROW_LABELS["levels"], pd.MultiIndex.from_arrays([list("aab"), DATES[[0, 0, 1]]])),
    ],
)
def test_other_row_labels_pair_by_position(first, second):
    model = RecursiveLeastSquares(1)
    model.update_many(pd.DataFrame({"x": [1, 2, 3]}, first), pd.Series([2, 4, 6], second))
    assert model.coef == pytest.approx(2)


def test_a_missing_key_names_no_item():
    X, index = np.array([[1.0], [2.0], [1000.0], [2.0]]), pd.factorize(pd.Series(["a", "b", None, "b"]))[0]
    model, rolling = StreamingCovariance(1, 2), StreamingCovariance(1, 2, window=2)
    line, bank = RecursiveLeastSquares(1, 2), CholeskyBank(1, 2, init=1)
    for call in [
        lambda: model.update(X, index=index),
        lambda: rolling.update(X, index=index, mask=index >= 0),
        lambda: model.scan(X, index=index, mask=index >= 0, record="mean"),
        lambda: model.logpdf(X, index=index),
        lambda: model.sample(index=index),
        lambda: line.predict(X, index=index),
        lambda: line.sample(index=index),
        lambda: bank.solve_vec(X, index=index),
        lambda: bank.color(X, index=index),
    ]:
        with pytest.raises(IndexError, match=r"missing key.*index % 2"):
            call()
    model.update(X, index=index, mask=index >= 0)
    assert model.mean.tolist() == [[1], [2]] and model.take(-1).mean == 2 and not rolling.count.any()


@pytest.mark.parametrize("rows", [3, 20_000])
def test_a_mask_of_probabilities_is_refused(rows):
    model, mask = StreamingCovariance(1), np.resize([0.0, 1.0], rows)
    mask[-1] = 0.99
    for call in [model.update_many, lambda X, mask: model.scan(X, mask=mask, record="mean")]:
        with pytest.raises(ValueError, match="weight"):
            call(np.ones((rows, 1)), mask=mask)
    with pytest.raises(ValueError, match="weight"):
        model.update([1.0], mask=0.5)
    assert model.count == 0
