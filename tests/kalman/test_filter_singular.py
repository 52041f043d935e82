"""Models with singular noises and starts, against conditioning the joint Gaussian in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cholup import KalmanFilter

fractions = np.vectorize(Fraction, otypes=[object])


def exactly(F, H, Q, R, P, Y):
    """The smoothed means and variances, and each row's log density."""
    F, H, Q, R, P = map(fractions, (F, H, Q, R, P))
    (steps, m), n = Y.shape, len(F)
    blocks = [[None] * steps for _ in range(steps)]
    for t in range(steps):
        cross, P = P, F @ P @ F.T + Q
        for later in range(t, steps):
            blocks[t][later], blocks[later][t], cross = cross.T, cross, F @ cross
    states, each = np.block(blocks), np.eye(steps, dtype=object)
    seen = np.kron(each, H) @ states
    joint = np.block([[seen @ np.kron(each, H.T) + np.kron(each, R), seen], [seen.T, states]])
    mean, logpdf = np.zeros(len(joint), object), np.zeros(steps)
    for k, y in enumerate(Y.flat):
        if not np.isnan(y) and (variance := joint[k, k]):
            error, gain = Fraction(y) - mean[k], joint[k] / variance
            logpdf[k // m] -= (np.log(2 * np.pi * float(variance)) + float(error**2 / variance)) / 2
            mean, joint = mean + gain * error, joint - np.outer(gain, joint[k])
    return *(values[Y.size :].astype(float).reshape(steps, n) for values in (mean, joint.diagonal())), logpdf


@pytest.mark.parametrize("unit", [1.0, 3e-12])
def test_small_whole_numbers_of_any_rank(cpu_backend, rng, unit):
    def whole(*shape):
        return rng.integers(-2, 3, shape).astype(float)

    for _ in range(50):
        n, m = rng.integers(1, 4, 2)
        F, H, roots = whole(n, n) / 2, whole(m, n), [whole(dim, rng.integers(dim + 1)) for dim in (n, m, n)]
        moves, errors, starts = (whole(4, root.shape[1]) @ root.T for root in roots)
        x, Y = starts[0], np.empty((4, m))
        for t in range(4):
            Y[t], x = H @ x + errors[t], F @ x + moves[t]
        Y[rng.random(Y.shape) < 0.2] = np.nan
        Q, R, P = (root @ root.T for root in roots)
        kf = KalmanFilter(F, H, Q * unit**2, R * unit**2, mean=0, covariance=P * unit**2)
        path = kf.smooth(Y * unit, record=("mean", "variance", "logpdf"))
        mean, variance, logpdf = exactly(F, H, Q, R, P, Y)
        assert_allclose(path["mean"] / unit, mean, atol=1e-9)
        assert_allclose(path["variance"] / unit**2, variance, atol=1e-9)
        if unit == 1:
            assert_allclose(path["logpdf"], logpdf, atol=1e-9)


def test_correlated_errors_that_cancel_are_no_contradiction(cpu_backend):
    R = [[5, -3, 2], [-3, 6, 3], [2, 3, 5]]  # the third is the sum of the others
    kf = KalmanFilter([[1]], np.zeros((3, 1)), 0, R, 2, mean=0, covariance=1)
    assert kf.update([[-4, 4, 0], [-4, 4, 1e-6]], return_status=True).tolist() == [0, 3]
