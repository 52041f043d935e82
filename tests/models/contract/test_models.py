"""What both streaming models do with masks, weights, indices, blocks, merges and failures."""

import copy

import numpy as np
import pytest
from support import builders
from support.checks import assert_same_bits, assert_scalars, assert_status
from support.models import (
    MERGING_VARIANTS,
    VARIANTS,
    Hosted,
    Tracked,
    assert_same_readings,
    covariance,
    readings,
    regression,
)

from cholup import FactorError, Status

every_variant = pytest.mark.parametrize("variant", VARIANTS)


@every_variant
def test_masks_and_weights(backend, any_dtype, rng, variant):
    tracked = Tracked.variant(backend, variant, 3, (2, 3), dtype=any_dtype)
    tracked.check()
    for step in range(24):
        rows, weight, mask = tracked.rows(rng, 2, 3), rng.integers(0, 6, (2, 3)) / 2, builders.some(rng, (2, 3), 0.8)
        rows[~mask], weight[~mask] = np.nan, np.nan
        assert tracked.update(rows, weight=weight, mask=mask * [True, 2, -0.5][step % 3]) is None
        if step in {0, 2, 23}:
            tracked.check()


@pytest.mark.parametrize("variant", ["covariance", "regression"])
@pytest.mark.parametrize(("batch", "dim"), [(83, 7), (3, 37)])
def test_many_items_or_many_variables(backend, wide_dtype, rng, variant, batch, dim):
    tracked = Tracked.variant(backend, variant, dim, batch, dtype=wide_dtype).feed(rng, 2 * dim)
    tracked.update(tracked.rows(rng, batch), mask=builders.some(rng, batch))
    tracked.check()


@every_variant
def test_blocks_equal_single_rows(backend, any_dtype, rng, variant):
    tracked = Tracked.variant(backend, variant, 3, 4, dtype=any_dtype)
    for count in [0, 1, 7, 23]:
        rows, weight, mask = (
            tracked.rows(rng, 4, count),
            rng.integers(0, 6, (4, count)) / 2,
            rng.random((4, count)) < 0.8,
        )
        mask[1] &= count != 7
        rows[~mask], weight[~mask] = np.inf, np.nan
        assert tracked.update_many(rows, weight=weight, mask=mask) is None
        tracked.check()


@every_variant
def test_index_is_single_calls_in_order(backend, wide_dtype, rng, variant):
    tracked = Tracked.variant(backend, variant, 2, 5, dtype=wide_dtype)
    index = rng.choice([0, 0, 0, 1, 4, 2, 4], 50)
    rows, mask = tracked.rows(rng, 50), builders.some(rng, 50, 0.8)
    rows[~mask] = np.nan
    tracked.update(rows, index=index, weight=rng.uniform(1, 2, 50), mask=mask)
    tracked.update(tracked.rows(rng), index=-4, weight=2.0)
    tracked.update(tracked.rows(rng, 0), index=np.zeros(0, int))
    tracked.check()


@pytest.mark.parametrize("variant", ["covariance-forgetting", "regression-window"])
def test_axes_of_size_one_broadcast(backend, rng, variant):
    tracked = Tracked.variant(backend, variant, 2, (2, 3))
    tracked.update_many(tracked.rows(rng, 1, 3, 5), weight=np.array([[[1.0]], [[2.0]]]))
    tracked.update(tracked.rows(rng, 2, 1), mask=np.array([[1, 0, 1]]), weight=3)
    tracked.update(tracked.rows(rng, 1, 1), mask=False)
    tracked.check()


@pytest.mark.parametrize("variant", ["covariance-forgetting", "covariance-window", "regression", "regression-ridge"])
@pytest.mark.parametrize(("batch", "dim"), [((), 1), ((0,), 3), ((2, 0), 3), ((2,), 0)])
def test_smallest_shapes(backend, rng, variant, batch, dim):
    tracked = Tracked.variant(backend, variant, dim, batch).feed(rng, 4)
    assert_status(tracked.update(tracked.rows(rng, *batch), return_status=True), np.zeros(batch))
    tracked.check()
    model, x = tracked.model, np.zeros((5, *batch, dim))
    assert (model.dim, model.batch, model.dtype, model.device) == (dim, batch, np.float64, backend.device)
    assert model.sample(5, 0).shape == (5, *(model.coef if tracked.fits else model.mean).shape)
    assert (model.predict(x, True)[1] if tracked.fits else model.logpdf(x)).shape == (5, *batch)


