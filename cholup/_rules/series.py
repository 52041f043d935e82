"""Runs many steps of a rule: on recorded activity, or in a loop with the linear neurons that the weights drive."""

from typing import Any

import numpy as np

from .._checks.arguments import check_flag, check_mask
from .._checks.conversion import as_array, as_floats
from .._checks.labels import check_row_order
from .._checks.output import all_detached, detached, is_same_view
from .._core.arrays import FLOAT64, Array, Scalars, on_gpu
from .._core.jobs import Step
from .._core.status import Status, any_failed, conclude
from .._devices import launcher_for, together
from .apply import check_target
from .connection import Connection
from .definitions import BCM, VOJA, Rule


def _check_series(
    connection: Connection, rule: Rule, pre: Any, rates: dict[str, Any], mask: Any, beta: Scalars
) -> tuple[Step, int]:
    """The job but for `post` and `other`, and the number of steps."""
    pre, own = as_array("pre", pre), (*connection.group_axis, connection.n_pre)
    if pre.ndim != len(connection.batch) + 1 + len(own):
        expected = ", ".join(map(str, (*connection.batch, "T", *own)))
        hint = ". For one step, call the single rule" if pre.ndim == len(connection.batch) + len(own) else ""
        raise ValueError(f"pre has shape {pre.shape}, but must have shape ({expected}), with a row for each step{hint}")
    steps, rate = pre.shape[len(connection.batch)], connection.product(rule.constant(connection.n_pre), **rates)
    pre, mask = (
        connection.vectors("pre", pre, (steps, *own)),
        check_mask(mask, (*connection.batch, steps), connection.xp),
    )
    return Step(rule.form, pre, None, None, rate, beta, mask, connection.bounds), steps


def _learn(connection: Connection, step: Step, weights: Array, out: Any, outputs: Array | None) -> tuple[Array, Array]:
    target = check_target(connection, weights, out)
    step = all_detached(step, target)
    if not is_same_view(weights, target):
        target[...] = detached(weights, target)
    return target if out is None else out, launcher_for(target).learn_series(step, target, outputs)


def apply_recorded(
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
) -> Any:
    vectors = {"pre": pre, rule.post: post} | ({rule.other: other} if rule.other else {})
    check_row_order("pre", pre, {rule.post: post, "theta": other if rule is BCM else None, "mask": mask})
    with together(weights=weights, **vectors, **rates, beta=beta, encoders=encoders, mask=mask, out=out):
        return_status = check_flag("return_status", return_status)
        connection, weights = Connection.of_weights(weights, groups)
        step, steps = _check_series(connection, rule, pre, rates, mask, connection.product(beta=beta))
        shape = steps, connection.n_post
        post = (
            connection.vectors(rule.post, post, shape)
            if encoders is None
            else connection.encoded(post, encoders, steps)
        )
        if rule.other:
            other = (
                connection.scale(other)[..., None, :] if rule is VOJA else connection.vectors(rule.other, other, shape)
            )
        return conclude(*_learn(connection, step._replace(post=post, other=other), weights, out, None), return_status)


def _smoothing(connection: Connection, dt: Any, tau: Any) -> Scalars:
    """The share of post² − theta by which theta moves in a step."""
    times = as_floats("tau", tau, FLOAT64)
    if not on_gpu(times) and not (times >= 0).all():
        raise ValueError(f"tau must not be negative or NaN, but holds {times[~(times >= 0)][0]}")
    exact = Connection(connection.shape, FLOAT64, connection.xp, None)
    dt, tau = exact.product(dt=dt), exact.product(tau=tau)
    xp = connection.xp if on_gpu(dt) or on_gpu(tau) else np
    with np.errstate(all="ignore"):
        share = -xp.expm1(-xp.divide(dt, tau))
        return connection.product(tau=xp.where(tau >= 0, share, np.nan) if on_gpu(tau) else share)


def apply_in_loop(
    rule: Rule,
    weights: Any,
    pre: Any,
    given: Any,
    rates: dict[str, Any],
    mask: Any,
    out: Any,
    return_status: Any,
    beta: Any = 0.0,
) -> Any:
    """`given` is PES's target or BCM's theta, and for BCM `beta` is tau."""
    vectors = {"theta": given} if rule is BCM else {"target": given} if rule.descends else {}
    check_row_order("pre", pre, {"target": given if rule.descends else None, "mask": mask})
    with together(
        weights=weights, pre=pre, **vectors, **rates, **{"tau" if rule is BCM else "beta": beta}, mask=mask, out=out
    ):
        return_status = check_flag("return_status", return_status)
        connection, weights = Connection.of_weights(weights, None)
        xp, batch, rows = connection.xp, connection.batch, connection.n_post
        beta = _smoothing(connection, rates["dt"], beta) if rule is BCM else connection.product(beta=beta)
        step, steps = _check_series(connection, rule, pre, rates, mask, beta)
        outputs, theta = xp.empty((*batch, steps, rows), connection.dtype), []
        if rule is BCM:
            theta = [xp.broadcast_to(connection.per_row("theta", given), (*batch, rows)).copy()]
            step = step._replace(other=theta[0][..., None, :])
        elif rule.descends:
            step = step._replace(post=connection.vectors("target", given, (steps, rows)))
        weights, status = _learn(connection, step, weights, out, outputs)
        if xp is not np or any_failed(status):
            xp.copyto(outputs, np.nan, where=((status != 0) & (status != Status.BAD_FACTOR.value))[..., None, None])
        results = weights, outputs, *theta
        return (*results, status) if return_status else conclude(results, status, False)
