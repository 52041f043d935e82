"""The RLS rule, which changes a bank as well as the weights."""

from typing import Any

import numpy as np

from .._checks.arguments import check_flag
from .._checks.conversion import as_floats
from .._checks.labels import check_row_order
from .._checks.output import all_detached, detached, is_same_view
from .._core.arrays import Array
from .._core.indivisible import held_signals
from .._core.jobs import Form, Step
from .._core.status import Status, conclude
from .._cpu import launcher as cpu
from .._devices import together
from .._factors.bank import CholeskyBank
from .apply import check_target, write
from .connection import Connection


def apply_least_squares(
    weights: Any, pre: Any, error: Any, factor: Any, mask: Any, out: Any, return_status: Any
) -> Any:
    if not isinstance(factor, CholeskyBank):
        raise TypeError(f"factor must be a CholeskyBank, but is a {type(factor).__name__}")
    packed = factor._packed
    if packed.dtype.kind == "c":
        raise TypeError(f"factor is {packed.dtype}, and the learning rules are real: use RecursiveLeastSquares instead")
    if type(return_status) is bool and (kernels := packed.kernels):
        with factor._lock:
            if done := kernels.plain_least_squares(packed, weights, out, pre, error, mask, kernels.learn_rule):
                return conclude(done[0], done[1], return_status)
    check_row_order("pre", pre, {"error": error, "mask": mask})
    with together(weights=weights, pre=pre, error=error, factor=packed.data, mask=mask, out=out), factor._lock:
        connection, weights = Connection.of_weights(weights, None)
        if (factor.batch, factor.dim) != (connection.batch, connection.n_pre):
            raise ValueError(
                f"factor has batch {factor.batch} and dim {factor.dim}, but weights of shape {connection.shape} need "
                f"batch {connection.batch} and dim {connection.n_pre}"
            )
        step = connection.step(Form.LINEAR, pre, connection.per_row("error", error), -1.0, mask)
        return_status, target = check_flag("return_status", return_status), check_target(connection, weights, out)
        if connection.xp is np:
            step = all_detached(step._replace(pre=as_floats("pre", pre, factor.dtype)), target)
            source = target if is_same_view(weights, target) else detached(weights, target)
            status = cpu.learn_least_squares(packed, source, step, target)
        else:
            status = _on_gpu(connection, step, pre, factor, weights, target)
        return conclude(target if out is None else out, status, return_status)


def _on_gpu(connection: Connection, step: Step, pre: Any, factor: CholeskyBank, weights: Array, target: Array) -> Array:
    xp = connection.xp
    use = xp.ones((), bool) if step.mask is None else step.mask
    finite = xp.isfinite(step.post).all(axis=-1) & xp.isfinite(step.pre).all(axis=-1)
    # Whatever would fail an item is found first, so that its factor and weights change together or not at all.
    gain, status = _gain(factor, pre, xp)
    gain = connection.pre(gain)
    status = xp.where((status != 0) | xp.isfinite(gain).all(axis=-1), status, Status.BAD_FACTOR.value)
    status = xp.where(use == 0, 0, xp.where(finite, status, Status.NOT_FINITE.value))
    status = xp.where(use > 1, Status.INVALID_ARGUMENT.value, status).astype(np.int8)
    step = all_detached(step._replace(pre=gain), target)
    source = weights if is_same_view(weights, target) else detached(weights, target)
    with held_signals():
        status |= factor.update(pre, mask=(use != 0) & (status == 0), return_status=True)
        status |= write(step._replace(mask=xp.asarray((use != 0) & (status == 0))), source, target, adds=True)
    return status  # type: ignore[no-any-return]


def _gain(factor: CholeskyBank, pre: Any, xp: Any) -> tuple[Array, Array]:
    """(A + pre preᵀ)⁻¹ pre = L⁻ᵀ z / (1 + z·z) with z = L⁻¹ pre. A solve after the update cancels if A is small."""
    z, status = factor.whiten(pre, return_status=True)
    with np.errstate(all="ignore"):
        size = 1 + xp.abs(z).sum(axis=-1, keepdims=True)  # keeps z·z in range
        z = z / size
        z = z / (1 / size + size * (z * z).sum(axis=-1, keepdims=True))
    return factor.whiten(z, adjoint=True, return_status=True)[0], status  # NaN where the second solve fails
