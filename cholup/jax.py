"""The update as a differentiable JAX operation."""

import typing as _t

from ._gradients.calls import change as _change

try:
    from ._gradients.in_jax import JAX as _JAX
except ModuleNotFoundError as error:
    if error.name != "jax":
        raise
    raise ModuleNotFoundError(
        "cholup.jax needs JAX, which is in the 'jax' extra: pip install 'cholup[jax]'", name="jax"
    ) from error

__all__ = ["downdate", "update", "update_many"]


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
