"""`update_scan` against a loop of dense steps, and its backward kernel against differences of that loop."""

import numpy as np
import pytest
import scipy.linalg

import cholup
from cholup._cpu import loader

# Groups, whole and not; single items with one block and more; and histories too long to be kept whole.
SHAPES = [((), 5, 1), ((), 9, 8), ((), 7, 19), ((3,), 6, 4), ((2, 9), 7, 9), ((2,), 3, 65), ((3,), 143, 17)]
LONG = ((), 100, 41)


def problem(batch, rows, dim, dtype=np.float64, seed=0):
    """With pivots of either sign, and NaN wherever nothing should be read."""
    rng = np.random.default_rng(seed)
    L = np.tril(rng.normal(size=(*batch, dim, dim)), -1) / dim
    L += np.eye(dim) * rng.choice([-1.5, 1, 2], (*batch, 1, dim))
    X, use = rng.normal(size=(*batch, rows, dim)), rng.random((*batch, rows)) < 0.75
    weight, fade = rng.uniform(0.2, 2, use.shape), rng.uniform(0.95, 1.02, use.shape)
    X[~use] = weight[~use] = fade[~use] = np.nan
    return [*(a.astype(dtype) for a in (L, X, weight, fade)), use]


def dense_scan(L, X, weight, fade, use):
    L, X, weight, fade = (a.astype(np.float64) for a in (np.tril(L), X, weight, fade))
    white, pivots = np.zeros_like(X), np.ones_like(X)
    for place in zip(*np.nonzero(use), strict=True):
        factor = L[place[:-1]]
        white[place], pivots[place] = scipy.linalg.solve_triangular(factor, X[place], lower=True), abs(np.diag(factor))
        R = scipy.linalg.qr(np.vstack([fade[place] * factor.T, np.sqrt(weight[place]) * X[place]]), mode="r")[0][:-1]
        factor[...] = R.T * np.sign(np.diag(R))
    return L, white, pivots


def scan(L, X, weight, fade, use, **options):
    return cholup.update_scan(L, X, weight=weight, decay=fade.astype(np.float64) ** 2, mask=use, **options)


def cotangents_for(point, seed=1):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=point[i].shape).astype(point[0].dtype) for i in (0, 1, 1)]


def pull_back(point, given):
    found = tuple(np.full_like(a, 7) for a in point[:4])
    loader.active.gradients().scan_cotangents((*point, *given), found)
    return found


def assert_near(actual, expected, tolerance):
    for a, e in zip(actual, expected, strict=True):
        assert a.shape == e.shape
        assert np.abs(a - e).max(initial=0) <= tolerance * np.abs(e).max(initial=0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-7), (np.float64, 1e-12)])
@pytest.mark.parametrize("shape", [*SHAPES, ((3,), 0, 2), ((0,), 3, 2)], ids=str)
def test_matches_dense_steps(shape, dtype, tolerance):
    point = problem(*shape, dtype)
    results = scan(*point)
    assert {a.dtype for a in results} == {np.dtype(dtype)}
    assert_near(results, dense_scan(*point), tolerance)
    assert (results[1][~point[4]] == 0).all()
    assert (results[2][~point[4]] == 1).all()


@pytest.mark.parametrize("shape", [*SHAPES, LONG], ids=str)
def test_cotangents_match_differences(shape):
    point, rng = problem(*shape), np.random.default_rng(2)
    given = cotangents_for(point)
    found = pull_back(point, given)
    assert not np.triu(found[0], 1).any()
    for i in range(4):
        assert i == 0 or (found[i][~point[4]] == 0).all()
        step = 1e-6 * rng.normal(size=point[i].shape)
        ahead, behind = (dense_scan(*point[:i], point[i] + s, *point[i + 1 :]) for s in (step, -step))
        change = sum((g * (a - b)).sum() for g, a, b in zip(given, ahead, behind, strict=True)) / 2
        assert abs((found[i] * step).sum() - change) <= 1e-6 * np.linalg.norm(found[i] * step)
