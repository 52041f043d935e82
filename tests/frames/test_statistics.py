"""``rolling_ols`` against statsmodels' WLS, row by row, and in windows that leave a fit open."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.api import WLS
from statsmodels.datasets import grunfeld, macrodata

from cholup import RecursiveLeastSquares
from cholup.frames import rolling_ols

ALL = ["coef", "stderr", "t", "r2", "sigma", "n_samples", "residual", "forecast"]


def firms(rng):
    """Investment by five firms over twenty years, shuffled, with absent rows and missing figures."""
    table = grunfeld.load_pandas().data[:100].sample(frac=0.9, random_state=1).reset_index(drop=True)
    table = table.assign(date=pd.to_datetime(table["year"].astype(int).astype(str)), w=rng.uniform(0.5, 2, 90))
    table.loc[[3, 40, 41], "invest"] = table.loc[[7, 60], "value"] = table.loc[[11], "w"] = np.nan
    return table, "invest", ["value", "capital"], "firm"


def quarters(rng):
    """The US economy by decade, dated by year, so that four rows share each moment."""
    table = macrodata.load_pandas().data[4:84].sample(frac=1, random_state=1).reset_index(drop=True)
    date = pd.to_datetime(table["year"].astype(int).astype(str))
    return table.assign(date=date, w=rng.uniform(0.5, 2, 80), era=table["year"] // 10), "infl", ["unemp", "m1"], "era"


@pytest.mark.parametrize(
    ("panel", "settings"),
    [
        (firms, {"window": 8}),
        (firms, {"window": "3000D", "intercept": False}),
        (firms, {"halflife": 4.5}),
        (firms, {"halflife": "2000D"}),
        (quarters, {}),
        (quarters, {"window": "1000D"}),
        (quarters, {"halflife": "700D"}),
    ],
)
def test_each_row_matches_wls(panel, settings, rng):
    table, y, x, by = panel(rng)
    result = rolling_ols(table, y, x, by=by, time="date", weight="w", min_samples=5, record=ALL, **settings)
    window, halflife, intercept = settings.get("window"), settings.get("halflife"), settings.get("intercept", True)
    terms, fitted = ["intercept"] * intercept + x, 0
    for _, group in table.sort_values("date").groupby(by):
        X, Y, w = group.assign(intercept=1.0)[terms].to_numpy(), group[y].to_numpy(), group["w"].to_numpy()
        span, t = window or halflife, (group["date"] - pd.Timestamp(0)).dt.days.to_numpy()
        span, t = (int(span[:-1]), t) if isinstance(span, str) else (span, np.arange(len(t)) if span else t)
        previous = np.full(len(terms), np.nan)
        for now in np.unique(t):
            kept = (t <= now) & (now - t < (span if window else np.inf)) & np.isfinite(X.sum(1) + Y + w)
            got, here = result.loc[group.index[t == now]], t == now
            assert (got["n_samples"] == kept.sum()).all()
            assert_allclose(got["forecast"], X[here] @ previous, rtol=1e-7, atol=1e-8)
            if kept.sum() < 5:
                assert got.drop(columns=["n_samples", "forecast"]).isna().all(axis=None)
                previous = np.full(len(terms), np.nan)
                continue
            fade = 0.5 ** ((t[kept].max() - t[kept]) / span) if halflife else np.ones(kept.sum())
            fit, size = WLS(Y[kept], X[kept], w[kept] * fade).fit(), fade.sum() ** 2 / (fade**2).sum()
            stderr = fit.bse * np.sqrt(fit.df_resid / (size - len(terms)))
            sigma = np.sqrt(fit.ssr * size / (fade.sum() * (size - len(terms))))
            expected = [*fit.params, *stderr, *fit.params / stderr, fit.rsquared, sigma]
            assert_allclose(got.iloc[:, : len(expected)], np.tile(expected, (len(got), 1)), rtol=1e-7)
            assert_allclose(got["residual"], Y[here] - X[here] @ fit.params, rtol=1e-7, atol=1e-8)
            previous, fitted = fit.params, fitted + len(got)
    assert fitted > 40


@pytest.fixture
def series(rng):
    return pd.DataFrame(rng.standard_normal((60, 2)), columns=["y", "x"])


def test_stale_prices_have_no_r2_or_t(series):
    series.loc[20:39, "y"] = 101.3
    result = rolling_ols(series, "y", "x", window=10, record=["coef", "t", "r2"])
    assert result.loc[29:39, ["t_intercept", "t_x", "r2"]].isna().all(axis=None)
    assert_allclose(result.loc[29:39, "coef_intercept"], 101.3)
    assert result.loc[40:48].notna().all(axis=None)


def test_a_constant_flag_leaves_only_itself_and_the_intercept_open(series):
    series["flag"] = series.index >= 20
    result = rolling_ols(series, "y", ["x", "flag"], window=10, record=["coef", "residual"]).loc[29:]
    without = rolling_ols(series, "y", "x", window=10, record=["coef", "residual"]).loc[29:]
    assert result[["coef_intercept", "coef_flag"]].isna().all(axis=None)
    assert_allclose(result[["coef_x", "residual"]], without[["coef_x", "residual"]], atol=1e-12, equal_nan=False)


def test_a_bad_tick_leaves_no_trace(series):
    clean = rolling_ols(series, "y", "x", window=10, record=ALL)
    series.loc[15] = 1e6
    assert_allclose(rolling_ols(series, "y", "x", window=10, record=ALL)[26:], clean[26:], rtol=1e-11, equal_nan=False)


def test_ridge_spares_the_intercept(series):
    X = np.column_stack([np.ones(10), series["x"][-10:]])
    expected = np.linalg.solve(X.T @ X + np.diag([0, 3.0]), X.T @ series["y"][-10:])
    assert_allclose(rolling_ols(series, "y", "x", window=10, ridge=3).iloc[-1], expected)


def test_no_regressor_gives_the_mean(series):
    assert_allclose(rolling_ols(series, "y", [], window=5)["coef_intercept"], series["y"].rolling(5, 1).mean())


@pytest.mark.parametrize("x", [["x", "one"], ["odd", "x", "even"], ["x", "late"], ["x"]])
def test_r2_is_centred_where_the_regressors_span_a_constant(x, rng):
    row = np.arange(24)
    table = pd.DataFrame({"y": rng.normal(5, 1, 24), "x": rng.normal(size=24), "w": rng.uniform(0.5, 2, 24)})
    table = table.assign(one=1.0, odd=row % 2, even=1 - row % 2, late=np.minimum(row, 12))
    r2 = rolling_ols(table, "y", x, window=6, weight="w", intercept=False, record="r2")["r2"]
    windows = [table[stop - 6 : stop] for stop in range(6, 25)]
    assert_allclose(r2[5:], [WLS(rows["y"], rows[x], rows["w"]).fit().rsquared for rows in windows], rtol=1e-9)


@pytest.mark.parametrize("hour", [0, 16])
def test_a_halflife_fades_as_in_a_model_but_for_local_dates(hour, rng):
    times = pd.date_range(f"2024-02-25 {hour}:00", periods=20, tz="America/New_York")
    table, halflife = pd.DataFrame({"t": times, "x": rng.normal(size=20), "y": rng.normal(size=20)}), pd.Timedelta("3D")
    model = RecursiveLeastSquares(2, halflife=halflife)
    model.update_many(np.c_[np.ones(20), table["x"]], table["y"], times=times if hour else times.tz_localize(None))
    assert_allclose(rolling_ols(table, "y", "x", time="t", halflife=halflife).iloc[-1], model.coef, rtol=1e-11)
