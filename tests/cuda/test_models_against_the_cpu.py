"""The models on a device give the CPU's answers, on designs that are hard to judge."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.backends import CudaBackend
from support.emulator import cupy

import cholup
from cholup._cuda import runtime

ROWS, DIM = 450, 4


@pytest.fixture(autouse=True)
def emulator(monkeypatch):
    runtime._compiled.cache_clear()
    CudaBackend(cupy, monkeypatch)


def designs(rng):
    """Rows and weights, with an item for each design."""
    t, ones, (a, b, c, d) = np.arange(ROWS), np.ones(ROWS), rng.standard_normal((DIM, ROWS))
    columns = [
        [a, b, c, d],
        [ones, 1e5 + a, b, c],
        [ones, 1.7e9 + 37.3 * a, 1.7e9 + 37.3 * a + b, b],
        [ones, *np.eye(3)[t % 3].T],
        [a**power for power in range(DIM)],
        [1e-9 * a, b, 1e9 * c, d],
        [1e-9 * a, b, 1e9 * c, a + b],
        [a, 0 * b, c, a],
        [np.where(t < 20, column, 1.5) for column in (a, b, c, d)],
        [a, b, c, np.where(t < 5, d, 0)],
        *([*order, d] for order in itertools.permutations([a, b, np.where(t < 50, c, 0)])),
        *([ones, *order] for order in itertools.permutations([a, 2 * a, np.where(t < 50, c, 0)])),
    ]
    weights = [t < 0, t < 1, t < 3, t < 30, (t < 30) | (t > 440), t > 300, rng.uniform(0, 2, ROWS) * (t % 3 > 0)]
    X = np.array(columns + [columns[0]] * len(weights)).swapaxes(1, 2)
    return X, np.array([ones] * len(columns) + weights)


def call(model, name, *arguments, **keywords):
    there = cupy.asarray if model.device == "cuda" else np.asarray
    keywords = {key: there(value) if isinstance(value, np.ndarray) else value for key, value in keywords.items()}
    found = getattr(model, name)
    found = found(*map(there, arguments), **keywords) if callable(found) else found
    return [cupy.asnumpy(part) for part in (found if isinstance(found, tuple) else [found])]


def learned(make, parts, weight):
    """On each device: blocks, steps, a merge where there can be one, and a bad sample."""
    models, statuses = [], []
    for device in ("cpu", "cuda"):
        model = make(device)
        later = model if model.window else make(device)
        call(model, "update_many", *(part[:, :200] for part in parts), weight=weight[:, :200])
        call(later, "update_many", *(part[:, 200:-2] for part in parts), weight=weight[:, 200:-2])
        if later is not model:
            model.merge(later)
        for row in (-2, -1):
            call(model, "update", *(part[:, row] for part in parts), weight=weight[:, row])
        bad = [np.full_like(part[:, 0], np.inf) for part in parts]
        statuses.append(call(model, "update", *bad, weight=weight[:, 0], return_status=True))
        models.append(model)
    assert_array_equal(*statuses)
    return models


def assert_agree(models, name, *arguments, rtol=1e-6, atol=0.0, **keywords):
    for expected, actual in zip(*(call(model, name, *arguments, **keywords) for model in models), strict=True):
        assert_allclose(actual, expected, rtol, atol, err_msg=name, strict=True)


MEMORIES = [{}, {"forgetting": 0.9}, {"forgetting": 0.1}, {"window": 12}, {"dtype": "float32"}]
RIDGES = [{"forgetting": 0.9, "ridge": 0.5}, {"forgetting": 0.99, "ridge": 0.5, "ridge_fades": True}]


@pytest.mark.parametrize("settings", [*MEMORIES, *RIDGES, {"rcond": 1e-3}], ids=str)
def test_regressions(rng, settings):
    X, weight = designs(rng)
    y = (X / abs(X).max(axis=1, keepdims=True).clip(1e-30)) @ rng.standard_normal((DIM, 2))
    y += 0.01 * rng.standard_normal(y.shape)
    models = learned(
        lambda device: cholup.RecursiveLeastSquares(DIM, len(X), targets=2, device=device, **settings), (X, y), weight
    )
    for name in ["rank", "n_samples"]:
        assert_agree(models, name, rtol=0)
    assert_agree(models, "count", atol=1e-280)
    assert_agree(models, "rss", rtol=1e-4, atol=1e-12)
    expected, actual = (call(model, "coef")[0] * abs(X).max(axis=1)[:, None] for model in models)
    assert (abs(actual - expected) <= 1e-5 * abs(expected).max(axis=2, keepdims=True)).all()
    index = rng.integers(len(X), size=50)
    assert_agree(models, "predict", X[index, -1], return_std=True, index=index, rtol=1e-4)
    if "forgetting" not in settings:
        assert_agree(models, "stderr", rtol=1e-4)


@pytest.mark.parametrize("settings", [*MEMORIES, RIDGES[0]], ids=str)
def test_gaussians(rng, settings):
    X, weight = designs(rng)
    models = learned(lambda device: cholup.StreamingCovariance(DIM, len(X), device=device, **settings), (X,), weight)
    flaws = (model._summaries.read(("flaw",), (len(X),), None, model.dtype)["flaw"] for model in models)
    assert_array_equal(*map(cupy.asnumpy, flaws))
    assert_agree(models, "mean", atol=1e-12)
    assert_agree(models, "logpdf", X[:, -3:].swapaxes(0, 1), return_status=True, rtol=1e-4)


@pytest.mark.parametrize("kind", [cholup.StreamingCovariance, cholup.RecursiveLeastSquares])
def test_a_long_index_takes_memory_like_its_vectors(rng, kind):
    X, x, index = rng.standard_normal((3, 70, 48)), rng.standard_normal((1500, 48)), rng.integers(3, size=1500)
    models, fits = [kind(48, 3, device=device) for device in ("cpu", "cuda")], kind is cholup.RecursiveLeastSquares
    for model in models:
        call(model, "update_many", *[X, X[..., 0] ** 2][: 1 + fits])
    name, keywords = ("predict", {"return_std": True}) if fits else ("logpdf", {})
    assert_agree(models, name, x, index=index, **keywords)
    tracemalloc.start()
    call(models[1], name, x, index=index, **keywords)
    call(models[1], "sample", index=index)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * x.nbytes
