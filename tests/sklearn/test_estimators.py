"""The estimators keep scikit-learn's conventions, and equal its own however the rows are cut."""

import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn import datasets
from sklearn.base import clone
from sklearn.covariance import EmpiricalCovariance
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support.paths import FIXTURES
from support.processes import run_python

import cholup.sklearn
from cholup.sklearn import OnlineCovariance, OnlineRidge

both = pytest.mark.parametrize("kind", [OnlineRidge, OnlineCovariance])


def load(name, **how):
    return getattr(datasets, f"load_{name}")(return_X_y=True, **how)


def fits(estimator, X, y, weight=None):
    """Fitted whole, and in pieces of which the first are single rows, with a query between the pieces."""
    yield clone(estimator).fit(X, y, weight)
    pieces = clone(estimator)
    for rows in np.split(np.arange(len(X)), [1, 2, 3, len(X) // 2 + 1]):
        pieces.partial_fit(X[rows], y[rows], None if weight is None else weight[rows])
        answer(pieces, X[:1])
    yield pieces


def answer(estimator, X):
    return estimator.predict(X) if isinstance(estimator, OnlineRidge) else estimator.mahalanobis(X)


def assert_close(actual, expected, tolerance=1e-9):
    assert np.shape(actual) == np.shape(expected)
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [OnlineRidge(), OnlineRidge(fit_intercept=False), OnlineCovariance()], ids=repr)
def test_conventions(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("name", ["diabetes", "linnerud", "breast_cancer", "digits"])
@pytest.mark.parametrize("intercept", [True, False])
def test_equals_ridge(name, intercept, rng):
    X, y = load(name)
    for alpha, weight in [(1.0, None), (0.01, rng.uniform(0, 3, len(X)) * (np.arange(len(X)) % 7 > 0))]:
        expected = Ridge(alpha, fit_intercept=intercept, solver="svd").fit(X, y, weight)
        for actual in fits(OnlineRidge(alpha, fit_intercept=intercept), X, y, weight):
            assert_close(actual.coef_, expected.coef_)
            assert_close(actual.intercept_, expected.intercept_)
            assert_close(actual.predict(X), expected.predict(X))
            assert_close(actual.score(X, y), expected.score(X, y))


def test_one_column_of_targets():
    X, y = load("diabetes")
    actual, expected = (kind().fit(X, y[:, None]) for kind in (OnlineRidge, Ridge))
    assert_close(actual.coef_, expected.coef_)
    assert_close(actual.intercept_, expected.intercept_)
    assert_close(actual.predict(X), expected.predict(X))


@pytest.mark.parametrize("rows", [6, 442, 20000])
@pytest.mark.parametrize("exact", [False, True])
def test_collinear_columns_without_a_penalty(rows, exact, rng):
    X, y = (part[rng.integers(442, size=rows)] for part in load("diabetes"))
    X = np.column_stack([X, X[:, 0] - 3 * X[:, 2], np.full(rows, 0.1), np.eye(3)[np.arange(rows) % 3]])
    y = X[:, :4].sum(axis=1) + 1 if exact else y
    shortest = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-9)[0]
    for actual in fits(OnlineRidge(0), X, y):
        assert_close(actual.coef_, shortest)
        assert_close(actual.predict(X), (X - X.mean(axis=0)) @ shortest + y.mean())


def test_silent_pixels_without_a_penalty():
    X, y = load("digits")
    for actual in fits(OnlineRidge(0), X, y):
        assert_close(actual.predict(X), LinearRegression().fit(X, y).predict(X))


@pytest.mark.parametrize("memory", [{}, {"forgetting": 0.999999}, {"window": 12}], ids=str)
@pytest.mark.parametrize("unit", [1.0, 2.0**-600, 2.0**600])
def test_the_rounding_of_an_offset_column_is_no_direction(memory, unit):
    u = np.arange(12.0)
    start, length = 1.7e9 + 37.3 * u, 1.1 * (u**2 % 7)
    y = length + 0.1 * (-1) ** u
    exact = np.column_stack([37.3 * u, 37.3 * u + length, length])
    shortest = np.linalg.lstsq(exact - exact.mean(axis=0), y - y.mean(), rcond=1e-9)[0]
    for actual in fits(OnlineRidge(0, **memory), unit * np.column_stack([start, start + length, length]), y):
        assert_close(actual.coef_ * unit, shortest, 1e-5)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_weightless_rows_fade_the_data_but_not_the_penalty(alpha):
    X, y = load("linnerud")
    actual = OnlineRidge(alpha, forgetting=0.5).fit(X, y).partial_fit(X[:5], y[:5], 0.0)
    assert_close(actual.coef_, Ridge(alpha).fit(X, y, 0.5 ** np.arange(24, 4, -1)).coef_)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_an_offset_costs_no_digits(alpha):
    X, y = load("linnerud")  # whole numbers, so the offset is added exactly
    for actual in fits(OnlineRidge(alpha), X + 1e12, y + 1e9):
        assert_close(actual.coef_, Ridge(alpha).fit(X, y).coef_)
    for actual in fits(OnlineRidge(alpha, forgetting=0.9), X + 1e12, y + 1e9):
        assert_close(actual.coef_, Ridge(alpha).fit(X, y, 0.9 ** np.arange(19, -1, -1)).coef_)


def test_many_rows_do_not_hide_a_variable_behind_its_offset(rng):
    X = rng.integers(4, size=(20000, 3)).astype(float)
    assert_close(OnlineRidge(0).fit(X + 1e14, X @ [1, 2, 3]).coef_, [1.0, 2.0, 3.0])


def test_the_penalty_survives_long_blocks(rng):
    X = rng.standard_normal((3000, 41))
    for columns in (3, 40):
        actual = OnlineRidge(500.0).fit(X[:, :columns], X[:, 40])
        assert_close(actual.coef_, Ridge(500.0).fit(X[:, :columns], X[:, 40]).coef_)


@pytest.mark.parametrize(("name", "rows"), [("iris", None), ("wine", None), ("digits", None), ("diabetes", 7)])
def test_equals_empirical_covariance(name, rows):
    X, y = load(name)
    expected = EmpiricalCovariance().fit(X[:rows])
    for actual in fits(OnlineCovariance(), X[:rows], y[:rows]):
        for attribute in ["location_", "covariance_", "precision_"]:
            assert_close(getattr(actual, attribute), getattr(expected, attribute))
        assert_close(actual.mahalanobis(X), expected.mahalanobis(X))
        if name in ("digits", "diabetes"):
            assert actual.score(X) == -np.inf
        else:
            assert_close(actual.score(X[::3]), expected.score(X[::3]))
            assert_close(actual.score_samples(X), multivariate_normal(X.mean(0), expected.covariance_).logpdf(X))


@pytest.mark.parametrize("memory", [{}, {"forgetting": 0.97}, {"window": 60}], ids=str)
def test_weights_forgetting_and_windows(memory, rng):
    (X, y), age = load("diabetes"), np.arange(442)[::-1]
    weight, given = rng.uniform(0, 2, 442) * (age % 9 > 0), X.copy()
    left = weight * memory.get("forgetting", 1.0) ** age * (age < memory.get("window", 442))
    if "window" in memory:
        given[1] = 1e30
    for intercept in [True, False]:
        expected = Ridge(0.1, fit_intercept=intercept).fit(X, y, left)
        for actual in fits(OnlineRidge(0.1, fit_intercept=intercept, **memory), given, y, weight):
            assert_close(actual.predict(X), expected.predict(X))
    mean, covariance = np.average(X, 0, left), np.cov(X.T, aweights=left, ddof=0) + 1e-3 * np.eye(10)
    for actual in fits(OnlineCovariance(ridge=1e-3, **memory), given, y, weight):
        assert_close(actual.covariance_, covariance)
        assert_close(actual.score_samples(X), multivariate_normal(mean, covariance).logpdf(X))


@both
def test_a_refused_call_changes_nothing(kind):
    X, y = load("iris", as_frame=True)
    estimator = kind().fit(X, y)
    before = answer(estimator, X)
    for match, call in {
        "negative": lambda: estimator.partial_fit(X, y, -1.0),
        "sample_weight has shape": lambda: estimator.partial_fit(X, y, [1.0]),
        "NaN": lambda: estimator.partial_fit(X.where(X > 0.1), y),
        "feature names": lambda: estimator.partial_fit(X[X.columns[::-1]], y),
        "window is 5.*call fit": lambda: estimator.set_params(window=5).partial_fit(X, y),
    }.items():
        with pytest.raises(ValueError, match=match):
            call()
        assert_array_equal(answer(pickle.loads(pickle.dumps(estimator)), X), before)


def test_bad_parameters_and_targets():
    X, y = load("linnerud")
    bad = [("alpha", -1), ("alpha", np.nan), ("alpha", [1, 2, 3]), ("fit_intercept", "no"), ("forgetting", 0)]
    for name, value in bad:
        with pytest.raises((TypeError, ValueError), match=name):
            OnlineRidge(**{name: value}).fit(X, y)
    with pytest.raises(ValueError, match="2 targets"):
        OnlineRidge().fit(X, y).partial_fit(X, y[:, :2])


def test_grid_search_with_frames_and_two_jobs():
    X, y = load("diabetes", as_frame=True)

    def search(estimator, name, jobs):
        pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), estimator)
        return GridSearchCV(pipeline, {f"{pipeline.steps[1][0]}__{name}": [1e-3, 30.0]}, cv=2, n_jobs=jobs).fit(X, y)

    actual, expected = search(OnlineRidge(), "alpha", 2), search(Ridge(), "alpha", 1)
    assert_close(actual.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert list(actual.best_estimator_[-1].feature_names_in_) == list(X.columns)
    assert search(OnlineCovariance(), "ridge", 2).best_params_ == {"onlinecovariance__ridge": 1e-3}


@both
def test_continues_after_joblib(kind, tmp_path):
    X, y = load("iris")
    estimator = kind(window=70).fit(X[:90], y[:90])
    joblib.dump(estimator, tmp_path / "saved")
    loaded = joblib.load(tmp_path / "saved", mmap_mode="r")
    assert_array_equal(*(answer(each.partial_fit(X[90:], y[90:]), X) for each in (loaded, estimator)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_released_pickles():
    """Each has seen the first 12 rows."""
    X, y = load("linnerud")
    files = "estimators_format_2.pickle", "intercepts_format_2.pickle"
    loaded = [each for name in files for each in pickle.loads((FIXTURES / name).read_bytes())]
    assert [type(each) for each in loaded] == [OnlineRidge, OnlineRidge, OnlineCovariance, OnlineRidge, OnlineRidge]
    for estimator in loaded:
        assert_close(answer(estimator, X), answer(clone(estimator).fit(X[:12], y[:12]), X))
        assert_close(answer(estimator.partial_fit(X[12:], y[12:]), X), answer(clone(estimator).fit(X, y), X))


def test_public_names():
    names = [name for name in dir(cholup.sklearn) if name[0] != "_"]
    assert names == cholup.sklearn.__all__ == ["OnlineCovariance", "OnlineRidge"]


def test_without_scikit_learn_the_error_names_the_extra(tmp_path):
    code = """
        sys.modules["sklearn"] = None
        import cholup
        try:
            import cholup.sklearn
        except ModuleNotFoundError as error:
            print(error)
    """
    assert "pip install 'cholup[sklearn]'" in run_python(code, tmp_path)


def test_units_do_not_make_a_covariance_singular():
    X = np.array([[1e9, 0], [-1e9, 0], [0, 1], [0, -1]])
    gaussian = OnlineCovariance().fit(X)
    assert_allclose(gaussian.mahalanobis([[0, 2]]), [8])
    assert_allclose(gaussian.score(X), -1 - np.log(2 * np.pi * 0.5e9))


def test_a_singular_covariance_has_its_pseudo_inverse(rng):
    X = rng.standard_normal((30, 2)) @ [[1, 0, 20, 0], [0, 3, 1, 0]] + 7
    assert_allclose(OnlineCovariance().fit(X).precision_, np.linalg.pinv(np.cov(X.T, ddof=0), 1e-10), atol=1e-12)


def test_the_rows_to_score_are_not_routable_metadata():
    routing = OnlineCovariance().get_metadata_routing()
    assert routing.score.requests == EmpiricalCovariance().get_metadata_routing().score.requests == {}
    assert routing.fit.requests == routing.partial_fit.requests == {"sample_weight": None}
    assert not hasattr(OnlineCovariance, "set_score_request")
