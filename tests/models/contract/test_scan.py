"""`scan`, `forgetting=` and `n_samples` on every back end, against a direct calculation."""

import pickle

import numpy as np
import pytest
from support import scans
from support.checks import assert_status
from support.models import Hosted
from support.scans import FORGETTING, MAIN, SETTINGS, Series, awkward, check_scan, draw, split

from cholup import FactorError, Status


@pytest.fixture
def make(backend):
    return lambda *args, **settings: Hosted(backend, scans.make(*args, device=backend.device, **settings))


@pytest.mark.parametrize("name", SETTINGS)
def test_every_record_with_every_setting(make, wide_dtype, rng, name):
    model = make(name, 2, dtype=wide_dtype)
    rows, keywords = awkward(rng, model.model, 2, 14)
    check_scan(model, rows, **keywords)


@pytest.mark.parametrize("name", MAIN)
def test_index_and_min_samples(make, rng, name):
    model, index = make(name, 4, dtype=np.float32), rng.choice([0, 0, 3, 3, 1], 20)
    rows, keywords = awkward(rng, model.model, 20)
    check_scan(model, rows, index=index, min_samples=4, **keywords)


@pytest.mark.parametrize("name", ["gaussian-forgetting", "fit-ridge-targets"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (1, 2)])
def test_arguments_broadcast_over_the_batch(make, rng, name, shape):
    model = make(name, (2, 2))
    weight, mask = rng.integers(1, 4, (*shape[::-1], 6)), rng.random((1, 1, 6)) < 0.9
    check_scan(model, draw(rng, model.model, *shape, 6), weight=weight, mask=mask)


@pytest.mark.parametrize("name", MAIN)
@pytest.mark.parametrize(("batch", "count"), [((), 0), ((), 1), ((2,), 0), ((2,), 1), ((0,), 3)])
def test_no_rows_one_row_and_no_items(make, rng, name, batch, count):
    model = make(name, batch)
    path, _ = check_scan(model, draw(rng, model.model, *batch, count))
    assert all(values.shape[: len(batch) + 1] == (*batch, count) for values in path.values())


@pytest.mark.parametrize("name", ["gaussian", "fit-window"])
def test_an_empty_index(make, rng, name):
    model = make(name, 2)
    check_scan(model, draw(rng, model.model, 0), index=np.zeros(0, int))


@pytest.mark.parametrize("name", ["gaussian-window", "fit-window"])
@pytest.mark.parametrize("window", [1, 4, 50])
def test_series_that_start_late_end_early_or_are_empty(make, rng, name, window):
    model = make(name, 3, window=window)
    rows = draw(rng, model.model, 3, 11)
    rows[0, :5], rows[1, 5:], rows[2] = np.nan, np.nan, np.nan
    check_scan(model, rows, mask=np.isfinite(rows[..., 0]))


def test_a_failure_carries_the_path_and_a_gap_gets_its_forecast(make, backend):
    model, X, y = make("fit", dim=1), np.ones((4, 1)), np.array([2.0, np.nan, 4.0, 9.0])
    with pytest.raises(FactorError, match="row") as caught:
        model.scan(X, y, record="forecast")
    assert_status(backend.host(caught.value.status), [0, Status.NOT_FINITE, 0, 0])
    assert list(caught.value.result) == ["forecast"]
    np.testing.assert_allclose(backend.host(caught.value.result["forecast"]), [0, 2, 2, 3], rtol=1e-15)
    assert model.n_samples == 3


@pytest.mark.parametrize("name", [*FORGETTING, "fit-window"])
@pytest.mark.parametrize("call", ["update", "update_many", "index"])
def test_forgetting_and_n_samples_in_the_other_calls(make, wide_dtype, rng, name, call):
    model = make(name, 2, dtype=wide_dtype)
    rows, keywords = awkward(rng, model.model, 2, 10, failures=0)
    if call == "update_many":
        model.update_many(*split(model.model, rows), **keywords)
    elif call == "index":
        flat = {key: value.ravel() for key, value in keywords.items()}
        model.update(*split(model.model, rows.reshape(20, -1)), index=np.repeat([0, 1], 10), **flat)
    else:
        for row in range(10):
            model.update(*split(model.model, rows[:, row]), **{key: value[:, row] for key, value in keywords.items()})
    said = scans.queries(model)
    for item in range(2):
        series = Series(model.model, rows[item], **{key: value[item] for key, value in keywords.items()})
        series.check_state({key: value[item] for key, value in said.items()})


@pytest.mark.parametrize("name", FORGETTING)
@pytest.mark.parametrize("middle", [0.0, 0.25, 1.0])
def test_merge_fades_by_the_product_of_the_values_applied(make, rng, name, middle):
    early, late = make(name), make(name)
    rows, forgetting = draw(rng, early.model, 10), np.array([1, 0.5, 1, 0.75, 0.5, 0.75, middle, 1, 0.5, 1])
    early.update_many(*split(early.model, rows[:5]), forgetting=forgetting[:5])
    late.scan(*split(late.model, rows[5:]), forgetting=forgetting[5:], record=())
    early.merge(late)
    Series(early.model, rows, forgetting=forgetting).check_state(scans.queries(early))


@pytest.mark.parametrize(
    ("name", "keywords", "error", "words"),
    [
        ("fit", {"record": "mean"}, ValueError, "'forecast', 'forecast_std', 'coef', 'stderr', 'rss', 'rank', 'count'"),
        ("gaussian", {"record": ("mean", "coef")}, ValueError, "'mahalanobis', 'logpdf', 'mean', 'covariance'"),
        ("fit", {"record": None}, TypeError, "record"),
        ("fit-forgetting", {"record": ("coef", "stderr")}, ValueError, "forgetting"),
        ("fit", {"min_samples": -1}, ValueError, "min_samples"),
        ("fit", {"min_samples": 1.5}, TypeError, "min_samples"),
        ("fit", {"weight": -1.0}, ValueError, "negative"),
        ("fit", {"weight": np.ones((2, 3))}, ValueError, "weight"),
        ("fit", {"return_status": "yes"}, TypeError, "return_status"),
        ("fit", {"forgetting": 0.5}, ValueError, "forgets"),
        ("gaussian-window", {"forgetting": 1.0}, ValueError, "forgets"),
        ("gaussian-forgetting", {"forgetting": 1.5}, ValueError, r"\[0, 1\]"),
        ("gaussian-forgetting", {"forgetting": -0.5}, ValueError, r"\[0, 1\]"),
        ("gaussian-forgetting", {"forgetting": np.nan}, ValueError, r"\[0, 1\]"),
        ("gaussian", {"index": np.array([0, 1, 0, 2])}, IndexError, "index"),
        ("gaussian", {"index": np.array([0, 1, 0, 2]), "mask": np.arange(4) < 3}, IndexError, "index"),
        ("gaussian", {"index": np.array([0, 1, 0])}, ValueError, "shape"),
    ],
)
def test_a_refusal_changes_nothing(make, rng, name, keywords, error, words):
    model = make(name, 2)
    rows = draw(rng, model.model, 2, 4)
    model.update_many(*split(model.model, rows))
    before = pickle.dumps(model.model)
    with pytest.raises(error, match=words):
        model.scan(*split(model.model, rows[0] if "index" in keywords else rows), **{"record": "count"} | keywords)
    assert pickle.dumps(model.model) == before
