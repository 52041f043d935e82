"""``update`` skips its checks for a full array of float weights, and must act as if it had made them."""

import numpy as np
import pytest
from support.checks import assert_status
from support.models import VARIANTS, Tracked, assert_same_readings

from cholup import Status


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("given", [np.float32, np.float64])
@pytest.mark.parametrize("batch", [(), (2, 5)], ids=str)
def test_agrees_with_a_list_of_weights(cpu_backend, rng, dtype, name, given, batch):
    short, checked = (Tracked.variant(cpu_backend, name, 2, batch, dtype=dtype) for _ in range(2))
    for odd in [1, 0, -0.0, 2, np.nan, np.inf, 1e-30, 0.1]:
        weight, sample = rng.random((*batch, 2)).astype(given)[..., 0], short.split(short.rows(rng, *batch))
        weight.flat[0] = odd
        status = short.model.model.update(*sample, weight=weight, return_status=True)
        assert status.flat[0] == (0 if np.isfinite(odd) else Status.NOT_FINITE)
        assert_status(status, checked.model.model.update(*sample, weight=weight.tolist(), return_status=True))
    assert_same_readings(short.readings(), checked.readings())


@pytest.mark.parametrize("name", ["covariance", "regression"])
@pytest.mark.parametrize("other", [1.0, np.nan])
def test_a_negative_weight_is_refused_unless_it_is_masked(cpu_backend, rng, name, other):
    tracked, weight = Tracked.variant(cpu_backend, name, 2, 3), np.array([other, -1e-300, 2.0])
    sample = tracked.split(tracked.rows(rng, 3))
    with pytest.raises(ValueError, match="weight"):
        tracked.model.update(*sample, weight=weight)
    tracked.model.update(*sample, weight=weight, mask=np.array([False, False, True]))
    assert tracked.model.count.tolist() == [0, 0, 2]
