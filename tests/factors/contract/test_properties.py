"""Properties over generated shapes, layouts, scales and weights. The seeded profile is set in conftest.py."""

from typing import NamedTuple

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import builders, reference
from support.checks import assert_factor, assert_factors_matrix, assert_same_bits, assert_status
from support.holders import HOLDERS

from cholup import Status


class Problem(NamedTuple):
    holder: str
    batch: int | tuple
    dim: int
    seed: int

    def build(self, dtype):
        rng = np.random.default_rng(self.seed)
        return rng, *builders.problem(rng, self.batch, self.dim, dtype)

    def hold(self, backend, L):
        return HOLDERS[self.holder](backend, L)


def problems_of(batches, dims):
    return st.builds(Problem, st.sampled_from(list(HOLDERS)), batches, dims, st.integers(0, 2**32))


problems = st.one_of(
    problems_of(st.integers(4, 140), st.integers(1, 20)),
    problems_of(st.tuples(st.integers(1, 4), st.integers(1, 20)), st.integers(1, 10)),
    problems_of(st.integers(1, 3), st.integers(1, 70)),
)
densities = st.sampled_from([0.05, 0.5, 0.95])


@given(problem=problems, decades=st.integers(0, 8), density=densities)
def test_residual_is_small_however_ill_conditioned(backend, dtype, problem, decades, density):
    rng, L, x = problem.build(dtype)
    L *= (
        10 ** rng.uniform(-decades, decades, L.shape)
        * builders.signs(rng, L.shape, dtype)
        * (rng.random(L.shape) < density)
    )
    x *= 10 ** rng.uniform(-decades, decades, x.shape)
    weight, decay = (
        (10 ** rng.uniform(-2, 2, problem.batch)).astype(builders.real(dtype)),
        rng.uniform(0.1, 2, problem.batch),
    )
    held = problem.hold(backend, L)
    held.update(x, weight=weight, decay=decay)
    assert_factors_matrix(held.factors(), reference.updated_matrix(L, x, weight, decay, np.longdouble))


@given(problem=problems, weight=st.floats(0, 4, width=32))
def test_downdate_undoes_update(backend, dtype, problem, weight):
    _, L, x = problem.build(dtype)
    held = problem.hold(backend, L)
    held.update(x, weight=weight)
    held.downdate(x, weight=weight)
    assert_factor(held.factors(), L, steps=2)


@given(problem=problems, density=densities)
def test_skipped_and_failed_items_keep_their_bits(backend, dtype, problem, density):
    rng, L, x = problem.build(dtype)
    mask = builders.some(rng, problem.batch, density)
    weight = rng.choice([1, -0.5, -4, np.nan], problem.batch)
    expected = mask * np.select([weight == -4, np.isnan(weight)], [Status.NOT_POSITIVE_DEFINITE, Status.NOT_FINITE])
    done = mask & (expected == Status.OK)
    held = problem.hold(backend, L)
    assert_status(held.update(x, weight=weight, decay=0.5, mask=mask, return_status=True), expected)
    assert_same_bits(held.factors()[~done], L[~done])
    assert_factor(held.factors(), reference.updated(L, x, weight, 0.5, done))


@given(problem=problems, density=densities, own_weight=st.sampled_from([1.0, 0.3, -0.7]), own_decay=st.booleans())
def test_bits_do_not_depend_on_neighbours(backend, dtype, problem, density, own_weight, own_decay):
    rng, L, x = problem.build(dtype)
    watched = builders.some(rng, problem.batch, density)
    weight, decay = np.full(problem.batch, own_weight), np.full(problem.batch, 0.9 if own_decay else 1.0)
    calm = problem.hold(backend, L)
    calm.update(x, weight=weight, decay=decay, mask=np.ones(problem.batch, bool))

    others, count = ~watched, (~watched).sum()
    info = np.finfo(dtype)
    scales = rng.choice([1, -1, 0, np.nan, info.max**0.75, info.tiny**0.75], count)
    L[others] = np.tril(L[others] * scales[:, None, None])
    x[others] *= rng.choice([1, 0, np.nan, info.max**0.75], (count, 1))
    weight[others], decay[others] = rng.choice([1, 0, -0.5, -9], count), rng.choice([1, 0.5], count)
    for mask in [watched, watched | builders.some(rng, problem.batch)]:
        disturbed = problem.hold(backend, L)
        disturbed.update(x, weight=weight, decay=decay, mask=mask, return_status=True)
        assert_same_bits(disturbed.factors()[watched], calm.factors()[watched])
