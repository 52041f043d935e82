"""What `scan` should report, from a fresh decomposition of an item's samples at every row.

An expected value comes with a *scale*, the size of the terms that make it up, and a *growth*, the factor by which the
problem's condition and length magnify the rounding of the float64 state.
"""

import numpy as np

from cholup import RecursiveLeastSquares, Status, StreamingCovariance
from support import builders, reference
from support.checks import TOLERANCES

RECORDS = {
    StreamingCovariance: ("mahalanobis", "logpdf", "mean", "covariance", "count", "n_samples"),
    RecursiveLeastSquares: ("forecast", "forecast_std", "coef", "stderr", "rss", "rank", "count", "n_samples"),
}
BEFORE = {"mahalanobis", "logpdf", "forecast", "forecast_std"}
ALWAYS = {"rank": np.int64, "count": np.float64, "n_samples": np.int64}  # reported whatever min_samples is
LIKE_SAMPLES = {"mean", "covariance", "forecast", "coef"}  # the other names are real in a complex model too


def records(model):
    """Every name that the model can record."""
    return tuple(name for name in RECORDS[type(model)] if name != "stderr" or model.forgetting == 1)


def split(model, rows):
    """The model's positional arguments."""
    if isinstance(model, StreamingCovariance):
        return (rows,)
    return rows[..., : model.dim], rows[..., model.dim :] if model.targets else rows[..., model.dim]


def draw(rng, model, *shape):
    width = model.dim + (0 if isinstance(model, StreamingCovariance) else model.targets or 1)
    return builders.normal(rng, (*shape, width), model.dtype).astype(model.dtype)


def _moments(model, rows, weight, fade, x):
    faded, dim = weight * fade, model.dim
    found = {"mahalanobis": (np.nan, 0, 0), "logpdf": (np.nan, 0, 0), "mean": (np.full(dim, np.nan), 0, 0)}
    found["covariance"] = np.full((dim, dim), np.nan), 0, 0
    if not (count := faded.sum()):
        return found
    mean = faded @ rows / count
    found["mean"] = mean, np.sqrt(faded @ np.abs(rows) ** 2 / count), 1
    divisor = count - faded @ (faded if model.weighting == "reliability" else fade) / count
    if divisor < 1e-12 * count:
        return found
    covariance = (faded * (rows - mean).T) @ (rows - mean).conj() / divisor + model.ridge * np.eye(dim)
    size = np.sqrt(faded @ np.abs(rows) ** 2 / divisor + model.ridge)
    found["covariance"] = covariance, np.outer(size, size), count / divisor
    values, vectors = np.linalg.eigh(covariance)
    if values[0] > 1e-14 * size @ size and np.isfinite(x).all():
        distance = np.abs((x - mean) @ vectors.conj()) ** 2 @ (1 / values)
        growth, share = size @ size / values[0] * count / divisor, 1 if np.iscomplexobj(rows) else 0.5
        terms = np.array([distance, *np.log(np.pi / share * values)])
        found["mahalanobis"] = distance, distance + 1, growth
        found["logpdf"] = -share * terms.sum(), np.abs(terms).sum() + 1, growth
    return found


def _fit(model, rows, weight, fade, x, ridge_fade):
    dim, weighted = model.dim, np.sqrt(weight * fade)[:, None] * rows
    X, y = weighted[:, :dim], weighted[:, dim:]
    ridge = model.ridge * (ridge_fade if model.ridge_fades else 1)
    U, values, V = np.linalg.svd(np.vstack([X, np.sqrt(ridge) * np.eye(dim)]), full_matrices=False)
    rank = int((values > 1e-11 * values[0]).sum())
    U, values, V = U[: len(X), :rank], values[:rank], V[:rank]
    coef, growth = (y.T @ U.conj() / values) @ V.conj(), (values[0] / values[-1]) ** 2 if rank else 1
    length = np.linalg.norm(coef, axis=1) + (np.linalg.norm(y, axis=0) / values[0] if rank else 0)
    size = np.linalg.norm(np.abs(X) @ np.abs(coef.T) + np.abs(y), axis=0)
    rss = (np.abs(X @ coef.T - y) ** 2).sum(axis=0)

    def spread(x):
        inside = np.linalg.norm(x - x @ V.conj().T @ V, axis=-1) <= 1e-9 * np.linalg.norm(x, axis=-1)
        return np.where(inside, np.linalg.norm(x @ V.conj().T / values, axis=-1), np.nan)

    freedom = (np.count_nonzero(weight) if model.weighting == "reliability" else weight @ fade) - rank
    errors = spread(np.eye(dim)) / (np.sqrt(freedom) if freedom > 0 else np.nan)
    x = x if np.isfinite(x).all() else np.full(dim, np.nan)
    found = {
        "forecast": (coef @ x, length * np.linalg.norm(x)),
        "coef": (coef, length[:, None]),
        "stderr": (np.sqrt(rss)[:, None] * errors, size[:, None] * errors),
        "rss": (rss, size**2),
    }
    own = slice(None) if model.targets else 0
    found = {name: (value[own], scale[own], growth) for name, (value, scale) in found.items()}
    return found | {
        "forecast_std": (std := spread(x), np.nan_to_num(std) + 0 * abs(x.sum()), growth),
        "rank": (rank, 0, 0),
    }


