"""Runs a learning rule: checks its arguments, and applies the step to the weights or to new memory."""

from typing import Any

import numpy as np

from .._checks.arguments import check_flag
from .._checks.labels import check_row_order
from .._checks.output import all_detached, check_out, detached, empty_like_matrices, is_same_view
from .._core.arrays import Array, namespace, on_gpu
from .._core.jobs import Step
from .._core.status import Status, any_failed, conclude
from .._cpu.launcher import empty_factors, plain_rule
from .._devices import launcher_for, together
from .connection import Connection
from .definitions import VOJA, Rule


def check_target(connection: Connection, weights: Array | None, out: Any) -> Array:
    if out is not None:
        return check_out(out, connection.shape, connection.dtype)
    if weights is not None:
        return empty_like_matrices(weights) if on_gpu(weights) else empty_factors(weights)
    target: Array = connection.xp.empty(connection.shape, connection.dtype)
    return target


def write(step: Step, weights: Array | None, target: Array, adds: bool) -> Array:
    """Fill `target` with the new weights, or else with their change. Returns the status."""
    step = all_detached(step, target)
    in_place = weights is not None and is_same_view(weights, target)
    source = target if weights is None or in_place else detached(weights, target)
    status = launcher_for(target).learn(step, source, target, adds)
    complete = adds and (in_place or not on_gpu(status))  # the CPU copies the weights that do not learn
    if not complete and (step.mask is not None or on_gpu(status) or any_failed(status)):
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
    plain = adds and groups is None and encoders is None and type(return_status) is bool
    if plain and (done := plain_rule(rule, weights, out, pre, post, other, rates, beta, mask)):
        return conclude(done[0], done[1], return_status)
    vectors = {"pre": pre, rule.post: post} | ({rule.other: other} if rule.other else {})
    if type(pre) is not np.ndarray:  # with groups, a table has a row for each of those, and else for each item
        check_row_order("pre", pre, rates | {"beta": beta} | (vectors | {"mask": mask} if groups is None else {}))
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
        target = check_target(connection, matrix, out)
        return conclude(target if out is None else out, write(step, matrix, target, adds), return_status)
