"""What only complex factors have: conjugates, phases and two parts. The other files cover them like real ones."""

from functools import partial

import numpy as np
import pytest
from support import builders, reference
from support.builders import ldexp
from support.checks import (
    assert_factor,
    assert_factors_matrix,
    assert_same_bits,
    assert_scalars,
    assert_status,
    assert_vectors,
)
from support.holders import HOLDERS

import cholup
from cholup import CholeskyBank, Status

NOT_FINITE = [complex(*parts) for value in [np.nan, np.inf, -np.inf] for parts in [(value, 1), (1, value)]]


@pytest.fixture(params=["complex64", "complex128"])
def dtype(request):
    return np.dtype(request.param)


@pytest.fixture(params=["bank", "C", "C-upper"])
def hold(request, cpu_backend):
    return partial(HOLDERS[request.param], cpu_backend)


@pytest.fixture(params=[(37, 7), (3, 37)], ids=["many-small", "few"])
def shape(request):
    return request.param


def changes(x):
    """``(call, samples, weight)`` for each way of adding or removing ``x``."""
    halves = np.stack([0.6j * x, 0.8 * x], axis=-2)
    return [(name, samples, w) for name, samples in [("update", x), ("update_many", halves)] for w in [1.0, -1.0]]


def test_the_upper_factor_of_identity_updated_by_one_and_i(cpu_backend, dtype):
    expected = np.array([[np.sqrt(2), -1j / np.sqrt(2)], [0, np.sqrt(1.5)]])
    R, x = np.eye(2, dtype=dtype), np.array([1, 1j], dtype)
    assert_factor(cholup.update(R, [1, 1j], lower=False), expected)
    assert_factor(cholup.update_many(R, [[1, 1j], [0, 0]], lower=False), expected)
    assert_factor(cholup.update(R, x), reference.adjoint(expected))
    assert_factor(cholup.update(R, x, lower=False, out=R), expected)
    assert_factor(cholup.downdate(R, x, lower=False, out=R), np.eye(2), steps=2)


def test_an_upper_factor_means_its_adjoint_times_itself(cpu_backend, dtype, shape, rng):
    """Against NumPy alone, so that a conjugate that is misplaced in the holders too cannot hide."""
    L, x = builders.problem(rng, *shape, dtype)
    R = np.ascontiguousarray(L.conj().mT)
    wide, b = R.astype(complex), x.astype(complex)[..., None]
    A, outer = wide.conj().mT @ wide, b @ b.conj().mT

    def check(result, matrix, steps=1):
        assert_factor(result.mT, np.linalg.cholesky(matrix, upper=True).mT, steps)

    for name, samples, weight in changes(x):
        check(getattr(cholup, name)(R, samples, weight=weight, lower=False), A + weight * outer, 2)
    check(cholup.downdate(R, x, lower=False), A - outer)
    check(cholup.update(R, x[::-1], index=np.arange(len(R))[::-1], lower=False), A + outer)
    check(cholup.delete(R, 2, lower=False), np.delete(np.delete(A, 2, -1), 2, -2))
    check(cholup.insert(cholup.delete(R, 2, lower=False), 2, A[..., 2], lower=False), A, 3)
    solved = np.linalg.solve(A, b)
    assert_vectors(cholup.solve_vec(R, x, lower=False), solved[..., 0], steps=2)
    assert_scalars(cholup.inv_quad(R, x, lower=False), (b.conj().mT @ solved)[..., 0, 0].real, steps=2)
    for adjoint, matrix in [(False, wide.conj().mT), (True, wide)]:
        assert_vectors(cholup.whiten(R, x, adjoint=adjoint, lower=False), np.linalg.solve(matrix, b)[..., 0])
        assert_vectors(cholup.color(R, x, adjoint=adjoint, lower=False), (matrix @ b)[..., 0])
    assert_vectors(CholeskyBank.from_factors(R, lower=False).matrices(), A)


