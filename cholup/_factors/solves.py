"""Using a factor: solves, products, quadratic forms and determinants."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import check_factors, check_flag, check_vectors
from .._checks.conversion import as_floats
from .._core.arrays import Array, conjugated, namespace, on_gpu
from .._core.packed import Factors, Packed, batch_and_dim, diagonals, storage
from .._core.returns import returns_array
from .._core.status import Status, any_failed, conclude
from .._cpu import launcher as cpu_launcher
from .._devices import launcher_for, together
from .triangle import check_lower_factors, check_not_symmetric


def substitute(
    factors: Factors,
    name: str,
    vectors: Any,
    return_status: Any,
    *,
    forward: bool = True,
    backward: bool = False,
    squared: bool = False,
    lower: bool = True,
) -> Any:
    """Check `vectors`, apply L⁻¹ and then L⁻ᵀ as asked, and return the result or its squared norm.

    Unless `lower`, the factors are the conjugates of L.
    """
    with together(**{"the bank" if isinstance(factors, Packed) else "L": storage(factors), name: vectors}):
        return_status = check_flag("return_status", return_status)
        batch, dim = batch_and_dim(factors)
        b, shape = check_vectors(name, vectors, batch, dim, factors.dtype)
        result, status = launcher_for(factors).solve(
            factors, conjugated(b, not lower), shape, forward=forward, backward=backward, squared=squared
        )
        result = conjugated(result, not lower)
        return conclude(result if result.ndim else result[()], status, return_status)


def _check_matrices(B: Any, factors: Factors) -> tuple[Array, tuple[int, ...]]:
    """`B` with every axis of its broadcast with the batch, and the shape of that broadcast."""
    (batch, dim), matrices = batch_and_dim(factors), as_floats("B", B, factors.dtype)
    if matrices.shape[-2:-1] != (dim,):
        hint = ": for a vector, or vectors along the last axis, use solve_vec"
        raise ValueError(
            f"B has shape {matrices.shape}, but must be a stack of matrices, shape (..., {dim}, k)"
            f"{hint if matrices.ndim == 1 or matrices.shape[-1:] == (dim,) else ''}"
        )
    try:
        shape = batch if matrices.shape[:-2] == batch else np.broadcast_shapes(matrices.shape[:-2], batch)
    except ValueError:
        raise ValueError(f"B has shape {matrices.shape}, which does not broadcast with the batch {batch}") from None
    return matrices[(None,) * (len(shape) + 2 - matrices.ndim)], shape


def solve_columns(factors: Factors, B: Any, return_status: Any, lower: bool = True) -> Any:
    """Check `B`, and solve for its columns as vectors. An item fails as a whole."""
    with together(**{"the bank" if isinstance(factors, Packed) else "L": storage(factors)}, B=B):
        return_status = check_flag("return_status", return_status)
        matrices, shape = _check_matrices(B, factors)
        xp, columns_first = namespace(matrices), (-1, *range(len(shape) + 1))
        result = xp.empty((*shape, *matrices.shape[-2:]), matrices.dtype)
        b, x = conjugated(matrices, not lower).transpose(columns_first), result.transpose(columns_first)
        if on_gpu(x):  # whose kernel writes only contiguous vectors
            x[...], each = launcher_for(factors).solve(
                factors, b, x.shape[:-1], forward=True, backward=True, squared=False
            )
        else:
            each = cpu_launcher.solve_into(factors, b, x)
        status = xp.zeros(shape, np.int8)
        if on_gpu(each) or any_failed(each):
            for code in (Status.BAD_FACTOR, Status.SINGULAR, Status.NOT_FINITE):  # the last has precedence
                xp.copyto(status, code.value, where=(each == code.value).any(axis=0))
            xp.copyto(result, np.nan, where=(status != 0)[..., None, None])
        return conclude(conjugated(result, not lower), status, return_status)


def multiply(factors: Factors, z: Any, adjoint: Any, lower: bool = True) -> Array:
    with together(**{"the bank" if isinstance(factors, Packed) else "L": storage(factors)}, z=z):
        adjoint = check_flag("adjoint", adjoint)
        vectors, shape = check_vectors("z", z, *batch_and_dim(factors), factors.dtype)
        product = launcher_for(factors).multiply(factors, conjugated(vectors, not lower), shape, adjoint)
        return conjugated(product, not lower)


def log_determinants(factors: Factors) -> Array:
    xp = namespace(storage(factors))
    with together(L=storage(factors)), np.errstate(divide="ignore", invalid="ignore"):
        pivots = diagonals(factors)
        # A complex pivot's modulus can overflow, though its parts do not.
        total: Array = 2 * (xp.log(pivots).real if pivots.dtype.kind == "c" else xp.log(xp.abs(pivots))).sum(axis=-1)
        if isinstance(factors, Packed) and factors.rounding:  # a solve with nothing to do still judges the pivots
            zero = xp.zeros((1,) * len(factors.batch) + (factors.dim,), factors.dtype)
            _, status = launcher_for(factors).solve(
                factors, zero, factors.batch, forward=False, backward=False, squared=True
            )
            if on_gpu(status) or any_failed(status):
                total = total + xp.log((status != Status.SINGULAR.value).astype(total.dtype))
    return total


@returns_array
def solve_vec(L: ArrayLike, b: ArrayLike, *, lower: bool | None = None, return_status: bool = False) -> Any:
    """Return ``A⁻¹ b``, where ``A = L Lᵀ``.

    Parameters
    ----------
    L : array_like, shape (..., d, d)
    b : array_like, shape (..., d)
        Always a stack of vectors. Its batch axes broadcast with `L`'s, so many right-hand sides are (m, ..., d).
        For the columns of a matrix, there is `solve_mat`.
    lower : bool, optional
        False if `L` is upper triangular, with ``A = Lᵀ L``. The default is that of `update`.
    return_status : bool
        Return each vector's `Status` as well, instead of raising if some failed.

    Raises
    ------
    FactorError
        If a pivot is exactly zero, or something is not finite. Those vectors' results are NaN.

    Examples
    --------
    >>> import cholup
    >>> cholup.solve_vec([[2.0, 0.0], [1.0, 1.0]], [[4.0, 2.0], [2.0, 2.0]])
    array([[1., 0.],
           [0., 1.]])
    """
    factors, lower = check_lower_factors(L, lower, return_status is False)
    return substitute(factors, "b", b, return_status, backward=True, lower=lower)


@returns_array
def solve_mat(L: ArrayLike, B: ArrayLike, *, lower: bool | None = None, return_status: bool = False) -> Any:
    """Return ``A⁻¹ B``, where ``A = L Lᵀ``.

    Parameters
    ----------
    L : array_like, shape (..., d, d)
    B : array_like, shape (..., d, k)
        Always a stack of matrices, whose batch axes broadcast with `L`'s.
    lower : bool, optional
        As in `solve_vec`.
    return_status : bool
        Return each matrix's `Status` as well, instead of raising if some failed.

    Raises
    ------
    FactorError
        If a pivot is exactly zero, or something is not finite. Those matrices' results are all NaN.

    Examples
    --------
    >>> import cholup
    >>> cholup.solve_mat([[2.0, 0.0], [1.0, 1.0]], [[4.0, 6.0], [2.0, 4.0]])
    array([[1., 1.],
           [0., 1.]])
    """
    factors, lower = check_lower_factors(L, lower, return_status is False)
    return solve_columns(factors, B, return_status, lower)


@returns_array
def whiten(
    L: ArrayLike, x: ArrayLike, *, adjoint: bool = False, lower: bool | None = None, return_status: bool = False
) -> Any:
    """Return ``L⁻¹ x``, or ``L⁻ᵀ x`` if `adjoint`. The other arguments are those of `solve_vec`.

    With ``lower=False`` the array holds ``Lᵀ``, and the result is the same as for its transpose.

    Examples
    --------
    >>> import cholup
    >>> cholup.whiten([[2.0, 0.0], [1.0, 1.0]], [4.0, 3.0])
    array([2., 1.])
    """
    adjoint = check_flag("adjoint", adjoint)
    factors, lower = check_lower_factors(L, lower, return_status is False)
    return substitute(factors, "x", x, return_status, forward=not adjoint, backward=adjoint, lower=lower)


@returns_array
def inv_quad(L: ArrayLike, x: ArrayLike, *, lower: bool | None = None, return_status: bool = False) -> Any:
    """Return ``xᵀ A⁻¹ x``, shape (...), where ``A = L Lᵀ``. The arguments are those of `solve_vec`.

    Examples
    --------
    >>> import cholup
    >>> float(cholup.inv_quad([[2.0, 0.0], [1.0, 1.0]], [4.0, 3.0]))
    5.0
    """
    factors, lower = check_lower_factors(L, lower, return_status is False)
    return substitute(factors, "x", x, return_status, squared=True, lower=lower)


def color(L: ArrayLike, z: ArrayLike, *, adjoint: bool = False, lower: bool | None = None) -> Array:
    """Return ``L z``, or ``Lᵀ z`` if `adjoint`: the inverse of `whiten`, whose other arguments it has.

    It turns standard normal vectors into draws with covariance `A`. `L` may be singular. A vector that meets NaN or
    infinity, or whose result overflows, gives NaN.

    Examples
    --------
    >>> import cholup
    >>> cholup.color([[2.0, 0.0], [1.0, 1.0]], [2.0, 1.0])
    array([4., 3.])
    """
    factors, lower = check_lower_factors(L, lower, False)
    return multiply(factors, z, adjoint, lower)


def logdet(L: ArrayLike) -> Array:
    """Return ``log det A``, shape (...), from the diagonal of either triangle; ``-inf`` where `A` is singular.

    On the CPU, an `L` that is symmetric and not diagonal is taken for `A` itself, and refused.

    Examples
    --------
    >>> import cholup
    >>> float(cholup.logdet([[2.0, 0.0], [7.0, 0.5]]))
    0.0
    """
    factors = check_factors(L)
    check_not_symmetric(factors)
    return log_determinants(factors)
