"""``mask``: zero skips an item, which keeps its bits; anything else but a fraction uses it."""

import numpy as np
import pytest
from support import builders, reference
from support.checks import assert_factor, assert_same_bits, assert_status

from cholup import Status, cholesky_update

MASK_DTYPES = ["bool", *(f"{kind}{size}" for kind in "iu" for size in "1248"), "float16", "float32", "float64"]


def awkward_nonzeros(dtype):
    """Values that would become zero if the mask were cast to a narrower type."""
    if dtype.kind == "b":
        return [True]
    if dtype.kind == "f":
        info = np.finfo(dtype)
        return [1, -1, 1.5, 256, -info.tiny, info.max, np.inf, -np.inf]
    info = np.iinfo(dtype)
    return [1, 2, info.max, info.max // 2 + 1, info.min or 1]


@pytest.mark.parametrize("mask_dtype", MASK_DTYPES)
def test_every_mask_dtype(hold, rng, mask_dtype):
    L, x = builders.problem(rng, 37, 4, np.float32)
    used = builders.some(rng, 37)
    mask = np.zeros(37, mask_dtype)
    mask[used] = np.resize(np.array(awkward_nonzeros(mask.dtype), mask_dtype), used.sum())
    if mask.dtype.kind == "f":
        mask[np.flatnonzero(~used)[::2]] = -0.0
    held = hold(L)
    held.update(x, mask=mask)
    assert_factor(held.factors(), reference.updated(L, x, mask=used))
    assert_same_bits(held.factors()[~used], L[~used])


@pytest.mark.parametrize(("mask", "used"), [(True, True), (False, False), (0, False), (256, True), (-1e-300, True)])
def test_scalar_mask(hold, rng, mask, used):
    L, x = builders.problem(rng, 19, 4, np.float32)
    held = hold(L)
    held.update(x, mask=mask)
    assert_factor(held.factors(), reference.updated(L, x, mask=used))


@pytest.mark.parametrize("name", ["update", "downdate", "update_many"])
@pytest.mark.parametrize("fraction", [0.99, 1e-300])
def test_a_fraction_is_refused_as_a_weight(hold, backend, rng, name, fraction):
    L, x = builders.problem(rng, 2, 3)
    held, mask = hold(L), np.array([0.0, fraction])
    x, mask = (x[:, None], mask[:, None]) if name == "update_many" else (x, mask)
    if backend.device == "cuda":
        assert_status(held.call(name, x, mask=mask, return_status=True), [0, Status.INVALID_ARGUMENT])
    else:
        with pytest.raises(ValueError, match=r"weight=.*mask != 0"):
            held.call(name, x, mask=mask)
    with pytest.raises(ValueError, match="weight="):
        held.call(name, x, mask=fraction)
    assert_same_bits(held.factors(), L)


def test_the_tensorflow_op_takes_a_fraction_as_use(backend):
    _, update_op = cholesky_update(backend.array(np.full((3, 1), 4.0)), backend.array([0.5, 0, 1e-60]), init=3.0)
    assert np.allclose(backend.host(update_op()).ravel(), [5, 3, 5])


def test_densities_from_none_to_all(hold, dtype, rng):
    L, x = builders.problem(rng, 300, 9, dtype)
    weight = np.resize([1, 1, -1], 300)
    everything = reference.updated(L, x, weight, 0.75)
    position = np.arange(300)
    patterns = [position == 0, position == 299, position < 64, position % 16 == 5, position != 100]
    for mask in [rng.random(300) < density for density in [0, 0.02, 0.1, 0.5, 0.9, 1]] + patterns:
        held = hold(L)
        held.update(x, weight=weight, decay=0.75, mask=mask)
        assert_factor(held.factors()[mask], everything[mask])
        assert_same_bits(held.factors()[~mask], L[~mask])


def test_skipped_items_may_hold_anything(hold_anywhere, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    mask = builders.some(rng, len(L))
    oddities = np.array([-0.0, np.nan, -np.nan, np.inf, -1, np.finfo(dtype).smallest_subnormal, 0], dtype)
    L[~mask] = np.tril(rng.choice(oddities, L[~mask].shape))
    x[~mask] = rng.choice(oddities, x[~mask].shape)
    for sign in [1, -1]:
        weight = np.where(mask, sign * 0.5, np.resize([np.nan, -np.inf, 1], len(L)))
        held = hold_anywhere(L)
        assert_status(held.update(x, weight=weight, decay=0.5, mask=mask, return_status=True), np.zeros(len(L)))
        assert_same_bits(held.factors()[~mask], L[~mask])
        assert_factor(held.factors()[mask], reference.updated(L[mask], x[mask], weight[mask], 0.5))


def test_a_skipped_downdate_cannot_fail(hold, dtype, shape, rng):
    L, x = builders.problem(rng, *shape, dtype)
    mask = builders.some(rng, len(L))
    x[~mask] *= 10
    held = hold(L)
    held.downdate(x, mask=mask)
    assert_same_bits(held.factors()[~mask], L[~mask])
    assert_factor(held.factors(), reference.updated(L, x, -1, mask=mask))
