"""`color` equals NumPy's product."""

import itertools
import sys

import numpy as np
import pytest
from support import builders, layouts, reference
from support.checks import assert_vectors
from support.pages import fenced

import cholup

# Of (the factors' batch, the vectors' batch, dim): across items, within one, across sides, and broadcast.
SIZES = [((batch,), (batch,), dim) for batch, dim in [(2, 3), (7, 1), (16, 8), (17, 9), (33, 17), (15, 33)]]
SIZES += [((), (), dim) for dim in [1, 7, 16, 17, 64, 131]]
SIZES += [((), (sides,), 21) for sides in [2, 8, 17, 49]] + [((19,), (33, 19), 5), ((3,), (17, 3), 64)]
SIZES += [((19,), (), 5), ((1,), (19,), 5), ((3, 1), (19,), 5), ((3, 1, 7), (2, 1, 9, 1), 5)]
SIZES += [((0,), (), 3), ((4,), (0, 1), 3), ((40,), (), 0)]
ROUTES = [(37, 2, 7), (3, 35, 21), (3, 1, 70)]


def product(L, z, adjoint):
    return (reference.widened(reference.adjoint(L) if adjoint else L) @ z[..., None])[..., 0]


def check(held, L, z):
    for adjoint in [False, True]:
        result = held.query("color", z, adjoint=adjoint)
        assert result.dtype == L.dtype
        assert_vectors(result, product(L, z, adjoint))


def test_matches_numpy(hold_anywhere, dtype, rng):
    for batch, stack, dim in SIZES:
        L = builders.factors(rng, batch, dim, dtype)
        check(hold_anywhere(L), L, builders.vectors(rng, stack, dim, dtype))


@pytest.mark.parametrize(("batch", "sides", "dim"), ROUTES)
def test_singular_factors_and_values_that_are_not_finite(hold, dtype, rng, batch, sides, dim):
    L, z = builders.factors(rng, batch, dim, dtype), builders.vectors(rng, (sides, batch), dim, dtype)
    L[0], L[1, :, 2], L[2, -1, -1] = 0, 0, 0
    check(hold(L), L, z)
    expected = {adjoint: product(L, z, adjoint) for adjoint in [False, True]}
    bad = np.zeros((sides, batch), bool)
    bad[:, 1] = bad[0, 2] = True
    for value, adjoint in itertools.product(builders.not_finite(dtype), expected):
        L[1, -1, 0] = z[0, 2, -1] = value
        result = hold(L).query("color", z, adjoint=adjoint)
        assert np.isnan(result[bad]).all()
        assert_vectors(result[~bad], expected[adjoint][~bad])


@pytest.mark.parametrize(("batch", "sides", "dim"), ROUTES)
def test_vectors_in_any_layout(backend, rng, batch, sides, dim):
    L, z = builders.factors(rng, batch, dim), builders.vectors(rng, (sides, batch), dim)
    for layout in [layouts.f_order, layouts.padded, layouts.strided, layouts.backwards]:
        result = cholup.color(backend.array(L), layouts.lay_out(backend, z, layout)[0])
        assert_vectors(backend.host(result), product(L, z, False))


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("at_end", [True, False])
def test_page_edges(cpu_backend, dtype, rng, at_end):
    for batch, sides, dim in [(*pair, dim) for pair in [(1, 1), (16, 1), (1, 17)] for dim in [*range(1, 20), 35, 109]]:
        L, z = builders.factors(rng, batch, dim, dtype), builders.vectors(rng, (sides, batch), dim, dtype)
        for lower in [True, False]:
            held, vectors = fenced(L if lower else reference.adjoint(L), at_end), fenced(z, at_end)
            for adjoint in [False, True]:
                assert_vectors(cholup.color(held, vectors, adjoint=adjoint, lower=lower), product(L, z, adjoint))
