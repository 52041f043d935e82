"""Failure is per item: it has a status, loses nothing, and leaves every other item completed."""

from itertools import cycle, product

import numpy as np
import pytest
from support import builders, reference
from support.checks import assert_factor, assert_same_bits, assert_status

from cholup import FactorError, Status


def check_failures(held, L, x, weight, decay, failed, cause):
    status = held.update(x, weight=weight, decay=decay, return_status=True)
    assert_status(status, np.where(failed, cause, Status.OK))
    result = held.factors()
    assert_factor(result[~failed], reference.updated(L, x, weight, decay, mask=~failed)[~failed])
    if cause != Status.BAD_FACTOR:
        assert_same_bits(result[failed], L[failed])


def test_not_positive_definite(hold_anywhere, dtype, shape, rng):
    L = builders.factors(rng, *shape, dtype)
    failed = builders.some(rng, len(L))
    x = builders.leveraged(rng, L, np.where(failed, 0.75, 0.25))  # Too much only once the decay has been applied.
    L = np.tril(L * builders.signs(rng, (len(L), 1, shape[1]), dtype))
    check_failures(hold_anywhere(L), L, x, -1, 0.5, failed, Status.NOT_POSITIVE_DEFINITE)


def test_failure_at_each_pivot(hold, dtype, rng):
    dim = 19
    L = builders.factors(rng, dim, dim, dtype)
    x = 0.125 * L[..., 0] + 1.5 * L[np.arange(dim), :, np.arange(dim)]
    for items in [slice(None), slice(1), slice(-2, None)]:
        held = hold(L[items])
        status = held.downdate(x[items], return_status=True)
        assert_status(status, np.full(len(L[items]), Status.NOT_POSITIVE_DEFINITE))
        assert_same_bits(held.factors(), L[items])


def test_downdate_of_a_singular_factor(hold, dtype, shape, rng):
    L = builders.factors(rng, *shape, dtype)
    failed = builders.some(rng, len(L))
    for pivot in [0, shape[1] - 1]:
        singular = L.copy()
        singular[failed, pivot, pivot] = 0
        x = builders.leveraged(rng, singular)
        check_failures(hold(singular), singular, x, -1, 1, failed, Status.NOT_POSITIVE_DEFINITE)


def test_vector_not_finite_at_any_position(hold, dtype, rng):
    for dim in [3, 17, 35]:
        L, x = builders.problem(rng, 2 * dim, dim, dtype)
        failed = np.arange(2 * dim) % 2 == 0
        for weight, value in zip(cycle([1, -0.5, 0]), builders.not_finite(dtype)):
            x[failed, np.arange(dim)] = value
            for items in [slice(None), slice(2), slice(-2, None)]:
                check_failures(hold(L[items]), L[items], x[items], weight, 0.5, failed[items], Status.NOT_FINITE)


def test_weight_not_finite(hold, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    failed = builders.some(rng, len(L))
    for value in builders.not_finite(float):
        check_failures(hold(L), L, x, np.where(failed, value, 1), 0.5, failed, Status.NOT_FINITE)
        check_failures(hold(L), L, x, value, 0.5, np.ones(len(L), bool), Status.NOT_FINITE)


@pytest.mark.parametrize("weight", [1, 0, -1])
def test_factor_not_finite_anywhere_in_a_batch(hold, dtype, rng, weight):
    rows, columns = np.tril_indices(9)
    for value in builders.not_finite(dtype):
        L, x = builders.problem(rng, 2 * len(rows), 9, dtype)
        failed = np.arange(len(L)) % 2 == 0
        L[failed, rows, columns] = value
        check_failures(hold(L), L, x, weight, 1, failed, Status.BAD_FACTOR)
        check_failures(hold(L), L, 0 * x, weight, 1, failed, Status.BAD_FACTOR)


@pytest.mark.parametrize("weight", [1, -1])
def test_factor_not_finite_anywhere_in_one_item(hold, dtype, rng, weight):
    L, x = builders.problem(rng, (), 37, dtype)
    entries = [(0, 0), (1, 0), (17, 17), (20, 3), (31, 30), (36, 0), (36, 35), (36, 36)]
    for entry, value in product(entries, builders.not_finite(dtype)):
        bad = L.copy()
        bad[entry] = value
        for vector in [x, 0 * x]:
            assert hold(bad).update(vector, weight=weight, return_status=True) == Status.BAD_FACTOR, entry


@pytest.mark.parametrize("where", ["first-pivot", "last-pivot", "off-diagonal", "downdate", "weight", "decay"])
def test_result_overflows(hold, dtype, shape, rng, where):
    L, x, item = builders.embed(rng, np.ones((1, 1), dtype), [0], *shape)
    weight, decay = np.ones(len(L)), np.ones(len(L))
    huge = 0.9 * np.finfo(dtype).max
    if where == "first-pivot":
        L[item, 0, 0] = x[item, 0] = huge
    elif where == "last-pivot":
        L[item, -1, -1] = x[item, -1] = huge
    elif where == "off-diagonal":  # A rotation by 45 degrees: every pivot stays finite.
        L[item, -1, 0] = x[item, -1] = huge
        x[item, 0] = 1
    elif where == "downdate":  # A downdate cannot lengthen a row, but it can gather the row in one entry.
        L[item, -1, 0] = L[item, -1, -1] = huge
        x[item, 0], weight[item] = np.sqrt(0.45), -1
    elif where == "weight":
        x[item, -1], weight[item] = huge, 4
    else:
        L[item, -1, 0], decay[item] = huge, 4
    check_failures(hold(L), L, x, weight, decay, np.arange(len(L)) == item, Status.BAD_FACTOR)


def test_every_other_item_is_completed_before_the_error(hold, dtype, rng):
    L, x = builders.problem(rng, (3, 13), 5, dtype)
    expected = np.zeros((3, 13))
    x[0, 0, 2], expected[0, 0] = np.nan, Status.NOT_FINITE
    x[1, 4], expected[1, 4] = 10, Status.NOT_POSITIVE_DEFINITE
    L[2, 7, 3, 1], expected[2, 7] = np.inf, Status.BAD_FACTOR
    held = hold(L)
    with pytest.raises(FactorError) as caught:
        held.downdate(x)
    assert_status(held.backend.host(caught.value.status), expected)
    done, kept = expected == Status.OK, np.isin(expected, [Status.NOT_FINITE, Status.NOT_POSITIVE_DEFINITE])
    assert_factor(held.factors()[done], reference.updated(L[done], x[done], -1))
    assert_same_bits(held.factors()[kept], L[kept])


def test_a_failure_does_not_outlive_its_call(hold, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    held = hold(L)
    first = held.downdate(10 * x, return_status=True)
    second = held.downdate(x, return_status=True)
    assert_status(first, np.full(len(L), Status.NOT_POSITIVE_DEFINITE))
    assert_status(second, np.zeros(len(L)))
    assert_factor(held.factors(), reference.updated(L, x, -1))