def expected_values(model, rows, weight, fade, x, ridge_fade, min_samples=0):
    """``(value, scale, growth)`` for each name, for an item that holds these samples and is asked about ``x``."""
    if isinstance(model, StreamingCovariance):
        found = _moments(model, rows, weight, fade, x)
    else:
        found = _fit(model, rows, weight, fade, x, ridge_fade)
    found |= {"count": (weight @ fade, weight @ fade, 1), "n_samples": (np.count_nonzero(weight), 0, 0)}
    hidden, walk = np.count_nonzero(weight) < min_samples, np.sqrt(len(rows) + model.dim)
    return {
        name: (value * np.nan if hidden and name not in ALWAYS else value, scale, growth * walk)
        for name, (value, scale, growth) in found.items()
    }


def assert_value(name, actual, expected, dtype, where=""):
    value, scale, growth = expected
    dtype = ALWAYS.get(name, dtype if name in LIKE_SAMPLES else builders.real(dtype))
    assert (actual.shape, actual.dtype) == (np.shape(value), dtype), name
    bound = scale * (TOLERANCES[np.dtype(float)].factor * growth + (actual.real.dtype == "f") * np.finfo("f").eps)
    right = (np.abs(actual - value) <= bound) | (np.isnan(actual) & np.isnan(value))
    if name in BEFORE:  # an x that is not finite has no scale, and may give an infinity
        right |= np.isnan(scale) & np.isinf(actual)
    assert right.all(), f"{name} {where} is {actual}, but should be {value} within {bound}"


class Series:
    """All that one item is given, from its first row on."""

    def __init__(self, model, rows, weight=1.0, forgetting=None, mask=True):
        self.model, self.rows, count = model, reference.widened(rows), len(rows)
        weight, mask = np.broadcast_to(weight, count).astype(float), np.broadcast_to(mask, count) != 0
        self.learned = np.where(weight[:, None] == 0, 0, self.rows)  # a weightless row may hold NaN
        self.failed = mask & ~(np.isfinite(self.learned).all(axis=1) & np.isfinite(weight))
        self.used, self.weight = mask & ~self.failed, weight
        self.forgetting = np.broadcast_to(model.forgetting if forgetting is None else forgetting, count).astype(float)

    def expected(self, taken, x=None, min_samples=0):
        """The values after the first ``taken`` rows."""
        steps = np.flatnonzero(~self.failed[:taken])[-(self.model.window or 0) :]
        kept = steps[self.used[steps]]
        fades = np.append(np.cumprod(self.forgetting[kept][::-1])[::-1], 1.0)
        x = np.ones(self.model.dim) if x is None else x
        return expected_values(self.model, self.learned[kept], self.weight[kept], fades[1:], x, fades[0], min_samples)

    def check(self, path, min_samples=0, at=None):
        """``path`` is right at every row, or ``at`` some."""
        assert all(len(values) == len(self.rows) for values in path.values())
        at = set(range(len(self.rows)) if at is None else at)
        for taken in sorted(at | {row + 1 for row in at}):
            x = self.rows[taken, : self.model.dim] if taken in at else None
            expected = self.expected(taken, x, min_samples)
            for name, values in path.items():
                if (row := taken - (name not in BEFORE)) in at:
                    assert_value(name, values[row], expected[name], self.model.dtype, f"at row {row}")

    def check_state(self, said):
        """``said`` is what the item's queries give after the last row."""
        expected = self.expected(len(self.rows))
        for name, value in said.items():
            assert_value(name, value, expected[name], self.model.dtype, "at the end")


