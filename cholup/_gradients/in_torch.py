"""The kernels as PyTorch operators, and the autograd functions around them.

An operator alone has no forward mode. A function alone does not compile.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._checks.arguments import check_mask
from .._checks.conversion import as_array
from .._core.jobs import Rows
from .._core.status import conclude
from .._cpu import launcher
from . import columns
from .calls import MASK_HAS_DERIVATIVE, Framework, fade_of
from .torch_operators import batched, is_ordinary, is_tracked, keep_signature, operator, run

Rule = Callable[..., tuple[Tensor, ...]]
"""Takes the rows in use, and then what it can be differentiated by."""


def _arrays(*tensors: Tensor) -> list[Any]:
    detaches = torch.is_grad_enabled()
    return [tensor.numpy(force=detaches) for tensor in tensors]


def _dense(*tensors: Tensor) -> tuple[Any, ...]:
    return tuple(_arrays(*map(Tensor.contiguous, tensors)))


def _cast(dtype: torch.dtype, *derivatives: Tensor) -> tuple[Tensor, ...]:
    """PyTorch does not keep a tangent in its value's dtype."""
    return tuple(each if each.dtype == dtype else each.to(dtype) for each in derivatives)


def _empty_like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def _update_like(L: Tensor, _samples: Tensor, weight: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    return _empty_like(L), L.new_empty(L.shape[:-2], dtype=torch.int8), _empty_like(weight).bool()


@operator("update", _update_like)
def _update(
    L: Tensor, X: Tensor, weight: Tensor, fade: Tensor, mask: Tensor, quiet: bool
) -> tuple[Tensor, Tensor, Tensor]:
    # Whatever looks at values is done here, where they are real under every transform. The last result is the rows
    # that were learned.
    result = _empty_like(L)
    target, factors, rows, weights, fades, use = _arrays(result, L, X, weight, fade, mask)
    if not (fades.min(initial=1) >= np.finfo(fades.dtype).tiny and fades.max(initial=1) < np.inf):
        raise ValueError(f"decay must be positive and finite, with a square root that {fades.dtype} can hold")
    samples = Rows(rows, weights, fades, check_mask(use, use.shape), factors.shape[:-2])
    status = launcher.update_many(target, samples, factors)
    conclude(result, status, quiet)
    return result, torch.from_numpy(status), torch.from_numpy(np.logical_and(use, status[..., None] == 0, order="C"))


@operator("tangent", lambda _use, L, *_: _empty_like(L))
def _tangent(
    use: Tensor, L: Tensor, X: Tensor, weight: Tensor, fade: Tensor,
    dL: Tensor, dX: Tensor, dweight: Tensor, dfade: Tensor,
) -> Tensor:  # fmt: skip
    result = _empty_like(L)
    tangents = _dense(*_cast(L.dtype, dL, dX, dweight, dfade))
    launcher.derivative(_dense(L, X, weight, fade, use), tangents, result.numpy(), False)
    return result


@operator("cotangents", lambda _use, *inputs: tuple(map(_empty_like, inputs[:4])))
def _cotangents(
    use: Tensor, L: Tensor, X: Tensor, weight: Tensor, fade: Tensor, cotangent: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    found = _empty_like(L), _empty_like(X), _empty_like(weight), _empty_like(fade)
    (given,) = _dense(*_cast(L.dtype, cotangent))
    launcher.derivative(_dense(L, X, weight, fade, use), tuple(_arrays(*found)), given, True)
    return found


@torch.library.custom_op("cholup::root", mutates_args=(), device_types="cpu")
def _root(value: Tensor) -> Tensor:
    result = _empty_like(value)
    np.sqrt(_arrays(value)[0], out=result.numpy())
    return result


_root.register_fake(_empty_like)
_root.register_vmap(partial(batched, _root))


def _scan(step: columns.Step, carry: Any, inputs: tuple[Tensor, Tensor, Tensor]) -> tuple[Any, Tensor]:
    results = []
    for each in zip(*inputs, strict=True):
        carry, result = step(carry, each)
        results.append(result)
    return carry, torch.stack(results)


class _Spoil(torch.autograd.Function):
    """`columns.spoiled`, as a linear operation that is its own transpose."""

    generate_vmap_rule = True

    @staticmethod
    def forward(singular: Tensor, derivative: Tensor) -> Any:
        return columns.spoiled(torch, singular, derivative)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(inputs[0])
        ctx.save_for_forward(inputs[0])

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> Any:
        return None, _Spoil.apply(*ctx.saved_tensors, *cotangents)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        return _Spoil.apply(*ctx.saved_tensors, tangents[1])


def _by_columns(use: Tensor, *point: Tensor) -> tuple[Tensor]:
    wide = (part.double() for part in point)
    return (columns.updated(torch, _scan, Tensor.detach, _Spoil.apply, use, *wide).to(point[0].dtype),)


def _pulled_back(rule: Rule, count: int, use: Tensor, *arguments: Tensor) -> Any:
    """The first `count` arguments are the rule's, and the rest its results' cotangents."""
    return torch.func.vjp(partial(rule, use), *arguments[:count])[1](arguments[count:])


def _pushed_forward(rule: Rule, count: int, use: Tensor, *arguments: Tensor) -> Any:
    """The rest are their tangents. Forward mode does not nest, so this transposes the reverse one."""
    results, pull, *_ = torch.func.vjp(partial(rule, use), *arguments[:count])
    return torch.func.vjp(pull, tuple(map(torch.zeros_like, results)))[1](arguments[count:])[0]


@contextmanager
def _without_saving_hooks() -> Iterator[None]:
    """`torch.func` refuses to run under hooks such as `save_on_cpu`. What it saves in a rule is freed at once."""
    stack, hooks = torch._C._autograd, []
    while top := stack._top_saved_tensors_default_hooks(True):
        hooks.append(top)
        stack._pop_saved_tensors_default_hooks()
    try:
        yield
    finally:
        for pair in reversed(hooks):
            stack._push_saved_tensors_default_hooks(*pair)


class _Derivative(torch.autograd.Function):
    """Evaluates one rule, and differentiates another that is equal to it.

    Its own derivatives are of this kind again: an outer forward mode does not see plain operations in `jvp`.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(quick: Rule, rule: Rule, *arguments: Tensor) -> tuple[Tensor, ...]:
        if quick is not rule:
            return quick(*arguments)
        with _without_saving_hooks():
            return tuple(result.clone() for result in rule(*arguments))  # no views

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.rule, ctx.count = inputs[1], len(inputs) - 3
        ctx.save_for_backward(*inputs[2:])
        ctx.save_for_forward(*inputs[2:])

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> Any:
        rule = partial(_pulled_back, ctx.rule, ctx.count)
        return None, None, None, *_derive(rule, rule, *ctx.saved_tensors, *cotangents)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        rule = partial(_pushed_forward, ctx.rule, ctx.count)
        return _derive(rule, rule, *ctx.saved_tensors, *tangents[3:])


class _Update(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _update(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.mark_non_differentiable(*output[1:])
        ctx.save_for_backward(output[2], *inputs[:4])
        ctx.save_for_forward(output[2], *inputs[:4])

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> Any:
        arguments = *ctx.saved_tensors, cotangents[0]
        if is_ordinary(*arguments) and not is_tracked(*arguments):
            return *_cotangents.kernel(*arguments), None, None
        return *_derive(_cotangents, partial(_pulled_back, _by_columns, 4), *arguments), None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        rule = partial(_pushed_forward, _by_columns, 4)
        return *_derive(lambda *each: (_tangent(*each),), rule, *ctx.saved_tensors, *tangents[:4]), None, None


class _WithoutDerivative(torch.autograd.Function):
    """Refuses those derivatives of a mask that `requires_grad` does not show: tangents, and any under `vmap`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(mask: Tensor) -> Tensor:
        return mask.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise TypeError(MASK_HAS_DERIVATIVE)

    jvp = backward


_derive: Callable[..., tuple[Tensor, ...]] = partial(run, _Derivative)
keep_signature(_Derivative)
_update.differentiate_as(_Update)
# `_fade` detaches the root's input, but an exported graph loses that when it is decomposed.
_root.register_autograd(
    lambda ctx, cotangent: cotangent / (2 * ctx.saved_tensors[0]),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(output),
)


@torch.compiler.allow_in_graph
def _apply(L: Tensor, X: Tensor, weight: Tensor, fade: Tensor, mask: Tensor, quiet: bool) -> Any:
    mask = run(_WithoutDerivative, mask) if mask.is_floating_point() else mask
    return run(_Update, L, X, weight, fade, mask, quiet)[:2]


def _array(name: str, value: Any, dtype: torch.dtype | None) -> Tensor:
    if isinstance(value, float):  # the compiler keeps a factor variable, and would make a fill value a constant
        value = _full((), 1.0, torch.float64) * value
    elif isinstance(value, bool | int):
        value = _full((), value, torch.bool if isinstance(value, bool) else torch.float64)
    elif isinstance(value, list | tuple) and value and isinstance(value[0], Tensor):
        raise TypeError(f"{name} is a list of tensors: pass torch.stack({name})")
    elif not isinstance(value, Tensor):
        array = as_array(name, value)
        value = torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
    if value.device.type != "cpu":
        raise TypeError(f"{name} is on {value.device}, and cholup.torch works on the CPU: pass {name}.cpu()")
    if value.is_complex() or value.layout != torch.strided:
        raise TypeError(f"{name} is complex or sparse, and cholup.torch takes real, dense tensors only")
    dtype = dtype or (torch.float32 if value.is_floating_point() and value.dtype.itemsize < 4 else value.dtype)
    return value if value.dtype == dtype else value.to(dtype)


def _mask(value: Any) -> Tensor:
    mask = _array("mask", value, None)
    if mask.requires_grad and torch.is_grad_enabled():
        raise TypeError(MASK_HAS_DERIVATIVE)
    return mask


def _factors(L: Any) -> Tensor:
    factors = _array("L", L, None)
    return factors if factors.is_floating_point() else factors.double()


def _full(shape: tuple[int, ...], value: float, dtype: torch.dtype) -> Tensor:
    return torch.full(shape, value, dtype=dtype, device="cpu")


def _fade(decay: Any, dtype: torch.dtype) -> Any:
    # On some processors PyTorch's square root is an ulp off, and a tensor would not give the bits that a float does.
    decay = _array("decay", decay, torch.float64)
    fade = fade_of(torch, decay)
    return (fade + (_root(torch.where(fade > 0, decay, 0).detach()) - fade.detach())).to(dtype)


TORCH = Framework(torch, _factors, _array, _mask, _full, _fade, _apply, torch.compiler.is_compiling)
