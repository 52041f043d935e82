"""Solves, quadratic forms and determinants equal SciPy's, and a failed vector alone gets NaN."""

from functools import cache
from itertools import cycle

import numpy as np
import pytest
from support import builders, layouts, reference
from support.checks import assert_scalars, assert_status, assert_vectors

import cholup
from cholup import FactorError, Status

SOLVES = {
    "solve_vec": ("solve_vec", {}),
    "whiten": ("whiten", {}),
    "adjoint": ("whiten", {"adjoint": True}),
    "inv_quad": ("inv_quad", {}),
}
BROADCASTS = [((), (2, 3)), ((19,), ()), ((19,), (1,)), ((1,), (19,)), ((19,), (3, 1)), ((3, 1), (19,))]
BROADCASTS += [((1, 19), (3, 1)), ((3, 7), (7,)), ((3, 1, 7), (2, 1, 9, 1)), ((1, 1), ())]
SWEEPS = {  # Of (the factors' batch, the vectors' batch, dim).
    "many": [((batch,), (batch,), dim) for batch, dim in [(2, 3), (7, 1), (16, 8), (17, 9), (33, 17), (15, 33)]],
    "one": [((), (), dim) for dim in [1, 2, 7, 8, 9, 16, 17, 33, 64, 131]],
    "sides": [((), (sides,), 21) for sides in [1, 2, 3, 7, 8, 16, 17, 49, 100]],
    "both": [((19,), (2, 19), 5), ((19,), (33, 19), 5), ((3,), (17, 3), 64), ((2,), (2, 2), 70), ((), (50,), 131)],
    "broadcast": [(*pair, 5) for pair in BROADCASTS],
}


@pytest.fixture(params=[(37, 2, 7), (3, 35, 21), (3, 1, 70)], ids=["across-items", "across-sides", "within"])
def shape(request):
    """``(batch, right-hand sides, dim)`` for each way into a kernel."""
    return request.param


def problem(rng, batch, sides, dim, dtype=np.float64):
    return builders.factors(rng, batch, dim, dtype), builders.vectors(rng, (sides, batch), dim, dtype)


@cache
def solved_problem(batch, stack, dim, dtype):
    rng = np.random.default_rng(dim)
    L, b = builders.factors(rng, batch, dim, dtype), builders.vectors(rng, stack, dim, dtype)
    L *= builders.signs(rng, (*batch, 1, dim), dtype)
    return L, b, reference.solves(L, b)


def check(held, b, expected, expected_status=Status.OK):
    expected_status = np.broadcast_to(expected_status, expected["inv_quad"].shape)
    good = expected_status == Status.OK
    for key, (name, keywords) in SOLVES.items():
        result, status = held.query(name, b, **keywords, return_status=True)
        assert_status(status, expected_status)
        assert (result.shape, result.dtype) == (expected[key].shape, (b.real if key == "inv_quad" else b).dtype)
        assert np.isnan(result[~good]).all()
        assert_close = assert_scalars if key == "inv_quad" else assert_vectors
        assert_close(result[good], expected[key][good], steps=1 if name == "whiten" else 2)


@pytest.mark.parametrize("sweep", SWEEPS)
def test_matches_scipy(hold_anywhere, dtype, sweep):
    for batch, stack, dim in SWEEPS[sweep]:
        L, b, expected = solved_problem(batch, stack, dim, dtype)
        check(hold_anywhere(L), b, expected)


def test_vectors_in_any_layout(backend, dtype, shape, rng):
    L, b = problem(rng, *shape, dtype)
    expected, bank = reference.solves(L, b)["solve_vec"], cholup.CholeskyBank.from_factors(backend.array(L))
    for layout in [layouts.f_order, layouts.padded, layouts.strided, layouts.backwards]:
        vectors = layouts.lay_out(backend, b, layout)[0]
        assert_vectors(backend.host(cholup.solve_vec(backend.array(L), vectors)), expected, steps=2)
        assert_vectors(backend.host(bank.solve_vec(vectors)), expected, steps=2)


