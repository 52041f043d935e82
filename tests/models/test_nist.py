"""The models reach the required digits on NIST's Statistical Reference Datasets, which are kept beside the project."""

import json

import numpy as np
import pytest
from support.paths import ROOT

from cholup import RecursiveLeastSquares, StreamingCovariance

FOLDER = ROOT.parent / "shared" / "nist"
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="the NIST data sets are not beside the project")

COEFFICIENT_DIGITS = {
    "Norris": 11,
    "Pontius": 10.5,
    "NoInt1": 13.5,
    "NoInt2": 14,
    "Filip": 6,
    "Longley": 10,
    "Wampler1": 8.5,
    "Wampler2": 12,
    "Wampler3": 8.5,
    "Wampler4": 6.7,
    "Wampler5": 4.7,
}
DEVIATION_DIGITS = dict.fromkeys(["Lew", "Lottery", "Mavro", "Michelso", "NumAcc1", "NumAcc2"], 11)
DEVIATION_DIGITS |= {"NumAcc3": 9, "NumAcc4": 8}


def read(group, name):
    certified = json.loads((FOLDER / "certified.json").read_text())[group][name]
    data = np.loadtxt(FOLDER / certified["file"], skiprows=certified["skip_rows"], ndmin=2)
    assert len(data) == certified["n_obs"]
    return certified, data


def read_regression(name):
    certified, data = read("linear", name)
    y, x, powers = data[:, 0], data[:, 1:], certified["powers"]
    return certified, np.column_stack([np.ones(len(y)), x]) if powers is None else x ** np.array(powers), y


def assert_digits(actual, certified, digits):
    np.testing.assert_allclose(actual, np.broadcast_to(certified, np.shape(actual)), rtol=10.0**-digits, atol=0)


@pytest.mark.parametrize("name", COEFFICIENT_DIGITS)
@pytest.mark.parametrize("batch", [(), (19,)])
def test_regression_row_by_row(cpu_backend, name, batch):
    certified, X, y = read_regression(name)
    model = RecursiveLeastSquares(X.shape[1], batch)
    for row, value in zip(X, y, strict=True):
        model.update(np.tile(row, (*batch, 1)), np.full(batch, value))
    assert (model.rank == model.dim).all()
    assert_digits(model.coef, certified["coef"], COEFFICIENT_DIGITS[name])
    if certified["residual_sd"]:
        assert_digits(model.stderr, certified["coef_sd"], COEFFICIENT_DIGITS[name])
        assert_digits(np.sqrt(model.rss / (len(y) - model.dim)), certified["residual_sd"], COEFFICIENT_DIGITS[name])


@pytest.mark.parametrize("name", COEFFICIENT_DIGITS)
@pytest.mark.parametrize("batch", [(), (19,)])
@pytest.mark.parametrize("windowed", [False, True])
def test_regression_by_scan(cpu_backend, name, batch, windowed):
    """A window first takes half the rows with a wrong y, which must leave no trace."""
    certified, X, y = read_regression(name)
    count, dim, digits = *X.shape, COEFFICIENT_DIGITS[name]
    if windowed:
        X, y = np.vstack([X[: count // 2], X]), np.append(1e9 * y[: count // 2], y)
    model, shared = RecursiveLeastSquares(dim, batch, window=count if windowed else None), (None,) * len(batch)
    path = model.scan(X[shared], y[shared], record=["coef", "stderr", "rss", "rank"])
    assert (path["rank"][..., -1] == dim).all()
    assert_digits(path["coef"][..., -1, :], certified["coef"], digits)
    if certified["residual_sd"]:
        assert_digits(path["stderr"][..., -1, :], certified["coef_sd"], digits)
        assert_digits(np.sqrt(path["rss"][..., -1] / (count - dim)), certified["residual_sd"], digits)


@pytest.mark.parametrize("name", DEVIATION_DIGITS)
def test_mean_and_standard_deviation_by_scan(cpu_backend, name):
    certified, data = read("univariate", name)
    path = StreamingCovariance(1).scan(data, record=["mean", "covariance"])
    assert_digits(path["mean"][-1], certified["mean"], 14)
    assert_digits(np.sqrt(path["covariance"][-1]), certified["sd_ddof1"], DEVIATION_DIGITS[name])


@pytest.mark.parametrize("name", DEVIATION_DIGITS)
def test_mean_and_standard_deviation(name):
    certified, data = read("univariate", name)
    by_row, by_block, merged, later = models = [StreamingCovariance(1) for _ in range(4)]
    for x in data:
        by_row.update(x)
    by_block.update_many(data)
    merged.update_many(data[: len(data) // 3])
    later.update_many(data[len(data) // 3 :])
    merged.merge(later)
    for model in models[:3]:
        assert_digits(model.mean, certified["mean"], 14)
        assert_digits(np.sqrt(model.covariance()), certified["sd_ddof1"], DEVIATION_DIGITS[name])
