"""The kernel behind `rolling_ols`, against statsmodels' WLS on each row's own window."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from cholup._cpu.rolling import roll

WLS = pytest.importorskip("statsmodels.regression.linear_model").WLS
pytestmark = pytest.mark.usefixtures("cpu_backend")

ALL = ("coef", "stderr", "t", "r2", "sigma", "n_samples", "residual", "forecast")
DEFAULTS = {"window": None, "halflife": None, "intercept": True, "ridge": 0.0, "min_samples": None, "record": ALL}


def rolled(x, y, weight=None, sizes=None, times=None, **settings):
    """Of rows that come sorted. The kernel gets them shuffled, beside three that have no group."""
    places = np.random.default_rng(0).permutation(len(y) + 3)
    table = np.ones((len(places), x.shape[1] + 2))
    table[places[3:]] = np.column_stack([x, y, y if weight is None else weight])
    *columns, target, weights = table.T
    bounds = np.cumsum([0, *(sizes or [len(y)])])
    found = roll(columns, target, None if weight is None else weights, places[3:], bounds, times, **DEFAULTS | settings)
    for name, values in found.items():
        assert_array_equal(values[..., places[:3]], 0 if name == "n_samples" else np.nan)
    return {name: values[..., places[3:]].T for name, values in found.items()}


def sample(rows, dim=2, gaps=True):
    rng = np.random.default_rng(rows)
    x, weight = rng.normal(size=(rows, dim)), rng.uniform(0.5, 2, rows)
    y = 1 + x.sum(axis=1) + rng.normal(size=rows)
    for column in (x[:, 0], y, weight) if gaps else ():
        column[rng.random(rows) < 0.04] = np.nan
    return x, y, weight


def window_fit(x, y, weight, ages, window, halflife, intercept, ridge):
    used = (ages >= 0) & (ages < (window or np.inf)) & np.isfinite(x.sum(axis=1) + y + weight)
    count, dim = used.sum(), x.shape[1]
    if count < dim + 2:
        return {"coef": np.full(dim, np.nan), "n_samples": count} | dict.fromkeys(ALL[1:5], np.nan)
    x, y, fading = x[used], y[used], 0.5 ** (ages[used] / (halflife or np.inf))
    weight, k = weight[used] * fading, fading.sum() ** 2 / (fading**2).sum()
    fit = WLS(y, x, weight, hasconst=intercept).fit()
    if not halflife and not ridge:
        return dict(zip(ALL, [fit.params, fit.bse, fit.tvalues, fit.rsquared, fit.scale**0.5, fit.nobs], strict=False))
    inverse = np.linalg.inv(x.T * weight @ x + ridge * np.diag(np.arange(dim) >= intercept))
    coef = inverse @ (x.T * weight @ y)
    rss, freedom = weight @ (y - x @ coef) ** 2, k - dim if k > dim else np.nan
    stderr, sigma = np.sqrt(inverse.diagonal() * rss / freedom), np.sqrt(rss * k / fading.sum() / freedom)
    r2 = 1 - rss / (fit.centered_tss if intercept else fit.uncentered_tss)
    return dict(zip(ALL, [coef, stderr, coef / stderr, r2, sigma, count], strict=False))


def check(x, y, weight, sizes, times, rows, window=None, halflife=None, intercept=True, ridge=0.0):
    settings = {"window": window, "halflife": halflife, "intercept": intercept, "ridge": ridge}
    found = rolled(x, y, weight, sizes, times, min_samples=x.shape[1] + intercept + 2, **settings)
    x = np.column_stack([np.ones(len(y)), x]) if intercept else x
    groups, times = np.repeat(range(len(sizes)), sizes), np.arange(len(y)) if times is None else times
    for row in rows:
        own = groups == groups[row]
        data, earlier = (x[own], y[own], weight[own]), times[own & (times < times[row])]
        expected = window_fit(*data, times[row] - times[own], **settings)
        before = window_fit(*data, earlier[-1] - times[own], **settings)["coef"] if len(earlier) else x[row] * np.nan
        expected |= {"residual": y[row] - x[row] @ expected["coef"], "forecast": x[row] @ before}
        for name in ALL:
            assert_allclose(found[name][row], expected[name], rtol=1e-9, atol=1e-11, err_msg=f"{name} of row {row}")


def clock(kind, rows):
    ticks = np.cumsum(np.random.default_rng(1).choice([0, 0, 1, 1, 2, 5], rows))
    return {"rows": None, "ticks": ticks + 2**62, "instants": ticks / 2}[kind]


SETTINGS = [
    {},
    {"window": 12},
    {"window": 12, "intercept": False},
    {"window": 12, "ridge": 0.7},
    {"halflife": 6.0},
    {"halflife": 6.0, "ridge": 0.7},
    {"halflife": 6.0, "window": 15},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("kind", ["rows", "ticks", "instants"])
def test_every_row_of_unequal_groups(kind, settings):
    x, y, weight = sample(80)
    weight[[30, 41]] = 0
    check(x, y, weight, [1, 13, 0, 62, 4], clock(kind, 80), range(80), **settings)


@pytest.mark.parametrize(
    "settings", [{}, {"window": 1025}, {"window": 5000}, {"halflife": 900.0, "window": 4500}], ids=str
)
@pytest.mark.parametrize("kind", ["rows", "ticks"])
def test_windows_of_many_blocks(kind, settings):
    times = clock(kind, 11_000)
    if times is not None:
        times[4000:6500] = times[4000]
    rows = [1499, 1500, 2523, 2524, 2525, 3548, 4000, 6499, 6500, 6501, 9692, 10_999, *range(700, 11_000, 997)]
    check(*sample(11_000), [1500, 9500], times, rows, **settings)


def test_many_variables():
    check(*sample(700, 40), [700], None, range(0, 700, 61), window=400)


@pytest.mark.parametrize("settings", [{}, {"window": 40}, {"window": 1500}, {"halflife": 30.0}], ids=str)
def test_bits_depend_on_no_other_group_nor_on_threads(settings):
    (x, y, weight), times, sizes = sample(9000), clock("ticks", 9000), [700, 3, 5000, 297, *[100] * 30]
    x[1000:1200, 1] = 1
    with threadpool_limits(3):
        together = rolled(x, y, weight, sizes, times, **settings)
    for own in slice(703, 5703), slice(6000, 6100):
        with threadpool_limits(1):
            alone = rolled(x[own], y[own], weight[own], None, times[own], **settings)
        for name in ALL:
            assert_array_equal(together[name][own], alone[name], err_msg=name)


@pytest.mark.parametrize("tick", [1e6, 1.7e308])
@pytest.mark.parametrize("window", [10, 1100])
def test_a_bad_tick_leaves_no_trace(window, tick):
    x, y, _ = sample(3000)
    clean = rolled(x, y, window=window)
    x[14:16], y[14:16] = tick, -tick
    for name, values in rolled(x, y, window=window).items():
        assert_array_equal(values[16 + window :], clean[name][16 + window :], err_msg=name)


@pytest.mark.parametrize("level", [0.0, 1.0, 0.3])
def test_a_constant_flag_leaves_its_coefficients_open(level):
    x, y, _ = sample(60, gaps=False)
    x[:50, 0], x[50:, 0] = level, 2
    found = rolled(x, y, window=12)
    assert_array_equal(rolled(x, y, window=12, record=["coef"])["coef"], found["coef"])
    without = rolled(x[:, 1:], y, window=12)
    for name in ALL:
        expected = without[name][3:50]
        if expected.ndim == 2:
            expected = np.insert(expected, 1, np.nan, axis=1) * [np.nan if level else 1, 1, 1]
        assert_allclose(found[name][3:50], expected, rtol=1e-9, atol=1e-12, err_msg=name)
    assert np.isnan(found["forecast"][50])
    assert np.isfinite(found["coef"][50:]).all()


@pytest.mark.parametrize("intercept", [True, False])
def test_stale_prices_have_no_r2_or_t(intercept):
    x, y, weight = sample(60, gaps=False)
    y[20:45] = 101.37
    found, stale = rolled(x, y, weight, window=10, intercept=intercept), np.isin(range(60), range(29, 45))
    assert_array_equal(np.isnan(found["r2"][4:]), stale[4:])
    assert_array_equal(np.isnan(found["t"][4:]).T, [stale[4:]] * (2 + intercept))
    assert np.isfinite(found["coef"][4:]).all()


def test_variation_that_has_faded_away_is_none():
    x, y, _ = sample(2000, gaps=False)
    y[20:] = 101.37
    assert np.isnan(rolled(x, y, halflife=5.0)["r2"][1000:]).all()


def test_a_fit_outlasts_any_gap_in_which_nothing_is_learned():
    x, y, _ = sample(40, gaps=False)
    y[30:] = np.nan
    found = rolled(x, y, times=np.r_[:30, 10**6 : 10**6 + 10], halflife=8.0)
    for name in "coef", "stderr", "r2":
        assert_array_equal(found[name][-1], found[name][29])


def test_as_many_samples_as_coefficients_leave_no_freedom():
    x, y, _ = sample(3, gaps=False)
    for settings in {}, {"halflife": 2.0}:
        found = rolled(x, y, times=np.zeros(3), **settings)
        assert_allclose(found["residual"], 0, atol=1e-12)
        assert np.isnan([found["sigma"], *found["stderr"].T, *found["t"].T]).all()


def test_no_rows():
    assert rolled(np.empty((0, 2)), np.empty(0), window=3)["coef"].shape == (0, 3)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
def test_signals_are_heard_all_through_one_long_window():
    (x, y, _), heard = sample(100_000, 20, gaps=False), []
    previous = signal.signal(signal.SIGALRM, lambda _, frame: heard.append((frame.f_code.co_name, frame.f_lineno)))
    signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
    try:
        with threadpool_limits(1):
            rolled(x, y, window=75_000, record=["coef"])
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert max(heard.count(place) for place in heard if place[0] == "roll") >= 4
