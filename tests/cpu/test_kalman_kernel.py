"""The raw Kalman kernel: against one joint Gaussian, and within its arrays whatever their shape."""

import numpy as np
import pytest
from scipy import linalg, stats
from threadpoolctl import threadpool_limits

from cholup import Status
from cholup._cpu import loader

FENCE = 12345.0


def call(mode, mean, factor, Y, F, H, Q, R, offset=None):
    """Every output of series (count, steps), each of which lies between two fences, as does the state."""
    (count, steps, m), n = Y.shape, mean.shape[-1]
    shapes = {"mahalanobis": (), "logpdf": ()}
    if mode != "score":
        shapes |= {
            "forecast": (m,),
            "forecast_covariance": (m, m),
            "mean": (n,),
            "variance": (n,),
            "covariance": (n, n),
        }
    fenced = {name: np.full((count + 2, steps, *own), FENCE) for name, own in shapes.items()}
    fenced |= {"last_mean": np.full((count + 2, n), FENCE), "last_factor": np.full((count + 2, n, n), FENCE)}
    found = {name: array[1:-1] for name, array in fenced.items()}
    found["last_mean"][:], found["last_factor"][:], found["status"] = mean, factor, np.zeros((count, steps), np.int8)
    matrices = [np.array(matrix, float, ndmin=4) for matrix in (F, H, Q, R)]
    state, outputs = (found["last_mean"], found["last_factor"]), {name: found[name] for name in shapes}
    loader.active.kalman().run(
        mode, (count,), steps, *state, None, Y, *matrices, offset, None, outputs, found["status"]
    )
    assert all((array[[0, -1]] == FENCE).all() for array in fenced.values())
    return found


def system(count, steps, n, m, rank=None):
    rng = np.random.default_rng([count, n, m])
    Y, q, r = (
        rng.normal(size=(count, steps, m)),
        rng.normal(size=(n, n if rank is None else rank)),
        rng.normal(size=(m, 2 * m)),
    )
    Y[rng.random(Y.shape) < 0.25] = np.nan
    return Y, rng.normal(size=(n, n)) / np.sqrt(n), rng.normal(size=(m, n)), q @ q.T, r @ r.T


def conditioned(y, F, H, Q, R, start=None):
    """The states' means and covariances given all of `y`, and its log density, from N(0, start), or N(0, I)."""
    steps, n, seen = len(y), len(F), ~np.isnan(y.ravel())
    spread = np.linalg.inv(np.eye(steps * n) - np.kron(np.eye(steps, k=-1), F))
    start = np.eye(n) if start is None else start
    P, G = spread @ linalg.block_diag(start, *[Q] * (steps - 1)) @ spread.T, np.kron(np.eye(steps), H)[seen]
    S = G @ P @ G.T + np.kron(np.eye(steps), R)[np.ix_(seen, seen)]
    gain = np.linalg.solve(S, G @ P).T
    covariances = np.einsum("titj->tij", (P - gain @ G @ P).reshape(steps, n, steps, n))
    return (
        (gain @ y.ravel()[seen]).reshape(steps, n),
        covariances,
        stats.multivariate_normal(cov=S).logpdf(y.ravel()[seen]),
    )


@pytest.mark.parametrize(
    ("count", "n", "m", "rank"), [(1, 1, 1, 1), (9, 2, 5, 0), (3, 7, 3, 2), (17, 4, 2, 4), (2, 60, 6, 60)]
)
def test_every_mode_agrees_with_the_joint_gaussian(cpu_backend, count, n, m, rank):
    Y, *matrices = system(count, 6, n, m, rank)
    smoothed, scanned, scored = (
        call(mode, np.zeros(n), np.eye(n), Y, *matrices) for mode in ("smooth", "scan", "score")
    )
    for i, y in enumerate(Y):
        means, covariances, density = conditioned(y, *matrices)
        np.testing.assert_allclose(smoothed["mean"][i], means, atol=1e-9)
        np.testing.assert_allclose(smoothed["covariance"][i], covariances, atol=1e-9)
        np.testing.assert_allclose(smoothed["variance"][i], np.einsum("tii->ti", covariances), atol=1e-9)
        np.testing.assert_allclose(scanned["mean"][i, -1], means[-1], atol=1e-9)
        np.testing.assert_allclose(scanned["covariance"][i, -1], covariances[-1], atol=1e-9)
        np.testing.assert_allclose([smoothed["logpdf"][i].sum(), scanned["logpdf"][i].sum()], density)
        for t in np.flatnonzero(~np.isnan(y).all(1)):
            np.testing.assert_allclose(scored["logpdf"][i, t], conditioned(y[t : t + 1], *matrices)[2])
    assert not any(found["status"].any() for found in (smoothed, scanned, scored))


