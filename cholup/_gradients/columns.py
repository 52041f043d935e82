"""The update in a framework's own operations, which it can differentiate any number of times.

Values and first derivatives come from the kernels. This is the algebra of kernels/gradients/sweeps.pxi, for the
derivatives beyond.
"""

import math
from collections.abc import Callable
from typing import Any

Step = Callable[[Any, tuple[Any, Any, Any]], tuple[Any, Any]]


def updated(
    xp: Any, scan: Callable[[Step, Any, tuple[Any, Any, Any]], tuple[Any, Any]], constant: Callable[[Any], Any],
    use: Any, L: Any, X: Any, weight: Any, fade: Any,
) -> Any:  # fmt: skip
    """`scan` is as in `jax.lax`, and `constant` stops derivatives."""
    dim, rows = L.shape[-1], X.shape[-2]
    if not dim:
        return xp.tril(L)
    # What is skipped may hold NaN, so it is replaced before the arithmetic.
    active, place = use.any(-1)[..., None], xp.arange(dim)
    diagonal, under = place[:, None] == place, place[:, None] < place
    factors = xp.where(active[..., None], xp.tril(L), xp.where(diagonal, xp.ones_like(L), 0))
    X, weight = xp.where(use[..., None], X, 0), xp.where(use, weight, 0)[..., None]
    fade, amplitude = xp.where(active, fade[..., None], 1), xp.sqrt(abs(constant(weight)))
    # A pivot below its floor is all rounding. One sample leaves none, unless L has no pivot there.
    floors, sizes = (amplitude * abs(constant(X))).sum(-2), abs(constant(factors * fade[..., None]))
    regular = xp.where(diagonal, sizes, 0).sum(-1) > 0
    floors = xp.where(regular, floors * (rows > 1), floors + sizes.sum(-1)) * (16 * xp.finfo(L.dtype).eps)

    def step(X: Any, inputs: tuple[Any, Any, Any]) -> tuple[Any, Any]:
        column, own, below = inputs

        def at_pivot(array: Any) -> Any:
            return xp.where(own, array, 0).sum(-1)[..., None]

        column = column * xp.where(at_pivot(column) < 0, -fade, fade)
        a, b = at_pivot(column), at_pivot(X)
        size = constant(a) + (amplitude * abs(constant(b))).sum(-2)  # keeps the squares in range
        n = size * xp.sqrt((a / size) ** 2 + (weight * (b / size[..., None]) ** 2).sum(-2))
        n = n * xp.where(n > at_pivot(floors), xp.ones_like(n), math.nan)
        c, u = a / n, b / n[..., None]
        after = c * column + (weight * u * X).sum(-2)
        if rows == 1:
            X = c[..., None] * X - u * column[..., None, :]
        else:
            X = X - u * ((column + after) / (1 + c))[..., None, :]
        return xp.where(below, X, 0), xp.where(own, n, xp.where(below, after, 0))

    columns = scan(step, X, (xp.moveaxis(factors, -1, 0), diagonal, under))[1]
    return xp.where(active[..., None], xp.moveaxis(columns, 0, -1), xp.tril(L))