def test_diagonals_with_any_phase_come_out_real(hold, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    x[0] = 0
    for phases in [np.exp(2j * np.pi * rng.random(x.shape)), rng.choice([1j, -1j, 1, -1], x.shape)]:
        given = np.tril(L * phases[:, None].astype(dtype))
        for name, samples, weight in [*changes(x), ("update", x, 0.0), ("update_many", changes(x)[-1][1], 0.0)]:
            held = hold(given)
            held.call(name, samples, weight=weight)
            assert_factor(held.factors(), reference.updated(given, x, weight), steps=2)


@pytest.mark.parametrize("lower", [True, False])
def test_resizing_makes_every_pivot_real(cpu_backend, dtype, rng, lower):
    oriented = np.asarray if lower else reference.adjoint
    A = reference.gram(builders.factors(rng, 19, 6, dtype))
    for position in range(6):
        smaller = np.delete(np.delete(A, position, -1), position, -2)
        large, small = (
            oriented(reference.cholesky(M) * np.exp(1j * rng.uniform(1, 6, (19, 1, M.shape[-1])))).astype(dtype)
            for M in [A, smaller]
        )
        assert_factor(oriented(cholup.delete(large, position, lower=lower)), reference.cholesky(smaller))
        inserted = cholup.insert(small, position, A[..., position], lower=lower)
        assert_factor(oriented(inserted), reference.cholesky(A), steps=2)


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("junk", [3.0, np.nan, np.inf])
def test_insert_ignores_the_imaginary_part_of_the_diagonal_entry(cpu_backend, dtype, lower, junk):
    L = 2 * np.eye(2, dtype=dtype)
    for position in range(3):
        column = np.array([1j, 1 - 1j, -1j], dtype)
        column[position] = 9
        expected = cholup.insert(L, position, column, lower=lower)
        column.imag[position] = junk
        np.testing.assert_array_equal(cholup.insert(L, position, column, lower=lower), expected, strict=True)


def test_either_part_of_a_vector_is_not_finite(hold, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    failed = builders.some(rng, len(L))
    for count, value in enumerate(NOT_FINITE):
        for name, samples, weight in changes(x):
            bad, held = samples.copy(), hold(L)
            bad[failed, ..., -(count % 4)] = value
            assert_status(held.call(name, bad, weight=weight, return_status=True), failed * Status.NOT_FINITE)
            assert_same_bits(held.factors()[failed], L[failed])
            assert_factor(held.factors(), reference.updated(L, x, weight, mask=~failed), steps=2)
        bad = x.copy()
        bad[failed, -(count % 4)] = value
        for name in ["solve_vec", "whiten", "inv_quad"]:
            result, status = hold(L).query(name, bad, return_status=True)
            assert_status(status, failed * Status.NOT_FINITE)
            assert np.isnan(result[failed]).all()
        assert np.isnan(hold(L).query("color", bad)[failed]).all()


@pytest.mark.parametrize("entry", [(0, 0), (3, 3), (-1, 0), (-1, -2), (-1, -1)], ids=str)
def test_either_part_of_a_factor_is_not_finite(hold, dtype, shape, rng, entry):
    L, x = builders.problem(rng, *shape, dtype)
    failed = builders.some(rng, len(L))
    for value in NOT_FINITE[:4]:
        L[failed, *entry] = value
        for name, samples, weight in changes(x) + changes(0 * x):
            status = hold(L).call(name, samples, weight=weight, return_status=True)
            assert_status(status, failed * Status.BAD_FACTOR)
        for name in ["solve_vec", "whiten", "inv_quad"]:
            assert_status(hold(L).query(name, x, return_status=True)[1], failed * Status.BAD_FACTOR)
        assert np.isnan(hold(L).query("color", x)[failed]).all()


@pytest.mark.parametrize("value", NOT_FINITE[:4], ids=str)
def test_resizing_what_is_not_finite_in_either_part(cpu_backend, dtype, value):
    L, column = builders.identities(6, 3, dtype), np.tile(np.array([0, 4, 0, 0], dtype), (6, 1))
    L[0, 0, 0] = L[1, 2, 0] = L[2, 2, 2] = column[3, 0] = column[4, 3] = value
    bad = [Status.BAD_FACTOR] * 3
    assert_status(cholup.insert(L, 1, column, return_status=True)[1], bad + [Status.NOT_FINITE] * 2 + [0])
    with pytest.raises(cholup.FactorError) as caught:
        cholup.delete(L, 1)
    assert_status(caught.value.status, [*bad, 0, 0, 0])


@pytest.mark.parametrize("direction", [1, -1])
def test_parts_whose_squares_overflow_or_underflow(hold, dtype, shape, rng, direction):
    exponent = direction * (83 if dtype == np.complex64 else 665)
    L, x = builders.problem(rng, *shape, dtype)
    L = np.tril(L * builders.signs(rng, (len(L), 1, shape[1]), dtype))
    L[0], x[0] = 1j * np.eye(shape[1]), 1j * x[0].imag / 4
    for name, samples, weight in changes(x):
        held = hold(ldexp(L, exponent))
        held.call(name, ldexp(samples, exponent), weight=weight)
        assert_factor(ldexp(held.factors(), -exponent), reference.updated(L, x, weight), steps=2)
    held, expected = hold(ldexp(L, exponent)), reference.solves(L, x)
    assert_vectors(held.query("whiten", ldexp(x, exponent)), expected["whiten"])
    assert_vectors(held.query("whiten", ldexp(x, exponent), adjoint=True), expected["adjoint"])
    logdet = np.linalg.slogdet(reference.gram(L)).logabsdet + 2 * shape[1] * exponent * np.log(2)
    assert_scalars(held.query("logdet"), logdet)


@pytest.mark.parametrize("batch", [(), (35,)])
def test_a_pivot_whose_parts_add_up_to_more_than_the_largest_number(hold, dtype, batch):
    unit = float(np.finfo(dtype).max) / 5.5
    L, x = np.full((*batch, 1, 1), (3 + 4j) * unit, dtype), np.full((*batch, 1), 3j * unit, dtype)
    held = hold(L)
    assert_vectors(held.query("whiten", x), np.full(x.shape, 3j / (3 + 4j)))
    held.downdate(x)
    assert_factor(held.factors() / unit, np.full(L.shape, 4))


def test_zero_factors(hold, dtype, shape, rng):
    L, x = np.zeros((*shape, shape[1]), dtype), builders.vectors(rng, *shape, dtype)
    x[0], x[1, :2] = 0, [0, 2j]
    for name, samples, weight in changes(x):
        held = hold(L)
        status = held.call(name, samples, weight=weight, return_status=True)
        if weight > 0:
            assert_factors_matrix(held.factors(), reference.updated_matrix(L, x), steps=2)
        else:
            assert_status(status, np.full(len(L), Status.NOT_POSITIVE_DEFINITE))
            assert_same_bits(held.factors(), L)


def test_a_failed_downdate_keeps_the_bits_of_a_complex_diagonal(hold, dtype, shape, rng):
    L, failed = builders.factors(rng, *shape, dtype), builders.some(rng, shape[0])
    L = np.tril(L * builders.signs(rng, (len(L), 1, shape[1]), dtype))
    x = builders.leveraged(rng, L, np.where(failed, 1.25, 0.5))
    for name, samples, weight in changes(x)[1::2]:
        held = hold(L)
        status = held.call(name, samples, weight=weight, return_status=True)
        assert_status(status, failed * Status.NOT_POSITIVE_DEFINITE)
        assert_same_bits(held.factors()[failed], L[failed])
        assert_factor(held.factors(), reference.updated(L, x, -1, mask=~failed), steps=2)


def test_vectors_of_any_type_are_cast(hold, dtype, rng):
    L = builders.factors(rng, 19, 4, dtype)
    for kind in [np.int64, np.float32, np.float64, np.complex64, np.complex128]:
        x, held = (
            (4 * builders.vectors(rng, 19, 4, kind if np.dtype(kind).kind == "c" else float)).astype(kind),
            hold(L),
        )
        assert_vectors(held.query("whiten", x), reference.solves(L, x.astype(complex))["whiten"])
        held.update(x)
        held.update_many(np.stack([x, x], axis=1))
        assert held.factors().dtype == dtype
        assert_factor(held.factors(), reference.updated(L, x, 3), steps=3)


@pytest.mark.parametrize("keyword", ["weight", "decay", "mask"])
def test_weight_decay_and_mask_are_real(hold, dtype, rng, keyword):
    L, x = builders.problem(rng, 5, 3, dtype)
    held = hold(L)
    for name, samples, _ in changes(x)[::2]:
        for value in [1 + 0j, dtype.type(1), np.ones(5 if keyword == "decay" else samples.shape[:-1], dtype)]:
            with pytest.raises(TypeError, match=keyword):
                held.call(name, samples, **{keyword: value})
    assert_same_bits(held.factors(), L)


def test_the_phase_of_a_subnormal_pivot_does_not_scale_its_column(hold, dtype):
    L = np.array([[(1 + 1j) * np.finfo(dtype).smallest_subnormal, 0, 0], [1, 1, 0], [0, 0, 1]], dtype)
    column = [(1 - 1j) / np.sqrt(2), 1]
    assert_vectors(cholup.delete(L, 2)[1], column)
    for name, samples, weight in changes(np.array([0, 0, 0.5])):
        held = hold(L)
        held.call(name, samples, weight=weight)
        assert_vectors(held.factors()[1, :2], column)


def test_a_pivot_whose_modulus_overflows_still_divides(hold, dtype):
    size = 0.9 * float(np.finfo(dtype).max)
    held = hold(np.array([[complex(size, size)]], dtype))
    assert_vectors(held.query("whiten", np.array([size / 2], dtype)), [0.25 - 0.25j])
    assert_scalars(held.query("logdet"), np.log(2) + 2 * np.log(size))


def test_matrices_are_exactly_hermitian(cpu_backend, dtype, rng):
    matrices = CholeskyBank.from_factors(builders.problem(rng, 5, 11, dtype)[0]).matrices()
    assert np.array_equal(matrices, matrices.conj().mT)
