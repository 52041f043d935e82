"""`update_scan`, written once over a framework's arrays."""

import math
from typing import Any

from .._checks.arguments import check_flag, check_per_item, check_square
from .._checks.samples import check_rows_shape
from .calls import Framework, _broadcast, _shaped

ONLY_REVERSE_ONCE = (
    "update_scan is differentiable once, in reverse mode: for forward mode or higher derivatives, "
    "call whiten and update for each row"
)


def scan(
    framework: Framework, L: Any, X: Any, weight: Any, decay: Any, mask: Any, lower: Any, return_status: Any
) -> Any:
    """The framework's operation takes L and each row's X, weight, fade and mask. It gives the status last."""
    lower, return_status = check_flag("lower", lower), check_flag("return_status", return_status)
    xp, L = framework.xp, framework.factors(L)
    check_square(tuple(L.shape))
    X = framework.array("X", X, L.dtype)
    rows = check_rows_shape(_shaped(X), tuple(L.shape[:-2]), L.shape[-1])

    def per_row(name: str, array: Any) -> Any:
        check_per_item(name, _shaped(array), rows)
        return _broadcast(xp, array, rows)

    plain = not framework.hides_floats()
    if plain and type(weight) is float and abs(weight) < 1e38:
        weight = framework.full(rows, weight, L.dtype)
    else:
        weight = per_row("weight", framework.array("weight", weight, L.dtype))
    if plain and type(decay) is float and 1e-75 < decay < 1e75:
        fade = framework.full(rows, math.sqrt(decay), L.dtype)
    else:
        fade = per_row("decay", framework.fade(decay, L.dtype))
    mask = framework.full(rows, True, xp.bool) if mask is None else per_row("mask", framework.mask(mask))
    X = _broadcast(xp, X, (*rows, L.shape[-1]))
    last, white, pivots, status = framework.apply(L if lower else L.mT, X, weight, fade, mask, return_status)
    results = last if lower else last.mT, white, pivots
    return (*results, status) if return_status else results
