"""The updates and solves as differentiable JAX operations."""

import typing as _t

from ._gradients.calls import change as _change
from ._gradients.scan import scan as _scan
from ._gradients.solves import logdet as _logdet
from ._gradients.solves import solve as _solve

try:
    from ._gradients.in_jax import JAX as _JAX
    from ._gradients.scan_in_jax import JAX_SCAN as _SCAN
    from ._gradients.solves_in_jax import JAX_SOLVES as _SOLVES
except ModuleNotFoundError as error:
    if error.name != "jax":
        raise
    raise ModuleNotFoundError(
        "cholup.jax needs JAX, which is in the 'jax' extra: pip install 'cholup[jax]'", name="jax"
    ) from error

__all__ = ["color", "downdate", "inv_quad", "logdet", "solve_vec", "update", "update_many", "update_scan", "whiten"]


def update(
    L: _t.Any, x: _t.Any, *, weight: _t.Any = 1.0, decay: _t.Any = 1.0, mask: _t.Any = None,
    lower: bool = True, return_status: bool = False,
) -> _t.Any:  # fmt: skip
    """Return the factors of ``decay·A + weight·x xᵀ`` as `cholup.update` does, differentiable in all four.

    It takes and returns real CPU arrays. A failed item is NaN, unless `return_status`: then it is as in NumPy.

    Examples
    --------
    >>> import jax, jax.numpy as jnp, cholup.jax
    >>> print(jax.grad(lambda x: cholup.jax.update(jnp.array([[3.0]]), x).sum())(jnp.array([4.0])).round(4))
    [0.8]
    """
    return _change(_JAX, L, x, weight, decay, mask, lower, return_status)


def downdate(
    L: _t.Any, x: _t.Any, *, weight: _t.Any = 1.0, mask: _t.Any = None,
    lower: bool = True, return_status: bool = False,
) -> _t.Any:  # fmt: skip
    """Return the factors of ``A − weight·x xᵀ``: `cholup.downdate`, with the conventions of `update`."""
    return _change(_JAX, L, x, weight, 1.0, mask, lower, return_status, removes=True)


def update_many(
    L: _t.Any, X: _t.Any, *, weight: _t.Any = 1.0, decay: _t.Any = 1.0, mask: _t.Any = None,
    lower: bool = True, return_status: bool = False,
) -> _t.Any:  # fmt: skip
    """Return the factors with all the rows of `X`: `cholup.update_many`, with the conventions of `update`."""
    return _change(_JAX, L, X, weight, decay, mask, lower, return_status, many=True)


def solve_vec(L: _t.Any, b: _t.Any, *, lower: bool = True, return_status: bool = False) -> _t.Any:
    """Return ``A⁻¹ b`` as `cholup.solve_vec` does, differentiable in both, in either mode and to any order.

    A failed vector is NaN. So are its derivatives,
    but a zero cotangent contributes exactly zero. The other triangle of `L` is ignored, and its gradient is zero.
    """
    return _solve(_SOLVES, "solve_vec", L, "b", b, lower, return_status)


def whiten(L: _t.Any, x: _t.Any, *, adjoint: bool = False, lower: bool = True, return_status: bool = False) -> _t.Any:
    """Return ``L⁻¹ x``, or ``L⁻ᵀ x`` if `adjoint`: `cholup.whiten`, with the conventions of `solve_vec`."""
    return _solve(_SOLVES, "whiten", L, "x", x, lower, return_status, adjoint)


def inv_quad(L: _t.Any, x: _t.Any, *, lower: bool = True, return_status: bool = False) -> _t.Any:
    """Return ``xᵀ A⁻¹ x``: `cholup.inv_quad`, with the conventions of `solve_vec`."""
    return _solve(_SOLVES, "inv_quad", L, "x", x, lower, return_status)


def color(L: _t.Any, z: _t.Any, *, adjoint: bool = False, lower: bool = True) -> _t.Any:
    """Return ``L z``, or ``Lᵀ z`` if `adjoint`: `cholup.color`, differentiable as `solve_vec` is."""
    return _solve(_SOLVES, "color", L, "z", z, lower, False, adjoint)


def logdet(L: _t.Any) -> _t.Any:
    """Return ``log det A`` from the diagonal alone: `cholup.logdet`, differentiable as `solve_vec` is."""
    return _logdet(_SOLVES, L)


def update_scan(
    L: _t.Any, X: _t.Any, *, weight: _t.Any = 1.0, decay: _t.Any = 1.0, mask: _t.Any = None,
    lower: bool = True, return_status: bool = False,
) -> _t.Any:  # fmt: skip
    """Return ``(L, white, pivots)`` for each row in turn: `cholup.update_scan`, with the conventions of `update`.

    All three are differentiable once, in reverse mode, and other derivatives raise. Only the inputs are kept for that.
    """
    return _scan(_SCAN, L, X, weight, decay, mask, lower, return_status)
