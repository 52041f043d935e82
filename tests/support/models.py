"""Streaming models on any back end, and a reference that keeps every sample and solves afresh.

A *row* is a sample: ``x`` for a covariance, ``[x y]`` for a regression.
"""

import numpy as np

from cholup import RecursiveLeastSquares, StreamingCovariance
from support import builders, reference, scans
from support.checks import assert_matrix, assert_same_bits, assert_scalars, assert_vectors

# One model for each way of keeping data and ridge.
VARIANTS = {
    "covariance": (StreamingCovariance, {}),
    "covariance-forgetting": (StreamingCovariance, {"forgetting": 0.9, "ridge": 0.25}),
    "covariance-window": (StreamingCovariance, {"window": 19}),
    "regression": (RecursiveLeastSquares, {}),
    "regression-ridge": (RecursiveLeastSquares, {"ridge": 0.5, "targets": 2}),
    "regression-held-ridge": (RecursiveLeastSquares, {"forgetting": 0.9, "ridge": 0.5}),
    "regression-fading-ridge": (RecursiveLeastSquares, {"forgetting": 0.9, "ridge": 0.5, "ridge_fades": True}),
    "regression-window": (RecursiveLeastSquares, {"window": 19, "ridge": 0.5, "targets": 2}),
}
MERGING_VARIANTS = [name for name, (_, settings) in VARIANTS.items() if "window" not in settings]


class Hosted:
    """A model on a back end, whose methods take and return NumPy arrays."""

    def __init__(self, backend, model):
        self.backend, self.model = backend, model

    def _there(self, value):
        if isinstance(value, Hosted):
            return value.model
        return self.backend.array(value) if isinstance(value, np.ndarray | list) else value

    def _back(self, value):
        if isinstance(value, tuple):
            return tuple(map(self._back, value))
        if isinstance(value, dict):
            return {name: self._back(part) for name, part in value.items()}
        if isinstance(value, type(self.model)):
            return Hosted(self.backend, value)
        if isinstance(value, self.backend.array_type | np.generic):
            return np.asarray(self.backend.host(value))
        return value

    def __getattr__(self, name):
        found = getattr(self.model, name)
        if not callable(found):
            return self._back(found)
        return lambda *args, **keywords: self._back(
            found(*map(self._there, args), **{key: self._there(value) for key, value in keywords.items()})
        )


def covariance(backend, dim, batch=(), **settings):
    return Hosted(backend, StreamingCovariance(dim, batch, device=backend.device, **settings))


def regression(backend, dim, batch=(), **settings):
    return Hosted(backend, RecursiveLeastSquares(dim, batch, device=backend.device, **settings))


def readings(model):
    """All that a hosted model says about its data."""
    if isinstance(model.model, StreamingCovariance):
        return {"count": model.count, "mean": model.mean, "covariance": model.covariance()}
    return {"count": model.count, "coef": model.coef, "rss": model.rss, "rank": model.rank}


def assert_same_readings(actual, expected, items=...):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_same_bits(actual[name][items], expected[name][items])


def assert_coef(actual, X, y, steps=1):
    """``actual`` is `lstsq`'s answer, within the perturbation bound of least squares, which grows as cond(X)²."""
    expected, _, rank, values = np.linalg.lstsq(X, y, rcond=1e-11)
    if not rank:
        assert not actual.any()
        return
    condition = values[0] / values[rank - 1]
    # An extra entry sets the scale where y is far from the columns' span, and coef small.
    floor = np.linalg.norm(y, axis=0)[..., None] / values[0]
    padded = [np.concatenate([coef, floor.astype(actual.dtype)], axis=-1) for coef in (actual, expected.T)]
    assert_vectors(*padded, steps=steps * condition**4)


