"""JAX's own checker, its loops, and failures that cannot be raised."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from support.derivatives import assert_near, by_differences, directions, first_derivatives, many, point_of

import cholup
from cholup import Status
from cholup.jax import downdate, update


def stream(L, X, weight, decay, wrap=lambda step: step):
    def step(L, sample):
        return update(L, sample[0], weight=sample[1], decay=decay), None

    return jax.lax.scan(wrap(step), L, (X, weight))[0]


def test_check_grads(in_jax, rng):
    call = many(in_jax, mask=np.array([[1, 1], [1, 0], [0, 0]]), lower=False)
    L, X, weight, decay = point = point_of(rng, (3,), 2, 2)
    check_grads(jax.jit(call), point, order=1, eps=1e-6)
    check_grads(jax.jit(jax.grad(lambda X: call(L, X, weight, decay).sum())), (X,), order=1, eps=1e-6)


@pytest.mark.parametrize("wrap", [lambda step: step, jax.checkpoint], ids=["plain", "checkpoint"])
def test_scan_without_x64(in_jax, rng, wrap):
    point = point_of(rng, (), 3, 5, np.float32)
    arguments = point, *directions(rng, point)
    with jax.enable_x64(False):
        found = first_derivatives(in_jax, lambda *point: stream(*point, wrap), *arguments)
    assert all(part.dtype == np.float32 for part in found)
    assert_near(found, by_differences(*arguments, steps=5), 1e-5)


def test_hessian_of_a_scan(in_jax, rng):
    L, X, weight, decay = point_of(rng, (), 3, 4)

    def dense(L, X, weight, decay):
        return jnp.linalg.cholesky(decay**4 * L @ L.T + (X.T * weight * decay ** np.arange(3.0, -1, -1)) @ X)

    def hessian(function):
        return in_jax.run(jax.hessian(lambda X, decay: function(L, X, weight, decay).sum(), (0, 1)), X, decay)

    assert_near(hessian(stream), hessian(dense), 1e-11)


def test_without_jit():
    with jax.disable_jit():
        assert jax.grad(lambda x: update([[3.0]], [x]).sum())(4.0) == pytest.approx(0.8)
        assert jax.jvp(lambda w: downdate([[5.0]], [4], weight=w).sum(), (1.0,), (1.0,))[1] == pytest.approx(-8 / 3)


def test_nothing_calls_back_into_python(rng):
    function = jax.value_and_grad(lambda *point: jax.jvp(stream, point, point)[1].sum())
    text = jax.jit(function).lower(*point_of(rng, (), 2, 3)).as_text()
    assert "cholup_update" in text and "cholup_cotangents" in text and "callback" not in text


def test_failures_are_nan_or_a_status():
    L, x = jnp.full((7, 1, 1), 3.0), jnp.full((7, 1), 4.0)
    weight, mask = jnp.array([1.0, -1, 1, 1, 1, 1, 1]), jnp.array([1, 1, 1, 1, 1, 1, np.nan])
    decay = jnp.array([1, 1, 0, -1, np.nan, np.inf, 1])

    def call(L, x, weight, decay, **keywords):
        return update(L, x, weight=weight, decay=decay, mask=mask, **keywords)

    np.testing.assert_array_equal(call(L, x, weight, decay).ravel(), [5] + [np.nan] * 6)
    result, status = call(L, x, weight, decay, return_status=True)
    assert result.ravel().tolist() == [5] + [3] * 6
    assert status.tolist() == [0, Status.NOT_POSITIVE_DEFINITE] + [Status.INVALID_ARGUMENT] * 5
    gradients = jax.jit(jax.grad(lambda point: call(*point, return_status=True)[0].sum()))((L, x, weight, decay))
    assert (gradients[0][1:] == 1).all() and not any(part[1:].any() for part in gradients[1:])


@pytest.mark.parametrize("decay", [0.0, -1, np.nan, np.inf])
def test_an_invalid_python_decay_gives_nan(decay):
    assert np.isnan(update([[3.0]], [4.0], decay=decay))


def test_tracing_the_numpy_call_points_here():
    with pytest.raises(TypeError, match=r"L is being traced.*cholup\.jax"):
        jax.jit(cholup.update)(np.eye(2), np.ones(2))
