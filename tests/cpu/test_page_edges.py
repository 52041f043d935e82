"""Arrays may border inaccessible memory: a vector that reaches into it must be masked, and must not fault."""

import sys
from functools import partial

import numpy as np
import pytest
from support import builders, reference
from support import rules as rule_support
from support.checks import assert_factor, assert_vectors
from support.pages import fenced

import cholup

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")

SHAPES = [(batch, dim) for batch in [1, 16] for dim in [*range(1, 20), 32, 35]] + [(2, 109), (2, 128), (1, 237)]


@pytest.fixture(params=[True, False], ids=["at-end", "at-start"])
def fence(request):
    return partial(fenced, at_end=request.param)


@pytest.mark.parametrize("lower", [True, False])
def test_factors(cpu_backend, any_dtype, rng, fence, lower):
    def oriented(factors):
        return factors if lower else reference.adjoint(factors)

    for batch, dim in SHAPES:
        L, x = builders.problem(rng, batch, dim, any_dtype)
        for weight in [1.0, -1.0]:
            expected = reference.updated(L, x, weight)
            for call, samples in [(cholup.update, x), (cholup.update_many, np.stack([x / 2] * 4, axis=1))]:
                held, out = fence(oriented(L)), fence(np.zeros_like(L))
                for target in [out, held]:
                    call(held, fence(samples), weight=weight, lower=lower, out=target)
                    assert_factor(oriented(target), expected)
        solved = cholup.solve_vec(fence(oriented(L)), fence(x), lower=lower)
        assert_vectors(solved, reference.solves(L, x)["solve_vec"])


@pytest.mark.parametrize("lower", [True, False])
def test_skipped_factors_are_copied(cpu_backend, any_dtype, rng, fence, lower):
    for batch, dim in SHAPES:
        L, x = builders.problem(rng, batch, dim, any_dtype)
        given = L if lower else reference.adjoint(L)
        out = cholup.update(fence(given), x, mask=False, lower=lower, out=fence(np.full_like(L, np.nan)))
        np.testing.assert_array_equal(out, given)


@pytest.mark.parametrize("lower", [True, False])
def test_deleting_and_inserting(cpu_backend, any_dtype, rng, fence, lower):
    def oriented(factors):
        return factors if lower else reference.adjoint(factors)

    for dim in [2, 5, 9, 18, 35]:
        L = builders.problem(rng, 2, dim, any_dtype)[0]
        wide = L.astype(np.result_type(L, np.float64))
        A = wide @ reference.adjoint(wide)
        for position in [0, dim // 2, dim - 1]:
            smaller = np.linalg.cholesky(np.delete(np.delete(A, position, 1), position, 2))
            assert_factor(oriented(cholup.delete(fence(oriented(L)), position, lower=lower)), smaller)
            held, column = fence(oriented(smaller.astype(any_dtype))), fence(A[..., position].astype(any_dtype))
            assert_factor(oriented(cholup.insert(held, position, column, lower=lower)), np.linalg.cholesky(A))


@pytest.mark.parametrize("rule", rule_support.RULES)
def test_weights(cpu_backend, dtype, rng, fence, rule):
    for n_post, n_pre in [(3, 1), (33, 3), (5, 21), (3, 101)]:
        case = rule_support.problem(rng, rule, (), n_post, n_pre, dtype)
        arguments = {name: fence(value) if isinstance(value, np.ndarray) else value for name, value in case.items()}
        result = rule_support.call(rule, "in-place", arguments, out=arguments["weights"])
        rule_support.assert_step(result, rule, case, "in-place")


@pytest.mark.parametrize("name", rule_support.SERIES)
def test_series(cpu_backend, dtype, rng, fence, name):
    for n_post, n_pre in [(3, 1), (47, 3), (5, 21), (1, 101)]:
        case = rule_support.series_problem(rng, name, (), 3, n_post, n_pre, dtype) | {"mask": np.ones(3, bool)}
        arguments = {key: fence(value) if isinstance(value, np.ndarray) else value for key, value in case.items()}
        results = rule_support.call_series(name, arguments, out=arguments["weights"])[:-1]
        rule_support.assert_series(results, rule_support.stepped(name, case), 3)
