"""JAX and TensorFlow Probability on it: compiled ahead of time, with the inputs on the device and the state donated."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .problems import Array, Factors, StateSpace, Trial, Weights, keeping
from .with_numpy import row_terms

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_cpu_enable_async_dispatch", False)


def compiled(
    function: Callable[..., Any], start: Array, *inputs: Array, read: Callable[[Array], Array] = np.asarray
) -> Trial:
    state, arguments = jnp.array(start), [jnp.array(array) for array in inputs]
    run = jax.jit(function, donate_argnums=0).lower(state, *arguments).compile()

    def step() -> None:
        nonlocal state
        state = run(state, *arguments).block_until_ready()

    return Trial(step, lambda: read(np.array(state)))  # a copy, since a view would prevent donation


def in_float64(function: Callable[..., Any], *inputs: Array) -> Trial:
    """A function with no state. The setting outlasts the call, but a process serves one contender."""
    jax.config.update("jax_enable_x64", True)
    arguments = [jnp.array(array) for array in inputs]
    run = jax.jit(function).lower(*arguments).compile()
    return keeping(lambda: run(*arguments).block_until_ready())


def cholesky(problem: Factors) -> Trial:
    return in_float64(lambda A: jax.lax.linalg.cholesky(A, symmetrize_input=False), problem.matrices())


def solve_mat(problem: Factors) -> Trial:
    return in_float64(lambda L, B: jax.scipy.linalg.cho_solve((L, True), B), problem.factors(), problem.sides())


def update(problem: Factors) -> Trial:
    """It takes one upper factor and has no rule for `vmap`, so a compiled loop runs over the batch."""

    def function(R: jax.Array, x: jax.Array) -> jax.Array:
        return jax.lax.map(lambda item: jax.lax.linalg.cholesky_update(*item), (R, x))

    return compiled(function, problem.factors().mT, problem.X[:, 0], read=np.matrix_transpose)


def tfp_update(problem: Factors) -> Trial:
    from tensorflow_probability.substrates import jax as tfp

    return compiled(tfp.math.cholesky_update, problem.factors(), problem.X[:, 0])


def rule(problem: Weights) -> Trial:
    def function(W: jax.Array, pre: jax.Array, post: jax.Array, extra: jax.Array) -> jax.Array:
        keep, gain = row_terms(problem.case.rule, post, extra)
        return (W if keep is None else keep[..., None] * W) + gain[..., None] * pre[:, None, :]

    return compiled(function, problem.weights, problem.pre, problem.post, problem.extra)


def kalman(problem: StateSpace) -> Trial:
    """The textbook filter and smoother under `vmap`. With no gaps to look for, it finds the covariances only once."""
    F, H, Q, R = problem.matrices

    def forward(state: tuple[Any, Any], y: jax.Array) -> tuple[Any, Any]:
        mean, P = state
        gain, surprise = jax.scipy.linalg.solve(H @ P @ H.T + R, H @ P, assume_a="pos").T, y - H @ mean
        if problem.case.gaps:
            gain, surprise = gain * jnp.isfinite(y), jnp.nan_to_num(surprise)
        mean, P = mean + gain @ surprise, P - gain @ (H @ P)
        P = (P + P.T) / 2
        return (F @ mean, F @ P @ F.T + Q), (mean, P)

    def backward(later: jax.Array, filtered: tuple[Any, Any]) -> tuple[Any, Any]:
        mean, P = filtered
        mean += jax.scipy.linalg.solve(F @ P @ F.T + Q, F @ P, assume_a="pos").T @ (later - F @ mean)
        return mean, mean

    def one_series(Y: jax.Array) -> jax.Array:
        (last, _), filtered = jax.lax.scan(forward, (jnp.zeros(len(F)), jnp.eye(len(F))), Y)
        if problem.case.record == "filtered":
            return filtered[0]
        return jax.lax.scan(backward, last, filtered, reverse=True)[1]

    return in_float64(jax.vmap(one_series), problem.Y)
