"""Hard factors: singular, ill-conditioned, sign-flipped, or near the ends of the floating-point range."""

import numpy as np
import pytest
from support import builders, reference
from support.checks import assert_factor, assert_factors_matrix, assert_same_bits, assert_status

from cholup import Status

# Powers of two scale exactly. The squares of these overflow or underflow: about 1e±25 and 1e±200.
EXTREME_EXPONENT = {np.dtype(np.float32): 83, np.dtype(np.float64): 665}


@pytest.fixture(params=[(37, 7), (3, 37)], ids=["many-small", "few"])
def shape(request):
    """Smaller than usual, since long double products are slow."""
    return request.param


def exact_update(L, x, weight=1.0):
    return reference.updated_matrix(L, x, weight, precision=np.longdouble)


@pytest.mark.parametrize("weight", [1, -1])
def test_negative_diagonals_come_out_positive(hold, dtype, shape, rng, weight):
    L, x = builders.problem(rng, *shape, dtype)
    x[0] = 0
    signs = builders.signs(rng, (len(L), 1, shape[1]), dtype)
    for scaled in [weight, 0.0 * weight]:
        held = hold(L * signs)
        held.update(x, weight=scaled)
        assert_factor(held.factors(), reference.updated(L, x, scaled))


@pytest.mark.parametrize("init", [0, 1e-5])
def test_first_steps_from_little_or_nothing(hold, dtype, rng, init):
    for batch, dim in [(37, 7), (2, 19)]:
        L = init * builders.identities(batch, dim, dtype)
        held, A = hold(L), reference.gram(L, np.longdouble)
        for step in range(1, dim + 3):
            x = builders.vectors(rng, batch, dim, dtype)
            held.update(x)
            A += exact_update(0 * L, x)
            assert_factors_matrix(held.factors(), A, steps=step)


def test_zero_pivots_above_ordinary_columns(hold, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    L *= np.where(np.eye(shape[1], dtype=bool), rng.random(x.shape)[:, None] < 0.5, 1)
    x *= rng.random(x.shape) < 0.5
    L[0, 0, 0] = x[0, 0] = 0
    held = hold(L)
    held.update(x)
    assert_factors_matrix(held.factors(), exact_update(L, x))


def test_update_under_a_tiny_first_pivot(hold, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    eps = np.finfo(dtype).eps
    L[:, 0, 0] = np.resize([eps**0.75, eps**2, np.finfo(dtype).tiny], len(L))
    held = hold(L)
    held.update(x)
    assert_factors_matrix(held.factors(), exact_update(L, x))


def test_downdate_to_nearly_singular(hold, dtype, shape, rng):
    L = builders.factors(rng, *shape, dtype)
    margin = 1000 * np.finfo(dtype).eps
    spread_out = builders.leveraged(rng, L, 1 - margin)
    leaving_a_tiny_first_pivot = L[..., 0] * (1 - margin)
    for x in [spread_out, leaving_a_tiny_first_pivot]:
        held = hold(L)
        held.downdate(x)
        assert_factors_matrix(held.factors(), exact_update(L, x, -1), largest=reference.gram(L))


def test_downdate_just_past_singular_fails(hold, dtype, shape, rng):
    L = builders.factors(rng, *shape, dtype)
    held = hold(L)
    status = held.downdate(builders.leveraged(rng, L, 1 + 1000 * np.finfo(dtype).eps), return_status=True)
    assert_status(status, np.full(len(L), Status.NOT_POSITIVE_DEFINITE))
    assert_same_bits(held.factors(), L)


@pytest.mark.parametrize("weight", [1, -1])
@pytest.mark.parametrize("varying", ["item", "row"])
def test_extreme_magnitudes(hold, dtype, shape, rng, weight, varying):
    L, x = builders.problem(rng, *shape, dtype)
    L *= builders.signs(rng, (len(L), 1, shape[1]), dtype)
    pattern = np.resize([1, -1, 0], (len(L), 1)) if varying == "item" else rng.integers(-1, 2, x.shape)
    exponents = EXTREME_EXPONENT[builders.real(dtype)] * pattern
    held = hold(builders.ldexp(L, exponents[..., None]))
    held.update(builders.ldexp(x, exponents), weight=weight)
    assert_factor(builders.ldexp(held.factors(), -exponents[..., None]), reference.updated(L, x, weight))


def test_every_exponent(hold, dtype, rng):
    """Crosses each point at which a kernel may switch between its fast and its rescaling square root."""
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp + info.nmant, info.maxexp - 2)[:, None]
    L, x = builders.problem(rng, 1, 3, dtype)
    for weight in [1, -1]:
        expected = np.repeat(reference.updated(L, x, weight), len(exponents), axis=0)
        held = hold(builders.ldexp(L, exponents[..., None]))
        held.update(builders.ldexp(x, exponents), weight=weight)
        assert_factor(builders.ldexp(held.factors(), -exponents[..., None]), expected)


def test_vector_and_factor_at_opposite_extremes(hold, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    exponent = EXTREME_EXPONENT[builders.real(dtype)]
    for weight in [1, -1]:
        held = hold(builders.ldexp(L, exponent))
        held.update(builders.ldexp(x, -exponent), weight=weight)
        assert_factor(builders.ldexp(held.factors(), -exponent), L)

    held = hold(builders.ldexp(L, -exponent))
    status = held.downdate(builders.ldexp(x, exponent), return_status=True)
    assert_status(status, np.full(len(L), Status.NOT_POSITIVE_DEFINITE))
    held.update(builders.ldexp(x, exponent))
    assert_factors_matrix(builders.ldexp(held.factors(), -exponent), exact_update(0 * L, x))


@pytest.mark.parametrize("direction", [1, -1])
def test_extreme_weight_and_decay(hold, dtype, shape, rng, direction):
    L, x = builders.problem(rng, *shape, dtype)
    half = direction * (np.finfo(dtype).maxexp // 2 - 4)
    for sign in [1, -1]:
        held = hold(L)
        held.update(x, weight=sign * 4.0**half, decay=4.0**half)
        assert_factor(builders.ldexp(held.factors(), -half), reference.updated(L, x, sign))


def test_results_just_under_the_largest_number(hold, dtype, shape):
    unit = np.finfo(dtype).max / 5.5
    L = 3 * unit * builders.identities(*shape, dtype)
    x = np.zeros(shape, dtype)
    L[:, :, 0], x[:, 0] = 3 * unit, 4 * unit
    expected = reference.updated(L / unit, x / unit)
    held = hold(L)
    held.update(x)
    assert_factor(held.factors() / unit, expected, steps=2)


def test_a_downdate_with_a_subnormal_margin_loses_no_factor(hold):
    """Each square takes all but the last bits of what the ones before leave of 1."""
    digits = "1.fffffep-1 1.6a09e6p-12 1.125a44p-24 1.9d913cp-36 1.6b16e4p-48 1.d537a4p-60 0"
    x = np.tile(np.float32([float.fromhex(number) for number in digits.split()]), (16, 1))
    L = builders.identities(16, 7, np.float32)
    held = hold(L)
    status = held.downdate(x, return_status=True)
    assert set(status.tolist()) <= {Status.OK, Status.NOT_POSITIVE_DEFINITE}
    assert np.isfinite(held.factors()).all()
    assert_same_bits(held.factors()[status != 0], L[status != 0])
