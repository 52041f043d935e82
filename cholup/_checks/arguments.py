"""Checks of single arguments, shared by every function and class."""

import contextlib
import math
import operator
import sys
from typing import Any

import numpy as np

from .._core.arrays import (
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    Array,
    Scalars,
    Shape,
    cast,
    namespace,
    on_gpu,
    real_dtype,
    to_host,
)
from .conversion import as_array, as_floats, working_dtype

_FACTOR_DTYPES = (FLOAT64, FLOAT32, COMPLEX64, COMPLEX128)


def _is_boolean(value: Any) -> bool:
    return isinstance(value, (bool, np.bool_)) or (type(value) is np.ndarray and value.dtype == bool)


def check_flag(name: str, value: Any) -> bool:
    if value is True or value is False or (_is_boolean(value) and not value.ndim):
        return bool(value)
    raise TypeError(f"{name} must be True or False, but is {value!r}")


def check_integer(name: str, value: Any, wanted: str = "one integer") -> int:
    try:
        if not isinstance(value, (bool, np.bool_)):
            return operator.index(value)
    except TypeError:
        pass
    came = f"an array of shape {value.shape}" if getattr(value, "ndim", 0) else repr(value)
    hint = ": a bank can start from factors with from_factors" if name == "dim" and np.ndim(value) > 1 else ""
    raise TypeError(f"{name} must be {wanted}, but is {came}{hint}")


def check_size(name: str, value: Any, wanted: str = "one integer") -> int:
    size = check_integer(name, value, wanted)
    if size < 0:
        raise ValueError(f"{name} must not be negative, but is {size}")
    if size > sys.maxsize:
        raise ValueError(f"{name} is {size}, which is more than an array can hold")
    return size


def check_room(batch: Shape, dim: int, **others: int | None) -> None:
    """Refuse sizes whose state no address space could hold. Smaller ones that do not fit are a MemoryError."""
    width, sizes = dim + (others.get("targets") or 1), {"batch": batch, "dim": dim} | others
    if 8 * math.prod(max(n, 1) for n in batch) * width * (width + (others.get("window") or 0)) > sys.maxsize:
        named = ", ".join(f"{name}={size}" for name, size in sizes.items() if size is not None)
        raise ValueError(f"the state for {named} is more than an array can hold: choose smaller sizes")


def check_batch(value: Any, name: str = "batch") -> Shape:
    sizes = value if isinstance(value, tuple | list) else (value,)
    return tuple(check_size(name, size, "one integer, or a tuple of them") for size in sizes)


def check_dtype(value: Any) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(value)
    except TypeError:
        raise TypeError(f"dtype must be float32, float64, complex64 or complex128, but is {value!r}") from None
    if dtype not in _FACTOR_DTYPES:
        raise TypeError(f"dtype must be float32, float64, complex64 or complex128, but is {dtype}")
    return dtype


def check_device_holds(device: Any, dtype: np.dtype[Any]) -> None:
    if dtype.kind == "c" and isinstance(device, str) and device == "cuda":
        raise TypeError(f"dtype is {dtype}, and complex numbers work on the CPU only: pass device='cpu'")


def check_number(name: str, value: Any, dtype: np.dtype[Any]) -> float:
    """A single number that is finite in `dtype`."""
    array = as_floats(name, value, FLOAT64)
    if array.ndim:
        raise ValueError(f"{name} must be a single number, but has shape {array.shape}")
    if not np.isfinite(cast(array, dtype)):
        raise ValueError(f"{name} must be finite in {dtype}, but is {value!r}")
    return float(array)


def check_square(shape: Shape) -> None:
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise ValueError(f"L must be square, with shape (..., d, d), but has shape {shape}")


def check_factors(L: Any) -> Array:
    factors: Array = L
    if type(L) is not np.ndarray or L.dtype not in _FACTOR_DTYPES:
        if hasattr(L, "from_factors"):
            raise TypeError("L must be an array, but is a bank: pass bank.factors(), or call its own method if any")
        if type(L) in (tuple, list) and len(L) == 2 and _is_boolean(L[1]) and np.ndim(L[0]) > np.ndim(L[1]) + 1:
            lower = np.all(L[1])  # one for each item, all alike
            raise ValueError(f"L is the pair that scipy.linalg.cho_factor returns: pass L[0], with lower={lower}")
        with L.device if on_gpu(L) else contextlib.nullcontext():  # a cast runs where L is
            factors = as_array("L", L, allow_complex=True)
            factors = cast(factors, working_dtype(factors))
    check_square(factors.shape)
    return factors


