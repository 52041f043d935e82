"""scikit-learn estimators whose `partial_fit` is exact: how the rows are cut into calls does not matter."""

import math as _math
import typing as _t

import numpy as _np
import numpy.typing as _npt

from ._core.arrays import Array as _Array
from ._core.arrays import lengths as _lengths
from ._models import intercept as _intercept
from ._models.covariance import StreamingCovariance as _Gaussian
from ._models.least_squares import RecursiveLeastSquares as _Regression

try:
    from sklearn import base as _base
    from sklearn.utils import metadata_routing as _routing
    from sklearn.utils import validation as _validation
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] != "sklearn":
        raise
    raise ModuleNotFoundError(
        "cholup.sklearn needs scikit-learn, which is in the 'sklearn' extra: pip install 'cholup[sklearn]'",
        name="sklearn",
    ) from error

__all__ = ["OnlineCovariance", "OnlineRidge"]


def _check_weights(sample_weight: _t.Any, rows: int, whole: bool) -> _t.Any:
    """The weights of all the data, if `whole`, or of a part, which may then be all zero."""
    if sample_weight is None:
        return 1.0
    if _np.isscalar(sample_weight):
        sample_weight = _np.full(rows, sample_weight)
    weights = _validation.check_array(sample_weight, ensure_2d=False, dtype=_np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but must have shape {(rows,)}")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative, but holds {weights.min()}")
    if whole and not weights.any():
        raise ValueError("sample_weight is all zero: give some row a positive weight")
    return weights


