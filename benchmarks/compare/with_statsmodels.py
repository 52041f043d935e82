"""statsmodels, a series at a time and with nothing but the coefficients or the states."""

import numpy as np
import pandas as pd
from statsmodels.regression.rolling import RollingOLS
from statsmodels.tsa.statespace.kalman_smoother import SMOOTHER_STATE, KalmanSmoother

from .problems import Array, StateSpace, Streams, Trial, keeping


def scan(problem: Streams) -> Trial:
    case = problem.case
    if case.record != "coef" or not case.window:
        raise NotImplementedError("it takes part in rolling regressions only")
    series = list(zip(problem.y, problem.X, strict=True))
    return keeping(lambda: [RollingOLS(y, X, window=case.window).fit(params_only=True).params for y, X in series])


def table(problem: Streams) -> Trial:
    columns, as_series = problem.long_form()
    frame, window = pd.DataFrame(columns), problem.case.window

    def fit() -> pd.DataFrame:
        groups = (group for _, group in frame.sort_values("date").groupby("item"))
        models = (RollingOLS(group["y"], group[problem.regressors], window=window) for group in groups)
        return pd.concat(model.fit(params_only=True).params for model in models).reindex(frame.index)

    return keeping(fit, as_series)


def kalman(problem: StateSpace) -> Trial:
    """Binding each series to its model is not part of the time."""
    F, H, Q, R = problem.matrices

    def bound(y: Array) -> KalmanSmoother:
        model = KalmanSmoother(*H.shape, transition=F, design=H, state_cov=Q, obs_cov=R, selection=np.eye(len(F)))
        model.bind(y)
        model.initialize_known(np.zeros(len(F)), np.eye(len(F)))
        model.tolerance = 1e-24  # by default it freezes the covariance too early to pass the check
        return model

    models = [bound(y) for y in problem.Y]
    if problem.case.record == "filtered":
        return keeping(lambda: [model.filter().filtered_state.T for model in models])
    return keeping(lambda: [model.smooth(SMOOTHER_STATE).smoothed_state.T for model in models])
