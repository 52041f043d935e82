"""The CPU's kernel for a model's step gives the same result however it is reached."""

import pickle

import numpy as np
import pytest
from support import builders, layouts
from support.backends import CpuBackend
from support.checks import assert_same_bits
from support.models import MERGING_VARIANTS, Tracked, assert_same_readings
from support.threads import needs_openmp, on_threads


def assert_same_state(model, expected):
    assert_same_readings(*(each.__getstate__()["arrays"] for each in (model, expected)))


@pytest.mark.parametrize("variant", ["covariance-forgetting", "regression", "regression-fading-ridge"])
@pytest.mark.parametrize(("batch", "dim"), [(1203, 7), (3, 80)], ids=["several-blocks", "tiles"])
def test_a_step_equals_the_same_samples_by_index(cpu_backend, dtype, rng, variant, batch, dim):
    tracked = Tracked.variant(cpu_backend, variant, dim, batch, dtype=dtype)
    stepped, indexed = tracked.model.model, tracked.model.model.copy()
    for layout, keywords in [
        (layouts.c_order, {}),
        (layouts.f_order, {"weight": 0.5}),
        (layouts.padded, {"mask": builders.some(rng, batch)[::-1]}),
        (layouts.backwards, {"weight": rng.random(batch), "mask": builders.some(rng, batch)}),
    ]:
        rows = tracked.rows(rng, batch)
        rows[-1, -1] = np.nan
        given = tracked.split(layouts.lay_out(CpuBackend, rows, layout)[0])
        expected = indexed.update(*given, **keywords, index=np.arange(batch), return_status=True)
        assert_same_bits(stepped.update(*given, **keywords, return_status=True), expected)
    assert_same_state(stepped, indexed)


@pytest.mark.parametrize("ridge", [0.0, 0.5])
@pytest.mark.parametrize(
    ("batch", "dim", "targets"),
    [(1203, 5, 2), (2, 40, 1), (1, 40, 1), (1, 6, 50), (19, 3, 17)],
    ids=["several-blocks", "transposed", "within", "across-sides", "across-sides-interleaved"],
)
def test_solving_during_the_step_gives_the_same_coefficients(cpu_backend, dtype, rng, batch, dim, targets, ridge):
    tracked = Tracked.variant(cpu_backend, "regression", dim, batch, targets=targets, ridge=ridge, dtype=dtype)
    model, block = tracked.model.model, tracked.rows(rng, batch, 2 * dim)
    block[1:2] = 0  # without a ridge, this item's substitution fails
    model.update_many(*tracked.split(block))
    quiet, earlier, rows = model.copy(), model.coef, tracked.rows(rng, batch)
    for each in (model, quiet):
        each.update(*tracked.split(rows))
    assert_same_bits(model.coef, quiet.coef)
    assert (model.coef != earlier).any(axis=(1, 2)).all()
    for item in {0, 1 % batch, batch - 1}:
        tracked.samples[item,] = [[row.astype(np.float64), 1.0, 1.0] for row in [*block[item], rows[item]]]
        tracked.check([(item,)])


@pytest.mark.parametrize("variant", [name for name in MERGING_VARIANTS if name.startswith("regression")])
def test_a_change_after_a_solving_step_is_seen(rng, variant):
    tracked = Tracked.variant(CpuBackend, variant, 2, 3).feed(rng, 4)
    for change in [
        lambda: tracked.update(tracked.rows(rng, 3)),
        lambda: tracked.update(tracked.rows(rng), index=1),
        lambda: tracked.feed(rng, 2),
        lambda: tracked.merge(tracked),
        lambda: tracked.reset(np.array([0, 1, 0])),
    ]:
        tracked.readings()
        tracked.update(tracked.rows(rng, 3))
        change()
        tracked.check()


@needs_openmp
@pytest.mark.parametrize("variant", ["covariance-forgetting", "regression-ridge"])
@pytest.mark.parametrize(("batch", "dim"), [(10_001, 6), (21, 200)])
def test_thread_count_changes_no_bit(cpu_backend, rng, variant, batch, dim):
    tracked = Tracked.variant(cpu_backend, variant, dim, batch)
    first, second = (tracked.split(rows) for rows in tracked.rows(rng, 2, batch))
    mask = builders.some(rng, batch, 0.8)

    def prepare():
        model = tracked.model.model.copy()
        model.update(*first)
        getattr(model, "coef", None)
        return model

    def step(model):
        model.update(*second, mask=mask)
        return model

    threaded, alone = (on_threads(threads, step, prepare) for threads in [3, 1])
    assert pickle.dumps(threaded) == pickle.dumps(alone)
    if tracked.fits:
        assert_same_bits(threaded.coef, alone.coef)
