"""Updates and downdates equal SciPy's factor at every size and in every memory layout."""

from functools import cache

import numpy as np
import pytest
from support import builders, layouts, reference
from support.checks import assert_factor, assert_same_bits, assert_status

import cholup

AROUND_VECTOR_WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33]
SWEEPS = {
    "dim-of-many": [(35, dim) for dim in AROUND_VECTOR_WIDTHS],
    "dim-of-one": [(1, dim) for dim in [*AROUND_VECTOR_WIDTHS, 47, 63, 64, 65]],
    "batch": [(batch, 6) for batch in [*AROUND_VECTOR_WIDTHS, 63, 64, 65, 127, 128, 129, 1031]],
    "between-families": [(17, 48), (17, 64), (9, 65), (9, 97), (18, 103), (16, 141)],
    "large": [(2, 127), (4, 128), (3, 129), (1, 256)],
    "axes": [((), 5), ((), 40), ((1, 1), 3), ((5, 7), 4), ((2, 35), 5), ((3, 2, 6), 9), ((2, 2), 70)],
}


@cache
def solved_problem(batch, dim, dtype, weight):
    L, x = builders.problem(np.random.default_rng(dim), batch, dim, dtype)
    return L, x, reference.updated(L, x, weight)


@pytest.mark.parametrize("sweep", SWEEPS)
def test_matches_scipy(hold_anywhere, dtype, sweep):
    for batch, dim in SWEEPS[sweep]:
        for name, weight in [("update", 1), ("downdate", -1)]:
            L, x, expected = solved_problem(batch, dim, dtype, weight)
            held = hold_anywhere(L)
            assert_status(held.call(name, x, return_status=True), np.zeros(L.shape[:-2]))
            assert_factor(held.factors(), expected)


@pytest.mark.parametrize(("batch", "dim"), [(29, 32), (14, 128)], ids=["lanes", "tiles"])
@pytest.mark.parametrize("lower", [True, False])
def test_items_whole_pages_apart(backend, dtype, rng, batch, dim, lower):
    """They are grouped in their own way, which must not disturb skipped, failed or downdated items."""
    L, x = builders.problem(rng, batch, dim, dtype)
    keywords = {
        "weight": np.resize([1, 2, -0.5], batch).astype(builders.real(dtype)),
        "decay": rng.uniform(0.5, 1, batch).astype(builders.real(dtype)),
        "mask": np.arange(batch) != 12,
    }
    expected = reference.updated(L, x, **keywords)
    x[0, -1], expected[0] = np.nan, L[0]
    out = backend.array(np.ascontiguousarray(L if lower else reference.adjoint(L)))
    keywords = {key: backend.array(value) for key, value in keywords.items()}
    _, status = cholup.update(out, backend.array(x), **keywords, lower=lower, out=out, return_status=True)
    result = backend.host(out) if lower else reference.adjoint(backend.host(out))
    assert_status(backend.host(status), np.where(np.arange(batch) == 0, cholup.Status.NOT_FINITE, 0))
    assert_factor(result, expected)
    assert_same_bits(result[[0, 12]], L[[0, 12]])


@pytest.mark.parametrize(("dim", "room"), [(16, 32), (21, 32), (32, 32), (47, 64), (64, 64), (125, 128)])
@pytest.mark.parametrize("lower", [True, False])
def test_an_item_has_the_same_bits_at_any_alignment_and_beside_any_others(cpu_backend, dtype, rng, dim, room, lower):
    """Items that lie pages apart go a few at a time, and long columns are taken in aligned vectors."""
    L, x = builders.problem(rng, 35, dim, dtype)
    decay, inside = rng.uniform(0.5, 1, 35).astype(builders.real(dtype)), np.tri(dim, dtype=bool)
    results = []
    for offset, masks in [(0, [None]), (4, [None]), (7, [None]), (15, np.eye(3, dtype=bool)[:, np.arange(35) % 3])]:
        memory = np.full(35 * room * room + offset, np.nan, dtype)
        out = memory[offset:].reshape(35, room, room)[:, :dim, :dim]
        factors = out if lower else out.mT
        np.copyto(factors, L if lower else L.conj(), where=inside)
        for mask in masks:
            cholup.update(out, x, decay=decay, mask=mask, lower=lower, out=out)
        assert np.count_nonzero(~np.isnan(memory)) == 35 * inside.sum()
        results.append(np.tril(factors if lower else factors.conj()))
        assert_same_bits(results[-1], results[0])
    assert_factor(results[0], reference.updated(L, x, decay=decay))


