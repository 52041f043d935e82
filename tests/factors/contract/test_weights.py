"""``weight`` and ``decay``: the new matrix is ``decay·A + weight·x xᵀ``."""

import numpy as np
from support import builders, reference
from support.checks import assert_factor


def test_scalars(hold, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    for weight, decay in [(2.5, 1.0), (1.0, 0.25), (3, 4), (-0.5, 1.0), (-0.25, 0.5), (-3.0, 4.0)]:
        held = hold(L)
        held.update(x, weight=weight, decay=decay)
        assert_factor(held.factors(), reference.updated(L, x, weight, decay))


def test_both_signs_and_a_decay_per_item_in_one_batch(hold_anywhere, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    decay = rng.uniform(0.25, 2, len(L))
    weight = (np.resize([1.5, -1, 0, -0.25, 7], len(L)) * decay).astype(builders.real(dtype))
    held = hold_anywhere(L)
    held.update(x, weight=weight, decay=decay)
    assert_factor(held.factors(), reference.updated(L, x, weight, decay))


def test_downdate_negates_the_weight(hold, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    for weight in [0.5, -2.0, np.resize([1.25, -3, 0], len(L))]:
        held = hold(L)
        held.downdate(x, weight=weight)
        assert_factor(held.factors(), reference.updated(L, x, -weight))


def test_downdate_negates_unsigned_weights(hold, rng):
    L, x = builders.problem(rng, 4, 3)
    held = hold(L)
    held.downdate(x, weight=np.ones(4, np.uint8))
    assert_factor(held.factors(), reference.updated(L, x, -1))


def test_weight_zero_still_decays(hold, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    L[0, -1, -1] = 0  # No weight is removed, so a singular factor is no failure.
    for weight in [0.0, -0.0, np.zeros(len(L))]:
        held = hold(L)
        held.update(x, weight=weight, decay=0.25)
        assert_factor(held.factors(), 0.5 * L)


def test_a_stream_of_masked_weighted_decaying_steps(hold, dtype, rng):
    batch, dim, steps = 37, 6, 40
    L = builders.factors(rng, batch, dim, dtype)
    held, A = hold(L), reference.gram(L)
    for _ in range(steps):
        x, mask = builders.vectors(rng, batch, dim, dtype), builders.some(rng, batch)
        weight = rng.uniform(0, 2, batch).astype(builders.real(dtype))
        held.update(x, weight=weight, decay=0.9375, mask=mask)
        A[mask] = (0.9375 * A + reference.updated_matrix(0 * L, x, weight))[mask]
    assert_factor(held.factors(), reference.cholesky(A), steps)
