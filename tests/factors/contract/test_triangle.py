"""With no ``lower``, arrays that pass for a lower factor by mistake are refused, and lower factors never are."""

import numpy as np
import pytest
import scipy.linalg
from support import builders
from support.checks import assert_same_bits

import cholup
from cholup._core.arrays import namespace

CALLS = {
    "update": cholup.update,
    "update in place": lambda L, x, **k: cholup.update(L, x, out=L, **k),
    "downdate in place": lambda L, x, **k: cholup.downdate(L, x, out=L, **k),
    "update_many in place": lambda L, x, **k: cholup.update_many(L, x[..., None, :] * _two(x), out=L, **k),
    "solve_vec": cholup.solve_vec,
    "whiten": cholup.whiten,
    "inv_quad": cholup.inv_quad,
    "insert": lambda L, x, **k: cholup.insert(L, 0, x[..., :1] * 0 + _first(x), **k),
    "delete": lambda L, x, **k: cholup.delete(L, 0, **k),
}
ON_THE_CPU = {
    "color": cholup.color,
    "from_factors": lambda L, x, **k: cholup.CholeskyBank.from_factors(L, **k).factors(),
}


def _two(x):
    return namespace(x).ones((2, 1), x.dtype)


def _first(x):
    return namespace(x).asarray(np.eye(x.shape[-1] + 1, dtype=x.dtype)[0])


def matrices(L):
    A = L @ L.conj().mT
    return (A + A.conj().mT) / 2


def mistaken(L):
    """Each array, by the words that its error has."""
    A, R = matrices(L), L.conj().mT
    return {"scipy.linalg.cholesky": R.copy(), "matrix itself": A, "cho_factor": R + np.tril(A, -1)}


def calls(backend):
    return (CALLS | ON_THE_CPU if backend.device == "cpu" else CALLS).values()


@pytest.mark.parametrize(("batch", "dim"), [((), 2), ((3, 2), 9)])
def test_every_call_names_each_mistake_and_changes_nothing(backend, dtype, rng, batch, dim):
    L, x = builders.problem(rng, batch, dim, dtype)
    for words, wrong in mistaken(L).items():
        for call in calls(backend):
            given = backend.array(wrong.copy())
            with pytest.raises(ValueError, match=f"{words}.*lower=True"):
                call(given, backend.array(x))
            assert_same_bits(backend.host(given), wrong)


def test_scipys_own_results(backend):
    A, b = np.array([[4.0, 2.0], [2.0, 3.0]]), backend.array([6.0, 5.0])
    for upper in [scipy.linalg.cholesky(A), scipy.linalg.cho_factor(A)[0]]:
        with pytest.raises(ValueError, match="lower=False"):
            cholup.solve_vec(backend.array(upper), b)
        assert np.allclose(backend.host(cholup.solve_vec(backend.array(upper), b, lower=False)), 1)
    assert np.allclose(backend.host(cholup.solve_vec(backend.array(scipy.linalg.cho_factor(A, lower=True)[0]), b)), 1)
    assert np.allclose(backend.host(cholup.whiten(backend.array(A), b, lower=True)), [1.5, 2 / 3])


@pytest.mark.parametrize("alone", [1, 6])
def test_leading_items_and_variables_that_show_nothing(backend, dtype, rng, alone):
    L = builders.factors(rng, 7, 9, dtype)
    L[:, :, :alone], L[0] = np.eye(9, alone), np.eye(9)
    for words, wrong in mistaken(L).items():
        with pytest.raises(ValueError, match=words):
            cholup.whiten(backend.array(wrong), backend.array(np.ones(9, dtype)))


def test_a_matrix_that_is_symmetric_up_to_rounding(backend, dtype, rng):
    A = np.linalg.inv(matrices(builders.factors(rng, (), 12, dtype)))
    with pytest.raises(ValueError, match="matrix itself"):
        cholup.whiten(backend.array(A), backend.array(np.ones(12, dtype)))


def test_anything_else_above_the_diagonal_is_ignored(backend, dtype, rng):
    L, x = builders.factors(rng, 5, 4, dtype), builders.vectors(rng, 5, 4, dtype) / 4
    L[:, 0, 0] = 1  # as for correlations, where the matrix and its factor share their first column
    for above in [np.nan, np.inf, 1e30, builders.normal(rng, L.shape, dtype), matrices(L)]:
        dirty = np.where(np.tri(4, dtype=bool), L, above).astype(dtype)
        for call in calls(backend):
            default, told = (call(backend.array(dirty.copy()), backend.array(x), **k) for k in [{}, {"lower": True}])
            assert_same_bits(backend.host(default), backend.host(told))


def test_a_diagonal_item_with_rubbish_above_is_cleared_by_its_neighbours(backend, dtype, rng):
    L, x = builders.problem(rng, 3, 4, dtype)
    L[0] = np.eye(4)
    dirty = L + np.triu(np.ones((4, 4), dtype), 1)
    assert np.allclose(backend.host(cholup.whiten(backend.array(dirty), backend.array(x)))[0], x[0])


@pytest.mark.parametrize("dim", [2, 3, 8])
def test_a_stream_in_place_under_a_stale_matrix(cpu_backend, dtype, rng, dim):
    L = builders.factors(rng, (), dim, dtype)
    A, X = matrices(L), builders.vectors(rng, 500, dim, dtype) / 10
    L += np.triu(A, 1)
    for x in X:
        cholup.update(L, x, out=L)
    assert np.allclose(matrices(np.tril(L)), A + X.T @ X.conj(), atol=1e-3)
