"""Turns whatever the caller passed into arrays of numbers, or refuses it."""

import numbers
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .._core.arrays import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, Array, cast, on_gpu
from .tables import LISTS, from_table, holds_arrays_of_a_library, with_nan_for_missing

_SAMPLES = {"x", "X", "y", "b", "z", "column"}
_SCALARS = int, float, np.generic
_FLAT = str, bytes, range, memoryview
_DIFFERENTIABLE = (
    "whose calls are update, downdate, update_many, update_scan, whiten, color, solve_vec, inv_quad and logdet"
)


def _from_foreign(name: str, value: Any) -> Any:
    if on_gpu(value):
        return value
    if not isinstance(value, _SCALARS):
        value = _from_library(name, value)
    if getattr(value, "requires_grad", False) is True:
        raise _derivative_error(name, "requires grad")
    if hasattr(value, "__cuda_array_interface__"):
        raise TypeError(f"{name} is on a GPU, but is not a CuPy array: pass cupy.from_dlpack({name}), which shares it")
    if (jax := sys.modules.get("jax")) and isinstance(value, jax.core.Tracer):
        raise TypeError(
            f"{name} is being traced by JAX, and this call needs its values: "
            f"make it outside jit, vmap and grad, or use cholup.jax, {_DIFFERENTIABLE}"
        )
    if _has_masked_entries(value):
        raise TypeError(
            f"{name} is a numpy.ma array with masked entries, whose hidden values would be used: "
            "pass plain data, and say what to skip with mask="
        )
    if value is None:
        raise TypeError(f"{name} must hold real numbers, but is None: give it a value, or omit it if it has a default")
    if hasattr(type(value), "toarray"):
        raise TypeError(f"{name} is sparse, and cholup works on dense arrays: pass {name}.toarray()")
    try:
        array = np.asanyarray(value)
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} cannot become a NumPy array ({error}): convert it to float32 or float64") from None
    except ValueError as error:
        raise ValueError(f"{name} is not a regular array: {error}") from None
    if _has_masked_entries(array):
        return _from_foreign(name, array)
    return _from_objects(np.asarray(array)) if array.dtype == object and array.size else np.asarray(array)


def _from_library(name: str, value: Any) -> Any:
    if isinstance(value, LISTS):
        return [_from_foreign(name, part) for part in value] if holds_arrays_of_a_library(value) else value
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _from_tensor(torch, name, value)
    return from_table(name, value)


def _derivative_error(name: str, reason: str) -> TypeError:
    if name == "mask":
        return TypeError(
            f"mask {reason}, but only skips or uses: pass it as weight= to cholup.torch.update, or pass mask != 0"
        )
    return TypeError(
        f"{name} {reason}, which this call would drop: pass {name}.detach(), or use cholup.torch, {_DIFFERENTIABLE}"
    )


def _from_tensor(torch: Any, name: str, tensor: Any) -> Any:
    """The same values in a tensor that NumPy can read, if no derivative is lost."""
    if tensor.requires_grad and torch.is_grad_enabled():
        raise _derivative_error(name, "requires grad")
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise _derivative_error(name, "has a tangent")
    tensor = tensor.detach().resolve_conj().resolve_neg()
    return tensor.float() if tensor.dtype == torch.bfloat16 else tensor


def _from_objects(array: Array) -> Array:
    """Decimals, Python's big integers and the like; the elements tell what they are."""
    array = with_nan_for_missing(array)
    elements = np.array(array.tolist())
    real = elements.dtype == object and all(isinstance(x, numbers.Real | Decimal | np.bool_) for x in array.flat)
    return array.astype(FLOAT64) if real else elements


def _has_masked_entries(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        if value.dtype == object and type(value) is np.ndarray:
            return _has_masked_entries(list(value.flat))
        return hasattr(value, "mask") and bool(np.ma.is_masked(value))
    if isinstance(value, LISTS) or (isinstance(value, Sequence) and not isinstance(value, _FLAT)):
        return any(_has_masked_entries(part) for part in value if not isinstance(part, _SCALARS))
    return False


def as_array(name: str, value: Any, allow_complex: bool = False) -> Array:
    """A plain NumPy or CuPy array of bools or numbers, sharing memory with `value` where it can."""
    array: Array = value if type(value) is np.ndarray and value.dtype != object else _from_foreign(name, value)
    dtype = array.dtype
    if dtype.kind in "biuf" and dtype.char != "g":
        return array
    if dtype.kind == "V" and dtype.name == "bfloat16":  # JAX's, which float32 holds exactly
        return array.astype(FLOAT32)
    if dtype.kind == "c" and on_gpu(array):
        raise TypeError(f"{name} is {dtype}, and complex numbers work on the CPU only: pass {name}.get()")
    if dtype.kind == "c" and not allow_complex:
        hint = ", or make the factors or the model complex" if name in _SAMPLES else ""
        raise TypeError(f"{name} is {dtype}, but has to be real here: pass real values{hint}")
    if dtype.char in "FD":
        return array
    if dtype.kind in "fc":
        wide = FLOAT64 if dtype.kind == "f" else COMPLEX128
        raise TypeError(f"{name} is long double, and would lose precision: cast it to {wide} first")
    if name == "index":
        raise TypeError(f"index must hold integers, but has dtype {dtype}: number the keys from 0")
    raise TypeError(f"{name} must hold real numbers, but has dtype {dtype}: convert it to float32 or float64")


def working_dtype(array: Array) -> np.dtype[Any]:
    if array.dtype.kind == "c":
        return COMPLEX64 if array.dtype.itemsize == 8 else COMPLEX128
    return FLOAT32 if array.dtype.kind == "f" and array.dtype.itemsize <= 4 else FLOAT64


def as_floats(name: str, value: Any, dtype: np.dtype[Any] | None = None) -> Array:
    """`value` in `dtype`, by default the real type that suits it."""
    array = as_array(name, value, dtype is not None and dtype.kind == "c")
    return cast(array, working_dtype(array) if dtype is None else dtype)
