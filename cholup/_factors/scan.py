"""A sequence of updates, with each row's score against the factor before it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import check_decay, check_factors, check_flag, check_mask, check_per_item, check_weight
from .._checks.conversion import as_floats
from .._checks.labels import check_row_order
from .._checks.output import check_out, is_same_view
from .._checks.samples import check_rows_shape
from .._core.arrays import FLOAT64, Array, on_gpu, transposed
from .._core.returns import returns_three_arrays
from .._core.status import conclude
from .._cpu import loader
from .._cpu.launcher import empty_factors
from .triangle import check_lower


def _check_stream(factors: Array, X: Any, weight: Any, decay: Any, mask: Any) -> list[Array]:
    """The rows, weights, fades and mask, whole and in C order. A masked row may hold anything in any of them."""
    dtype, dim = factors.dtype, factors.shape[-1]
    if type(X) is not np.ndarray:
        check_row_order("X", X, {"weight": weight, "decay": decay, "mask": mask})
    X = as_floats("X", X, dtype)
    shape = check_rows_shape(X, factors.shape[:-2], dim)
    use = np.asarray(True if mask is None else check_mask(mask, shape))
    weight = check_weight(weight, shape, dtype)
    if (negative := np.logical_and(weight < 0, use)).any():
        first = np.broadcast_to(weight, negative.shape)[negative][0]
        raise ValueError(f"weight must not be negative here, but holds {first}: to remove rows, call update_many")
    if type(decay) is not float:
        decay = as_floats("decay", decay, FLOAT64)
        check_per_item("decay", decay, shape)
        decay = np.where(use, decay, 1.0) if decay.ndim else decay
    fade = check_decay(decay, shape, dtype)
    with np.errstate(over="ignore"):  # a weight that the dtype cannot hold fails its item
        numbers = [np.full(shape, weight, dtype), np.full(shape, fade, dtype), np.full(shape, use, bool)]
    return [np.require(np.broadcast_to(X, (*shape, dim)), requirements=["C", "A"]), *numbers]


@returns_three_arrays
def update_scan(
    L: ArrayLike,
    X: ArrayLike,
    *,
    weight: ArrayLike = 1.0,
    decay: ArrayLike = 1.0,
    mask: ArrayLike | None = None,
    lower: bool | None = None,
    out: Array | None = None,
    return_status: bool = False,
) -> Any:
    """`update` by each row of `X` in turn, and score each row against the factor before it, in O(T·d²) each.

    The factors are real and on the CPU. The other arguments are those of `update`. An item takes all of its rows or,
    if it fails, none, and then its `white` and `pivots` are NaN.

    Parameters
    ----------
    X : array_like, shape (..., T, d)
        The rows for each factor.
    weight : scalar or array_like, shape (..., T)
        Not negative.
    decay : scalar or array_like, shape (..., T)
        Applied at each row in use.
    mask : scalar or array_like, shape (..., T), optional
        Rows where it is zero are skipped, and may hold NaN.

    Returns
    -------
    L : ndarray, shape (..., d, d)
        The factors after the last row.
    white : ndarray, shape (..., T, d)
        `whiten` of each row by the factor before it: NaN if that is singular, and zero at a skipped row.
    pivots : ndarray, shape (..., T, d)
        That factor's diagonal, made non-negative, and one at a skipped row.
    status : ndarray of int8, shape (...)
        Only with `return_status`.

    Examples
    --------
    >>> import cholup
    >>> L, white, pivots = cholup.update_scan([[3.0]], [[4.0], [12.0]])
    >>> L, white.ravel().round(2), pivots.ravel()
    (array([[13.]]), array([1.33, 2.4 ]), array([3., 5.]))
    """
    for name, value in ("L", L), ("X", X), ("weight", weight), ("decay", decay), ("mask", mask), ("out", out):
        if value is not None and on_gpu(value):
            raise TypeError(f"{name} is on the GPU, and cholup.update_scan works on the CPU only: pass {name}.get()")
    return_status, factors = check_flag("return_status", return_status), check_factors(L)
    if factors.dtype.kind == "c":
        raise TypeError(f"L is {factors.dtype}, but has to be real here: call whiten and update for each row")
    stream, lower = _check_stream(factors, X, weight, decay, mask), check_lower(factors, lower, True)
    target = empty_factors(factors) if out is None else check_out(out, factors.shape, factors.dtype)
    result, in_place = target if out is None else out, is_same_view(factors, target)
    if not lower:
        factors, target = transposed(factors), transposed(target)
    new = target if out is None and target.flags.c_contiguous else np.empty(factors.shape, factors.dtype)
    white, pivots, status = np.empty_like(stream[0]), np.empty_like(stream[0]), np.empty(factors.shape[:-2], np.int8)
    old = np.require(factors, requirements=["C", "A"])
    loader.active.gradients().scan((old, *stream), (new, white, pivots, status))
    if new is not target:  # last, so `out` may overlap an input, and Ctrl-C leaves it as it was
        np.copyto(target, new, where=np.tri(new.shape[-1], dtype=bool) if in_place else True)
    return (result, white, pivots, status) if return_status else conclude((result, white, pivots), status, False)
