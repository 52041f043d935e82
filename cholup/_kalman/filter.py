"""The calls of a batch of square-root Kalman filters."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._checks.arguments import check_batch, check_flag, check_mask
from .._checks.labels import check_row_order
from .._checks.names import check_names
from .._checks.samples import check_index, check_items, check_range
from .._core.arrays import Array, Shape, cast, gram
from .._core.jobs import rounds
from .._core.returns import Returns, returns_array, returns_nothing, returns_records
from .._core.status import conclude
from .._core.summaries import INT8
from .._cpu import loader
from .fit import fit_noises
from .inputs import (
    CAUSES,
    as_observations,
    check_candidates,
    check_covariance,
    check_finite,
    check_matrix,
    check_observation,
    check_one,
    check_series,
    count_rows,
    for_kernel,
    host_array,
    on_host,
)
from .items import FilterItems

_RECORDS = {  # and the axes of each
    "forecast": "m",
    "forecast_covariance": "mm",
    "mahalanobis": "",
    "logpdf": "",
    "mean": "n",
    "variance": "n",
    "covariance": "nn",
}
_returns_filter = Returns["KalmanFilter", tuple["KalmanFilter", Array]]()

Given = dict[str, Any]
"""A call's matrices by name. None stands for the filter's own, or for no offset."""


class KalmanFilter(FilterItems):
    """A batch of Kalman filters for ``x[t+1] = F x[t] + offset + N(0, Q)`` and ``y[t] = H x[t] + N(0, R)``.

    Each item keeps a mean and a Cholesky factor, in float64 and on the CPU. A matrix or vector has only its own axes,
    and is shared, or has all of the batch's in front, where those of size 1 broadcast. A call's matrices replace the
    filter's for that call.

    Parameters
    ----------
    F, H : array_like, shapes (n, n) and (m, n)
        How the `n` states move, and what the `m` observed values show of them.
    Q, R : scalar or array_like, shapes (n, n) and (m, m)
        The noises' covariances, which may be singular. A scalar is that multiple of the identity.
    batch : int or tuple of int
        The shape of the batch.
    mean, covariance : scalar or array_like, shapes (n,) and (n, n)
        The state at the first observation. A `covariance` of 1e12 times the data's variance says that nothing is known.
    dtype : float32 or float64
        The type of the results.

    Examples
    --------
    >>> import cholup
    >>> kf = cholup.KalmanFilter([[1.0]], [[1.0]], Q=1.0, R=1.0, mean=0.0, covariance=4.0)
    >>> kf.update([5.0])
    >>> kf.mean, kf.covariance()
    (array([4.]), array([[0.8]]))
    """

    __module__ = "cholup"

    def __init__(
        self,
        F: ArrayLike,
        H: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        batch: int | Shape = (),
        *,
        mean: ArrayLike,
        covariance: ArrayLike,
        dtype: DTypeLike = np.float64,
    ) -> None:
        F, H, batch = host_array("F", F), host_array("H", H), check_batch(batch)
        n, m = count_rows("F", F, "(n, n)"), count_rows("H", H, "(m, n)")
        self._start({"states": n, "observed": m, "batch": batch, "dtype": dtype})
        for name, value, own in ("F", F, (n, n)), ("H", H, (m, n)), ("Q", Q, (n, n)), ("R", R, (m, m)):
            matrix = check_matrix(name, value, own, batch)
            (check_covariance if name in "QR" else check_finite)(name, matrix)
            self._keep(name, matrix)
        check_finite("mean", mean := check_matrix("mean", mean, (n,), batch))
        covariance = check_matrix("covariance", covariance, (n, n), batch)
        self._in_batch(self._mean)[...] = mean
        self._in_batch(self._factor)[...] = check_covariance("covariance", covariance)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {', '.join(f'{name}={value!r}' for name, value in self._settings.items())}>"

    @property
    def batch(self) -> Shape:
        """The shape of the batch."""
        return self._batch

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the results."""
        return self._dtype

    @property
    def F(self) -> Array:
        """The transition matrix: a read-only float64 copy, with the batch's axes in front unless it is shared."""
        return self._copy_of("F")

    @property
    def H(self) -> Array:
        """The observation matrix, likewise."""
        return self._copy_of("H")

    @property
    def Q(self) -> Array:
        """The covariance of the states' noise, likewise."""
        return self._copy_of("Q")

    @property
    def R(self) -> Array:
        """The covariance of the observations' noise, likewise."""
        return self._copy_of("R")

    def _copy_of(self, name: str) -> Array:
        with self._lock:
            matrix = self._matrices[name].copy()
        matrix.flags.writeable = False  # a change to it would be lost
        return matrix

    @property
    def mean(self) -> Array:
        """A copy of the states' means, shape (..., n)."""
        with self._lock:
            return cast(self._in_batch(self._mean.copy()), self._dtype)

    def factors(self) -> Array:
        """Return the lower Cholesky factors of the states' covariances, shape (..., n, n)."""
        with self._lock:
            return cast(self._in_batch(self._factor.copy()), self._dtype)

    def covariance(self) -> Array:
        """Return the states' covariances, shape (..., n, n)."""
        with self._lock, np.errstate(all="ignore"):
            return cast(self._in_batch(gram(self._factor)), self._dtype)

    # ---- A call's matrices

    def _count_observed(self, given: Given) -> int:
        m: int = self._settings["observed"]
        if given["H"] is None:
            return m
        given["H"] = host_array("H", given["H"])
        rows = count_rows("H", given["H"], f"(m, {self._settings['states']})")
        if rows != m and given["R"] is None:
            raise ValueError(f"H has {rows} rows, but the filter's R has shape {(m, m)}: use an R of {(rows, rows)}")
        return rows

    def _operands(self, given: Given, m: int, shape: Shape, items: Array | None, steps: Shape = ()) -> Given:
        """All five matrices as the kernel takes them, for the whole batch, or those named in `given` for `items`."""
        operands = self._views.copy() if items is None else dict.fromkeys(self._views)
        for name, value in given.items():
            if value is not None:
                n = self._settings["states"]
                own = {"F": (n, n), "H": (m, n), "Q": (n, n), "R": (m, m), "offset": (n,)}[name]
                matrix = check_matrix(name, value, own, shape + steps, bool(steps))
                operands[name] = for_kernel(matrix, len(own), len(shape))
            elif items is not None and name != "offset":
                kept = self._matrices[name]  # an entry that a mask skips may name no item, and is clipped
                operands[name] = for_kernel(kept if kept.ndim == 2 else kept.take(items, 0, mode="clip"), 2, len(shape))
        return operands

    def _run(self, mode: str, status: Array, items: Any, Y: Any, operands: Given, mask: Any, outputs: Given) -> None:
        shape, (F, H, Q, R, offset) = status.shape, operands.values()
        loader.active.kalman().run(
            mode, shape[:-1], shape[-1], self._mean, self._factor, items, Y, F, H, Q, R, offset, mask, outputs, status
        )

    # ---- One step

    @returns_nothing
    def update(
        self,
        y: ArrayLike,
        *,
        H: ArrayLike | None = None,
        R: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        index: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Take in one observation for each item. No time passes.

        Parameters
        ----------
        y : array_like, shape (..., m)
            NaN, None, a masked entry and a table's null are missing values, and the other components are still used.
        H, R : array_like, optional
            For this call. They may have another `m`.
        mask : scalar or array_like, shape (...), optional
            Where it is zero the item is skipped.
        index : int or array_like, shape (k,), optional
            The item of each observation, in a batch with one axis. Its shape then stands for the batch's in the other
            arguments. An item that comes several times takes its observations in order.
        return_status : bool
            Return each one's `Status`, instead of raising `FactorError` after the others are done.
        """
        return self._step("update", y, {"H": H, "R": R}, mask, index, return_status)

    @returns_nothing
    def predict(
        self,
        *,
        F: ArrayLike | None = None,
        Q: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        index: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Move the states one step on in time, and add `offset`, shape (..., n). The rest is as in `update`."""
        return self._step("predict", None, {"F": F, "Q": Q, "offset": offset}, mask, index, return_status)

    def _step(self, mode: str, y: Any, given: Given, mask: Any, index: Any, return_status: Any) -> Any:
        return_status, shape, items, m = check_flag("return_status", return_status), self._batch, None, 0
        if mask is not None or index is not None:
            name, table = ("y", y) if mode == "update" else ("offset", given["offset"])
            check_row_order(name, table, {"mask": mask, "index": index})
            if index is not None:
                index = check_index(on_host("index", index), shape)
                shape = index.shape
            mask = check_mask(on_host("mask", mask), shape)
            if index is not None:
                items, mask = _items_in_use(index, len(self._mean), mask), None
            else:
                mask = for_kernel(mask, 0, len(shape))
        if mode == "update":
            y, m = as_observations("y", y), self._count_observed(given)
            y = check_observation(y, shape, m, index is not None)
        status = np.zeros((*shape, 1), INT8)
        with self._lock:
            operands = self._operands(given, m, shape, items if len(self._mean) else None)
            if items is None or _distinct(items):
                self._run(mode, status, items, y, operands, mask, {})
            elif shape:
                for places, own in rounds(items):
                    part = {name: _at(array, places) for name, array in operands.items()}
                    outcome = np.zeros((len(places), 1), INT8)
                    self._run(mode, outcome, own, _at(y, places), part, None, {})
                    status[places] = outcome
        return conclude(None, status[..., 0], return_status, "item" if index is None else "sample", CAUSES[mode])

    # ---- Gating

    @returns_array
    def mahalanobis(
        self,
        y: ArrayLike,
        *,
        H: ArrayLike | None = None,
        R: ArrayLike | None = None,
        index: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Return the squared distance of `y` from its forecast, over the components seen. Nothing changes.

        `y` broadcasts with the batch, or with `index`: ``y[:, None]`` measures each row from each item.
        """
        return self._score("mahalanobis", y, {"H": H, "R": R}, index, return_status)

    @returns_array
    def logpdf(
        self,
        y: ArrayLike,
        *,
        H: ArrayLike | None = None,
        R: ArrayLike | None = None,
        index: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Return the log density of `y` under its forecast, with arguments as in `mahalanobis`."""
        return self._score("logpdf", y, {"H": H, "R": R}, index, return_status)

    def _score(self, name: str, y: Any, given: Given, index: Any, return_status: Any) -> Any:
        return_status, items = check_flag("return_status", return_status), None
        if index is not None:
            check_row_order("y", y, {"index": index})
            items = check_items(on_host("index", index), self._batch, np)
        batch = self._batch if items is None else items.shape
        y, m = as_observations("y", y), self._count_observed(given)
        y, whole = check_candidates(y, batch, m)
        # The axes in front of the batch's become the kernel's steps, which share the work on an item's forecast.
        front, axes = len(whole) - len(batch), len(batch)
        shape, result, status = whole[front:], np.empty(whole, self._dtype), np.zeros(whole, INT8)
        y, output, outcome = _as_steps(y, front, axes), _as_steps(result, front, axes), _as_steps(status, front, axes)
        with self._lock:
            operands = self._operands(given, m, batch, items)
            if shape != batch:
                items = np.arange(len(self._mean)).reshape(batch) if items is None else items
                items = np.broadcast_to(items, shape).copy()
            self._run("score", outcome, items, y, operands, None, {name: output})
        return conclude(result if whole else result[()], status, return_status, "item", CAUSES["update"])

    # ---- Series

    @returns_records
    def scan(
        self,
        Y: ArrayLike,
        *,
        record: str | Sequence[str],
        F: ArrayLike | None = None,
        H: ArrayLike | None = None,
        Q: ArrayLike | None = None,
        R: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Call `update` and then `predict` for each row, and return a dict of what is recorded on the way.

        The filter ends ready for the next row. To forecast, scan rows of NaN on a copy.

        Parameters
        ----------
        Y : array_like, shape (..., T, m)
            The observations, with gaps as in `update`.
        record : str or sequence of str
            Given the rows before: "forecast", "forecast_covariance", and the row's "mahalanobis" and "logpdf".
            Given this row too: the state's "mean", "variance" and "covariance". Each has shape (..., T) in front.
        F, H, Q, R, offset : array_like, optional
            Shared, or with axes (..., T) in front. Row ``t``'s `F`, `Q` and `offset` lead to row ``t + 1``.
        return_status : bool
            Return each row's `Status` as well, instead of raising `FactorError` after the others are done.
        """
        return self._path("scan", Y, record, {"F": F, "H": H, "Q": Q, "R": R, "offset": offset}, return_status)

    @returns_records
    def smooth(
        self,
        Y: ArrayLike,
        *,
        record: str | Sequence[str],
        F: ArrayLike | None = None,
        H: ArrayLike | None = None,
        Q: ArrayLike | None = None,
        R: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Like `scan`, but "mean", "variance" and "covariance" are given all rows, and the filter stays as it is."""
        return self._path("smooth", Y, record, {"F": F, "H": H, "Q": Q, "R": R, "offset": offset}, return_status)

    def _series(self, Y: Any, given: Given) -> tuple[Array, Given]:
        check_row_order("Y", Y, {"offset": given["offset"]})
        Y, m = as_observations("Y", Y), self._count_observed(given)
        return Y, self._operands(given, m, self._batch, None, (check_series(Y, self._batch, m),))

    def _path(self, mode: str, Y: Any, record: Any, given: Given, return_status: Any) -> Any:
        return_status = check_flag("return_status", return_status)
        names = check_names("record", record, tuple(_RECORDS), self)
        with self._lock:
            Y, operands = self._series(Y, given)
            rows, sizes = (*self._batch, Y.shape[-2]), {"n": self._settings["states"], "m": Y.shape[-1]}
            path = {name: np.empty(rows + tuple(sizes[axis] for axis in _RECORDS[name]), self._dtype) for name in names}
            status = np.zeros(rows, INT8)
            self._run(mode, status, None, Y, operands, None, path)
        return conclude(path, status, return_status, "row", CAUSES["series"])

    @_returns_filter
    def fit(
        self,
        Y: ArrayLike,
        *,
        learn: str | Sequence[str] = ("Q", "R"),
        pooled: bool = False,
        F: ArrayLike | None = None,
        H: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Return a copy whose `Q` and `R` maximise the likelihood of `Y`. This filter stays as it is.

        It starts from this one's, and keeps their correlations and zeros: `Q` becomes ``D Q D``, with `D` diagonal.

        Parameters
        ----------
        Y, F, H, offset : array_like
            As in `scan`.
        learn : "Q", "R", or both
            What to fit.
        pooled : bool
            Fit one for all items, instead of one for each. They must all start from the same.
        return_status : bool
            Return each item's `Status` as well, instead of raising `FactorError`. One that is ``NOT_CONVERGED`` keeps
            the best values found.
        """
        return_status, pooled = check_flag("return_status", return_status), check_flag("pooled", pooled)
        chosen = check_names("learn", learn, ("Q", "R"), self)
        if not (learn := tuple(name for name in "QR" if name in chosen)):
            raise ValueError("learn is empty: name 'Q', 'R' or both")
        fitted = self.copy()
        Y, operands = fitted._series(Y, {"F": F, "H": H, "Q": None, "R": None, "offset": offset})
        noises, status = fitted._matrices.copy(), np.zeros(self._batch, INT8)
        for name in learn:
            noise = noises[name]
            noises[name] = check_one(name, noise) if pooled else np.broadcast_to(noise, self._batch + noise.shape[-2:])
        if status.size and Y.size:
            start = fitted._mean, fitted._factor, self._batch
            noises["Q"], noises["R"], status = fit_noises(*start, Y, **operands, learn=learn, pooled=pooled)
        for name in learn:
            fitted._keep(name, noises[name])
        return conclude(fitted, status, return_status, "item", CAUSES["series"])


def _as_steps(array: Array, front: int, axes: int) -> Array:
    """The `front` axes joined, and moved behind the `axes` that follow them."""
    if front != 1:
        array = array.reshape(math.prod(array.shape[:front]), *array.shape[front:])
    for axis in range(axes):
        array = array.swapaxes(axis, axis + 1)
    return array


def _items_in_use(index: Array, size: int, mask: Array | None) -> Array:
    """Each entry's item, or −1 where the mask skips it."""
    negative = check_range(index, size, mask) < 0
    items = index.astype(np.intp, order="C")
    if negative:
        items %= size
    return items if mask is None else np.where(mask, items, -1)


def _distinct(items: Array) -> bool:
    """Whether every entry is in use, and no item comes twice."""
    ordered = items.flatten()
    ordered.sort()
    return not len(ordered) or bool(ordered[0] >= 0 and not np.count_nonzero(ordered[1:] == ordered[:-1]))


def _at(array: Array | None, places: Array) -> Array | None:
    return array if array is None or len(array) == 1 else array[places]
