"""A linear regression for each item of a batch."""

import functools
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._checks.arguments import check_flag, check_number, check_size
from .._core.arrays import FLOAT64, Array, Shape, cast
from .._saving.state import Settings
from .base import Model
from .fit import Fit
from .inputs import is_exactly, with_targets
from .rank import norms
from .summaries import Design, Products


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
    ridge : float
        Zero is fine: coefficients that the data leave open are as small as can be.
    ridge_fades : bool
        Let the ridge fade like the data, as classical RLS from ``P = I / ridge`` does.
    window : int, optional
        Keep only each item's last `window` steps.
    rcond : float, optional
        Singular values below this share of the largest count as zero, once every feature is scaled to unit size.
        By default it follows the rounding error.
    dtype : float32 or float64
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
    _SUMMARY = Products
    _own: Products

    def __init__(
        self,
        dim: int,
        batch: int | Shape = (),
        *,
        targets: int | None = None,
        forgetting: float = 1.0,
        ridge: float = 0.0,
        ridge_fades: bool = False,
        window: int | None = None,
        rcond: float | None = None,
        dtype: DTypeLike = np.float64,
        device: str = "cpu",
    ) -> None:
        shared = dict(dim=dim, batch=batch, forgetting=forgetting, ridge=ridge, window=window, dtype=dtype)
        super().__init__(dict(shared, targets=targets, ridge_fades=ridge_fades, rcond=rcond), device)

    @classmethod
    def _checked(cls, settings: Settings) -> Settings:
        targets, rcond = settings["targets"], settings["rcond"]
        rcond = None if rcond is None else check_number("rcond", rcond, FLOAT64)
        if rcond is not None and not 0 <= rcond < 1:
            raise ValueError(f"rcond must be in [0, 1), or None for automatic, but is {rcond}")
        return super()._checked(settings) | {
            "targets": None if targets is None else check_size("targets", targets),
            "ridge_fades": check_flag("ridge_fades", settings["ridge_fades"]),
            "rcond": rcond,
        }

    @classmethod
    def _design(cls, settings: Settings, device: str) -> Design:
        # A ridge can live in a factor only if it ages exactly as the data do. Otherwise each query adds it.
        follows = settings["window"] is None and (settings["ridge_fades"] or settings["forgetting"] == 1)
        width = settings["dim"] + (1 if settings["targets"] is None else settings["targets"])
        return super()._design(settings, device)._replace(width=width, ridge=settings["ridge"] * follows)

    def _rows(self, x: Array, y: Any, shape: Shape) -> Array:
        room = self._step_rows if shape == self.batch else None
        return with_targets(x, y, shape, self._settings["targets"], room)

    @functools.cached_property
    def _step_rows(self) -> Array:
        """Room for one step's [x y], kept because new memory costs a page fault for every few items."""
        rows: Array = self._xp.empty((*self.batch, self._own.design.width), self.dtype)
        return rows

    @functools.cached_property
    def _coef(self) -> Array:
        """Room for the fit's coefficients, kept for the same reason."""
        design = self._own.design
        coef: Array = self._xp.empty((self._own.size, design.width - design.dim, design.dim), self.dtype)
        return coef

    def _step(self, x: Array, y: Any, weight: float, mask: Array | None) -> Array | None:
        own, targets = self._own, self._settings["targets"]
        if not is_exactly(y, self.batch if targets is None else (*self.batch, targets), x.dtype):
            return None
        y = y.reshape(own.size, own.design.width - own.design.dim)
        # A model that was queried after its last step will probably be again, and solving costs far less now, with
        # each factor in the cache. The bits are the same.
        solves = "fit" in self._cache and own.design.ridge == self._settings["ridge"]
        self._cache.clear()
        status = own.step(x, weight, mask, y, self._coef if solves else None)
        self._cache["solved"] = solves
        return status

    @overload
    def update(
        self, x: ArrayLike, y: ArrayLike, *, weight: ArrayLike = ..., mask: ArrayLike | None = ...,
        index: ArrayLike | None = ..., return_status: Literal[False] = ...,
    ) -> None: ...  # fmt: skip
    @overload
    def update(
        self, x: ArrayLike, y: ArrayLike, *, weight: ArrayLike = ..., mask: ArrayLike | None = ...,
        index: ArrayLike | None = ..., return_status: Literal[True],
    ) -> Array: ...  # fmt: skip
    @overload
    def update(
        self, x: ArrayLike, y: ArrayLike, *, weight: ArrayLike = ..., mask: ArrayLike | None = ...,
        index: ArrayLike | None = ..., return_status: bool,
    ) -> Array | None: ...  # fmt: skip
    def update(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        weight: ArrayLike = 1.0,
        mask: ArrayLike | None = None,
        index: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Take one sample for each item: `y` is (...), or (..., targets). The rest is as in `cholup.update`."""
        return self._update(x, y, weight, mask, index, return_status)

    @overload
    def update_many(
        self, X: ArrayLike, y: ArrayLike, *, weight: ArrayLike = ..., mask: ArrayLike | None = ...,
        return_status: Literal[False] = ...,
    ) -> None: ...  # fmt: skip
    @overload
    def update_many(
        self, X: ArrayLike, y: ArrayLike, *, weight: ArrayLike = ..., mask: ArrayLike | None = ...,
        return_status: Literal[True],
    ) -> Array: ...  # fmt: skip
    @overload
    def update_many(
        self, X: ArrayLike, y: ArrayLike, *, weight: ArrayLike = ..., mask: ArrayLike | None = ...,
        return_status: bool,
    ) -> Array | None: ...  # fmt: skip
    def update_many(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        weight: ArrayLike = 1.0,
        mask: ArrayLike | None = None,
        return_status: bool = False,
    ) -> Any:
        """Take `X` (..., k, d) and `y` (..., k[, targets]) in order. A bad row in use rejects its item's block."""
        return self._update_many(X, y, weight, mask, return_status)

    def _fit(self) -> Fit:
        if "fit" not in self._cache:
            ridge, rcond, solved = self._settings["ridge"], self._settings["rcond"], self._cache.pop("solved", False)
            self._cache["fit"] = Fit(self._summary(), ridge, rcond, self._coef, solved)
        fit: Fit = self._cache["fit"]
        return fit

    def _by_target(self, flat: Array) -> Array:
        """From (n, t, …) to the batch's shape, without the targets' axis if the model has none."""
        return self._shaped(flat[:, 0] if self._settings["targets"] is None else flat)

    @property
    def coef(self) -> Array:
        """The coefficients, shape (..., dim) or (..., targets, dim); the shortest that fit where `rank` < `dim`."""
        with self._working():
            return self._by_target(self._fit().coef.copy())

    @property
    def rank(self) -> Array:
        """The numerical rank of `G`."""
        with self._working():
            return self._shaped(self._fit().rank.copy())

    @property
    def rss(self) -> Array:
        """The data's faded, weighted squared error at `coef`, without the ridge's term."""
        with self._working():
            return self._by_target(self._xp.square(self._fit().residuals()).sum(axis=-1))

    @property
    def stderr(self) -> Array:
        """The standard errors of `coef`; NaN where `rank` < `dim` or `count` ≤ `dim`."""
        if self._settings["forgetting"] < 1:
            raise ValueError("stderr is not defined under forgetting, where count is no sample size: use window=")
        with self._working():
            xp, fit = self._xp, self._fit()
            spread = norms(fit.whiten(xp.eye(self.dim)[:, None], (fit.summary.size,))).T
            freedom = fit.summary.numbers["count"] - self.dim
            noise = norms(fit.residuals()) / xp.sqrt(xp.where(freedom > 0, freedom, np.nan))[:, None]
            return self._by_target(cast(noise[:, :, None] * spread[:, None, :], self.dtype))

    @overload
    def predict(self, x: ArrayLike, return_std: Literal[False] = ...) -> Array: ...
    @overload
    def predict(self, x: ArrayLike, return_std: Literal[True]) -> tuple[Array, Array]: ...
    @overload
    def predict(self, x: ArrayLike, return_std: bool) -> Array | tuple[Array, Array]: ...
    def predict(self, x: ArrayLike, return_std: bool = False) -> Any:
        """Return ``x·coef``, for `x` (..., d) that broadcasts as in `cholup.inv_quad`.

        With `return_std`, also return ``sqrt(xᵀ G⁻¹ x)``: the prediction's standard deviation for unit noise, the
        same for all targets, and NaN where `rank` < `dim`.
        """
        return_std = check_flag("return_std", return_std)
        with self._working(x=x):
            queries, fit = self._check_queries(x), self._fit()
            subscripts = "...d,...d->..." if self._settings["targets"] is None else "...d,...td->...t"
            prediction = self._xp.einsum(subscripts, queries, self._by_target(fit.coef))
            return (prediction, norms(fit.whiten(queries, self.batch))) if return_std else prediction

    def sample(self, size: int | Shape | None = None, rng: Any = None) -> Array:
        """Draw coefficients from ``N(coef, G⁻¹)``, with the `size` axes in front; NaN where `rank` < `dim`.

        `rng` is a generator or a seed.
        """
        with self._working():
            xp, fit = self._xp, self._fit()
            noise = self._standard_normal(size, rng, fit.coef.shape[1], self.dim)
            spread = xp.moveaxis(fit.whiten(xp.moveaxis(noise, -2, 0), self.batch, adjoint=True), 0, -2)
            draws: Array = self._by_target(fit.coef) + (
                spread[..., 0, :] if self._settings["targets"] is None else spread
            )
            return draws
