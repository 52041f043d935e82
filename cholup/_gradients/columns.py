"""The update in a framework's own operations, which it can differentiate any number of times.

Values and first derivatives come from the kernels. This is the algebra of kernels/gradients/sweeps.pxi, for the
derivatives beyond.
"""

from collections.abc import Callable
from typing import Any

from .calls import nan_where

Step = Callable[[Any, tuple[Any, Any, Any]], tuple[Any, Any]]


def spoiled(xp: Any, singular: Any, derivative: Any) -> Any:
    """A tangent or cotangent of the factors, with NaN for each singular item unless it is all zero there."""
    return derivative + nan_where(xp, singular & (derivative != 0).any(-1).any(-1), derivative)[..., None, None]


def updated(
    xp: Any, scan: Callable[[Step, Any, tuple[Any, Any, Any]], tuple[Any, Any]], constant: Callable[[Any], Any],
    spoil: Callable[[Any, Any], Any], use: Any, L: Any, X: Any, weight: Any, fade: Any,
) -> Any:  # fmt: skip
    """`scan` is as in `jax.lax`, `constant` stops derivatives, and `spoil` is `spoiled` as a linear operation.

    The arithmetic of a singular item is kept finite, and its NaN comes from `spoil` alone, since 0·NaN is not zero.
    """
    dim, rows = L.shape[-1], X.shape[-2]
    if not dim:
        return xp.tril(L)
    # What is skipped may hold NaN, so it is replaced before the arithmetic.
    active, place = use.any(-1)[..., None], xp.arange(dim)
    diagonal, under = place[:, None] == place[None], place[:, None] < place[None]
    factors = xp.where(active[..., None], xp.tril(L), xp.where(diagonal, xp.ones_like(L), 0))
    X, weight = xp.where(use[..., None], X, 0), xp.where(use, weight, 0)[..., None]
    fade, amplitude = xp.where(active, fade[..., None], 1), xp.sqrt(abs(constant(weight)))
    # A pivot below its floor is all rounding. One sample leaves none, unless L has no pivot there.
    floors, sizes = (amplitude * abs(constant(X))).sum(-2), abs(constant(factors * fade[..., None]))
    regular = xp.where(diagonal, sizes, 0).sum(-1) > 0
    floors = xp.where(regular, floors if rows > 1 else 0, floors + sizes.sum(-1)) * (16 * float(xp.finfo(L.dtype).eps))

    def step(carry: Any, inputs: tuple[Any, Any, Any]) -> tuple[Any, Any]:
        (X, sound), (column, own, below) = carry, inputs

        def at_pivot(array: Any) -> Any:
            return xp.where(own, array, 0).sum(-1)[..., None]

        column = column * xp.where(at_pivot(column) < 0, -fade, fade)
        a, b = at_pivot(column), at_pivot(X)
        size = constant(a) + (amplitude * abs(constant(b))).sum(-2)  # keeps the squares in range
        size = xp.where(size > 0, size, 1)
        squares = (a / size) ** 2 + (weight * (b / size[..., None]) ** 2).sum(-2)
        has_pivot = squares > (at_pivot(floors) / size) ** 2
        n = size * xp.sqrt(xp.where(has_pivot, squares, squares + 1))
        c, u = a / n, b / n[..., None]
        after = c * column + (weight * u * X).sum(-2)
        if rows == 1:
            X = c[..., None] * X - u * column[..., None, :]
        else:
            X = X - u * ((column + after) / (1 + c))[..., None, :]
        return (xp.where(below, X, 0), sound & has_pivot), xp.where(own, n, xp.where(below, after, 0))

    (_, sound), columns = scan(step, (X, active), (xp.moveaxis(factors, -1, 0), diagonal, under))
    return spoil((active & ~sound)[..., 0], xp.where(active[..., None], xp.moveaxis(columns, 0, -1), xp.tril(L)))