@pytest.mark.parametrize("dim", [32, 128], ids=["lanes", "tiles"])
@pytest.mark.parametrize("lower", [True, False])
def test_hard_items_in_full_groups_whole_pages_apart(cpu_backend, dtype, rng, dim, lower):
    L, x = builders.problem(rng, 16, dim, dtype)
    expected = reference.updated(L, x)
    for items, exponent in [([1, 14], np.finfo(dtype).maxexp - 20), ([2, 9], np.finfo(dtype).minexp + 40)]:
        for array in [L, x, expected]:
            array[items] *= 2.0**exponent
    L[[3, 12], :, ::2] *= -1
    L[[4, 15]], expected[[4, 15]] = 0, 0
    expected[[4, 15], :, 0] = x[[4, 15]] * np.sign(x[[4, 15], :1]).conj()
    bad = np.isin(np.arange(16), [0, 6, 13])
    L[0, -1, 0], L[6, 0, 0] = np.nan, np.inf
    L[13, -1, -1] = x[13, -1] = np.finfo(dtype).max
    out = np.ascontiguousarray(L if lower else reference.adjoint(L))
    _, status = cholup.update(out, x, lower=lower, out=out, return_status=True)
    assert_status(status, bad * cholup.Status.BAD_FACTOR)
    assert_factor((out if lower else reference.adjoint(out))[~bad], expected[~bad])


@pytest.mark.parametrize(("batch", "dim"), [(0, 3), ((2, 0), 3), (0, 150), (40, 0), ((), 0), (0, 0)])
def test_empty(hold, batch, dim):
    L = builders.identities(batch, dim)
    held = hold(L)
    for name in ["update", "downdate"]:
        assert_status(held.call(name, np.ones(L.shape[:-1]), return_status=True), np.zeros(L.shape[:-2]))
        assert held.factors().shape == L.shape


@pytest.mark.parametrize("layout", [layouts.f_order, layouts.padded, layouts.strided, layouts.backwards])
@pytest.mark.parametrize(("batch", "dim"), [((37,), 9), ((3, 19), 5), ((2,), 21)])
def test_vectors_and_per_item_values_in_any_layout(backend, dtype, rng, layout, batch, dim):
    L, x = builders.problem(rng, batch, dim, dtype)
    values = {
        "weight": rng.uniform(-0.5, 2, batch).astype(builders.real(dtype)),
        "decay": rng.uniform(0.5, 1, batch).astype(builders.real(dtype)),
        "mask": builders.some(rng, batch),
    }
    expected = reference.updated(L, x, **values)
    x = layouts.lay_out(backend, x, layout)[0]
    keywords = {key: layouts.lay_out(backend, value, layout, fill=0)[0] for key, value in values.items()}

    assert_factor(backend.host(cholup.update(backend.array(L), x, **keywords)), expected)
    bank = cholup.CholeskyBank.from_factors(backend.array(L))
    bank.update(x, **keywords)
    assert_factor(backend.host(bank.factors()), expected)


@pytest.mark.parametrize("small", [(1, 1), (3, 1), (1, 19)])
def test_batch_axes_of_size_one_broadcast(hold, dtype, rng, small):
    L = builders.factors(rng, (3, 19), 5, dtype)
    x = builders.vectors(rng, small, 5, dtype)
    keywords = {
        "weight": rng.uniform(0.5, 2, small).astype(builders.real(dtype)),
        "decay": rng.uniform(0.5, 1, small),
        "mask": builders.some(rng, small, density=0.7),
    }
    held = hold(L)
    assert_status(held.update(x, **keywords, return_status=True), np.zeros((3, 19)))
    assert_factor(held.factors(), reference.updated(L, x, **keywords))


def test_one_vector_for_every_item(hold, dtype, shape, rng):
    L, x = builders.factors(rng, *shape, dtype), builders.vectors(rng, 1, shape[1], dtype)
    held = hold(L)
    held.update(x)
    assert_factor(held.factors(), reference.updated(L, x))