def test_vectors_are_cast_to_the_factors_dtype(hold, dtype):
    for b in [np.array([8, 4]), np.float32([8, 4]), np.float64([8, 4])]:
        result = hold(2 * np.eye(2, dtype=dtype)).query("solve_vec", b)
        assert result.dtype == dtype
        assert_vectors(result, [2, 1])


def test_empty(hold):
    for batch, stack, dim in [((0,), (0,), 3), ((0,), (), 3), ((), (0,), 3), ((4,), (0, 1), 3), ((40,), (), 0)]:
        held, shape = hold(builders.identities(batch, dim)), np.broadcast_shapes(batch, stack)
        expected = dict.fromkeys(SOLVES, np.zeros((*shape, dim))) | {"inv_quad": np.zeros(shape)}
        check(held, np.ones((*stack, dim)), expected)
        np.testing.assert_array_equal(held.query("logdet"), np.zeros(batch), strict=True)


def test_zero_pivot(hold, dtype, shape, rng):
    L, b = problem(rng, *shape, dtype)
    failed, expected = builders.some(rng, len(L)), reference.solves(L, b)
    b[0, failed] = 0
    for pivot, zero in [(0, 0.0), (-1, -0.0)]:
        singular = L.copy()
        singular[failed, pivot, pivot] = zero
        check(hold(singular), b, expected, np.where(failed, Status.SINGULAR, Status.OK))


def test_vector_not_finite(hold, dtype, shape, rng):
    L, b = problem(rng, *shape, dtype)
    failed, expected = builders.some(rng, b.shape[:-1]), reference.solves(L, b)
    for position, value in zip(cycle([0, -1]), builders.not_finite(dtype)):
        bad = b.copy()
        bad[failed, position] = value
        check(hold(L), bad, expected, np.where(failed, Status.NOT_FINITE, Status.OK))


def test_factor_not_finite(hold, dtype, shape, rng):
    L, b = problem(rng, *shape, dtype)
    failed, expected = builders.some(rng, len(L)), reference.solves(L, b)
    b[0, failed] = 0
    for entry, value in builders.spoilt_entries(dtype):
        bad = L.copy()
        bad[failed, *entry] = value
        check(hold(bad), b, expected, np.where(failed, Status.BAD_FACTOR, Status.OK))


def test_result_overflows(hold, dtype, shape, rng):
    L, b = problem(rng, *shape, dtype)
    failed, expected = builders.some(rng, len(L)), reference.solves(L, b)
    L[failed] /= 1024
    b[:, failed] = np.finfo(dtype).max / 4
    check(hold(L), b, expected, np.where(failed, Status.BAD_FACTOR, Status.OK))


@pytest.mark.parametrize("direction", [1, -1])
def test_extreme_magnitudes(hold, dtype, shape, rng, direction):
    L, b = problem(rng, *shape, dtype)
    L *= builders.signs(rng, (len(L), 1, shape[2]), dtype)
    exponent = direction * (83 if builders.real(dtype) == np.float32 else 665)
    expected = reference.solves(L, b)
    held, scaled = hold(builders.ldexp(L, exponent)), builders.ldexp(b, exponent)
    assert_vectors(held.query("whiten", scaled), expected["whiten"])
    assert_vectors(held.query("whiten", scaled, adjoint=True), expected["adjoint"])
    assert_vectors(builders.ldexp(held.query("solve_vec", scaled), exponent), expected["solve_vec"], steps=2)
    assert_scalars(held.query("inv_quad", scaled), expected["inv_quad"], steps=2)
    logdet = reference.logdet(reference.gram(L)) + 2 * shape[2] * exponent * np.log(2)
    assert_scalars(held.query("logdet"), logdet)


def test_a_subnormal_pivot_is_not_zero(hold, dtype, shape):
    batch, sides, dim = shape
    tiny = np.finfo(dtype).tiny / 64
    held, b = hold(tiny * builders.identities(batch, dim, dtype)), np.full((sides, batch, dim), 3 * tiny)
    for adjoint in [False, True]:
        result, status = held.query("whiten", b, adjoint=adjoint, return_status=True)
        if held.backend.device == "cuda" and dtype == np.float32:  # CuPy has these subnormals flushed to zero.
            assert_status(status, np.full((sides, batch), Status.SINGULAR))
        else:
            assert_status(status, np.zeros((sides, batch)))
            assert_vectors(result, np.full(b.shape, 3))


