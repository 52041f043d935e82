"""pandas' moving covariances."""

import pandas as pd

from .problems import FORGETTING, Streams, Trial, keeping


def scan(problem: Streams) -> Trial:
    case = problem.case
    if case.record != "covariance":
        raise NotImplementedError("it fits no regressions")
    frames = [pd.DataFrame(X) for X in problem.X]
    return keeping(
        lambda: [(df.rolling(case.window) if case.window else df.ewm(alpha=1 - FORGETTING)).cov() for df in frames],
        lambda paths: [path.to_numpy().reshape(case.rows, case.dim, case.dim) for path in paths],
    )
