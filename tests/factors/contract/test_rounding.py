"""A pivot or a downdate's margin that is only rounding counts as zero. One that is merely small does not."""

import pickle

import numpy as np
import pytest
from support import builders
from support.checks import assert_same_bits, assert_status

import cholup
from cholup import Status


def collinear(backend, rng, batch, dim, dtype):
    """A bank whose odd items' last variable repeats a multiple of their first, and which those are."""
    X, odd = builders.normal(rng, (batch, 2 * dim + 8, dim), dtype).astype(dtype), np.arange(batch) % 2 == 1
    X[odd, :, -1] = 3 * X[odd, :, 0]
    X *= 2.0 ** rng.integers(-30, 30, (batch, 1, dim))
    bank = cholup.CholeskyBank(dim, batch, dtype=dtype, device=backend.device)
    bank.update_many(backend.array(X[:, 2:]))
    for row in range(2):
        bank.update(backend.array(X[:, row]))
    return bank, odd


def solve_status(backend, bank, sides=(), **keywords):
    b = backend.array(np.ones((*sides, 1, bank.dim), bank.dtype))
    return backend.host(bank.whiten(b, return_status=True, **keywords)[1])


@pytest.mark.parametrize(("batch", "dim"), [(37, 5), (2, 21), (2, 53)])
def test_collinear_samples_make_a_bank_singular(backend, dtype, rng, batch, dim):
    bank, odd = collinear(backend, rng, batch, dim, dtype)
    for sides in [(), (2,), (32,)]:
        assert_status(solve_status(backend, bank, sides), np.broadcast_to(odd * Status.SINGULAR, (*sides, batch)))
    logdet = backend.host(bank.logdet())
    assert (logdet[odd] == -np.inf).all()
    assert_same_bits(logdet[~odd], backend.host(cholup.logdet(bank.factors()))[~odd])
    assert np.isfinite(backend.host(bank.color(backend.array(np.ones(dim, dtype))))).all()


def test_multiples_of_one_vector(backend):
    bank = cholup.CholeskyBank(2, device=backend.device)
    for multiple in [1, 7, 3, 11]:
        bank.update(backend.array([multiple, 3.0 * multiple]))
    with pytest.raises(cholup.FactorError, match="SINGULAR"):
        bank.solve_vec(backend.array([1.0, 0.0]))
    assert float(bank.logdet()) == -np.inf


def test_a_small_pivot_with_digits_counts(backend, dtype):
    small = 2048 * float(np.finfo(dtype).eps)
    bank = cholup.CholeskyBank(2, dtype=dtype, device=backend.device)
    bank.update_many(backend.array(np.array([[1, 1], [0, small]], dtype)))
    assert np.allclose(backend.host(bank.whiten(backend.array(np.array([0, small], dtype)))), [0, 1])


def test_pivots_that_were_given_count_and_copies_keep_the_rule(backend, tmp_path):
    L = backend.array([[[1.0, 0.0], [1.0, 1e-20]]])
    given = cholup.CholeskyBank.from_factors(L)
    learned, ridged = (cholup.CholeskyBank(2, 1, init=init, device=backend.device) for init in [0.0, 1e-20])
    learned.put(0, given)
    ridged.put(0, given)
    for bank, status in [(given, Status.OK), (ridged, Status.OK), (learned, Status.SINGULAR)]:
        bank.save(tmp_path / "bank")
        loaded, first = cholup.load(tmp_path / "bank", device=backend.device), backend.array([0])
        for twin in [bank, bank.copy(), bank.take(first), loaded, pickle.loads(pickle.dumps(bank))]:
            assert_status(solve_status(backend, twin), [status])
        assert_status(solve_status(backend, bank, index=first), [status])
    assert_status(solve_status(backend, cholup.concatenate([given, learned])), [0, 0])
    given.reset()
    given.put(0, learned)
    assert_status(solve_status(backend, given), [Status.SINGULAR])


def test_an_infinite_row_is_a_bad_factor(backend):
    bank = cholup.CholeskyBank(2, 1, device=backend.device)
    bank.put(0, cholup.CholeskyBank.from_factors(backend.array([[1.0, 0.0], [np.inf, 1.0]])))
    assert_status(solve_status(backend, bank), [Status.BAD_FACTOR])


def test_taking_back_a_sample_that_swamped_the_factor(backend):
    x = backend.array([3e7, 9e7])
    with pytest.raises(cholup.FactorError, match="NOT_POSITIVE_DEFINITE"):
        cholup.downdate(cholup.update(backend.array(np.eye(2)), x), x)


@pytest.mark.parametrize("rows", [1, 2, 9])
def test_a_margin_of_rounding_fails_and_one_with_digits_does_not(hold, dtype, shape, rng, rows):
    batch, dim = shape
    L, lost = builders.factors(rng, batch, dim, dtype), np.arange(batch) % 2 == 0
    x = builders.leveraged(rng, L, np.where(lost, 1, 1 - 1000 * float(np.finfo(dtype).eps)))
    held = hold(L)
    status = held.update_many(np.repeat(x[:, None], rows, 1), weight=-1 / rows, return_status=True)
    assert_status(status, lost * Status.NOT_POSITIVE_DEFINITE)
    assert_same_bits(held.factors()[lost], L[lost])


def test_removing_nearly_all_of_every_direction_leaves_a_margin(hold, dtype, rng):
    for batch, dim in [(35, 7), (2, 21)]:
        L = builders.factors(rng, batch, dim, dtype)
        held = hold(L)
        held.update_many(L.mT.copy(), weight=-0.999)
        assert np.allclose(held.factors(), L * 0.001**0.5, atol=1e-4)


@pytest.mark.parametrize("position", [0, 2, 5])
def test_inserting_a_combination_of_the_variables(backend, dtype, rng, position):
    L, lost = builders.factors(rng, 60, 5, dtype), np.arange(60) % 2 == 0
    p = builders.vectors(rng, 60, 5, dtype)
    diagonal = (abs(p) ** 2).sum(-1) * np.where(lost, 1, 1 + 1000 * float(np.finfo(dtype).eps))
    column = np.insert((L @ p[..., None])[..., 0], position, diagonal, axis=-1)
    _, status = cholup.insert(backend.array(L), position, backend.array(column), return_status=True)
    assert_status(backend.host(status), lost * Status.NOT_POSITIVE_DEFINITE)
