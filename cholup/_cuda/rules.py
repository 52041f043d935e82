"""One step of a learning rule on a GPU."""

import numpy as np

from .._core.arrays import Array, Shape, namespace
from .._core.jobs import Form, Step
from . import operands
from .runtime import Variant
from .teams import WARP, ceil_div, launch_flat

_STRAND = 32  # weights for each thread


def row_terms(step: Step, batch: Shape, rows: int, columns: int) -> tuple[Array, Array, Array | None, Array | None]:
    """The status, u and c, which are unset for items that are skipped, and each row's group."""
    xp, dtype = namespace(step.pre), step.pre.dtype
    status, u = xp.zeros(batch, np.int8), xp.empty((*batch, rows), dtype)
    c = xp.empty((*batch, rows), dtype) if step.form in (Form.OJA, Form.VOJA) else None
    groups, group_of = 1, None
    if step.bounds is not None:
        groups = len(step.bounds) - 1
        group_of = xp.asarray(np.repeat(np.arange(groups, dtype=np.int64), np.diff(step.bounds)))
    span = max(1, rows, groups, groups * columns)
    vectors = *operands.array(step.pre, batch), *operands.array(step.post, batch), *operands.array(step.other, batch)
    rates = *operands.scalars(step.rate, batch), *operands.scalars(step.beta, batch), *operands.array(step.mask, batch)
    results = group_of, u, c, status, status.size, rows, groups, columns, span
    launch_flat("prepare_rule", dtype, status.size * span, np.int32(step.form), *vectors, *rates, *results)
    return status, u, c, group_of


def learn(step: Step, source: Array, target: Array, adds: bool) -> Array:
    dtype, batch, (rows, columns) = target.dtype, target.shape[:-2], target.shape[-2:]
    status, u, c, group_of = row_terms(step, batch, rows, columns)
    pre, mask = operands.array(step.pre, batch), operands.array(step.mask, batch)
    by_columns = rows > 1 and (columns == 1 or abs(target.strides[-2]) < abs(target.strides[-1]))
    lines, length = (columns, rows) if by_columns else (rows, columns)
    apart = min(lines, max(ceil_div(lines, _STRAND), ceil_div(WARP, max(1, length))))
    matrices = *operands.array(source, batch), *operands.array(target, batch), *pre, *mask, group_of, u, c
    layout = adds, status, status.size, rows, columns, apart
    variant = Variant(by_columns=by_columns, decays=c is not None, grouped=group_of is not None)
    launch_flat("apply_rule", dtype, status.size * apart * length, *matrices, *layout, variant=variant)
    return status
