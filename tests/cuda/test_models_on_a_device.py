"""What a model on a device owes beyond the contract that it shares with the CPU."""

import contextlib
import itertools

import numpy as np
import pytest
from support.backends import CudaBackend
from support.emulator import arrays
from support.emulator import cupy as stand_in
from support.models import VARIANTS, Tracked, assert_same_readings

from cholup._cpu.summaries import HostSummaries
from cholup._cuda import runtime, summaries


@pytest.fixture
def emulator(monkeypatch):
    runtime._compiled.cache_clear()
    return CudaBackend(stand_in, monkeypatch)


@pytest.mark.parametrize("variant", VARIANTS)
def test_one_empty_item_stands_for_all_on_the_host(emulator, monkeypatch, rng, variant):
    tracked = Tracked.variant(emulator, variant, 2, 3)
    tracked.update_many(tracked.rows(rng, 3, 4), mask=np.array([[False], [True], [False]]))
    sizes = []
    monkeypatch.setattr(HostSummaries, "load", lambda self, arrays: sizes.append(self.size))
    tracked.check()
    assert set(sizes) <= {1}
    if not tracked.fits:
        assert np.isnan(tracked.model.logpdf(np.ones(2), return_status=True)[0]).tolist() == [True, False, True]


def test_ctrl_c_between_the_pieces_of_a_block(emulator, monkeypatch, rng):
    monkeypatch.setattr(summaries, "_BLOCK_ROWS", 2)
    tracked, add, pieces = Tracked.variant(emulator, "regression", 2, 2).feed(rng, 5), summaries.Records.add, []

    def add_or_stop(*arguments):
        if pieces:
            raise KeyboardInterrupt
        pieces.append(add(*arguments))
        return pieces[0]

    tracked.check()
    before = tracked.readings()
    monkeypatch.setattr(summaries.Records, "add", add_or_stop)
    with pytest.raises(KeyboardInterrupt):
        tracked.model.update_many(*tracked.split(tracked.rows(rng, 2, 5)))
    assert_same_readings(tracked.readings(), before)


@pytest.mark.parametrize("variant", ["covariance", "regression-held-ridge", "regression-window"])
def test_a_failed_allocation_leaves_each_item_whole(emulator, monkeypatch, rng, variant):
    tracked = Tracked.variant(emulator, variant, 1, 1, **{"window": 2} if "window" in variant else {}).feed(rng, 1)
    start, sample, wrap = tracked.model.model, tracked.split(emulator.array(tracked.rows(rng, 1))), arrays.wrap

    def state(model):
        return [array.tobytes() for array in model.__getstate__()["arrays"].values()]

    def allocate(values, device=None):
        if getattr(values, "base", 0) is None and next(allocations) == failing:
            raise MemoryError
        return wrap(values, device)

    done = start.copy()
    done.update(*sample)
    allowed, torn = (state(start), state(done)), []
    for failing in itertools.count():
        model, allocations = start.copy(), itertools.count()
        with contextlib.suppress(MemoryError), monkeypatch.context() as patch:
            for module in (arrays, stand_in):
                patch.setattr(module, "wrap", allocate)
            model.update(*sample)
            break
        if state(model) not in allowed:
            torn.append(failing)
    assert failing > 10 and not torn
