"""statsmodels, a series at a time and with nothing but the coefficients."""

from statsmodels.regression.rolling import RollingOLS

from .problems import Streams, Trial, keeping


def scan(problem: Streams) -> Trial:
    case = problem.case
    if case.record != "coef" or not case.window:
        raise NotImplementedError("it takes part in rolling regressions only")
    series = list(zip(problem.y, problem.X, strict=True))
    return keeping(lambda: [RollingOLS(y, X, window=case.window).fit(params_only=True).params for y, X in series])
