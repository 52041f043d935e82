"""The solves and their derivatives, written once over a framework's arrays.

Vectors are rows (..., 1, d) with all the batch's axes. The factors have as many, of size 1 where they are shared.

Every solve is a chain of steps, y = T v or y = T⁻¹ v, where T is L or Lᵀ, and `inv_quad` ends in |y|².
From y = T v, dy = T dv + dT v. From T y = v, dy = T⁻¹ (dv − dT y). Their transposes, for a cotangent g of y, are

    y = T v:     v̄ = Tᵀ g,    T̄ = g vᵀ
    y = T⁻¹ v:   v̄ = T⁻ᵀ g,   T̄ = −v̄ yᵀ

of which L has the lower triangle. So the derivatives are steps and outer products, and have derivatives in turn.

A vector that failed is differentiated as if L were I and it were all ones. That keeps its arithmetic finite, so that
a zero derivative gives exactly zero. Any other is made NaN by `columns.spoiled`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._checks.arguments import check_flag, check_square
from .._core.arrays import Shape
from .calls import Framework, _broadcast

STEPS = {
    "whiten": ("whiten",),
    "whiten_adjoint": ("whiten_adjoint",),
    "color": ("color",),
    "color_adjoint": ("color_adjoint",),
    "solve_vec": ("whiten", "whiten_adjoint"),
    "inv_quad": ("whiten",),
}
TRANSPOSED = {
    "whiten": "whiten_adjoint",
    "whiten_adjoint": "whiten",
    "color": "color_adjoint",
    "color_adjoint": "color",
}


def divides(kind: str) -> bool:
    return not kind.startswith("color")


def is_adjoint(kind: str) -> bool:
    return kind.endswith("adjoint")


class Algebra(NamedTuple):
    """What the derivatives are made of."""

    xp: Any
    step: Callable[[str, Any, Any, Any], Any]
    """From a step's name, the vectors in use, L and v, to y. A vector that is not in use is its own result."""
    spoil: Callable[[Any, Any], Any]
    """`columns.spoiled`, as a linear operation."""
    constant: Callable[[Any], Any]
    """The same values, with no derivative."""
    nonzero: Callable[[Any], Any]
    """One where a tangent is not zero, and zero elsewhere. Its transpose is zero."""


def _chain(algebra: Algebra, kind: str, use: Any, L: Any, b: Any, failed: Any) -> list[Any]:
    """b, and each step's result."""
    values = [b if failed is None else algebra.xp.where(failed[..., None, None], 1, b)]
    for step in STEPS[kind]:
        values.append(algebra.step(step, use, L, values[-1]))
    return values


def tangent(algebra: Algebra, kind: str, use: Any, L: Any, b: Any, dL: Any, db: Any, failed: Any = None) -> Any:
    """The result's tangent. `dL` is None if it is zero, and `failed` if no vector did."""
    xp, values, dv = algebra.xp, _chain(algebra, kind, use, L, b, failed), db

    def moved(step: str, v: Any) -> Any:  # dT v
        return 0 if dL is None else xp.einsum(f"...rj,...{'ji' if is_adjoint(step) else 'ij'}->...ri", v, xp.tril(dL))

    for step, v, y in zip(STEPS[kind], values, values[1:], strict=False):
        if divides(step):
            dv = algebra.step(step, use, L, dv - moved(step, y))
        else:
            dv = algebra.step(step, use, L, dv) + moved(step, v)
    dv = 2 * (values[-1] * dv).sum(-1)[..., None] if kind == "inv_quad" else dv
    if failed is not None:  # the inputs' tangents may cancel in dv, so they are counted too
        moving = sum(algebra.nonzero(part).sum(-1).sum(-1) for part in ([db] if dL is None else [db, xp.tril(dL)]))
        dv = algebra.spoil(failed, dv) + algebra.spoil(failed, xp.where(failed, moving, 0)[..., None, None])
    return dv[..., 0, 0] if kind == "inv_quad" else dv


def cotangents(
    algebra: Algebra, kind: str, use: Any, L: Any, b: Any, g: Any, failed: Any = None
) -> tuple[list[tuple[Any, Any]], Any]:
    """The transpose of `tangent`: the pairs whose outer products add up to L's cotangent, and b's cotangent."""
    values, pairs = _chain(algebra, kind, use, L, b, failed), []
    g = g[..., None, None] if kind == "inv_quad" else g
    g = g if failed is None else algebra.spoil(failed, g)
    g = 2 * g * values[-1] if kind == "inv_quad" else g
    for step, v, y in reversed(list(zip(STEPS[kind], values, values[1:], strict=False))):
        before = algebra.step(TRANSPOSED[step], use, L, g)
        pair = (-before, y) if divides(step) else (g, v)
        pairs.append(pair[::-1] if is_adjoint(step) else pair)
        g = before
    return pairs, g


def log_determinants(algebra: Algebra, L: Any) -> Any:
    """2 Σ log |Lᵢᵢ|. Where that is not finite, the derivative is taken at pivots of one, and spoiled."""
    xp, pivots = algebra.xp, L.diagonal(0, -2, -1)
    known = algebra.constant(pivots)
    finite = xp.isfinite(known)
    failed = ~(finite & (known != 0)).all(-1)
    ones = 1 + (xp.where(finite, pivots, 0) - xp.where(finite, known, 0))
    logs = xp.log(abs(xp.where(failed[..., None], ones, pivots)))
    at_failed = algebra.spoil(failed, xp.where(failed[..., None], logs, 0)[..., None, :])[..., 0, :]
    return 2 * xp.where(failed[..., None], at_failed + xp.log(abs(known)), logs).sum(-1)


def _check_vectors(name: str, given: Shape, batch: Shape, dim: int) -> Shape:
    """The shape of the vectors' broadcast with the batch. The sizes may be a compiler's symbols."""
    if given[-1:] != (dim,):
        hint = f": if its columns are the vectors, pass {name}.mT" if given[-2:-1] == (dim,) else ""
        raise ValueError(f"{name} has shape {given}, but must be a stack of vectors, shape (..., {dim}){hint}")
    missing = len(given) - 1 - len(batch)
    pairs = list(zip((1,) * missing + batch, (1,) * -missing + given[:-1], strict=True))
    if any(ours != theirs and ours != 1 and theirs != 1 for ours, theirs in pairs):
        raise ValueError(
            f"{name} has shape {given}, which does not broadcast with the batch {batch}: "
            f"it should be {(*batch, dim)}, with any further axes in front"
        )
    return tuple(theirs if ours == 1 else ours for ours, theirs in pairs)


def solve(
    framework: Framework, kind: str, L: Any, name: str, b: Any, lower: Any, return_status: Any, adjoint: Any = False
) -> Any:
    lower, return_status = check_flag("lower", lower), check_flag("return_status", return_status)
    kind = f"{kind}_adjoint" if check_flag("adjoint", adjoint) else kind
    L = framework.factors(L)
    check_square(tuple(L.shape))
    b, dim = framework.array(name, b, L.dtype), L.shape[-1]
    shape = _check_vectors(name, tuple(b.shape), tuple(L.shape[:-2]), dim)
    L = L if L.ndim == len(shape) + 2 else L[(None,) * (len(shape) + 2 - L.ndim)]
    b = _broadcast(framework.xp, b, (*shape, dim))
    result, status = framework.apply(kind, L if lower else L.mT, b, return_status)
    return (result, status) if return_status else result


def logdet(framework: Framework, L: Any) -> Any:
    L = framework.factors(L)
    check_square(tuple(L.shape))
    return framework.apply("logdet", L)