def fits(shape: Shape, target: Shape) -> bool:
    """Whether `shape` has all of `target`'s axes, each whole or of size 1."""
    return shape == target or (
        len(shape) == len(target) and all(n in (1, m) for n, m in zip(shape, target, strict=True))
    )


def check_vectors(name: str, vectors: Any, batch: Shape, dim: int, dtype: np.dtype[Any]) -> tuple[Array, Shape]:
    """A stack of vectors with every axis of its broadcast with the batch, and the shape of that broadcast."""
    b = as_floats(name, vectors, dtype)
    if b.shape[-1:] != (dim,):
        fix = "use solve_mat" if name == "b" else f"pass {name}.mT"
        hint = f": if its columns are the vectors, {fix}" if b.shape[-2:-1] == (dim,) else ""
        raise ValueError(f"{name} has shape {b.shape}, but must be a stack of vectors, shape (..., {dim}){hint}")
    shape = b.shape[:-1]
    if batch and shape != batch:
        try:
            shape = np.broadcast_shapes(shape, batch)
        except ValueError:
            raise ValueError(
                f"{name} has shape {b.shape}, which does not broadcast with the batch {batch}: "
                f"it should be {(*batch, dim)}, with any further axes in front"
                + (f". For matrices (..., {dim}, k), use solve_mat" if name == "b" and b.shape[-2] == dim else "")
            ) from None
        b = b[(None,) * (len(shape) + 1 - b.ndim)]
    return b, shape


def check_per_item(name: str, array: Array, shape: Shape) -> None:
    if array.ndim and not fits(array.shape, shape):
        missing = len(shape) - array.ndim
        shared = missing > 0 and array.shape == shape[missing:]
        hint = f": to share it, pass {name}[{'None, ' * missing}:]" if shared else " (axes of size 1 broadcast)"
        raise ValueError(f"{name} has shape {array.shape}, but must be a scalar or have shape {shape}{hint}")


def check_weight(value: Any, shape: Shape, dtype: np.dtype[Any]) -> Scalars:
    if type(value) is float:
        return value
    weight = as_floats("weight", value, real_dtype(dtype))
    check_per_item("weight", weight, shape)
    return weight if weight.ndim or on_gpu(weight) else float(weight)


def check_decay(value: Any, shape: Shape, dtype: np.dtype[Any]) -> Scalars:
    """The square root of the decay, which is what multiplies a factor."""
    if type(value) is float and 1e-75 < value < 1e75:
        return math.sqrt(value)
    decay, dtype = as_floats("decay", value, FLOAT64), real_dtype(dtype)
    check_per_item("decay", decay, shape)
    if on_gpu(decay):  # looking would mean waiting, so the kernel does it
        return cast(namespace(decay).sqrt(decay), dtype)
    valid = (decay > 0) & (decay < math.inf)
    if not valid.all():
        raise ValueError(f"decay must be positive and finite, but holds {decay[~valid][0]}; 1.0 means no decay")
    fade = cast(np.asarray(np.sqrt(decay)), dtype)
    valid = (fade >= np.finfo(dtype).tiny) & (fade < math.inf)
    if not valid.all():
        raise ValueError(f"decay holds {decay[~valid][0]}, whose square root {dtype} cannot hold: use float64 factors")
    return fade if fade.ndim else float(fade)


def _describe_invalid_mask(entry: float) -> str:
    if math.isnan(entry):
        return "mask holds NaN, which is neither skip nor use: replace it with 0 to skip those items"
    return f"mask holds {entry:.3g}, but only selects: pass it as weight= to scale by it, or pass mask != 0"


def check_mask(value: Any, shape: Shape, xp: Any = np, wait: bool = False) -> Array | None:
    """The mask as bools of `xp`. It is compared with zero, never cast, so 256 means use.

    NaN is refused, and so is a fraction, which was meant as a weight. Unless `wait`, on a GPU they are left to
    the kernel, as a 2 among bytes.
    """
    if value is None:
        return None
    mask = as_array("mask", value)
    check_per_item("mask", mask, shape)
    if mask.dtype.kind == "f":
        # The usual case, in half the time: whatever is not zero is at least 1.
        if xp is np and not on_gpu(mask) and np.count_nonzero(use := mask >= 1) == np.count_nonzero(mask != 0):
            return np.asarray(use)
        invalid = ~((mask <= 0) | (mask >= 1))
        if on_gpu(mask) and not wait:
            coded: Array = (mask != 0).astype(np.uint8) + invalid.astype(np.uint8)
            return coded
        if invalid.any():
            raise ValueError(_describe_invalid_mask(to_host(mask)[to_host(invalid)].flat[0]))
    if xp is not np and not on_gpu(mask):
        mask = xp.full((), bool(mask))
    return mask if mask.dtype.kind == "b" else xp.asarray(mask != 0)
