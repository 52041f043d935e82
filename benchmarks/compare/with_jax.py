"""JAX and TensorFlow Probability on it: compiled ahead of time, with the inputs on the device and the state donated."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .problems import Array, Factors, Trial, Weights, keeping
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
