"""Small inputs with exact answers, of kinds that other libraries get wrong: alone, and inside larger problems."""

from typing import NamedTuple

import numpy as np
import pytest
from support import builders, reference
from support.checks import assert_factor, assert_same_bits, assert_scalars, assert_status

from cholup import Status


class Case(NamedTuple):
    call: str
    L: list
    x: list
    outcome: list | Status  # The new factor, or the status of an item that keeps its bits.
    mask: int = 1


EYE, ZERO = [[1, 0], [0, 1]], [[0, 0], [0, 0]]
ROTATED = [[5, 0], [0.6, np.sqrt(4.64)]]
CASES = {
    "downdate": Case("downdate", [[13]], [5], [[12]]),
    "downdate-negative-diagonal": Case("downdate", [[-13]], [5], [[12]]),
    "downdate-too-much": Case("downdate", [[3]], [5], Status.NOT_POSITIVE_DEFINITE),
    "downdate-to-singular": Case("downdate", [[4]], [4], Status.NOT_POSITIVE_DEFINITE),
    "downdate-zero-factor": Case("downdate", ZERO, [3, 4], Status.NOT_POSITIVE_DEFINITE),
    "only-last-pivot-fails": Case("downdate", [[5, 0], [0, 1]], [3, 2], Status.NOT_POSITIVE_DEFINITE),
    "update-by-nan": Case("update", EYE, [np.nan, 0], Status.NOT_FINITE),
    "downdate-by-nan": Case("downdate", EYE, [np.nan, 0], Status.NOT_FINITE),
    "update-by-masked-nan": Case("update", EYE, [np.nan, 0], Status.OK, mask=0),
    "downdate-by-masked-nan": Case("downdate", EYE, [np.nan, 0], Status.OK, mask=0),
    "update": Case("update", [[3, 0], [1, 2]], [4, 0], ROTATED),
    "update-negative-diagonal": Case("update", [[-3, 0], [-1, 2]], [4, 0], ROTATED),
    "update-zero-factor": Case("update", ZERO, [3, 4], [[3, 0], [4, 0]]),
    "update-zero-factor-by-negative": Case("update", ZERO, [-3, 4], [[3, 0], [-4, 0]]),
    "update-zero-factor-by-zero": Case("update", ZERO, [0, 0], ZERO),
    "update-past-a-zero-pivot": Case("update", [[0, 0], [0, 3]], [0, 4], [[0, 0], [0, 5]]),
}


def check(case, factor, status):
    if isinstance(case.outcome, Status):
        assert status == case.outcome
        assert_same_bits(factor, np.array(case.L, factor.dtype))
    else:
        assert status == Status.OK
        assert_factor(factor, case.outcome)


def test_alone(hold_anywhere, dtype):
    for case in CASES.values():
        held = hold_anywhere(np.array(case.L, dtype))
        status = held.call(case.call, case.x, mask=case.mask, return_status=True)
        check(case, held.factors(), status)


@pytest.mark.parametrize("name", CASES)
def test_inside_a_larger_problem(hold, dtype, rng, name):
    case = CASES[name]
    size = len(case.x)
    for batch, dim in [(70, size), (35, 9), (2, 21)]:
        L, x, item = builders.embed(rng, np.array(case.L, dtype), case.x, batch, dim)
        others = np.arange(batch) != item
        held = hold(L)
        status = held.call(case.call, x, mask=np.where(others, 1, case.mask), return_status=True)
        result = held.factors()
        check(case, result[item, :size, :size], status[item])
        assert_factor(result[item, size:], L[item, size:])
        assert not status[others].any()
        assert_factor(result[others], reference.updated(L[others], x[others], 1 if case.call == "update" else -1))


def test_one_of_two_downdates_fails(hold_anywhere, dtype):
    held = hold_anywhere(np.full((2, 1, 1), 5, dtype))
    assert_status(held.downdate([[3], [6]], return_status=True), [0, 1])
    assert_factor(held.factors(), [[[4]], [[5]]])


def test_squares_that_overflow_or_underflow(hold, dtype):
    for scale in [1e25, 1e-25] if builders.real(dtype) == np.float32 else [1e200, 1e-200]:
        for batch in [(), (35,)]:
            held, x = hold(np.full((*batch, 1, 1), 3 * scale, dtype)), np.full((*batch, 1), 4 * scale)
            held.update(x)
            assert_factor(held.factors(), np.full((*batch, 1, 1), 5 * scale))
            held.downdate(x)
            assert_factor(held.factors(), np.full((*batch, 1, 1), 3 * scale))


@pytest.mark.parametrize("where", ["alone", "among-many", "among-few"])
def test_as_one_of_several_rows(hold, dtype, rng, where):
    for case in CASES.values():
        size = len(case.x)
        batch, dim = {"alone": (1, size), "among-many": (35, 9), "among-few": (2, 21)}[where]
        L, x, item = builders.embed(rng, np.array(case.L, dtype), case.x, batch, dim)
        held = hold(L)
        weight = 1 if case.call == "update" else -1
        status = held.update_many(np.stack([0 * x, x], 1), weight=weight, mask=case.mask, return_status=True)
        check(case, held.factors()[item, :size, :size], status[item])
        assert not np.delete(status, item).any()


@pytest.mark.parametrize("batch", [(), (35,)])
def test_first_row_alone_would_fail(hold, dtype, batch):
    held = hold(builders.identities(batch, 1, dtype))
    held.update_many(np.tile([[3], [4]], (*batch, 1, 1)), weight=np.tile([-1, 1], (*batch, 1)))
    assert_factor(held.factors(), np.full((*batch, 1, 1), np.sqrt(8)))


@pytest.mark.parametrize("batch", [(), (35,)])
def test_logdet_of_a_negative_diagonal(hold, dtype, batch):
    held = hold(np.tile(np.array([[-3, 0], [-1, 2]], dtype), (*batch, 1, 1)))
    assert_scalars(held.query("logdet"), np.full(batch, np.log(36)))


@pytest.mark.parametrize("batch", [(), (35,)])
def test_solve_after_one_update_of_zero_is_singular(hold, dtype, batch):
    held = hold(np.zeros((*batch, 2, 2), dtype))
    held.update(np.tile([3, 4], (*batch, 1)))
    result, status = held.query("solve_vec", np.array([3, 4]), return_status=True)
    assert_status(status, np.full(batch, Status.SINGULAR))
    assert np.isnan(result).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_complex_vector_is_refused_by_a_real_factor(hold, dtype):
    L = np.eye(2, dtype=dtype)
    held = hold(L)
    with pytest.raises(TypeError, match="complex"):
        held.update([1, 1j])
    assert_same_bits(held.factors(), L)
