"""Matrices of right-hand sides and blocks of variables may border inaccessible memory too."""

import sys

import numpy as np
import pytest
from support import builders, reference
from support.checks import assert_factor, assert_vectors
from support.pages import fenced

import cholup

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")


@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("lower", [True, False])
def test_matrices_and_blocks(cpu_backend, any_dtype, rng, at_end, lower):
    def oriented(factors):
        return factors if lower else reference.adjoint(factors)

    def fence(values):
        return fenced(values.astype(any_dtype), at_end)

    for dim, count in [(5, 2), (18, 3), (35, 17)]:
        L, B = builders.factors(rng, 2, dim, any_dtype), builders.normal(rng, (2, dim, count), any_dtype)
        A, large = reference.gram(L), fence(oriented(L))
        assert_vectors(cholup.solve_mat(large, fence(B), lower=lower).mT, np.linalg.solve(A, B).mT, steps=2)
        for position in [0, 1, dim - count]:
            block = slice(position, position + count)
            small = reference.cholesky(np.delete(np.delete(A, block, 1), block, 2))
            assert_factor(oriented(cholup.delete(large, block, lower=lower)), small)
            inserted = cholup.insert_many(fence(oriented(small)), position, fence(A[:, block]), lower=lower)
            assert_factor(oriented(inserted), reference.cholesky(A), steps=2)
