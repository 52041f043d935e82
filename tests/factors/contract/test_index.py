"""``index``: samples go to the items that they name, as if by single calls in order."""

import numpy as np
import pytest
from support import builders, reference
from support.checks import assert_factor, assert_same_bits, assert_status

from cholup import FactorError, Status


def test_256_samples_into_20_factors_all_count(hold_anywhere, dtype, rng):
    L, x = builders.factors(rng, 20, 5, dtype), builders.vectors(rng, 256, 5, dtype)
    index = rng.integers(20, size=256)
    held = hold_anywhere(L)
    assert_status(held.update(x, index=index, return_status=True), np.zeros(256))
    assert_factor(held.factors(), reference.updated_by_index(L, x, index), steps=np.bincount(index).max())


def test_weight_decay_and_mask_are_per_sample_and_apply_in_order(hold, dtype, shape, rng):
    batch, dim = shape
    count = 4 * batch
    L, x = builders.factors(rng, batch, dim, dtype), builders.vectors(rng, count, dim, dtype)
    index = rng.integers(batch, size=count)
    keywords = {
        "weight": rng.choice([2, 0.5, 0, -1 / 64], count),
        "decay": rng.uniform(0.75, 1.25, count),
        "mask": builders.some(rng, count, density=0.8),
    }
    held = hold(L)
    held.update(x, index=index, **keywords)
    expected = reference.updated_by_index(L, x, index, **keywords)
    assert_factor(held.factors(), expected, steps=np.bincount(index).max())


def test_items_not_named_keep_their_bits(hold, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    named = builders.some(rng, len(L))
    index = rng.permutation(np.flatnonzero(named))
    L[~named] = np.tril(-L[~named])
    held = hold(L)
    held.downdate(x[index], index=index)
    assert_same_bits(held.factors()[~named], L[~named])
    assert_factor(held.factors(), reference.updated(L, x, -1, mask=named))


def test_a_failed_sample_leaves_those_around_it_counted(hold, dtype):
    held = hold(np.array([[[1]], [[3]]], dtype))
    x = np.array([[4], [4], [np.nan], [3], [5], [3]], dtype)
    status = held.update(x, index=[1] * 6, weight=[-1, 1, 1, -1, -1, 1], return_status=True)
    assert_status(status, [1, 0, 2, 0, 1, 0])
    assert_factor(held.factors(), [[[1]], [[5]]])


def test_the_error_has_a_status_per_sample(hold, rng):
    L, x = builders.factors(rng, 20, 3), builders.vectors(rng, 3, 3)
    x[1, 0] = np.inf
    held = hold(L)
    with pytest.raises(FactorError) as caught:
        held.update(x, index=[7, 7, 2])
    assert_status(held.backend.host(caught.value.status), [Status.OK, Status.NOT_FINITE, Status.OK])
    assert_factor(held.factors(), reference.updated_by_index(L, x, [7, 7, 2], mask=[1, 0, 1]))


def test_every_integer_dtype(hold, rng):
    L, x = builders.factors(rng, 300, 2), builders.vectors(rng, 3, 2)
    for kind, index in [("i", [127, 0, 1]), ("u", [255, 0, 128])]:
        expected = reference.updated_by_index(L, x, index)
        for size in "1248":
            held = hold(L)
            held.update(x, index=np.array(index, kind + size))
            assert_factor(held.factors(), expected)


@pytest.mark.parametrize("index", [0, -1, np.int32(2)])
def test_scalar_index_takes_one_vector(hold, rng, index):
    L, x = builders.factors(rng, 19, 4), builders.vectors(rng, (), 4)
    held = hold(L)
    assert_status(held.update(x, index=index, weight=2.0, decay=0.5, return_status=True), Status.OK)
    assert_factor(held.factors(), reference.updated_by_index(L, x[None], [index], 2.0, 0.5))


def test_a_skipped_sample_may_be_out_of_range(hold, rng):
    L, x = builders.factors(rng, 19, 4), builders.vectors(rng, 4, 4)
    index, mask = [19, 3, -1, 2**62], [0, 1, 0, 0]
    held = hold(L)
    assert_status(held.update(x, index=index, mask=mask, return_status=True), np.zeros(4))
    assert_factor(held.factors(), reference.updated_by_index(L, x, index, mask=mask))


def test_a_negative_entry_names_no_item(hold, rng):
    L, x = builders.factors(rng, 19, 4), builders.vectors(rng, 2, 4)
    held = hold(L)
    if held.backend.device == "cuda":  # looking would mean waiting for the device
        assert_status(held.update(x, index=[3, -1], return_status=True), [Status.OK, Status.INVALID_ARGUMENT])
        assert_factor(held.factors(), reference.updated_by_index(L, x[:1], [3]))
        return
    for index, mask in [([3, -1], None), ([3, -1], [0, 1]), ([-19], True)]:
        with pytest.raises(IndexError, match="index % 19"):
            held.update(x[: len(index)], index=index, mask=mask)
    assert_same_bits(held.factors(), L)


def test_no_samples(hold, rng):
    L = builders.factors(rng, 19, 4)
    held = hold(L)
    assert_status(held.update(np.empty((0, 4)), index=np.empty(0, int), decay=0.5, return_status=True), [])
    assert_same_bits(held.factors(), L)
