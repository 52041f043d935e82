"""Turns whatever the caller passed into real-valued arrays, or refuses it."""

from typing import Any

import numpy as np

from .._core.arrays import FLOAT32, FLOAT64, Array, cast, on_gpu


def _from_foreign(name: str, value: Any) -> Any:
    if on_gpu(value):
        return value
    if getattr(value, "requires_grad", False) is True:
        raise TypeError(f"{name} requires grad, and cholup is not differentiable: pass {name}.detach()")
    if hasattr(value, "__cuda_array_interface__"):
        raise TypeError(f"{name} is on a GPU, but is not a CuPy array: pass cupy.from_dlpack({name}), which shares it")
    if _has_masked_entries(value):
        raise TypeError(
            f"{name} is a numpy.ma array with masked entries, whose hidden values would be used: "
            "pass plain data, and say what to skip with mask="
        )
    if value is None:
        raise TypeError(f"{name} must hold real numbers, but is None: give it a value, or omit it if it has a default")
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is sparse, and cholup works on dense arrays: pass {name}.toarray()")
    try:
        array = np.asarray(value)
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} cannot become a NumPy array ({error}): convert it to float32 or float64") from None
    except ValueError as error:
        raise ValueError(f"{name} is not a regular array: {error}") from None
    if array.dtype == object and array.size:
        # pandas' nullable columns and Python's big integers; their elements tell what they are.
        elements = np.array(array.tolist())
        return elements if elements.dtype != object or not _all_real(array) else array.astype(FLOAT64)
    return array


def _all_real(array: Array) -> bool:
    return all(isinstance(element, int | float) for element in array.flat)


def _has_masked_entries(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(_has_masked_entries(part) for part in value if not isinstance(part, int | float))
    return isinstance(value, np.ndarray) and hasattr(value, "mask") and bool(np.ma.is_masked(value))


def as_array(name: str, value: Any) -> Array:
    """A plain NumPy or CuPy array of bools, integers or floats, sharing memory with `value` where it can."""
    array: Array = value if type(value) is np.ndarray and value.dtype != object else _from_foreign(name, value)
    dtype = array.dtype
    if dtype.kind in "biuf" and dtype.char != "g":
        return array
    if dtype.kind == "c":
        raise TypeError(f"{name} is {dtype}, and complex input is not supported: pass real values")
    if dtype.kind == "f":
        raise TypeError(f"{name} is long double, and would lose precision: cast it to float64 first")
    raise TypeError(f"{name} must hold real numbers, but has dtype {dtype}: convert it to float32 or float64")


def working_dtype(array: Array) -> np.dtype[Any]:
    return FLOAT32 if array.dtype.kind == "f" and array.dtype.itemsize <= 4 else FLOAT64


def as_floats(name: str, value: Any, dtype: np.dtype[Any] | None = None) -> Array:
    """`value` in `dtype`, by default the float type that suits it."""
    array = as_array(name, value)
    return cast(array, working_dtype(array) if dtype is None else dtype)
