"""polars-ols, on a table that is already in long form."""

import numpy as np
import polars as pl
import polars_ols  # noqa: F401  (registers the `least_squares` namespace)

from .problems import FORGETTING, RIDGE, Streams, Trial, keeping


def scan(problem: Streams) -> Trial:
    case = problem.case
    if case.record != "coef":
        raise NotImplementedError("it fits regressions only")
    columns = {f"x{i}": column for i, column in enumerate(problem.X.reshape(-1, case.dim).T)}
    table = pl.DataFrame({"y": problem.y.ravel(), "item": np.repeat(np.arange(case.batch), case.rows), **columns})
    fit, features = pl.col("y").least_squares, map(pl.col, columns)  # type: ignore[attr-defined]
    if case.window:
        query = fit.rolling_ols(*features, window_size=case.window, min_periods=case.dim, mode="coefficients")
    else:
        half_life = float(np.log(0.5) / np.log(FORGETTING))
        query = fit.rls(*features, half_life=half_life, initial_state_covariance=1 / RIDGE, mode="coefficients")
    query = (query.over("item") if case.batch > 1 else query).alias("coef")
    return keeping(lambda: table.select(query), lambda path: path.unnest("coef").to_numpy().reshape(problem.X.shape))


def table(problem: Streams) -> Trial:
    case, (columns, as_series) = problem.case, problem.long_form()
    frame, fit = pl.DataFrame(columns), pl.col("y").least_squares  # type: ignore[attr-defined]
    features = map(pl.col, problem.regressors)
    query = fit.rolling_ols(*features, window_size=case.window, min_periods=case.dim, mode="coefficients")
    query = query.over("item", order_by="date").alias("coef")
    return keeping(lambda: frame.select(query), lambda path: as_series(path.unnest("coef")))
