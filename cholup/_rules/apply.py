"""Runs a learning rule: checks its arguments, and applies the step to the weights or to new memory."""

import math
from typing import Any

import numpy as np

from .._checks.arguments import check_flag
from .._checks.output import all_detached, check_out, detached, is_same_view
from .._core.arrays import Array, namespace, on_gpu, transposed
from .._core.indivisible import indivisible
from .._core.jobs import Form, Step
from .._core.status import Status, any_failed, conclude
from .._cpu.launcher import try_rule
from .._devices import launcher_for, together
from .._factors.bank import CholeskyBank
from .connection import Connection
from .definitions import VOJA, Rule


def _check_target(connection: Connection, weights: Array | None, out: Any) -> Array:
    if out is not None:
        return check_out(out, connection.shape, connection.dtype)
    if weights is not None and abs(weights.strides[-2]) < abs(weights.strides[-1]):
        return transposed(
            connection.xp.empty((*connection.batch, connection.n_pre, connection.n_post), connection.dtype)
        )
    target: Array = connection.xp.empty(connection.shape, connection.dtype)
    return target


def _write(step: Step, weights: Array | None, target: Array, adds: bool) -> Array:
    """Fill `target` with the new weights, or else with their change. Returns the status."""
    step = all_detached(step, target)
    in_place = weights is not None and is_same_view(weights, target)
    source = target if weights is None or in_place else detached(weights, target)
    status = launcher_for(target).learn(step, source, target, adds)
    if not (adds and in_place) and (step.mask is not None or on_gpu(status) or any_failed(status)):
        unwritten = (status != 0) & (status != Status.BAD_FACTOR.value) if adds else status != 0
        if step.mask is not None:
            unwritten = unwritten | (step.mask == 0)
        namespace(target).copyto(target, source if adds else 0, where=unwritten[..., None, None])
    return status


def apply_rule(
    rule: Rule,
    weights: Any,
    pre: Any,
    post: Any,
    other: Any,
    rates: dict[str, Any],
    groups: Any,
    mask: Any,
    out: Any,
    return_status: Any,
    beta: Any = 0.0,
    encoders: Any = None,
    adds: bool = True,
) -> Any:
    """The new weights, or else their change. The rule's rate is its constant times the product of `rates`."""
    plain = mask is None and groups is None and encoders is None and type(return_status) is bool and type(beta) is float
    if (
        plain
        and adds
        and out is weights
        and type(out) is np.ndarray
        and out.ndim
        and {*map(type, rates.values())} == {float}
    ):
        rate = math.prod(rates.values(), start=rule.constant(out.shape[-1]))
        if (status := try_rule(rule.form, out, pre, post, other, rate, beta)) is not None:
            return conclude(out, status, return_status)
    vectors = {"pre": pre, rule.post: post} | ({rule.other: other} if rule.other else {})
    given = {"weights": weights} if adds or rule.shrinks else {}
    with together(**given, **vectors, **rates, beta=beta, encoders=encoders, mask=mask, out=out):
        if given:
            connection, matrix = Connection.of_weights(weights, groups)
        else:
            connection, matrix = Connection.of_vectors(groups, encoders, **vectors), None
        step = connection.step(
            rule.form,
            pre,
            connection.per_row(rule.post, post) if encoders is None else connection.encoded(post, encoders),
            connection.product(rule.constant(connection.n_pre), **rates),
            mask,
            connection.scale(other) if rule is VOJA else connection.per_row(rule.other, other) if rule.other else None,
            connection.product(beta=beta),
        )
        return_status = check_flag("return_status", return_status)
        target = _check_target(connection, matrix, out)
        return conclude(target if out is None else out, _write(step, matrix, target, adds), return_status)


def apply_least_squares(
    weights: Any, pre: Any, error: Any, factor: Any, mask: Any, out: Any, return_status: Any
) -> Any:
    if not isinstance(factor, CholeskyBank):
        raise TypeError(f"factor must be a CholeskyBank, but is a {type(factor).__name__}")
    with together(weights=weights, pre=pre, error=error, factor=factor._packed.data, mask=mask, out=out):
        return _least_squares(weights, pre, error, factor, mask, out, return_status)


def _least_squares(
    weights: Any, pre: Any, error: Any, factor: CholeskyBank, mask: Any, out: Any, return_status: Any
) -> Any:
    connection, weights = Connection.of_weights(weights, None)
    if (factor.batch, factor.dim) != (connection.batch, connection.n_pre):
        raise ValueError(
            f"factor has batch {factor.batch} and dim {factor.dim}, but weights of shape {connection.shape} need "
            f"batch {connection.batch} and dim {connection.n_pre}"
        )
    step = connection.step(Form.LINEAR, pre, connection.per_row("error", error), -1.0, mask)
    return_status = check_flag("return_status", return_status)
    target = _check_target(connection, weights, out)
    xp = connection.xp
    use = xp.ones((), bool) if step.mask is None else step.mask
    finite = xp.isfinite(step.post).all(axis=-1) & xp.isfinite(step.pre).all(axis=-1)
    with factor._lock:
        # Whatever would fail an item is found first, so that its factor and weights change together or not at all.
        gain, status = _gain(factor, pre, xp)
        gain = connection.pre(gain)
        status = xp.where((status != 0) | xp.isfinite(gain).all(axis=-1), status, Status.BAD_FACTOR.value)
        status = xp.where(use == 0, 0, xp.where(finite, status, Status.NOT_FINITE.value))
        status = xp.where(use > 1, Status.INVALID_ARGUMENT.value, status).astype(np.int8)
        step = all_detached(step._replace(pre=gain), target)
        source = weights if is_same_view(weights, target) else detached(weights, target)
        with indivisible(xp, factor.nbytes + target.nbytes, 2 * gain.nbytes + 16 * status.size):
            status |= factor.update(pre, mask=(use != 0) & (status == 0), return_status=True)
            status |= _write(step._replace(mask=xp.asarray((use != 0) & (status == 0))), source, target, adds=True)
    return conclude(target if out is None else out, status, return_status)


def _gain(factor: CholeskyBank, pre: Any, xp: Any) -> tuple[Array, Array]:
    """(A + pre preᵀ)⁻¹ pre = L⁻ᵀ z / (1 + z·z) with z = L⁻¹ pre. A solve after the update cancels if A is small."""
    z, status = factor.whiten(pre, return_status=True)
    with np.errstate(all="ignore"):
        size = 1 + xp.abs(z).sum(axis=-1, keepdims=True)  # keeps z·z in range
        z = z / size
        z = z / (1 / size + size * (z * z).sum(axis=-1, keepdims=True))
    return factor.whiten(z, adjoint=True, return_status=True)[0], status  # NaN where the second solve fails
