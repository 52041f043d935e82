"""The solves as PyTorch operators, and the autograd functions around them."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core.status import any_failed, conclude
from .._cpu import launcher
from . import solves
from .in_torch import TORCH, _arrays, _cast, _derive, _empty_like, _Spoil, _without_saving_hooks
from .torch_operators import is_ordinary, operator, run


def _launch(kind: str, L: Tensor, b: Tensor) -> tuple[Any, Any]:
    factors, rows = _arrays(L, *_cast(L.dtype, b))
    vectors, shape = rows[..., 0, :], rows.shape[:-2]
    if not solves.divides(kind):
        result = launcher.multiply(factors, vectors, shape, solves.is_adjoint(kind))
        return result, np.isnan(result[..., :1]).any(-1).astype(np.int8)
    steps = solves.STEPS[kind]
    return launcher.solve(
        factors, vectors, shape, forward="whiten" in steps, backward="whiten_adjoint" in steps,
        squared=kind == "inv_quad",
    )  # fmt: skip


def _tensor(array: Any, shape: tuple[int, ...]) -> Tensor:
    """With the strides that PyTorch would give it, even if it is empty."""
    tensor = torch.from_numpy(np.asarray(array).reshape(shape))
    return tensor if array.size else _empty_like(tensor)


def _solve_like(L: Tensor, b: Tensor, kind: str, _quiet: bool) -> tuple[Tensor, Tensor]:
    batch = b.shape[:-2]
    return L.new_empty(batch if kind == "inv_quad" else b.shape), L.new_empty(batch, dtype=torch.int8)


@operator("solve", _solve_like)
def _solve(L: Tensor, b: Tensor, kind: str, quiet: bool) -> tuple[Tensor, Tensor]:
    result, status = _launch(kind, L, b)
    if solves.divides(kind) and not quiet and any_failed(status):
        conclude(torch.from_numpy(result), status, False)
    return _tensor(result, status.shape if kind == "inv_quad" else b.shape), _tensor(status, status.shape)


@operator("step", lambda _use, L, v, _kind: L.new_empty(v.shape))
def _step(use: Tensor, L: Tensor, v: Tensor, kind: str) -> Tensor:
    result, (used, given) = _launch(kind, L, v)[0], _arrays(use, v)
    if not used.all():
        np.copyto(result, given[..., 0, :], where=~used)
    return _tensor(result, v.shape)


def _outer_products(L: Tensor, pairs: list[tuple[Tensor, Tensor]]) -> Tensor:
    """The lower triangle of Σ u vᵀ, over the pairs and over the vectors that share a factor."""
    u, v = pairs[0] if len(pairs) == 1 else (torch.cat(side, -2) for side in zip(*pairs, strict=True))
    shared = [axis for axis in range(L.ndim - 2) if L.shape[axis] != u.shape[axis]]
    if shared:
        own = [axis for axis in range(L.ndim - 2) if axis not in shared]
        shape = *(u.shape[axis] for axis in own), len(pairs) * math.prod(u.shape[axis] for axis in shared), u.shape[-1]
        u, v = (side.permute(*own, *shared, L.ndim - 2, L.ndim - 1).reshape(shape) for side in (u, v))
    total = u.mT * v if len(pairs) == 1 and not shared else u.mT @ v
    return (total.tril_() if is_ordinary(total) else total.tril()).reshape(L.shape)


def _backward(ctx: Any, wanted: bool, use: Tensor, L: Tensor, b: Tensor, g: Tensor, failed: Any = None) -> Any:
    pairs, of_b = solves.cotangents(_ALGEBRA, ctx.kind, use, L, b, _cast(L.dtype, g)[0], failed)
    return _outer_products(L, pairs) if wanted else None, of_b


def _tangent(kind: str, judges: bool, use: Tensor, *arguments: Tensor) -> tuple[Tensor]:
    L, b, dL, db = _cast(arguments[0].dtype, *arguments)
    return (solves.tangent(_ALGEBRA, kind, use, L, b, dL, db, ~use[..., 0] if judges else None),)


class _Step(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _step(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.kind = inputs[3]
        ctx.save_for_backward(*inputs[:3])
        ctx.save_for_forward(*inputs[:3])

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> Any:
        use, L, v = ctx.saved_tensors
        return None, *_backward(ctx, ctx.needs_input_grad[1], use, L, v, cotangents[0]), None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        rule = partial(_tangent, ctx.kind, False)
        return _derive(rule, rule, *ctx.saved_tensors, *tangents[1:3])[0]


class _Solve(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _solve(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.kind, use = inputs[2], (output[1] == 0)[..., None]
        ctx.mark_non_differentiable(output[1])
        ctx.save_for_backward(use, *inputs[:2])
        ctx.save_for_forward(use, *inputs[:2])

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> Any:
        use, L, b = ctx.saved_tensors
        failed = None if is_ordinary(use) and _arrays(use)[0].all() else ~use[..., 0]
        return *_backward(ctx, ctx.needs_input_grad[0], use, L, b, cotangents[0], failed), None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        rule = partial(_tangent, ctx.kind, True)
        return *_derive(rule, rule, *ctx.saved_tensors, *tangents[:2]), None


_solve.differentiate_as(_Solve)
_step.differentiate_as(_Step)
_ALGEBRA = solves.Algebra(
    torch,
    lambda kind, *each: run(_Step, *each, kind),
    partial(run, _Spoil),
    Tensor.detach,
    lambda tangent: (tangent != 0).to(tangent.dtype),
)


@operator("logdet", lambda L: L.new_empty(L.shape[:-2]))
def _exported_logdet(L: Tensor) -> Tensor:
    # An export keeps a function's forward pass alone, which would give a singular item a finite gradient.
    result: Tensor = solves.log_determinants(_ALGEBRA, L)
    return result.contiguous()


def _logdet_backward(ctx: Any, cotangent: Tensor) -> Any:
    (L,) = ctx.saved_tensors
    with _without_saving_hooks():
        return torch.func.vjp(partial(solves.log_determinants, _ALGEBRA), L)[1](cotangent)


_exported_logdet.registered.register_autograd(
    _logdet_backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
)


@torch.compiler.allow_in_graph
def _apply(kind: str, L: Tensor, b: Any = None, quiet: bool = True) -> Any:
    if kind == "logdet":
        return _exported_logdet(L) if torch.compiler.is_exporting() else solves.log_determinants(_ALGEBRA, L)
    result, status = run(_Solve, L, b.unsqueeze(-2), kind, quiet)
    return result if kind == "inv_quad" else result.squeeze(-2), status


TORCH_SOLVES = replace(TORCH, apply=_apply)
