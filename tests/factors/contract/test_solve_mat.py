"""Solves for matrices equal SciPy's, and a failed matrix alone gets NaN."""

import numpy as np
import pytest
import scipy.linalg
from support import builders, reference
from support.checks import assert_status, assert_vectors

import cholup
from cholup import FactorError, Status

# (the factors' batch, the matrices' batch, dim, columns)
SHAPES = [((), (), 1, 1), ((), (), 5, 5), ((), (), 70, 27), ((19,), (19,), 4, 2), ((9,), (9,), 8, 16)]
SHAPES += [((2,), (2,), 40, 1), ((3, 1), (4,), 3, 3), ((), (2, 3), 6, 4), ((5,), (), 5, 5)]


def cho_solve(L, B):
    batch = np.broadcast_shapes(L.shape[:-2], B.shape[:-2])
    L, B = (np.broadcast_to(reference.widened(a), batch + a.shape[-2:]) for a in (L, B))
    return np.reshape([scipy.linalg.cho_solve((L[item], True), B[item]) for item in np.ndindex(batch)], B.shape)


def test_matches_scipy(hold_anywhere, dtype, rng):
    for batch, others, dim, count in SHAPES:
        L, B = builders.factors(rng, batch, dim, dtype), builders.normal(rng, (*others, dim, count), dtype)
        result = hold_anywhere(L).query("solve_mat", B)
        assert (result.dtype, result.flags.c_contiguous) == (dtype, True)
        assert_vectors(result.mT, cho_solve(L, B).mT, steps=2)


def test_any_order_of_the_matrices_and_chosen_items(backend, dtype, rng):
    L, B = builders.factors(rng, 9, 6, dtype), builders.normal(rng, (3, 6, 9), dtype)
    bank, index = cholup.CholeskyBank.from_factors(backend.array(L)), np.array([8, 0, 8])
    for given in [backend.array(np.asfortranarray(B)), backend.array(B[..., ::-1].copy())[..., ::-1]]:
        result = backend.host(bank.solve_mat(given, index=backend.array(index)))
        assert_vectors(result.mT, cho_solve(L[index], B).mT, steps=2)


def test_ill_conditioned_and_badly_scaled(hold, dtype, rng):
    L = builders.factors(rng, 3, 12, dtype)
    L[:, range(12), range(12)] *= np.geomspace(1, 1e-3, 12)
    L = builders.ldexp(L, rng.integers(-15, 15, (3, 12, 1)))
    B = builders.normal(rng, (3, 12, 9), dtype)
    X = hold(L).query("solve_mat", B)
    residual = abs(reference.gram(L, np.longdouble) @ X - B)
    assert (residual <= 12 * np.finfo(dtype).eps * (reference.gram(abs(L)) @ abs(X))).all()


@pytest.mark.parametrize("count", [2, 17])
def test_an_item_fails_alone_and_whole(hold, dtype, rng, count):
    L, B = builders.factors(rng, 9, 4, dtype), builders.normal(rng, (9, 4, count), dtype)
    B[0, 1, 1], B[1, 0, 0] = np.nan, np.inf
    L[1, 2, 2], L[2, 2, 2], L[3, 3, 0] = 0, 0, np.nan
    result, status = hold(L).query("solve_mat", B, return_status=True)
    assert_status(status, [Status.NOT_FINITE] * 2 + [Status.SINGULAR, Status.BAD_FACTOR] + [Status.OK] * 5)
    assert np.isnan(result[:4]).all()
    assert_vectors(result[4:].mT, cho_solve(L[4:], B[4:]).mT, steps=2)
    with pytest.raises(FactorError, match="4 of 9 items"):
        hold(L).query("solve_mat", B)


def test_empty_axes(hold):
    for batch, dim, count in [(0, 2, 3), (3, 0, 2), (3, 2, 0)]:
        B = np.ones((batch, dim, count))
        result, status = hold(builders.identities(batch, dim)).query("solve_mat", B, return_status=True)
        assert result.shape == B.shape
        assert_status(status, np.zeros(batch))


def test_each_solve_points_to_the_other(hold):
    held = hold(builders.identities(5, 3))
    for name, shape, message in [
        ("solve_mat", (3,), "use solve_vec"),
        ("solve_mat", (5, 3), "use solve_vec"),
        ("solve_mat", (4, 3, 2), "does not broadcast"),
        ("solve_vec", (5, 3, 2), "use solve_mat"),
        ("solve_vec", (5, 3, 3), "use solve_mat"),
    ]:
        with pytest.raises(ValueError, match=message):
            held.query(name, np.ones(shape))