def test_series_with_the_same_gaps_are_smoothed_together(cpu_backend):
    Y, *matrices = system(43, 6, 4, 2)
    Y = np.where(np.isnan(Y[0]), np.nan, np.nan_to_num(Y))
    found = call("smooth", np.zeros(4), np.eye(4), Y, *matrices)
    for i, y in enumerate(Y):
        means, covariances, _ = conditioned(y, *matrices)
        np.testing.assert_allclose(found["mean"][i], means, atol=1e-9)
        np.testing.assert_allclose(found["covariance"][i], covariances, atol=1e-9)


@pytest.mark.parametrize("mode", ["scan", "smooth"])
@pytest.mark.parametrize("late_gap", [0, 69], ids=["in-the-leader", "in-the-last"])
def test_series_that_share_factors_get_the_bits_that_they_would_alone(cpu_backend, mode, late_gap):
    Y, *matrices = system(70, 9, 5, 3, 2)
    Y, offset = np.nan_to_num(Y), np.ones((70, 9, 5))
    Y[:, 2, 1], Y[20, 4, 0], Y[30, 5], Y[late_gap, 8, 2], offset[50, 3, 1] = np.nan, np.nan, np.inf, np.nan, np.nan
    starts = np.eye(5) * np.where(np.arange(70) == 9, 2, 1)[:, None, None]
    with threadpool_limits(1):  # for the longest convoys
        together = call(mode, np.zeros(5), starts, Y, *matrices, offset)
    assert np.argwhere(together["status"] == Status.NOT_FINITE).tolist() == [[30, 5], [50, 3]]
    for i in range(len(Y)):
        for name, alone in call(mode, np.zeros(5), starts[i], Y[i : i + 1], *matrices, offset[i : i + 1]).items():
            np.testing.assert_array_equal(together[name][i], alone[0], err_msg=name)


def test_a_singular_start_is_smoothed(cpu_backend):
    Y, *matrices = system(3, 6, 5, 2, 1)
    start = np.tril(np.ones((5, 5))) * [0, 1, 0, 0, 0]
    found = call("smooth", np.zeros(5), start, Y, *matrices)
    for i, y in enumerate(Y):
        means, covariances, _ = conditioned(y, *matrices, start @ start.T)
        np.testing.assert_allclose(found["mean"][i], means, atol=1e-9)
        np.testing.assert_allclose(found["covariance"][i], covariances, atol=1e-9)


def test_a_series_that_is_smoothed_in_stretches_matches_its_own_end():
    Y, F, *others = system(9, 1500, 20, 3)
    whole, end = (call("smooth", np.zeros(20), np.eye(20), part, F / 2, *others) for part in (Y, Y[:, -200:]))
    start = call("smooth", np.zeros(20), np.eye(20), Y[:, :200], F / 2, *others)
    for name in "mean", "variance":
        np.testing.assert_allclose(whole[name][:, -100:], end[name][:, -100:], atol=1e-10)
        np.testing.assert_allclose(whole[name][:, :100], start[name][:, :100], atol=1e-10)


@pytest.mark.parametrize("unit", [1.0, 1e-140, 1e140])
@pytest.mark.parametrize("n", [2, 5, 20])
def test_rounding_is_not_taken_for_variance(cpu_backend, n, unit):
    """With no noise, n rows fix the state. Later ones are passed over, and the last contradicts them."""
    rng = np.random.default_rng(n)
    F, H, x = (
        np.linalg.qr(rng.normal(size=(40, n, n)))[0],
        rng.normal(size=(40, 1, n)),
        unit * rng.normal(size=(40, n, 1)),
    )
    Y = np.concatenate([H @ np.linalg.matrix_power(F, t) @ x for t in range(n + 3)], 1)
    Y[:, -1] += 1e-3 * unit
    found = call("scan", np.zeros(n), unit * np.eye(n), Y, F[:, None], H[:, None], np.zeros((n, n)), 0)
    assert not found["variance"][:, n - 1 :].any() and not found["logpdf"][:, n:].any()
    assert (found["status"] == [Status.OK] * (n + 2) + [Status.SINGULAR]).all()
