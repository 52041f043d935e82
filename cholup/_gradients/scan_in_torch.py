"""`update_scan` and its backward pass as PyTorch operators, and the autograd functions around them."""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from .._checks.arguments import check_mask
from .._core.status import conclude
from .._cpu import loader
from .in_torch import TORCH, _arrays, _cast, _dense, _empty_like, _WithoutDerivative
from .scan import ONLY_REVERSE_ONCE
from .torch_operators import operator, run


def _empty_results(L: Tensor, X: Tensor, weight: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    status, learned = L.new_empty(L.shape[:-2], dtype=torch.int8), L.new_empty(weight.shape, dtype=torch.bool)
    return _empty_like(L), _empty_like(X), _empty_like(X), status, learned


@operator("scan", _empty_results)
def _scan(
    L: Tensor, X: Tensor, weight: Tensor, fade: Tensor, mask: Tensor, quiet: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    # The last result is the rows that were learned.
    results = _empty_results(L, X, weight)
    *outputs, status, use = _arrays(*results)
    factors, rows, weights, fades, given = _dense(L, X, weight, fade, mask)
    use[...] = check_mask(given, given.shape)
    if (use & ~((fades >= np.finfo(fades.dtype).tiny) & (fades < np.inf))).any():
        raise ValueError(f"decay must be positive and finite, with a square root that {fades.dtype} can hold")
    if (use & (weights < 0)).any():
        raise ValueError("weight must not be negative in update_scan: to remove rows, call update_many")
    loader.active.gradients().scan((factors, rows, weights, fades, use), (*outputs, status))
    conclude(results[:3], status, quiet)
    use &= status[..., None] == 0
    return results


@operator("scan_cotangents", lambda _use, *inputs: tuple(map(_empty_like, inputs[:4])))
def _cotangents(
    use: Tensor,
    L: Tensor,
    X: Tensor,
    weight: Tensor,
    fade: Tensor,
    of_last: Tensor,
    of_white: Tensor,
    of_pivots: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    found = _empty_like(L), _empty_like(X), _empty_like(weight), _empty_like(fade)
    inputs = _dense(L, X, weight, fade, use, *_cast(L.dtype, of_last, of_white, of_pivots))
    loader.active.gradients().scan_cotangents(inputs, tuple(_arrays(*found)))
    return found


def _refuse(*_: Any) -> NoReturn:
    raise NotImplementedError(ONLY_REVERSE_ONCE)


class _Cotangents(torch.autograd.Function):
    """Refuses its own derivatives. `once_differentiable` would let `autograd.grad` and `torch.func` omit them."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Tensor) -> Any:
        return _cotangents(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        pass

    backward = jvp = staticmethod(_refuse)


class _Scan(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _scan(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.mark_non_differentiable(*output[3:])
        ctx.save_for_backward(output[4], *inputs[:4])

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> Any:
        return *run(_Cotangents, *ctx.saved_tensors, *cotangents[:3]), None, None

    jvp = staticmethod(_refuse)


_scan.differentiate_as(_Scan)
_cotangents.differentiate_as(_Cotangents)


@torch.compiler.allow_in_graph
def _apply(L: Tensor, X: Tensor, weight: Tensor, fade: Tensor, mask: Tensor, quiet: bool) -> Any:
    mask = run(_WithoutDerivative, mask) if mask.is_floating_point() else mask
    return run(_Scan, L, X, weight, fade, mask, quiet)[:4]


TORCH_SCAN = replace(TORCH, apply=_apply)
