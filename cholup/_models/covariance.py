"""A Gaussian for each item of a batch."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._checks.arguments import check_flag, check_number
from .._core.arrays import FLOAT64, Array, Shape, to_host
from .._core.returns import returns_array, returns_nothing, returns_records
from .._core.status import Status, any_failed, conclude
from .._core.summaries import Flaw
from .base import Model, unwrapped


class StreamingCovariance(Model):
    """The running mean and covariance of each item's samples, at O(d²) a sample.

    Parameters
    ----------
    dim : int
        The length of a sample.
    batch : int or tuple of int
    forgetting : float in (0, 1]
        Each sample in use first multiplies its item's older weights by this.
    halflife : positive number or timedelta, optional
        Halve a sample's weight each time that this passes. Every learning call then needs `times`. CPU only.
    ridge : float
        Added to the covariance's diagonal. It does not fade.
    window : int, optional
        Keep only each item's last `window` steps.
    weighting : "frequency" or "reliability"
        Whether a weight counts samples, or only says how much one is worth beside the others.
    dtype : float32, float64, complex64 or complex128
        Of samples and results.
    device : "cpu" or "cuda"

    Examples
    --------
    >>> import cholup
    >>> model = cholup.StreamingCovariance(1, window=3)
    >>> model.update_many([[1e9], [1.0], [2.0], [3.0]])
    >>> model.mean, model.covariance()
    (array([2.]), array([[1.]]))
    """

    __module__ = "cholup"
    _RECORDS = "mahalanobis", "logpdf", "mean", "covariance", "count", "n_samples"

    def __init__(
        self,
        dim: int,
        batch: int | Shape = (),
        *,
        forgetting: float = 1.0,
        halflife: float | datetime.timedelta | np.timedelta64 | None = None,
        ridge: float = 0.0,
        window: int | None = None,
        weighting: str = "frequency",
        dtype: DTypeLike = np.float64,
        device: str = "cpu",
    ) -> None:
        shared = dict(dim=dim, batch=batch, forgetting=forgetting, ridge=ridge, window=window, dtype=dtype)
        super().__init__(dict(shared, halflife=halflife, weighting=weighting), device)

    @returns_nothing
    def update(
        self,
        x: ArrayLike,
        *,
        weight: ArrayLike = 1.0,
        forgetting: ArrayLike | None = None,
        times: Any = None,
        mask: ArrayLike | None = None,
        index: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Learn one sample for each item, in O(d²).

        Parameters
        ----------
        x : array_like, shape (..., dim)
        weight : scalar or array_like, shape (...)
            Not negative. Zero adds nothing, but still fades the older samples.
        forgetting : scalar or array_like, shape (...), optional
            In [0, 1], in place of the model's own value, which must be under 1.
        times : scalar or array_like, shape (...)
            With a `halflife`: numbers, or datetimes if that is a timedelta. One before `time` is ``OUT_OF_ORDER``.
        mask, index, return_status
            As in `cholup.update`.
        """
        return self._update(x, None, weight, forgetting, times, mask, index, return_status)

    @returns_nothing
    def update_many(
        self,
        X: ArrayLike,
        *,
        weight: ArrayLike = 1.0,
        forgetting: ArrayLike | None = None,
        times: Any = None,
        mask: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Learn the rows of `X` (..., k, dim) in order, as `update` would.

        `weight`, `forgetting`, `times` and `mask` are (..., k). The status is per item: one bad row in use rejects its
        block.
        """
        return self._update_many(X, return_status, y=None, weight=weight, forgetting=forgetting, times=times, mask=mask)

    @returns_records
    def scan(
        self,
        X: ArrayLike,
        *,
        record: str | Sequence[str],
        min_samples: int = 0,
        weight: ArrayLike = 1.0,
        forgetting: ArrayLike | None = None,
        times: Any = None,
        mask: ArrayLike | None = None,
        index: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Learn the rows one by one, and return a dict with an array (..., T, …) of values for each name.

        Parameters
        ----------
        X, weight, forgetting, times, mask
            As in `update_many`, with T rows. A masked or bad row is not learned, but is still reported on.
        record : str or sequence of str
            "mahalanobis" and "logpdf", taken before the row is learned; "mean", "covariance", "count" and
            "n_samples", taken after it. An undefined value is NaN.
        min_samples : int
            Floating-point values but "count" are also NaN while `n_samples` is under this.
        index : array_like of int, shape (T,), optional
            Each row's item, for an `X` of shape (T, dim). The results come in the rows' order.
        return_status : bool
            Return each row's `Status` as well, instead of raising `FactorError` if some failed.

        Examples
        --------
        >>> import cholup
        >>> cholup.StreamingCovariance(1, window=2).scan([[1.0], [3.0], [7.0]], record="mean")["mean"].ravel()
        array([1., 2., 5.])
        """
        arguments = {
            "y": None,
            "weight": weight,
            "forgetting": forgetting,
            "times": times,
            "mask": mask,
            "index": index,
        }
        return self._scan(X, record, min_samples, return_status, **arguments)

    @property
    def mean(self) -> Array:
        """The weighted mean, shape (..., d); NaN where `count` is 0."""
        return self._reading("mean")

    def covariance(self, ddof: float = 1) -> Array:
        """Return the covariance plus the ridge, shape (..., d, d), as `numpy.cov`; NaN with too few samples."""
        return self._reading("covariance", _check_ddof(ddof))

    def factors(self, ddof: float = 1) -> Array:
        """Return the lower Cholesky factors of ``covariance(ddof)``, shape (..., d, d), without forming that."""
        return self._reading("factor", _check_ddof(ddof))

    def _why_singular(self, index: Any, ddof: float) -> str:
        """Each cause that one of the items has."""
        with self._working():
            found = self._read(self._items(index), "flaw", "n_samples", "count", ddof=ddof)
            flaw, samples, count = map(to_host, found)
        few, flat, ridge = (
            flaw == Flaw.TOO_FEW,
            flaw == Flaw.FLAT,
            "a larger ridge" if self._design.ridge else "a ridge",
        )
        causes = {
            "the item is empty, or all its weight has faded: give it samples": few & (count == 0),
            "a covariance needs a second sample, or ddof=0": few & (count > 0) & (samples == 1),
            f"the weights leave no positive divisor for ddof={ddof:g}: pass ddof=0, or make the model with "
            "weighting='reliability' if they are not counts": few & (count > 0) & (samples > 1),
            f"the covariance is singular with no more samples than variables: add samples, or use {ridge}": flat
            & (samples <= self.dim),
            f"the covariance is singular, as a variable is constant or depends on the others: use {ridge}": flat
            & (samples > self.dim),
        }
        return "; or ".join(cause for cause, items in causes.items() if items.any())

    def _distance(self, name: str, x: Any, ddof: Any, index: Any, return_status: Any) -> Any:
        return_status, ddof = check_flag("return_status", return_status), _check_ddof(ddof)
        result, status = self._read_at((name, "status"), x, index, ddof)
        if return_status:
            return unwrapped(result), status
        with self._lock if self._xp is np else self._working():
            if not any_failed(status):
                return unwrapped(result)
            return conclude(unwrapped(result), status, False, causes={Status.SINGULAR: self._why_singular(index, ddof)})

    @returns_array
    def mahalanobis(
        self, x: ArrayLike, *, ddof: float = 1, index: ArrayLike | None = None, return_status: bool = False
    ) -> Any:
        """Return the squared distance of `x` (..., d) from the mean. It broadcasts as in `cholup.inv_quad`.

        An item whose ``covariance(ddof)`` is undefined or numerically singular is ``SINGULAR``. With `index`, the
        batch is the items that it names.
        """
        return self._distance("mahalanobis", x, ddof, index, return_status)

    @returns_array
    def logpdf(
        self, x: ArrayLike, *, ddof: float = 1, index: ArrayLike | None = None, return_status: bool = False
    ) -> Any:
        """Return the Gaussian log-density at `x`, with the arguments and failures of `mahalanobis`."""
        return self._distance("logpdf", x, ddof, index, return_status)

    def sample(
        self, size: int | Shape | None = None, rng: Any = None, *, ddof: float = 1, index: ArrayLike | None = None
    ) -> Array:
        """Draw from each item's Gaussian, shape ``(*size, ..., d)``; NaN where it is undefined.

        `rng` is a generator or a seed. `ddof` and `index` are as in `mahalanobis`.
        """
        with self._working(index=index):
            items = self._items(index)
            (draws,) = self._read(
                items, "draw", ddof=_check_ddof(ddof), x=self._standard_normal(size, rng, items, self.dim)
            )
            return draws  # type: ignore[no-any-return]


def _check_ddof(value: Any) -> float:
    return float(value) if type(value) is int and abs(value) < 1 << 53 else check_number("ddof", value, FLOAT64)
