"""Composed streams through every setting of both models. A result is right, or is reported as undetermined.

``CHOLUP_TEST_STREAMS=n`` runs n streams for each setting and dtype, and longer ones.
"""

import os
import zlib

import numpy as np
import pytest
from support import streams

from cholup import RecursiveLeastSquares, StreamingCovariance

LONG = int(os.environ.get("CHOLUP_TEST_STREAMS", "0"))
STREAMS, LONGEST = (LONG, 20_000) if LONG else (2, 8_000)

GAUSSIANS = {
    "plain": {},
    "forgetting": {"forgetting": 0.9},
    "fast-reliable": {"forgetting": 0.5, "weighting": "reliability"},
    "slow-ridge": {"forgetting": 0.99, "ridge": 1e-3},
    "window": {"window": 11},
    "window-reliable-ridge": {"window": 70, "ridge": 0.5, "weighting": "reliability"},
}
REGRESSIONS = {
    "plain": {},
    "ridge-reliable": {"ridge": 1e-3, "weighting": "reliability"},
    "forgetting": {"forgetting": 0.9},
    "fast": {"forgetting": 0.5},
    "slow-targets": {"forgetting": 0.99, "targets": 2},
    "held-ridge": {"forgetting": 0.9, "ridge": 1e-3},
    "tiny-ridge": {"forgetting": 0.8, "ridge": 1e-28},
    "fading-ridge": {"forgetting": 0.8, "ridge": 1.0, "ridge_fades": True},
    "free-intercept": {"forgetting": 0.9, "ridge": [0, 1, 1e-6, 0, 1]},
    "fading-free-intercept": {"forgetting": 0.9, "ridge": [0, 1, 1e-6, 0, 1], "ridge_fades": True, "targets": 2},
    "window": {"window": 11},
    "window-ridge-targets": {"window": 70, "ridge": [0, 0, 1, 1e-6, 1], "targets": 2},
}
SETTINGS = {f"gaussian-{name}": (StreamingCovariance, own) for name, own in GAUSSIANS.items()}
SETTINGS |= {f"regression-{name}": (RecursiveLeastSquares, own) for name, own in REGRESSIONS.items()}


def feed(model, way, arguments, keywords):
    """Every item gets the same rows."""
    if model.batch:
        arguments = [part[None] for part in arguments]
        keywords = {name: part[None] for name, part in keywords.items()}
    if way == "merge":
        later = model.copy()
        later.reset()
        later.update_many(*arguments, **keywords)
        model.merge(later)
    elif way == "scan":
        model.scan(*arguments, record="count", **keywords)
    else:
        model.update_many(*arguments, **keywords)


def run_stream(name, dtype, seed, longest):
    rng, (kind, settings) = np.random.default_rng([zlib.crc32(name.encode()), seed]), SETTINGS[name]
    fits, dim, batch = kind is RecursiveLeastSquares, int(rng.integers(2, 6)), [(), (9,)][rng.integers(2)]
    if isinstance(settings.get("ridge"), list):
        settings = settings | {"ridge": settings["ridge"][:dim]}
    targets, forgetting, window = (
        settings.get("targets", 1) * fits,
        settings.get("forgetting", 1.0),
        settings.get("window"),
    )
    model, problem = kind(dim, batch, dtype=dtype, **settings), streams.Problem(dim + targets)
    seen, story, item = np.zeros((0, dim + targets + 2)), [], -1 if batch else ...
    for stretch in streams.compose(rng, dim, targets, dtype, forgetting, longest):
        cut = rng.integers(len(stretch.rows))
        for piece in [slice(cut), slice(cut, None)][not cut :]:
            rows, weight, way = (
                stretch.rows[piece],
                stretch.weight[piece],
                rng.choice(["block", "scan", "merge"][: 2 if window else 3]),
            )
            keywords = {"weight": weight} | (
                {} if stretch.forgetting is None else {"forgetting": stretch.forgetting[piece]}
            )
            y = rows[:, dim:] if targets > 1 else rows[:, -1]
            feed(model, way, [rows[:, :dim], y][: 1 + fits], keywords)
            story.append(f"{len(rows)} of {stretch.name} by {way}")

            fades = np.broadcast_to(keywords.get("forgetting", forgetting), len(rows))
            seen = np.vstack([seen, np.column_stack([rows, weight, fades])])[-(window or 0) :]
            if window:
                problem = streams.Problem(dim + targets).add(seen[:, :-2], seen[:, -2], seen[:, -1])
            else:
                problem.add(rows, weight, fades)
            x = seen[rng.choice([-1, rng.integers(len(seen))]), :dim].astype(dtype)
            try:
                assert np.asarray(model.n_samples)[item] == problem.n_samples
                said = read_regression(model, x) if fits else read_gaussian(model, x)
                said = {key: np.asarray(value)[item] for key, value in said.items()}
                (streams.check_regression if fits else streams.check_gaussian)(said, problem, x, **settings)
            except AssertionError as error:
                error.add_note(f"Seed {seed}, dim {dim}, batch {batch}: {'; '.join(story)}")
                raise


def read_gaussian(model, x):
    distance, _ = model.mahalanobis(x, return_status=True)
    return {"count": model.count, "mean": model.mean, "covariance": model.covariance(), "mahalanobis": distance}


def read_regression(model, x):
    said = {
        name: getattr(model, name) for name in ["count", "rank", "coef", "rss", "stderr"][: 4 + (model.forgetting == 1)]
    }
    points = [x, *np.eye(len(x), dtype=x.dtype)]
    stds = np.stack(
        [np.reshape(model.predict(one, return_std=True)[1], (*model.batch, -1))[..., 0] for one in points], -1
    )
    return said | {"std": stds[..., 0], "stds": stds[..., 1:]}


@pytest.mark.parametrize("name", SETTINGS)
def test_results_are_right_or_undetermined(cpu_backend, name, dtype):
    first = zlib.crc32(cpu_backend.isa.encode()) % 1000 * 1000  # each instruction set tries other streams
    for seed in range(first, first + STREAMS):
        run_stream(name, dtype, seed, LONGEST)


@pytest.mark.parametrize("seed", [12, 14])
def test_a_vanished_category_beside_a_direction_that_is_dropped(cpu_backend, seed):
    run_stream("regression-forgetting", np.dtype(np.float32), seed, 20_000)
