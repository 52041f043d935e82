"""The first factors, from the matrices themselves."""

from typing import Any

from numpy.typing import ArrayLike

from .._checks.arguments import check_flag, check_mask
from .._checks.conversion import as_array, working_dtype
from .._checks.output import check_out, detached, is_same_view
from .._core.arrays import Array, cast, on_gpu
from .._core.returns import returns_array
from .._core.status import conclude
from .._cpu import factoring


def _check_on_host(name: str, value: Any) -> None:
    if value is not None and on_gpu(value):
        raise TypeError(
            f"{name} is on the GPU, and cholup.cholesky works on the CPU only: "
            f"pass {name}.get(), or use cupy.linalg.cholesky"
        )


@returns_array
def cholesky(
    A: ArrayLike,
    *,
    semidefinite: bool = False,
    mask: ArrayLike | None = None,
    lower: bool = True,
    out: Array | None = None,
    return_status: bool = False,
) -> Any:
    """Return the Cholesky factors ``L`` of symmetric or Hermitian matrices, with ``L Lᵀ = A``.

    Parameters
    ----------
    A : array_like, shape (..., d, d)
        The matrices, on the CPU. Both triangles are checked, and the one that `lower` names is factored.
    semidefinite : bool
        Accept singular matrices too, in any units. One that is indefinite beyond rounding still fails.
    mask : scalar or array_like, shape (...), optional
        Where it is zero the item is skipped.
    lower : bool
        False gives upper factors, with ``Lᵀ L = A``.
    out : ndarray, optional
        Where to put the result. ``out=A`` works in place, in any memory order.
    return_status : bool
        Return each item's `Status` as well, instead of raising if some failed.

    Returns
    -------
    L : ndarray, shape (..., d, d)
        In `A`'s precision, with zeros in the other triangle. An item that failed or was skipped is NaN, or keeps its
        bits in `out`.
    status : ndarray of int8, shape (...)
        Only with `return_status`.

    Raises
    ------
    FactorError
        If any item is not finite, not symmetric or not positive definite. The others are completed first.

    Examples
    --------
    >>> import cholup
    >>> cholup.cholesky([[4.0, 2.0], [2.0, 5.0]])
    array([[2., 0.],
           [1., 2.]])
    """
    for name, value in ("A", A), ("mask", mask), ("out", out):
        _check_on_host(name, value)
    semidefinite, lower = check_flag("semidefinite", semidefinite), check_flag("lower", lower)
    return_status = check_flag("return_status", return_status)
    given = as_array("A", A, allow_complex=True)
    if given.ndim < 2 or given.shape[-1] != given.shape[-2]:
        raise ValueError(f"A must be square, with shape (..., d, d), but has shape {given.shape}")
    matrices, used = cast(given, working_dtype(given)), check_mask(mask, given.shape[:-2])
    if out is None:
        target = None if matrices is given else matrices  # a converted copy can become the result
    else:
        target = check_out(out, matrices.shape, matrices.dtype)
        used = detached(used, target)
        if not is_same_view(matrices, target):
            matrices = detached(matrices, target)
    result, status = factoring.cholesky(matrices, target, used, lower, semidefinite, blanks=out is None)
    return conclude(result if out is None else out, status, return_status)
