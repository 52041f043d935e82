"""Inputs and a reference for the tests of `update_scan`."""

import jax
import numpy as np
from numpy.testing import assert_allclose

ALL = 0, 1, 2, 3


def stream(rng, batch, steps, dim):
    """L, X, weight and decay; a mask; and cotangents of the three results."""
    L = np.tril(rng.standard_normal((*batch, dim, dim)), -1) / 3 + np.eye(dim) * rng.uniform(1, 2, (*batch, 1, dim))
    X, (weight, decay) = rng.standard_normal((*batch, steps, dim)), rng.uniform(0.5, 1.2, (2, *batch, steps))
    cotangents = tuple(rng.standard_normal(like.shape) for like in (L, X, X))
    return (L, X, weight, decay), rng.random((*batch, steps)) < 0.8, cotangents


def dense_scan(xp, L, X, *, weight, decay, mask=None):
    """By the framework's own factorisation of every step's matrix."""
    ones = xp.ones_like(X[..., 0] * L[..., :1, 0])
    mask = ones > 0 if mask is None else mask
    weight, decay = xp.where(mask, weight * ones, 0), xp.where(mask, decay * ones, 1)
    matrices = [xp.tril(L) @ xp.tril(L).mT * ones[..., :1, None]]
    for step in range(X.shape[-2]):
        outer = X[..., step, :, None] * X[..., step, None, :]
        matrices.append(decay[..., step, None, None] * matrices[-1] + weight[..., step, None, None] * outer)
    factors = xp.linalg.cholesky(xp.stack(matrices, -3))
    before, used = factors[..., :-1, :, :], mask[..., None]
    white = (xp.linalg.inv(before) @ X[..., None])[..., 0]
    return factors[..., -1, :, :], xp.where(used, white, 0), xp.where(used, xp.linalg.diagonal(before), 1)


def pulled_back(framework, scan, point, mask, cotangents):
    """The results, and the gradients in all of `point`."""
    results, pull = framework.vjp(lambda L, X, weight, decay: scan(L, X, weight=weight, decay=decay, mask=mask), *point)
    return results, pull(cotangents)


def assert_close(found, expected, tolerance=1e-10):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=False)
