"""The public calls, written once over a framework's arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._checks.arguments import check_flag, check_per_item, check_square
from .._checks.samples import check_rows_shape, check_samples_shape
from .._core.arrays import Shape


@dataclass(frozen=True)
class Framework:
    xp: Any
    factors: Callable[[Any], Any]
    """`L` as an array of float32 or float64."""
    array: Callable[[str, Any, Any], Any]
    """A named argument as an array, in a dtype or with None in its own."""
    mask: Callable[[Any], Any]
    """The mask as an array. One with a derivative is refused."""
    full: Callable[[Shape, Any, Any], Any]
    """An array of that shape, value and dtype."""
    fade: Callable[[Any, Any], Any]
    """The result of `fade_of` for a decay, in a dtype."""
    apply: Callable[..., Any]
    """The operation: from its arrays, each with all its axes, and whether a status is wanted, to its results."""
    hides_floats: Callable[[], bool] = lambda: False
    """Whether a Python float stands for any value now, so that a look at it would mean compiling for each."""


class _Shaped(NamedTuple):
    """Stands in for an array in the checks, so that their messages are the same."""

    shape: Shape
    ndim: int


def _shaped(array: Any) -> Any:
    return _Shaped(tuple(array.shape), array.ndim)


def _broadcast(xp: Any, array: Any, shape: Shape) -> Any:
    return array if array.shape == shape else xp.broadcast_to(array, shape)


MASK_HAS_DERIVATIVE = (
    "mask requires grad, but only says which samples to use and has no derivative: "
    "pass it as weight= to scale the samples, or pass mask != 0"
)


def nan_where(xp: Any, condition: Any, like: Any) -> Any:
    """NaN where `condition`, and zero elsewhere. It makes no other NaN, at which JAX's `debug_nans` would stop."""
    return 0 / xp.where(condition, 0, xp.ones_like(condition, dtype=like.dtype))


def fade_of(xp: Any, decay: Any) -> Any:
    """The square root. For an invalid decay it is zero, and no NaN reaches the decay's derivative."""
    valid = (decay > 0) & xp.isfinite(decay)
    return xp.where(valid, xp.sqrt(xp.where(valid, decay, 1)), 0)


def weight_fade_and_mask(
    framework: Framework, dtype: Any, weight: Any, decay: Any, mask: Any, samples: Shape, fades: Shape,
    one_row: bool = False, removes: bool = False,
) -> tuple[Any, Any, Any]:  # fmt: skip
    """Checked, and with all their axes. With `one_row`, the weight and the mask gain an axis for it."""
    xp = framework.xp
    rows, new_axis = ((*samples, 1), (None,)) if one_row else (samples, ())

    def spread(name: str, array: Any, wanted: Shape, axes: tuple[None, ...]) -> Any:
        check_per_item(name, _shaped(array), wanted)
        return _broadcast(xp, array[(..., *axes)] if axes else array, (*wanted, *[1] * len(axes)))

    # Each operation costs a framework microseconds, so plain numbers are made whole at once.
    plain = not framework.hides_floats()
    if plain and type(weight) is float and abs(weight) < 1e38:
        weight = framework.full(rows, -weight if removes else weight, dtype)
    else:
        weight = framework.array("weight", weight, dtype)
        weight = spread("weight", -weight if removes else weight, samples, new_axis)
    if plain and type(decay) is float and 1e-75 < decay < 1e75:
        fade = framework.full(fades, math.sqrt(decay), dtype)
    else:
        fade = spread("decay", framework.fade(decay, dtype), fades, ())
    if mask is None:
        return weight, fade, framework.full(rows, True, xp.bool)
    return weight, fade, spread("mask", framework.mask(mask), samples, new_axis)


def change(
    framework: Framework, L: Any, x: Any, weight: Any, decay: Any, mask: Any, lower: Any, return_status: Any,
    *, many: bool = False, removes: bool = False,
) -> Any:  # fmt: skip
    lower, return_status = check_flag("lower", lower), check_flag("return_status", return_status)
    xp, L = framework.xp, framework.factors(L)
    check_square(tuple(L.shape))
    batch, dim = tuple(L.shape[:-2]), L.shape[-1]
    x = framework.array("X" if many else "x", x, L.dtype)
    shape = check_rows_shape(_shaped(x), batch, dim) if many else check_samples_shape(_shaped(x), batch, dim, None)[0]
    numbers = weight_fade_and_mask(framework, L.dtype, weight, decay, mask, shape, batch, not many, removes)
    X = _broadcast(xp, x, (*shape, dim)) if many else _broadcast(xp, x[..., None, :], (*batch, 1, dim))
    result, status = framework.apply(L if lower else L.mT, X, *numbers, return_status)
    result = result if lower else result.mT
    return (result, status) if return_status else result