def test_the_error_carries_the_other_results(hold):
    held = hold(np.array([[[2.0]], [[0.0]]]))
    with pytest.raises(FactorError, match="SINGULAR") as caught:
        held.query("solve_vec", np.array([8.0]))
    assert_status(held.backend.host(caught.value.status), [Status.OK, Status.SINGULAR])
    np.testing.assert_array_equal(held.backend.host(caught.value.result), [[2], [np.nan]])


def test_logdet(hold_anywhere, dtype, rng):
    for batch, dim in [((), 1), ((), 70), ((37,), 7), ((3, 7), 4)]:
        L = builders.factors(rng, batch, dim, dtype) * 2 * builders.signs(rng, dim, dtype)
        result = hold_anywhere(L).query("logdet")
        assert result.dtype == builders.real(dtype)
        assert_scalars(result, reference.logdet(reference.gram(L)))


def test_logdet_of_a_singular_factor(hold, dtype):
    L = builders.identities(37, 3, dtype)
    L[1], L[36, 2, 2] = 0, 0
    np.testing.assert_array_equal(hold(L).query("logdet"), np.where(np.isin(np.arange(37), [1, 36]), -np.inf, 0))


def test_refusals(hold):
    held = hold(builders.identities(5, 3))
    for name, argument in [("solve_vec", r"\bb\b"), ("whiten", r"\bx\b"), ("inv_quad", r"\bx\b")]:
        for shape in [(), (5, 1), (5, 4), (4, 3), (5, 3, 2), (5, 2, 3)]:
            with pytest.raises(ValueError, match=argument + " has shape"):
                held.query(name, np.ones(shape))
        with pytest.raises(TypeError, match=argument + ".*complex"):
            held.query(name, np.ones(3, complex))
        with pytest.raises(TypeError, match="return_status"):
            held.query(name, np.ones(3), return_status=1)
    with pytest.raises(TypeError, match="adjoint"):
        held.query("whiten", np.ones(3), adjoint="T")


@pytest.mark.parametrize(("batch", "dim"), [(3, 5), (70, 6), (3, 40)])
@pytest.mark.parametrize(("sides", "count"), [((), 45), ((2,), 45), ((40,), 3), ((), 1)])
def test_queries_by_index_meet_the_factors_that_it_names(backend, any_dtype, rng, batch, dim, sides, count):
    L = builders.problem(rng, batch, dim, any_dtype)[0]
    index, x = rng.integers(batch, size=count), builders.vectors(rng, (*sides, count), dim, any_dtype)
    bank, chosen = cholup.CholeskyBank.from_factors(backend.array(L)), np.tril(L)[index].astype(complex)
    for name, expected in [("color", chosen @ x[..., None]), ("whiten", np.linalg.solve(chosen, x[..., None]))]:
        result = backend.host(getattr(bank, name)(backend.array(x), index=backend.array(index)))
        assert np.abs(result - expected[..., 0]).max() < 100 * np.finfo(any_dtype).eps * np.abs(expected).max()


def test_logdet_refuses_the_matrix_itself_and_takes_any_factor(cpu_backend, dtype, rng):
    A = reference.gram(builders.factors(rng, (), 5, dtype)).astype(dtype)
    A += reference.adjoint(A)
    for matrix in [A, [A, A], [[1.0, 0.5], [0.5, 1.0]]]:
        with pytest.raises(ValueError, match=r"matrix itself.*cholup\.cholesky.*np\.tril"):
            cholup.logdet(matrix)
    R = np.linalg.cholesky(A, upper=True)
    for factor in [R, R + np.tril(A, -1), reference.adjoint(R) + np.triu(A, 1)]:
        assert_scalars(cholup.logdet(factor), reference.logdet(reference.widened(A)))
