"""The models against statsmodels, SciPy and scikit-learn, on data that those packages ship."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from support.checks import assert_matrix, assert_vectors

from cholup import RecursiveLeastSquares, StreamingCovariance


@pytest.fixture(scope="module")
def sm():
    return pytest.importorskip("statsmodels.api")


@pytest.fixture(scope="module")
def datasets():
    return pytest.importorskip("sklearn.datasets")


def assert_agrees(actual, expected):
    """Ten digits, the requirement on Longley, which is conditioned worse than any data here."""
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=0)


@pytest.mark.parametrize("name", ["stackloss", "statecrime", "ccard"])
@pytest.mark.parametrize("weighted", [False, True])
def test_ols_and_wls(sm, rng, name, weighted):
    data = getattr(sm.datasets, name).load_pandas()
    X, y = sm.add_constant(data.exog), data.endog
    weight = rng.integers(1, 5, len(y)) if weighted else np.ones(len(y), int)
    model = RecursiveLeastSquares(X.shape[1])
    model.update_many(X, y, weight=weight)
    wls = sm.WLS(y, X, weights=weight).fit()
    assert_agrees(model.coef, wls.params)
    assert_agrees(model.rss, wls.ssr)
    prediction, std = model.predict(X, return_std=True)
    assert_agrees(prediction, wls.fittedvalues)
    assert_agrees(std * np.sqrt(wls.scale), wls.get_prediction().se_mean)
    # Weights are frequencies, so the standard errors are those of the repeated rows.
    assert_agrees(model.stderr, sm.OLS(np.repeat(y.to_numpy(), weight), X.to_numpy().repeat(weight, 0)).fit().bse)


def growth(sm):
    """Quarterly growth of the US economy, regressed on that of consumption and investment."""
    levels = sm.datasets.macrodata.load_pandas().data[["realgdp", "realcons", "realinv"]].to_numpy()
    rates = 100 * np.diff(np.log(levels), axis=0)
    return sm.add_constant(rates[:, 1:]), rates[:, 0]


def test_forgetting_is_wls(sm):
    X, y = growth(sm)
    model = RecursiveLeastSquares(3, forgetting=0.97)
    for row, value in zip(X, y, strict=True):
        model.update(row, value)
    wls = sm.WLS(y, X, weights=0.97 ** np.arange(len(y))[::-1]).fit()
    assert_agrees(model.coef, wls.params)
    assert_agrees(model.rss, wls.ssr)


@pytest.mark.parametrize("window", [12, 45])
def test_rolling_ols_with_gaps(sm, rng, window):
    from statsmodels.regression.rolling import RollingOLS

    X, y = growth(sm)
    y[rng.random(len(y)) < 0.1] = np.nan
    rolling = RollingOLS(y, X, window=window).fit(reset=1)
    model, seen = RecursiveLeastSquares(3, window=window), []
    for row, value in zip(X, y, strict=True):
        model.update(row, value, mask=~np.isnan(value))
        seen.append([*model.coef, *model.stderr, model.rss, model.count])
    expected = np.column_stack([rolling.params, rolling.bse, rolling.ssr, rolling.nobs])[window - 1 :]
    assert np.isfinite(expected).all()
    assert_agrees(seen[window - 1 :], expected)


def test_dummies_for_every_firm_beside_an_intercept(sm):
    data = sm.datasets.grunfeld.load_pandas().data
    firms = data.firm.to_numpy()[:, None] == np.array(sorted(set(data.firm)))
    X = np.column_stack([np.ones(len(data)), data.value, data.capital, firms])
    model = RecursiveLeastSquares(X.shape[1])
    model.update_many(X, data.invest)
    coef, _, rank, _ = np.linalg.lstsq(X, data.invest)
    assert model.rank == rank == X.shape[1] - 1
    assert_agrees(model.coef, coef)


def test_ridge_regression_of_several_targets(datasets):
    from sklearn.linear_model import Ridge

    X, y = datasets.load_linnerud(return_X_y=True)
    model = RecursiveLeastSquares(3, targets=3, ridge=100.0)
    model.update_many(X, y)
    assert_agrees(model.coef, Ridge(100.0, fit_intercept=False, solver="svd").fit(X, y).coef_)


def test_pixels_that_are_never_lit(datasets):
    X, y = datasets.load_digits(return_X_y=True)
    model = RecursiveLeastSquares(64)
    model.update_many(X, y)
    coef, _, rank, _ = np.linalg.lstsq(X, y)
    assert model.rank == rank == 61
    assert np.linalg.norm(model.coef - coef) < 1e-10 * np.linalg.norm(coef)


@pytest.mark.parametrize("name", ["iris", "wine"])
def test_a_gaussian_for_each_class(datasets, name):
    from sklearn.covariance import EmpiricalCovariance

    X, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    model = StreamingCovariance(X.shape[1], 3)
    model.update(X, index=labels)
    density, distance = model.logpdf(X[:, None]), model.mahalanobis(X[:, None])
    for label in range(3):
        own = X[labels == label]
        assert_vectors(model.mean[label], own.mean(axis=0), steps=len(own))
        assert_matrix(model.covariance()[label], np.cov(own.T), np.float64, steps=len(own))
        # The references decompose the covariance itself, so they get the data in standard units.
        unit = own.std(axis=0)
        normal = multivariate_normal(own.mean(axis=0) / unit, np.cov((own / unit).T))
        assert_agrees(density[:, label], normal.logpdf(X / unit) - np.log(unit).sum())
        biased = EmpiricalCovariance().fit(own / unit).mahalanobis(X / unit)
        assert_agrees(distance[:, label], biased * (len(own) - 1) / len(own))
    assert (density.argmax(axis=1) == labels).mean() > 0.97
