"""The inputs that every contender gets for a case, and the right answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .cases import Case

Array = NDArray[Any]

RATE = 0.01  # a rule's learning_rate·dt: large enough that a wrong step shows in float32
DISTINCT = 61  # starting factors repeat with this period, which no vector width divides
CHECKED = 64  # items of a batch
FORGETTING, RIDGE = 0.99, 0.1  # of a scan without a window; the ridge fades


class Trial(NamedTuple):
    """A contender, ready to run. `result` gives factors, solutions, weights or paths, batch first; a floor none."""

    step: Callable[[], object]
    result: Callable[[], Any] | None


def keeping(call: Callable[[], Any], convert: Callable[[Any], Any] = np.asarray) -> Trial:
    """A contender that returns its result, which is converted outside the time."""
    last: dict[str, Any] = {}
    return Trial(lambda: last.update(result=call()), lambda: convert(last["result"]))


@dataclass
class Factors:
    """Add the rows of `X`, of shape (batch, k, d), to the matrices of the lower factors that `factors` returns.

    Or factor those matrices, or solve with them for the columns that `sides` returns.
    """

    case: Case
    distinct: Array
    X: Array

    def factors(self) -> Array:
        return self._repeat(self.distinct)

    def matrices(self) -> Array:
        return self._repeat(self.distinct @ self.distinct.mT)

    def sides(self) -> Array:
        return self.X.mT.copy()

    def expected(self, items: Array) -> Array:
        L, X = self.distinct[items % len(self.distinct)].astype(float), self.X[items].astype(float)
        if self.case.task == "cholesky":
            return L
        if self.case.task == "solve_mat":
            return np.linalg.solve(L @ L.mT, X.mT)
        return np.linalg.cholesky(L @ L.mT + X.mT @ X)

    def _repeat(self, distinct: Array) -> Array:
        return distinct[np.arange(self.case.batch) % len(distinct)]


@dataclass
class Weights:
    """One step of a rule. `post` is also PES's error, and `extra` is BCM's theta or Voja's scale."""

    case: Case
    weights: Array
    pre: Array
    post: Array
    extra: Array

    def expected(self, items: Array) -> Array:
        W, pre = self.weights[items], self.pre[items, None, :].astype(float)
        post, extra = self.post[items, :, None].astype(float), self.extra[items, :, None]
        delta = {
            "bcm": lambda: post * (post - extra) * pre,
            "oja": lambda: post * (pre - post * W),
            "voja": lambda: post * (extra * pre - W),
            "pes": lambda: -post * pre,
        }
        return W + RATE * delta[self.case.rule]()


@dataclass
class Streams:
    """Series `X`, of shape (batch, rows, d), and for a regression their `y`."""

    case: Case
    X: Array
    y: Array

    @property
    def checked_rows(self) -> Array:
        return np.linspace(self.case.window or 4 * self.case.dim, self.case.rows - 1, 5).astype(int)

    def expected(self, items: Array) -> Array:
        return np.array([[self._after(item, row + 1) for row in self.checked_rows] for item in items])

    @property
    def regressors(self) -> list[str]:
        return [f"x{i}" for i in range(self.case.dim)]

    def long_form(self) -> tuple[dict[str, Array], Callable[[Any], Array]]:
        """The columns of a shuffled table, and a function that turns its coefficients back into series."""
        case = self.case
        rows = np.random.default_rng(0).permutation(case.batch * case.rows)
        columns = {"item": rows // case.rows, "date": np.datetime64("2000-01-01") + rows % case.rows}
        columns |= {name: self.X[..., i].ravel()[rows] for i, name in enumerate(self.regressors)}
        return columns | {"y": self.y.ravel()[rows]}, lambda coef: coef.to_numpy()[rows.argsort()].reshape(self.X.shape)

    def _after(self, item: int, taken: int) -> Array:
        case = self.case
        X, y = self.X[item, :taken][-case.window :], self.y[item, :taken][-case.window :]
        fade = (1.0 if case.window else FORGETTING) ** np.arange(len(X))[::-1]
        if case.record == "covariance":
            return np.cov(X.T, aweights=fade)
        ridge = 0.0 if case.window else RIDGE * FORGETTING**taken
        return np.linalg.solve((X.T * fade) @ X + ridge * np.eye(case.dim), (X.T * fade) @ y)


@dataclass
class StateSpace:
    """Series `Y`, of shape (batch, rows, m), that share F, H, Q and R. The first state is standard normal."""

    case: Case
    matrices: tuple[Array, Array, Array, Array]
    Y: Array

    def expected(self, items: Array) -> Array:
        """The textbook filter, and Rauch, Tung and Striebel's smoother."""
        (F, H, Q, R), Y = self.matrices, self.Y[items, :, :, None]
        mean, P = np.zeros((len(Y), len(F), 1)), np.tile(np.eye(len(F)), (len(Y), 1, 1))
        means, covariances = [], []
        for y in Y.swapaxes(0, 1):
            gain = np.linalg.solve(H @ P @ H.T + R, H @ P).mT * np.isfinite(y).mT
            means.append(mean + gain @ np.nan_to_num(y - H @ mean))
            covariances.append(P - gain @ H @ P)
            mean, P = F @ means[-1], F @ covariances[-1] @ F.T + Q
        if self.case.record == "smoothed":
            for row in reversed(range(len(means) - 1)):
                gain = np.linalg.solve(F @ covariances[row] @ F.T + Q, F @ covariances[row]).mT
                means[row] += gain @ (means[row + 1] - F @ means[row])
        return np.stack(means, axis=1)[..., 0]


Problem = Factors | Weights | Streams | StateSpace


def make(case: Case) -> Problem:
    rng = np.random.default_rng(0)
    batch, rows, dim = case.batch, case.rows, case.dim
    if case.task == "kalman":
        F, H = 0.95 * np.linalg.qr(rng.standard_normal((dim, dim)))[0], rng.standard_normal((case.observed, dim))
        Y = rng.standard_normal((batch, rows, case.observed))
        Y[rng.random((batch, rows)) < 0.1 * case.gaps] = np.nan
        return StateSpace(case, (F, H, 0.1 * np.eye(dim) + 0.01, np.eye(case.observed)), Y)
    if case.record:
        return Streams(case, rng.standard_normal((batch, rows, dim)), rng.standard_normal((batch, rows)))
    if case.rule:
        shapes = (batch, rows, dim), (batch, dim), (batch, rows), (batch, rows)
        return Weights(case, *(rng.random(shape, dtype=case.dtype) for shape in shapes))
    below = np.tril(rng.standard_normal((min(batch, DISTINCT), dim, dim)), -1)
    distinct = (np.eye(dim) + below / dim).astype(case.dtype)
    return Factors(case, distinct, rng.standard_normal((batch, rows, dim), dtype=case.dtype))


def check(problem: Problem, result: Any) -> float:
    """Return the relative error after one step, over items from the first to the last. Raise if it is wrong."""
    case = problem.case
    items = np.unique(np.linspace(0, case.batch - 1, CHECKED).astype(int))
    actual, expected = np.asarray(result)[items], problem.expected(items)
    if isinstance(problem, Streams):
        actual = actual[:, problem.checked_rows]
    elif case.task in ("batch", "single"):  # a factor is unique only up to the signs of its columns
        actual = np.tril(actual) * np.sign(np.diagonal(actual, axis1=1, axis2=2))[:, None, :]
    error = float(np.abs(actual - expected).max() / np.abs(expected).max())
    if not error < (1e-4 if case.dtype == "float32" else 1e-10):
        raise ArithmeticError(f"wrong result, with a relative error of {error:.1e}")
    return error