def queries(model):
    """The answers of a model, hosted or not, under the names that `scan` has for them."""
    names = [name for name in records(getattr(model, "model", model)) if name not in BEFORE]
    return {name: np.asarray(model.covariance() if name == "covariance" else getattr(model, name)) for name in names}


def check_scan(model, rows, *, record=None, min_samples=0, index=None, at=None, items=None, **keywords):
    """Scan with a new model, hosted or not, and check the path, the status and the state that is left."""
    plain = getattr(model, "model", model)
    record = records(plain) if record is None else record
    path, status = model.scan(
        *split(plain, rows), record=record, min_samples=min_samples, index=index, return_status=True, **keywords
    )
    shape = (*plain.batch, rows.shape[-2]) if index is None else index.shape
    assert list(path) == list(record) and (status.shape, status.dtype) == (shape, np.int8)
    rows, said = np.broadcast_to(rows, (*shape, rows.shape[-1])), queries(model)
    for item in items or np.ndindex(plain.batch):
        own = item if index is None else index % plain.batch[0] == item[0]
        series = Series(plain, rows[own], **{k: np.broadcast_to(v, shape)[own] for k, v in keywords.items()})
        np.testing.assert_array_equal(status[own], Status.NOT_FINITE * series.failed)
        series.check({name: values[own] for name, values in path.items()}, min_samples, at)
        series.check_state({name: value[item] for name, value in said.items()})
    return path, status


# Settings for a dim of 3.
SETTINGS = {
    "gaussian": (StreamingCovariance, {}),
    "gaussian-forgetting": (StreamingCovariance, {"forgetting": 0.875}),
    "gaussian-ridge-reliability": (
        StreamingCovariance,
        {"forgetting": 0.875, "ridge": 0.25, "weighting": "reliability"},
    ),
    "gaussian-window": (StreamingCovariance, {"window": 7}),
    "gaussian-window-reliability": (StreamingCovariance, {"window": 9, "ridge": 0.25, "weighting": "reliability"}),
    "fit": (RecursiveLeastSquares, {}),
    "fit-ridge-targets": (RecursiveLeastSquares, {"ridge": 0.5, "targets": 2}),
    "fit-ridges-reliability": (RecursiveLeastSquares, {"ridge": [0, 0.5, 2], "weighting": "reliability"}),
    "fit-forgetting": (RecursiveLeastSquares, {"forgetting": 0.875, "targets": 1}),
    "fit-held-ridge": (RecursiveLeastSquares, {"forgetting": 0.875, "ridge": 0.5}),
    "fit-held-ridges": (RecursiveLeastSquares, {"forgetting": 0.875, "ridge": [0, 0.5, 2], "targets": 2}),
    "fit-fading-ridge": (RecursiveLeastSquares, {"forgetting": 0.875, "ridge": 0.5, "ridge_fades": True}),
    "fit-fading-ridges": (RecursiveLeastSquares, {"forgetting": 0.875, "ridge": [2, 0, 0.5], "ridge_fades": True}),
    "fit-window": (RecursiveLeastSquares, {"window": 7}),
    "fit-window-reliability": (RecursiveLeastSquares, {"window": 9, "targets": 2, "weighting": "reliability"}),
    "fit-window-ridges": (RecursiveLeastSquares, {"window": 5, "ridge": [0, 0.5, 2]}),
}
FORGETTING = [name for name, (_, settings) in SETTINGS.items() if "forgetting" in settings]
MAIN = ["gaussian-forgetting", "gaussian-window", "fit-ridge-targets", "fit-held-ridge", "fit-window"]


def make(name, batch=(), dim=3, **settings):
    kind, own = SETTINGS[name]
    return kind(dim, batch, **own | settings)


def awkward(rng, model, *shape, failures=0.1):
    """Rows of which some are not finite, and the keywords: weights with zeros, a mask, and forgetting with 0 and 1."""
    rows = draw(rng, model, *shape)
    bad = rng.random(shape) < failures
    rows[bad, rng.integers(rows.shape[-1], size=bad.sum())] = rng.choice(builders.not_finite(rows.dtype)[:2], bad.sum())
    keywords = {"weight": rng.choice([0, 0.5, 1, 1, 2, 3.25], shape), "mask": rng.random(shape) < 0.85}
    if model.forgetting < 1:
        keywords["forgetting"] = rng.choice([0, 0.5, 0.75, 1], shape, p=[0.06, 0.24, 0.4, 0.3])
    return rows, keywords
