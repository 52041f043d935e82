"""The public call, which sends a table to the fit that suits its library."""

import datetime
from collections.abc import Iterable
from typing import Any, TypeVar, cast

import narwhals.stable.v2 as nw
import numpy as np

from .eager import fit_table
from .lazy import fit_partitions
from .request import check_request

Table = TypeVar("Table")


def rolling_ols(
    table: Table,
    y: str,
    x: str | Iterable[str],
    *,
    by: str | Iterable[str] | None = None,
    time: str | None = None,
    window: int | str | datetime.timedelta | np.timedelta64 | None = None,
    halflife: float | str | datetime.timedelta | np.timedelta64 | None = None,
    weight: str | None = None,
    intercept: bool = True,
    ridge: float = 0.0,
    min_samples: int | None = None,
    record: str | Iterable[str] = "coef",
) -> Table:
    """Fit a regression at every row of a long table, to the rows of its group up to that one.

    Parameters
    ----------
    table : DataFrame of pandas, polars or Dask, or pyarrow.Table
        In any row order. It is not changed. A level of pandas' index can be named as a column.
    y : str
        The column to explain. A row with a missing `y`, `x` or `weight` is not learned, but takes its place in the
        window and gets the fit.
    x : str or list of str
        The regressors.
    by : str or list of str, optional
        The keys of the groups. A row with a missing key or time gets no fit.
    time : str, optional
        Dates, datetimes or numbers that order each group; by default the table's order does. Rows of one group and
        moment are learned together and share a fit. Zoned times are instants, but a group whose times are all local
        midnights holds dates, so a clock change does not alter its days.
    window : int, timedelta or str, optional
        A number counts the group's rows. A timedelta, or a string in W, D, h, min, s, ms, us or ns such as ``"365D"``,
        keeps the times in ``(t − window, t]``. With neither `window` nor `halflife`, the fit expands.
    halflife : float, timedelta or str, optional
        The age at which a row's weight has halved. A number counts the group's rows, even if `time` holds numbers.
    weight : str, optional
        Weights that are inverse to the rows' variances, as in statsmodels' WLS.
    intercept : bool
        Whether to fit a constant too. Without one, ``r2`` is uncentred as in statsmodels, but for windows in which
        `x` spans a constant, if there is no `ridge`. Finding those takes a second pass.
    ridge : float
        The penalty on the squares of the coefficients, but for the intercept.
    min_samples : int, optional
        The fewest learned rows that give a fit; by default, the number of coefficients.
    record : str or list of str
        ``"coef"``, ``"stderr"`` and ``"t"`` give columns such as ``coef_intercept`` and ``coef_<x>``. ``"r2"``,
        ``"sigma"`` (the root of the residual variance), ``"n_samples"``, ``"residual"`` (from this row's fit) and
        ``"forecast"`` (from the fit of the group's previous moment) give one each.

    Returns
    -------
    table
        Of the same library, with the same rows in the same order, and pandas' index. Whatever is undefined is NaN: a
        coefficient that the rows leave open, and ``r2`` and ``t`` while `y` does not vary. A Dask DataFrame needs `by`
        and `time`, and gives a lazy result in another order, which has those columns too. Each group has to fit in
        a worker's memory.

    Raises
    ------
    ValueError
        For an infinity, a negative weight, a `min_samples` that no window can reach, or a key and time that occur
        twice where rows are counted.
    TypeError
        For a column of the wrong kind, such as dates held as text.

    Notes
    -----
    With `halflife`, let ``a`` be the fading of the samples, ``k = (Σa)² / Σa²`` and ``G`` the weighted Gram matrix.
    Then ``stderr² = diag(G⁻¹)·rss / (k − rank)`` and ``sigma² = rss·k / (Σa·(k − rank))``.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"day": [3, 1, 2, 4], "level": [4.0, 1.0, 2.0, 7.0]})
    >>> rolling_ols(table, "level", "day", time="day", window=2)["coef_day"].round(9).tolist()
    [2.0, nan, 1.0, 3.0]
    """
    request = check_request(y, x, by, time, window, halflife, weight, intercept, ridge, min_samples, record)
    if nw.dependencies.is_dask_dataframe(table):
        return cast(Table, fit_partitions(table, request))
    given: Any = table
    if nw.dependencies.is_pandas_dataframe(given) and not given.columns.is_unique:
        given = given.loc[
            :, given.columns.isin(request.columns) | ~given.columns.duplicated()
        ]  # unused ones may repeat
    frame = nw.from_native(given, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        fix = ": collect it first" if isinstance(frame, nw.LazyFrame) else ""
        raise TypeError(
            f"table must be a DataFrame of pandas, polars or Dask, or a pyarrow.Table, "
            f"but is a {type(table).__name__}{fix}"
        )
    result = fit_table(frame, request)
    return cast(Table, nw.from_native(result) if frame is given else result)
