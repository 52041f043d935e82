"""Inserting and deleting a variable equal SciPy's factor of the larger and the smaller matrix."""

from functools import partial

import numpy as np
import pytest
from support import builders, reference
from support.checks import assert_factor, assert_factors_matrix, assert_status
from support.holders import HOLDERS
from support.resizing import as_lower, with_any_signs, without

import cholup
from cholup import FactorError, Status


@pytest.fixture(params=["C", "C-upper", "transposed", "copy-upper-padded", "backwards"])
def hold(request, backend):
    """Arrays only, since a bank's size is fixed."""
    return partial(HOLDERS[request.param], backend)


def problems(rng, dtype):
    """Matrices, with every position in the small ones and a few in the large."""
    for batch, size in [((), 1), ((), 2), ((9,), 6), ((2, 3), 3), ((), 70)]:
        A = reference.gram(builders.factors(rng, batch, size, dtype))
        for position in [*range(size), -1, -size] if size < 10 else [0, 33, -2, 69]:
            yield A, position


def test_insert_matches_scipy(hold, dtype, rng):
    for A, position in problems(rng, dtype):
        held = hold(with_any_signs(rng, without(A, position), dtype))
        result = as_lower(held, held.query("insert", position, A[..., position]))
        assert result.dtype == dtype
        assert not np.triu(result, 1).any()
        assert_factor(result, reference.cholesky(A), steps=2)


def test_delete_matches_scipy(hold, dtype, rng):
    for A, position in problems(rng, dtype):
        held, smaller = hold(with_any_signs(rng, A, dtype)), without(A, position)
        result = as_lower(held, held.query("delete", position))
        assert result.dtype == dtype
        assert not np.triu(result, 1).any()
        assert_factor(result, reference.cholesky(smaller) if smaller.size else smaller)


def test_delete_from_singular_factors(hold, dtype, rng):
    L = builders.factors(rng, 19, 5, dtype)
    L *= np.where(np.eye(5, dtype=bool), rng.random((19, 1, 5)) < 0.5, 1)
    L[0] = 0
    held = hold(L)
    for position in range(5):
        result = as_lower(held, held.query("delete", position))
        assert_factors_matrix(result, without(reference.gram(L, np.longdouble), position))


@pytest.mark.parametrize("position", [0, 2, 4])
def test_insert_fails_item_by_item(hold, dtype, rng, position):
    A = reference.gram(builders.factors(rng, 9, 5, np.promote_types(dtype, np.float64)))
    L, column = reference.cholesky(without(A, position)).astype(dtype), A[..., position].copy()
    column[0, position], column[1, position], column[2, 3] = -1, 0, 100
    first, last = (1, 3) if dtype.kind == "c" else (0, -1)  # the diagonal entry's imaginary part is ignored
    column[3, first], column[4, last] = L[5, 3, 0], L[6, 3, 3] = builders.not_finite(dtype)[:2]
    expected = [Status.NOT_POSITIVE_DEFINITE] * 3 + [Status.NOT_FINITE] * 2 + [Status.BAD_FACTOR] * 2 + [0, 0]
    held = hold(L)
    result, status = held.query("insert", position, column, return_status=True)
    assert_status(status, expected)
    assert np.isnan(as_lower(held, result)[:7, *np.tril_indices(5)]).all()
    assert_factor(as_lower(held, result)[7:], reference.cholesky(A[7:]), steps=2)
    with pytest.raises(FactorError) as caught:
        held.query("insert", position, column)
    assert_status(held.backend.host(caught.value.status), expected)
    np.testing.assert_array_equal(held.backend.host(caught.value.result), result)


def test_insert_of_a_duplicate_variable_fails(hold, dtype):
    for position in [0, 1]:
        _, status = hold(np.array([[2]], dtype)).query("insert", position, np.array([4, 4]), return_status=True)
        assert_status(status, Status.NOT_POSITIVE_DEFINITE)


def test_insert_after_a_zero_pivot_is_singular(hold, dtype):
    _, status = hold(np.zeros((2, 2), dtype)).query("insert", 2, np.array([0, 0, 1]), return_status=True)
    assert_status(status, Status.SINGULAR)


def test_delete_reports_a_factor_that_is_not_finite(hold, dtype, rng):
    L = builders.factors(rng, 4, 4, dtype)
    expected = reference.cholesky(without(reference.gram(L[3]), 1))
    for value in builders.not_finite(dtype):
        L[0, 3, 0] = L[1, 3, 1] = L[2, 3, 3] = value
        held = hold(L)
        with pytest.raises(FactorError) as caught:
            held.query("delete", 1)
        assert_status(held.backend.host(caught.value.status), [Status.BAD_FACTOR] * 3 + [Status.OK])
        assert_factor(as_lower(held, held.backend.host(caught.value.result))[3], expected)


def test_one_column_for_every_item_and_empty_batches(hold):
    for batch in [0, 3]:
        held = hold(builders.identities(batch, 2))
        assert_factor(held.query("insert", 1, np.array([[0, 1, 0]])), builders.identities(batch, 3))
        assert_factor(held.query("delete", 1), builders.identities(batch, 1))


def test_refusals(backend):
    L, column = backend.array(builders.identities(5, 3)), backend.array(np.ones((5, 4)))
    for call, size in [(lambda p: cholup.insert(L, p, column), 4), (lambda p: cholup.delete(L, p), 3)]:
        for position in [size, -size - 1]:
            with pytest.raises(IndexError, match="position"):
                call(position)
        for position in [1.0, True, None, [[1]]]:
            with pytest.raises(TypeError, match="position"):
                call(position)
    for shape in [(), (4,), (5, 3), (5, 1), (2, 4), (2, 5, 4)]:
        with pytest.raises(ValueError, match="column has shape"):
            cholup.insert(L, 0, backend.array(np.ones(shape)))
    with pytest.raises(TypeError, match=r"column.*complex"):
        cholup.insert(L, 0, column + 0j)
    with pytest.raises(IndexError, match="position"):
        cholup.delete(L[:, :0, :0], 0)
