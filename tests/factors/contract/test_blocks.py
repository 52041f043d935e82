"""Inserting and deleting several variables equal SciPy's factor of the larger and the smaller matrix."""

from functools import partial

import numpy as np
import pytest
from support import builders, reference
from support.checks import assert_factor, assert_factors_matrix, assert_status
from support.holders import HOLDERS
from support.resizing import as_lower, with_any_signs, without

import cholup
from cholup import FactorError, Status


@pytest.fixture(params=["C", "C-upper", "F", "copy-upper-padded", "backwards"])
def hold(request, backend):
    return partial(HOLDERS[request.param], backend)


BLOCKS = [((), 3, 0, 3), ((), 3, 1, 0), ((9,), 7, 0, 2), ((9,), 7, 2, 3), ((2, 3), 5, 3, 2), ((2,), 4, 1, 1)]
BLOCKS += [((), 70, 0, 17), ((), 70, 21, 26), ((), 70, 61, 9)]  # (batch, size, position, count)


def test_a_block_goes_in_and_out(hold, dtype, rng):
    for batch, size, position, count in BLOCKS:
        A, block = reference.gram(builders.factors(rng, batch, size, dtype)), slice(position, position + count)
        smaller = without(A, block)
        held = hold(with_any_signs(rng, smaller, dtype))
        result = as_lower(held, held.query("insert_many", position - size * bool(batch), A[..., block, :]))
        assert result.dtype == dtype
        assert not np.triu(result, 1).any()
        assert_factor(result, reference.cholesky(A), steps=2)
        held = hold(with_any_signs(rng, A, dtype))
        assert_factor(
            as_lower(held, held.query("delete", block)), reference.cholesky(smaller) if smaller.size else smaller
        )


def test_delete_takes_any_positions(hold, dtype, rng):
    for batch, size in [((9,), 7), ((), 40)]:
        A = reference.gram(builders.factors(rng, batch, size, dtype))
        held = hold(with_any_signs(rng, A, dtype))
        for places in [
            [],
            (4, 1, -1),
            [3, 2],
            range(0, 6, 2),
            slice(None, None, -3),
            slice(5, 99),
            np.array([5, 0], "u1"),
        ]:
            result = as_lower(held, held.query("delete", places))
            assert not np.triu(result, 1).any()
            assert_factor(result, reference.cholesky(without(A, places)))


def test_delete_from_singular_factors(hold, dtype, rng):
    L = builders.factors(rng, 9, 6, dtype) * (rng.random((9, 1, 6)) < 0.5)
    held = hold(L)
    for places in [[0, 1], [1, 4]]:
        expected = without(reference.gram(L, np.longdouble), places)
        assert_factors_matrix(as_lower(held, held.query("delete", places)), expected)


