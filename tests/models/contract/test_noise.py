"""`noise=` scales a regression's uncertainty, and a sample of weight zero may hold anything."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.checks import assert_status
from support.models import VARIANTS, Tracked, assert_same_readings, readings, regression


@pytest.fixture
def fitted(backend, rng):
    """Two items with three targets, and for each the dense G⁻¹ and the residual variances."""
    X, Y = rng.standard_normal((2, 30, 4)), rng.standard_normal((2, 30, 3)) * [1, 10, 100]
    model = regression(backend, 4, 2, targets=3)
    model.update_many(X, Y)
    variances = np.array([np.linalg.lstsq(x, y)[1] for x, y in zip(X, Y, strict=True)]) / 26
    return model, np.linalg.inv(X.mT @ X), variances


@pytest.mark.parametrize("shape", [(2, 4), (5, 1, 4)])
def test_the_std_scales_with_the_root_of_the_noise(fitted, rng, shape):
    model, inverse, variances = fitted
    x = rng.standard_normal(shape)
    unit = np.sqrt(np.einsum("...i,...ij,...j->...", x, inverse, x))
    assert_allclose(model.predict(x, True, noise=9)[1], 3 * unit, strict=True)
    for noise in ["estimate", variances]:
        assert_allclose(model.predict(x, True, noise=noise)[1], unit[..., None] * variances**0.5, strict=True)
    by_item = model.predict(x, True, noise=np.array([[4.0], [0.0]]))[1]
    assert_allclose(by_item, np.repeat(unit[..., None] * [[2], [0]], 3, axis=-1), strict=True)


def test_the_estimate_for_an_index_is_what_stderr_uses(fitted):
    model, index = fitted[0], np.array([1, 1, 0, 1])
    assert_allclose(model.predict(np.eye(4), True, noise="estimate", index=index)[1], model.stderr[index, :, range(4)])


def test_draws_spread_with_the_noise(fitted):
    model, inverse, variances = fitted
    spread = np.sqrt(inverse.diagonal(axis1=1, axis2=2)[:, None] * variances[..., None])
    assert_allclose(model.sample(4000, 0, noise="estimate").std(axis=0), spread, rtol=0.06)
    assert_allclose(model.sample(3, 0, noise=4.0) - model.coef, 2 * (model.sample(3, 0) - model.coef))


@pytest.mark.parametrize("noise", [-1.0, np.nan, np.inf, "estimated", np.ones(3), np.ones(2)], ids=str)
def test_bad_noise_is_refused(fitted, noise):
    for call in [lambda: fitted[0].predict(np.ones(4), True, noise=noise), lambda: fitted[0].sample(noise=noise)]:
        with pytest.raises(ValueError, match="noise"):
            call()


def test_the_noise_cannot_be_estimated_under_forgetting(backend):
    with pytest.raises(ValueError, match=r"estimate.*forgetting"):
        regression(backend, 2, forgetting=0.9).sample(noise="estimate")


@pytest.mark.parametrize("name", VARIANTS)
def test_a_sample_of_weight_zero_may_hold_nan(backend, rng, name):
    found, weight = [], np.tile([1.0, 0.0, 2.0], (9, 4))
    rows = Tracked.variant(backend, name, 3, 9).rows(rng, 9, 12)
    for filler in [np.nan, 0.0]:
        model, given = Tracked.variant(backend, name, 3, 9).model, np.where(weight[..., None] > 0, rows, filler)
        parts = [given] if given.shape[-1] == 3 else [given[..., :3], np.squeeze(given[..., 3:])]
        assert_status(model.update_many(*parts, weight=weight, return_status=True), np.zeros(9))
        assert_status(model.update(*(part[:, 1] for part in parts), weight=0, return_status=True), np.zeros(9))
        assert not model.scan(*parts, weight=weight, record="count", return_status=True)[1].any()
        found.append(readings(model))
    assert_same_readings(*found)
