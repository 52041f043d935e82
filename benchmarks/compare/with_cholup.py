"""cholup, in place where it can be, and in the plain calls that return a new array."""

from functools import partial

import numpy as np

import cholup
from cholup import rules

from .problems import FORGETTING, RATE, RIDGE, Factors, StateSpace, Streams, Trial, Weights, keeping


def bank(problem: Factors) -> Trial:
    factors = cholup.CholeskyBank.from_factors(problem.factors())
    return Trial(partial(factors.update, problem.X[:, 0]), factors.factors)


def array(problem: Factors) -> Trial:
    L = problem.factors()
    return Trial(partial(cholup.update, L, problem.X[:, 0], out=L), lambda: L)


def new_array(problem: Factors) -> Trial:
    return keeping(partial(cholup.update, problem.factors(), problem.X[:, 0]))


def cholesky(problem: Factors) -> Trial:
    return keeping(partial(cholup.cholesky, problem.matrices()))


def solve_mat(problem: Factors) -> Trial:
    return keeping(partial(cholup.solve_mat, problem.factors(), problem.sides()))


def single(problem: Factors, order: str) -> Trial:
    L, X = np.array(problem.factors()[0], order=order), problem.X[0]
    step = partial(cholup.update, L, X[0], out=L) if len(X) == 1 else partial(cholup.update_many, L, X, out=L)
    return Trial(step, lambda: L[None])


single_c = partial(single, order="C")
single_f = partial(single, order="F")


def rule(problem: Weights) -> Trial:
    case, W = problem.case, problem.weights.copy()
    vectors = [problem.pre, problem.post, *([problem.extra] if case.rule in ("bcm", "voja") else [])]
    rate = RATE * case.dim if case.rule == "pes" else RATE  # PES divides its rate by n_pre
    return Trial(partial(getattr(rules, case.rule), W, *vectors, learning_rate=rate, dt=1.0, out=W), lambda: W)


def scan(problem: Streams) -> Trial:
    """Making the model is part of the time."""
    case, forgetting = problem.case, 1.0 if problem.case.window else FORGETTING
    shape, window, ridge = (case.dim, case.batch), case.window or None, 0.0 if case.window else RIDGE
    if case.record == "covariance":
        gaussian = partial(cholup.StreamingCovariance, *shape, window=window, forgetting=forgetting)
        return keeping(lambda: gaussian().scan(problem.X, record="covariance")["covariance"])
    fit = partial(cholup.RecursiveLeastSquares, *shape, window=window, forgetting=forgetting, ridge=ridge)
    return keeping(lambda: fit(ridge_fades=not window).scan(problem.X, problem.y, record="coef")["coef"])


def table(problem: Streams) -> Trial:
    import polars as pl

    from cholup.frames import rolling_ols

    columns, as_series = problem.long_form()
    fit = partial(rolling_ols, pl.DataFrame(columns), "y", problem.regressors, by="item", time="date", intercept=False)
    return keeping(partial(fit, window=problem.case.window), as_series)


def kalman(problem: StateSpace) -> Trial:
    """Making the filters is part of the time."""
    start = partial(cholup.KalmanFilter, *problem.matrices, problem.case.batch, mean=0.0, covariance=1.0)
    method = "scan" if problem.case.record == "filtered" else "smooth"
    return keeping(lambda: getattr(start(), method)(problem.Y, record="mean")["mean"])
