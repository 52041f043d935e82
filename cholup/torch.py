"""The update as a differentiable PyTorch operation."""

import typing as _t

from ._gradients.calls import change as _change

try:
    from ._gradients.in_torch import TORCH as _TORCH
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "cholup.torch needs PyTorch, which is in the 'torch' extra: pip install 'cholup[torch]'", name="torch"
    ) from error

__all__ = ["downdate", "update", "update_many"]


def update(
    L: _t.Any, x: _t.Any, *, weight: _t.Any = 1.0, decay: _t.Any = 1.0, mask: _t.Any = None,
    lower: bool = True, return_status: bool = False,
) -> _t.Any:  # fmt: skip
    """Return the factors of ``decay·A + weight·x xᵀ`` as `cholup.update` does, differentiable in all four.

    It takes and returns real CPU tensors. A failed item raises `FactorError`, unless `return_status`.

    Examples
    --------
    >>> import torch, cholup.torch
    >>> x = torch.tensor([4.0], requires_grad=True)
    >>> cholup.torch.update(torch.tensor([[3.0]]), x).sum().backward()
    >>> x.grad
    tensor([0.8000])
    """
    return _change(_TORCH, L, x, weight, decay, mask, lower, return_status)


def downdate(
    L: _t.Any, x: _t.Any, *, weight: _t.Any = 1.0, mask: _t.Any = None,
    lower: bool = True, return_status: bool = False,
) -> _t.Any:  # fmt: skip
    """Return the factors of ``A − weight·x xᵀ``: `cholup.downdate`, with the conventions of `update`."""
    return _change(_TORCH, L, x, weight, 1.0, mask, lower, return_status, removes=True)


def update_many(
    L: _t.Any, X: _t.Any, *, weight: _t.Any = 1.0, decay: _t.Any = 1.0, mask: _t.Any = None,
    lower: bool = True, return_status: bool = False,
) -> _t.Any:  # fmt: skip
    """Return the factors with all the rows of `X`: `cholup.update_many`, with the conventions of `update`."""
    return _change(_TORCH, L, X, weight, decay, mask, lower, return_status, many=True)
