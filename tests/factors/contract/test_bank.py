"""What a bank has beyond updating: construction, reading out, reset and copies."""

import copy
import pickle

import numpy as np
import pytest
from support import builders, layouts, reference
from support.checks import assert_factor, assert_matrix, assert_same_bits, assert_status, assert_vectors

from cholup import CholeskyBank, FactorError, concatenate


@pytest.mark.parametrize(
    ("batch", "dim"), [((), 3), (1, 1), (np.int64(37), 5), ((2, 19), 4), (3, 140), (0, 3), ((2, 0), 3), (4, 0)]
)
def test_starts_as_init_times_identity(backend, dtype, batch, dim):
    bank = CholeskyBank(dim, batch, init=0.5, dtype=dtype, device=backend.device)
    assert (bank.dim, bank.batch, bank.dtype, bank.device) == (dim, builders.batch_shape(batch), dtype, backend.device)
    assert_same_bits(backend.host(bank.factors()), 0.5 * builders.identities(batch, dim, dtype))
    assert_same_bits(backend.host(bank.matrices()), 0.25 * builders.identities(batch, dim, dtype))


def test_defaults_to_one_zero_factor_in_float64(backend):
    assert_same_bits(backend.host(CholeskyBank(3, device=backend.device).factors()), np.zeros((3, 3)))


@pytest.mark.parametrize("lower", [True, False])
def test_from_factors_reads_one_triangle_in_any_layout(backend, dtype, shape, rng, lower):
    L = builders.factors(rng, *shape, dtype)
    given = np.where(np.tri(shape[1], dtype=bool), L, np.nan)
    for layout in [layouts.c_order, layouts.f_order, layouts.strided, layouts.backwards]:
        array, _ = layouts.lay_out(backend, given if lower else reference.adjoint(given), layout)
        bank = CholeskyBank.from_factors(array, lower=lower)
        assert (bank.dim, bank.batch, bank.dtype, bank.device) == (shape[1], shape[:1], dtype, backend.device)
        assert_same_bits(backend.host(bank.factors()), L)


@pytest.mark.parametrize(("batch", "dim"), [((), 1), (1, 4), (32, 1), (2, 140)])
def test_shares_no_memory_with_what_goes_in_or_comes_out(backend, rng, batch, dim):
    L = builders.factors(rng, batch, dim)
    source = backend.array(L.copy())
    bank = CholeskyBank.from_factors(source)
    for array in [source, bank.factors(), bank.matrices()]:
        assert type(array) is backend.array_type
        array[...] = 0
    assert_same_bits(backend.host(bank.factors()), L)


def test_matrices(backend, dtype, shape, rng):
    L = builders.factors(rng, *shape, dtype)
    A = backend.host(CholeskyBank.from_factors(backend.array(L)).matrices())
    assert A.dtype == dtype
    assert_matrix(A, reference.gram(L), dtype)
    assert dtype.kind != "c" or np.array_equal(A, reference.adjoint(A))


@pytest.mark.parametrize("name", ["update", "downdate"])
def test_updating_returns_none_or_the_status(backend, name):
    method = getattr(CholeskyBank(2, 3, init=9.0, device=backend.device), name)
    x = backend.array(np.ones((3, 2)))
    assert method(x) is None
    assert_status(backend.host(method(x, return_status=True)), [0, 0, 0])
    with pytest.raises(FactorError) as caught:
        method(x, weight=np.nan)
    assert caught.value.result is None


@pytest.mark.parametrize("mask_dtype", [bool, np.int64, np.float32])
def test_reset_by_mask_and_as_a_whole(backend, dtype, shape, rng, mask_dtype):
    batch, dim = shape
    start = 2 * builders.identities(batch, dim, dtype)
    bank = CholeskyBank(dim, batch, init=2.0, dtype=dtype, device=backend.device)
    bank.update(backend.array(builders.vectors(rng, batch, dim, dtype)))
    before, mask = backend.host(bank.factors()), builders.some(rng, batch)
    bank.reset(backend.array((256 * mask).astype(mask_dtype)))
    assert_same_bits(backend.host(bank.factors()), np.where(mask[:, None, None], start, before))
    bank.reset()
    assert_same_bits(backend.host(bank.factors()), start)


@pytest.mark.parametrize("mask", [False, True, np.array([[0], [1], [0]])], ids=["false", "true", "broadcast"])
def test_reset_after_from_factors_gives_zero(backend, rng, mask):
    L = builders.factors(rng, (3, 19), 4)
    bank = CholeskyBank.from_factors(backend.array(L))
    bank.reset(mask=backend.array(mask) if np.ndim(mask) else mask)
    assert_same_bits(backend.host(bank.factors()), np.where(np.asarray(mask)[..., None, None], 0, L))


def test_reset_mends_a_bad_factor(backend, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    L[1, -1] = np.nan
    bank = CholeskyBank.from_factors(backend.array(L))
    bank.reset(mask=bank.update(backend.array(x), return_status=True))
    assert not backend.host(bank.factors())[1].any()
    assert_status(backend.host(bank.update(backend.array(x), return_status=True)), np.zeros(len(L)))


DUPLICATORS = {
    "method": CholeskyBank.copy,
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda bank: pickle.loads(pickle.dumps(bank)),
}


@pytest.mark.parametrize("how", DUPLICATORS)
def test_a_duplicate_is_equal_and_independent(backend, dtype, shape, rng, how):
    batch, dim = shape
    bank = CholeskyBank(dim, batch, init=2.0, dtype=dtype, device=backend.device)
    bank.update(backend.array(builders.vectors(rng, batch, dim, dtype)))
    before = backend.host(bank.factors())

    twin = DUPLICATORS[how](bank)
    assert (twin.dim, twin.batch, twin.dtype, twin.device) == (dim, (batch,), dtype, backend.device)
    assert_same_bits(backend.host(twin.factors()), before)

    x = builders.vectors(rng, batch, dim, dtype)
    twin.update(backend.array(x))
    assert_factor(backend.host(twin.factors()), reference.updated(before, x))
    assert_same_bits(backend.host(bank.factors()), before)
    bank.update(backend.array(x))
    assert_same_bits(backend.host(bank.factors()), backend.host(twin.factors()))

    twin.reset()
    assert_same_bits(backend.host(twin.factors()), 2 * builders.identities(batch, dim, dtype))


def test_items_can_be_chosen_and_moved(backend, dtype, shape, rng):
    L, index = builders.factors(rng, *shape, dtype), np.array([2, 0, shape[0] - 1, 0])
    b, chosen = builders.vectors(rng, 4, shape[1], dtype), backend.array(index)
    bank = CholeskyBank.from_factors(backend.array(L))
    solved = backend.host(bank.solve_vec(backend.array(b), index=chosen))
    assert_vectors(solved, reference.solves(L[index], b)["solve_vec"], steps=2)
    taken = bank.take(chosen)
    assert_same_bits(backend.host(concatenate([taken, bank]).factors()), np.concatenate([L[index], L]))
    bank.put(backend.array(np.array([1, 2])), taken.take(backend.array(np.array([0, 1]))))
    bank.reset(index=chosen[1:2])
    L[[1, 2]] = L[index[:2]]
    L[0] = 0
    assert_same_bits(backend.host(bank.factors()), L)
