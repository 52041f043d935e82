"""The public calls that take many steps of a rule. `cholup.rules` exports them."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.returns import returns_array, returns_three_arrays, returns_two_arrays
from .definitions import BCM, OJA, PES, VOJA
from .series import apply_in_loop, apply_recorded


@returns_array
def bcm_many(
    weights: ArrayLike,
    pre: ArrayLike,
    post: ArrayLike,
    theta: ArrayLike,
    *,
    learning_rate: ArrayLike = 1e-9,
    dt: float = 0.001,
    groups: Sequence[int] | None = None,
    mask: ArrayLike | None = None,
    out: Array | None = None,
    return_status: bool = False,
) -> Any:
    """Return the weights after T steps of `bcm` on recorded activity, with far fewer passes over them.

    Parameters
    ----------
    weights : array_like, shape (..., n_post, n_pre)
    pre : array_like, shape (..., T, n_pre), or (..., T, g, n_pre) with `groups`
    post, theta : array_like, shape (..., T, n_post)
    mask : scalar or array_like, shape (..., T), optional
        Steps where it is zero are skipped.
    learning_rate, dt, groups, out, return_status
        As in `bcm`, with no axis for the steps. The status is per item: one bad step in use rejects all of its steps.

    Examples
    --------
    >>> from cholup import rules
    >>> rules.bcm_many([[0.0]], [[1.0], [2.0]], [[3.0], [2.0]], [[1.0], [1.0]], learning_rate=1.0, dt=1.0)
    array([[10.]])
    """
    rates = {"learning_rate": learning_rate, "dt": dt}
    return apply_recorded(BCM, weights, pre, post, theta, rates, groups, mask, out, return_status)


@returns_array
def oja_many(
    weights: ArrayLike,
    pre: ArrayLike,
    post: ArrayLike,
    *,
    learning_rate: ArrayLike = 1e-6,
    beta: ArrayLike = 1.0,
    dt: float = 0.001,
    groups: Sequence[int] | None = None,
    mask: ArrayLike | None = None,
    out: Array | None = None,
    return_status: bool = False,
) -> Any:
    """Return the weights after T steps of `oja`. The shapes are those of `bcm_many`."""
    rates = {"learning_rate": learning_rate, "dt": dt}
    return apply_recorded(OJA, weights, pre, post, None, rates, groups, mask, out, return_status, beta=beta)


@returns_array
def voja_many(
    weights: ArrayLike,
    pre: ArrayLike,
    post: ArrayLike,
    scale: ArrayLike,
    *,
    learning_rate: ArrayLike = 1e-2,
    learning_signal: ArrayLike = 1.0,
    dt: float = 0.001,
    groups: Sequence[int] | None = None,
    mask: ArrayLike | None = None,
    out: Array | None = None,
    return_status: bool = False,
) -> Any:
    """Return the weights after T steps of `voja`. The shapes are those of `bcm_many`; `scale` has no axis for steps."""
    rates = {"learning_rate": learning_rate, "dt": dt, "learning_signal": learning_signal}
    return apply_recorded(VOJA, weights, pre, post, scale, rates, groups, mask, out, return_status)


@returns_array
def pes_many(
    weights: ArrayLike,
    pre: ArrayLike,
    error: ArrayLike,
    *,
    learning_rate: ArrayLike = 1e-4,
    encoders: ArrayLike | None = None,
    dt: float = 0.001,
    groups: Sequence[int] | None = None,
    mask: ArrayLike | None = None,
    out: Array | None = None,
    return_status: bool = False,
) -> Any:
    """Return the weights after T steps of `pes`. The shapes are those of `bcm_many`; `encoders` has no such axis."""
    rates = {"learning_rate": learning_rate, "dt": dt}
    return apply_recorded(PES, weights, pre, error, None, rates, groups, mask, out, return_status, encoders=encoders)


@returns_two_arrays
def oja_scan(
    weights: ArrayLike,
    pre: ArrayLike,
    *,
    learning_rate: ArrayLike = 1e-6,
    beta: ArrayLike = 1.0,
    dt: float = 0.001,
    mask: ArrayLike | None = None,
    out: Array | None = None,
    return_status: bool = False,
) -> Any:
    """Run linear neurons that learn by `oja`: at each step ``post = weights @ pre``, and then the rule.

    Parameters
    ----------
    weights : array_like, shape (..., n_post, n_pre)
    pre : array_like, shape (..., T, n_pre)
    mask : scalar or array_like, shape (..., T), optional
        Steps where it is zero give their `post`, but do not learn.
    learning_rate, beta, dt, out, return_status
        As in `oja`. `out` is for the weights, and the status ends the tuple.

    Returns
    -------
    weights : ndarray
    post : ndarray, shape (..., T, n_post)
        NaN for an item that a bad step in use has rejected; that keeps its weights. One that diverges is
        ``BAD_FACTOR``.

    Examples
    --------
    >>> from cholup import rules
    >>> rules.oja_scan([[1.0, 0.0]], [[1.0, 1.0], [0.0, 2.0]], learning_rate=0.5, dt=1.0)[1]
    array([[1.],
           [1.]])
    """
    rates = {"learning_rate": learning_rate, "dt": dt}
    return apply_in_loop(OJA, weights, pre, None, rates, mask, out, return_status, beta)


@returns_three_arrays
def bcm_scan(
    weights: ArrayLike,
    pre: ArrayLike,
    theta: ArrayLike,
    *,
    learning_rate: ArrayLike = 1e-9,
    tau: ArrayLike = 1.0,
    dt: float = 0.001,
    mask: ArrayLike | None = None,
    out: Array | None = None,
    return_status: bool = False,
) -> Any:
    """Run linear neurons that learn by `bcm`, as in `oja_scan`, and return ``(weights, post, theta)``.

    `theta` is (..., n_post), and is never written. After each step in use,
    ``theta += (1 − exp(−dt / tau))·(post² − theta)``.
    """
    rates = {"learning_rate": learning_rate, "dt": dt}
    return apply_in_loop(BCM, weights, pre, theta, rates, mask, out, return_status, tau)


@returns_two_arrays
def pes_scan(
    weights: ArrayLike,
    pre: ArrayLike,
    target: ArrayLike,
    *,
    learning_rate: ArrayLike = 1e-4,
    dt: float = 0.001,
    mask: ArrayLike | None = None,
    out: Array | None = None,
    return_status: bool = False,
) -> Any:
    """Run LMS filters, as in `oja_scan`, and return ``(weights, error)``.

    `target` is (..., T, n_post). At each step ``error = weights @ pre − target``, and then `pes` learns from it.
    """
    rates = {"learning_rate": learning_rate, "dt": dt}
    return apply_in_loop(PES, weights, pre, target, rates, mask, out, return_status)
