"""Online learning rules, each one pass over the weights.

`weights` is (..., n_post, n_pre), and each item of the batch has its own. `pre` is (..., n_pre); `post`, `theta`,
`error` and `scale` are (..., n_post). Below, ``a = learning_rate·dt``. The rules return ``weights + delta``, and their
`_delta` forms the change alone, zero for skipped and failed items. They share these keywords:

learning_rate, beta, learning_signal
    Scalars, or arrays that broadcast to the batch, or to (..., g) with `groups`.
groups
    The row counts of g connections that are stacked in `weights`. `pre` is then (..., g, n_pre).
mask, out, return_status
    As in `cholup.update`; ``out=weights`` works in place. An item with NaN or infinity in a vector or parameter is
    ``NOT_FINITE`` and keeps its weights. One whose weights overflow is ``BAD_FACTOR``.
"""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from . import _names
from ._core.arrays import Array
from ._core.returns import returns_array
from ._factors.bank import CholeskyBank
from ._rules.apply import apply_rule
from ._rules.definitions import BCM, OJA, PES, VOJA
from ._rules.least_squares import apply_least_squares
from ._rules.over_time import bcm_many, bcm_scan, oja_many, oja_scan, pes_many, pes_scan, voja_many

__all__ = [
    "bcm",
    "bcm_delta",
    "bcm_many",
    "bcm_scan",
    "oja",
    "oja_delta",
    "oja_many",
    "oja_scan",
    "pes",
    "pes_delta",
    "pes_many",
    "pes_scan",
    "rls",
    "voja",
    "voja_delta",
    "voja_many",
]


@returns_array
def bcm(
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
    """Bienenstock-Cooper-Munro: ``delta[i, j] = a·post[i]·(post[i] − theta[i])·pre[j]``.

    Examples
    --------
    >>> from cholup import rules
    >>> rules.bcm([[0.0, 0.0]], [1, 2], [3], [1], learning_rate=1, dt=1)
    array([[ 6., 12.]])
    """
    rates = {"learning_rate": learning_rate, "dt": dt}
    return apply_rule(BCM, weights, pre, post, theta, rates, groups, mask, out, return_status)


@returns_array
def bcm_delta(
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
    """The change that `bcm` would make; float32 if all the vectors are, else float64."""
    rates = {"learning_rate": learning_rate, "dt": dt}
    return apply_rule(BCM, None, pre, post, theta, rates, groups, mask, out, return_status, adds=False)


@returns_array
def oja(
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
    """Oja: ``delta[i, j] = a·(post[i]·pre[j] − beta·post[i]²·weights[i, j])``.

    Examples
    --------
    >>> from cholup import rules
    >>> rules.oja([[1.0, 0.0]], [1, 2], [1], learning_rate=0.5, dt=1)
    array([[1., 1.]])
    """
    rates = {"learning_rate": learning_rate, "dt": dt}
    return apply_rule(OJA, weights, pre, post, None, rates, groups, mask, out, return_status, beta=beta)


@returns_array
def oja_delta(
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
    """The change that `oja` would make."""
    rates = {"learning_rate": learning_rate, "dt": dt}
    return apply_rule(OJA, weights, pre, post, None, rates, groups, mask, out, return_status, beta=beta, adds=False)


@returns_array
def voja(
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
    """Vector Oja: ``delta[i, j] = a·learning_signal·post[i]·(scale[i]·pre[j] − weights[i, j])``.

    `weights` are scaled encoders, and `scale`, each neuron's gain over the radius, broadcasts from the right.

    Examples
    --------
    >>> from cholup import rules
    >>> rules.voja([[2.0, 0.0]], [0, 1], [1], [2], learning_rate=0.5, dt=1)
    array([[1., 1.]])
    """
    rates = {"learning_rate": learning_rate, "dt": dt, "learning_signal": learning_signal}
    return apply_rule(VOJA, weights, pre, post, scale, rates, groups, mask, out, return_status)


@returns_array
def voja_delta(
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
    """The change that `voja` would make."""
    rates = {"learning_rate": learning_rate, "dt": dt, "learning_signal": learning_signal}
    return apply_rule(VOJA, weights, pre, post, scale, rates, groups, mask, out, return_status, adds=False)


@returns_array
def pes(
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
    """Prescribed error sensitivity: ``delta[i, j] = −(a / n_pre)·error[i]·pre[j]``.

    `error` is actual minus target. With `encoders` (..., n_post, dims) it is (..., dims), and the rows' error is
    ``encoders @ error``.

    Examples
    --------
    >>> from cholup import rules
    >>> rules.pes([[1.0, 1.0]], [1, 0], [1], learning_rate=1, dt=1)
    array([[0.5, 1. ]])
    """
    rates = {"learning_rate": learning_rate, "dt": dt}
    return apply_rule(PES, weights, pre, error, None, rates, groups, mask, out, return_status, encoders=encoders)


@returns_array
def pes_delta(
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
    """The change that `pes` would make; float32 if all the vectors are, else float64."""
    rates = {"learning_rate": learning_rate, "dt": dt}
    return apply_rule(
        PES, None, pre, error, None, rates, groups, mask, out, return_status, encoders=encoders, adds=False
    )


@returns_array
def rls(
    weights: ArrayLike,
    pre: ArrayLike,
    error: ArrayLike,
    factor: CholeskyBank,
    *,
    mask: ArrayLike | None = None,
    out: Array | None = None,
    return_status: bool = False,
) -> Any:
    """Recursive least squares: ``A ← A + pre preᵀ``, and then ``delta[i, j] = −error[i]·(A⁻¹ pre)[j]``.

    `factor` is a bank that holds `A`, with the weights' batch and dim `n_pre`; it is updated. An item whose `A` is
    singular before the step is ``SINGULAR``, and keeps its weights and its factor.

    Examples
    --------
    >>> from cholup import CholeskyBank, rules
    >>> rules.rls([[0.0]], [4], [-25], CholeskyBank(1, init=3.0))
    array([[4.]])
    """
    return apply_least_squares(weights, pre, error, factor, mask, out, return_status)


_names.publish(globals())
