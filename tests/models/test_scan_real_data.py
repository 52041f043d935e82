"""`scan` against statsmodels, pandas and padasip, on data that statsmodels ships."""

import numpy as np
import pytest

from cholup import RecursiveLeastSquares, StreamingCovariance

pd = pytest.importorskip("pandas")
sm = pytest.importorskip("statsmodels.api")
rolling = pytest.importorskip("statsmodels.regression.rolling")


def assert_agrees(actual, expected):
    """Ten digits of each column's largest value, and NaN in the same places."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    size = np.nanmax(np.abs(expected), axis=0)
    np.testing.assert_allclose(actual / size, expected / size, rtol=0, atol=1e-10)


@pytest.fixture
def rates():
    """Quarterly growth of US output, consumption and investment."""
    return 100 * np.log(sm.datasets.macrodata.load_pandas().data[["realgdp", "realcons", "realinv"]]).diff().iloc[1:]


@pytest.fixture
def growth(rates):
    return sm.add_constant(rates.to_numpy()[:, 1:]), rates.realgdp.to_numpy(copy=True)


@pytest.mark.parametrize("window", [12, 60])
@pytest.mark.parametrize("weighted", [False, True])
def test_rolling_ols_and_wls_with_gaps(cpu_backend, rng, growth, window, weighted):
    X, y = growth
    y[window:][rng.random(len(y) - window) < 0.1] = np.nan
    weight = rng.uniform(0.2, 3, len(y)) if weighted else 1.0
    kind, own = (rolling.RollingWLS, {"weights": weight}) if weighted else (rolling.RollingOLS, {})
    peer = kind(y, X, window=window, min_nobs=8, expanding=True, **own).fit(reset=1)
    model = RecursiveLeastSquares(3, window=window, weighting="reliability")
    path = model.scan(X, y, weight=weight, mask=np.isfinite(y), min_samples=8, record=["coef", "stderr", "rss"])
    assert_agrees(path["coef"], peer.params)
    assert_agrees(path["stderr"], peer.bse)
    assert_agrees(path["rss"], peer.ssr)
    assert_agrees(path["coef"] / path["stderr"], peer.tvalues)


def test_recursive_coefficients_and_residuals(cpu_backend, growth):
    X, y = growth
    peer = sm.RecursiveLS(y, X).fit()
    path = RecursiveLeastSquares(3).scan(X, y, record=["coef", "forecast", "forecast_std"])
    assert_agrees(path["coef"][2:], peer.recursive_coefficients.filtered.T[2:])
    assert_agrees(((y - path["forecast"]) / np.hypot(1, path["forecast_std"]))[3:], peer.resid_recursive[3:])


def test_a_rolling_regression_for_each_firm(cpu_backend):
    data = sm.datasets.grunfeld.load_pandas().data.sort_values("year", kind="stable")
    X, (firm, names) = sm.add_constant(data[["value", "capital"]]), pd.factorize(data.firm)
    model = RecursiveLeastSquares(3, len(names), window=10)
    coef = model.scan(X, data.invest, index=firm, min_samples=10, record="coef")["coef"]
    for own in firm == np.arange(len(names))[:, None]:
        assert_agrees(coef[own], rolling.RollingOLS(data.invest[own], X[own], window=10).fit(method="pinv").params)


@pytest.mark.parametrize("ignore_na", [False, True])
def test_ewm(cpu_backend, rng, rates, ignore_na):
    """A gap that fades the older rows is a row of weight 0."""
    seen = rng.random(len(rates)) < 0.9
    peer = rates.where(pd.Series(seen, rates.index), axis=0).ewm(alpha=0.05, ignore_na=ignore_na, min_periods=4)
    model = StreamingCovariance(3, forgetting=0.95)
    path = model.scan(rates, record=["mean", "covariance"], min_samples=4, **{"mask" if ignore_na else "weight": seen})
    assert_agrees(path["mean"], peer.mean())
    assert_agrees(path["covariance"], peer.cov().to_numpy().reshape(-1, 3, 3))


def test_ewm_with_times(cpu_backend):
    """Weekly CO₂ at Mauna Loa, with some weeks missing."""
    co2 = sm.datasets.co2.load_pandas().data.dropna()
    elapsed = co2.index.to_series().diff().dt.days.fillna(0).to_numpy()
    assert len(set(elapsed)) > 3
    path = StreamingCovariance(1, forgetting=0.5).scan(co2, forgetting=0.5 ** (elapsed / 60), record="mean")
    assert_agrees(path["mean"], co2.ewm(halflife="60 days", times=co2.index).mean())


def test_rolling_covariance(cpu_backend, rates):
    path = StreamingCovariance(3, window=20).scan(rates, record=["mean", "covariance"], min_samples=20)
    assert_agrees(path["mean"], rates.rolling(20).mean())
    assert_agrees(path["covariance"], rates.rolling(20).cov().to_numpy().reshape(-1, 3, 3))


def test_groupby(cpu_backend):
    data = sm.datasets.grunfeld.load_pandas().data.sort_values("year", kind="stable")
    columns, (firm, names) = ["invest", "value"], pd.factorize(data.firm)
    groups = data.groupby("firm")[columns]
    for settings, peer in [({}, groups.expanding()), ({"forgetting": 0.75}, groups.ewm(alpha=0.25))]:
        model = StreamingCovariance(2, len(names), **settings)
        path = model.scan(data[columns], index=firm, record=["mean", "covariance"])
        assert_agrees(path["mean"], peer.mean().droplevel(0).loc[data.index])
        assert_agrees(np.diagonal(path["covariance"], axis1=1, axis2=2), peer.var().droplevel(0).loc[data.index])


def test_an_adaptive_filter_predicts_sunspots(cpu_backend):
    padasip = pytest.importorskip("padasip")
    activity = sm.datasets.sunspots.load_pandas().data.SUNACTIVITY.to_numpy() / 100
    X, y = np.lib.stride_tricks.sliding_window_view(activity[:-1], 4), activity[4:]
    forecast, _, coef = padasip.filters.FilterRLS(4, mu=0.99, eps=0.5, w="zeros").run(y, X)
    model = RecursiveLeastSquares(4, forgetting=0.99, ridge=0.5, ridge_fades=True)
    path = model.scan(X, y, record=["forecast", "coef"])
    assert_agrees(path["forecast"], forecast)
    assert_agrees(path["coef"][:-1], coef[1:])  # padasip keeps the weights from before each row
