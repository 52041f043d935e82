"""Updates of factors held in plain arrays."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from .._checks.arguments import check_factors, check_flag
from .._checks.output import Inputs, all_detached, check_out, detached, empty_like_matrices, is_same_view
from .._checks.samples import check_rows, check_samples
from .._core.arrays import Array, conjugated, on_gpu, transposed
from .._core.returns import returns_array
from .._core.status import conclude
from .._cpu.launcher import empty_factors, plain_update
from .._devices import launcher_for, together
from .triangle import check_lower


def _apply(
    kernel: Callable[..., Array],
    factors: Array,
    inputs: Inputs,
    lower: Any,
    out: Any,
    return_status: Any,
    noun: str = "item",
) -> Any:
    """Run a kernel from the factors to `out`, or to new memory."""
    return_status = check_flag("return_status", return_status)
    lower = check_lower(factors, lower, not return_status)
    if out is None:
        out = target = empty_like_matrices(factors) if on_gpu(factors) else empty_factors(factors)
        in_place = False
    else:
        target = check_out(out, factors.shape, factors.dtype)
        inputs = all_detached(inputs, target)
        in_place = is_same_view(factors, target)
        if not in_place:
            factors = detached(factors, target)
    if not lower:  # Rᵀ is the lower factor of A's conjugate
        factors, target = transposed(factors), transposed(target)
        inputs = type(inputs)(conjugated(inputs[0]), *inputs[1:])
    if in_place:
        status = kernel(target, inputs)
    elif on_gpu(target):  # whose kernels work in place
        target.fill(0)
        launcher_for(factors).copy(factors, target)
        status = kernel(target, inputs)
    else:
        status = kernel(target, inputs, factors)
    return conclude(out, status, return_status, noun)


def _rank_one(
    L: Any, x: Any, weight: Any, decay: Any, mask: Any, index: Any, lower: Any, out: Any, return_status: Any, sign: int
) -> Any:
    if (
        index is None
        and type(return_status) is bool
        and (done := plain_update(L, out, x, weight, decay, mask, lower, sign))
    ):
        return conclude(done[0], done[1], return_status)
    with together(L=L, x=x, weight=weight, decay=decay, mask=mask, index=index, out=out):
        factors = check_factors(L)
        samples = check_samples(factors.shape[:-2], factors.shape[-1], factors.dtype, x, weight, decay, mask, index)
        noun = "item" if index is None else "sample"
        return _apply(
            launcher_for(factors).update,
            factors,
            samples if sign > 0 else samples.negated(),
            lower,
            out,
            return_status,
            noun,
        )


@returns_array
def update(
    L: ArrayLike,
    x: ArrayLike,
    *,
    weight: ArrayLike = 1.0,
    decay: ArrayLike = 1.0,
    mask: ArrayLike | None = None,
    index: ArrayLike | None = None,
    lower: bool | None = None,
    out: Array | None = None,
    return_status: bool = False,
) -> Any:
    """Return the Cholesky factors of ``decay·A + weight·x xᵀ``, where ``A = L Lᵀ``, in O(d²) each.

    Parameters
    ----------
    L : array_like, shape (..., d, d)
        The factors. They may be singular, or zero. The other triangle is ignored. If they are complex, here and in
        every other function ``ᵀ`` is the conjugate transpose.
    x : array_like, shape (..., d)
        A vector for each factor; batch axes of size 1 broadcast. With `index`, shape (n, d).
    weight : scalar or array_like, shape (...)
        May be negative, or zero.
    decay : scalar or array_like, shape (...)
        Positive and finite.
    mask : scalar or array_like, shape (...), optional
        Where it is zero the item is skipped and keeps its bits. Fractions are refused: they belong in `weight`.
    index : int or array_like of int, shape (n,), optional
        The factor that each sample goes to, in a batch with one axis. Repeats accumulate in order. `weight`,
        `decay`, `mask` and the status are then per sample.
    lower : bool, optional
        False if `L` is upper triangular, with ``A = Lᵀ L``. By default it is lower, and is refused if it looks like an
        upper factor or like `A` itself. True skips that look.
    out : ndarray, optional
        Where to put the result. ``out=L`` works in place, in any memory order.
    return_status : bool
        Return each item's `Status` as well, instead of raising if some failed.

    Returns
    -------
    L : ndarray, shape (..., d, d)
        The new factors, in `L`'s precision. Those that changed have a real, non-negative diagonal.
    status : ndarray of int8, shape (...)
        Only with `return_status`.

    Raises
    ------
    FactorError
        If any item failed. The others are completed first.

    Examples
    --------
    >>> import cholup
    >>> cholup.update([[3.0, 0.0], [0.0, 1.0]], [4.0, 0.0])
    array([[5., 0.],
           [0., 1.]])
    """
    return _rank_one(L, x, weight, decay, mask, index, lower, out, return_status, 1)


@returns_array
def downdate(
    L: ArrayLike,
    x: ArrayLike,
    *,
    weight: ArrayLike = 1.0,
    mask: ArrayLike | None = None,
    index: ArrayLike | None = None,
    lower: bool | None = None,
    out: Array | None = None,
    return_status: bool = False,
) -> Any:
    """Return the Cholesky factors of ``A − weight·x xᵀ``, where ``A = L Lᵀ``.

    The arguments and results are those of `update`. An item that would not stay positive definite, by more than
    rounding, keeps its bits and has the status ``NOT_POSITIVE_DEFINITE``.

    Examples
    --------
    >>> import cholup
    >>> L, status = cholup.downdate([[[5.0]], [[5.0]]], [[3.0], [6.0]], return_status=True)
    >>> L.ravel(), status
    (array([4., 5.]), array([0, 1], dtype=int8))
    """
    return _rank_one(L, x, weight, 1.0, mask, index, lower, out, return_status, -1)


@returns_array
def update_many(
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
    """Return the Cholesky factors of ``decay·A + Σⱼ weightⱼ·Xⱼ Xⱼᵀ``, where ``A = L Lᵀ``, in O(k·d²) each.

    The other arguments and the results are those of `update`. An item takes all of its rows or, if it fails, none.

    Parameters
    ----------
    X : array_like, shape (..., k, d)
        The rows for each factor, with any strides.
    weight : scalar or array_like, shape (..., k)
        May be negative. Only the final matrix has to be positive definite, whatever the order of the rows.
    decay : scalar or array_like, shape (...)
        Applied once.
    mask : scalar or array_like, shape (..., k), optional
        Rows where it is zero are skipped. An item with no row in use keeps its bits.

    Examples
    --------
    >>> import cholup
    >>> cholup.update_many([[3.0]], [[5.0], [4.0], [2.0]], weight=[-1, 1, 1])
    array([[2.]])
    """
    if type(return_status) is bool and (done := plain_update(L, out, X, weight, decay, mask, lower, 1, True)):
        return conclude(done[0], done[1], return_status)
    with together(L=L, X=X, weight=weight, decay=decay, mask=mask, out=out):
        factors = check_factors(L)
        rows = check_rows(factors.shape[:-2], factors.shape[-1], factors.dtype, X, weight, decay, mask)
        return _apply(launcher_for(factors).update_many, factors, rows, lower, out, return_status)
