"""How a kernel becomes an operator of PyTorch, and how ordinary calls pass its dispatcher by."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.autograd import forward_ad

_library = torch.library.Library("cholup", "FRAGMENT")
_NO_MODE = (DispatchKeySet(DispatchKey.BackendSelect) | DispatchKeySet(DispatchKey.ADInplaceOrView)).raw_repr()
with torch.inference_mode(False):
    _DENSE_ON_CPU = torch._C._dispatch_keys(torch.empty(0, device="cpu")).raw_repr()


def is_ordinary(*arguments: Any) -> bool:
    """Whether the tensors just hold their values, and no compiler, transform or mode is watching the call."""
    if torch.compiler.is_compiling() or torch._C._dispatch_tls_local_include_set().raw_repr() != _NO_MODE:
        return False
    for each in arguments:
        if isinstance(each, Tensor) and torch._C._dispatch_keys(each).raw_repr() != _DENSE_ON_CPU:
            return False
    return not torch.overrides.has_torch_function(arguments)


def is_tracked(*arguments: Any) -> bool:
    """Whether autograd may have to differentiate an ordinary call."""
    return bool(forward_ad._current_level >= 0 or (torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)))


def run(function: Any, *arguments: Any) -> Any:
    """`function.apply`, less the steps that an ordinary call does not need, which take longer than a small update."""
    if not is_ordinary(*arguments):
        return function.apply(*arguments)
    if is_tracked(*arguments):
        return super(torch.autograd.Function, function).apply(*arguments)
    return function.forward(*arguments)


def keep_signature(function: Any) -> None:
    """`apply` asks for the signature in every call, and working it out is slow."""
    vars(function.forward)["__signature__"] = inspect.signature(function.forward)


def batched(operator: Any, info: Any, axes: tuple[int | None, ...], *arguments: Any) -> tuple[Any, Any]:
    """Under `vmap` the new axis is one more of the batch's."""

    def in_front(value: Any, axis: int | None) -> Any:
        if not isinstance(value, Tensor):
            return value
        return value.expand(info.batch_size, *value.shape) if axis is None else value.movedim(axis, 0)

    results = operator(*map(in_front, arguments, axes))
    return results, 0 if isinstance(results, Tensor) else (0,) * len(results)


def refusing_tangents(kernel: Any, keys: Any, *arguments: Any) -> Any:
    """An exported graph holds the operators without the functions, and PyTorch would take their tangents for zero."""
    if any(isinstance(each, Tensor) and forward_ad.unpack_dual(each).tangent is not None for each in arguments):
        raise NotImplementedError(
            "cholup has no forward-mode derivative in an exported or traced graph: "
            "use backward(), or differentiate the module that it was made from"
        )
    return kernel.call_boxed(keys, *arguments)


class Operator:
    """A kernel on CPU tensors. `like` gives empty results for its arguments. Autograd sees it through a function."""

    def __init__(self, name: str, like: Callable[..., Any], kernel: Callable[..., Any]) -> None:
        self.name, self.kernel = name, kernel
        self.registered = torch.library.custom_op(f"cholup::{name}", kernel, mutates_args=(), device_types="cpu")
        self.registered.register_fake(like)
        self.registered.register_vmap(partial(batched, self.registered))
        inner = torch.library.get_kernel(f"cholup::{name}", "AutogradCPU")
        _library.impl(name, partial(refusing_tangents, inner), "AutogradCPU", with_keyset=True)

    def __call__(self, *arguments: Any) -> Any:
        return (self.kernel if is_ordinary(*arguments) else self.registered)(*arguments)

    def differentiate_as(self, function: Any) -> None:
        """An exported graph holds the operator without its function, and needs the function's reverse mode."""
        keep_signature(function)
        self.registered.register_autograd(function.backward, setup_context=function.setup_context)


def operator(name: str, like: Callable[..., Any]) -> Callable[[Callable[..., Any]], Operator]:
    return partial(Operator, name, like)