@pytest.mark.parametrize("variant", MERGING_VARIANTS)
def test_a_skipped_item_is_not_faded(backend, rng, variant):
    tracked = Tracked.variant(backend, variant, 3, 5).feed(rng, 6)
    before, mask = tracked.readings(), builders.some(rng, 5)
    tracked.update(tracked.rows(rng, 5), mask=mask)
    tracked.update_many(tracked.rows(rng, 5, 3), mask=mask[:, None])
    assert_same_readings(tracked.readings(), before, ~mask)
    assert (tracked.model.count != before["count"])[mask].all()


@every_variant
def test_a_failed_item_keeps_its_state(backend, wide_dtype, rng, variant):
    tracked = Tracked.variant(backend, variant, 3, 6, dtype=wide_dtype).feed(rng, 20)
    before, rows, weight = tracked.readings(), tracked.rows(rng, 6), np.ones(6)
    rows[0, 0], rows[1, -1], rows[4, 1] = builders.not_finite(wide_dtype)[:3]
    weight[2:5] = np.nan, np.inf, 2
    expected = [Status.NOT_FINITE] * 5 + [Status.OK]
    assert_status(tracked.update(rows, weight=weight, return_status=True), expected)
    with pytest.raises(FactorError) as caught:
        tracked.update(rows, weight=weight)
    assert_status(backend.host(caught.value.status), expected)
    assert caught.value.result is None
    assert_same_readings(tracked.readings(), before, slice(5))
    tracked.feed(rng, 2).check()


@every_variant
def test_one_bad_row_rejects_its_items_block(backend, wide_dtype, rng, variant):
    tracked = Tracked.variant(backend, variant, 3, 5, dtype=wide_dtype).feed(rng, 6)
    before, rows, weight, mask = tracked.readings(), tracked.rows(rng, 5, 22), np.ones((5, 22)), np.ones((5, 22), bool)
    rows[0, 0, 0], rows[1, 21, -1], rows[3, 4, 0] = builders.not_finite(wide_dtype)[:3]
    weight[2, 9], mask[3, 4] = np.inf, False
    status = tracked.update_many(rows, weight=weight, mask=mask, return_status=True)
    assert_status(status, [Status.NOT_FINITE] * 3 + [Status.OK] * 2)
    assert_same_readings(tracked.readings(), before, slice(3))
    tracked.check()


@every_variant
def test_the_status_with_index_is_per_sample(backend, rng, variant):
    tracked = Tracked.variant(backend, variant, 2, 3).feed(rng, 18)
    rows = tracked.rows(rng, 5)
    rows[[1, 3], -1] = np.nan
    assert_status(tracked.update(rows, index=[2, 2, 2, 0, 1], return_status=True), [0, 2, 0, 2, 0])
    tracked.check()


@pytest.mark.parametrize("variant", MERGING_VARIANTS)
def test_merge_takes_the_other_as_later_data(backend, any_dtype, rng, variant):
    first, second, third = parts = [Tracked.variant(backend, variant, 3, 4, dtype=any_dtype) for _ in range(3)]
    for part, has_data in zip(parts, [[1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 0]], strict=True):
        mask = (rng.random((4, 9)) < 0.8) * np.array(has_data)[:, None]
        part.update_many(part.rows(rng, 4, 9), weight=rng.integers(0, 4, (4, 9)), mask=mask)
    before = third.readings()
    assert second.merge(third) is None
    assert_same_readings(third.readings(), before)
    first.merge(second)
    first.check()
    first.merge(first)
    first.feed(rng, 2).check()


@every_variant
def test_reset_starts_again(backend, rng, variant):
    tracked, fresh = (Tracked.variant(backend, variant, 2, 4) for _ in range(2))
    empty, mask = fresh.readings(), np.array([1, 0, 0, 1])
    before = tracked.feed(rng, 18).feed(rng, 4).readings()
    assert tracked.reset(mask) is None
    assert_same_readings(tracked.readings(), before, mask == 0)
    assert_same_readings(tracked.readings(), empty, mask == 1)
    tracked.feed(rng, 5).check()
    tracked.model.reset()
    rows = tracked.rows(rng, 4, 5)
    for each in (tracked, fresh):
        each.update_many(rows)
    assert_same_readings(tracked.readings(), fresh.readings())


