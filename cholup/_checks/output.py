"""Checks `out=`, and keeps a call's inputs safe from what it writes."""

from typing import Any, TypeVar

import numpy as np

from .._core.arrays import Array, namespace, on_gpu, transposed
from .conversion import as_array

Inputs = TypeVar("Inputs", bound=tuple[Any, ...])


def _overlaps_itself(array: Array) -> bool:
    if array.flags.c_contiguous or array.flags.f_contiguous or not array.size:
        return False
    extent = array.itemsize
    for stride, size in sorted((abs(stride), size) for stride, size in zip(array.strides, array.shape, strict=True)):
        if size > 1 and stride < extent:
            return True
        extent += stride * (size - 1)
    return False


def check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """`out` as a plain ndarray that can take such a result."""
    if not isinstance(out, np.ndarray) and not on_gpu(out):
        raise TypeError(
            f"out must be a NumPy or CuPy array, but is a {type(out).__name__}: "
            "pass an array that shares its memory, such as tensor.numpy(), or leave out= away"
        )
    array = as_array("out", out, allow_complex=True)
    if array.shape != shape:
        raise ValueError(f"out has shape {array.shape}, but the result has shape {shape}")
    if array.dtype != dtype:
        raise TypeError(
            f"out has dtype {array.dtype}, but the result is {dtype}: "
            f"convert it with astype(np.{dtype}) first, or leave out= away"
        )
    if _overlaps_itself(array):
        raise ValueError("out overlaps itself, as a broadcast array does: pass a copy")
    if not on_gpu(array) and not array.flags.writeable:
        raise ValueError("out is read-only: pass a writable array, or leave out= away")
    return array


def _address(array: Any) -> int:
    return int(array.data.ptr if on_gpu(array) else array.__array_interface__["data"][0])


def is_same_view(a: Array, b: Array) -> bool:
    """Whether two arrays of one shape and dtype name the same elements."""
    if a is b:
        return True
    steps_agree = all(n == 1 or s == t for n, s, t in zip(a.shape, a.strides, b.strides, strict=True))
    return steps_agree and _address(a) == _address(b)


def _byte_range(array: Array) -> tuple[int, int]:
    start = _address(array)
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    return start + sum(min(0, n) for n in reaches), start + sum(max(0, n) for n in reaches) + array.itemsize


def _may_overlap(a: Array, b: Array) -> bool:
    if not on_gpu(a):
        return np.may_share_memory(a, b)
    # cupy.may_share_memory misses views that came through DLPack one by one: it takes each for its own allocation.
    (a_start, a_stop), (b_start, b_stop) = _byte_range(a), _byte_range(b)
    return a.size > 0 and b.size > 0 and a_start < b_stop and b_start < a_stop


def detached(value: Any, target: Array) -> Any:
    """`value`, copied if it is an array that writing to `target` could change."""
    return value.copy() if isinstance(value, namespace(target).ndarray) and _may_overlap(value, target) else value


def all_detached(inputs: Inputs, target: Array) -> Inputs:
    return type(inputs)(*(detached(value, target) for value in inputs))


def empty_like_matrices(matrices: Array) -> Array:
    """New memory for matrices, each contiguous and in the same memory order as those given."""
    if abs(matrices.strides[-2]) < abs(matrices.strides[-1]):
        return transposed(namespace(matrices).empty(transposed(matrices).shape, matrices.dtype))
    empty: Array = namespace(matrices).empty(matrices.shape, matrices.dtype)
    return empty


def zeros_like_factors(factors: Array, dim: int | None = None) -> Array:
    """New factors, each contiguous and in the same memory order as those given."""
    dim = factors.shape[-1] if dim is None else dim
    zeros: Array = namespace(factors).zeros((*factors.shape[:-2], dim, dim), factors.dtype)
    return transposed(zeros) if abs(factors.strides[-2]) < abs(factors.strides[-1]) else zeros