class Tracked:
    """A model, and beside it each item's samples as ``[row, weight, fade]``. It is fed rows."""

    def __init__(self, backend, kind, dim, batch=(), **settings):
        self.model = Hosted(backend, kind(dim, batch, device=backend.device, **settings))
        self.dim, self.batch, self.settings = dim, builders.batch_shape(batch), settings
        self.fits = kind is RecursiveLeastSquares
        self.width = dim + (settings.get("targets", 1) if self.fits else 0)
        self.samples = {item: [] for item in np.ndindex(self.batch)}

    @classmethod
    def variant(cls, backend, name, dim, batch=(), **settings):
        kind, own = VARIANTS[name]
        return cls(backend, kind, dim, batch, **own | settings)

    def rows(self, rng, *shape):
        return builders.normal(rng, (*shape, self.width), self.model.dtype).astype(self.model.dtype)

    def split(self, rows):
        """The model's positional arguments."""
        if not self.fits:
            return (rows,)
        return rows[..., : self.dim], rows[..., self.dim :] if "targets" in self.settings else rows[..., self.dim]

    def _step(self, item, row, weight, use):
        row = row if weight != 0 else np.zeros_like(row)  # which may hold NaN
        kept, window = self.samples[item], self.settings.get("window")
        if use and not (np.isfinite(row).all() and np.isfinite(weight)):
            return
        if use:
            for sample in kept:
                sample[2] *= self.settings.get("forgetting", 1.0)
            kept.append([reference.widened(row), float(weight), 1.0])
        elif window:
            kept.append([np.zeros(self.width), 0.0, 1.0])
        if window:
            del kept[:-window]

    def _spread(self, shape, rows, keywords):
        weight, mask = (np.broadcast_to(keywords.get(name, 1), shape) for name in ("weight", "mask"))
        return np.broadcast_to(rows, (*shape, self.width)), weight, mask != 0

    def update(self, rows, **keywords):
        index = keywords.get("index")
        shape = self.batch if index is None else np.shape(index)
        spread = self._spread(shape, rows, keywords)
        for place in np.ndindex(shape):
            item = place if index is None else (int(np.asarray(index)[place]) % self.batch[0],)
            self._step(item, *(part[place] for part in spread))
        return self.model.update(*self.split(rows), **keywords)

    def update_many(self, rows, **keywords):
        block, weight, use = self._spread((*self.batch, rows.shape[-2]), rows, keywords)
        for item in self.samples:
            weighty = use[item] & (weight[item] != 0)
            if np.isfinite(block[item][weighty]).all() and np.isfinite(weight[item][use[item]]).all():
                for sample in zip(block[item], weight[item], use[item], strict=True):
                    self._step(item, *sample)
        return self.model.update_many(*self.split(rows), **keywords)

    def _expected(self, item, x, min_samples):
        rows, weight, fade = (np.array([sample[k] for sample in self.samples[item]]) for k in range(3))
        model, rows = self.model.model, rows.reshape(-1, self.width)
        return scans.expected_values(model, rows, weight, fade, x, model.forgetting ** len(rows), min_samples)

    def scan(self, rows, *, record, min_samples=0, **keywords):
        """Scan, check the path, and return the status."""
        index = keywords.get("index")
        shape = (*self.batch, rows.shape[-2]) if index is None else index.shape
        path, status = self.model.scan(
            *self.split(rows), record=record, min_samples=min_samples, return_status=True, **keywords
        )
        spread = self._spread(shape, rows, keywords)
        for place in np.ndindex(shape):
            item = place[:-1] if index is None else (int(index[place]) % self.batch[0],)
            x = reference.widened(spread[0][place][: self.dim])
            before = self._expected(item, x, min_samples)
            self._step(item, *(part[place] for part in spread))
            after = self._expected(item, x, min_samples)
            for name in record:
                expected = (before if name in scans.BEFORE else after)[name]
                scans.assert_value(name, path[name][place], expected, self.model.dtype, f"at {place}")
        return status

    def feed(self, rng, count):
        self.update_many(self.rows(rng, *self.batch, count))
        return self

    def merge(self, other):
        for item, kept in other.samples.items():
            for row, weight, _ in list(kept):
                self._step(item, row, weight, True)
        return self.model.merge(other.model)

    def reset(self, mask):
        for item, kept in self.samples.items():
            if mask[item]:
                kept.clear()
        return self.model.reset(mask)

    def readings(self):
        return readings(self.model)

    def check(self, items=None):
        """The model says what a fresh calculation from the kept samples does."""
        said = self.readings()
        assert said["count"].dtype == np.float64
        assert all(value.shape[: len(self.batch)] == self.batch for value in said.values())
        for item in items or self.samples:
            kept = self.samples[item]
            rows, weight, fade = (np.array([sample[k] for sample in kept]) for k in range(3))
            own = {name: np.asarray(value[item]) for name, value in said.items()}
            assert_scalars(own["count"], weight @ fade, steps=len(kept))
            check = self._check_fit if self.fits else self._check_moments
            check(own, rows.reshape(len(kept), self.width), weight * fade, fade)

    def _check_moments(self, said, rows, weight, fade):
        assert said["mean"].dtype == said["covariance"].dtype == self.model.dtype
        if not weight.any():
            assert np.isnan(said["mean"]).all() and np.isnan(said["covariance"]).all()
            return
        mean, size = np.average(rows, axis=0, weights=weight), np.abs(rows[weight > 0]).max(initial=0)
        size = size.astype(self.model.dtype)
        assert_vectors(np.append(said["mean"], size), np.append(mean, size), steps=len(rows))
        divisor = weight.sum() - weight @ fade / weight.sum()
        if divisor < 1e-12:
            assert np.isnan(said["covariance"]).all()
            return
        ridge = self.settings.get("ridge", 0.0) * np.eye(self.dim)
        scatter, uncentred = ((weight * part.T) @ part.conj() / divisor + ridge for part in (rows - mean, rows))
        assert_matrix(said["covariance"], scatter, self.model.dtype, largest=uncentred, steps=len(rows))

    def _check_fit(self, said, rows, weight, fade):
        assert (said["coef"].dtype, said["rss"].dtype) == (self.model.dtype, builders.real(self.model.dtype))
        ridge = self.settings.get("ridge", 0.0)
        if self.settings.get("ridge_fades"):
            ridge *= self.settings.get("forgetting", 1.0) ** len(rows)
        weighted = np.sqrt(weight)[:, None] * rows
        X, y = self.split(np.vstack([weighted, np.sqrt(ridge) * np.eye(self.dim, self.width)]))
        assert said["rank"] == (np.linalg.matrix_rank(X) if X.size else 0)  # NumPy 2.0 refuses an empty X
        assert_coef(said["coef"], X, y, steps=len(X))
        X, y = self.split(weighted)
        coef = reference.widened(said["coef"]).T
        size = np.linalg.norm(np.abs(X) @ np.abs(coef) + np.abs(y), axis=0).astype(said["rss"].dtype)
        misfit = np.linalg.norm(X @ coef - y, axis=0)
        assert_vectors(np.stack([np.sqrt(said["rss"]), size], -1), np.stack([misfit, size], -1), steps=len(X))