@every_variant
@pytest.mark.parametrize("duplicate", [lambda model: model.copy(), copy.deepcopy], ids=["copy", "deepcopy"])
def test_a_copy_is_independent_and_continues_alike(backend, rng, variant, duplicate):
    tracked = Tracked.variant(backend, variant, 2, 3).feed(rng, 17)
    twin, before, rows = Hosted(backend, duplicate(tracked.model.model)), tracked.readings(), tracked.rows(rng, 3, 4)
    tracked.update_many(rows)
    assert_same_readings(readings(twin), before)
    twin.update_many(*tracked.split(rows))
    assert_same_readings(readings(twin), tracked.readings())


@every_variant
def test_arguments_and_results_are_not_the_models_memory(backend, rng, variant):
    tracked = Tracked.variant(backend, variant, 2, 3).feed(rng, 5)
    model, rows, weight = tracked.model.model, tracked.rows(rng, 3), np.full(3, 2.0)
    given = [backend.array(array.copy()) for array in (rows, weight)]
    model.update(*tracked.split(given[0]), weight=given[1])
    assert_same_bits(backend.host(given[0]), rows)
    assert_same_bits(backend.host(given[1]), weight)
    before = {name: value.copy() for name, value in readings(Hosted(backend, model.copy())).items()}
    for array in [*given, *(getattr(model, name) for name in before.keys() - {"covariance"})]:
        array[...] = 7
    assert_same_readings(tracked.readings(), before)


@every_variant
def test_queries_change_nothing(backend, rng, variant):
    asked, quiet = (Tracked.variant(backend, variant, 3, 2) for _ in range(2))
    for rows in asked.rows(rng, 5, 2):
        for each in (asked, quiet):
            each.update(rows)
        asked.readings()
        asked.model.sample(rng=0)
    assert_same_readings(asked.readings(), quiet.readings())


@pytest.mark.parametrize("variant", ["covariance", "regression-ridge"])
def test_count_stays_exact_in_float32(backend, rng, variant):
    tracked = Tracked.variant(backend, variant, 1, dtype=np.float32)
    tracked.update(tracked.rows(rng), weight=2**30)
    tracked.update(tracked.rows(rng))
    assert tracked.feed(rng, 2).model.count == 2**30 + 3


@pytest.mark.parametrize("way", ["one block", "two blocks", "merge"])
def test_a_block_forgets_a_huge_value_as_single_steps_do(backend, dtype, way):
    values = np.array([1e37 if dtype == np.float32 else 1e200, *[1, 2] * 2000], dtype)[:, None]

    def fitted(make, *columns):
        first, second = (make(backend, 1, forgetting=0.5, dtype=dtype) for _ in range(2))
        cut = 0 if way == "one block" else 1
        first.update_many(*(column[:cut] for column in columns))
        (second if way == "merge" else first).update_many(*(column[cut:] for column in columns))
        if way == "merge":
            first.merge(second)
        return first

    gaussian, fit = fitted(covariance, values), fitted(regression, np.where(values > 2, values, 1), values[:, 0])
    found = [gaussian.mean[0], gaussian.covariance(ddof=0)[0, 0], fit.coef[0]]
    assert_scalars(np.array(found), [5 / 3, 2 / 9, 5 / 3], steps=10)


def test_a_bad_block_does_not_forget_however_long(backend, dtype):
    model = covariance(backend, 1, forgetting=0.5, dtype=dtype)
    model.update_many([[1.0], [2.0]])
    before = model.covariance()
    assert model.update_many([[np.nan]] * 4000, return_status=True) == Status.NOT_FINITE
    assert_same_bits(model.covariance(), before)


def test_a_subnormal_weight_sets_the_mean(backend):
    by_row, by_block = covariance(backend, 1), covariance(backend, 1)
    by_row.update([7.0], weight=1e-310)
    by_block.update_many([[7.0]], weight=1e-310)
    assert by_row.mean == by_block.mean == 7
