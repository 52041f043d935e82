"""`update_scan`, written once over a framework's arrays."""

from typing import Any

from .._checks.arguments import check_flag, check_square
from .._checks.samples import check_rows_shape
from .calls import Framework, _broadcast, _shaped, weight_fade_and_mask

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
    numbers = weight_fade_and_mask(framework, L.dtype, weight, decay, mask, rows, rows)
    X = _broadcast(xp, X, (*rows, L.shape[-1]))
    last, white, pivots, status = framework.apply(L if lower else L.mT, X, *numbers, return_status)
    results = last if lower else last.mT, white, pivots
    return (*results, status) if return_status else results
