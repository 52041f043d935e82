"""Streams that are steady, silent or collinear for long, each with what must hold of its results on the way."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cholup import RecursiveLeastSquares, StreamingCovariance
from support.models import Hosted


class Case(NamedTuple):
    settings: dict
    X: np.ndarray
    y: np.ndarray | None
    check: Callable  # of the numbers of rows seen, and of the readings after each of those
    weight: np.ndarray | None = None


def _near(actual, expected, within):
    return (np.abs(actual - expected) <= within).all(axis=-1)


def _assert_all(right, seen, said):
    first = np.argmin(right)
    assert right.all(), f"after {seen[first]} rows: { {name: values[first] for name, values in said.items()} }"


def _faded_sums(values, forgetting):
    total, sums = 0.0, []
    for value in values.tolist():
        total = total * forgetting + value
        sums.append(total)
    return np.array(sums)


def _faded_means(values, forgetting):
    return _faded_sums(values, forgetting) / _faded_sums(np.ones(len(values)), forgetting)


def steady_input(dtype, **ridge):
    u = np.r_[0:4, np.full(600, 0.7)].astype(dtype).astype(float)
    y = np.r_[1 + 2 * u[:4], np.tile([2.3, 2.5], 300)].astype(dtype).astype(float)
    # In the variables [1, u − 0.7] the normal equations do not cancel, since the steady rows add exact zeros.
    v, prior = u - u[-1], ridge.get("ridge", 0) * 0.9 ** np.arange(1, len(u) + 1)
    a, b, c, p, q = (_faded_sums(terms, 0.9) for terms in (np.ones(len(u)), v, v * v, y, v * y))
    a, b, c = a + prior, b - prior * u[-1], c + prior * (1 + u[-1] ** 2)
    a, b, c, p, q = (part[1:] for part in (a, b, c, p, q))
    level, slope = (c * p - b * q) / (a * c - b * b), (a * q - b * p) / (a * c - b * b)
    true = np.stack([level - slope * u[-1], slope], axis=1)
    shortest = level[:, None] * [1, u[-1]] / (1 + u[-1] ** 2)

    def check(seen, said):
        full = (said["rank"] == 2) & _near(said["coef"], true[seen - 2], 5e-3)
        short = (said["rank"] == 1) & _near(said["coef"], shortest[seen - 2], 1e-4) & (seen > 100)
        _assert_all(full | short | (seen == 1), seen, said)

    return Case({"forgetting": 0.9, "dtype": dtype} | ridge, np.stack([np.ones(len(u)), u], axis=1), y, check)


def silent_input(dtype):
    X, y = np.array([[1.0, 1]] + [[1, 0]] * 8000), np.r_[3, 1 + 0.1 * (-1) ** np.arange(8000)]
    level = _faded_means(y[1:], 0.9)

    def check(seen, said):
        first = level[seen - 2]
        full = (said["rank"] == 2) & _near(said["coef"], np.stack([first, 3 - first], axis=1), 1e-6)
        short = (said["rank"] == 1) & _near(said["coef"], np.stack([first, 0 * first], axis=1), [1e-6, 0])
        _assert_all(full | (short & (seen > 1000)) | (seen == 1), seen, said)

    return Case({"forgetting": 0.9, "dtype": dtype}, X, y, check)


def dummies(rows, forgetting, dtype):
    i = np.arange(rows)
    X, y = np.column_stack([np.ones(rows), np.eye(3)[i % 3]]), 1 + i % 3 + 0.1 * (-1) ** (i // 3)
    means = [_faded_means(y[k::3], forgetting**3) for k in range(3)]

    def check(seen, said):
        levels = np.stack([means[k][(seen - 1 - k) // 3] for k in range(3)], axis=1)
        intercept = levels.sum(axis=1, keepdims=True) / 4
        right = _near(said["coef"], np.hstack([intercept, levels - intercept]), 1e-6 if dtype == "float32" else 1e-11)
        _assert_all((said["rank"] == np.minimum(seen, 3)) & (right | (seen < 3)), seen, said)

    return Case({"forgetting": forgetting, "dtype": dtype}, X, y, check)


def years(rows):
    odd = np.arange(rows) % 2.0

    def check(seen, said):
        _assert_all((said["rank"] == 2) & _near(said["coef"] / [-3999, 2], 1, 1e-6) | (seen == 1), seen, said)

    return Case({"dtype": "float32"}, np.stack([np.ones(rows), 2000 + odd], axis=1), 1 + 2 * odd, check)


def steady_variable(dtype):
    x = np.r_[1, 5, 2, np.full(10_000, 0.3)].astype(dtype).astype(float)
    gap, count = x - x[-1], _faded_sums(np.ones(len(x)), 0.99)
    shift = _faded_sums(gap, 0.99) / count
    scatter = _faded_sums(gap * gap, 0.99) - count * shift * shift
    variance = scatter[1:] / (count - _faded_sums(np.ones(len(x)), 0.99**2) / count)[1:]

    def check(seen, said):
        # The mean has twice the digits of a float64.
        right = np.abs(said["covariance"][:, 0, 0] - variance[seen - 2]) <= 1e-6 * variance[seen - 2] + 1e-44
        right &= _near(said["mean"], x[-1] + shift[seen - 1, None], 1e-6)
        distance = shift[seen - 1] ** 2 / variance[seen - 2]
        known = np.abs(said["mahalanobis"] - distance) <= 1e-6 * distance + 1e-20
        _assert_all(right & (known | np.isnan(said["mahalanobis"]) & (seen > 3000)) | (seen == 1), seen, said)

    return Case({"forgetting": 0.99, "dtype": dtype}, x[:, None], None, check)


def _last_moments(mean, variance):
    def check(seen, said):
        np.testing.assert_allclose([said["mean"][-1, 0], said["covariance"][-1, 0, 0]], [mean, variance], rtol=1e-13)

    return check


def long_gap(rows):
    x, weight, age = np.r_[4, np.zeros(rows), 8], np.r_[1, np.zeros(rows), 1], 0.9 ** (rows + 1)
    return Case({"forgetting": 0.9}, x[:, None], None, _last_moments(8 - 4 * age / (1 + age), 8), weight)


def light_outlier():
    return Case({}, np.array([[1e20], [1], [3]]), None, _last_moments(2, 3), np.array([1e-40, 1, 1]))


CASES = {f"gap-{rows}": (long_gap, rows) for rows in (1, 330, 400, 5000)}
CASES |= {"light-outlier": (light_outlier,), "dummies": (dummies, 3500, 0.99, "float64")}
CASES |= {"dummies-float32": (dummies, 110_000, 1.0, "float32")}
CASES |= {"years": (years, 50_000), "many-years": (years, 600_000)}
for _dtype in ("float32", "float64"):
    CASES[f"steady-{_dtype}"] = (steady_input, _dtype)
    CASES[f"steady-fading-ridge-{_dtype}"] = (lambda own: steady_input(own, ridge=1.0, ridge_fades=True), _dtype)
    CASES[f"silent-{_dtype}"] = (silent_input, _dtype)
    CASES[f"steady-variable-{_dtype}"] = (steady_variable, _dtype)


def build(name):
    make, *arguments = CASES[name]
    return make(*arguments)


def learn(backend, case, way, batch=()):
    """Check the last item after every row of a scan, else now and then. Its neighbours skip some rows each."""
    fits, rows = case.y is not None, len(case.X)
    kind = RecursiveLeastSquares if fits else StreamingCovariance
    model = Hosted(backend, kind(case.X.shape[1], batch, device=backend.device, **case.settings))
    names, item, lead = ("coef", "rank") if fits else ("mean", "covariance"), -1 if batch else ..., (None,) * len(batch)
    data = [part.astype(model.dtype)[lead] for part in (case.X, case.y)[: 1 + fits]]
    keywords = {} if case.weight is None else {"weight": case.weight[lead]}
    if batch:
        keywords["mask"] = np.arange(1, rows + 1) % np.r_[1 : batch[0], rows + 1][:, None] != 0
    point = case.X[-1].astype(model.dtype)

    def call(method, at, **more):
        at = (*(slice(None),) * len(batch), at)
        own = {name: np.asarray(part[at]) for name, part in keywords.items()}
        return method(*(np.asarray(part[at]) for part in data), **own, **more)

    def read():
        if fits:
            return {name: getattr(model, name)[item] for name in names}
        distance = model.mahalanobis(point, return_status=True)[0]
        return {"mean": model.mean[item], "covariance": model.covariance()[item], "mahalanobis": distance[item]}

    if way == "scan":
        path = call(model.scan, slice(None), record=names if fits else (*names, "mahalanobis"))
        said = {name: values[item] for name, values in path.items()}
        if not fits:  # the distance is taken before its row is learned
            said["mahalanobis"] = np.append(said["mahalanobis"][1:], read()["mahalanobis"])
        skipped = 0 if fits else 2 * (rows > 3)  # until then the next row is not the last one
        case.check(np.arange(1, rows + 1)[skipped:], {name: values[skipped:] for name, values in said.items()})
        case.check(np.array([rows]), {name: value[None] for name, value in read().items()})
        return model
    stops, found = np.unique(np.linspace(0, rows, 6 if way == "update_many" else 300).astype(int)), []
    method = getattr(model.model if backend.device == "cpu" else model, way)
    for first, stop in pairwise(stops):
        for at in [slice(first, stop)] if way == "update_many" else range(first, stop):
            call(method, at)
        found.append(read())
    case.check(stops[1:], {name: np.array([said[name] for said in found]) for name in found[0]})
    return model
