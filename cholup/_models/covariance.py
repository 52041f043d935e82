"""A Gaussian for each item of a batch."""

import math
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._checks.arguments import check_flag, check_number
from .._core.arrays import FLOAT64, Array, Shape, cast, transposed
from .._core.status import Status, conclude
from .base import Model
from .rank import Spectrum, automatic_rcond, doubtful_items
from .summaries import Moments
from .working_bank import WorkingBank


class StreamingCovariance(Model):
    """The running mean and covariance of each item's samples, at O(d²) a sample.

    Parameters
    ----------
    dim : int
        The length of a sample.
    batch : int or tuple of int
    forgetting : float in (0, 1]
        Each sample in use first multiplies its item's older weights by this.
    ridge : float
        Added to the covariance's diagonal. It does not fade.
    window : int, optional
        Keep only each item's last `window` steps.
    dtype : float32 or float64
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
    _SUMMARY = Moments

    def __init__(
        self,
        dim: int,
        batch: int | Shape = (),
        *,
        forgetting: float = 1.0,
        ridge: float = 0.0,
        window: int | None = None,
        dtype: DTypeLike = np.float64,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            dict(dim=dim, batch=batch, forgetting=forgetting, ridge=ridge, window=window, dtype=dtype), device
        )

    @overload
    def update(
        self, x: ArrayLike, *, weight: ArrayLike = ..., mask: ArrayLike | None = ..., index: ArrayLike | None = ...,
        return_status: Literal[False] = ...,
    ) -> None: ...  # fmt: skip
    @overload
    def update(
        self, x: ArrayLike, *, weight: ArrayLike = ..., mask: ArrayLike | None = ..., index: ArrayLike | None = ...,
        return_status: Literal[True],
    ) -> Array: ...  # fmt: skip
    @overload
    def update(
        self, x: ArrayLike, *, weight: ArrayLike = ..., mask: ArrayLike | None = ..., index: ArrayLike | None = ...,
        return_status: bool,
    ) -> Array | None: ...  # fmt: skip
    def update(
        self,
        x: ArrayLike,
        *,
        weight: ArrayLike = 1.0,
        mask: ArrayLike | None = None,
        index: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Take one sample for each item, with the arguments of `cholup.update`. Weights are frequencies."""
        return self._update(x, None, weight, mask, index, return_status)

    @overload
    def update_many(
        self,
        X: ArrayLike,
        *,
        weight: ArrayLike = ...,
        mask: ArrayLike | None = ...,
        return_status: Literal[False] = ...,
    ) -> None: ...
    @overload
    def update_many(
        self, X: ArrayLike, *, weight: ArrayLike = ..., mask: ArrayLike | None = ..., return_status: Literal[True]
    ) -> Array: ...
    @overload
    def update_many(
        self, X: ArrayLike, *, weight: ArrayLike = ..., mask: ArrayLike | None = ..., return_status: bool
    ) -> Array | None: ...
    def update_many(
        self, X: ArrayLike, *, weight: ArrayLike = 1.0, mask: ArrayLike | None = None, return_status: bool = False
    ) -> Any:
        """Take the samples `X` (..., k, d) in order. One bad row in use rejects its item's whole block."""
        return self._update_many(X, None, weight, mask, return_status)

    @property
    def mean(self) -> Array:
        """The weighted mean, shape (..., d); NaN where `count` is 0."""
        with self._working():
            numbers = self._summary().numbers
            return self._shaped(
                cast(self._xp.where(numbers["count"][:, None] > 0, numbers["mean"], np.nan), self.dtype)
            )

    def _divisor(self, ddof: float) -> Array:
        numbers = self._summary().numbers
        divisor = numbers["count"] - ddof * numbers["freshness"]
        defined = (divisor > 4 * np.finfo(FLOAT64).eps * numbers["count"]) & (numbers["count"] > 0)
        return self._xp.where(defined, divisor, np.nan)  # type: ignore[no-any-return]

    def covariance(self, ddof: float = 1) -> Array:
        """Return the covariance plus the ridge, shape (..., d, d), as `numpy.cov`; NaN with too few samples."""
        ddof = check_number("ddof", ddof, FLOAT64)
        with self._working():
            xp = self._xp
            factors = self._summary().bank.factors() / cast(xp.sqrt(self._divisor(ddof)), self.dtype)[:, None, None]
            ridge = self._settings["ridge"] * xp.eye(self.dim, dtype=self.dtype)
            return self._shaped(factors @ transposed(factors) + ridge)

    def _scatter(self) -> tuple[WorkingBank, Array]:
        """The factor of the divisor times the covariance, and that divisor."""
        if "scatter" not in self._cache:
            bank, divisor, ridge = self._summary().bank, self._divisor(1.0), self._settings["ridge"]
            if ridge:
                bank = bank.copy()
                bank.add_to_diagonal(self._xp.sqrt(ridge * divisor), self.dim)
            self._cache["scatter"] = bank, divisor
        scatter: tuple[WorkingBank, Array] = self._cache["scatter"]
        return scatter

    def _offsets(self) -> Array:
        """What centring took from each variable's size. The mean's float64 rounding is relative to that too."""
        numbers = self._summary().numbers
        share = 0.0 if self._settings["ridge"] else float(np.finfo(FLOAT64).eps / np.finfo(self.dtype).eps)
        offsets: Array = self._xp.abs(numbers["mean"]) * (share * self._xp.sqrt(numbers["count"]))[:, None]
        return offsets

    def _singular(self) -> Array:
        if "singular" not in self._cache:
            (bank, divisor), rcond = self._scatter(), automatic_rcond(self._summary())
            singular = self._xp.isnan(divisor)
            offsets = self._offsets()
            items = doubtful_items(bank, self.dim, rcond, offsets)
            items = items[~singular[items]]
            if len(items) and self.dim:
                spectrum = Spectrum.of(bank.dense(items), rcond[items], offsets[items])
                singular[items] = ~spectrum.kept.all(axis=1) & ~spectrum.broken
            self._cache["singular"] = singular.reshape(self.batch)
        found: Array = self._cache["singular"]
        return found

    def _distance(self, x: Any, return_status: Any, as_density: bool) -> Any:
        return_status = check_flag("return_status", return_status)
        with self._working(x=x):
            xp, (bank, divisor) = self._xp, self._scatter()
            bank, divisor = bank.reshaped(self.batch), divisor.reshape(self.batch)
            gap = self._check_queries(x) - self._summary().numbers["mean"].reshape(*self.batch, self.dim)
            result, status = bank.inv_quad(gap, return_status=True)
            status = xp.where(self._singular() & (status != Status.NOT_FINITE.value), Status.SINGULAR.value, status)
            result = result * divisor
            if as_density:
                result = -0.5 * (result + bank.logdet() + self.dim * (math.log(2 * math.pi) - xp.log(divisor)))
            result = cast(xp.where(status == 0, result, np.nan), self.dtype)
            return conclude(result if result.ndim else result[()], status.astype(np.int8), return_status)

    @overload
    def mahalanobis(self, x: ArrayLike, *, return_status: Literal[False] = ...) -> Array: ...
    @overload
    def mahalanobis(self, x: ArrayLike, *, return_status: Literal[True]) -> tuple[Array, Array]: ...
    @overload
    def mahalanobis(self, x: ArrayLike, *, return_status: bool) -> Array | tuple[Array, Array]: ...
    def mahalanobis(self, x: ArrayLike, *, return_status: bool = False) -> Any:
        """Return the squared distance of `x` (..., d) from the mean. It broadcasts as in `cholup.inv_quad`.

        An item whose covariance (with ``ddof=1``) is undefined or numerically singular is ``SINGULAR``.
        """
        return self._distance(x, return_status, as_density=False)

    @overload
    def logpdf(self, x: ArrayLike, *, return_status: Literal[False] = ...) -> Array: ...
    @overload
    def logpdf(self, x: ArrayLike, *, return_status: Literal[True]) -> tuple[Array, Array]: ...
    @overload
    def logpdf(self, x: ArrayLike, *, return_status: bool) -> Array | tuple[Array, Array]: ...
    def logpdf(self, x: ArrayLike, *, return_status: bool = False) -> Any:
        """Return the Gaussian log-density at `x`, with the arguments and failures of `mahalanobis`."""
        return self._distance(x, return_status, as_density=True)

    def sample(self, size: int | Shape | None = None, rng: Any = None) -> Array:
        """Draw from each item's Gaussian, shape ``(*size, ..., d)``; NaN where it is undefined.

        `rng` is a generator or a seed.
        """
        with self._working():
            xp, (bank, divisor) = self._xp, self._scatter()
            noise = self._standard_normal(size, rng, self.dim)
            spread = xp.einsum("...ij,...j->...i", bank.reshaped(self.batch).factors(), noise)
            return self.mean + spread / cast(xp.sqrt(divisor), self.dtype).reshape(*self.batch, 1)  # type: ignore[no-any-return]
