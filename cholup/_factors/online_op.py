"""The entry point for code written against the TensorFlow op `cholesky_update`."""

from typing import Any, Protocol

from numpy.typing import ArrayLike

from .._checks.arguments import check_flag, check_mask, check_number
from .._checks.conversion import as_array
from .._core.arrays import FLOAT32, Array, namespace
from .._devices import together
from .updates import update


class UpdateOp(Protocol):
    def __call__(self, x: ArrayLike | None = None, mask: ArrayLike | None = None) -> Array: ...


def _without_fractions(mask: Any) -> Any:
    """The op uses an item wherever its mask is not zero, so here 0.5 is no mistake."""
    if mask is None or (values := as_array("mask", mask)).dtype.kind != "f":
        return mask
    with together(mask=values):
        return namespace(values).where(values > 0, 1.0, values)


def cholesky_update(
    x: ArrayLike, mask: ArrayLike, init: float = 1e-5, trainable: bool = False
) -> tuple[Array, UpdateOp]:
    """Make a batch of float32 factors, and an operation that updates them in place.

    Parameters
    ----------
    x : array_like, shape (b, d)
    mask : array_like, shape (b,)
        Both are read each time the operation runs, so write new values into them between calls.
    init : float
        The factors start as ``init·I``. Nothing is applied yet.
    trainable : bool
        Accepted, and without effect.

    Returns
    -------
    L : ndarray, shape (b, d, d)
        Lower triangular; ``L @ L.mT`` is the matrix.
    update_op : callable
        ``update_op()`` adds ``x xᵀ`` where `mask` is not zero, and returns `L`. ``update_op(x=..., mask=...)``
        uses other values for that call alone.

    Examples
    --------
    >>> import numpy as np, cholup
    >>> L, update_op = cholup.cholesky_update(np.array([[4.0], [4.0]]), np.array([1, 0]), init=3.0)
    >>> update_op().ravel()
    array([5., 3.], dtype=float32)
    """
    shape = as_array("x", x).shape
    if len(shape) != 2:
        raise ValueError(f"x must have shape (b, d), but has shape {shape}")
    batch, dim = shape
    check_flag("trainable", trainable)
    with together(x=x, mask=mask):
        xp = namespace(x)
        check_mask(_without_fractions(mask), (batch,), xp)
        L: Array = xp.zeros((batch, dim, dim), FLOAT32)
        L.reshape(batch, dim * dim)[:, :: dim + 1] = check_number("init", init, FLOAT32)
    bound_x, bound_mask = x, mask

    def update_op(x: ArrayLike | None = None, mask: ArrayLike | None = None) -> Array:
        if x is not None and (given := as_array("x", x).shape) not in (shape, (1, dim)):
            raise ValueError(f"x has shape {given}, but must have shape {shape}, one vector for each factor")
        use = _without_fractions(bound_mask if mask is None else mask)
        return update(L, bound_x if x is None else x, mask=use, lower=True, out=L)

    return L, update_op