@pytest.mark.parametrize("position", [0, 5, 12])
def test_ill_conditioned_and_badly_scaled(hold, dtype, rng, position):
    info, block = np.finfo(dtype), slice(position, position + 4)
    Q = np.linalg.qr(builders.normal(rng, (3, 16, 16), np.promote_types(dtype, np.float64)))[0]
    units = 2.0 ** rng.integers(-info.maxexp // 3, info.maxexp // 3, (3, 16, 1))
    A = reference.gram(units * Q * np.geomspace(1, float(1000 * info.eps) ** 0.5, 16)).astype(dtype)
    A = reference.widened(A + reference.adjoint(A))
    held = hold(with_any_signs(rng, without(A, block), dtype))
    assert_factors_matrix(as_lower(held, held.query("insert_many", position, A[:, block])), A, steps=2)
    held = hold(with_any_signs(rng, A, dtype))
    assert_factors_matrix(as_lower(held, held.query("delete", block)), without(A, block))


@pytest.mark.parametrize("position", [0, 2, 4])
def test_insert_many_fails_item_by_item(hold, dtype, rng, position):
    p, X = position, builders.factors(rng, 11, 7, np.promote_types(dtype, np.float64))
    X[0, p + 2] = X[0, p]  # twice the same new variable
    X[1, p + 1] = X[1, p - 1]  # a copy of an old one
    A = reference.gram(X)
    L, rows = reference.cholesky(without(A, slice(p, p + 3))).astype(dtype), A[:, p : p + 3].copy()
    rows[2, 1, p + 1] = -1
    rows[3, 0, p + 2] += 0.01
    rows[4, 0, p + 1], rows[5, 2, p - 1] = np.nan, np.inf
    L[6, 3, 0], L[7, 3, 3] = np.nan, np.inf
    rows[8, 0, p + 1] *= 1 + np.finfo(dtype).eps
    expected = [Status.NOT_POSITIVE_DEFINITE] * 3 + [Status.NOT_SYMMETRIC] + [Status.NOT_FINITE] * 2
    expected += [Status.BAD_FACTOR] * 2 + [Status.OK] * 3
    held = hold(L)
    result, status = held.query("insert_many", p, rows, return_status=True)
    assert_status(status, expected)
    assert np.isnan(result[:8]).all()
    assert_factor(as_lower(held, result)[8:], reference.cholesky(A[8:]), steps=2)
    with pytest.raises(FactorError, match="NOT_SYMMETRIC at item 3"):
        held.query("insert_many", p, rows)


@pytest.mark.parametrize("position", [0, 1])
def test_each_new_variable_needs_a_margin_of_its_own(hold, dtype, position):
    """Six small margins are fine, though their product is below rounding. A positive one of two `eps` is not."""
    eps = float(np.finfo(dtype).eps)
    blocks = np.ones((2, 6, 6)) + np.eye(6) * np.array([1000 * eps, 2 * eps])[:, None, None]
    rows = np.insert(blocks, 6 * (1 - position), 0, axis=-1)
    _, status = hold(builders.identities(2, 1, dtype)).query("insert_many", position, rows, return_status=True)
    assert_status(status, [Status.OK, Status.NOT_POSITIVE_DEFINITE])


def test_delete_reports_only_what_it_keeps(hold, rng):
    L = builders.factors(rng, 3, 5)
    expected = reference.cholesky(without(reference.gram(L[2]), [1, 3]))
    L[0, 4, 3], L[1, 2, 0], L[2, 3, 2] = np.nan, np.inf, np.nan
    held = hold(L)
    with pytest.raises(FactorError) as caught:
        held.query("delete", [1, 3])
    assert_status(held.backend.host(caught.value.status), [Status.BAD_FACTOR] * 2 + [Status.OK])
    assert_factor(as_lower(held, held.backend.host(caught.value.result))[2], expected)


def test_shared_rows_and_empty_batches(hold):
    for batch in [0, 3]:
        held = hold(builders.identities(batch, 3))
        assert_factor(held.query("insert_many", 1, np.eye(5)[None, 1:3]), builders.identities(batch, 5))
        assert_factor(held.query("delete", [0, 2]), builders.identities(batch, 1))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_diagonals(cpu_backend, dtype):
    L = builders.identities(3, 2, dtype)
    L[0, 0, 0] = L[1, 1, 1] = 0.9 * float(np.finfo(dtype).max) * (1 + 1j)
    for position in range(3):
        _, status = cholup.insert(L, position, np.eye(3)[None, position], return_status=True)
        assert_status(status, [Status.BAD_FACTOR, Status.BAD_FACTOR, Status.OK])
    largest = float(np.finfo(dtype).max)  # the new pivot would fit, but the norm of its row does not
    _, status = cholup.insert(np.array([[0.72 * largest * (1 + 1j)]], dtype), 0, [1, 0.9 * largest], return_status=True)
    assert_status(status, Status.BAD_FACTOR)
    assert_status(cholup.insert_many(L[2], 2, [[0, 0, 1 + 1j]], return_status=True)[1], Status.NOT_SYMMETRIC)


def test_refusals(backend):
    L, rows = backend.array(builders.identities(5, 3)), backend.array(np.ones((5, 2, 5)))
    for position in [4, -1, -6]:
        with pytest.raises(IndexError, match="3 or -2 appends"):
            cholup.insert_many(L, position, rows)
    for shape in [(4,), (2, 5), (5, 2, 3), (5, 5, 2), (2, 2, 5)]:
        with pytest.raises(ValueError, match=r"rows has shape.*\(5, k, 3 \+ k\)"):
            cholup.insert_many(L, 0, backend.array(np.ones(shape)))
    for places in [[0, 3], [-4], [2**70]]:
        with pytest.raises(IndexError, match="position"):
            cholup.delete(L, places)
    for places in [[1, 1], [2, 0, -1]]:
        with pytest.raises(ValueError, match="more than once"):
            cholup.delete(L, places)
    for places in [[0.0], [True, False], np.ones(3, bool), [[0]], {0}, "0", slice(0.5), slice(0, 2, 0)]:
        with pytest.raises(TypeError, match="position"):
            cholup.delete(L, places)