class _Online(_base.BaseEstimator):  # type: ignore[misc]
    """Keeps a model, and works out the fitted attributes when they are first read.

    Pickles hold `_model`, `_parameters` and a regression's `_target_shape` and `_holds_ridge`, so those must keep
    their meaning.
    """

    _model: _t.Any
    _parameters: dict[str, _t.Any]
    """As they were when the model was made."""
    _derived: dict[str, _t.Any]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __getstate__(self) -> dict[str, _t.Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_derived"}

    def __setstate__(self, state: dict[str, _t.Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._derived = {}

    def _starts(self, whole: bool) -> bool:
        """Whether this call makes a new model. If not, the parameters must still be the model's."""
        if whole:
            self.__dict__.pop("_model", None)
        if not self.__sklearn_is_fitted__():
            return True
        for name, value in self._parameters.items():
            if not _np.array_equal(getattr(self, name), value):
                raise ValueError(
                    f"{name} is {getattr(self, name)!r}, but the rows so far were learned with {name}={value!r}: "
                    "call fit to start again"
                )
        return False

    def _start(self, model: _t.Any, *names: str) -> None:
        self._model, self._parameters = model, {name: getattr(self, name) for name in names}

    def _derive(self) -> dict[str, _t.Any]:
        raise NotImplementedError

    def _fitted(self, name: str) -> _t.Any:
        _validation.check_is_fitted(self)
        if not self._derived:
            self._derived.update(self._derive())
        return self._derived[name]

    def _check_queries(self, X: _t.Any) -> _Array:
        _validation.check_is_fitted(self)
        queries: _Array = _validation.validate_data(self, X, reset=False, dtype=_np.float64)
        return queries


class OnlineRidge(_base.MultiOutputMixin, _base.RegressorMixin, _Online):  # type: ignore[misc]
    """Ridge regression that learns in pieces, and equals `sklearn.linear_model.Ridge` on all of them together.

    Parameters
    ----------
    alpha : float
        The penalty on ``|coef_|²``, which does not fade. With 0, `coef_` is the shortest of the best fits.
    fit_intercept : bool
        Whether to fit an intercept, which is not penalised.
    forgetting : float in (0, 1]
        Each row first multiplies the weights of the earlier ones by this.
    window : int, optional
        Keep only the last `window` rows. It excludes `forgetting`.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the columns of `X` have names.

    Examples
    --------
    >>> from cholup.sklearn import OnlineRidge
    >>> line = OnlineRidge(alpha=0.0).partial_fit([[0.0]], [1.0]).partial_fit([[1.0]], [3.0])
    >>> line.predict([[2.0]]).round(12)
    array([5.])
    """

    _holds_ridge = False
    """Whether `_model` is a Gaussian that started from `alpha`. One in a pickle of format 2 did not."""

    def __init__(
        self, alpha: float = 1.0, *, fit_intercept: bool = True, forgetting: float = 1.0, window: int | None = None
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.forgetting = forgetting
        self.window = window

    def fit(self, X: _npt.ArrayLike, y: _npt.ArrayLike, sample_weight: _npt.ArrayLike | None = None) -> _t.Self:
        """Forget all earlier rows, learn these as `partial_fit` does, and return the estimator."""
        return self._learn(X, y, sample_weight, whole=True)

    def partial_fit(self, X: _npt.ArrayLike, y: _npt.ArrayLike, sample_weight: _npt.ArrayLike | None = None) -> _t.Self:
        """Learn more rows, oldest first, and return the estimator.

        Parameters
        ----------
        X : array_like, shape (n, d)
        y : array_like, shape (n,) or (n, targets)
        sample_weight : float or array_like, shape (n,), optional
            Not negative. A row of weight zero still fades the others, or takes its place in the window.
        """
        return self._learn(X, y, sample_weight, whole=False)

    def _new_model(self, dim: int, targets: int) -> _Gaussian | _Regression:
        _validation.check_scalar(self.alpha, "alpha", (int, float, _np.integer, _np.floating), min_val=0)
        _validation.check_scalar(self.fit_intercept, "fit_intercept", (bool, _np.bool_))
        if not _math.isfinite(self.alpha):
            raise ValueError(f"alpha must be finite, but is {self.alpha}")
        self._holds_ridge = self.fit_intercept and self.window is None and _np.array_equal(self.forgetting, 1)
        if self.fit_intercept:
            gaussian = _Gaussian(dim + targets, forgetting=self.forgetting, window=self.window)
            if self._holds_ridge:
                _intercept.start_from_ridge(gaussian, dim, float(self.alpha))
            return gaussian
        return _Regression(dim, targets=targets, ridge=self.alpha, forgetting=self.forgetting, window=self.window)

    def _learn(self, X: _t.Any, y: _t.Any, sample_weight: _t.Any, whole: bool) -> _t.Self:
        starts = self._starts(whole)
        X, y = _validation.validate_data(self, X, y, reset=starts, dtype=_np.float64, multi_output=True, y_numeric=True)
        y = _validation.check_array(y, ensure_2d=False, dtype=_np.float64, input_name="y")
        weights, Y = _check_weights(sample_weight, len(X), whole), y.reshape(len(y), -1)
        if starts:
            self._start(self._new_model(X.shape[1], Y.shape[1]), "alpha", "fit_intercept", "forgetting", "window")
            self._target_shape = y.shape[1:]
        elif Y.shape[1] != (targets := _math.prod(self._target_shape)):
            raise ValueError(f"y has {Y.shape[1]} targets, but the rows so far had {targets}")
        self._derived = {}
        self._model.update_many(*([_np.hstack([X, Y])] if self.fit_intercept else [X, Y]), weight=weights)
        return self

    def _derive(self) -> dict[str, _t.Any]:
        model, dim, targets = self._model, self.n_features_in_, _math.prod(self._target_shape)
        intercept: _t.Any = 0.0
        if not self._parameters["fit_intercept"]:
            coef = model.coef
        else:
            ridge = 0.0 if self._holds_ridge else float(self._parameters["alpha"])
            coef, intercepts = _intercept.fit_with_intercept(model, dim, ridge)
            intercept = intercepts.reshape(self._target_shape)[()]
        return {"coef": coef[0] if targets == 1 else coef, "intercept": intercept}

    @property
    def coef_(self) -> _Array:
        """The coefficients, shape (d,), or (targets, d) for several targets."""
        return _t.cast(_Array, self._fitted("coef"))

    @property
    def intercept_(self) -> _t.Any:
        """The intercept, shaped like a row of `y`; 0.0 without `fit_intercept`."""
        return self._fitted("intercept")

    def predict(self, X: _npt.ArrayLike) -> _Array:
        """Return the fitted values for `X` (n, d): shape (n,), or (n, targets) for several targets."""
        values: _Array = self._check_queries(X) @ self.coef_.T + self.intercept_
        return values


class OnlineCovariance(_Online):
    """A Gaussian that learns in pieces, and equals `sklearn.covariance.EmpiricalCovariance` on all of them together.

    Parameters
    ----------
    ridge : float
        Added to the covariance's diagonal.
    forgetting : float in (0, 1]
        Each row first multiplies the weights of the earlier ones by this.
    window : int, optional
        Keep only the last `window` rows. It excludes `forgetting`.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the columns of `X` have names.

    Examples
    --------
    >>> from cholup.sklearn import OnlineCovariance
    >>> gaussian = OnlineCovariance().partial_fit([[0.0]]).partial_fit([[4.0]])
    >>> gaussian.location_, gaussian.covariance_.round(12)
    (array([2.]), array([[4.]]))
    """

    # Routing takes any argument that is not named X or y for metadata.
    __metadata_request__score: _t.ClassVar = {"X_test": _routing.UNUSED}

    def __init__(self, *, ridge: float = 0.0, forgetting: float = 1.0, window: int | None = None) -> None:
        self.ridge = ridge
        self.forgetting = forgetting
        self.window = window

    def fit(self, X: _npt.ArrayLike, y: object = None, sample_weight: _npt.ArrayLike | None = None) -> _t.Self:
        """Forget all earlier rows, learn these as `partial_fit` does, and return the estimator."""
        return self._learn(X, sample_weight, whole=True)

    def partial_fit(self, X: _npt.ArrayLike, y: object = None, sample_weight: _npt.ArrayLike | None = None) -> _t.Self:
        """Learn more rows, oldest first, and return the estimator.

        Parameters
        ----------
        X : array_like, shape (n, d)
        y : ignored
        sample_weight : float or array_like, shape (n,), optional
            Not negative. A row of weight zero still fades the others, or takes its place in the window.
        """
        return self._learn(X, sample_weight, whole=False)

    def _learn(self, X: _t.Any, sample_weight: _t.Any, whole: bool) -> _t.Self:
        starts = self._starts(whole)
        X = _validation.validate_data(self, X, reset=starts, dtype=_np.float64)
        weights = _check_weights(sample_weight, len(X), whole)
        if starts:
            model = _Gaussian(X.shape[1], ridge=self.ridge, forgetting=self.forgetting, window=self.window)
            self._start(model, "ridge", "forgetting", "window")
        self._derived = {}
        self._model.update_many(X, weight=weights)
        return self

    def _derive(self) -> dict[str, _t.Any]:
        factor = self._model.factors(ddof=0)
        if not _np.isfinite(factor).all():
            return {"whitener": _np.full_like(factor, _np.nan), "logdet": _np.nan}
        sizes = _lengths(factor)
        varies = sizes > 0
        axes, spreads, _ = _np.linalg.svd(factor[varies] / sizes[varies, None], full_matrices=False)
        # The usual cut of a pseudo-inverse, but among the correlations, so that units do not matter.
        kept = spreads > spreads.max(initial=0) * _math.sqrt(len(factor) * _np.finfo(float).eps)
        whitener = _np.zeros((len(factor), kept.sum()))
        whitener[varies] = axes[:, kept] / spreads[kept] / sizes[varies, None]
        if not kept.all():  # projecting onto the covariance's range makes this inverse the Moore-Penrose one
            null = _np.linalg.qr(axes[:, ~kept] / sizes[varies, None])[0]
            whitener[varies] -= null @ (null.T @ whitener[varies])
        regular = varies.all() and kept.all()
        logdet = 2 * (_np.log(spreads).sum() + _np.log(sizes).sum()) if regular else _np.inf
        return {"whitener": whitener, "logdet": logdet}

    @property
    def location_(self) -> _Array:
        """The weighted mean, shape (d,); NaN while no row has weight."""
        _validation.check_is_fitted(self)
        return _t.cast(_Array, self._model.mean)

    @property
    def covariance_(self) -> _Array:
        """The maximum-likelihood covariance plus the ridge, shape (d, d)."""
        _validation.check_is_fitted(self)
        return _t.cast(_Array, self._model.covariance(ddof=0))

    @property
    def precision_(self) -> _Array:
        """The inverse of `covariance_`, or its pseudo-inverse if it is singular."""
        whitener: _Array = self._fitted("whitener")
        return whitener @ whitener.T

    def mahalanobis(self, X: _npt.ArrayLike) -> _Array:
        """Return the squared distance of each row of `X` (n, d) from `location_`, under `precision_`."""
        white = (self._check_queries(X) - self.location_) @ self._fitted("whitener")
        return _t.cast(_Array, _np.square(white).sum(axis=1))

    def score_samples(self, X: _npt.ArrayLike) -> _Array:
        """Return the log-density at each row of `X` (n, d); ``-inf`` if the covariance is singular."""
        total: _Array = self.mahalanobis(X) + self._fitted("logdet") + self.n_features_in_ * _math.log(2 * _math.pi)
        return -0.5 * total

    def score(self, X_test: _npt.ArrayLike, y: object = None) -> float:
        """Return the mean of `score_samples`. `y` is ignored."""
        return float(self.score_samples(X_test).mean())
