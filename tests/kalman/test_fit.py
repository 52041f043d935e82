"""`KalmanFilter.fit` finds statsmodels' maximum likelihood, from any start and in any units."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from statsmodels import datasets
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter as PeerFilter
from statsmodels.tsa.statespace.structural import UnobservedComponents

from cholup import FactorError, KalmanFilter, Status
from cholup._kalman import search

NILE = datasets.nile.load_pandas().data["volume"].to_numpy()
MACRO = datasets.macrodata.load_pandas().data
REAL = {
    "Nile": (NILE, {"level": "llevel"}),
    "Nile with gaps": (np.where(np.arange(100) % 40 < 30, NILE, np.nan), {"level": "llevel"}),
    "Nile with a slope": (NILE, {"level": "lltrend"}),
    "unemployment": (MACRO["unemp"].to_numpy(), {"level": "llevel"}),
    "inflation": (MACRO["infl"].to_numpy(), {"level": "llevel"}),
    "output": (100 * np.log(MACRO["realgdp"].to_numpy()), {"level": "lltrend"}),
    "inflation by season": (MACRO["infl"].to_numpy(), {"level": "llevel", "seasonal": 4}),
}


def levels(batch=(), Q=1.0, R=1.0, covariance=1e9):
    return KalmanFilter([[1.0]], [[1.0]], Q, R, batch, mean=0.0, covariance=covariance)


def walks(rng, batch, steps=100):
    shape = (*batch, steps, 1)
    return rng.standard_normal(shape).cumsum(axis=-2) + 2 * rng.standard_normal(shape)


def likelihood(kf, Y):
    return kf.copy().scan(Y, record="logpdf")["logpdf"].sum(axis=-1)


def variances(kf):
    return np.concatenate([kf.R.diagonal(0, -2, -1), kf.Q.diagonal(0, -2, -1)], axis=-1)


@pytest.mark.filterwarnings("ignore:Maximum Likelihood optimization failed")
@pytest.mark.parametrize("name", REAL)
def test_real_series_match_statsmodels(name):
    y, parts = REAL[name]
    peer = UnobservedComponents(y, loglikelihood_burn=0, **parts)
    peer.ssm.initialize_known(np.zeros(peer.k_states), 1e6 * np.eye(peer.k_states))
    peer.ssm.tolerance = 0  # or it freezes the covariance once that changes little
    best = peer.fit(disp=False, return_params=True, pgtol=1e-9, factr=10, maxiter=200)
    Q = peer["selection"] @ peer["selection"].T
    starts = np.array([(1, 1), (1e-12, 1e-12), (1e14, 1e14), (1e-10, 1e10), (1e10, 1e-10)])[..., None, None]
    kf = KalmanFilter(peer["transition"], peer["design"], starts[:, 0] * Q, starts[:, 1], 5, mean=0.0, covariance=1e6)
    for found in variances(kf.fit(y[None, :, None])):
        assert not found[len(best) :].any()
        assert peer.loglike(found[: len(best)]) > peer.loglike(best) - 1e-5
        assert_allclose(found[: len(best)], best, rtol=5e-3, atol=1e-6 * best.max())


def test_every_start_reaches_the_same_maximum(rng):
    Y = MACRO["infl"].to_numpy()[None, :, None]
    found = variances(levels(1500, *10 ** rng.uniform(-20, 20, (2, 1500, 1, 1))).fit(Y))
    best = UnobservedComponents(Y.ravel(), "llevel").fit(disp=False, return_params=True)
    assert_allclose(found / best, 1, rtol=1e-3)


def test_a_best_variance_of_zero_is_zero():
    y = MACRO["unemp"].to_numpy()
    fitted = levels().fit(y[:, None])
    assert fitted.R.item() == 0
    assert_allclose(fitted.Q.item(), np.mean(np.diff(y) ** 2), rtol=1e-5)

    y = np.resize([1.0, -1.0], 50)
    fitted = levels().fit(y[:, None])
    assert fitted.Q.item() == 0
    assert_allclose(fitted.R.item(), y.var(ddof=1), rtol=1e-5)


def test_a_maximum_with_a_zero_does_not_hide_a_higher_one():
    y = datasets.sunspots.load_pandas().data["SUNACTIVITY"].to_numpy()
    kf = KalmanFilter([[1, 1], [0, 1]], [[1, 0]], np.diag([577, 1e-9]), 1e-9, mean=0.0, covariance=1e6)
    best = UnobservedComponents(y, "lltrend").fit(disp=False, return_params=True)
    assert_allclose(variances(kf.fit(y[:, None])), best, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("unit", [1e-60, 1e-12, 1e12, 1e60])
def test_any_units_from_a_start_of_one(unit):
    fitted = levels(covariance=1e12 * unit**2).fit(unit * NILE[:, None])
    assert_allclose(variances(fitted) / unit**2, [15099, 1469.1], rtol=2e-4)  # Durbin and Koopman's values


def test_correlations_and_zeros_are_kept(rng):
    F, H = np.diag([0.9, 0.5, 1.0]), np.array([[1.0, 0.0, 1.0], [0.5, 1.0, 0.0]])
    Q, R = np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 0]]), np.array([[1, -0.3], [-0.3, 1]])
    state, Y, offset = np.zeros(3), np.empty((200, 2)), np.array([0.1, -0.2, 0.0])
    for row in Y:
        row[:] = H @ state + rng.multivariate_normal(np.zeros(2), 2 * R)
        state = F @ state + offset + rng.multivariate_normal(np.zeros(3), 3 * Q)
    Y[rng.random(Y.shape) < 0.1] = np.nan
    peer = PeerFilter(2, 3, design=H, transition=F, selection=np.eye(3), state_intercept=offset)
    peer.bind(Y)
    peer.initialize_known(np.zeros(3), np.eye(3))

    def cost(D):
        peer["state_cov"], peer["obs_cov"] = Q * np.outer([*D[:2], 0], [*D[:2], 0]), R * np.outer(D[2:], D[2:])
        return -peer.loglike()

    cost(minimize(cost, np.ones(4), bounds=[(0, None)] * 4, tol=1e-13).x)
    fitted = KalmanFilter(F, H, Q, R, mean=0.0, covariance=1.0).fit(Y, offset=offset)
    assert_allclose(fitted.Q, peer["state_cov"], rtol=1e-3)
    assert_allclose(fitted.R, peer["obs_cov"], rtol=1e-3)


def test_an_item_does_not_depend_on_its_neighbours(rng):
    Y = walks(rng, (2, 3)) * np.logspace(-3, 2, 6).reshape(2, 3, 1, 1)
    together = variances(levels((2, 3)).fit(Y))
    for place in np.ndindex(2, 3):
        assert_allclose(together[place], variances(levels().fit(Y[place])), rtol=1e-6)


def test_only_what_is_named_is_learned(rng):
    Y, kf = walks(rng, (3,)), levels(3, Q=0.0)
    assert_allclose(kf.fit(Y, learn=["R"]).R.ravel(), Y.var(axis=1, ddof=1).ravel(), rtol=1e-5)
    assert (levels(3, R=3.0).fit(Y, learn=["Q"]).R == 3).all()
    assert (kf.R == 1).all()
    assert not kf.mean.any()


def test_pooled_series_share_the_best_values(rng):
    Y = walks(rng, (5,))
    Y[3, 7] = np.inf
    fitted, status = levels(5, Q=0.0).fit(Y, pooled=True, return_status=True)
    assert_array_equal(status, [0, 0, 0, Status.NOT_FINITE, 0])
    assert_allclose(fitted.R, Y[status == 0].var(axis=1, ddof=1).mean(), rtol=1e-5)


def test_a_pooled_fit_needs_one_start(rng):
    Y = walks(rng, (3,))
    expected = levels(3).fit(Y, pooled=True)
    assert_array_equal(levels(3, Q=np.ones((3, 1, 1))).fit(Y, pooled=True).Q, expected.Q, strict=True)
    unlike = levels(3, Q=np.arange(3.0).reshape(3, 1, 1))  # the first one's zero must not hold the others' at zero
    with pytest.raises(ValueError, match="pooled=True needs one Q to start from"):
        unlike.fit(Y, pooled=True)
    assert_array_equal(unlike.fit(Y, pooled=True, learn="R").Q, unlike.Q)


@pytest.mark.parametrize("batch", [(0,), (1,), (1, 1), (2,)])
@pytest.mark.parametrize("rows", [0, 20])
def test_fitted_noises_have_the_axes_of_any_batch(rng, batch, rows):
    Y = rng.standard_normal((*batch, rows, 1))
    fitted = levels(batch).fit(Y)
    for kf in fitted, fitted.copy(), pickle.loads(pickle.dumps(fitted)):
        assert kf.Q.shape == kf.R.shape == (*batch, 1, 1)
    assert levels(batch).fit(Y, pooled=True).Q.shape == (1, 1)


def test_a_bad_item_fails_alone_and_an_empty_one_keeps_its_start(rng):
    Y = walks(rng, (4,))
    clean = variances(levels(4).fit(Y))
    Y[1, 5], Y[2] = np.inf, np.nan
    with pytest.raises(FactorError) as caught:
        levels(4).fit(Y)
    assert_array_equal(caught.value.status, [0, Status.NOT_FINITE, 0, 0])
    assert_allclose(variances(caught.value.result), [clean[0], [1, 1], [1, 1], clean[3]], rtol=1e-6)


def test_a_constant_series_has_no_maximum():
    Y = np.stack([np.full(100, 3.3), NILE])[..., None]
    fitted, status = levels(2).fit(Y, return_status=True)
    assert_array_equal(status, [Status.NOT_CONVERGED, 0])
    assert_allclose(fitted.smooth(Y, record="mean")["mean"][0], 3.3)


def test_an_unfinished_search_keeps_its_best_values(monkeypatch):
    monkeypatch.setattr(search, "_STEPS", 1)
    monkeypatch.setattr(search, "_STEPS_FOR_EACH_SCALE", 0)
    fitted, status = levels().fit(NILE[:, None], return_status=True)
    assert status == Status.NOT_CONVERGED
    assert likelihood(fitted, NILE[:, None]) > likelihood(levels(Q=1e3, R=1e3), NILE[:, None])


def test_memory_stays_in_proportion_to_the_series(rng):
    Y, kf = walks(rng, (1000,), 1000), levels(1000, Q=0.0)
    tracemalloc.start()
    kf.fit(Y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * Y.nbytes
