"""A linear regression for each item of a batch."""

import datetime
import math
from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._checks.arguments import check_flag, check_number, check_per_item, check_room, check_size
from .._checks.conversion import as_floats
from .._core.arrays import FLOAT64, Array, Shape, cast, to_host
from .._core.returns import returns_nothing, returns_records
from .._core.summaries import Design
from .._saving.state import Settings
from .base import Model, unwrapped


class RecursiveLeastSquares(Model):
    """The coefficients that minimise each item's faded, weighted squared error plus ``ridge·|coef|²``.

    There is no implicit intercept. Below, `G` is the weighted Gram matrix plus the ridge.

    Parameters
    ----------
    dim : int
        The number of features.
    batch : int or tuple of int
    targets : int, optional
        Fit this many values of `y` at once; results then have an axis for them.
    forgetting : float in (0, 1]
        Each sample in use first multiplies its item's older weights by this.
    halflife : positive number or timedelta, optional
        Halve a sample's weight each time that this passes. Every learning call then needs `times`. CPU only.
    ridge : float or array_like, shape (dim,)
        One for all coefficients, or one for each. Zero is fine: those that the data leave open are as small as can be.
    ridge_fades : bool
        Let the ridge fade like the data, as classical RLS from ``P = I / ridge`` does.
    window : int, optional
        Keep only each item's last `window` steps.
    rcond : float, optional
        Singular values below this share of the largest count as zero, once every feature is scaled to unit size.
        By default one counts unless it could be rounding, or under forgetting, while the data hold its coefficient
        better than rounding disturbs it.
    weighting : "frequency" or "reliability"
        Whether a weight counts samples, or only says how much one is worth beside the others.
    dtype : float32, float64, complex64 or complex128
        Of samples and results.
    device : "cpu" or "cuda"

    Examples
    --------
    >>> import cholup
    >>> model = cholup.RecursiveLeastSquares(2)
    >>> model.update_many([[1, 1], [1, 2], [1, 3]], [3, 5, 7])
    >>> model.coef.round(12)
    array([1., 2.])
    """

    __module__ = "cholup"
    _RECORDS = "forecast", "forecast_std", "coef", "stderr", "rss", "rank", "count", "n_samples"

    def __init__(
        self,
        dim: int,
        batch: int | Shape = (),
        *,
        targets: int | None = None,
        forgetting: float = 1.0,
        halflife: float | datetime.timedelta | np.timedelta64 | None = None,
        ridge: ArrayLike = 0.0,
        ridge_fades: bool = False,
        window: int | None = None,
        rcond: float | None = None,
        weighting: str = "frequency",
        dtype: DTypeLike = np.float64,
        device: str = "cpu",
    ) -> None:
        shared = dict(dim=dim, batch=batch, forgetting=forgetting, ridge=ridge, window=window, dtype=dtype)
        super().__init__(
            dict(shared, halflife=halflife, targets=targets, ridge_fades=ridge_fades, rcond=rcond, weighting=weighting),
            device,
        )

    @classmethod
    def _checked(cls, settings: Settings) -> Settings:
        targets, rcond = settings["targets"], settings["rcond"]
        rcond = None if rcond is None else check_number("rcond", rcond, FLOAT64)
        if rcond is not None and not 0 <= rcond < 1:
            raise ValueError(f"rcond must be in [0, 1), or None for automatic, but is {rcond}")
        shared, targets = super()._checked(settings), None if targets is None else check_size("targets", targets)
        check_room(shared["batch"], shared["dim"], targets=targets)
        return shared | {
            "targets": targets,
            "ridge_fades": check_flag("ridge_fades", settings["ridge_fades"]),
            "rcond": rcond,
        }

    @classmethod
    def _checked_ridge(cls, value: Any, dim: int, dtype: np.dtype[Any]) -> float | tuple[float, ...]:
        ridge, check = to_host(as_floats("ridge", value, FLOAT64)), super()._checked_ridge
        if ridge.ndim and ridge.shape != (dim,):
            raise ValueError(f"ridge has shape {ridge.shape}, but must be a number, or one for each of {dim} features")
        return tuple(check(each, dim, dtype) for each in ridge.tolist()) if ridge.ndim else check(ridge, dim, dtype)  # type: ignore[misc]

    @classmethod
    def _design_for(cls, settings: Settings) -> Design:
        # A ridge can live in a factor only if it ages exactly as the data do. Otherwise each query adds it.
        design = super()._design_for(settings)
        follows = not design.window and (settings["ridge_fades"] or not design.forgets)
        return design._replace(
            regression=True,
            targets=() if settings["targets"] is None else (settings["targets"],),
            ridged=follows and bool(np.any(settings["ridge"])),
            rcond=-1.0 if settings["rcond"] is None else settings["rcond"],
        )

    @property
    def targets(self) -> int | None:
        """How many values of `y` a sample has; None for one, with no axis."""
        return self._settings["targets"]  # type: ignore[no-any-return]

    @property
    def ridge_fades(self) -> bool:
        """Whether the ridge fades like the data."""
        return bool(self._settings["ridge_fades"])

    @property
    def rcond(self) -> float | None:
        """The tolerance for `rank`; None for automatic."""
        return self._settings["rcond"]  # type: ignore[no-any-return]

    @returns_nothing
    def update(
        self,
        x: ArrayLike,
        y: ArrayLike,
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
        y : array_like, shape (...) or (..., targets)
        weight : scalar or array_like, shape (...)
            Not negative. Zero adds nothing, but still fades the older samples.
        forgetting : scalar or array_like, shape (...), optional
            In [0, 1], in place of the model's own value, which must be under 1.
        times : scalar or array_like, shape (...)
            With a `halflife`: numbers, or datetimes if that is a timedelta. One before `time` is ``OUT_OF_ORDER``.
        mask, index, return_status
            As in `cholup.update`.
        """
        return self._update(x, y, weight, forgetting, times, mask, index, return_status)

    @returns_nothing
    def update_many(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        weight: ArrayLike = 1.0,
        forgetting: ArrayLike | None = None,
        times: Any = None,
        mask: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Learn the rows of `X` (..., k, dim) and `y` (..., k[, targets]) in order, as `update` would.

        `weight`, `forgetting`, `times` and `mask` are (..., k). The status is per item: one bad row in use rejects its
        block.
        """
        return self._update_many(X, return_status, y=y, weight=weight, forgetting=forgetting, times=times, mask=mask)

    @returns_records
    def scan(
        self,
        X: ArrayLike,
        y: ArrayLike,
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
        X, y, weight, forgetting, times, mask
            As in `update_many`, with T rows. A masked or bad row is not learned, but is still reported on.
        record : str or sequence of str
            "forecast" and "forecast_std", taken before the row is learned; "coef", "stderr", "rss", "rank", "count"
            and "n_samples", taken after it. An undefined value is NaN.
        min_samples : int
            Floating-point values but "count" are also NaN while `n_samples` is under this.
        index : array_like of int, shape (T,), optional
            Each row's item, for an `X` of shape (T, dim). The results come in the rows' order.
        return_status : bool
            Return each row's `Status` as well, instead of raising `FactorError` if some failed.

        Examples
        --------
        >>> import cholup
        >>> model = cholup.RecursiveLeastSquares(1, window=2)
        >>> model.scan([[1.0]] * 4, [1.0, 3.0, 5.0, 9.0], record="coef")["coef"].round(12).ravel()
        array([1., 2., 4., 7.])
        """
        arguments = {"y": y, "weight": weight, "forgetting": forgetting, "times": times, "mask": mask, "index": index}
        return self._scan(X, record, min_samples, return_status, **arguments)

    def _check_record(self, record: Any) -> tuple[str, ...]:
        names = super()._check_record(record)
        if "stderr" in names:
            self._check_stderr()
        return names

    def _check_stderr(self, name: str = "stderr") -> None:
        if self._design.forgets:
            raise ValueError(f"{name} is not defined under forgetting, where count is no sample size: use window=")

    @property
    def coef(self) -> Array:
        """The coefficients, shape (..., dim) or (..., targets, dim); the shortest that fit where `rank` < `dim`."""
        return self._reading("coef")

    @property
    def rank(self) -> Array:
        """The numerical rank of `G`: how many directions of `coef` the data determine."""
        return self._reading("rank")

    @property
    def rss(self) -> Array:
        """The data's faded, weighted squared error at `coef`, without the ridge's term."""
        return self._reading("rss")

    @property
    def stderr(self) -> Array:
        """The standard errors of `coef`; NaN for one that the data leave open, and until `count` exceeds `rank`."""
        self._check_stderr()
        return self._reading("stderr")

    def factors(self) -> Array:
        """Return the lower Cholesky factors of `G`, shape (..., dim, dim)."""
        return self._reading("factor")

    def _noise_deviation(self, noise: Any, items: Array | None) -> Any:
        """The root of `noise`: a float, or an array with the items' axes and the targets'."""
        if isinstance(noise, str):
            if noise != "estimate":
                raise ValueError(f"noise must be a variance or 'estimate', but is {noise!r}")
            self._check_stderr("noise='estimate'")
            (deviation,) = self._read(items, "noise")
            return deviation
        variance, shape = as_floats("noise", noise, FLOAT64), (*self._shape_of(items), *self._design.targets)
        check_per_item("noise", variance, shape)
        if not (valid := (variance >= 0) & (variance < math.inf)).all():
            raise ValueError(f"noise must be a finite variance, not negative, but holds {variance[~valid][0]}")
        return variance**0.5 if variance.ndim else math.sqrt(variance)

    @overload
    def predict(
        self, x: ArrayLike, return_std: Literal[False] = ..., *, noise: ArrayLike = ..., index: ArrayLike | None = ...
    ) -> Array: ...
    @overload
    def predict(
        self, x: ArrayLike, return_std: Literal[True], *, noise: ArrayLike = ..., index: ArrayLike | None = ...
    ) -> tuple[Array, Array]: ...
    @overload
    def predict(
        self, x: ArrayLike, return_std: bool, *, noise: ArrayLike = ..., index: ArrayLike | None = ...
    ) -> Array | tuple[Array, Array]: ...
    def predict(
        self, x: ArrayLike, return_std: bool = False, *, noise: ArrayLike = 1.0, index: ArrayLike | None = None
    ) -> Any:
        """Return ``x·coef``, for `x` (..., d) that broadcasts as in `cholup.inv_quad`.

        Parameters
        ----------
        return_std : bool
            Also return ``sqrt(noise · x G⁻¹ xᴴ)``, the standard deviation of the fitted value; NaN for an `x` outside
            the data's row space. It has the targets' axis unless `noise` is a scalar.
        noise : scalar, array_like of shape (...[, targets]), or "estimate"
            The variance of `y` at weight 1. "estimate" takes that of the residuals, as `stderr` does.
        index : int or array_like of int, optional
            The batch is then the items that it names.
        """
        names = self._RECORDS[: 1 + check_flag("return_std", return_std)]
        if type(noise) is float and noise == 1:
            forecast, *spread = self._read_at(names, x, index)
            return (unwrapped(forecast), unwrapped(spread[0])) if spread else unwrapped(forecast)
        with self._working(x=x, index=index, noise=noise):
            deviation = self._noise_deviation(noise, self._items(index))
            forecast, *spread = self._read_at(names, x, index)
            if not spread:
                return unwrapped(forecast)
            scaled = spread[0]
            if np.ndim(deviation) and self._design.targets:
                scaled = self._xp.broadcast_to(scaled[..., None], forecast.shape)
            return unwrapped(forecast), unwrapped(cast(self._xp.asarray(scaled * deviation), scaled.dtype))

    def sample(
        self,
        size: int | Shape | None = None,
        rng: Any = None,
        *,
        noise: ArrayLike = 1.0,
        index: ArrayLike | None = None,
    ) -> Array:
        """Draw coefficients from ``N(coef, noise·G⁻¹)``, with the `size` axes in front; NaN where `rank` < `dim`.

        `rng` is a generator or a seed. `noise` and `index` are as in `predict`.
        """
        with self._working(index=index, noise=noise):
            items, own = self._items(index), self._design.targets
            deviation = self._noise_deviation(noise, items)
            white = self._standard_normal(size, rng, items, *own, self.dim)
            white *= deviation[..., None] if np.ndim(deviation) else deviation
            (draws,) = self._read(
                items, "draw", x=white.reshape(*white.shape[: -1 - len(own)], math.prod(own) * self.dim)
            )
            return draws  # type: ignore[no-any-return]
