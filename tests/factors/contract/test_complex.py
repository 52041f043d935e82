"""What only complex factors have: conjugates, phases and two parts. The other files cover them like real ones."""

from functools import partial

import numpy as np
import pytest
from support import builders, reference
from support.checks import (
    assert_factor,
    assert_same_bits,
    assert_scalars,
    assert_vectors,
)
from support.holders import HOLDERS

import cholup
from cholup import CholeskyBank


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


@pytest.mark.parametrize("batch", [(), (35,)])
def test_a_pivot_whose_parts_add_up_to_more_than_the_largest_number(hold, dtype, batch):
    unit = float(np.finfo(dtype).max) / 5.5
    L, x = np.full((*batch, 1, 1), (3 + 4j) * unit, dtype), np.full((*batch, 1), 3j * unit, dtype)
    held = hold(L)
    assert_vectors(held.query("whiten", x), np.full(x.shape, 3j / (3 + 4j)))
    held.downdate(x)
    assert_factor(held.factors() / unit, np.full(L.shape, 4))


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
